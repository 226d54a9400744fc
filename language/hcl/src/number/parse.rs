//! Reads decimal numbers at full precision.
//!
//! Invariant: the exponent is checked against its limit before any power is computed.

use std::str::FromStr;

use dashu_int::UBig;

use super::{FULL_PRECISION, Float, Number, NumberError, Repr};
use crate::limits::{LimitError, MAX_EXPONENT};

/// Digits past this many can only tell whether the number lies exactly on a rounding boundary.
const SIGNIFICANT_DIGITS: usize = 4 * MAX_EXPONENT;

impl Number {
    /// Reads a number such as `12`, `-.5`, `1e-3` or `Inf`.
    pub fn parse(text: &str) -> Result<Number, NumberError> {
        let negative = text.starts_with('-');
        match text.parse::<i64>() {
            Ok(value) if value != 0 || !negative => return Ok(Number::small(value, FULL_PRECISION)),
            _ => {}
        }
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        if matches!(unsigned, "Inf" | "inf") {
            return Ok(Number(Repr::Infinite { negative }));
        }
        let (mantissa, suffix) = unsigned.split_at(unsigned.find(['e', 'E', 'p', 'P']).unwrap_or(unsigned.len()));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = [whole, fraction].concat();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(NumberError::Syntax);
        }
        let exponent = suffix.get(1..).map_or(Ok(0), parse_exponent)?;
        let (tens, twos) = if suffix.starts_with(['p', 'P']) { (0, exponent) } else { (exponent, 0) };
        from_digits(negative, digits.trim_start_matches('0'), tens - fraction.len() as isize, twos)
    }
}

fn parse_exponent(text: &str) -> Result<isize, NumberError> {
    use std::num::IntErrorKind::{NegOverflow, PosOverflow};
    text.parse::<i32>().map(|exponent| exponent as isize).map_err(|error| match error.kind() {
        PosOverflow | NegOverflow => LimitError::Exponent.into(),
        _ => NumberError::Syntax,
    })
}

/// The number `±digits × 10^tens × 2^twos`, where `digits` has no leading zero.
fn from_digits(negative: bool, digits: &str, tens: isize, twos: isize) -> Result<Number, NumberError> {
    if digits.is_empty() {
        return Ok(Number::from_float(Float::rounded(negative, UBig::ZERO, 0, FULL_PRECISION)));
    }
    if (tens + digits.len() as isize - 1).unsigned_abs() > MAX_EXPONENT {
        return Err(LimitError::Exponent.into());
    }
    let (kept, dropped) = digits.split_at(digits.len().min(SIGNIFICANT_DIGITS));
    let mut mantissa = UBig::from_str(kept).map_err(|_| NumberError::Syntax)?;
    let mut tens = tens + dropped.len() as isize;
    if dropped.bytes().any(|digit| digit != b'0') {
        mantissa = mantissa * 10u8 + 1u8;
        tens -= 1;
    }
    let fives = UBig::from(5u8).pow(tens.unsigned_abs());
    Number::within_limit(if tens >= 0 {
        Float::rounded(negative, mantissa * fives, tens + twos, FULL_PRECISION)
    } else {
        Float::ratio(negative, &mantissa, &fives, tens + twos, FULL_PRECISION)
    })
}

impl FromStr for Number {
    type Err = NumberError;

    fn from_str(text: &str) -> Result<Number, NumberError> {
        Number::parse(text)
    }
}
