//! The calls that change state by hand. Each works out a patch from one version, and stores it as the next.
//!
//! Invariant: no object leaves the state unless the answer says so, and a dry run gives the same answer.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use stackwire_addrs::DeposedKey;
use stackwire_store::{Snapshot, StateWrite};
use tonic::{Status, Streaming};

use super::relocate::relocate;
use super::selector::{Kind, Selector, address_of, subject_of};
use super::{Stored, decode};
use crate::encoding::{Entry, Key};
use crate::proto::v1::edit_state_request::Edit;
use crate::proto::v1::state_change::Action;
use crate::proto::v1::*;
use crate::runs::{Service, blocking, status_of};

const MAX_IMPORT_BYTES: usize = 1 << 30;

#[derive(Default)]
pub(super) struct Patch {
    pub(super) writes: BTreeMap<String, Option<Bytes>>,
    pub(super) changes: Vec<StateChange>,
}

impl Patch {
    fn set(&mut self, action: Action, spelling: &str, key: &Key, value: Option<Bytes>) {
        self.writes.insert(spelling.to_owned(), value);
        self.changes.push(StateChange { action: action.into(), subject: subject_of(key), destination: String::new() });
    }

    fn remove(&mut self, stored: &Stored) {
        self.set(Action::Remove, &stored.spelling, &stored.key, None);
    }
}

impl Service {
    pub(in crate::runs) async fn edit_state(&self, request: EditStateRequest) -> Result<EditStateResponse, Status> {
        let target = request.target.unwrap_or_default();
        match request.edit.ok_or_else(|| Status::invalid_argument("the request names no edit"))? {
            Edit::Remove(edit) => {
                let summary = format!("state rm {}", edit.addresses.join(" "));
                self.patch(target, false, summary, move |entries| remove(entries, &edit.addresses)).await
            }
            Edit::Move(edit) => {
                let summary = format!("state mv {} {}", edit.from, edit.to);
                self.patch(target, false, summary, move |entries| {
                    relocate(entries, &edit.from.parse()?, &edit.to.parse()?)
                })
                .await
            }
            Edit::ClearNote(edit) => {
                let key = self.find_deployment(&target.stack, &target.deployment, false).await?;
                let late = self.store().await?.late_results(&key).await.map_err(status_of)?.into_iter().collect();
                let summary = format!("state resolve {}", edit.address);
                self.patch(target, false, summary, move |entries| clear_notes(entries, &edit.address.parse()?, &late))
                    .await
            }
        }
    }

    pub(in crate::runs) async fn import_state(
        &self,
        mut parts: Streaming<ImportStateRequest>,
    ) -> Result<EditStateResponse, Status> {
        let (mut target, mut entries, mut bytes, mut is_whole) = (None, Vec::new(), 0, false);
        while !is_whole && let Some(part) = parts.message().await? {
            bytes += part.encoded_len();
            if bytes > MAX_IMPORT_BYTES {
                return Err(Status::invalid_argument(format!(
                    "an import holds at most {} MiB",
                    MAX_IMPORT_BYTES >> 20
                )));
            }
            (target, is_whole) = (target.or(part.target), part.last);
            for raw in part.raw {
                let value = raw.value.ok_or_else(|| Status::invalid_argument(format!("`{}` has no value", raw.key)))?;
                entries.push((raw.key, value.encode_to_vec().into()));
            }
        }
        if !is_whole {
            return Err(Status::invalid_argument("the import ended before a message with `last` set"));
        }
        let imported = Snapshot { version: 0, entries };
        self.patch(target.unwrap_or_default(), true, "state import".to_owned(), |entries| replace(entries, imported))
            .await
    }

    async fn patch(
        &self,
        target: StateTarget,
        may_be_new: bool,
        summary: String,
        work_out: impl FnOnce(&[Stored]) -> Result<Patch, Status> + Send + 'static,
    ) -> Result<EditStateResponse, Status> {
        let key = self.find_deployment(&target.stack, &target.deployment, may_be_new).await?;
        let store = self.settled_store().await?;
        let Snapshot { version: base, entries } = store.read_idle_state(&key).await.map_err(status_of)?;
        if let Some(expected) = target.expected_version.filter(|expected| *expected != base) {
            return Err(status_of(stackwire_store::Error::Stale { expected, current: base }));
        }
        let Patch { writes, changes } = blocking(move || {
            let mut entries = Stored::all(entries)?;
            entries.sort_by(|a, b| a.key.cmp(&b.key));
            work_out(&entries)
        })
        .await??;
        let mut version = base;
        if !target.dry_run && !writes.is_empty() {
            let write = StateWrite { base, summary, changes: writes.into_iter().collect() };
            version = store.edit_state(&key, write).await.map_err(status_of)?;
        }
        Ok(EditStateResponse { changes, previous_version: base, version })
    }
}

