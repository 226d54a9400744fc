//! Writes numbers in decimal: by default with the fewest digits that identify the number at its precision.

use std::fmt;

use dashu_int::UBig;
use dashu_int::ops::BitTest;

use super::{Float, INTEGER_PRECISION, Number, Repr};

/// The notations of `printf`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Notation {
    /// `%f`
    Plain,
    /// `%e`
    Scientific,
    /// `%g`
    Compact,
}

/// The number `0.digits × 10^point`, with no leading or trailing zero among the digits.
#[derive(Default)]
struct Decimal {
    digits: Vec<u8>,
    point: isize,
}

impl Decimal {
    fn exact(mantissa: &UBig, exponent: isize) -> Decimal {
        if mantissa.is_zero() {
            return Decimal::default();
        }
        let shift = exponent.unsigned_abs();
        let scaled = if exponent >= 0 { mantissa << shift } else { mantissa * UBig::from(5u8).pow(shift) };
        let digits = scaled.to_string().into_bytes();
        let mut decimal = Decimal { point: digits.len() as isize + exponent.min(0), digits };
        decimal.round_down(usize::MAX);
        decimal
    }

    /// Keeps the fewest digits that stay within half a unit in the last place of `float`.
    fn shortest(float: &Float) -> Decimal {
        let mut decimal = Decimal::exact(&float.mantissa, float.exponent);
        // So few digits that dropping one would move the number by far more than its precision allows.
        if float.is_zero() || decimal.digits.len() < float.precision as usize / 4 {
            return decimal;
        }
        let shift = float.precision as usize + 1 - float.mantissa.bit_len();
        let halves = &float.mantissa << shift;
        let exponent = float.exponent - shift as isize;
        let lower = Decimal::exact(&(&halves - 1u8), exponent);
        let upper = Decimal::exact(&(&halves + 1u8), exponent);
        // Ties round to even, so the bounds themselves parse back to this number only if its mantissa is even.
        let inclusive = !halves.bit(1);
        for kept in 1..=decimal.digits.len() {
            let [low, own, high] = [&lower, &decimal, &upper].map(|each| each.digit(kept as isize - 1));
            let may_go_down = low != own || (inclusive && kept == lower.digits.len());
            let may_go_up = own != high && (inclusive || own + 1 < high || kept < upper.digits.len());
            match (may_go_down, may_go_up) {
                (true, true) => decimal.round(kept as isize),
                (true, false) => decimal.round_down(kept),
                (false, true) => decimal.round_up(kept),
                (false, false) => continue,
            }
            break;
        }
        decimal
    }

    fn digit(&self, position: isize) -> u8 {
        usize::try_from(position).ok().and_then(|position| self.digits.get(position)).copied().unwrap_or(b'0')
    }

    /// Rounds to `kept` digits, ties to even.
    fn round(&mut self, kept: isize) {
        let Some(length) = usize::try_from(kept).ok().filter(|kept| *kept < self.digits.len()) else { return };
        let is_tie = self.digits[length..] == *b"5";
        let up = if is_tie { self.digit(kept - 1) % 2 == 1 } else { self.digit(kept) >= b'5' };
        if up { self.round_up(length) } else { self.round_down(length) }
    }

    fn round_down(&mut self, kept: usize) {
        self.digits.truncate(kept);
        while self.digits.pop_if(|digit| *digit == b'0').is_some() {}
    }

    fn round_up(&mut self, kept: usize) {
        if kept >= self.digits.len() {
            return;
        }
        self.digits.truncate(kept);
        while self.digits.pop_if(|digit| *digit == b'9').is_some() {}
        match self.digits.last_mut() {
            Some(digit) => *digit += 1,
            None => *self = Decimal { digits: vec![b'1'], point: self.point + 1 },
        }
    }

    fn write_digits(&self, positions: std::ops::Range<isize>, out: &mut String) {
        out.extend(positions.map(|position| char::from(self.digit(position))));
    }

    /// Writes the digits with a decimal point after `point` of them, and `places` more after that.
    fn write_with_point(&self, point: isize, places: isize, out: &mut String) {
        if point > 0 {
            self.write_digits(0..point, out)
        } else {
            out.push('0')
        }
        if places > 0 {
            out.push('.');
            self.write_digits(point..point + places, out);
        }
    }

    fn write_scientific(&self, places: isize, out: &mut String) {
        self.write_with_point(1, places, out);
        out.push_str(&format!("e{:+03}", self.exponent()));
    }

    fn exponent(&self) -> isize {
        if self.digits.is_empty() { 0 } else { self.point - 1 }
    }
}

impl Number {
    /// Formats as Go's `printf` does. Without a precision, as many digits as identify the number are written.
    pub(crate) fn format(&self, notation: Notation, precision: Option<usize>) -> String {
        let Some(float) = self.float() else { return if self.is_negative() { "-Inf" } else { "+Inf" }.to_owned() };
        let precision = precision.map(|precision| precision as isize);
        let mut decimal = match precision {
            None => Decimal::shortest(&float),
            Some(_) => Decimal::exact(&float.mantissa, float.exponent),
        };
        if let Some(precision) = precision {
            decimal.round(match notation {
                Notation::Plain => decimal.point + precision,
                Notation::Scientific => precision + 1,
                Notation::Compact => precision.max(1),
            });
        }
        let length = decimal.digits.len() as isize;
        let mut out = String::from(if float.negative { "-" } else { "" });
        match notation {
            Notation::Plain => {
                decimal.write_with_point(decimal.point, precision.unwrap_or(length - decimal.point), &mut out)
            }
            Notation::Scientific => decimal.write_scientific(precision.unwrap_or(length - 1), &mut out),
            Notation::Compact if (-4..precision.map_or(6, |digits| digits.max(1))).contains(&decimal.exponent()) => {
                decimal.write_with_point(decimal.point, length - decimal.point, &mut out)
            }
            Notation::Compact => decimal.write_scientific(length - 1, &mut out),
        }
        out
    }
}

/// The shortest decimal that identifies the number, with no exponent.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Repr::Small { value, precision } if precision >= INTEGER_PRECISION => fmt::Display::fmt(&value, f),
            _ => f.pad(&self.format(Notation::Plain, None)),
        }
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
