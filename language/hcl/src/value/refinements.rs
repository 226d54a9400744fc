//! What is known about a value that is not known yet.
//!
//! Invariant: refinements only narrow, so ignoring them is safe.
//! Invariant: an unknown carries only the refinements that apply to its type; one without a type carries none.

use std::cmp::Ordering;
use std::sync::Arc;

use super::{Kind, Marks, Repr, Value, text};
use crate::number::Number;
use crate::types::Type;

/// Up to this length, an unknown list of a known length becomes a known list of unknowns.
const MAX_EXPANDED_LIST_LENGTH: usize = 1 << 16;

/// One end of a range of numbers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bound {
    pub number: Number,
    pub inclusive: bool,
}

impl Bound {
    pub fn inclusive(number: impl Into<Number>) -> Bound {
        Bound { number: number.into(), inclusive: true }
    }

    /// Whether `number` lies on the given side of this bound.
    fn admits(&self, number: &Number, side: Ordering) -> bool {
        number.compare(&self.number) == side || (self.inclusive && *number == self.number)
    }
}

/// Every field but `not_null` applies only if the value is not null.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Refinements {
    pub not_null: bool,
    /// How a string begins. See [`Refinements::safe_prefix`].
    pub prefix: String,
    pub min: Option<Bound>,
    pub max: Option<Bound>,
    /// Inclusive bounds on the length of a list, set or map.
    pub min_length: usize,
    pub max_length: Option<usize>,
}

static UNREFINED: Refinements =
    Refinements { not_null: false, prefix: String::new(), min: None, max: None, min_length: 0, max_length: None };

impl Refinements {
    pub fn not_null() -> Refinements {
        Refinements { not_null: true, ..Refinements::default() }
    }

    /// As much of `text` as is sure to begin the string, whatever follows: its last character may yet combine.
    pub fn safe_prefix(text: &str) -> String {
        const NEVER_COMBINING: &str = "-_:;/\\,.(){}[]|?!~ \t@#$%^&*+\"'";
        let text = text::normalize(text);
        match text::graphemes(&text).last() {
            Some(last) if last.len() > 1 || !NEVER_COMBINING.contains(last) => {
                text[..text.len() - last.len()].to_owned()
            }
            _ => text.to_string(),
        }
    }

    fn restricted_to(self, ty: &Type) -> Refinements {
        let Refinements { not_null, prefix, min, max, min_length, max_length } = self;
        let finite = |bound: Option<Bound>| bound.filter(|bound| !bound.number.is_infinite());
        let rest = Refinements { not_null, ..Refinements::default() };
        match ty {
            Type::Dynamic => Refinements::default(),
            Type::String => Refinements { prefix, ..rest },
            Type::Number => Refinements { min: finite(min), max: finite(max), ..rest },
            _ if ty.is_collection() => Refinements { min_length, max_length, ..rest },
            _ => rest,
        }
    }

    /// The known value, if these refinements allow exactly one.
    fn only_value(&self, ty: &Type) -> Option<Value> {
        if !self.not_null {
            return None;
        }
        if let Some(min) = self.min.as_ref().filter(|min| min.inclusive && self.min == self.max) {
            return Some(Value::number(min.number.clone()));
        }
        let length = self.max_length.filter(|length| *length == self.min_length)?;
        match (ty, length) {
            (Type::Map(_), 0) => Some(Value::assemble(ty, Some(Arc::default()), Vec::new())),
            (Type::List(element), ..=MAX_EXPANDED_LIST_LENGTH) | (Type::Set(element), ..=1) => {
                Some(Value::assemble(ty, None, vec![Value::unknown(Type::clone(element)); length]))
            }
            _ => None,
        }
    }
}

impl Value {
    /// An unknown with refinements, or the known value that they amount to.
    pub fn refined(ty: Type, refinements: Refinements) -> Value {
        let refinements = refinements.restricted_to(&ty);
        if refinements == UNREFINED {
            return Value::unknown(ty);
        }
        let unknown = |refinements| Value(Repr::Refined(Marks::NONE, Arc::new((ty.without_optional(), refinements))));
        refinements.only_value(&ty).unwrap_or_else(|| unknown(refinements))
    }

