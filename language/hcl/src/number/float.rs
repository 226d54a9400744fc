//! Binary floating-point arithmetic at any precision: computed exactly, then rounded once, ties to even.
//!
//! Invariant: a mantissa is zero or odd, and has no more bits than the precision.

use std::cmp::Ordering;

use dashu_int::ops::{BitTest, DivRem, UnsignedAbs};
use dashu_int::{IBig, Sign, UBig};

/// The finite number `±mantissa × 2^exponent`. Zero has a sign too.
#[derive(Clone, Debug)]
pub(super) struct Float {
    pub negative: bool,
    pub mantissa: UBig,
    pub exponent: isize,
    pub precision: u32,
}

impl Float {
    pub fn rounded(negative: bool, mut mantissa: UBig, mut exponent: isize, precision: u32) -> Float {
        let excess = mantissa.bit_len().saturating_sub(precision as usize);
        if excess > 0 {
            let is_tie = mantissa.trailing_zeros() == Some(excess - 1);
            let round_up = mantissa.bit(excess - 1) && (!is_tie || mantissa.bit(excess));
            mantissa = (mantissa >> excess) + UBig::from(round_up);
            exponent += excess as isize;
        }
        match mantissa.trailing_zeros() {
            Some(zeros) => {
                Float { negative, mantissa: mantissa >> zeros, exponent: exponent + zeros as isize, precision }
            }
            None => Float { negative, mantissa, exponent: 0, precision },
        }
    }

    /// The rounded value of `±numerator / denominator × 2^exponent`. The denominator is not zero.
    pub fn ratio(negative: bool, numerator: &UBig, denominator: &UBig, exponent: isize, precision: u32) -> Float {
        let shift = (precision as usize + 2 + denominator.bit_len()).saturating_sub(numerator.bit_len());
        let (quotient, remainder) = (numerator << shift).div_rem(denominator);
        // One more bit records whether anything was left over, which is all that rounding needs to know.
        let mantissa = (quotient << 1) + UBig::from(!remainder.is_zero());
        Float::rounded(negative, mantissa, exponent - shift as isize - 1, precision)
    }

    pub fn is_zero(&self) -> bool {
        self.mantissa.is_zero()
    }

    /// The `n` for which the magnitude is at least `2^(n-1)` and less than `2^n`.
    pub fn magnitude(&self) -> isize {
        self.mantissa.bit_len() as isize + self.exponent
    }

    /// The value in units of `2^exponent`, rounded toward zero.
    pub fn scaled(&self, exponent: isize) -> IBig {
        let shift = self.exponent - exponent;
        let size = if shift >= 0 { &self.mantissa << shift as usize } else { &self.mantissa >> shift.unsigned_abs() };
        IBig::from_parts(if self.negative { Sign::Negative } else { Sign::Positive }, size)
    }

    pub fn add(&self, other: &Float) -> Float {
        let exponent = self.exponent.min(other.exponent);
        let sum = self.scaled(exponent) + other.scaled(exponent);
        let negative = sum < IBig::ZERO || (self.negative && other.negative);
        Float::rounded(negative, sum.unsigned_abs(), exponent, self.precision.max(other.precision))
    }

    pub fn multiply(&self, other: &Float, precision: u32) -> Float {
        let product = &self.mantissa * &other.mantissa;
        Float::rounded(self.negative != other.negative, product, self.exponent + other.exponent, precision)
    }

    /// The divisor is not zero.
    pub fn divide(&self, divisor: &Float) -> Float {
        let negative = self.negative != divisor.negative;
        let precision = self.precision.max(divisor.precision);
        Float::ratio(negative, &self.mantissa, &divisor.mantissa, self.exponent - divisor.exponent, precision)
    }

    pub fn compare(&self, other: &Float) -> Ordering {
        let exponent = self.exponent.min(other.exponent);
        self.scaled(exponent).cmp(&other.scaled(exponent))
    }

    /// `number` is finite.
    pub fn from_f64(number: f64) -> Float {
        let bits = number.to_bits();
        let fraction = bits & ((1 << 52) - 1);
        let biased = (bits >> 52 & 0x7ff) as isize;
        let (mantissa, exponent) = if biased == 0 { (fraction, -1074) } else { (fraction | 1 << 52, biased - 1075) };
        Float::rounded(number.is_sign_negative(), mantissa.into(), exponent, f64::MANTISSA_DIGITS)
    }

    pub fn to_f64(&self) -> f64 {
        // Below the normal range there is room for fewer bits.
        let room = (self.magnitude() + 1074).clamp(1, f64::MANTISSA_DIGITS as isize) as u32;
        let Float { mantissa, exponent, .. } = Float::rounded(false, self.mantissa.clone(), self.exponent, room);
        let exponent = exponent.clamp(-2_000, 2_000) as i32;
        let size = mantissa.to_f64().value() * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2);
        if self.negative { -size } else { size }
    }
}
