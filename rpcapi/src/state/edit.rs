//! Changes that a person makes to state. Each is worked out as a patch to one version.
//!
//! Invariant: no object leaves the state unless the patch lists it.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use stackwire_proto::v1::StateChange;
use stackwire_proto::v1::state_change::Action;

use super::relocate::relocate;
use super::resolve::{clear_notes, forgotten_notes};
use super::selector::{Selector, address_of, subject_of};
use super::{Error, LateResult, Stored, decode};
use crate::encoding::Key;

pub enum Edit {
    Remove { addresses: Vec<String> },
    Move { from: String, to: String },
    ClearNotes { addresses: Vec<String>, late: Vec<LateResult> },
    Import { entries: Vec<(String, Bytes)> },
}

impl Edit {
    /// What the history of versions calls it.
    pub fn summary(&self) -> String {
        match self {
            Self::Remove { addresses } => format!("state rm {}", addresses.join(" ")),
            Self::Move { from, to } => format!("state mv {from} {to}"),
            Self::ClearNotes { addresses, .. } => format!("state resolve {}", addresses.join(" ")),
            Self::Import { .. } => "state import".to_owned(),
        }
    }

    pub fn patch(self, state: Vec<(String, Bytes)>) -> Result<Patch, Error> {
        let mut state = Stored::all(state)?;
        state.sort_by(|a, b| a.key.cmp(&b.key));
        match self {
            Self::Remove { addresses } => remove(&state, &addresses),
            Self::Move { from, to } => relocate(&state, &from.parse()?, &to.parse()?),
            Self::ClearNotes { addresses, late } => clear_all(&state, &addresses, &late),
            Self::Import { entries } => replace(&state, entries),
        }
    }
}

#[derive(Default)]
pub struct Patch {
    pub writes: BTreeMap<String, Option<Bytes>>,
    pub changes: Vec<StateChange>,
    /// The keys of the late results that it deals with.
    pub settled: Vec<String>,
}

impl Patch {
    pub(super) fn set(&mut self, action: Action, spelling: &str, key: &Key, value: Option<Bytes>) {
        self.writes.insert(spelling.to_owned(), value);
        self.changes.push(StateChange { action: action.into(), subject: subject_of(key), destination: String::new() });
    }

    pub(super) fn remove(&mut self, stored: &Stored) {
        self.set(Action::Remove, &stored.spelling, &stored.key, None);
    }
}

fn remove(entries: &[Stored], addresses: &[String]) -> Result<Patch, Error> {
    let selectors = addresses.iter().map(|text| text.parse()).collect::<Result<Vec<Selector>, _>>()?;
    if let Some(idle) = selectors.iter().find(|selector| !entries.iter().any(|stored| selector.picks(&stored.key))) {
        return Err(idle.nothing_found());
    }
    let mut patch = Patch::default();
    for stored in entries.iter().filter(|stored| selectors.iter().any(|selector| selector.picks(&stored.key))) {
        patch.remove(stored);
    }
    Ok(patch)
}

/// Clears each note that is at or inside one of the addresses.
fn clear_all(entries: &[Stored], addresses: &[String], late: &[LateResult]) -> Result<Patch, Error> {
    let forgotten = forgotten_notes(entries, late)?;
    let notes: Vec<_> = entries.iter().chain(&forgotten).filter(|it| matches!(it.key, Key::Note { .. })).collect();
    let mut instances = BTreeSet::new();
    for address in addresses {
        let selector: Selector = address.parse()?;
        let mut picked = notes.iter().filter(|note| selector.picks(&note.key)).peekable();
        if picked.peek().is_none() {
            return Err(Error::NoPendingOperation(selector.text.clone()));
        }
        instances.extend(picked.filter_map(|note| Some(address_of(&note.key)?.0)));
    }
    let mut patch = Patch::default();
    for instance in instances {
        let cleared = clear_notes(entries, &instance.parse()?, late)?;
        patch.writes.extend(cleared.writes);
        patch.changes.extend(cleared.changes);
        patch.settled.extend(cleared.settled);
    }
    Ok(patch)
}

fn replace(entries: &[Stored], imported: Vec<(String, Bytes)>) -> Result<Patch, Error> {
    decode(&imported).map_err(Error::in_import)?;
    let mut old: BTreeMap<&str, &Stored> = entries.iter().map(|stored| (stored.spelling.as_str(), stored)).collect();
    let mut patch = Patch::default();
    for Stored { spelling, key, bytes } in Stored::all(imported)? {
        match old.remove(spelling.as_str()) {
            Some(stored) if stored.bytes == bytes => {}
            Some(_) => patch.set(Action::Replace, &spelling, &key, Some(bytes)),
            None => patch.set(Action::Add, &spelling, &key, Some(bytes)),
        }
    }
    old.into_values().for_each(|stored| patch.remove(stored));
    Ok(patch)
}
