//! Describes state for a person, or exports it.

use std::sync::Arc;

use bytes::Bytes;
use stackwire_hcl::codec::json;
use stackwire_hooks::Operation;
use stackwire_proto::in_batches;
use stackwire_proto::terraform1::stacks::ChangeType;
use stackwire_proto::terraform1::stacks::applied_change::RawChange;
use stackwire_proto::v1::{Note, Output, ReadStateRequest, ReadStateResponse, StateObject};

use super::resolve::operations_of_late_results;
use super::selector::{Selector, address_of};
use super::{Error, Hiding, LateResult, StoredEntry, StoredOutputs, unpack, value};
use crate::encoding::{Entry, Key};
use crate::secrets::Secrets;

pub fn export(entries: Vec<(String, Bytes)>) -> Result<Vec<RawChange>, Error> {
    entries.into_iter().map(|(key, bytes)| Ok(RawChange { key, value: Some(unpack(&bytes)?) })).collect()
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

pub fn describe_state(
    version: u64,
    entries: Vec<(String, Bytes)>,
    late: &[LateResult],
    request: &ReadStateRequest,
    hiding: &Hiding,
) -> Result<Vec<ReadStateResponse>, Error> {
    let selectors = request.addresses.iter().map(|text| text.parse()).collect::<Result<Vec<Selector>, _>>()?;
    let mut entries = StoredEntry::all(entries)?;
    entries.extend(operations_of_late_results(&entries, late)?);
    entries.retain(|stored| selectors.is_empty() || selectors.iter().any(|selector| selector.matches(&stored.key)));
    entries.sort_by(|a, b| a.key.cmp(&b.key));

    let empty = ReadStateResponse { version, ..Default::default() };
    let mut components = Vec::new();
    let mut objects = Vec::new();
    let mut notes = Vec::new();
    for stored in &entries {
        let Some((address, deposed)) = address_of(&stored.key) else { continue };
        let deposed_key = deposed.map(|key| key.to_string()).unwrap_or_default();
        if let Key::Component(_) = stored.key {
            components.push(address);
            continue;
        }
        match stored.entry()? {
            Entry::Object(object) => {
                let Key::Object { addr, .. } = &stored.key else { continue };
                let secrets = Some(&hiding.secrets).filter(|_| !request.show_sensitive);
                let read = || value::of_object(&object, &hiding.attributes.of(addr, &object));
                let describe = || value::describe(&read()?, secrets, true);
                let value = if request.include_values { Some(describe()?) } else { None };
                let provider_addr = object.meta.provider.provider.to_string();
                let tainted = object.meta.tainted;
                objects.push(StateObject { address, deposed_key, provider_addr, tainted, value });
            }
            Entry::PendingOperation(operation) => {
                let has_late_result = late.binary_search_by(|result| result.key.cmp(&stored.raw_key)).is_ok();
                notes.push(Note { address, deposed_key, change: change_type(operation).into(), has_late_result });
            }
            Entry::Component(_) | Entry::Value(_) | Entry::Foreign(_) => {}
        }
    }
    let mut parts = vec![empty.clone()];
    parts
        .extend(in_batches(components).into_iter().map(|components| ReadStateResponse { components, ..empty.clone() }));
    parts.extend(in_batches(objects).into_iter().map(|objects| ReadStateResponse { objects, ..empty.clone() }));
    parts.extend(in_batches(notes).into_iter().map(|notes| ReadStateResponse { notes, ..empty.clone() }));
    if parts.len() > 1 {
        parts.remove(0);
    }
    Ok(parts)
}

fn change_type(operation: Operation) -> ChangeType {
    match operation {
        Operation::Create => ChangeType::Create,
        Operation::Update => ChangeType::Update,
        Operation::Delete => ChangeType::Delete,
    }
}
