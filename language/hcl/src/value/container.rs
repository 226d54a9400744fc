//! Builds and reads lists, sets, maps, tuples and objects, which all share one representation.
//!
//! Invariant: items lie in a slice, parallel to sorted keys if there are any. An object's keys are its type's.

use std::iter::Zip;
use std::slice::Iter;
use std::sync::Arc;

use super::{Marks, PathError, Repr, Step, Value, set};
use crate::types::{Keys, Type, find_key, sort_entries};

/// The keys and values of a map or an object, in the order of the keys.
pub type Entries<'a> = Zip<Iter<'a, Arc<str>>, Iter<'a, Value>>;

pub(super) struct Container {
    pub ty: Type,
    pub items: Box<[Value]>,
    pub contents: Contents,
    map_keys: Option<Keys>,
}

/// Facts about everything inside a container, at any depth.
#[derive(Clone, Copy, Default)]
pub(super) struct Contents {
    elements: u32,
    bytes: u32,
    pub marks: Marks,
    pub has_unknown: bool,
}

impl Contents {
    fn of(items: &[Value], keys: &[Arc<str>]) -> Contents {
        let mut contents = Contents::default();
        let mut elements = items.len();
        let mut bytes = keys.iter().map(|key| key.len()).sum::<usize>();
        for item in items {
            elements = elements.saturating_add(item.total_elements());
            bytes = bytes.saturating_add(item.total_bytes());
            contents.marks |= item.deep_marks();
            contents.has_unknown |= !item.is_wholly_known();
        }
        let saturate = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
        Contents { elements: saturate(elements), bytes: saturate(bytes), ..contents }
    }
}

impl Value {
    /// A list whose items all have the type `element`. If that is open, the items decide it.
    pub fn list(element: Type, items: impl IntoIterator<Item = Value>) -> Value {
        Value::assemble(&Type::list(element), None, items.into_iter().collect())
    }

    /// A set, with duplicates dropped and its items' marks moved to the set itself. See also [`Value::list`].
    pub fn set(element: Type, items: impl IntoIterator<Item = Value>) -> Value {
        Value::assemble(&Type::set(element), None, items.into_iter().collect())
    }

    /// A map. Of two entries with one key, the last wins. See also [`Value::list`].
    pub fn map<K: Into<Arc<str>>>(element: Type, entries: impl IntoIterator<Item = (K, Value)>) -> Value {
        let (keys, items) = sort_entries(entries);
        Value::assemble(&Type::map(element), Some(keys), items)
    }

    pub fn tuple(items: impl IntoIterator<Item = Value>) -> Value {
        let items: Vec<Value> = items.into_iter().collect();
        Value::from_parts(Type::tuple(types_of(&items)), None, items)
    }

    /// An object. Of two attributes with one name, the last wins.
    pub fn object<K: Into<Arc<str>>>(attributes: impl IntoIterator<Item = (K, Value)>) -> Value {
        let (names, items) = sort_entries(attributes);
        Value::object_from_parts(names, items)
    }

    pub fn empty_object() -> Value {
        Value::from_parts(Type::empty_object(), None, Vec::new())
    }

    pub fn empty_tuple() -> Value {
        Value::tuple([])
    }

    /// An object with the attributes of `ty`, each given by `attribute`. It shares `ty` if the values have exactly
    /// its types, and its names in any case, so this is the cheap way to make many objects of one kind.
    pub fn object_of(ty: &Type, mut attribute: impl FnMut(&Arc<str>, &Type) -> Value) -> Value {
        let Some(object) = ty.as_object() else { return Value::empty_object() };
        Value::assemble(ty, None, object.iter().map(|(name, ty)| attribute(name, ty)).collect())
    }

    /// A list, set, tuple or object of the same kind as `ty`, which it shares where it can. An object's items come
    /// in the order of its names. Fails if the items do not fit that kind of container.
    pub fn from_elements(ty: &Type, items: Vec<Value>) -> Result<Value, PathError> {
        match ty {
            Type::List(_) | Type::Set(_) => check_uniform(&items)?,
            Type::Tuple(_) | Type::Object(_) if ty.children().len() == items.len() => {}
            _ => return Err(PathError::new(format!("{} values do not make a {}", items.len(), ty.keyword()))),
        }
        Ok(Value::assemble(ty, None, items))
    }

    pub(crate) fn object_from_parts(names: Keys, items: Vec<Value>) -> Value {
        Value::from_parts(Type::object_from_parts(names, types_of(&items).collect()), None, items)
    }

    /// A container shaped like `ty`, whose actual type follows from the items. Only a map needs `keys`.
    pub(crate) fn assemble(ty: &Type, keys: Option<Keys>, items: Vec<Value>) -> Value {
        let ty = if ty.is_collection() {
            match items.iter().map(Value::ty).find(|ty| !ty.is_dynamic()) {
                Some(element) => ty.with_element_type(element.clone()),
                None => ty.without_optional(),
            }
        } else if !ty.has_optional() && items.iter().map(Value::ty).eq(ty.children()) {
            ty.clone()
        } else {
            ty.map_children(|position, _| items.get(position).map_or(Type::Dynamic, |item| item.ty().clone()))
        };
        let items = match ty.element_type() {
            Some(element) if !element.is_dynamic() => give_type(items, element),
            _ => items,
        };
        if ty.is_set() {
            let (items, marks) = set::arrange(items);
            return Value::from_parts(ty, None, items).with_marks(marks);
        }
        Value::from_parts(ty, keys, items)
    }

