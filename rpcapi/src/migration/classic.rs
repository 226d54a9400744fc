//! Reads the state file of a classic root module, in version 4 of its format.
//!
//! Invariant: no error quotes a value, since the file is full of secrets.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::error::Category;
use serde_json::value::RawValue;
use stackwire_addrs::{self as addrs, InstanceKey, ObjectAddr, ProviderAddr, ProviderConfigAddr, ResourceMode};
use stackwire_common::text;
use stackwire_engine::{ObjectMeta, StoredIdentity, StoredObject, Values};
use stackwire_hcl::codec::json;
use stackwire_hcl::value::{Marks, Path, Step};

pub(super) const FORMAT: u64 = 4;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ClassicError(String);

#[derive(Debug, Default)]
pub struct ClassicState {
    /// Tells the workspace from any other. Empty if the file has none.
    pub lineage: String,
    pub objects: BTreeMap<ObjectAddr, StoredObject>,
    pub outputs: Values,
}

impl ClassicState {
    /// What the file is called in a root module's folder.
    pub const FILE: &str = "terraform.tfstate";

    pub fn read(bytes: &[u8]) -> Result<Self, ClassicError> {
        Self::try_read(bytes).map_err(ClassicError)
    }

    fn try_read(bytes: &[u8]) -> Result<Self, String> {
        let text = text::decode(bytes).map_err(|error| error.to_string())?;
        let bytes = text.as_bytes();
        match parse(bytes)? {
            Header { encrypted_data: Some(_), .. } => {
                return Err("it is encrypted; `tofu state pull` writes it in the clear".to_owned());
            }
            Header { version: Some(FORMAT), .. } => {}
            Header { version: Some(other), .. } => {
                return Err(format!("it has format {other}, and only format {FORMAT} can be read"));
            }
            Header { version: None, .. } => return Err("it is not a Terraform state: it has no `version`".to_owned()),
        }
        let File { lineage, resources, outputs } = parse(bytes)?;
        let mut state = ClassicState::default();
        for resource in resources.into_iter().flatten() {
            state.add(resource)?;
        }
        // A plan works out every output again, so one that cannot be read is no loss.
        let outputs = outputs.into_iter().flatten().filter_map(|(name, output)| {
            let ty = json::decode_type(output.r#type?.get().as_bytes()).ok()?;
            let value = json::decode(output.value?.get().as_bytes(), &ty).ok()?;
            Some((name.into(), if output.sensitive { value.with_marks(Marks::SENSITIVE) } else { value }))
        });
        Ok(ClassicState { lineage: lineage.unwrap_or_default(), outputs: outputs.collect(), ..state })
    }

    fn add(&mut self, resource: Resource) -> Result<(), String> {
        let mode = match resource.mode {
            Mode::Managed => ResourceMode::Managed,
            Mode::Data => ResourceMode::Data,
        };
        let block = addrs::Resource::new(mode, &*resource.r#type, &*resource.name);
        let module: addrs::ModuleInstance = resource.module.parse().map_err(|problem| format!("{problem}"))?;
        let provider = provider_in(&resource.provider, &resource.r#type);
        for instance in resource.instances.into_iter().flatten() {
            let key = match &instance.index_key {
                None => InstanceKey::None,
                Some(Key::Int(index)) => InstanceKey::Int((*index).into()),
                Some(Key::Text(name)) => name.as_str().into(),
            };
            let deposed = if instance.deposed.is_empty() { Ok(None) } else { instance.deposed.parse().map(Some) };
            let deposed = deposed.map_err(|problem| format!("{problem}"))?;
            let addr = ObjectAddr { instance: block.instance(module.clone(), key), deposed };
            let object = instance.into_object(&provider).map_err(|problem| format!("`{addr}` {problem}"))?;
            if self.objects.insert(addr.clone(), object).is_some() {
                return Err(format!("it holds `{addr}` twice"));
            }
        }
        Ok(())
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    serde_json::from_slice(bytes).map_err(|error| {
        let problem = match error.classify() {
            Category::Eof if bytes.trim_ascii().is_empty() => return "it is empty".to_owned(),
            Category::Eof => "it is cut off",
            Category::Data => "it does not have the form of a Terraform state",
            Category::Syntax | Category::Io => "it is not JSON",
        };
        format!("{problem} (line {}, column {})", error.line(), error.column())
    })
}

/// The stack decides which configuration an object gets, so the module and the alias around the address do not matter.
/// Before Terraform 0.13 there was no address, and a provider went by the start of a type's name.
fn provider_in(config: &str, type_name: &str) -> ProviderAddr {
    let written = config.split_once("provider[\"").and_then(|(_, rest)| rest.split('"').next()?.parse().ok());
    written.unwrap_or_else(|| ProviderAddr::implied(type_name.split('_').next().unwrap_or(type_name)))
}

#[derive(Deserialize)]
struct Header {
    version: Option<u64>,
    encrypted_data: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct File {
    lineage: Option<String>,
    resources: Option<Vec<Resource>>,
    outputs: Option<BTreeMap<String, Output>>,
}

#[derive(Deserialize)]
struct Output {
    value: Option<Box<RawValue>>,
    r#type: Option<Box<RawValue>>,
    #[serde(default)]
    sensitive: bool,
}

#[derive(Deserialize)]
struct Resource {
    #[serde(default)]
    module: String,
    mode: Mode,
    r#type: String,
    name: String,
    provider: String,
    instances: Option<Vec<Instance>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Managed,
    Data,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Key {
    Int(u32),
    Text(String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Instance {
    index_key: Option<Key>,
    status: String,
    deposed: String,
    schema_version: u64,
    attributes: Option<Box<RawValue>>,
    sensitive_attributes: Option<Vec<Vec<PathStep>>>,
    identity_schema_version: u64,
    identity: Option<Box<RawValue>>,
    private: String,
    dependencies: Option<Vec<String>>,
    create_before_destroy: bool,
}

#[derive(Deserialize)]
struct PathStep {
    r#type: String,
    value: serde_json::Value,
}

impl Instance {
    fn into_object(self, provider: &ProviderAddr) -> Result<StoredObject, String> {
        let tainted = match &*self.status {
            "" => false,
            "tainted" => true,
            _ => return Err("has a status that is not known".to_owned()),
        };
        let attributes = self.attributes.filter(|attributes| attributes.get().starts_with('{'));
        let attributes = attributes.ok_or("has no `attributes`; `terraform apply -refresh-only` stores them")?;
        let dependencies = self.dependencies.iter().flatten().map(|addr| addr.parse());
        let dependencies: Result<stackwire_engine::Dependencies, _> = dependencies.collect();
        let paths = self.sensitive_attributes.iter().flatten();
        let version = self.identity_schema_version;
        Ok(StoredObject {
            json: compact(&attributes),
            // A path that ends early covers more than it did, never less.
            sensitive_paths: paths.map(|steps| steps.iter().map_while(PathStep::read).collect::<Path>()).collect(),
            identity: self.identity.map(|identity| StoredIdentity { json: compact(&identity), version }),
            meta: ObjectMeta {
                provider: ProviderConfigAddr { provider: provider.clone(), alias: None },
                schema_version: self.schema_version,
                tainted,
                prevent_destroy: false,
                create_before_destroy: self.create_before_destroy,
                dependencies: dependencies.map_err(|problem| format!("has a damaged dependency: {problem}"))?,
                private: STANDARD.decode(&self.private).map_err(|_| "has private data that is not Base64")?.into(),
            },
        })
    }
}

impl PathStep {
    fn read(&self) -> Option<Step> {
        match (&*self.r#type, &self.value["value"]) {
            ("get_attr", _) => self.value.as_str().map(Step::attribute),
            ("index", serde_json::Value::String(key)) => Some(Step::key(key.as_str())),
            ("index", index) => index.as_i64().map(Step::Index),
            _ => None,
        }
    }
}

/// Drops the indentation. Parsing and printing would round long numbers.
fn compact(json: &RawValue) -> Bytes {
    let mut is_quoted = false;
    let mut is_escaped = false;
    let is_kept = |byte: &u8| {
        is_quoted ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        is_quoted || !byte.is_ascii_whitespace()
    };
    json.get().bytes().filter(is_kept).collect()
}
