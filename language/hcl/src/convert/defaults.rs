//! The default values of `optional(type, default)` attributes, filled in before a value is converted.
//!
//! Invariant: applying defaults never fails. A value of the wrong shape passes through, for conversion to refuse.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::unify_values;
use crate::types::{Type, sort_entries};
use crate::value::{Value, check_uniform};

/// The defaults within one type constraint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Defaults {
    pub ty: Type,
    /// If `ty` is an object, the defaults of its attributes, already converted to their types.
    pub values: BTreeMap<String, Value>,
    /// The defaults further in: by attribute name, by position in a tuple, or under "" for a collection's elements.
    pub children: BTreeMap<String, Defaults>,
}

impl Defaults {
    /// The value with each absent or null attribute that has a default set to it.
    pub fn apply(&self, value: &Value) -> Value {
        if !value.is_container() {
            return value.clone();
        }
        let filled = if value.ty().is_mapping() { self.apply_to_entries(value) } else { self.apply_to_sequence(value) };
        filled.with_marks(value.marks())
    }

    fn apply_to_part(&self, key: &str, part: &Value) -> Value {
        let child = self.children.get(if self.ty.is_collection() { "" } else { key });
        child.map_or_else(|| part.clone(), |child| child.apply(part))
    }

    fn apply_to_sequence(&self, value: &Value) -> Value {
        let parts = value.elements().iter().enumerate();
        let items: Vec<Value> = parts.map(|(at, part)| self.apply_to_part(&at.to_string(), part)).collect();
        match as_elements_of(value.ty(), &items) {
            Some(elements) => Value::assemble(value.ty(), None, elements),
            None => Value::tuple(items),
        }
    }

    fn apply_to_entries(&self, value: &Value) -> Value {
        let given = value.entries().map(|(key, part)| (key.clone(), self.apply_to_part(key, part)));
        let mut entries: BTreeMap<Arc<str>, Value> = given.collect();
        for (key, default) in &self.values {
            let entry = entries.entry(key.as_str().into()).or_insert(Value::NULL);
            if entry.is_null() {
                *entry = self.apply_to_part(key, default).with_marks(entry.marks());
            } else if default.is_definitely_not_null() {
                *entry = entry.clone().refine_not_null();
            }
        }
        let (keys, items) = sort_entries(entries);
        match as_elements_of(value.ty(), &items) {
            Some(elements) => Value::assemble(value.ty(), Some(keys), elements),
            None => Value::object_from_parts(keys, items),
        }
    }
}

/// The items brought to one type, if `ty` is a collection and they can still form one.
fn as_elements_of(ty: &Type, items: &[Value]) -> Option<Vec<Value>> {
    ty.element_type()?;
    unify_values(items.to_vec()).ok().filter(|elements| check_uniform(elements).is_ok())
}
