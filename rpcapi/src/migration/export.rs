//! Writes one component instance as the state of a classic root module, in version 4 of its format.
//!
//! Invariant: every object is written as it is stored, or the export fails. No error or warning quotes a value.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;
use stackwire_addrs::{ComponentInstanceAddr, InstanceKey, ObjectAddr, Pattern, ResourceMode};
use stackwire_engine::{ComponentState, StoredObject};
use stackwire_hcl::codec::json;
use stackwire_hcl::value::{Step, Value};
use stackwire_hooks::Operation;
use stackwire_proto::terraform1::stacks::applied_change::RawChange;

use super::classic::FORMAT;
use super::quoted_list;
use crate::encoding::{StateError, StateReader};

/// The Terraform whose format this is.
const TERRAFORM_VERSION: &str = "1.15.5";

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("`{0}` is damaged: {1}")]
    Damaged(ObjectAddr, &'static str),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

/// A file's text, and what its user should know.
pub struct Exported {
    pub text: String,
    pub warnings: Vec<String>,
}

/// A component instance in a deployment's state.
pub struct StoredComponent {
    pub addr: ComponentInstanceAddr,
    pub(super) state: ComponentState,
}

impl StoredComponent {
    pub fn all_in(raw: Vec<RawChange>) -> Result<Vec<Self>, StateError> {
        let read = StateReader::read_all(raw.into_iter().filter_map(|entry| Some((entry.key, entry.value?))))?;
        let components = Arc::unwrap_or_clone(read.state).components;
        Ok(components.into_iter().map(|(addr, state)| StoredComponent { addr, state }).collect())
    }

    pub fn pattern(&self) -> Pattern {
        (&self.addr).into()
    }

    pub fn object_count(&self) -> usize {
        self.state.objects.len()
    }

    pub fn classic_state(&self, lineage: &str, serial: u64) -> Result<Exported, ExportError> {
        let mut warnings = self.interrupted_creates();
        let outputs = self.outputs(&mut warnings);
        let objects: Vec<_> = self.state.objects.iter().collect();
        let resources = objects.chunk_by(|(a, _), (b, _)| {
            (&a.instance.module, &a.instance.resource) == (&b.instance.module, &b.instance.resource)
        });
        let resources = resources.map(|objects| Resource::new(objects, &mut warnings)).collect::<Result<_, _>>()?;
        let file = File { version: FORMAT, terraform_version: TERRAFORM_VERSION, serial, lineage, outputs, resources };
        Ok(Exported { text: serde_json::to_string_pretty(&file)?, warnings })
    }

    /// Terraform's refresh settles an interrupted update or delete, as ours does.
    fn interrupted_creates(&self) -> Vec<String> {
        let creates = self.state.pending_operations.iter().filter(|pending| pending.operation == Operation::Create);
        let addresses: BTreeSet<_> = creates.map(|it| format!("{}.{}", self.addr, it.object.instance)).collect();
        let warning = |address| {
            format!(
                "The create of {address} was interrupted, and may have left an object that the export does not hold: \
                 see `stackwire state resolve`."
            )
        };
        addresses.into_iter().map(warning).collect()
    }

    fn outputs(&self, warnings: &mut Vec<String>) -> BTreeMap<&str, Output> {
        let (mut outputs, mut missing) = (BTreeMap::new(), Vec::new());
        // Terraform stores no output that is null.
        for (name, value) in self.state.record.iter().flat_map(|it| &it.outputs).filter(|(_, it)| !it.is_null()) {
            match Output::new(value) {
                Some(output) => drop(outputs.insert(&**name, output)),
                None => missing.push(name),
            }
        }
        if !missing.is_empty() {
            warnings.push(format!(
                "Terraform will plan to add the outputs that have no stored value: {}. An apply stores them.",
                quoted_list(missing)
            ));
        }
        outputs
    }
}

#[derive(Serialize)]
struct File<'a> {
    version: u64,
    terraform_version: &'a str,
    serial: u64,
    lineage: &'a str,
    outputs: BTreeMap<&'a str, Output>,
    resources: Vec<Resource<'a>>,
}

#[derive(Serialize)]
struct Output {
    value: Box<RawValue>,
    r#type: Box<RawValue>,
    #[serde(skip_serializing_if = "is_false")]
    sensitive: bool,
}

