//! The values of the language: typed, possibly null or unknown, possibly marked.
//!
//! Invariant: a value is immutable and clones in O(1). A container knows its size, and whether it holds an unknown
//! or a mark, without being walked.
//! Invariant: strings and keys are in Unicode normal form C.
//! Invariant: accessors look through marks and never panic. Whoever derives a value from another carries the marks
//! over; only [`Value::at`] and [`Value::equals`] do it for them.

mod container;
mod display;
mod equality;
mod marks;
mod path;
mod refinements;
mod set;
pub mod text;
mod walk;

use std::sync::Arc;

use container::Container;
pub use container::Entries;
pub(crate) use container::check_uniform;
pub use marks::Marks;
pub use path::{Path, PathError, Step};
pub use refinements::{Bound, Refinements};

use crate::number::Number;
use crate::types::Type;

#[derive(Clone)]
pub struct Value(Repr);

/// Each variant holds the marks itself, where they fit beside the tag and keep a value at three words.
#[derive(Clone)]
enum Repr {
    Null(Marks, Type),
    Unknown(Marks, Type),
    Refined(Marks, Arc<(Type, Refinements)>),
    Bool(Marks, bool),
    Number(Marks, Number),
    String(Marks, Arc<str>),
    Container(Marks, Arc<Container>),
}

const _: () = assert!(size_of::<Value>() <= 24);

/// A view of a value to match on. It says nothing of marks.
#[derive(Clone)]
pub enum Kind<'a> {
    Null,
    Unknown,
    Bool(bool),
    Number(&'a Number),
    String(&'a str),
    List(&'a [Value]),
    Set(&'a [Value]),
    Tuple(&'a [Value]),
    Map(Entries<'a>),
    Object(Entries<'a>),
}

impl Value {
    /// The null of no particular type, as the keyword `null` gives.
    pub const NULL: Value = Value(Repr::Null(Marks::NONE, Type::Dynamic));
    /// The unknown of no particular type.
    pub const DYNAMIC: Value = Value(Repr::Unknown(Marks::NONE, Type::Dynamic));

    pub fn null(ty: Type) -> Value {
        Value(Repr::Null(Marks::NONE, ty.without_optional()))
    }

    pub fn unknown(ty: Type) -> Value {
        Value(Repr::Unknown(Marks::NONE, ty.without_optional()))
    }

    pub const fn bool(value: bool) -> Value {
        Value(Repr::Bool(Marks::NONE, value))
    }

    pub fn number(number: impl Into<Number>) -> Value {
        Value(Repr::Number(Marks::NONE, number.into()))
    }

    pub fn int(value: i64) -> Value {
        Value::number(value)
    }

    pub fn string(text: impl Into<Arc<str>>) -> Value {
        Value(Repr::String(Marks::NONE, text::normalize_shared(text.into())))
    }

    pub fn ty(&self) -> &Type {
        match &self.0 {
            Repr::Null(_, ty) | Repr::Unknown(_, ty) => ty,
            Repr::Refined(_, refined) => &refined.0,
            Repr::Bool(..) => &Type::Bool,
            Repr::Number(..) => &Type::Number,
            Repr::String(..) => &Type::String,
            Repr::Container(_, container) => &container.ty,
        }
    }

    pub fn kind(&self) -> Kind<'_> {
        match &self.0 {
            Repr::Null(..) => Kind::Null,
            Repr::Unknown(..) | Repr::Refined(..) => Kind::Unknown,
            Repr::Bool(_, value) => Kind::Bool(*value),
            Repr::Number(_, number) => Kind::Number(number),
            Repr::String(_, text) => Kind::String(text),
            Repr::Container(_, container) => match container.ty {
                Type::List(_) => Kind::List(&container.items),
                Type::Set(_) => Kind::Set(&container.items),
                Type::Map(_) => Kind::Map(self.entries()),
                Type::Object(_) => Kind::Object(self.entries()),
                _ => Kind::Tuple(&container.items),
            },
        }
    }

    /// Whether the value is known to be null.
    pub fn is_null(&self) -> bool {
        matches!(self.0, Repr::Null(..))
    }

    /// Whether the value itself is known. It may still hold unknown elements.
    pub fn is_known(&self) -> bool {
        !matches!(self.0, Repr::Unknown(..) | Repr::Refined(..))
    }

    /// Whether the value and everything in it is known.
    pub fn is_wholly_known(&self) -> bool {
        self.container().map_or_else(|| self.is_known(), |container| !container.contents.has_unknown)
    }

    /// Whether the value holds no unknown whose type is still open.
    pub fn has_wholly_known_type(&self) -> bool {
        match self.kind() {
            _ if self.is_wholly_known() || !self.ty().has_dynamic() => true,
            Kind::Unknown => false,
            _ => self.elements().iter().all(Value::has_wholly_known_type),
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self.0 {
            Repr::Bool(_, value) => Some(value),
            _ => None,
        }
    }

    pub fn as_number(&self) -> Option<&Number> {
        match &self.0 {
            Repr::Number(_, number) => Some(number),
            _ => None,
        }
    }

    /// The number, if this is one that is whole and fits.
    pub fn as_i64(&self) -> Option<i64> {
        self.as_number()?.to_i64()
    }

    pub fn as_str(&self) -> Option<&str> {
        self.as_shared_str().map(|text| &**text)
    }

    /// The string, in a form that can be kept without copying it.
    pub fn as_shared_str(&self) -> Option<&Arc<str>> {
        match &self.0 {
            Repr::String(_, text) => Some(text),
            _ => None,
        }
    }

    /// Whether both are one string or one container in memory, with the same marks.
    pub(crate) fn is_clone_of(&self, other: &Value) -> bool {
        self.marks() == other.marks()
            && match (&self.0, &other.0) {
                (Repr::String(_, one), Repr::String(_, other)) => Arc::ptr_eq(one, other),
                (Repr::Container(_, one), Repr::Container(_, other)) => Arc::ptr_eq(one, other),
                _ => false,
            }
    }

    fn container(&self) -> Option<&Container> {
        match &self.0 {
            Repr::Container(_, container) => Some(container),
            _ => None,
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $constructor:ident),*) => {$(
        impl From<$source> for Value {
            fn from(source: $source) -> Value {
                Value::$constructor(source)
            }
        }
    )*};
}

value_from!(bool => bool, i64 => number, usize => number, Number => number);
value_from!(&str => string, String => string, Arc<str> => string);
