//! Large sets of dependencies, which a store holds once for all the objects that have them.
//!
//! Invariant: they never leave the store. An export lists each object's dependencies, as Terraform does.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use prost::Message;
use prost_types::Any;
use stackwire_addrs::ConfigResource;
use stackwire_engine::Dependencies;

use crate::encoding::describe::text;
use crate::encoding::raw::tfstackdata1::StateResourceInstanceObjectV1 as RawObject;
use crate::encoding::raw::{self, Packed};
use crate::encoding::{Malformed, SharedAny};

/// Its own blocks, and the keys of its parts.
type Unresolved = (Vec<ConfigResource>, Vec<String>);

/// The sets of one state, by their keys.
#[derive(Default)]
pub struct DependencySets {
    unresolved: HashMap<String, Unresolved>,
    resolved: HashMap<String, Dependencies>,
}

pub(super) fn key_of(digest: &[u8]) -> String {
    format!("{}{}", DependencySets::PREFIX, hex::encode(digest))
}

pub(super) fn pack(set: &Dependencies) -> Any {
    let parts = set.parts().iter().map(|part| Bytes::copy_from_slice(&part.digest())).collect();
    raw::SharedDependencies { resources: set.own().iter().map(text).collect(), parts }.pack()
}

impl DependencySets {
    pub const PREFIX: &str = "depS";

    pub(crate) fn add(&mut self, key: &str, raw: SharedAny) -> Result<(), Malformed> {
        let stored = raw::SharedDependencies::unpack(raw)?;
        let own = stored.resources.iter().map(|addr| addr.parse()).collect::<Result<_, _>>()?;
        self.unresolved.insert(key.to_owned(), (own, stored.parts.iter().map(|digest| key_of(digest)).collect()));
        Ok(())
    }

    pub(super) fn keys(&self) -> HashSet<String> {
        self.unresolved.keys().chain(self.resolved.keys()).cloned().collect()
    }

    /// A set that is missing is empty: a result that came too late for its run may outlive the one that it names.
    pub(super) fn resolve(&mut self, key: &str) -> Dependencies {
        let mut pending = vec![(key.to_owned(), None::<Unresolved>)];
        while let Some((key, entered)) = pending.pop() {
            if let Some((own, parts)) = entered {
                let set = Dependencies::union(own, parts.iter().filter_map(|it| self.resolved.get(it)));
                self.resolved.insert(key, set);
            } else if let Some((own, parts)) = self.unresolved.remove(&key) {
                let unentered: Vec<_> = parts.iter().map(|it| (it.clone(), None)).collect();
                pending.push((key, Some((own, parts))));
                pending.extend(unentered);
            }
        }
        self.resolved.get(key).cloned().unwrap_or_default()
    }

    /// An entry as Terraform reads it.
    pub(crate) fn expand(&mut self, raw: SharedAny) -> Any {
        let has_sets = !(self.unresolved.is_empty() && self.resolved.is_empty());
        match has_sets.then(|| RawObject::unpack(raw.clone())) {
            Some(Ok(mut object)) if !object.shared_dependencies.is_empty() => {
                let set = self.resolve(&key_of(&std::mem::take(&mut object.shared_dependencies)));
                RawObject { dependencies: set.list().iter().map(text).collect(), ..object }.pack()
            }
            _ => raw.into(),
        }
    }

    /// The keys of the sets among these entries that no object has any more.
    pub fn unused(entries: &HashMap<String, Bytes>) -> Vec<String> {
        let decode = |bytes: &Bytes| SharedAny::decode(bytes.clone()).ok();
        let mut sets = Self::default();
        for (key, bytes) in entries.iter().filter(|(key, _)| key.starts_with(Self::PREFIX)) {
            decode(bytes).into_iter().for_each(|raw| _ = sets.add(key, raw));
        }
        for bytes in entries.values() {
            if sets.unresolved.is_empty() {
                break;
            }
            decode(bytes).and_then(|raw| RawObject::unpack(raw).ok()).into_iter().for_each(|object| {
                sets.resolve(&key_of(&object.shared_dependencies));
            });
        }
        sets.unresolved.into_keys().collect()
    }
}
