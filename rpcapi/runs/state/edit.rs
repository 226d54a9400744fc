//! The calls that change state by hand. Each works out a patch from one version, and stores it as the next.
//!
//! Invariant: no object leaves the state unless the answer says so, and a dry run gives the same answer.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use stackwire_store::{Snapshot, StateWrite};
use tonic::{Status, Streaming};

use super::relocate::relocate;
use super::resolve::clear_notes;
use super::selector::{Selector, subject_of};
use super::{Stored, decode};
use crate::encoding::Key;
use crate::proto::v1::edit_state_request::Edit;
use crate::proto::v1::state_change::Action;
use crate::proto::v1::*;
use crate::runs::{Service, binding, blocking, status_of};

const MAX_IMPORT_BYTES: usize = 1 << 30;

#[derive(Default)]
pub(super) struct Patch {
    pub(super) writes: BTreeMap<String, Option<Bytes>>,
    pub(super) changes: Vec<StateChange>,
    /// The keys of the late results that it deals with.
    pub(super) settled: Vec<String>,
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
                let key = self.find_target(&target, false).await?;
                let late = self.store().await?.late_results(&key).await.map_err(status_of)?;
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
        is_import: bool,
        summary: String,
        work_out: impl FnOnce(&[Stored]) -> Result<Patch, Status> + Send + 'static,
    ) -> Result<EditStateResponse, Status> {
        let key = self.find_target(&target, is_import).await?;
        let store = self.settled_store().await?;
        let Snapshot { version: base, entries } = store.read_idle_state(&key).await.map_err(status_of)?;
        if let Some(expected) = target.expected_version.filter(|expected| *expected != base) {
            return Err(status_of(stackwire_store::Error::Stale { expected, current: base }));
        }
        let Patch { writes, changes, settled } = blocking(move || {
            let mut entries = Stored::all(entries)?;
            entries.sort_by(|a, b| a.key.cmp(&b.key));
            work_out(&entries)
        })
        .await??;
        let mut version = base;
        if !target.dry_run && !writes.is_empty() {
            if is_import {
                self.binding(&key.stack).await?.claim(binding::accept(target.origin)?.as_ref()).await?;
            }
            let write = StateWrite { base, summary, changes: writes.into_iter().collect() };
            version = store.settle(&key, write, settled).await.map_err(status_of)?;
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
