//! Describes state for a person, or exports it.

use std::sync::Arc;

use bytes::Bytes;
use stackwire_hcl::codec::json;
use stackwire_hooks::Operation;
use stackwire_proto::terraform1::stacks::ChangeType;
use stackwire_proto::terraform1::stacks::applied_change::RawChange;
use stackwire_proto::v1::{Note, Output, ReadStateRequest, StateObject};

use super::resolve::operations_of_late_results;
use super::selector::{Selectors, address_of};
use super::{Error, Hiding, LateResult, StoredEntry, StoredOutputs, unpack, value};
use crate::encoding::{DependencySets, Entry, Key, StateError};
use crate::secrets::Secrets;

/// Gives a store's entries as Terraform keeps them.
pub struct Exporter(DependencySets);

impl Exporter {
    /// How the keys start whose entries [`Self::new`] takes.
    pub const PREFIXES: &[&str] = &[DependencySets::PREFIX];

    pub fn new(entries: &[(String, Bytes)]) -> Result<Self, Error> {
        let mut sets = DependencySets::default();
        for (key, bytes) in entries.iter().filter(|(key, _)| key.starts_with(DependencySets::PREFIX)) {
            sets.add(key, unpack(bytes)?).map_err(|problem| StateError::Damaged { key: key.clone(), problem })?;
        }
        Ok(Exporter(sets))
    }

    pub fn export(&mut self, entries: Vec<(String, Bytes)>) -> Result<Vec<RawChange>, Error> {
        let own = entries.into_iter().filter(|(key, _)| !key.starts_with(DependencySets::PREFIX));
        own.map(|(key, bytes)| Ok(RawChange { key, value: Some(self.0.expand(unpack(&bytes)?)) })).collect()
    }
}

/// Sensitive values are shown only without `secrets`.
pub fn describe_outputs(entries: &[(String, Bytes)], secrets: Option<&Secrets>) -> Result<Vec<Output>, Error> {
    let stored = StoredOutputs::read(entries)?;
    let describe = |(name, value): (&Arc<str>, _)| {
        Ok(Output { stale: stored.stale.contains(name), ..describe_output(name, value, secrets)? })
    };
    stored.values.iter().map(describe).collect()
}

pub fn describe_output(
    name: &str,
    stored: &stackwire_hcl::value::Value,
    secrets: Option<&Secrets>,
) -> Result<Output, Error> {
    if !stored.is_wholly_known() {
        return Ok(Output { name: name.to_owned(), unknown: true, ..Output::default() });
    }
    let value = value::describe(stored, secrets, false)?;
    // The type of an object spells out its keys.
    let is_whole = secrets.is_none() || (value.sensitive.is_empty() && !value.masked);
    let ty = if is_whole { json::encode_type(stored.ty()) } else { Vec::new() };
    let type_json = String::from_utf8_lossy(&ty).into_owned();
    Ok(Output { name: name.to_owned(), value: Some(value), type_json, ..Output::default() })
}

/// With all that is sensitive or secret hidden. The value must be wholly known.
pub fn describe_value(
    known: &stackwire_hcl::value::Value,
    secrets: &Secrets,
) -> Result<stackwire_proto::v1::Value, Error> {
    value::describe(known, Some(secrets), false)
}

/// Those of component instances and objects, by address.
pub fn sort_keys(keys: Vec<String>) -> Result<Vec<String>, Error> {
    let mut keys = keys.into_iter().map(|raw| Ok((raw.parse()?, raw))).collect::<Result<Vec<(Key, _)>, Error>>()?;
    keys.retain(|(key, _)| matches!(key, Key::Component(_) | Key::Object { .. }));
    keys.sort();
    Ok(keys.into_iter().map(|(_, raw)| raw).collect())
}

/// The addresses of the component instances among some entries, and the objects.
pub fn describe_entries(
    entries: Vec<(String, Bytes)>,
    request: &ReadStateRequest,
    hiding: &Hiding,
) -> Result<(Vec<String>, Vec<StateObject>), Error> {
    let (mut components, mut objects) = (Vec::new(), Vec::new());
    for stored in StoredEntry::all(entries)? {
        let Some((address, deposed)) = address_of(&stored.key) else { continue };
        let Key::Object { addr, .. } = &stored.key else {
            components.push(address);
            continue;
        };
        let Entry::Object(object) = stored.entry()? else { continue };
        let secrets = Some(&hiding.secrets).filter(|_| !request.show_sensitive);
        let describe =
            || value::describe(&value::of_object(&object, &hiding.attributes.of(addr, &object))?, secrets, true);
        objects.push(StateObject {
            address,
            deposed_key: deposed.map(|key| key.to_string()).unwrap_or_default(),
            provider_addr: object.meta.provider.provider.to_string(),
            tainted: object.meta.tainted,
            value: if request.include_values { Some(describe()?) } else { None },
            schema_version: object.meta.schema_version,
        });
    }
    Ok((components, objects))
}

/// `entries` are all the pending operations of a state.
pub fn describe_pending(
    entries: Vec<(String, Bytes)>,
    late: &[LateResult],
    selectors: &Selectors,
) -> Result<Vec<Note>, Error> {
    let mut entries = StoredEntry::all(entries)?;
    entries.extend(operations_of_late_results(&entries, late)?);
    entries.retain(|stored| selectors.picks(&stored.raw_key));
    entries.sort_by(|a, b| a.key.cmp(&b.key));
    let mut notes = Vec::new();
    for stored in &entries {
        if let (Some((address, deposed)), Entry::PendingOperation(operation)) =
            (address_of(&stored.key), stored.entry()?)
        {
            notes.push(Note {
                address,
                deposed_key: deposed.map(|key| key.to_string()).unwrap_or_default(),
                change: change_type(operation).into(),
                has_late_result: late.binary_search_by(|result| result.key.cmp(&stored.raw_key)).is_ok(),
            });
        }
    }
    Ok(notes)
}

fn change_type(operation: Operation) -> ChangeType {
    match operation {
        Operation::Create => ChangeType::Create,
        Operation::Update => ChangeType::Update,
        Operation::Delete => ChangeType::Delete,
    }
}
