//! `terraform_remote_state`: the root outputs of a classic Terraform state file on this machine.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::value::RawValue;
use stackwire_common::text;
use stackwire_hcl::codec::json;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Step, Value};

use crate::ProviderDiagnostic;
use crate::object::coerce;
use crate::schema::{Attribute, Block, Docs, Schema};

pub(super) const NAME: &str = "terraform_remote_state";
const DEFAULT_FILE: &str = "terraform.tfstate";
const STATE_FORMAT: u64 = 4;

type Outcome<T> = Result<T, ProviderDiagnostic>;

pub(super) fn schema() -> Schema {
    let fields = [
        ("backend", Attribute::required(Type::String), "Where the state is kept. Only `local` is supported."),
        ("config", Attribute::optional(Type::Dynamic), "The backend's settings: `path` and `workspace_dir`."),
        ("defaults", Attribute::optional(Type::Dynamic), "Values for the outputs that the state lacks."),
        ("outputs", Attribute::computed(Type::Dynamic), "The state's root outputs, by name."),
        ("workspace", Attribute::optional(Type::String), "The workspace whose state to read."),
    ];
    Schema::new(Block::new(fields.map(|(name, attribute, description)| {
        let docs = Docs { description: description.to_owned(), is_markdown: true, deprecation: None };
        (name, Attribute { docs, ..attribute }.into())
    })))
}

fn argument(config: &Value, name: &str) -> Value {
    config.get(name).cloned().unwrap_or(Value::NULL)
}

fn refuse(argument: &str, summary: &str, detail: String) -> ProviderDiagnostic {
    ProviderDiagnostic::error(summary, detail).about(Step::attribute(argument).into())
}

/// Checks what is known of the configuration, and answers with the backend's settings.
pub(super) fn validate(config: &Value) -> Outcome<Value> {
    let backend = argument(config, "backend");
    let defaults = argument(config, "defaults");
    if !argument(config, "outputs").is_null() {
        return Err(refuse("outputs", "Read-only attribute", "`outputs` comes from the state.".to_owned()));
    }
    if !defaults.ty().is_mapping() && !defaults.ty().is_dynamic() {
        return Err(refuse(
            "defaults",
            "Invalid default values",
            "The defaults must be an object or a map.".to_owned(),
        ));
    }
    if !backend.is_known() {
        return Ok(Value::DYNAMIC);
    }
    if backend.as_str() != Some("local") {
        let detail = format!(
            "Stackwire reads only local state files, not the backend {backend}. \
             Save that state with `terraform state pull`, or pass its outputs in as variables."
        );
        return Err(refuse("backend", "Unsupported backend", detail));
    }
    let settings = Block::new(["path", "workspace_dir"].map(|name| (name, Attribute::optional(Type::String).into())));
    coerce(&settings, &argument(config, "config")).map_err(|error| {
        refuse(
            "config",
            "Invalid backend configuration",
            format!("These settings are not valid for the backend: {error}."),
        )
    })
}

pub(super) async fn read(config: &Value, work_dir: &Path) -> Outcome<Value> {
    let settings = validate(config)?;
    let setting = |name, default| PathBuf::from(settings.get(name).and_then(Value::as_str).unwrap_or(default));
    let file = match argument(config, "workspace").as_str() {
        None | Some("" | "default") => setting("path", DEFAULT_FILE),
        Some(workspace) => setting("workspace_dir", "terraform.tfstate.d").join(workspace).join(DEFAULT_FILE),
    };
    let unreadable =
        |problem| refuse("config", "Cannot read remote state", format!("The state in `{}` {problem}.", file.display()));
    let contents = tokio::fs::read(work_dir.join(&file)).await.map_err(|error| match error.kind() {
        ErrorKind::NotFound => unreadable("does not exist".to_owned()),
        _ => unreadable(format!("cannot be opened: {error}")),
    })?;
    let defaults = argument(config, "defaults");
    let defaults = defaults.entries().map(|(name, value)| (name.to_string(), value.clone()));
    Ok(config.with_attribute("outputs", Value::object(defaults.chain(outputs(&contents).map_err(unreadable)?))))
}

/// Errors never quote the file, which is full of secrets.
fn outputs(contents: &[u8]) -> Result<Vec<(String, Value)>, String> {
    #[derive(Deserialize)]
    struct State {
        version: u64,
        #[serde(default)]
        outputs: BTreeMap<String, Output>,
    }
    #[derive(Deserialize)]
    struct Output {
        value: Box<RawValue>,
        r#type: Box<RawValue>,
    }

    let text = text::decode(contents).map_err(|error| format!("cannot be read: {error}"))?;
    let state: State = serde_json::from_str(&text)
        .map_err(|error| format!("is not a Terraform state (line {}, column {})", error.line(), error.column()))?;
    if state.version != STATE_FORMAT {
        return Err(format!("has format {}, and only format {STATE_FORMAT} can be read", state.version));
    }
    let decode = |(name, output): (String, Output)| {
        let ty = json::decode_type(output.r#type.get().as_bytes());
        match ty.and_then(|ty| json::decode(output.value.get().as_bytes(), &ty)) {
            Ok(value) => Ok((name, value)),
            Err(_) => Err(format!("has an output `{name}` that does not fit its type")),
        }
    };
    state.outputs.into_iter().map(decode).collect()
}
