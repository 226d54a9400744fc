//! The types of values, which also serve as type constraints.
//!
//! Invariant: cloning is O(1), and comparing a type with its own clone is too.
//! Invariant: [`Type::Dynamic`] means "any" in a constraint and "not known yet" in a value; optional attributes
//! appear only in constraints.

mod conformance;
mod display;
mod structural;

use std::sync::Arc;

use structural::TypeSummary;
pub(crate) use structural::{Keys, find_key, sort_entries};
pub use structural::{ObjectType, TupleType};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Type {
    String,
    Number,
    Bool,
    Dynamic,
    List(Arc<Type>),
    Set(Arc<Type>),
    Map(Arc<Type>),
    Tuple(Arc<TupleType>),
    Object(Arc<ObjectType>),
}

impl Type {
    pub fn list(element: Type) -> Type {
        Type::List(Arc::new(element))
    }

    pub fn set(element: Type) -> Type {
        Type::Set(Arc::new(element))
    }

    pub fn map(element: Type) -> Type {
        Type::Map(Arc::new(element))
    }

    pub fn tuple(elements: impl IntoIterator<Item = Type>) -> Type {
        Type::Tuple(Arc::new(TupleType::new(elements.into_iter().collect())))
    }

    /// An object type. The attributes may come in any order; of two with one name, the last wins.
    pub fn object<K: Into<Arc<str>>>(attributes: impl IntoIterator<Item = (K, Type)>) -> Type {
        let (names, types) = sort_entries(attributes);
        Type::object_from_parts(names, types)
    }

    /// An object constraint, from the name, type and optionality of each attribute.
    pub fn object_with_optional<K: Into<Arc<str>>>(attributes: impl IntoIterator<Item = (K, Type, bool)>) -> Type {
        let (names, rest) = sort_entries(attributes.into_iter().map(|(name, ty, optional)| (name, (ty, optional))));
        let (types, optional) = rest.into_iter().unzip();
        Type::Object(Arc::new(ObjectType::new(names, types, optional)))
    }

    pub fn empty_object() -> Type {
        Type::object_from_parts(Keys::default(), Vec::new())
    }

    pub(crate) fn object_from_parts(names: Keys, types: Vec<Type>) -> Type {
        Type::Object(Arc::new(ObjectType::new(names, types, Vec::new())))
    }

    pub fn is_dynamic(&self) -> bool {
        matches!(self, Type::Dynamic)
    }

    pub fn is_primitive(&self) -> bool {
        matches!(self, Type::String | Type::Number | Type::Bool)
    }

    /// Whether this is a list, a set or a map.
    pub fn is_collection(&self) -> bool {
        self.element_type().is_some()
    }

    /// Whether this is a list, a set or a tuple.
    pub fn is_sequence(&self) -> bool {
        matches!(self, Type::List(_) | Type::Set(_) | Type::Tuple(_))
    }

    /// Whether this is a map or an object.
    pub fn is_mapping(&self) -> bool {
        matches!(self, Type::Map(_) | Type::Object(_))
    }

    pub fn is_set(&self) -> bool {
        matches!(self, Type::Set(_))
    }

    /// The element type of a list, set or map.
    pub fn element_type(&self) -> Option<&Type> {
        match self {
            Type::List(element) | Type::Set(element) | Type::Map(element) => Some(element),
            _ => None,
        }
    }

    pub fn as_object(&self) -> Option<&ObjectType> {
        match self {
            Type::Object(object) => Some(object),
            _ => None,
        }
    }

    pub fn as_tuple(&self) -> Option<&[Type]> {
        match self {
            Type::Tuple(tuple) => Some(tuple),
            _ => None,
        }
    }

    /// The type of an object's attribute.
    pub fn attribute(&self, name: &str) -> Option<&Type> {
        self.as_object()?.get(name)
    }

    /// The types directly inside this one: a collection's element type, or those of a tuple or an object in order.
    pub fn children(&self) -> &[Type] {
        match self {
            Type::List(element) | Type::Set(element) | Type::Map(element) => std::slice::from_ref(element),
            Type::Tuple(tuple) => tuple,
            Type::Object(object) => object.types(),
            _ => &[],
        }
    }

    /// The type of the element at a position, whatever the kind of container.
    pub(crate) fn child(&self, position: usize) -> Option<&Type> {
        self.element_type().or_else(|| self.children().get(position))
    }

    /// The same kind of type with each of its [children](Self::children) replaced, and no optional attributes.
    pub(crate) fn map_children(&self, mut replace: impl FnMut(usize, &Type) -> Type) -> Type {
        let mut children = self.children().iter().enumerate().map(|(position, child)| replace(position, child));
        match self {
            Type::Tuple(_) => Type::tuple(children),
            Type::Object(object) => Type::object_from_parts(object.keys().clone(), children.collect()),
            _ => children.next().map_or_else(|| self.clone(), |element| self.with_element_type(element)),
        }
    }

    /// The same kind of collection with another element type. Other types stay as they are.
    pub(crate) fn with_element_type(&self, element: Type) -> Type {
        match self {
            _ if self.element_type() == Some(&element) => self.clone(),
            Type::List(_) => Type::list(element),
            Type::Set(_) => Type::set(element),
            Type::Map(_) => Type::map(element),
            _ => self.clone(),
        }
    }

    /// Whether [`Type::Dynamic`] appears anywhere in this type.
    pub fn has_dynamic(&self) -> bool {
        TypeSummary::of(self).has_dynamic
    }

    /// Whether an optional attribute appears anywhere in this type.
    pub fn has_optional(&self) -> bool {
        TypeSummary::of(self).has_optional
    }

    /// This type with every optional attribute made an ordinary one.
    pub fn without_optional(&self) -> Type {
        if self.has_optional() { self.map_children(|_, child| child.without_optional()) } else { self.clone() }
    }

    /// How many containers deep this type goes: 0 for a primitive.
    pub fn depth(&self) -> usize {
        TypeSummary::of(self).depth as usize
    }

    pub(crate) fn total_elements(&self) -> usize {
        TypeSummary::of(self).elements as usize
    }
}
