//! A date and time with its offset from UTC, read and written as RFC 3339.

use std::fmt;

use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};

#[derive(Clone, Copy)]
pub struct OffsetDateTime {
    pub local: DateTime,
    pub offset_minutes: i32,
}

/// Whether `text` has a digit wherever `shape` has a zero, and otherwise the same characters.
fn has_shape(text: &str, shape: &str) -> bool {
    let fits = |(byte, wanted): (u8, u8)| if wanted == b'0' { byte.is_ascii_digit() } else { byte == wanted };
    text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(fits)
}

impl OffsetDateTime {
    pub fn parse(text: &str) -> Option<OffsetDateTime> {
        const SHAPE: &str = "0000-00-00T00:00:00";
        let (head, rest) = text.split_at_checked(SHAPE.len()).filter(|(head, _)| has_shape(head, SHAPE))?;
        let (fraction, zone) = rest.split_at(rest.find(['Z', '+', '-'])?);
        let nanosecond = match fraction.strip_prefix('.') {
            None if fraction.is_empty() => 0,
            Some(digits) if !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_digit()) => {
                format!("{digits:0<9.9}").parse().ok()?
            }
            _ => return None,
        };
        let two = |start: usize| head[start..start + 2].parse().ok();
        let local = DateTime::new(head[..4].parse().ok()?, two(5)?, two(8)?, two(11)?, two(14)?, two(17)?, nanosecond);
        Some(OffsetDateTime { local: local.ok()?, offset_minutes: parse_offset(zone)? })
    }

    pub(super) fn since_epoch(&self) -> SignedDuration {
        self.local.duration_since(datetime(1970, 1, 1, 0, 0, 0, 0))
            - SignedDuration::from_mins(self.offset_minutes.into())
    }

    /// The offset as a sign, hours, `separator` and minutes.
    pub(super) fn offset(&self, separator: &str) -> String {
        let sign = if self.offset_minutes < 0 { '-' } else { '+' };
        let minutes = self.offset_minutes.abs();
        format!("{sign}{:02}{separator}{:02}", minutes / 60, minutes % 60)
    }

    pub(super) fn zone(&self) -> String {
        if self.offset_minutes == 0 { "Z".to_owned() } else { self.offset(":") }
    }
}

fn parse_offset(zone: &str) -> Option<i32> {
    let sign = match zone {
        "Z" => return Some(0),
        _ if has_shape(zone, "+00:00") => 1,
        _ if has_shape(zone, "-00:00") => -1,
        _ => return None,
    };
    let hours: i32 = zone[1..3].parse().ok()?;
    let minutes: i32 = zone[4..].parse().ok()?;
    if hours < 24 && minutes < 60 { Some(sign * (hours * 60 + minutes)) } else { None }
}

/// Fractions of a second are left out.
impl fmt::Display for OffsetDateTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}{}", self.local, self.zone())
    }
}
