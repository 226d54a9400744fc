//! Reads and edits raw state in the form that `Runs` stores: keys with encoded `Any` values.

mod edit;
mod error;
mod outputs;
mod read;
mod relocate;
mod resolve;
mod secrets;
mod selector;
mod value;

use bytes::Bytes;
use prost::Message;

pub use self::edit::{Edit, Patch};
pub use self::error::Error;
pub use self::outputs::{StoredOutputs, pack_value, read_value, unpack_value};
pub use self::read::{
    Exporter, describe_entries, describe_output, describe_outputs, describe_pending, describe_value, sort_keys,
};
pub use self::relocate::relocate;
pub use self::resolve::{LateResult, late_results};
pub use self::secrets::{Hiding, add_secrets};
pub use self::selector::Selectors;
use crate::encoding::{Entry, Key, RawState, SharedAny, StateReader};

/// The addresses of the interrupted creates among some entries.
pub fn pending_creates(entries: Vec<(String, Bytes)>) -> Result<Vec<String>, Error> {
    let mut addresses = Vec::new();
    for stored in StoredEntry::all(entries)? {
        if matches!(stored.entry()?, Entry::PendingOperation(stackwire_hooks::Operation::Create)) {
            addresses.extend(selector::address_of(&stored.key).map(|(address, _)| address));
        }
    }
    addresses.dedup();
    Ok(addresses)
}

/// Whether a raw key is that of a pending operation.
pub fn is_pending_operation(key: &str) -> bool {
    matches!(key.parse(), Ok(Key::PendingOperation { .. }))
}

/// One entry as it is stored.
struct StoredEntry {
    /// The key as it is written, which may differ from how it prints.
    raw_key: String,
    key: Key,
    bytes: Bytes,
}

impl StoredEntry {
    fn all(entries: Vec<(String, Bytes)>) -> Result<Vec<Self>, Error> {
        let stored = |(raw_key, bytes): (String, Bytes)| Ok(Self { key: raw_key.parse()?, raw_key, bytes });
        entries.into_iter().map(stored).collect()
    }

    fn entry(&self) -> Result<Entry, Error> {
        Ok(Entry::read(&self.key, unpack(&self.bytes)?)?)
    }
}

fn unpack(bytes: &Bytes) -> Result<SharedAny, Error> {
    Ok(SharedAny::decode(bytes.clone())?)
}

fn pack(entry: Entry) -> Result<Bytes, Error> {
    Ok(entry.into_raw().map_err(Error::Encoding)?.encode_to_vec().into())
}

pub fn decode(entries: &[(String, Bytes)]) -> Result<RawState, Error> {
    let mut reader = StateReader::default();
    for (key, bytes) in entries {
        reader.add(key, unpack(bytes)?)?;
    }
    Ok(reader.finish())
}

/// Whether there is anything in it to destroy.
pub fn has_components(entries: &[(String, Bytes)]) -> bool {
    let is_of_component =
        |key: &str| matches!(key.parse(), Ok(Key::Component(_) | Key::Object { .. } | Key::PendingOperation { .. }));
    entries.iter().any(|(key, _)| is_of_component(key))
}

/// An address of a stack, component, module, resource or instance, as addresses print.
pub fn normal_address(text: &str) -> Result<String, Error> {
    text.parse().map(|selector: selector::Selector| selector.pattern.to_string())
}
