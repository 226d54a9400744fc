//! The placeholders by which a log's events name the long strings that are kept beside it.
//!
//! Their form is a stored format.

use bytes::Bytes;

use super::msgpack::{Malformed, Reader, Token};
use super::series;
use crate::terraform1::stacks::DynamicValue;
use crate::v1::event::Event;

/// A longer string is kept apart. Each copy of an event would cost as much again.
pub const MAX_INLINE_BYTES: usize = 8 << 20;
/// How each placeholder starts.
pub const START: &str = "(a text of ";

/// Nobody may be able to guess `id`, or a string of theirs could be taken for a placeholder.
pub fn placeholder(bytes: usize, id: u64) -> String {
    format!("{START}{bytes} bytes, #{id:016x})")
}

/// Whether a string has the form of one.
pub fn is_placeholder(text: &str) -> bool {
    let parts = || text.strip_prefix(START)?.strip_suffix(')')?.split_once(" bytes, #");
    parts().is_some_and(|(bytes, id)| bytes.parse::<usize>().is_ok() && u64::from_str_radix(id, 16).is_ok())
}

/// Those in an event's values.
pub fn placeholders(event: &mut Event) -> Vec<String> {
    let mut found = Vec::new();
    restore(event, &mut |placeholder| {
        found.push(placeholder.to_owned());
        None
    });
    found
}

/// Puts the text that `find` gives in the place of each placeholder.
pub fn restore(event: &mut Event, find: &mut dyn FnMut(&str) -> Option<Bytes>) {
    let visit = &mut |values: Vec<&mut DynamicValue>| {
        // A value that cannot be read stays as it is.
        values.into_iter().for_each(|value| _ = restore_value(&mut value.msgpack, find));
        false
    };
    match event {
        Event::PlannedChange(change) => _ = series::of_planned(change, visit),
        Event::AppliedChange(change) => _ = series::of_applied(change, visit),
        _ => {}
    }
}

fn restore_value(msgpack: &mut Bytes, find: &mut dyn FnMut(&str) -> Option<Bytes>) -> Result<(), Malformed> {
    let mut reader = Reader::new(msgpack);
    let mut parts = Vec::new();
    let mut copied = 0;
    while reader.position() < msgpack.len() {
        let start = reader.position();
        if let Token::String(string) = reader.token()?
            && string.starts_with(START.as_bytes())
            && let Some(text) = str::from_utf8(string).ok().filter(|it| is_placeholder(it)).and_then(&mut *find)
        {
            let mut header = rmp::encode::ByteBuf::new();
            // Writing to memory cannot fail.
            _ = rmp::encode::write_str_len(&mut header, text.len().try_into().map_err(|_| Malformed)?);
            parts.extend([msgpack.slice(copied..start), header.into_vec().into(), text]);
            copied = reader.position();
        }
    }
    if copied > 0 {
        parts.push(msgpack.slice(copied..));
        *msgpack = parts.concat().into();
    }
    Ok(())
}