    /// An unknown that will not be null.
    pub fn unknown_not_null(ty: Type) -> Value {
        Value::refined(ty, Refinements::not_null())
    }

    /// If this value is unknown, records that it will not be null.
    pub fn refine_not_null(self) -> Value {
        if self.is_known() || self.refinements().not_null {
            return self;
        }
        let refinements = Refinements { not_null: true, ..self.refinements().clone() };
        Value::refined(self.ty().clone(), refinements).with_marks(self.marks())
    }

    /// The refinements of an unknown. A known value has none; see [`Value::range`].
    pub fn refinements(&self) -> &Refinements {
        match &self.0 {
            Repr::Refined(_, refined) => &refined.1,
            _ => &UNREFINED,
        }
    }

    /// The narrowest refinements that describe this value, known or not.
    pub fn range(&self) -> Refinements {
        match self.kind() {
            Kind::Null | Kind::Unknown => self.refinements().clone(),
            Kind::String(text) => Refinements { prefix: text.to_owned(), ..Refinements::not_null() },
            Kind::Number(number) => {
                let bound = Some(Bound::inclusive(number.clone()));
                Refinements { min: bound.clone(), max: bound, ..Refinements::not_null() }
            }
            _ => {
                let (min_length, max_length) = self.length_bounds();
                Refinements { min_length, max_length, ..Refinements::not_null() }.restricted_to(self.ty())
            }
        }
    }

    /// Whether the value is sure not to be null, even if it is unknown.
    pub fn is_definitely_not_null(&self) -> bool {
        if self.is_known() { !self.is_null() } else { self.refinements().not_null }
    }

    /// The least and the greatest number of elements that this container, known or not, can turn out to have.
    pub fn length_bounds(&self) -> (usize, Option<usize>) {
        match self.ty() {
            ty @ (Type::Tuple(_) | Type::Object(_)) => (ty.children().len(), Some(ty.children().len())),
            _ if !self.is_known() => (self.refinements().min_length, self.refinements().max_length),
            // Unknown elements may turn out to be duplicates.
            Type::Set(_) if !self.is_wholly_known() => (1, Some(self.len())),
            _ => (self.len(), Some(self.len())),
        }
    }

    /// Whether this is a known container whose number of elements is certain.
    pub fn has_known_length(&self) -> bool {
        self.is_container() && self.length_bounds().0 == self.len()
    }

    /// The number of elements as a value, which is unknown unless it is certain. It has this value's own marks.
    pub fn length(&self) -> Value {
        let (min, max) = self.length_bounds();
        let max = Bound::inclusive(max.map_or(Number::from(i64::MAX), Number::from));
        let range = Refinements { min: Some(Bound::inclusive(min)), max: Some(max), ..Refinements::not_null() };
        Value::refined(Type::Number, range).with_marks(self.marks())
    }

    /// Whether `candidate` could be what this unknown turns out to be: false only if its type or its refinements
    /// rule that out.
    pub fn admits(&self, candidate: &Value) -> bool {
        let range = self.refinements();
        if candidate.is_null() {
            return !range.not_null;
        }
        if !candidate.ty().conforms_to(self.ty()) {
            return !candidate.has_wholly_known_type() && self.ty().conforms_to(candidate.ty());
        }
        match candidate.kind() {
            Kind::String(text) => text.starts_with(&range.prefix),
            Kind::Number(number) => {
                range.min.as_ref().is_none_or(|min| min.admits(number, Ordering::Greater))
                    && range.max.as_ref().is_none_or(|max| max.admits(number, Ordering::Less))
            }
            _ => {
                let (least, most) = candidate.length_bounds();
                most.is_none_or(|most| most >= range.min_length) && range.max_length.is_none_or(|max| least <= max)
            }
        }
    }
}
