//! The two equalities of values.
//!
//! Rust's `==` is structural: types, marks and refinements must match, and like unknowns are equal.
//! [`Value::equals`] is the language's `==`, whose answer may be unknown.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Kind, Repr, Value};
use crate::types::Type;

impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        self.marks() == other.marks()
            && match (&self.0, &other.0) {
                (Repr::Null(_, a), Repr::Null(_, b)) | (Repr::Unknown(_, a), Repr::Unknown(_, b)) => a == b,
                (Repr::Refined(_, a), Repr::Refined(_, b)) => a == b,
                (Repr::Bool(_, a), Repr::Bool(_, b)) => a == b,
                (Repr::Number(_, a), Repr::Number(_, b)) => a == b,
                (Repr::String(_, a), Repr::String(_, b)) => a == b,
                (Repr::Container(_, a), Repr::Container(_, b)) => {
                    std::ptr::eq(&**a, &**b) || (a.ty == b.ty && have_same_contents(self, other))
                }
                _ => false,
            }
    }
}

impl Eq for Value {}

fn have_same_contents(a: &Value, b: &Value) -> bool {
    match a.ty() {
        Type::Map(_) => a.keys() == b.keys() && a.elements() == b.elements(),
        // Containers that differ only in a number's late digits sort as equal in a set, so positions cannot be
        // compared.
        Type::Set(element) if !element.is_primitive() && a.is_wholly_known() && a.len() == b.len() => {
            let mut unmatched = a.elements().iter().zip(b.elements()).filter(|(a, b)| a != b).peekable();
            unmatched.peek().is_none() || {
                let (a, b): (HashSet<&Value>, HashSet<&Value>) = unmatched.unzip();
                a == b
            }
        }
        _ => a.elements() == b.elements(),
    }
}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.kind() {
            Kind::Null => state.write_u8(2),
            Kind::Unknown => state.write_u8(3),
            Kind::Bool(value) => value.hash(state),
            Kind::Number(number) => number.hash(state),
            Kind::String(text) => text.hash(state),
            Kind::List(items) | Kind::Tuple(items) => items.hash(state),
            Kind::Map(entries) | Kind::Object(entries) => entries.for_each(|entry| entry.hash(state)),
            Kind::Set(items) => state.write_u64(items.iter().fold(0, |all, item| {
                let mut hasher = DefaultHasher::new();
                item.hash(&mut hasher);
                all ^ hasher.finish()
            })),
        }
    }
}

impl Value {
    /// The language's `==`: a bool, perhaps unknown, with every mark found in either value.
    pub fn equals(&self, other: &Value) -> Value {
        let answer = self.known_equals(other).map_or_else(|| Value::unknown_not_null(Type::Bool), Value::bool);
        answer.with_marks(self.deep_marks() | other.deep_marks())
    }

    /// The answer of [`equals`](Self::equals), or `None` if it is not known yet. Marks play no part.
    pub fn known_equals(&self, other: &Value) -> Option<bool> {
        match (self.is_known(), other.is_known()) {
            (false, false) => return None,
            (false, true) => return if self.admits(other) { None } else { Some(false) },
            (true, false) => return if other.admits(self) { None } else { Some(false) },
            (true, true) => {}
        }
        if self.is_null() || other.is_null() {
            return Some(self.is_null() && other.is_null());
        }
        if !self.has_wholly_known_type() || !other.has_wholly_known_type() {
            return if could_become_one_type(self.ty(), other.ty()) { None } else { Some(false) };
        }
        if self.is_wholly_known() && other.is_wholly_known() {
            return Some(self.unmark_deep().0 == other.unmark_deep().0);
        }
        if self.ty() != other.ty() {
            return Some(false);
        }
        if self.ty().is_set() {
            return None;
        }
        if self.len() != other.len() || self.keys() != other.keys() {
            return Some(false);
        }
        let mut answers = self.elements().iter().zip(other.elements()).map(|(a, b)| a.known_equals(b));
        answers.find(|answer| *answer != Some(true)).unwrap_or(Some(true))
    }
}

fn could_become_one_type(a: &Type, b: &Type) -> bool {
    a.is_dynamic()
        || b.is_dynamic()
        || a == b
        || (a.has_shape_of(b) && a.children().iter().zip(b.children()).all(|(a, b)| could_become_one_type(a, b)))
}
