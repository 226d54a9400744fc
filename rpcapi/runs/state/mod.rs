//! Reads and edits a deployment's state, which the store keeps as raw keys with encoded `Any` values.

mod edit;
mod outputs;
mod read;
mod relocate;
mod resolve;
mod selector;
mod value;

use bytes::Bytes;
use prost::Message;
use prost_types::Any;
use stackwire_store::Snapshot;
use tonic::Status;

pub(super) use self::outputs::{StoredOutputs, pack_value, read_value, unpack_value};
pub(super) use self::read::describe_output;
pub(super) use self::resolve::late_results;
use crate::encoding::{Entry, Key, RawState, StateReader};

/// Whether a raw key is that of the note of a change.
pub(super) fn is_note_key(key: &str) -> bool {
    matches!(key.parse(), Ok(Key::Note { .. }))
}

/// One entry as it is stored.
struct Stored {
    /// The key as it is written, which may differ from how it prints.
    spelling: String,
    key: Key,
    bytes: Bytes,
}

impl Stored {
    fn all(entries: Vec<(String, Bytes)>) -> Result<Vec<Self>, Status> {
        let stored =
            |(spelling, bytes): (String, Bytes)| Ok(Self { key: spelling.parse().map_err(damaged)?, spelling, bytes });
        entries.into_iter().map(stored).collect()
    }

    fn entry(&self) -> Result<Entry, Status> {
        Entry::read(&self.key, unpack(&self.bytes)?).map_err(damaged)
    }
}

fn damaged(error: impl ToString) -> Status {
    Status::data_loss(error.to_string())
}

fn unpack(bytes: &Bytes) -> Result<Any, Status> {
    Any::decode(&bytes[..]).map_err(|error| damaged(format!("an entry of the state is damaged: {error}")))
}

fn pack(entry: Entry) -> Result<Bytes, Status> {
    Ok(entry.into_raw().map_err(|error| Status::internal(error.to_string()))?.encode_to_vec().into())
}

pub(super) fn decode(snapshot: &Snapshot) -> Result<RawState, Status> {
    let mut reader = StateReader::default();
    for (key, bytes) in &snapshot.entries {
        reader.add(key, unpack(bytes)?).map_err(damaged)?;
    }
    Ok(reader.finish())
}

/// Whether there is anything in it to destroy.
pub(super) fn has_components(snapshot: &Snapshot) -> bool {
    let is_of_component =
        |key: &str| matches!(key.parse(), Ok(Key::Component(_) | Key::Object { .. } | Key::Note { .. }));
    snapshot.entries.iter().any(|(key, _)| is_of_component(key))
}
