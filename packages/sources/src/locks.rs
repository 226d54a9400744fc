//! The one version of each provider that a stack runs with, and the checksums that its package may have.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use stackwire_addrs::ProviderAddr;

use crate::{Constraints, Version};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LockError {
    #[error("provider `{0}` is selected twice")]
    Duplicate(ProviderAddr),
    #[error("provider `{0}` is built in, so it has no version to select")]
    BuiltIn(ProviderAddr),
    #[error("`{0}` is not a checksum; one starts with its scheme, as in `h1:`")]
    Hash(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lock {
    pub version: Version,
    /// The constraints that the version was chosen under. They are only informational.
    pub constraints: Constraints,
    /// A package has to match one of these, if there are any.
    pub hashes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Locks(BTreeMap<ProviderAddr, Lock>);

impl Locks {
    pub fn insert(&mut self, provider: ProviderAddr, mut lock: Lock) -> Result<(), LockError> {
        if provider.is_built_in() {
            return Err(LockError::BuiltIn(provider));
        }
        if let Some(hash) = lock.hashes.iter().find(|hash| hash.find(':').is_none_or(|colon| colon == 0)) {
            return Err(LockError::Hash(hash.clone()));
        }
        lock.hashes.sort();
        lock.hashes.dedup();
        match self.0.entry(provider) {
            Entry::Occupied(entry) => return Err(LockError::Duplicate(entry.key().clone())),
            Entry::Vacant(entry) => entry.insert(lock),
        };
        Ok(())
    }

    pub fn get(&self, provider: &ProviderAddr) -> Option<&Lock> {
        self.0.get(provider)
    }

    /// In the order of their addresses.
    pub fn iter(&self) -> impl Iterator<Item = (&ProviderAddr, &Lock)> {
        self.0.iter()
    }
}
