//! The arithmetic operators, each with a fast path for small whole numbers.
//!
//! Invariant: a result has the larger precision of its operands; only a product may have more.

use dashu_int::IBig;
use dashu_int::ops::{BitTest, UnsignedAbs};

use super::{FULL_PRECISION, Float, INTEGER_PRECISION, Number, NumberError, Repr};

impl Number {
    /// The result of `operation`, if both operands and the result are small and nothing needs rounding.
    fn small_result(&self, other: &Number, operation: impl Fn(i64, i64) -> Option<i64>) -> Option<Number> {
        let (Repr::Small { value: a, .. }, Repr::Small { value: b, .. }) = (&self.0, &other.0) else { return None };
        let precision = self.precision().max(other.precision());
        if precision < INTEGER_PRECISION {
            return None;
        }
        operation(*a, *b).map(|value| Number::small(value, precision))
    }

    pub fn add(&self, other: &Number) -> Result<Number, NumberError> {
        if let Some(sum) = self.small_result(other, i64::checked_add) {
            return Ok(sum);
        }
        match (self.float(), other.float()) {
            (Some(a), Some(b)) => Number::within_limit(a.add(&b)),
            (None, None) if self != other => Err(NumberError::Undefined("infinity minus infinity")),
            (None, _) => Ok(self.clone()),
            (_, None) => Ok(other.clone()),
        }
    }

    pub fn subtract(&self, other: &Number) -> Result<Number, NumberError> {
        self.small_result(other, i64::checked_sub).map_or_else(|| self.add(&other.negate()), Ok)
    }

    pub fn multiply(&self, other: &Number) -> Result<Number, NumberError> {
        let negative = self.has_minus_sign() != other.has_minus_sign();
        let unless_negative_zero = |a: i64, b| a.checked_mul(b).filter(|product| *product != 0 || !negative);
        if let Some(product) = self.small_result(other, unless_negative_zero) {
            return Ok(product);
        }
        match (self.float(), other.float()) {
            (Some(a), Some(b)) => {
                let product = a.multiply(&b, FULL_PRECISION);
                let precision = a.precision.max(b.precision).max(product.mantissa.bit_len() as u32);
                Number::within_limit(Float { precision, ..product })
            }
            _ if self.is_zero() || other.is_zero() => Err(NumberError::Undefined("zero times infinity")),
            _ => Ok(Number(Repr::Infinite { negative })),
        }
    }

    /// Dividing anything but zero by zero gives an infinity.
    pub fn divide(&self, divisor: &Number) -> Result<Number, NumberError> {
        let if_exact = |a: i64, b| if a != 0 && a.checked_rem(b) == Some(0) { Some(a / b) } else { None };
        if let Some(quotient) = self.small_result(divisor, if_exact) {
            return Ok(quotient);
        }
        let negative = self.has_minus_sign() != divisor.has_minus_sign();
        match (self.float(), divisor.float()) {
            (None, None) => Err(NumberError::Undefined("infinity divided by infinity")),
            (Some(a), Some(b)) if !b.is_zero() => Number::within_limit(a.divide(&b)),
            (Some(a), None) => Ok(Number::from_float(Float::rounded(negative, 0u8.into(), 0, a.precision))),
            _ if self.is_zero() => Err(NumberError::Undefined("zero divided by zero")),
            _ => Ok(Number(Repr::Infinite { negative })),
        }
    }

    /// The remainder, with the sign of `self`. Modulo zero, a number is itself.
    pub fn modulo(&self, divisor: &Number) -> Result<Number, NumberError> {
        if divisor.is_zero() {
            return Ok(self.clone());
        }
        if let (Repr::Small { value, precision }, Some(divisor)) = (&self.0, divisor.to_i64())
            && *precision >= INTEGER_PRECISION
        {
            return Ok(Number::small(value.wrapping_rem(divisor), *precision));
        }
        let (Some(a), Some(b)) = (self.float(), divisor.float()) else {
            return Err(NumberError::Undefined("a remainder involving infinity"));
        };
        let times = a.divide(&b).scaled(0);
        let times = Float::rounded(times < IBig::ZERO, times.unsigned_abs(), 0, a.precision);
        let taken = b.multiply(&times, a.precision);
        Number::within_limit(a.add(&Float { negative: !taken.negative, ..taken }))
    }

    pub fn negate(&self) -> Number {
        if let Repr::Small { value, precision } = self.0
            && value != 0
            && let Some(negated) = value.checked_neg()
        {
            return Number::small(negated, precision);
        }
        let negative = !self.has_minus_sign();
        match self.float() {
            Some(float) => Number::from_float(Float { negative, ..float.into_owned() }),
            None => Number(Repr::Infinite { negative }),
        }
    }

    pub fn abs(&self) -> Number {
        if self.has_minus_sign() { self.negate() } else { self.clone() }
    }

    pub fn floor(&self) -> Number {
        self.to_whole(-i8::from(self.is_negative()))
    }

    pub fn ceil(&self) -> Number {
        self.to_whole(i8::from(!self.is_negative()))
    }

    /// Drops the fraction and, if there was one, adds `step`.
    fn to_whole(&self, step: i8) -> Number {
        let Repr::Large(float) = &self.0 else { return self.clone() };
        let whole = float.scaled(0) + if self.is_integer() { 0 } else { step };
        Number::from_float(Float::rounded(whole < IBig::ZERO, whole.unsigned_abs(), 0, float.precision))
    }
}
