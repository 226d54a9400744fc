//! What the provider decides about an object's attributes, in a plan and when it is applied.

use bytes::Bytes;
use serde_json::Value as Json;
use stackwire_hcl::codec::json;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Step, Value};
use stackwire_providers::object::normalize_blocks;
use stackwire_providers::schema::Block;
use stackwire_providers::{Object, Planned, Stored};

use crate::schema::{LEGACY, OBJECT};

/// A string attribute, if it is known and not null.
pub(crate) fn text<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object.get(name)?.as_str()
}

pub(crate) fn name_of(object: &Value) -> &str {
    text(object, "name").unwrap_or_default()
}

/// An object with the private data and the identity that go with its id.
pub(crate) fn with_extras(type_name: &str, value: Value) -> Object {
    let id = text(&value, "id");
    let private = id.map_or_else(Bytes::new, |id| format!("private of {id}").into());
    let identity = if type_name == OBJECT { id.map(|id| Value::object([("id", Value::string(id))])) } else { None };
    Object { value, private, identity }
}

pub(crate) fn to_json(block: &Block, value: &Value) -> Result<Json, String> {
    let encoded = json::encode(value, block.implied_type()).map_err(|error| error.to_string())?;
    serde_json::from_slice(&encoded).map_err(|error| error.to_string())
}

/// An object of this block, with those attributes of the JSON that it has.
pub(crate) fn from_json(block: &Block, json: &[u8]) -> Result<Value, String> {
    let value = Stored { version: 0, json }.decode(0, block.implied_type()).map_err(|error| error.detail)?;
    Ok(normalize_blocks(block, &value))
}

/// The object with an attribute replaced, if it has that attribute and `applies` holds for its value.
fn fill(object: Value, name: &str, applies: fn(&Value) -> bool, with: impl FnOnce(&Value) -> Value) -> Value {
    match object.get(name).filter(|part| applies(part)) {
        Some(part) => object.with_attribute(name, with(part)),
        None => object,
    }
}

fn always(_: &Value) -> bool {
    true
}

fn is_unknown(value: &Value) -> bool {
    !value.is_known()
}

fn unknown(like: &Value) -> Value {
    Value::unknown(like.ty().clone())
}

pub(crate) fn plan(type_name: &str, prior: &Object, proposed: &Value) -> Planned {
    let mut planned = fill(proposed.clone(), "password", always, |_| Value::null(Type::String));
    planned = fill(planned, "size", Value::is_null, |_| Value::int(1));
    planned = fill(planned, "spec", always, |spec| fill(spec.clone(), "cpu", Value::is_null, unknown));
    planned = fill(planned, "rule", always, |rules| {
        rules.map_elements(|it| fill(it.clone(), "ref", Value::is_null, unknown))
    });
    if type_name == LEGACY {
        planned = fill(planned, "value", Value::is_known, |it| it.as_str().unwrap_or_default().to_lowercase().into());
    }
    if planned != prior.value {
        planned = fill(planned, "revision", always, unknown);
    }
    if prior.value.is_null() {
        planned = fill(fill(planned, "id", always, unknown), "region", always, unknown);
    }
    let changes = |name: &&str| planned.get(name).zip(prior.value.get(name)).is_some_and(|(new, old)| new != old);
    Planned {
        requires_replace: ["name", "zone"].into_iter().filter(changes).map(|it| Step::attribute(it).into()).collect(),
        object: Object { private: prior.private.clone(), ..with_extras(type_name, planned) },
        legacy_type_system: type_name == LEGACY,
    }
}

/// The planned object with its unknowns decided.
pub(crate) fn complete(planned: &Value, prior: &Value, id: &str, region: &Value) -> Value {
    let revision = prior.get("revision").and_then(Value::as_i64).unwrap_or(0) + 1;
    let complete_rule = |rule: &Value| {
        fill(rule.clone(), "ref", is_unknown, |_| format!("rule-{}", rule.get("port").unwrap_or(&Value::NULL)).into())
    };
    let mut object = fill(planned.clone(), "id", always, |_| id.into());
    object = fill(object, "revision", is_unknown, |_| revision.into());
    object = fill(object, "region", is_unknown, |_| region.clone());
    object = fill(object, "spec", always, |spec| fill(spec.clone(), "cpu", is_unknown, |_| Value::int(2)));
    fill(object, "rule", always, |rules| rules.map_elements(complete_rule))
}
