//! Values on one line, much as they are written in the language.
//!
//! Invariant: neither `Display` nor `Debug` shows anything of a sensitive or ephemeral value.

use std::fmt;

use super::text::{AttributeName, Quoted};
use super::{Kind, Value};

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_value(self, false, f)
    }
}

/// As `Display`, but also tells apart values that differ only in type.
impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_value(self, true, f)
    }
}

fn write_value(value: &Value, typed: bool, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if !value.marks().is_empty() {
        return write!(f, "({:?} value)", value.marks());
    }
    let ty = value.ty();
    match value.kind() {
        Kind::Null if typed && !ty.is_dynamic() => write!(f, "null({ty})"),
        Kind::Null => f.write_str("null"),
        Kind::Unknown if typed => write!(f, "unknown({ty})"),
        Kind::Unknown => f.write_str("(known after apply)"),
        Kind::Bool(value) => write!(f, "{value}"),
        Kind::Number(number) => write!(f, "{number}"),
        Kind::String(text) => write!(f, "{}", Quoted(text)),
        _ if typed && ty.is_collection() && value.is_empty() => write!(f, "empty({ty})"),
        _ if typed && ty.is_collection() => {
            write!(f, "to{}(", ty.keyword())?;
            write_elements(value, typed, f)?;
            f.write_str(")")
        }
        _ => write_elements(value, typed, f),
    }
}

fn write_elements(container: &Value, typed: bool, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let (open, close) = if container.ty().is_mapping() { ("{", "}") } else { ("[", "]") };
    f.write_str(open)?;
    for (position, element) in container.elements().iter().enumerate() {
        if position > 0 {
            f.write_str(", ")?;
        }
        if let Some(key) = container.keys().get(position) {
            write!(f, "{} = ", AttributeName(key))?;
        }
        write_value(element, typed, f)?;
    }
    f.write_str(close)
}
