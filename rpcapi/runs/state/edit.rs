//! The calls that change state by hand. Each works out a patch from one version, and stores it as the next.
//!
//! Invariant: no object leaves the state unless the answer says so, and a dry run gives the same answer.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use prost::Message;
use stackwire_store::{LateResult, Snapshot, StateWrite};
use tonic::{Status, Streaming};

use super::relocate::relocate;
use super::resolve::{clear_notes, forgotten_notes};
use super::selector::{Selector, address_of, subject_of};
use super::{Stored, StoredOutputs, decode, has_components};
use crate::encoding::Key;
use crate::proto::v1::edit_state_request::Edit;
use crate::proto::v1::state_change::Action;
use crate::proto::v1::*;
use crate::runs::{Service, binding, blocking, publish, status_of};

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

/// What an import needs, to publish what its state holds.
struct Import {
    outputs: StoredOutputs,
    has_components: bool,
    files: Vec<File>,
}

impl Service {
    pub(in crate::runs) async fn edit_state(&self, request: EditStateRequest) -> Result<EditStateResponse, Status> {
        let target = request.target.unwrap_or_default();
        match request.edit.ok_or_else(|| Status::invalid_argument("the request names no edit"))? {
            Edit::Remove(edit) => {
                let summary = format!("state rm {}", edit.addresses.join(" "));
                self.patch(target, None, summary, move |entries| remove(entries, &edit.addresses)).await
            }
            Edit::Move(edit) => {
                let summary = format!("state mv {} {}", edit.from, edit.to);
                self.patch(target, None, summary, move |entries| {
                    relocate(entries, &edit.from.parse()?, &edit.to.parse()?)
                })
                .await
            }
            Edit::ClearNote(edit) => {
                let key = self.find_target(&target, false).await?;
                let late = self.store().await?.late_results(&key).await.map_err(status_of)?;
                let addresses: Vec<_> = [edit.address].into_iter().chain(edit.more_addresses).collect();
                let summary = format!("state resolve {}", addresses.join(" "));
                self.patch(target, None, summary, move |entries| clear_all(entries, &addresses, &late)).await
            }
        }
    }

    pub(in crate::runs) async fn import_state(
        &self,
        mut parts: Streaming<ImportStateRequest>,
    ) -> Result<EditStateResponse, Status> {
        let (mut target, mut entries, mut bytes, mut is_whole) = (None, Vec::new(), 0, false);
        let mut files = Vec::new();
        while !is_whole && let Some(part) = parts.message().await? {
            bytes += part.encoded_len();
            if bytes > MAX_IMPORT_BYTES {
                return Err(Status::invalid_argument(format!(
                    "an import holds at most {} MiB",
                    MAX_IMPORT_BYTES >> 20
                )));
            }
            (target, is_whole) = (target.or(part.target), part.last);
            files.extend(part.deployment_files);
            for raw in part.raw {
                let value = raw.value.ok_or_else(|| Status::invalid_argument(format!("`{}` has no value", raw.key)))?;
                entries.push((raw.key, value.encode_to_vec().into()));
            }
        }
        if !is_whole {
            return Err(Status::invalid_argument("the import ended before a message with `last` set"));
        }
        let outputs = StoredOutputs::read(&entries).map_err(|error| Status::invalid_argument(error.message()))?;
        let imported = Snapshot { version: 0, entries };
        let import = Some(Import { outputs, has_components: has_components(&imported), files });
        self.patch(target.unwrap_or_default(), import, "state import".to_owned(), |entries| replace(entries, imported))
            .await
    }

    async fn patch(
        &self,
        target: StateTarget,
        import: Option<Import>,
        summary: String,
        work_out: impl FnOnce(&[Stored]) -> Result<Patch, Status> + Send + 'static,
    ) -> Result<EditStateResponse, Status> {
        let key = self.find_target(&target, import.is_some()).await?;
        let store = self.settled_store().await?;
        let Snapshot { version: base, entries } = store.read_idle_state(&key).await.map_err(status_of)?;
        if let Some(expected) = target.expected_version.filter(|expected| *expected != base) {
            return Err(status_of(stackwire_store::Error::Stale { expected, current: base }));
        }
        let (mut publish, mut uses, mut published_changes) = (None, Vec::new(), Vec::new());
        if let Some(Import { outputs, has_components, files }) = &import {
            // An import is also how a damaged state is repaired.
            let before = StoredOutputs::read(&entries).unwrap_or_default();
            let restored = publish::restored(store, &key, files, (&before, outputs)).await?;
            publish = Some(restored.publish);
            published_changes = restored.changes;
            if *has_components {
                uses = restored.uses;
            }
        }
        let Patch { writes, mut changes, settled } = blocking(move || {
            let mut entries = Stored::all(entries)?;
            entries.sort_by(|a, b| a.key.cmp(&b.key));
            work_out(&entries)
        })
        .await??;
        let mut version = base;
        changes.append(&mut published_changes);
        if !target.dry_run && !changes.is_empty() {
            if import.is_some() {
                self.binding(&key.stack).await?.claim(binding::accept(target.origin)?.as_ref()).await?;
            }
            let write = StateWrite { base, summary, changes: writes.into_iter().collect(), publish };
            version = store.settle(&key, write, settled, uses).await.map_err(status_of)?;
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

/// Clears each note that is at or inside one of the addresses.
fn clear_all(entries: &[Stored], addresses: &[String], late: &[LateResult]) -> Result<Patch, Status> {
    let forgotten = forgotten_notes(entries, late)?;
    let notes: Vec<_> = entries.iter().chain(&forgotten).filter(|it| matches!(it.key, Key::Note { .. })).collect();
    let mut instances = BTreeSet::new();
    for address in addresses {
        let selector: Selector = address.parse()?;
        let mut picked = notes.iter().filter(|note| selector.picks(&note.key)).peekable();
        if picked.peek().is_none() {
            return Err(Status::not_found(format!("the state holds no note of a change to `{}`", selector.text)));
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