fn remove(entries: &[Stored], addresses: &[String]) -> Result<Patch, Status> {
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

fn replace(entries: &[Stored], imported: Snapshot) -> Result<Patch, Status> {
    decode(&imported).map_err(|error| Status::invalid_argument(error.message()))?;
    let mut old: BTreeMap<&str, &Stored> = entries.iter().map(|stored| (stored.spelling.as_str(), stored)).collect();
    let mut patch = Patch::default();
    for Stored { spelling, key, bytes } in Stored::all(imported.entries)? {
        match old.remove(spelling.as_str()) {
            Some(stored) if stored.bytes == bytes => {}
            Some(_) => patch.set(Action::Replace, &spelling, &key, Some(bytes)),
            None => patch.set(Action::Add, &spelling, &key, Some(bytes)),
        }
    }
    old.into_values().for_each(|stored| patch.remove(stored));
    Ok(patch)
}

fn clear_notes(
    entries: &[Stored],
    selector: &Selector,
    late: &BTreeMap<String, Option<Bytes>>,
) -> Result<Patch, Status> {
    if !matches!(selector.kind, Kind::Resource(_)) {
        return Err(Status::invalid_argument("notes are cleared one resource instance at a time"));
    }
    let is_here = |key: &Key| selector.rest_of(key).is_some_and(|rest| rest.is_empty());
    let here = || entries.iter().filter(|stored| is_here(&stored.key));
    let mut patch = Patch::default();
    here().filter(|stored| matches!(stored.key, Key::Note { .. })).for_each(|note| patch.remove(note));
    if patch.writes.is_empty() {
        return Err(Status::not_found(format!("the state holds no note of a change to `{}`", selector.text)));
    }
    if patch.writes.keys().any(|note| late.contains_key(note)) {
        let results = late.iter().filter_map(|(spelling, value)| Some((spelling.parse().ok()?, value.clone())));
        let results = results.filter(|(key, _)| matches!(key, Key::Object { .. }) && is_here(key));
        accept_late_results(&here().collect::<Vec<_>>(), results.collect(), &mut patch)?;
    }
    Ok(patch)
}

/// Stores what a fenced run learned of one resource instance, in such a way that no stored object is lost.
fn accept_late_results(stored: &[&Stored], late: Vec<(Key, Option<Bytes>)>, patch: &mut Patch) -> Result<(), Status> {
    let json = |key: &Key, bytes: &Bytes| match Entry::read(key, super::unpack(bytes).ok()?) {
        Ok(Entry::Object(object)) => Some(object.json),
        _ => None,
    };
    let is_current = |key: &Key| matches!(key, Key::Object { addr, .. } if addr.deposed.is_none());
    let was_create = |stored: &&Stored| matches!(stored.entry(), Ok(Entry::Note(stackwire_hooks::Operation::Create)));
    // The next refresh settles an update or a delete by itself.
    if !stored.iter().any(was_create) {
        return Ok(());
    }
    let Some((key, Some(created))) = late.iter().find(|(key, _)| is_current(key)) else { return Ok(()) };
    let mut key = key.clone();
    if let Some(current) = stored.iter().find(|stored| is_current(&stored.key)) {
        if json(&current.key, &current.bytes) == json(&key, created) {
            return Ok(());
        }
        // The address is taken, so the next apply is to delete the extra object.
        if let Key::Object { addr, .. } = &mut key {
            let is_free = |candidate: &DeposedKey| {
                stored
                    .iter()
                    .all(|stored| address_of(&stored.key).is_none_or(|(_, deposed)| deposed != Some(*candidate)))
            };
            addr.deposed = (1..).map(DeposedKey).find(is_free);
        }
    }
    patch.set(Action::Add, &key.to_string(), &key, Some(created.clone()));
    Ok(())
}
