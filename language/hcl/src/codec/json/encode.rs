//! Writes values as JSON, with no white space.

use std::fmt::Write;

use super::types::push_type;
use crate::codec::{element_constraint, prepare, room_for};
use crate::types::Type;
use crate::value::{Kind, PathError, Value};

/// Encodes an unmarked, wholly known value, converting it to `ty` first if need be.
///
/// With the value's own type, the result is plain JSON, as from `jsonencode`.
pub fn encode(value: &Value, ty: &Type) -> Result<Vec<u8>, PathError> {
    let value = prepare(value, ty)?;
    let mut out = String::with_capacity(room_for(&value, 8));
    push_value(&value, ty, &mut out)?;
    Ok(out.into_bytes())
}

fn push_value(value: &Value, ty: &Type, out: &mut String) -> Result<(), PathError> {
    if ty.is_dynamic() && !value.ty().is_dynamic() {
        out.push_str("{\"value\":");
        push_value(value, value.ty(), out)?;
        out.push_str(",\"type\":");
        push_type(value.ty(), out);
        out.push('}');
        return Ok(());
    }
    match value.kind() {
        Kind::Unknown => return Err(PathError::new("an unknown value cannot be written as JSON")),
        Kind::Number(number) if number.is_infinite() => {
            return Err(PathError::new("an infinite number cannot be written as JSON"));
        }
        Kind::Null => out.push_str("null"),
        Kind::Bool(flag) => out.push_str(if flag { "true" } else { "false" }),
        Kind::Number(number) => drop(write!(out, "{number}")),
        Kind::String(text) => push_string(text, out),
        _ => return push_container(value, ty, out),
    }
    Ok(())
}

fn push_container(value: &Value, ty: &Type, out: &mut String) -> Result<(), PathError> {
    let (open, close) = if ty.is_mapping() { ('{', '}') } else { ('[', ']') };
    out.push(open);
    for (at, item) in value.elements().iter().enumerate() {
        if at > 0 {
            out.push(',');
        }
        if let Some(key) = value.keys().get(at) {
            push_string(key, out);
            out.push(':');
        }
        push_value(item, element_constraint(ty, at), out).map_err(|error| error.inside(value.step_to(at)))?;
    }
    out.push(close);
    Ok(())
}

/// Appends a JSON string, escaped as Go does it: also the characters that are special in HTML and JavaScript.
pub(crate) fn push_string(text: &str, out: &mut String) {
    let needs_escape = |c: char| matches!(c, ..' ' | '"' | '\\' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}');
    out.push('"');
    let mut written = 0;
    for (offset, character) in text.char_indices().filter(|(_, character)| needs_escape(*character)) {
        out.push_str(&text[written..offset]);
        written = offset + character.len_utf8();
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(character.escape_default()),
            '\x08' => out.push_str("\\b"),
            '\x0c' => out.push_str("\\f"),
            _ => drop(write!(out, "\\u{:04x}", u32::from(character))),
        }
    }
    out.push_str(&text[written..]);
    out.push('"');
}
