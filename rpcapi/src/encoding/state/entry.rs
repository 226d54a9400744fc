//! The values of raw state.

use bytes::Bytes;
use prost::Message;
use prost_types::Any;
use stackwire_engine::{ComponentRecord, ObjectMeta, StoredIdentity, StoredObject};
use stackwire_hcl::value::{PathError, Value};
use stackwire_hooks::Operation;

use super::{DependencySets, Key, StateError};
use crate::encoding::describe::text;
use crate::encoding::raw::tfstackdata1::state_resource_instance_object_v1::Status;
use crate::encoding::raw::tfstackdata1::{DynamicValue, StateComponentInstanceV1, StateResourceInstanceObjectV1};
use crate::encoding::raw::{self, Numbered, Packed};
use crate::encoding::values::{self, Encoded};
use crate::encoding::{Malformed, SharedAny};

/// What one key of raw state holds.
#[derive(Clone, Debug)]
pub enum Entry {
    Object(StoredObject),
    Component(ComponentRecord),
    /// Of a variable or an output.
    Value(Value),
    PendingOperation(Operation),
    /// Under a key of an unknown kind.
    Foreign(Any),
}

impl Entry {
    /// Reads the entry of the kind that `key` calls for.
    pub fn read(key: &Key, raw: impl Into<SharedAny>) -> Result<Self, StateError> {
        Self::read_with_set(key, raw.into()).map(|(entry, _)| entry)
    }

    /// Also gives the digest of the shared set that an object's dependencies are in, which may be empty.
    pub(super) fn read_with_set(key: &Key, raw: SharedAny) -> Result<(Self, Bytes), StateError> {
        let mut set = Bytes::new();
        let read = || {
            Ok(match key {
                Key::Object { .. } => {
                    let stored = StateResourceInstanceObjectV1::unpack(raw)?;
                    set.clone_from(&stored.shared_dependencies);
                    Entry::Object(read_object(stored)?)
                }
                Key::Component(_) => Entry::Component(read_record(&Packed::unpack(raw)?)?),
                // Earlier versions of Terraform store an ephemeral variable so.
                Key::Variable(_) if <()>::is_in(&raw) => Entry::Value(Value::NULL),
                Key::Variable(_) | Key::Output(_) => Entry::Value(values::read_stored(&DynamicValue::unpack(raw)?)?),
                Key::PendingOperation { .. } => {
                    Entry::PendingOperation(Operation::from_number(raw::Note::unpack(raw)?.operation)?)
                }
                Key::Kept(_) | Key::Discarded(_) => Entry::Foreign(raw.into()),
            })
        };
        let entry = read().map_err(|problem| StateError::Damaged { key: key.to_string(), problem })?;
        Ok((entry, set))
    }

    pub fn into_raw(self) -> Result<Any, PathError> {
        Ok(match self {
            Entry::Object(object) => store_object(object, false),
            Entry::Component(record) => store_record(&record)?.pack(),
            Entry::Value(value) => Encoded::dynamic(&value)?.stored().pack(),
            Entry::PendingOperation(operation) => raw::Note { operation: operation.number() }.pack(),
            Entry::Foreign(raw) => raw,
        })
    }
}

/// Whether a stored entry is sure to hold no marked value, so that a search for secrets can pass it over.
pub fn is_plain(key: &str, stored: &Bytes) -> bool {
    let object = || StateResourceInstanceObjectV1::unpack(SharedAny::decode(stored.clone()).ok()?).ok();
    key.starts_with(DependencySets::PREFIX) || object().is_some_and(|it| it.sensitive_paths.is_empty())
}

fn read_object(stored: StateResourceInstanceObjectV1) -> Result<StoredObject, Malformed> {
    let tainted = match Status::try_from(stored.status)? {
        Status::Ready => false,
        Status::Damaged => true,
        Status::Unknown => return Err(Malformed::new("the object has no status")),
    };
    let dependencies = stored.dependencies.iter().map(|addr| addr.parse()).collect::<Result<_, _>>()?;
    let identity = StoredIdentity { json: stored.identity_json, version: stored.identity_schema_version };
    Ok(StoredObject {
        json: stored.value_json,
        sensitive_paths: values::read_paths(&stored.sensitive_paths),
        identity: Some(identity).filter(|identity| !identity.json.is_empty()),
        meta: ObjectMeta {
            provider: stored.provider_config_addr.parse()?,
            schema_version: stored.schema_version,
            tainted,
            prevent_destroy: stored.prevent_destroy,
            create_before_destroy: stored.create_before_destroy,
            dependencies,
            private: stored.provider_specific_data,
        },
    })
}

/// With `shares`, a large set of dependencies is only named.
pub(super) fn store_object(object: StoredObject, shares: bool) -> Any {
    let StoredObject { json, sensitive_paths, identity, meta } = object;
    let (identity_json, identity_schema_version) =
        identity.map(|identity| (identity.json, identity.version)).unwrap_or_default();
    let (dependencies, shared_dependencies) = match shares && meta.dependencies.is_large() {
        true => (Vec::new(), Bytes::copy_from_slice(&meta.dependencies.digest())),
        false => (meta.dependencies.list().iter().map(text).collect(), Bytes::new()),
    };
    let rest = StateResourceInstanceObjectV1 {
        value_json: Bytes::new(),
        sensitive_paths: values::store_paths(&sensitive_paths),
        schema_version: meta.schema_version,
        status: if meta.tainted { Status::Damaged } else { Status::Ready }.into(),
        dependencies,
        shared_dependencies,
        prevent_destroy: meta.prevent_destroy,
        create_before_destroy: meta.create_before_destroy,
        provider_config_addr: text(&meta.provider),
        provider_specific_data: meta.private,
        identity_json,
        identity_schema_version,
    };
    StateResourceInstanceObjectV1::pack_encoded(raw::encode_around(&(), (1, json.into()), &rest))
}

pub fn read_record(stored: &StateComponentInstanceV1) -> Result<ComponentRecord, Malformed> {
    let components = |addrs: &[String]| addrs.iter().map(|addr| addr.parse()).collect::<Result<_, _>>();
    Ok(ComponentRecord {
        outputs: values::read_all(&stored.output_values)?,
        inputs: values::read_all(&stored.input_variables)?,
        dependencies: components(&stored.dependency_addrs)?,
        dependents: components(&stored.dependent_addrs)?,
    })
}

pub fn store_record(record: &ComponentRecord) -> Result<StateComponentInstanceV1, PathError> {
    Ok(StateComponentInstanceV1 {
        output_values: values::encode_all(&record.outputs, Encoded::stored)?,
        input_variables: values::encode_all(&record.inputs, Encoded::stored)?,
        dependency_addrs: record.dependencies.iter().map(text).collect(),
        dependent_addrs: record.dependents.iter().map(text).collect(),
    })
}
