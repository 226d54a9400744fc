//! Turns the engine's changes of state into the patches that a client applies.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use prost_types::Any;
use stackwire_addrs::{ComponentInstanceAddr, ObjectAddr};
use stackwire_engine::{
    ComponentRecord, Dependencies, Object, PendingOperation, StateChange, StoredIdentity, StoredObject,
};
use stackwire_hcl::codec::json;
use stackwire_hcl::value::{PathError, Value};
use stackwire_proto::terraform1::stacks::applied_change::change_description::Description;
use stackwire_proto::terraform1::stacks::applied_change::{self as wire, ChangeDescription, Nothing, RawChange};
use stackwire_proto::terraform1::stacks::{AppliedChange, DynamicValue};

use super::dependencies::{self, key_of};
use super::entry::store_object;
use super::{Entry, Key};
use crate::encoding::describe::{self, text};
use crate::encoding::long_texts::{LongTexts, shortened};
use crate::encoding::raw::Packed;
use crate::encoding::values::{self, Encoded};

/// The default is for a state that starts out empty.
#[derive(Debug, Default)]
pub struct StateWriter {
    pub(in crate::encoding) discarded_keys: Vec<String>,
    pub(in crate::encoding) key_spellings: BTreeMap<String, String>,
    /// The keys of the shared sets of dependencies so far. Absent if each object lists its own.
    pub(in crate::encoding) sets: Option<Mutex<HashSet<String>>>,
    pub(crate) long_texts: Option<Arc<LongTexts>>,
}

/// The new raw value of a key, and its new description if it has one.
type Update = (Option<Any>, Option<Description>);

const DELETED: Update = (None, Some(Description::Deleted(Nothing {})));

impl StateWriter {
    /// Deletes the entries and descriptions of unknown kinds that ask for it, if there are any.
    pub fn discard(&self, known_description_keys: Vec<String>) -> Option<AppliedChange> {
        let raw: Vec<_> = self.discarded_keys.iter().map(|key| RawChange { key: key.clone(), value: None }).collect();
        let descriptions: Vec<_> = known_description_keys
            .into_iter()
            .filter(|key| matches!(key.parse(), Ok(Key::Discarded(_))))
            .map(|key| ChangeDescription { key, description: DELETED.1 })
            .collect();
        if raw.is_empty() && descriptions.is_empty() { None } else { Some(AppliedChange { raw, descriptions }) }
    }

    /// One patch for all of the changes, so that a client stores all or none.
    pub fn write(&self, changes: Vec<StateChange>) -> Result<AppliedChange, PathError> {
        self.write_and_send(changes, |patch| patch)
    }

    /// Calls of `send` come in an order in which no patch names a set that a later one adds.
    pub fn write_and_send<T>(
        &self,
        changes: Vec<StateChange>,
        send: impl FnOnce(AppliedChange) -> T,
    ) -> Result<T, PathError> {
        let mut patch = AppliedChange { raw: Vec::with_capacity(changes.len()), descriptions: Vec::new() };
        let mut large = Vec::new();
        for change in changes {
            if let StateChange::Object { object: Some(Object { meta, .. }), .. }
            | StateChange::Stored { object: StoredObject { meta, .. }, .. } = &change
                && meta.dependencies.is_large()
            {
                large.push(meta.dependencies.clone());
            }
            let (key, update) = convert(change, self)?;
            let key = text(&key);
            if let Some(spelling) = self.key_spellings.get(&key) {
                add(&mut patch, spelling.clone(), (None, Some(Description::Moved(Nothing {}))));
            }
            add(&mut patch, key, update);
        }
        let Some(mut known) = self.sets.as_ref().filter(|_| !large.is_empty()).map(Mutex::lock) else {
            return Ok(send(patch));
        };
        for set in Dependencies::each_part(&large, |set| known.insert(key_of(&set.digest()))) {
            add(&mut patch, key_of(&set.digest()), (Some(dependencies::pack(set)), None));
        }
        Ok(send(patch))
    }
}

