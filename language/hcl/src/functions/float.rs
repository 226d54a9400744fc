//! Logarithms and powers of `f64`s, the same to the last bit on every platform, and the same as Terraform's.
//!
//! The last bit shows: `floor(log(243, 3))` is 5 by these methods and 4 by most C libraries'.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

/// Splits a finite number other than zero into a fraction of size in [0.5, 1) and a power of two.
fn split_exponent(x: f64) -> (f64, i32) {
    if x.is_subnormal() {
        let (fraction, exponent) = split_exponent(x * 2f64.powi(64));
        return (fraction, exponent - 64);
    }
    let bits = x.to_bits();
    (f64::from_bits(bits & !(0x7ff << 52) | 1022 << 52), (bits >> 52 & 0x7ff) as i32 - 1022)
}

/// `x × 2^exponent`, in two steps so that the factor itself cannot overflow.
fn scale(x: f64, exponent: i32) -> f64 {
    let (fraction, own) = split_exponent(x);
    let exponent = (exponent + own).clamp(-2_000, 2_000);
    fraction * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
}

/// The natural logarithm, by the polynomial of FDLIBM.
pub(super) fn ln(x: f64) -> f64 {
    const LN2_HIGH: f64 = 0.693_147_180_369_123_8;
    const LN2_LOW: f64 = 1.908_214_929_270_587_7e-10;
    const ODD: [f64; 4] =
        [0.147_981_986_051_165_86, 0.181_835_721_616_180_5, 0.285_714_287_436_623_9, 0.666_666_666_666_673_5];
    const EVEN: [f64; 3] = [0.153_138_376_992_093_73, 0.222_221_984_321_497_84, 0.399_999_999_994_094_2];
    if !x.is_finite() || x <= 0.0 {
        return x.ln();
    }
    let (fraction, exponent) = split_exponent(x);
    let (f, k) =
        if fraction < FRAC_1_SQRT_2 { (2.0 * fraction - 1.0, exponent - 1) } else { (fraction - 1.0, exponent) };
    let k = f64::from(k);
    let s = f / (2.0 + f);
    let s2 = s * s;
    let half_square = 0.5 * f * f;
    let s4 = s2 * s2;
    let series = |coefficients: &[f64]| coefficients.iter().fold(0.0, |sum, coefficient| coefficient + s4 * sum);
    let rest = s2 * series(&ODD) + s4 * series(&EVEN);
    k * LN2_HIGH - ((half_square - (s * (half_square + rest) + k * LN2_LOW)) - f)
}

/// `e^x`, by a Taylor series on a sixteenth of the reduced argument, squared four times.
fn exp(x: f64) -> f64 {
    const LN2_HIGH: f64 = 0.693_147_180_559_663;
    const LN2_LOW: f64 = 2.823_529_056_303_157_7e-13;
    const FACTORIALS: [f64; 8] = [40_320.0, 5_040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0];
    let k = (x * LOG2_E).round_ties_even();
    let r = k.mul_add(-LN2_LOW, k.mul_add(-LN2_HIGH, x)) / 16.0;
    let less_one = r * FACTORIALS.iter().fold(0.0, |sum: f64, factorial| sum.mul_add(r, 1.0 / factorial));
    let less_one = (0..3).fold(less_one, |y, _| y * (y + 2.0));
    scale(less_one.mul_add(less_one + 2.0, 1.0), k as i32)
}

/// `x^y`: the fraction of `y` through logarithms, and its whole part by repeated squaring.
pub(super) fn pow(x: f64, y: f64) -> f64 {
    if x == 0.0 || !x.is_finite() || y.abs() >= 2f64.powi(63) || (x < 0.0 && y.fract() != 0.0) {
        return x.powf(y);
    }
    if y.abs() == 0.5 {
        return if y > 0.0 { x.sqrt() } else { 1.0 / x.sqrt() };
    }
    let whole = y.abs() as u64;
    let fraction = y.abs().fract();
    let (mut whole, fraction) = if fraction > 0.5 { (whole + 1, fraction - 1.0) } else { (whole, fraction) };
    let mut result = if fraction == 0.0 { 1.0 } else { exp(fraction * ln(x)) };
    let mut result_exponent = 0;
    let (mut square, mut square_exponent) = split_exponent(x);
    while whole != 0 {
        if square_exponent.abs() > 1 << 12 {
            return x.powf(y);
        }
        if whole & 1 == 1 {
            result *= square;
            result_exponent += square_exponent;
        }
        let (next, carried) = split_exponent(square * square);
        (square, square_exponent, whole) = (next, 2 * square_exponent + carried, whole >> 1);
    }
    if y < 0.0 { scale(1.0 / result, -result_exponent) } else { scale(result, result_exponent) }
}