    fn from_parts(ty: Type, keys: Option<Keys>, items: Vec<Value>) -> Value {
        let map_keys = if matches!(ty, Type::Map(_)) { keys } else { None };
        // The names of an object count too: in one keyed by `for`, they are data.
        let keys = map_keys.as_deref().or(ty.as_object().map(|object| object.names())).unwrap_or_default();
        let contents = Contents::of(&items, keys);
        Value(Repr::Container(Marks::NONE, Arc::new(Container { ty, items: items.into(), contents, map_keys })))
    }

    /// This container with each element replaced, keeping its keys and its own marks. The elements of a list, set
    /// or map must keep having one type. Any other value stays as it is.
    pub fn map_elements(&self, replace: impl FnMut(&Value) -> Value) -> Value {
        self.with_elements(self.elements().iter().map(replace).collect())
    }

    pub(crate) fn with_elements(&self, items: Vec<Value>) -> Value {
        let Some(container) = self.container() else { return self.clone() };
        Value::assemble(&container.ty, container.map_keys.clone(), items).with_marks(self.marks())
    }

    /// This object or map with one entry added or replaced. Any other value stays as it is.
    pub fn with_attribute(&self, name: &str, value: Value) -> Value {
        if let Some(position) = find_key(self.keys(), name) {
            let mut items = self.elements().to_vec();
            items[position] = value;
            return self.with_elements(items);
        }
        let entries = self.entries().map(|(key, item)| (key.clone(), item.clone())).chain([(name.into(), value)]);
        match self.container().map(|container| &container.ty) {
            Some(Type::Object(_)) => Value::object(entries).with_marks(self.marks()),
            Some(Type::Map(element)) => Value::map(Type::clone(element), entries).with_marks(self.marks()),
            _ => self.clone(),
        }
    }

    /// Whether this is a known, non-null list, set, map, tuple or object.
    pub fn is_container(&self) -> bool {
        self.container().is_some()
    }

    /// The elements of any container, in order: for a map or an object, its values. Empty for any other value.
    pub fn elements(&self) -> &[Value] {
        self.container().map_or(&[], |container| &container.items)
    }

    /// The sorted keys of a map or an object. Empty for any other value.
    pub fn keys(&self) -> &[Arc<str>] {
        self.shared_keys().map_or(&[], |keys| keys)
    }

    pub(crate) fn shared_keys(&self) -> Option<&Keys> {
        let container = self.container()?;
        container.map_keys.as_ref().or(container.ty.as_object().map(|object| object.keys()))
    }

    /// The entries of a map or an object. Empty for any other value.
    pub fn entries(&self) -> Entries<'_> {
        self.keys().iter().zip(self.elements())
    }

    /// The number of [elements](Self::elements). For a set that holds unknowns, see [`Value::length`].
    pub fn len(&self) -> usize {
        self.elements().len()
    }

    pub fn is_empty(&self) -> bool {
        self.elements().is_empty()
    }

    /// An attribute of an object or an element of a map, without the container's marks.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.element(find_key(self.keys(), key)?)
    }

    /// The element at a position, without the container's marks.
    pub fn element(&self, position: usize) -> Option<&Value> {
        self.elements().get(position)
    }

    /// The step that leads to the element at a position.
    pub fn step_to(&self, position: usize) -> Step {
        match (self.keys().get(position), self.ty()) {
            (Some(name), Type::Object(_)) => Step::Attribute(name.clone()),
            (Some(key), _) => Step::Key(key.clone()),
            (None, _) => Step::index(position),
        }
    }

    /// How many elements the value holds, at any depth.
    pub fn total_elements(&self) -> usize {
        self.container().map_or(0, |container| container.contents.elements as usize)
    }

    /// How many bytes the value's strings, keys and very long numbers hold, at any depth.
    pub fn total_bytes(&self) -> usize {
        match &self.0 {
            Repr::String(_, text) => text.len(),
            Repr::Number(_, number) => number.exponent_digits(),
            Repr::Container(_, container) => container.contents.bytes as usize,
            _ => 0,
        }
    }
}

fn types_of(items: &[Value]) -> impl Iterator<Item = Type> {
    items.iter().map(|item| item.ty().clone())
}

/// Gives untyped nulls and unknowns the type of the other elements.
fn give_type(mut items: Vec<Value>, element: &Type) -> Vec<Value> {
    for item in items.iter_mut().filter(|item| item.ty().is_dynamic()) {
        let typed = if item.is_null() { Value::null(element.clone()) } else { Value::unknown(element.clone()) };
        *item = typed.with_marks(item.marks());
    }
    items
}

/// Checks that the items can be the elements of one collection.
pub(crate) fn check_uniform(items: &[Value]) -> Result<(), PathError> {
    let mut types = items.iter().map(Value::ty).filter(|ty| !ty.is_dynamic());
    let first = types.next();
    if types.all(|ty| Some(ty) == first) { Ok(()) } else { Err(PathError::new("all elements must have the same type")) }
}
