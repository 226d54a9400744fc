//! Reads values that come as JSON: those in state, and those inside strings.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserializer as _;
use serde::de::{Error, MapAccess, Visitor};
use serde_json::de::{Deserializer, StrRead};
use serde_json::value::RawValue;

use super::{Data, MAX_DEPTH, Paths, is_placeholder};
use crate::v1::Value;

impl Data {
    /// A value of an output or of an object in state. Its hidden parts read as sensitive, whatever they held.
    pub fn stored(value: Option<&Value>, show_sensitive: bool) -> Self {
        let Some(value) = value else { return Self::Null };
        let mut data = Self::from_json(value.json.trim_ascii(), MAX_DEPTH).unwrap_or_else(Self::unreadable);
        if !show_sensitive {
            data.hide(&Paths::new(&value.sensitive));
        }
        if value.masked { data.with_placeholders_hidden() } else { data }
    }

    /// The same value, whose hidden parts hold what `revealed` has there, so that two differ if their secrets do.
    pub fn with_secrets_of(self, revealed: Self) -> Self {
        match (self, revealed) {
            (Self::List(shown), Self::List(revealed)) if shown.len() == revealed.len() => {
                Self::List(shown.into_iter().zip(revealed).map(|(it, revealed)| it.with_secrets_of(revealed)).collect())
            }
            (Self::Map(shown), Self::Map(revealed)) if shown.keys().eq(revealed.keys()) => {
                let pairs = shown.into_iter().zip(revealed.into_values());
                Self::Map(pairs.map(|((key, it), revealed)| (key, it.with_secrets_of(revealed))).collect())
            }
            (shown, revealed) if shown == revealed => shown,
            (_, revealed) => Self::Sensitive(Box::new(revealed)),
        }
    }

    fn with_placeholders_hidden(self) -> Self {
        match self {
            Self::String(text) if is_placeholder(&text) => Self::Sensitive(Box::new(Self::Unknown)),
            Self::List(items) => Self::List(items.into_iter().map(Self::with_placeholders_hidden).collect()),
            Self::Map(entries) => {
                Self::Map(entries.into_iter().map(|(key, it)| (key, it.with_placeholders_hidden())).collect())
            }
            other => other,
        }
    }

    /// Goes through raw values, so that numbers keep all their digits. Nothing if an object repeats a key.
    pub fn from_json(text: &str, max_depth: usize) -> Option<Self> {
        let member = |raw: &RawValue| Self::from_json(raw.get(), max_depth.checked_sub(1)?);
        Some(match text.as_bytes().first()? {
            b'{' => {
                let entries = read_entries(Deserializer::from_str(text))?.into_iter();
                Self::Map(entries.map(|(key, raw)| Some((key, member(raw)?))).collect::<Option<_>>()?)
            }
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
                Self::List(items.into_iter().map(member).collect::<Option<_>>()?)
            }
            b'"' => Self::String(serde_json::from_str(text).ok()?),
            b'n' => Self::Null,
            b't' | b'f' => Self::Bool(text == "true"),
            _ => Self::Number(text.to_owned()),
        })
    }

    fn hide(&mut self, paths: &Paths) {
        match self {
            _ if paths.here => *self = Self::Sensitive(Box::new(Self::Unknown)),
            Self::List(items) => {
                let marked = items.iter_mut().enumerate().filter_map(|(index, item)| Some((item, paths.index(index)?)));
                marked.for_each(|(item, paths)| item.hide(paths));
            }
            Self::Map(entries) => {
                let marked = entries.iter_mut().filter_map(|(key, data)| Some((data, paths.key(key)?)));
                marked.for_each(|(data, paths)| data.hide(paths));
            }
            _ => {}
        }
    }
}

fn read_entries(mut json: Deserializer<StrRead<'_>>) -> Option<BTreeMap<String, &RawValue>> {
    struct UniqueKeys;

    impl<'a> Visitor<'a> for UniqueKeys {
        type Value = BTreeMap<String, &'a RawValue>;

        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut entries = BTreeMap::new();
            while let Some((key, value)) = map.next_entry()? {
                if entries.insert(key, value).is_some() {
                    return Err(A::Error::custom("a key is repeated"));
                }
            }
            Ok(entries)
        }
    }

    let entries = json.deserialize_map(UniqueKeys).ok()?;
    json.end().ok().map(|()| entries)
}
