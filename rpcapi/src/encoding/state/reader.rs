//! Gathers raw entries, as they arrive, into the engine's state.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use prost_types::Any;
use stackwire_addrs::ConfigResource;
use stackwire_engine::{Dependencies, PendingOperation, State};

use super::dependencies::key_of;
use super::{DependencySets, Entry, Key, StateError};
use crate::encoding::SharedAny;
use crate::encoding::describe::text;
use crate::encoding::names::Names;

/// A state that has been read. The default is that of a stack that was never applied.
#[derive(Clone, Debug, Default)]
pub struct RawState {
    pub state: Arc<State>,
    /// The keys that the next apply deletes.
    pub(in crate::encoding) discarded_keys: Vec<String>,
    /// The stored spelling of each key that we print differently, as can happen with escapes in instance keys.
    /// Writing the entry has to delete the old spelling, or the object would be in the state twice.
    pub(in crate::encoding) key_spellings: BTreeMap<String, String>,
    /// The keys of its [`DependencySets`].
    pub(in crate::encoding) sets: HashSet<String>,
}

impl RawState {
    /// For changes to this state in a store.
    pub fn writer(&self) -> super::StateWriter {
        let sets = Some(self.sets.clone().into());
        super::StateWriter { key_spellings: self.key_spellings.clone(), sets, ..Default::default() }
    }
}

#[derive(Default)]
pub struct StateReader {
    state: State,
    discarded_keys: Vec<String>,
    key_spellings: BTreeMap<String, String>,
    /// So that the instances of a block share one list.
    lists: HashMap<Arc<[ConfigResource]>, Dependencies>,
    names: Names,
    sets: DependencySets,
    /// The objects that name one of those, which may come after them.
    in_sets: Vec<(Key, Bytes)>,
}

impl StateReader {
    pub fn read_all(entries: impl IntoIterator<Item = (String, Any)>) -> Result<RawState, StateError> {
        let mut reader = Self::default();
        entries.into_iter().try_for_each(|(key, raw)| reader.add(&key, raw))?;
        Ok(reader.finish())
    }

    pub fn add(&mut self, spelling: &str, raw: impl Into<SharedAny>) -> Result<(), StateError> {
        if spelling.starts_with(DependencySets::PREFIX) {
            let damaged = |problem| StateError::Damaged { key: spelling.to_owned(), problem };
            return self.sets.add(spelling, raw.into()).map_err(damaged);
        }
        let key: Key = spelling.parse()?;
        let (entry, set) = Entry::read_with_set(&key, raw.into())?;
        if !set.is_empty() {
            self.in_sets.push((key.clone(), set));
        }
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
        let StateReader { mut state, discarded_keys, key_spellings, mut sets, in_sets, .. } = self;
        for (key, digest) in in_sets {
            let Key::Object { component, addr } = key else { continue };
            if let Some(object) = state.components.get_mut(&component).and_then(|it| it.objects.get_mut(&addr)) {
                object.meta.dependencies = sets.resolve(&key_of(&digest));
            }
        }
        RawState { state: Arc::new(state), discarded_keys, key_spellings, sets: sets.keys() }
    }

    /// Whether the key already had an entry.
    fn insert(&mut self, key: Key, entry: Entry) -> bool {
        let State { components, variables, outputs } = &mut self.state;
        match (key, entry) {
            (Key::Object { component, mut addr }, Entry::Object(mut object)) => {
                self.names.share(&mut addr, &mut object.meta.provider.provider);
                let own = std::mem::take(&mut object.meta.dependencies);
                if !own.is_empty() {
                    object.meta.dependencies = self.lists.entry(own.list()).or_insert(own).clone();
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
