//! Clears pending operations, and stores the results that reached the store too late for their run.
//!
//! Invariant: a late result never displaces a stored object that it is not the later form of.
//! Invariant: no real object gets two entries in one component instance.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use stackwire_addrs::DeposedKey;
use stackwire_engine::{StoredObject, is_same_object};
use stackwire_hooks::Operation;
use stackwire_proto::v1::state_change::Action;

use super::edit::Patch;
use super::selector::Selector;
use super::{Error, StoredEntry, pack, unpack};
use crate::encoding::{Entry, Key};

/// The result of a change whose run lost its claim before it could store it.
pub struct LateResult {
    /// The key of the pending operation.
    pub key: String,
    pub value: Option<Bytes>,
    /// Whether it is kept even after the pending operation has been cleared.
    pub lasts: bool,
}

/// The results among changes that a run could not commit. `pending_operations` holds those that it had begun.
pub fn late_results(
    changes: &BTreeMap<String, Option<Bytes>>,
    pending_operations: &HashMap<String, Bytes>,
) -> Vec<LateResult> {
    let result = |(raw_key, pending): (&String, &Bytes)| {
        changes.get(raw_key).filter(|cleared| cleared.is_none())?;
        let key = raw_key.parse().ok()?;
        let value = changes.get(&object_of(&key)?.to_string())?.clone();
        // The next refresh finds out what an update or a delete did, but it cannot find an object that a create made.
        let is_create =
            matches!(Entry::read(&key, unpack(pending).ok()?), Ok(Entry::PendingOperation(Operation::Create)));
        if is_create && value.is_none() {
            return None;
        }
        Some(LateResult { key: raw_key.clone(), value, lasts: is_create })
    };
    pending_operations.iter().filter_map(result).collect()
}

/// Stands in for the pending creates that someone had cleared before their late results came in.
pub(super) fn operations_of_late_results(
    entries: &[StoredEntry],
    late: &[LateResult],
) -> Result<Vec<StoredEntry>, Error> {
    let all_pending = || entries.iter().filter(|stored| matches!(stored.key, Key::PendingOperation { .. }));
    let of_late_results =
        late.iter().filter(|result| result.lasts && all_pending().all(|pending| pending.raw_key != result.key));
    let pending = |result: &LateResult| Ok((result.key.clone(), pack(Entry::PendingOperation(Operation::Create))?));
    StoredEntry::all(of_late_results.map(pending).collect::<Result<_, Error>>()?)
}

pub(super) fn clear_pending(entries: &[StoredEntry], selector: &Selector, late: &[LateResult]) -> Result<Patch, Error> {
    if selector.pattern.instance().is_none() {
        return Err(Error::NotAResource);
    }
    let is_pending_here = |stored: &&StoredEntry| {
        matches!(stored.key, Key::PendingOperation { .. })
            && selector.matches(&stored.key)
            && Selector::address_of(&stored.key).is_some_and(|(address, _)| address == selector.pattern)
    };
    let of_late_results = operations_of_late_results(entries, late)?;
    let mut objects: Objects = (entries.iter().filter(|stored| matches!(stored.key, Key::Object { .. })))
        .map(|it| (it.key.clone(), (it.raw_key.clone(), it.bytes.clone())))
        .collect();

    let mut patch = Patch::default();
    for pending in entries.iter().chain(&of_late_results).filter(is_pending_here) {
        patch.remove(pending);
        let Some((result, key)) = late.iter().find(|it| it.key == pending.raw_key).zip(object_of(&pending.key)) else {
            continue;
        };
        patch.resolved.push(result.key.clone());
        match &result.value {
            Some(created) if result.lasts => add(&mut objects, key, created, &mut patch)?,
            value => {
                if let Some((raw_key, _)) = objects.get(&key) {
                    let action = if value.is_some() { Action::Replace } else { Action::Remove };
                    patch.set(action, raw_key, &key, value.clone());
                }
            }
        }
    }
    if patch.writes.is_empty() {
        return Err(Error::NoPendingOperation(selector.pattern.to_string()));
    }
    Ok(patch)
}

/// The stored objects, each with its key as it is written.
type Objects = BTreeMap<Key, (String, Bytes)>;

/// Adds nothing if someone has adopted the object already.
fn add(objects: &mut Objects, mut key: Key, created: &Bytes, patch: &mut Patch) -> Result<(), Error> {
    let new = read_object(&key, created)?;
    for (other, (_, stored)) in objects.iter().filter(|(other, _)| are_comparable(other, &key)) {
        if is_same_object(&read_object(other, stored)?, &new) {
            return Ok(());
        }
    }
    // If the address is taken, the next apply is to delete the extra object.
    let mut deposed_keys = (1..).map(DeposedKey);
    while objects.contains_key(&key)
        && let Key::Object { addr, .. } = &mut key
    {
        addr.deposed = deposed_keys.next();
    }
    patch.set(Action::Add, &key.to_string(), &key, Some(created.clone()));
    objects.insert(key.clone(), (key.to_string(), created.clone()));
    Ok(())
}

/// The state cannot say whether two components share a provider configuration. A plan can, and deletes no object that
/// has another owner.
fn are_comparable(one: &Key, other: &Key) -> bool {
    let (Key::Object { component, addr }, Key::Object { component: other_component, addr: other_addr }) = (one, other)
    else {
        return false;
    };
    let resource = &addr.instance.resource;
    let other_resource = &other_addr.instance.resource;
    component == other_component
        && resource.mode == other_resource.mode
        && resource.type_name == other_resource.type_name
}

fn read_object(key: &Key, bytes: &Bytes) -> Result<StoredObject, Error> {
    match Entry::read(key, unpack(bytes)?)? {
        Entry::Object(object) => Ok(object),
        _ => Err(Error::WrongKindOfEntry { key: key.to_string(), expected: "object" }),
    }
}

fn object_of(pending: &Key) -> Option<Key> {
    let Key::PendingOperation { component, addr, .. } = pending else { return None };
    Some(Key::Object { component: component.clone(), addr: addr.clone() })
}
