//! Wire values as a watcher sees them: decoded with or without a provider's schema, and with their sensitive parts marked.
//!
//! Invariant: a sensitive part is always inside [`Data::Sensitive`], and only [`Data::revealed`] takes it out.

mod json;
mod kind;
pub mod long_text;
pub mod mask;
pub mod msgpack;
mod paths;
mod redact;
mod schema;
pub mod series;

use std::collections::BTreeMap;

use serde::ser::{Error, Serialize, Serializer};
use serde_json::Value as Json;
use serde_json::value::RawValue;
use stackwire_common::limits::MAX_DEPTH;

pub use self::kind::Kind;
use self::kind::member_type;
use self::msgpack::{Malformed, Reader, Token};
pub use self::paths::Paths;
pub use self::redact::{redact, redact_applied, redact_planned, redact_stored};
pub use self::schema::{Schema, Schemas};
use crate::terraform1::stacks::DynamicValue;

/// What stands for a sensitive value wherever one is left out.
pub const SENSITIVE: &str = "(sensitive value)";
/// What stands for one that differs from the one before the change.
const CHANGED: &str = "(new sensitive value)";
/// The start of what stands for one that has only changed its place. A number follows, which says which one it is.
pub const MOVED: &str = "(moved sensitive value";
/// An unknown without refinements, which can hold a prefix of a secret.
const BARE_UNKNOWN: &[u8] = b"\xd4\0\0";
/// What stands for a value that is not known yet.
pub const UNKNOWN: &str = "(known after apply)";

/// Whether a text is all one placeholder for a secret, which may end in a number.
pub fn is_placeholder(text: &str) -> bool {
    let Some(inner) = text.strip_suffix(')') else { return false };
    let words = inner.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end();
    words == MOVED || [SENSITIVE, CHANGED].iter().any(|placeholder| placeholder.strip_suffix(')') == Some(words))
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Data {
    #[default]
    Null,
    Unknown,
    Bool(bool),
    /// In decimal.
    Number(String),
    String(String),
    /// A list, a set or a tuple.
    List(Vec<Data>),
    /// A map or an object.
    Map(BTreeMap<String, Data>),
    Sensitive(Box<Data>),
    /// Only from [`Data::decode_typed`]. It holds a list, a map or an unknown, or anything if the kind is `Dynamic`.
    Typed(Kind, Box<Data>),
}

impl Data {
    /// A value that is absent is null, and one that cannot be read is a string that says so.
    pub fn decode(value: Option<&DynamicValue>) -> Self {
        Self::decode_as(value, None, false)
    }

    /// Keeps what the value's type says of its parts. `ty` is as for [`Kind`], and is not needed if the value has its own.
    pub fn decode_typed(value: Option<&DynamicValue>, ty: Option<&Json>) -> Self {
        Self::decode_as(value, ty, true)
    }

    fn decode_as(value: Option<&DynamicValue>, ty: Option<&Json>, keeps_types: bool) -> Self {
        let Some(value) = value.filter(|value| !value.msgpack.is_empty()) else {
            return Self::Null;
        };
        let sensitive = Paths::new(&value.sensitive);
        let mut decoder = Decoder { reader: Reader::new(&value.msgpack), keeps_types };
        decoder.read(ty, Some(&sensitive), 0).unwrap_or_else(|Malformed| Self::unreadable())
    }

    fn unreadable() -> Self {
        Self::String("(unreadable value)".to_owned())
    }

    /// The same value with nothing marked sensitive, for a user who has asked to see it.
    pub fn revealed(self) -> Self {
        match self {
            Self::Sensitive(inner) => inner.revealed(),
            Self::Typed(kind, inner) => Self::Typed(kind, Box::new(inner.revealed())),
            Self::List(items) => Self::List(items.into_iter().map(Self::revealed).collect()),
            Self::Map(entries) => Self::Map(entries.into_iter().map(|(key, data)| (key, data.revealed())).collect()),
            other => other,
        }
    }

    pub fn has_sensitive(&self) -> bool {
        match self {
            Self::Sensitive(_) => true,
            Self::Typed(_, inner) => inner.has_sensitive(),
            Self::List(items) => items.iter().any(Self::has_sensitive),
            Self::Map(entries) => entries.values().any(Self::has_sensitive),
            _ => false,
        }
    }

    pub fn is_null(&self) -> bool {
        *self.unmarked() == Self::Null
    }

    /// Without its own mark and type. Its parts keep theirs.
    pub fn unmarked(&self) -> &Self {
        match self {
            Self::Sensitive(inner) | Self::Typed(_, inner) => inner.unmarked(),
            other => other,
        }
    }

    pub fn untyped(&self) -> &Self {
        match self {
            Self::Typed(_, inner) => inner.untyped(),
            other => other,
        }
    }

    /// Which kind of list or map it is, if that is known.
    pub fn kind(&self) -> Option<&Kind> {
        match self {
            Self::Typed(Kind::Dynamic(_), inner) => inner.kind(),
            Self::Typed(kind, _) => Some(kind),
            _ => None,
        }
    }
}

/// As plain JSON, with a placeholder for each part that is sensitive or unknown.
impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Unknown => serializer.serialize_str(UNKNOWN),
            Self::Sensitive(_) => serializer.serialize_str(SENSITIVE),
            Self::Typed(_, inner) => inner.serialize(serializer),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Number(text) if text.ends_with("Inf") => serializer.serialize_str(text),
            Self::Number(text) => RawValue::from_string(text.clone()).map_err(Error::custom)?.serialize(serializer),
            Self::String(text) => serializer.serialize_str(text),
            Self::List(items) => items.serialize(serializer),
            Self::Map(entries) => entries.serialize(serializer),
        }
    }
}

