//! Clears the notes of interrupted changes, and stores the results that reached the store too late for their run.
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
use super::selector::{Kind, Selector};
use super::{Error, Stored, pack, unpack};
use crate::encoding::{Entry, Key};

/// The result of a change whose run lost its claim before it could store it.
pub struct LateResult {
    /// The key of the change's note.
    pub key: String,
    pub value: Option<Bytes>,
    /// Whether it is kept even after that note has been cleared.
    pub lasts: bool,
}

/// The results among changes that a run could not commit. `open_notes` holds the notes that it did commit.
pub fn late_results(changes: &BTreeMap<String, Option<Bytes>>, open_notes: &HashMap<String, Bytes>) -> Vec<LateResult> {
    let result = |(spelling, note): (&String, &Bytes)| {
        changes.get(spelling).filter(|cleared| cleared.is_none())?;
        let key = spelling.parse().ok()?;
        let value = changes.get(&object_of(&key)?.to_string())?.clone();
        // The next refresh learns what any other change did. Only this tells of an object that a create made.
        let is_create = matches!(Entry::read(&key, unpack(note).ok()?), Ok(Entry::Note(Operation::Create)));
        (value.is_some() || !is_create).then(|| LateResult { key: spelling.clone(), value, lasts: is_create })
    };
    open_notes.iter().filter_map(result).collect()
}

/// The notes of creates whose results came in after someone had settled them in another way.
pub(super) fn forgotten_notes(entries: &[Stored], late: &[LateResult]) -> Result<Vec<Stored>, Error> {
    let notes = || entries.iter().filter(|stored| matches!(stored.key, Key::Note { .. }));
    let forgotten = late.iter().filter(|result| result.lasts && notes().all(|note| note.spelling != result.key));
    let note = |result: &LateResult| Ok((result.key.clone(), pack(Entry::Note(Operation::Create))?));
    Stored::all(forgotten.map(note).collect::<Result<_, Error>>()?)
}

pub(super) fn clear_notes(entries: &[Stored], selector: &Selector, late: &[LateResult]) -> Result<Patch, Error> {
    if !matches!(selector.kind, Kind::Resource(_)) {
        return Err(Error::NotAResource);
    }
    let is_note_here = |stored: &&Stored| {
        matches!(stored.key, Key::Note { .. }) && selector.rest_of(&stored.key).is_some_and(|rest| rest.is_empty())
    };
    let forgotten = forgotten_notes(entries, late)?;
    let mut objects: Objects = (entries.iter().filter(|stored| matches!(stored.key, Key::Object { .. })))
        .map(|it| (it.key.clone(), (it.spelling.clone(), it.bytes.clone())))
        .collect();

    let mut patch = Patch::default();
    for note in entries.iter().chain(&forgotten).filter(is_note_here) {
        patch.remove(note);
        let Some((result, key)) = late.iter().find(|it| it.key == note.spelling).zip(object_of(&note.key)) else {
            continue;
        };
        patch.settled.push(result.key.clone());
        match &result.value {
            Some(created) if result.lasts => add(&mut objects, key, created, &mut patch)?,
            value => {
                if let Some((spelling, _)) = objects.get(&key) {
                    let action = if value.is_some() { Action::Replace } else { Action::Remove };
                    patch.set(action, spelling, &key, value.clone());
                }
            }
        }
    }
    if patch.writes.is_empty() {
        return Err(Error::NoPendingOperation(selector.text.clone()));
    }
    Ok(patch)
}

/// The stored objects, each with the spelling of its key.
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
    let (resource, other_resource) = (&addr.instance.resource, &other_addr.instance.resource);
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

fn object_of(note: &Key) -> Option<Key> {
    let Key::Note { component, addr, .. } = note else { return None };
    Some(Key::Object { component: component.clone(), addr: addr.clone() })
}
