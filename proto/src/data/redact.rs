//! Takes sensitive values out of wire messages, for readers who must not have them.
//!
//! A sensitive part becomes a placeholder string and its path stays marked, so a redacted plan draws exactly like
//! the original. Nulls and unknowns stay, since the drawing shows those too. Every other byte is kept.

use std::collections::HashMap;
use std::ops::Range;

use super::{BARE_UNKNOWN, CHANGED, MAX_DEPTH, MOVED, Malformed, Paths, Reader, SENSITIVE, Token, series};
use crate::terraform1::stacks::{DynamicValue, applied_change, planned_change};
use crate::v1::StoredChange;

/// Like the other functions here, says whether the message has any sensitive path.
pub fn redact(value: &mut DynamicValue) -> bool {
    redact_series(vec![value])
}

pub fn redact_planned(change: &mut planned_change::ChangeDescription) -> bool {
    series::of_planned(change, &mut redact_series)
}

pub fn redact_applied(change: &mut applied_change::ChangeDescription) -> bool {
    series::of_applied(change, &mut redact_series)
}

pub fn redact_stored(change: &mut StoredChange) -> bool {
    series::of_stored(change, &mut redact_series)
}

/// Redacts successive values of one thing. A part that is sensitive in any of them is taken out of all, and its
/// placeholder alternates each time that it changes.
fn redact_series(mut values: Vec<&mut DynamicValue>) -> bool {
    if values.iter().all(|value| value.sensitive.is_empty()) {
        return false;
    }
    let paths = Paths::new(values.iter().flat_map(|value| &value.sensitive));
    values.retain(|value| !value.msgpack.is_empty());
    if let Some(all) = moved_secrets(&values, &paths) {
        for (value, ranges) in values.into_iter().zip(all) {
            let numbered = ranges.into_iter().zip(1..).map(|(range, number)| (range, format!("{MOVED} {number})")));
            value.msgpack = with_placeholders(&value.msgpack, numbered).into();
        }
        return true;
    }
    let mut earlier: HashMap<*const Paths, (Vec<u8>, bool)> = HashMap::new();
    for value in values {
        let bytes = &value.msgpack[..];
        let mut parts = Vec::new();
        let own = Paths::new(&value.sensitive);
        if locate(&mut Reader::new(bytes), &paths, Some(&own), 0, &mut parts).is_err() {
            parts = vec![(&paths, 0..bytes.len())];
        }
        let alternating = parts.into_iter().map(|(path, range)| {
            let secret = &bytes[range.clone()];
            let (before, alternate) = earlier.entry(path).or_insert_with(|| (secret.to_vec(), false));
            if before != secret {
                *before = secret.to_vec();
                *alternate = !*alternate;
            }
            (range, if *alternate { CHANGED } else { SENSITIVE })
        });
        value.msgpack = with_placeholders(bytes, alternating).into();
    }
    true
}

/// Where each value has its secrets, if all have the same ones and some have only changed places, as in a list that
/// grows. What takes the place of such a secret is no other form of it, and so stays in sight.
fn moved_secrets(values: &[&mut DynamicValue], of_series: &Paths) -> Option<Vec<Vec<Range<usize>>>> {
    let ranges = |value: &DynamicValue, paths: Option<&Paths>| {
        let own = Paths::new(&value.sensitive);
        let mut parts = Vec::new();
        locate(&mut Reader::new(&value.msgpack), paths.unwrap_or(&own), Some(&own), 0, &mut parts).ok()?;
        Some(Vec::from_iter(parts.into_iter().map(|(_, range)| range)))
    };
    if values.iter().all(|value| value.sensitive == values[0].sensitive) {
        return None;
    }
    let all: Vec<_> = values.iter().map(|value| ranges(value, None)).collect::<Option<_>>()?;
    let secrets = |index: usize| all[index].iter().map(move |range| &values[index].msgpack[range.clone()]);
    let are_same = (1..values.len()).all(|index| secrets(index).eq(secrets(0)));
    let has_moved = values.iter().zip(&all).any(|(value, own)| ranges(value, Some(of_series)).as_ref() != Some(own));
    if are_same && has_moved { Some(all) } else { None }
}

fn with_placeholders(bytes: &[u8], parts: impl Iterator<Item = (Range<usize>, impl AsRef<str>)>) -> Vec<u8> {
    let mut redacted = Vec::new();
    let mut copied = 0;
    for (range, placeholder) in parts {
        redacted.extend_from_slice(&bytes[copied..range.start]);
        write_placeholder(&mut redacted, &bytes[range.clone()], placeholder.as_ref());
        copied = range.end;
    }
    redacted.extend_from_slice(&bytes[copied..]);
    redacted
}

/// Finds where the sensitive parts of the next value lie, in order. `paths` are those of its whole series. One that does
/// not fit the value hides what encloses it only if it is among the value's `own`.
fn locate<'p>(
    reader: &mut Reader<'_>,
    paths: &'p Paths,
    own: Option<&Paths>,
    depth: usize,
    parts: &mut Vec<(&'p Paths, Range<usize>)>,
) -> Result<(), Malformed> {
    if depth > MAX_DEPTH {
        return Err(Malformed);
    }
    let next = reader.clone().token()?;
    if paths.here || own.is_some_and(|own| own.covers(&next)) {
        let start = reader.position();
        reader.skip()?;
        parts.push((paths, start..reader.position()));
        return Ok(());
    }
    let token = reader.token()?;
    let mut member = |reader: &mut Reader<'_>, paths: Option<&'p Paths>, own: Option<&Paths>| match paths {
        Some(paths) => locate(reader, paths, own, depth + 1, parts),
        None => reader.skip(),
    };
    match token {
        Token::Typed(_) => member(reader, Some(paths), own),
        Token::Array(length) => {
            (0..length).try_for_each(|index| member(reader, paths.index(index), own.and_then(|own| own.index(index))))
        }
        Token::Map(length) => (0..length).try_for_each(|_| {
            let key = reader.key()?;
            member(reader, paths.key(key), own.and_then(|own| own.key(key)))
        }),
        _ => Ok(()),
    }
}

fn write_placeholder(out: &mut Vec<u8>, secret: &[u8], placeholder: &str) {
    /// The start of the pair that wraps a dynamic value, up to the end of its type.
    const TYPED_STRING: &[u8] = b"\x92\xc4\x08\"string\"";

    let mut reader = Reader::new(secret);
    let mut token = reader.token();
    if matches!(token, Ok(Token::Typed(_))) {
        out.extend_from_slice(TYPED_STRING);
        token = reader.token();
    }
    match token {
        Ok(Token::Null) => out.push(rmp::Marker::Null.to_u8()),
        Ok(Token::Unknown) => out.extend_from_slice(BARE_UNKNOWN),
        // Writing to a vector cannot fail.
        _ => _ = rmp::encode::write_str(out, placeholder),
    }
}