struct Decoder<'a> {
    reader: Reader<'a>,
    keeps_types: bool,
}

impl Decoder<'_> {
    /// `ty` is the value's type in its JSON form, where that is known. It tells a long number from a string.
    fn read(&mut self, ty: Option<&Json>, sensitive: Option<&Paths>, depth: usize) -> Result<Data, Malformed> {
        if depth > MAX_DEPTH {
            return Err(Malformed);
        }
        let token = self.reader.token()?;
        let covered = sensitive.is_some_and(|paths| paths.covers(&token));
        let sensitive = if covered { None } else { sensitive };
        let kind = match token {
            _ if !self.keeps_types => None,
            Token::Typed(json) => Some(Kind::Dynamic(String::from_utf8_lossy(json).into_owned())),
            Token::Unknown | Token::Array(_) | Token::Map(_) => ty.and_then(Kind::of),
            _ => None,
        };
        let mut data = match token {
            Token::Null => Data::Null,
            Token::Unknown => Data::Unknown,
            Token::Bool(value) => Data::Bool(value),
            Token::Integer(value) => Data::Number(value.to_string()),
            Token::Float(value) if value.is_nan() => return Err(Malformed),
            Token::Float(value) if value.is_infinite() => {
                Data::Number(if value > 0.0 { "+Inf" } else { "-Inf" }.into())
            }
            Token::Float(value) => Data::Number(value.to_string()),
            Token::String(bytes) => {
                let text = String::from_utf8_lossy(bytes).into_owned();
                let is_number = ty.is_some_and(|ty| ty == "number") && text.parse::<f64>().is_ok();
                if is_number { Data::Number(text) } else { Data::String(text) }
            }
            Token::Typed(json) => self.read(serde_json::from_slice(json).ok().as_ref(), sensitive, depth + 1)?,
            Token::Array(length) => {
                let mut items = Vec::new();
                for index in 0..length {
                    let sensitive = sensitive.and_then(|paths| paths.index(index));
                    items.push(self.read(member_type(ty, index), sensitive, depth + 1)?);
                }
                Data::List(items)
            }
            Token::Map(length) => {
                let mut entries = BTreeMap::new();
                for _ in 0..length {
                    let key = self.reader.key()?;
                    let sensitive = sensitive.and_then(|paths| paths.key(key));
                    entries.insert(key.to_owned(), self.read(member_type(ty, key), sensitive, depth + 1)?);
                }
                Data::Map(entries)
            }
        };
        if let Some(kind) = kind {
            data = Data::Typed(kind, Box::new(data));
        }
        Ok(if covered { Data::Sensitive(Box::new(data)) } else { data })
    }
}
