//! Numbers that compute and print exactly as Terraform's do.
//!
//! A number is a binary float that remembers its precision: 512 bits if it was written in decimal, 64 if it is a
//! count, 53 if it was an `f64`. The precision decides how results are rounded and how many digits are printed.
//!
//! Invariant: every whole number that fits an `i64`, but for negative zero, is stored as one.
//! Invariant: there is no NaN; an operation without an answer is an error.

mod arithmetic;
mod decimal;
mod float;
mod parse;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use dashu_int::IBig;
use dashu_int::ops::{BitTest, UnsignedAbs};
pub(crate) use decimal::Notation;
use float::Float;

use crate::limits::{LimitError, MAX_EXPONENT};

const FULL_PRECISION: u32 = 512;
const INTEGER_PRECISION: u32 = 64;
/// The binary exponent that corresponds to the decimal limit, with room for the leading digit.
const MAX_MAGNITUDE: usize = (MAX_EXPONENT + 1) * 33_220 / 10_000;

#[derive(Clone)]
pub struct Number(Repr);

#[derive(Clone)]
enum Repr {
    Small { value: i64, precision: u32 },
    Large(Arc<Float>),
    Infinite { negative: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NumberError {
    #[error("a number is required")]
    Syntax,
    #[error("{0} has no defined result")]
    Undefined(&'static str),
    #[error(transparent)]
    Limit(#[from] LimitError),
}

impl Number {
    pub const ZERO: Number = Number::small(0, INTEGER_PRECISION);
    pub const INFINITY: Number = Number(Repr::Infinite { negative: false });
    pub const NEG_INFINITY: Number = Number(Repr::Infinite { negative: true });

    const fn small(value: i64, precision: u32) -> Number {
        Number(Repr::Small { value, precision })
    }

    fn from_float(float: Float) -> Number {
        let may_fit = float.exponent >= 0 && float.magnitude() <= 64 && !(float.is_zero() && float.negative);
        let small = if may_fit { i64::try_from(float.scaled(0)).ok() } else { None };
        match small {
            Some(value) => Number::small(value, float.precision),
            _ => Number(Repr::Large(Arc::new(float))),
        }
    }

    fn within_limit(float: Float) -> Result<Number, NumberError> {
        if float.magnitude().unsigned_abs() > MAX_MAGNITUDE {
            return Err(LimitError::Exponent.into());
        }
        Ok(Number::from_float(float))
    }

    /// `None` for NaN.
    pub fn from_f64(number: f64) -> Option<Number> {
        match number {
            _ if number.is_nan() => None,
            _ if number.is_infinite() => Some(Number(Repr::Infinite { negative: number < 0.0 })),
            _ => Some(Number::from_float(Float::from_f64(number))),
        }
    }

    /// An integer of any size, kept exactly.
    pub(crate) fn from_integer(integer: IBig) -> Result<Number, NumberError> {
        let negative = integer < IBig::ZERO;
        let size = integer.unsigned_abs();
        let precision = u32::try_from(size.bit_len()).map_err(|_| LimitError::Exponent)?.max(INTEGER_PRECISION);
        Number::within_limit(Float::rounded(negative, size, 0, precision))
    }

    /// `None` for an infinity.
    fn float(&self) -> Option<Cow<'_, Float>> {
        match &self.0 {
            Repr::Small { value, precision } => {
                Some(Cow::Owned(Float::rounded(*value < 0, value.unsigned_abs().into(), 0, *precision)))
            }
            Repr::Large(float) => Some(Cow::Borrowed(float)),
            Repr::Infinite { .. } => None,
        }
    }

    fn precision(&self) -> u32 {
        match &self.0 {
            Repr::Small { precision, .. } => *precision,
            Repr::Large(float) => float.precision,
            Repr::Infinite { .. } => 0,
        }
    }

    /// The number, if it is whole and fits.
    pub fn to_i64(&self) -> Option<i64> {
        match &self.0 {
            Repr::Small { value, .. } => Some(*value),
            _ if self.is_zero() => Some(0),
            _ => None,
        }
    }

    /// The number, if it is whole, not negative, and fits.
    pub fn to_usize(&self) -> Option<usize> {
        self.to_i64()?.try_into().ok()
    }

    /// The number, if it is whole.
    pub(crate) fn to_integer(&self) -> Option<IBig> {
        self.float().filter(|float| float.exponent >= 0).map(|float| float.scaled(0))
    }

    /// The nearest `f64`.
    pub fn to_f64(&self) -> f64 {
        match &self.0 {
            Repr::Small { value, .. } => *value as f64,
            Repr::Large(float) => float.to_f64(),
            Repr::Infinite { negative: true } => f64::NEG_INFINITY,
            Repr::Infinite { negative: false } => f64::INFINITY,
        }
    }

    /// The `f64` with exactly this value, if there is one.
    pub fn to_exact_f64(&self) -> Option<f64> {
        let nearest = self.to_f64();
        Number::from_f64(nearest).filter(|back| back.compare(self).is_eq()).map(|_| nearest)
    }

    /// Roughly how many digits it takes to write out the exponent, which can make a small value long as text.
    pub(crate) fn exponent_digits(&self) -> usize {
        match &self.0 {
            Repr::Large(float) => float.magnitude().unsigned_abs() * 3 / 10,
            _ => 0,
        }
    }

    pub fn is_integer(&self) -> bool {
        match &self.0 {
            Repr::Small { .. } => true,
            Repr::Large(float) => float.exponent >= 0,
            Repr::Infinite { .. } => false,
        }
    }

    pub fn is_infinite(&self) -> bool {
        matches!(self.0, Repr::Infinite { .. })
    }

    pub fn is_zero(&self) -> bool {
        match &self.0 {
            Repr::Small { value, .. } => *value == 0,
            Repr::Large(float) => float.is_zero(),
            Repr::Infinite { .. } => false,
        }
    }

    /// Whether the number is less than zero.
    pub fn is_negative(&self) -> bool {
        self.has_minus_sign() && !self.is_zero()
    }

    fn has_minus_sign(&self) -> bool {
        match &self.0 {
            Repr::Small { value, .. } => *value < 0,
            Repr::Large(float) => float.negative,
            Repr::Infinite { negative } => *negative,
        }
    }

    /// The exact order of two numbers. This is not `Ord`, because `==` is more lenient.
    pub fn compare(&self, other: &Number) -> Ordering {
        if let (Repr::Small { value: a, .. }, Repr::Small { value: b, .. }) = (&self.0, &other.0) {
            return a.cmp(b);
        }
        let rank = |number: &Number| i8::from(number.is_infinite()) * if number.has_minus_sign() { -1 } else { 1 };
        match (self.float(), other.float()) {
            (Some(a), Some(b)) => a.compare(&b),
            _ => rank(self).cmp(&rank(other)),
        }
    }
}

/// Two fractions are equal if they print alike, so that 0.1 from a provider equals 0.1 from a source file.
impl PartialEq for Number {
    fn eq(&self, other: &Number) -> bool {
        match (&self.0, &other.0) {
            (Repr::Large(a), Repr::Large(b)) if a.exponent < 0 && b.exponent < 0 && a.precision != b.precision => {
                self.to_string() == other.to_string()
            }
            _ => self.compare(other).is_eq(),
        }
    }
}

impl Eq for Number {}

impl Hash for Number {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.to_i64() {
            Some(value) => value.hash(state),
            None if self.is_integer() => self.to_integer().hash(state),
            None => self.to_string().hash(state),
        }
    }
}

impl From<i64> for Number {
    fn from(value: i64) -> Number {
        Number::small(value, INTEGER_PRECISION)
    }
}

impl From<u64> for Number {
    fn from(value: u64) -> Number {
        match i64::try_from(value) {
            Ok(value) => value.into(),
            Err(_) => Number::from_float(Float::rounded(false, value.into(), 0, INTEGER_PRECISION)),
        }
    }
}

impl From<usize> for Number {
    fn from(value: usize) -> Number {
        (value as u64).into()
    }
}
