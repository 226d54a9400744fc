//! Reads durations such as `1h30m` and `-0.5s`.

use jiff::SignedDuration;

/// `None` if the text is malformed, or longer than about 292 years.
pub(super) fn parse(text: &str) -> Option<SignedDuration> {
    let mut rest = text.strip_prefix(['+', '-']).filter(|rest| !rest.is_empty()).unwrap_or(text);
    if rest == "0" {
        return Some(SignedDuration::ZERO);
    }
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    let mut total: i64 = 0;
    loop {
        let (amount, after) = rest.split_at(rest.find(|character| !is_numeric(character))?);
        let unit;
        (unit, rest) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        total = total.checked_add(nanoseconds(amount, unit)?)?;
        if rest.is_empty() {
            return Some(SignedDuration::from_nanos(if text.starts_with('-') { -total } else { total }));
        }
    }
}

fn nanoseconds(amount: &str, unit: &str) -> Option<i64> {
    let unit: i128 = match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    };
    let (whole, fraction) = amount.split_once('.').unwrap_or((amount, ""));
    if fraction.contains('.') {
        return None;
    }
    let fraction = &fraction[..fraction.len().min(18)];
    let digits: i128 = [whole, fraction].concat().parse().ok()?;
    (digits.checked_mul(unit)? / 10i128.pow(fraction.len() as u32)).try_into().ok()
}
