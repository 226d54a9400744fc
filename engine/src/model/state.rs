//! The state of a stack, which is stored between runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use stackwire_addrs::{ComponentAddr, ComponentInstanceAddr, ObjectAddr, ProviderConfigAddr};
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Path, Value};
use stackwire_hooks::Operation;

/// Variables or outputs by name. A value may hold unknowns and sensitive marks, never ephemeral ones.
pub type Values = BTreeMap<Arc<str>, Value>;

#[derive(Clone, Debug, Default)]
pub struct State {
    pub components: BTreeMap<ComponentInstanceAddr, ComponentState>,
    pub variables: Values,
    pub outputs: Values,
}

#[derive(Clone, Debug, Default)]
pub struct ComponentState {
    pub record: Option<ComponentRecord>,
    pub objects: BTreeMap<ObjectAddr, StoredObject>,
    pub pending_operations: Vec<PendingOperation>,
}

/// What is known of a component instance as a whole: enough to destroy it once its block is gone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ComponentRecord {
    pub outputs: Values,
    pub inputs: Values,
    pub dependencies: BTreeSet<ComponentAddr>,
    pub dependents: BTreeSet<ComponentAddr>,
}

/// An object as it was stored. Only its provider can say what the JSON means.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredObject {
    pub json: Bytes,
    pub sensitive_paths: Vec<Path>,
    pub identity: Option<StoredIdentity>,
    pub meta: ObjectMeta,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredIdentity {
    pub json: Bytes,
    pub version: u64,
}

/// An object in its provider's current schema.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// Wholly known and not null, with its sensitive marks.
    pub value: Value,
    /// The type that the schema implies, against which `value` is encoded.
    pub ty: Type,
    pub identity: Option<Identity>,
    pub meta: ObjectMeta,
}

/// A resource identity, which stays the same for the life of the object. It is encoded against its own type.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub value: Value,
    pub version: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ObjectMeta {
    pub provider: ProviderConfigAddr,
    pub schema_version: u64,
    /// Its create did not finish, so the next plan replaces it.
    pub tainted: bool,
    pub create_before_destroy: bool,
    /// Its block set `prevent_destroy` when it was last applied.
    pub prevent_destroy: bool,
    pub dependencies: super::Dependencies,
    pub private: Bytes,
}

/// Says that a provider was asked for a change whose result has not been recorded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PendingOperation {
    pub object: ObjectAddr,
    /// Tells apart an object's pending operations, so that a later create does not clear an interrupted one.
    pub id: u32,
    pub operation: Operation,
}

/// One change to the state. `None` removes the entry.
#[derive(Clone, Debug)]
pub enum StateChange {
    Object {
        component: ComponentInstanceAddr,
        addr: ObjectAddr,
        object: Option<Object>,
    },
    /// An object that no provider has seen, at a new address or with other dependencies.
    Stored {
        component: ComponentInstanceAddr,
        addr: ObjectAddr,
        object: StoredObject,
    },
    /// The entry is removed because its object has another address now.
    MovedAway {
        component: ComponentInstanceAddr,
        addr: ObjectAddr,
    },
    OperationStarted {
        component: ComponentInstanceAddr,
        pending: PendingOperation,
    },
    OperationCleared {
        component: ComponentInstanceAddr,
        pending: PendingOperation,
    },
    Component {
        addr: ComponentInstanceAddr,
        record: Option<ComponentRecord>,
    },
    Variable {
        name: Arc<str>,
        value: Option<Value>,
    },
    Output {
        name: Arc<str>,
        value: Option<Value>,
        /// The value depends on changes that are deferred, or has nulls in place of what is not known.
        is_preview: bool,
    },
}

/// The strings anywhere in these values, but for empty ones.
pub(crate) fn strings_in<'a>(values: impl IntoIterator<Item = &'a Value>) -> std::collections::HashSet<Arc<str>> {
    let mut strings = std::collections::HashSet::new();
    for value in values {
        value.walk(|_, part| {
            strings.extend(part.as_shared_str().filter(|text| !text.is_empty()).cloned());
            true
        });
    }
    strings
}
