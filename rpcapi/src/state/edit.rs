//! Changes that a person makes to state. Each is worked out as a patch to one version.
//!
//! Invariant: no object leaves the state unless the patch lists it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use bytes::Bytes;
use stackwire_proto::v1::StateChange;
use stackwire_proto::v1::state_change::Action;

use super::relocate::relocate;
use super::resolve::{clear_pending, operations_of_late_results};
use super::selector::{Selector, Selectors, address_of, subject_of};
use super::{Error, LateResult, StoredEntry, decode};
use crate::encoding::Key;

pub enum Edit {
    Remove { addresses: Vec<String> },
    Move { from: String, to: String },
    ClearPending { addresses: Vec<String>, late: Vec<LateResult> },
    Import { entries: Vec<(String, Bytes)> },
}

impl Edit {
    /// What the history of versions calls it.
    pub fn summary(&self) -> String {
        match self {
            Self::Remove { addresses } => format!("state rm {}", addresses.join(" ")),
            Self::Move { from, to } => format!("state mv {from} {to}"),
            Self::ClearPending { addresses, .. } => format!("state resolve {}", addresses.join(" ")),
            Self::Import { .. } => "state import".to_owned(),
        }
    }

    pub fn patch(self, state: Vec<(String, Bytes)>) -> Result<Patch, Error> {
        let sorted = |state| {
            let mut entries = StoredEntry::all(state)?;
            entries.sort_by(|a, b| a.key.cmp(&b.key));
            Ok::<_, Error>(entries)
        };
        match self {
            Self::Remove { addresses } => remove(&sorted(state)?, &addresses),
            Self::Move { from, to } => Ok(relocate(&state, &from, &to, None)?.0),
            Self::ClearPending { addresses, late } => clear_all(&sorted(state)?, &addresses, &late),
            Self::Import { entries } => replace(&sorted(state)?, entries),
        }
    }
}

#[derive(Default)]
pub struct Patch {
    pub writes: BTreeMap<String, Option<Bytes>>,
    pub changes: Vec<StateChange>,
    /// The keys of the late results that it deals with.
    pub resolved: Vec<String>,
}

impl Patch {
    pub(super) fn set(&mut self, action: Action, raw_key: &str, key: &Key, value: Option<Bytes>) {
        self.writes.insert(raw_key.to_owned(), value);
        self.changes.push(StateChange { action: action.into(), subject: subject_of(key), destination: String::new() });
    }

    pub(super) fn remove(&mut self, stored: &StoredEntry) {
        self.set(Action::Remove, &stored.raw_key, &stored.key, None);
    }
}

fn remove(entries: &[StoredEntry], addresses: &[String]) -> Result<Patch, Error> {
    let selectors = Selectors::parse(addresses)?;
    let (mut patch, mut matched) = (Patch::default(), HashSet::new());
    for stored in entries {
        let matching = selectors.matching(&stored.key);
        if !matching.is_empty() {
            matched.extend(matching);
            patch.remove(stored);
        }
    }
    selectors.require_all(&matched).map(|()| patch)
}

/// Clears each pending operation that is at or inside one of the addresses.
fn clear_all(entries: &[StoredEntry], addresses: &[String], late: &[LateResult]) -> Result<Patch, Error> {
    let of_late_results = operations_of_late_results(entries, late)?;
    let all_pending: Vec<_> =
        entries.iter().chain(&of_late_results).filter(|it| matches!(it.key, Key::PendingOperation { .. })).collect();
    let mut instances = BTreeSet::new();
    for address in addresses {
        let selector: Selector = address.parse()?;
        let mut matched = all_pending.iter().filter(|pending| selector.matches(&pending.key)).peekable();
        if matched.peek().is_none() {
            return Err(Error::NoPendingOperation(selector.pattern.to_string()));
        }
        instances.extend(matched.filter_map(|pending| Some(address_of(&pending.key)?.0)));
    }
    let mut patch = Patch::default();
    for instance in instances {
        let cleared = clear_pending(entries, &instance.parse()?, late)?;
        patch.writes.extend(cleared.writes);
        patch.changes.extend(cleared.changes);
        patch.resolved.extend(cleared.resolved);
    }
    Ok(patch)
}

fn replace(entries: &[StoredEntry], imported: Vec<(String, Bytes)>) -> Result<Patch, Error> {
    decode(&imported).map_err(Error::in_import)?;
    let mut old: BTreeMap<&str, &StoredEntry> =
        entries.iter().map(|stored| (stored.raw_key.as_str(), stored)).collect();
    let mut patch = Patch::default();
    for StoredEntry { raw_key, key, bytes } in StoredEntry::all(imported)? {
        match old.remove(raw_key.as_str()) {
            Some(stored) if stored.bytes == bytes => {}
            Some(_) => patch.set(Action::Replace, &raw_key, &key, Some(bytes)),
            None => patch.set(Action::Add, &raw_key, &key, Some(bytes)),
        }
    }
    old.into_values().for_each(|stored| patch.remove(stored));
    Ok(patch)
}
