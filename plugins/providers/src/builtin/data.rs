//! `terraform_data`: an object that exists only in state, and hands its `input` on as `output` once applied.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde::de::IgnoredAny;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Step, Value};

use crate::schema::{Attribute, Block, IdentitySchema, Schema};
use crate::{ImportTarget, MoveRequest, Object, Planned, ProviderDiagnostic, Stored};

pub(super) const NAME: &str = "terraform_data";
const TRIGGERS: &str = "triggers_replace";

pub(super) static IDENTITY: LazyLock<IdentitySchema> = LazyLock::new(|| IdentitySchema {
    version: 0,
    block: Arc::new(Block::new([("id", Attribute::required(Type::String).into())])),
});

pub(super) static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let block = Block::new([
        ("id", Attribute::computed(Type::String).into()),
        ("input", Attribute::optional(Type::Dynamic).into()),
        ("output", Attribute::computed(Type::Dynamic).into()),
        (TRIGGERS, Attribute::optional(Type::Dynamic).into()),
    ]);
    Schema { identity: Some(IDENTITY.clone()), ..Schema::new(block) }
});

/// The attributes of one object.
struct Data<'a> {
    id: &'a Value,
    input: &'a Value,
    output: &'a Value,
    triggers: &'a Value,
}

impl<'a> Data<'a> {
    /// `None` for a null.
    fn of(object: &'a Value) -> Option<Self> {
        let [id, input, output, triggers] = object.elements() else { return None };
        Some(Self { id, input, output, triggers })
    }

    /// The object shares the type of `like` if it can, which spares an allocation.
    fn to_value(&self, like: &Value) -> Value {
        let mut parts = [self.id, self.input, self.output, self.triggers].into_iter();
        Value::object_of(like.ty(), |_, _| parts.next().map_or(Value::NULL, Value::clone))
    }
}

/// Terraform 1.16 adds a `store` block. Dropping one that is set would lose the value that it keeps.
pub(super) fn upgrade(stored: Stored) -> Result<Value, ProviderDiagnostic> {
    #[derive(Deserialize)]
    struct Later {
        store: Option<IgnoredAny>,
    }

    if memchr::memmem::find(stored.json, b"store").is_some()
        && let Ok(Later { store: Some(_) }) = serde_json::from_slice(stored.json)
    {
        let detail = format!("This `{NAME}` was stored with a `store` block, which Stackwire does not support.");
        return Err(ProviderDiagnostic::error("Unsupported `store` block", detail));
    }
    let value = stored.decode(SCHEMA.version, SCHEMA.block.implied_type())?;
    Ok(match Data::of(&value) {
        // One copy takes half the memory.
        Some(data) if data.input == data.output => Data { output: data.input, ..data }.to_value(&value),
        _ => value,
    })
}

pub(super) fn validate(config: &Value) -> Vec<ProviderDiagnostic> {
    let is_set = |name: &&str| config.get(name).is_some_and(|value| !value.is_null());
    let refuse = |name| {
        let detail = format!("`{name}` is computed by the provider, so it cannot be set.");
        ProviderDiagnostic::error("Read-only attribute", detail).about(Step::attribute(name).into())
    };
    ["id", "output"].into_iter().filter(is_set).map(refuse).collect()
}

pub(super) fn plan(prior: &Value, proposed: &Value) -> Planned {
    static NEW_ID: LazyLock<Value> = LazyLock::new(|| Value::unknown_not_null(Type::String));

    let planned = |value| Planned::new(Object::new(value));
    let Some(data) = Data::of(proposed) else { return planned(proposed.clone()) };
    let unknown_output = Value::unknown(data.input.ty().clone());
    let fresh = Data { id: &NEW_ID, output: if data.input.is_null() { data.input } else { &unknown_output }, ..data };
    match Data::of(prior) {
        None => planned(fresh.to_value(proposed)),
        Some(prior) if prior.triggers != data.triggers => {
            Planned { requires_replace: vec![Step::attribute(TRIGGERS).into()], ..planned(fresh.to_value(proposed)) }
        }
        Some(prior) if prior.input != data.input => {
            planned(Data { output: &unknown_output, ..data }.to_value(proposed))
        }
        Some(_) => planned(proposed.clone()),
    }
}

pub(super) fn apply(planned: &Value) -> Value {
    let Some(data) = Data::of(planned) else { return planned.clone() };
    let new_id = || Value::string(&*uuid::Uuid::new_v4().hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()));
    let id = if data.id.is_known() { data.id } else { &new_id() };
    Data { id, output: if data.output.is_known() { data.output } else { data.input }, ..data }.to_value(planned)
}

pub(super) fn import(target: ImportTarget) -> Value {
    let id = match target {
        ImportTarget::Id(id) => Value::string(id),
        ImportTarget::Identity(identity) => identity.get("id").cloned().unwrap_or(Value::null(Type::String)),
    };
    SCHEMA.block.empty_value().with_attribute("id", id)
}

/// Turns a `null_resource` into a `terraform_data`.
pub(super) fn move_from_null_resource(request: MoveRequest) -> Result<Value, ProviderDiagnostic> {
    let MoveRequest { source_provider, source_type_name, state, .. } = request;
    if !source_provider.ends_with("/hashicorp/null") || source_type_name != "null_resource" {
        let detail = format!(
            "Only a `null_resource` of hashicorp/null can become a `{NAME}`, not a `{source_type_name}` of {source_provider}."
        );
        return Err(ProviderDiagnostic::error("Unsupported move between types", detail));
    }
    let source =
        state.decode(state.version, &Type::object([("id", Type::String), ("triggers", Type::map(Type::String))]))?;
    // Triggers are nearly always written as an object, and any other type here would force a replacement.
    let triggers = source.get("triggers").filter(|triggers| !triggers.is_null()).map_or(Value::NULL, |triggers| {
        Value::object(triggers.entries().map(|(key, value)| (key.clone(), value.clone())))
    });
    Ok(import(ImportTarget::Identity(&source)).with_attribute(TRIGGERS, triggers))
}
