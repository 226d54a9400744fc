//! A deployment's outputs as its state holds them, with what Stackwire keeps beside them.
//!
//! The additions are under keys of kinds that Terraform keeps without knowing them.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use prost_types::Any;
use stackwire_engine::Values;
use stackwire_hcl::value::{Marks, Value};

use super::{Error, pack, unpack};
use crate::encoding::{Entry, Key};

/// Followed by an output's name: the latest apply did not work that output out.
const STALE: &str = "oldO";
/// The published values that were made from this state alone, so that a restored state publishes them again.
const PUBLISHED: &str = "pubL";
/// Secrets that no mark hides: the `stable` values of stores, those that turn up unmarked in outputs, and the ephemeral
/// ones that a provider has put into an object.
const HIDDEN: &str = "hidS";

#[derive(Clone, Default)]
pub struct StoredOutputs {
    /// One that no apply has worked out yet is unknown.
    pub values: Values,
    pub stale: BTreeSet<Arc<str>>,
    pub hidden: BTreeSet<String>,
    published: Option<Value>,
}

impl StoredOutputs {
    /// How the keys start that [`Self::read`] takes.
    pub const PREFIXES: &[&str] = &[Key::OUTPUT_PREFIX, STALE, PUBLISHED, HIDDEN];

    pub fn read(entries: &[(String, Bytes)]) -> Result<Self, Error> {
        let mut outputs = Self::default();
        for (key, bytes) in entries {
            if let Some(name) = Key::output_name(key) {
                outputs.values.insert(name.into(), unpack_value(bytes)?);
            } else if let Some(name) = key.strip_prefix(STALE) {
                outputs.stale.insert(name.into());
            } else if key == PUBLISHED {
                outputs.published = Some(unpack_value(bytes)?);
            } else if key == HIDDEN {
                outputs.hidden =
                    unpack_value(bytes)?.elements().iter().filter_map(|it| Some(it.as_str()?.to_owned())).collect();
            }
        }
        Ok(outputs)
    }

    pub fn is_known(&self, name: &str) -> bool {
        self.values.get(name).is_some_and(Value::is_wholly_known)
    }

    /// Absent if it has never published, or holds those of another deployment whose state it was. `owner` is `STACK/NAME`.
    pub fn published_by(&self, owner: &str) -> Option<Values> {
        let (_, values) = self.published.as_ref()?.entries().find(|(name, _)| ***name == *owner)?;
        Some(values.entries().map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    /// A record that becomes empty stays while there are outputs, so that restoring this state repeats the withdrawal.
    pub fn set_published(&mut self, owner: &str, values: Values) {
        let is_kept = !values.is_empty() || (self.published.is_some() && !self.values.is_empty());
        self.published = is_kept.then(|| Value::object([(owner, Value::object(values))]));
    }

    /// The writes that turn `before` into this.
    pub fn changes_since(&self, before: &Self) -> Result<Vec<(String, Option<Bytes>)>, Error> {
        let mut changes = Vec::new();
        let mut compare = |key: String, old: Option<&Value>, new: Option<&Value>| {
            let new = new.map(pack_value).transpose()?;
            if old.map(pack_value).transpose()? != new {
                changes.push((key, new));
            }
            Ok::<_, Error>(())
        };
        for name in BTreeSet::from_iter(before.values.keys().chain(self.values.keys())) {
            compare(Key::Output(name.clone()).to_string(), before.values.get(name), self.values.get(name))?;
        }
        compare(PUBLISHED.to_owned(), before.published.as_ref(), self.published.as_ref())?;
        let [old, new] = [&before.hidden, &self.hidden].map(|texts| {
            let list = Value::tuple(texts.iter().map(|text| Value::string(text.as_str())));
            Some(list.with_marks(Marks::SENSITIVE)).filter(|_| !texts.is_empty())
        });
        compare(HIDDEN.to_owned(), old.as_ref(), new.as_ref())?;
        let empty = Any { type_url: "type.googleapis.com/google.protobuf.Empty".to_owned(), value: Vec::new() };
        for name in before.stale.symmetric_difference(&self.stale) {
            let marker = if self.stale.contains(name) { Some(empty.encode_to_vec().into()) } else { None };
            changes.push((format!("{STALE}{name}"), marker));
        }
        Ok(changes)
    }
}

/// Names one of the additions for a person.
pub(super) fn subject_of_addition(key: &str) -> Option<String> {
    if key == PUBLISHED {
        return Some("the record of published outputs".to_owned());
    }
    if key.starts_with(crate::encoding::DependencySets::PREFIX) {
        return Some("a shared record of dependencies".to_owned());
    }
    if key == HIDDEN {
        return Some("the record of values to hide".to_owned());
    }
    key.strip_prefix(STALE).map(|name| format!("output.{name} (marked as stale)"))
}

/// A published value is stored as an output is.
pub fn pack_value(value: &Value) -> Result<Bytes, Error> {
    pack(Entry::Value(value.clone()))
}

pub fn unpack_value(bytes: &Bytes) -> Result<Value, Error> {
    read_value(unpack(bytes)?.into())
}

pub fn read_value(raw: Any) -> Result<Value, Error> {
    match Entry::read(&Key::Output("value".into()), raw)? {
        Entry::Value(value) => Ok(value),
        _ => Err(Error::WrongKindOfEntry { key: "output".to_owned(), expected: "value" }),
    }
}
