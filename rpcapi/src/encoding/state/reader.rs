//! Gathers raw entries, as they arrive, into the engine's state.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use prost_types::Any;
use stackwire_addrs::ConfigResource;
use stackwire_engine::{PendingOperation, State};

use super::{Entry, Key, StateError};
use crate::encoding::describe::text;

/// A state that has been read. The default is that of a stack that was never applied.
#[derive(Clone, Debug, Default)]
pub struct RawState {
    pub state: Arc<State>,
    /// The keys that the next apply deletes.
    pub(in crate::encoding) discarded_keys: Vec<String>,
    /// The stored spelling of each key that we print differently, as can happen with escapes in instance keys.
    /// Writing the entry has to delete the old spelling, or the object would be in the state twice.
    pub(in crate::encoding) key_spellings: BTreeMap<String, String>,
}

impl RawState {
    /// For changes to this state.
    pub fn writer(&self) -> super::StateWriter {
        super::StateWriter { discarded_keys: Vec::new(), key_spellings: self.key_spellings.clone() }
    }
}

#[derive(Default)]
pub struct StateReader {
    state: State,
    discarded_keys: Vec<String>,
    key_spellings: BTreeMap<String, String>,
    /// So that the instances of a block share one list.
    dependencies: HashSet<Arc<[ConfigResource]>>,
}

impl StateReader {
    pub fn read_all(entries: impl IntoIterator<Item = (String, Any)>) -> Result<RawState, StateError> {
        let mut reader = Self::default();
        entries.into_iter().try_for_each(|(key, raw)| reader.add(&key, raw))?;
        Ok(reader.finish())
    }

    pub fn add(&mut self, spelling: &str, raw: Any) -> Result<(), StateError> {
        let key: Key = spelling.parse()?;
        let entry = Entry::read(&key, raw)?;
        let printed = text(&key);
        if self.insert(key, entry) {
            return Err(StateError::Duplicate(printed));
        }
        if printed != spelling {
            self.key_spellings.insert(printed, spelling.to_owned());
        }
        Ok(())
    }

    pub fn finish(self) -> RawState {
        RawState { state: Arc::new(self.state), discarded_keys: self.discarded_keys, key_spellings: self.key_spellings }
    }

    /// Whether the key already had an entry.
    fn insert(&mut self, key: Key, entry: Entry) -> bool {
        let State { components, variables, outputs } = &mut self.state;
        match (key, entry) {
            (Key::Object { component, addr }, Entry::Object(mut object)) => {
                match self.dependencies.get(&object.meta.dependencies) {
                    Some(shared) => object.meta.dependencies = shared.clone(),
                    None => drop(self.dependencies.insert(object.meta.dependencies.clone())),
                }
                components.entry(component).or_default().objects.insert(addr, object).is_some()
            }
            (Key::Component(addr), Entry::Component(record)) => {
                components.entry(addr).or_default().record.replace(record).is_some()
            }
            (Key::Variable(name), Entry::Value(value)) => variables.insert(name, value).is_some(),
            (Key::Output(name), Entry::Value(value)) => outputs.insert(name, value).is_some(),
            (Key::PendingOperation { component, addr, id }, Entry::PendingOperation(operation)) => {
                components.entry(component).or_default().pending_operations.push(PendingOperation {
                    object: addr,
                    id,
                    operation,
                });
                false
            }
            (Key::Discarded(key), _) => {
                self.discarded_keys.push(key);
                false
            }
            // What remains is kept by leaving it alone.
            _ => false,
        }
    }
}
