//! Shows stored values as JSON.
//!
//! Invariant: a sensitive path that cannot be followed to its end hides the value where it stops.

use std::sync::Arc;

use stackwire_engine::StoredObject;
use stackwire_hcl::codec::json;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Marks, Path, Value};
use stackwire_proto::data::mask::Masking;
use stackwire_proto::v1;

use super::Error;
use crate::encoding::values::describe_path;
use crate::secrets::{Secrets, SensitiveAttributes, Wanted, text_of};

/// Sensitive values are shown only without `secrets`.
pub(super) fn describe(value: &Value, secrets: Option<&Secrets>, has_schema_keys: bool) -> Result<v1::Value, Error> {
    let paths = value.marked_paths(Marks::SENSITIVE);
    let hide = |_: &Path, part: Value| if part.marks().is_sensitive() { Value::null(part.ty().clone()) } else { part };
    let shown = if secrets.is_none() || paths.is_empty() { value.clone() } else { value.transform(hide) };
    let shown = shown.unmark_deep().0.unknown_as_null();
    let mut sensitive: Vec<_> = paths.iter().map(describe_path).collect();
    let masked = secrets.filter(|secrets| secrets.has_any(Wanted::default())).and_then(|secrets| {
        let find = |text: &str| secrets.find(text, Wanted::default());
        let mut masking = Masking::new(&find);
        let masked = with_placeholders(&shown, has_schema_keys, &mut masking);
        masking.paths(&mut sensitive, has_schema_keys);
        masked
    });
    let (masked, shown) = (masked.is_some(), masked.unwrap_or(shown));
    let json = json::encode(&shown, shown.ty()).map_err(Error::DamagedValue)?;
    Ok(v1::Value { json: String::from_utf8_lossy(&json).into_owned(), sensitive, masked })
}

/// Absent if the value holds no secret.
fn with_placeholders(value: &Value, has_schema_keys: bool, masking: &mut Masking<'_>) -> Option<Value> {
    if !value.is_container() {
        return masking.text(&text_of(value)?).map(Value::string);
    }
    let keys: Vec<_> = value.keys().iter().map(|key| if has_schema_keys { None } else { masking.text(key) }).collect();
    let members: Vec<_> = value.elements().iter().map(|member| with_placeholders(member, false, masking)).collect();
    if keys.iter().all(Option::is_none) && members.iter().all(Option::is_none) {
        return None;
    }
    let members = members.into_iter().zip(value.elements()).map(|(masked, member)| masked.unwrap_or(member.clone()));
    let keys = keys.into_iter().zip(value.keys()).map(|(masked, key)| masked.map_or(key.clone(), Arc::from));
    Some(if value.ty().is_mapping() { Value::object(keys.zip(members)) } else { Value::tuple(members) })
}

/// An object's attributes with their sensitive marks, also at `patterns`, as far as they can be read without a schema.
pub(super) fn of_object(object: &StoredObject, patterns: &[&str]) -> Result<Value, Error> {
    let stored = json::decode_implied(&object.json).map_err(Error::DamagedValue)?;
    let value = Value::object(stored.entries().map(|(name, attribute)| (name.clone(), without_type(attribute))));
    let mut paths = SensitiveAttributes::paths(patterns, &value);
    paths.extend(object.sensitive_paths.iter().filter_map(|path| follow(&value, path)));
    Ok(value.mark_paths(&paths, Marks::SENSITIVE))
}

/// An attribute that may be of any type is stored as an object of its `type` and its `value`.
fn without_type(attribute: &Value) -> Value {
    let is_pair = attribute.keys().iter().map(|key| &**key).eq(["type", "value"]);
    if is_pair
        && let Ok(encoded) = json::encode(attribute, attribute.ty())
        && let Ok(typed) = json::decode(&encoded, &Type::Dynamic)
    {
        return typed;
    }
    attribute.clone()
}

/// As much of a path as can be followed, in the value's own steps. Nothing if it leads to a null.
fn follow(mut value: &Value, path: &Path) -> Option<Path> {
    let mut followed = Path::new();
    for step in path.steps() {
        let Some(position) = value.position_of(step) else { break };
        followed.push(value.step_to(position));
        value = value.element(position)?;
    }
    if value.is_null() { None } else { Some(followed) }
}
