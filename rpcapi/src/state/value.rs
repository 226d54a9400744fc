//! Shows stored values as JSON.
//!
//! Invariant: a sensitive path that cannot be followed to its end hides the value where it stops.

use stackwire_engine::StoredObject;
use stackwire_hcl::codec::json;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{Marks, Path, Value};
use stackwire_proto::v1;

use super::Error;
use crate::encoding::values::describe_path;

pub(super) fn describe(value: &Value, show_sensitive: bool) -> Result<v1::Value, Error> {
    let sensitive = value.marked_paths(Marks::SENSITIVE);
    let hide = |_: &Path, part: Value| if part.marks().is_sensitive() { Value::null(part.ty().clone()) } else { part };
    let shown = if show_sensitive || sensitive.is_empty() { value.clone() } else { value.transform(hide) };
    let shown = shown.unmark_deep().0.unknown_as_null();
    let json = json::encode(&shown, shown.ty()).map_err(Error::DamagedValue)?;
    Ok(v1::Value {
        json: String::from_utf8_lossy(&json).into_owned(),
        sensitive: sensitive.iter().map(describe_path).collect(),
    })
}

/// An object's attributes with their sensitive marks, as far as they can be read without the provider's schema.
pub(super) fn of_object(object: &StoredObject) -> Result<Value, Error> {
    let stored = json::decode_implied(&object.json).map_err(Error::DamagedValue)?;
    let value = Value::object(stored.entries().map(|(name, attribute)| (name.clone(), without_type(attribute))));
    let paths: Vec<Path> = object.sensitive_paths.iter().filter_map(|path| follow(&value, path)).collect();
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