fn add(patch: &mut AppliedChange, key: String, (value, description): Update) {
    if description.is_some() {
        patch.descriptions.reserve_exact(1);
        patch.descriptions.push(ChangeDescription { key: key.clone(), description });
    }
    patch.raw.push(RawChange { key, value });
}

/// The key that a change is about, and its new value.
pub fn raw_change(change: StateChange) -> Result<(Key, Option<Any>), PathError> {
    convert(change, &StateWriter::default()).map(|(key, (value, _))| (key, value))
}

fn convert(change: StateChange, writer: &StateWriter) -> Result<(Key, Update), PathError> {
    let pending_key = |component, pending: PendingOperation| Key::PendingOperation {
        component,
        addr: pending.object,
        id: pending.id,
    };
    Ok(match change {
        StateChange::Object { component, addr, object } => {
            let update = object.map_or(Ok(DELETED), |object| write_object(&component, &addr, &object, writer))?;
            (Key::Object { component, addr }, update)
        }
        // Only a provider's schema could describe it. The apply does that when it comes to the object.
        StateChange::Stored { component, addr, object } => {
            (Key::Object { component, addr }, (Some(store_object(object, writer.sets.is_some())), None))
        }
        StateChange::MovedAway { component, addr } => {
            (Key::Object { component, addr }, (None, Some(Description::Moved(Nothing {}))))
        }
        StateChange::OperationStarted { component, pending } => {
            let raw = Entry::PendingOperation(pending.operation).into_raw()?;
            (pending_key(component, pending), (Some(raw), None))
        }
        StateChange::OperationCleared { component, pending } => (pending_key(component, pending), (None, None)),
        StateChange::Component { addr, record } => {
            let update = record.map_or(Ok(DELETED), |record| write_component(&addr, record))?;
            (Key::Component(addr), update)
        }
        StateChange::Variable { name, value } => {
            let describe = |new_value| Description::InputVariable(wire::InputVariable { name: text(&name), new_value });
            (Key::Variable(name.clone()), write_value(value, describe)?)
        }
        StateChange::Output { name, value, .. } => {
            let describe = |new_value| Description::OutputValue(wire::OutputValue { name: text(&name), new_value });
            (Key::Output(name.clone()), write_value(value, describe)?)
        }
    })
}

fn write_object(
    component: &ComponentInstanceAddr,
    addr: &ObjectAddr,
    object: &Object,
    writer: &StateWriter,
) -> Result<Update, PathError> {
    let raw = store_object(to_stored(object)?, writer.sets.is_some());
    let value = shortened(&object.value, writer.long_texts.as_deref());
    let description = Description::ResourceInstance(wire::ResourceInstance {
        new_value: Some(Encoded::new(&value, &object.ty)?.described()),
        ..describe::stored_object(component, addr, &object.meta)
    });
    Ok((Some(raw), Some(description)))
}

pub fn to_stored(object: &Object) -> Result<StoredObject, PathError> {
    let (plain, sensitive_paths) = values::storable(&object.value);
    // The next refresh asks for the identity again, so one that cannot be stored must not cost the object.
    let identity = object.identity.as_ref().and_then(|identity| {
        let json = json::encode(&identity.value, identity.value.ty()).ok()?.into();
        Some(StoredIdentity { json, version: identity.version })
    });
    Ok(StoredObject {
        json: json::encode(&plain, &object.ty)?.into(),
        sensitive_paths,
        identity,
        meta: object.meta.clone(),
    })
}

fn write_component(addr: &ComponentInstanceAddr, record: ComponentRecord) -> Result<Update, PathError> {
    let description = Description::ComponentInstance(wire::ComponentInstance {
        component_addr: text(&addr.component),
        component_instance_addr: text(addr),
        output_values: values::encode_all(&record.outputs, Encoded::described)?,
    });
    Ok((Some(Entry::Component(record).into_raw()?), Some(description)))
}

fn write_value(
    value: Option<Value>,
    describe: impl FnOnce(Option<DynamicValue>) -> Description,
) -> Result<Update, PathError> {
    let Some(value) = value else { return Ok(DELETED) };
    let encoded = Encoded::dynamic(&value)?;
    Ok((Some(encoded.stored().pack()), Some(describe(Some(encoded.described())))))
}
