//! Gives entries of state other addresses.
//!
//! Invariant: nothing is overwritten, and what depended on a block that moved depends on it at its new address.

use std::collections::{BTreeMap, BTreeSet};

use stackwire_addrs::{ComponentAddr, ComponentInstanceAddr, ConfigResource, ObjectAddr};
use stackwire_proto::v1::StateChange;
use stackwire_proto::v1::state_change::Action;

use super::edit::Patch;
use super::selector::{Kind, Selector, address_of, subject_of};
use super::{Error, StoredEntry, pack};
use crate::encoding::{Entry, Key};

pub(super) fn relocate(entries: &[StoredEntry], from: &Selector, to: &Selector) -> Result<Patch, Error> {
    check_alike(from, to)?;
    let mut moves: BTreeMap<&Key, Key> = BTreeMap::new();
    for stored in entries {
        // An address without a key stands for all instances, unless it is to become one instance.
        let rest = from.rest_of(&stored.key).filter(|rest| !(rest.starts_with('[') && to.text.ends_with(']')));
        if let Some(rest) = rest {
            moves.insert(&stored.key, readdressed(&stored.key, &format!("{}{rest}", to.text))?);
        }
    }
    if moves.is_empty() {
        return Err(from.nothing_found());
    }
    let taken: BTreeSet<String> = entries.iter().filter_map(|stored| Some(address_of(&stored.key)?.0)).collect();
    let mut destinations = moves.values().filter_map(|key| Some(address_of(key)?.0));
    if let Some(address) = destinations.find(|address| taken.contains(address)) {
        return Err(Error::AddressTaken(address));
    }

    let renames = Renames::of(&moves);
    let mut patch = Patch::default();
    for stored in entries {
        let rewritten = renames.rewrite(stored, moves.get(&stored.key).unwrap_or(&stored.key))?;
        match (moves.get(&stored.key), rewritten) {
            (Some(key), rewritten) => {
                patch.writes.insert(stored.raw_key.clone(), None);
                patch.writes.insert(key.to_string(), Some(rewritten.map_or(Ok(stored.bytes.clone()), pack)?));
                let subject = subject_of(&stored.key);
                let destination = address_of(key).unwrap_or_default().0;
                patch.changes.push(StateChange { action: Action::Move.into(), subject, destination });
            }
            (None, Some(entry)) => drop(patch.writes.insert(stored.raw_key.clone(), Some(pack(entry)?))),
            (None, None) => {}
        }
    }
    Ok(patch)
}

fn check_alike(from: &Selector, to: &Selector) -> Result<(), Error> {
    let problem = match (&from.kind, &to.kind) {
        _ if from.deposed.is_some() || to.deposed.is_some() => "a deposed object moves only with its instance",
        _ if to.text.ends_with("[*]") || from.text.ends_with("[*]") => "`[*]` is not the key of an instance",
        (Kind::Resource(old), Kind::Resource(new)) if (old.mode, &old.type_name) == (new.mode, &new.type_name) => {
            return Ok(());
        }
        (Kind::Resource(_), Kind::Resource(_)) => "a resource keeps its type; a `moved` block can change that",
        (old, new) if old == new => return Ok(()),
        _ => "both must be stacks, components, modules or resources",
    };
    Err(Error::InvalidMove { from: from.text.clone(), to: to.text.clone(), problem })
}

fn readdressed(key: &Key, address: &str) -> Result<Key, Error> {
    let object = |old: &ObjectAddr| -> Result<_, Error> {
        let (component, new) = ComponentInstanceAddr::parse_with_object(address)?;
        if component.has_wildcard() || new.instance.module.has_wildcard() {
            return Err(Error::WildcardKey);
        }
        Ok((component, ObjectAddr { deposed: old.deposed, ..new }))
    };
    match key {
        Key::Object { addr, .. } => object(addr).map(|(component, addr)| Key::Object { component, addr }),
        Key::PendingOperation { addr, id, .. } => {
            object(addr).map(|(component, addr)| Key::PendingOperation { component, addr, id: *id })
        }
        _ => address.parse().map(Key::Component).map_err(Error::from),
    }
}

/// The blocks that have a new address. The old one stays in lists of dependencies, since other instances may still
/// be there; the next apply writes those lists afresh.
#[derive(Default)]
struct Renames {
    components: BTreeMap<ComponentAddr, ComponentAddr>,
    resources: BTreeMap<(ComponentInstanceAddr, ConfigResource), ConfigResource>,
}

impl Renames {
    fn of(moves: &BTreeMap<&Key, Key>) -> Self {
        let mut renames = Self::default();
        for (old, new) in moves {
            match (old, new) {
                (Key::Component(old), Key::Component(new)) => {
                    renames.components.insert(old.component.clone(), new.component.clone());
                }
                (Key::Object { addr: old, .. }, Key::Object { component, addr: new }) => {
                    renames.resources.insert((component.clone(), old.instance.config()), new.instance.config());
                }
                _ => {}
            }
        }
        renames
    }

    /// The entry, which is to be stored under `key`, with new addresses among its dependencies, if it needs any.
    fn rewrite(&self, stored: &StoredEntry, key: &Key) -> Result<Option<Entry>, Error> {
        let mut entry = stored.entry()?;
        let has_grown = match (&mut entry, key) {
            (Entry::Object(object), Key::Object { component, addr }) => {
                let mut blocks: BTreeSet<_> = object.meta.dependencies.iter().cloned().collect();
                let renamed = |old: &ConfigResource| self.resources.get(&(component.clone(), old.clone()));
                let has_grown = add_renamed(&mut blocks, renamed, &addr.instance.config());
                object.meta.dependencies = blocks.into_iter().collect();
                has_grown
            }
            (Entry::Component(record), Key::Component(addr)) => {
                let grow = |blocks| add_renamed(blocks, |old| self.components.get(old), &addr.component);
                grow(&mut record.dependencies) | grow(&mut record.dependents)
            }
            _ => false,
        };
        Ok(if has_grown { Some(entry) } else { None })
    }
}

fn add_renamed<'a, T: Clone + Ord + 'a>(
    blocks: &mut BTreeSet<T>,
    renamed: impl Fn(&T) -> Option<&'a T>,
    own: &T,
) -> bool {
    let before = blocks.len();
    let added = blocks.iter().filter_map(renamed).filter(|new| *new != own);
    let added: Vec<T> = added.cloned().collect();
    blocks.extend(added);
    blocks.len() > before
}
