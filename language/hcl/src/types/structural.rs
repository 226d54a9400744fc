//! Object and tuple types, which remember facts about their contents so that nothing has to walk them.
//!
//! Invariant: attribute names are normalised, sorted bytewise and distinct.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use super::Type;
use crate::value::text::normalize_shared;

/// The sorted names of an object or keys of a map, shared between the values and types that have them.
pub(crate) type Keys = Arc<[Arc<str>]>;

pub(crate) fn find_key(keys: &[Arc<str>], key: &str) -> Option<usize> {
    keys.binary_search_by(|candidate| (**candidate).cmp(key)).ok()
}

/// Splits entries into sorted keys and their items. Of two entries with one key, the last wins.
pub(crate) fn sort_entries<K: Into<Arc<str>>, T>(entries: impl IntoIterator<Item = (K, T)>) -> (Keys, Vec<T>) {
    let mut entries: Vec<_> = entries.into_iter().map(|(key, item)| (normalize_shared(key.into()), item)).collect();
    if !entries.is_sorted_by(|a, b| a.0 < b.0) {
        entries.reverse();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
    }
    let (keys, items): (Vec<_>, _) = entries.into_iter().unzip();
    (keys.into(), items)
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct TypeSummary {
    pub elements: u32,
    pub depth: u32,
    pub has_dynamic: bool,
    pub has_optional: bool,
}

impl TypeSummary {
    pub fn of(ty: &Type) -> TypeSummary {
        match ty {
            Type::Tuple(tuple) => tuple.outline,
            Type::Object(object) => object.outline,
            Type::List(_) | Type::Set(_) | Type::Map(_) => TypeSummary::around(ty.children()),
            _ => TypeSummary { has_dynamic: ty.is_dynamic(), ..TypeSummary::default() },
        }
    }

    fn around(children: &[Type]) -> TypeSummary {
        children.iter().map(TypeSummary::of).fold(TypeSummary { depth: 1, ..TypeSummary::default() }, |all, child| {
            TypeSummary {
                elements: all.elements.saturating_add(child.elements).saturating_add(1),
                depth: all.depth.max(child.depth + 1),
                has_dynamic: all.has_dynamic | child.has_dynamic,
                has_optional: all.has_optional | child.has_optional,
            }
        })
    }
}

/// The element types of a tuple, usable as a slice.
#[derive(PartialEq, Eq, Hash)]
pub struct TupleType {
    outline: TypeSummary,
    elements: Box<[Type]>,
}

impl TupleType {
    pub(super) fn new(elements: Box<[Type]>) -> TupleType {
        TupleType { outline: TypeSummary::around(&elements), elements }
    }
}

impl Deref for TupleType {
    type Target = [Type];

    fn deref(&self) -> &[Type] {
        &self.elements
    }
}

/// The attributes of an object type, in the order of their names.
pub struct ObjectType {
    outline: TypeSummary,
    names: Keys,
    types: Box<[Type]>,
    /// Parallel to `names`, or empty if no attribute is optional.
    optional: Box<[bool]>,
}

impl ObjectType {
    pub(super) fn new(names: Keys, types: Vec<Type>, optional: Vec<bool>) -> ObjectType {
        let optional: Box<[bool]> = if optional.contains(&true) { optional.into() } else { Box::default() };
        let mut outline = TypeSummary::around(&types);
        outline.has_optional |= !optional.is_empty();
        ObjectType { outline, names, types: types.into(), optional }
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub fn names(&self) -> &[Arc<str>] {
        &self.names
    }

    pub(crate) fn keys(&self) -> &Keys {
        &self.names
    }

    /// The attribute types, parallel to [`names`](Self::names).
    pub fn types(&self) -> &[Type] {
        &self.types
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Arc<str>, &Type)> {
        self.names.iter().zip(&self.types)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        find_key(&self.names, name)
    }

    pub fn get(&self, name: &str) -> Option<&Type> {
        self.types.get(self.position(name)?)
    }

    pub fn is_optional(&self, name: &str) -> bool {
        self.position(name).is_some_and(|position| self.is_optional_at(position))
    }

    pub(crate) fn is_optional_at(&self, position: usize) -> bool {
        self.optional.get(position) == Some(&true)
    }

    pub(crate) fn has_same_names(&self, other: &ObjectType) -> bool {
        Arc::ptr_eq(&self.names, &other.names) || self.names == other.names
    }
}

impl PartialEq for ObjectType {
    fn eq(&self, other: &ObjectType) -> bool {
        self.outline == other.outline
            && self.has_same_names(other)
            && self.types == other.types
            && self.optional == other.optional
    }
}

impl Eq for ObjectType {}

impl Hash for ObjectType {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.names.hash(state);
        self.types.hash(state);
    }
}