impl Output {
    fn new(value: &Value) -> Option<Self> {
        let (plain, marks) = value.unmark_deep();
        Some(Output {
            value: serde_json::from_slice(&json::encode(&plain, plain.ty()).ok()?).ok()?,
            r#type: serde_json::from_slice(&json::encode_type(plain.ty())).ok()?,
            sensitive: marks.is_sensitive(),
        })
    }
}

#[derive(Serialize)]
struct Resource<'a> {
    #[serde(skip_serializing_if = "String::is_empty")]
    module: String,
    mode: &'a str,
    r#type: &'a str,
    name: &'a str,
    provider: String,
    instances: Vec<Instance<'a>>,
}

impl<'a> Resource<'a> {
    /// From the objects of one block in one module instance. There is at least one.
    fn new(objects: &[(&'a ObjectAddr, &'a StoredObject)], warnings: &mut Vec<String>) -> Result<Self, ExportError> {
        let &(addr, first) = objects.iter().find(|(addr, _)| addr.deposed.is_none()).unwrap_or(&objects[0]);
        let (block, provider) = (&addr.instance.resource, &first.meta.provider);
        let mode = match block.mode {
            ResourceMode::Managed => "managed",
            ResourceMode::Data => "data",
            ResourceMode::Ephemeral => return Err(ExportError::Damaged(addr.clone(), "it is ephemeral")),
        };
        if let Some((other, object)) = objects.iter().find(|(_, object)| object.meta.provider != *provider) {
            warnings.push(format!(
                "A classic state has one provider configuration for a resource, so `{other}` gets `{provider}` in \
                 place of `{}`.",
                object.meta.provider
            ));
        }
        Ok(Resource {
            module: addr.instance.module.to_string(),
            mode,
            r#type: &block.type_name,
            name: &block.name,
            // A component's modules configure no providers, so every configuration is the root module's.
            provider: provider.to_string(),
            instances: objects.iter().map(|(addr, object)| Instance::new(addr, object)).collect::<Result<_, _>>()?,
        })
    }
}

#[derive(Serialize)]
struct Instance<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    index_key: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deposed: Option<String>,
    schema_version: u64,
    attributes: &'a RawValue,
    sensitive_attributes: Vec<Vec<serde_json::Value>>,
    identity_schema_version: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    identity: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "String::is_empty")]
    private: String,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    dependencies: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_false")]
    create_before_destroy: bool,
}

impl<'a> Instance<'a> {
    fn new(addr: &ObjectAddr, object: &'a StoredObject) -> Result<Self, ExportError> {
        let StoredObject { json, sensitive_paths, identity, meta } = object;
        let damaged = |problem| ExportError::Damaged(addr.clone(), problem);
        let index_key = match (&addr.instance.key, addr.instance.module.has_wildcard()) {
            (InstanceKey::Wildcard, _) | (_, true) => return Err(damaged("`[*]` is not the key of an instance")),
            (InstanceKey::None, _) => None,
            (InstanceKey::Int(index), _) => Some(json!(index)),
            (InstanceKey::Str(key), _) => Some(json!(**key)),
        };
        let attributes = serde_json::from_slice(json).ok().filter(|it: &&RawValue| it.get().starts_with('{'));
        let identity_json = identity.as_ref().map(|identity| serde_json::from_slice(&identity.json)).transpose();
        Ok(Instance {
            index_key,
            status: meta.tainted.then_some("tainted"),
            deposed: addr.deposed.map(|key| key.to_string()),
            schema_version: meta.schema_version,
            attributes: attributes.ok_or_else(|| damaged("its attributes are not a JSON object"))?,
            sensitive_attributes: sensitive_paths.iter().map(|it| it.steps().iter().map(step).collect()).collect(),
            identity_schema_version: identity.as_ref().map_or(0, |identity| identity.version),
            identity: identity_json.map_err(|_| damaged("its identity is not JSON"))?,
            private: STANDARD.encode(&meta.private),
            dependencies: meta.dependencies.list().iter().map(ToString::to_string).collect(),
            create_before_destroy: meta.create_before_destroy,
        })
    }
}

fn step(step: &Step) -> serde_json::Value {
    match step {
        Step::Attribute(name) => json!({ "type": "get_attr", "value": **name }),
        Step::Key(key) => json!({ "type": "index", "value": { "value": **key, "type": "string" } }),
        Step::Index(index) => json!({ "type": "index", "value": { "value": index, "type": "number" } }),
    }
}

fn is_false(flag: &bool) -> bool {
    !flag
}
