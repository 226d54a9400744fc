//! Carries out a conversion that the types allow.

use super::check::{element_target, missing_attribute};
use super::{convert, unify, unify_values};
use crate::number::Number;
use crate::types::{ObjectType, Type};
use crate::value::{Kind, Path, PathError, Refinements, Step, Value, check_uniform};

pub(super) fn convert_checked(value: &Value, wanted: &Type) -> Result<Value, PathError> {
    if value.ty().conforms_to(wanted) {
        return Ok(value.clone());
    }
    let converted = match (value.kind(), wanted) {
        (Kind::Null, _) => Ok(Value::null(resolve_dynamic(value.ty(), wanted))),
        (Kind::Unknown, _) => Ok(convert_unknown(value, resolve_dynamic(value.ty(), wanted))),
        (Kind::Bool(flag), _) => Ok(Value::string(flag.to_string())),
        (Kind::Number(number), _) => Ok(Value::string(number.to_string())),
        (Kind::String(text), Type::Bool) => parse_bool(text),
        (Kind::String(text), _) => Number::parse(text).map(Value::number).map_err(PathError::from),
        (_, Type::Object(object)) => to_object(value, object).map(|items| Value::assemble(wanted, None, items)),
        (_, Type::Tuple(types)) => convert_each(value, |at| &types[at]).map(|all| Value::assemble(wanted, None, all)),
        _ => to_collection(value, wanted),
    };
    converted.map(|converted| converted.with_marks(value.marks())).map_err(|error| hide_marked_path(error, value))
}

/// Drops the part of the path that lies inside a marked value, whose keys are as secret as its elements.
pub(super) fn hide_marked_path(error: PathError, value: &Value) -> PathError {
    if value.marks().is_empty() { error } else { PathError { path: Path::new(), ..error } }
}

fn parse_bool(text: &str) -> Result<Value, PathError> {
    match text {
        "true" | "1" => Ok(Value::bool(true)),
        "false" | "0" => Ok(Value::bool(false)),
        _ => Err(PathError::new("a bool is required: \"true\" or \"false\", in lower case")),
    }
}

fn convert_each<'a>(container: &Value, wanted: impl Fn(usize) -> &'a Type) -> Result<Vec<Value>, PathError> {
    let mut items = Vec::with_capacity(container.len());
    for (at, element) in container.elements().iter().enumerate() {
        items.push(convert_checked(element, wanted(at)).map_err(|error| error.inside(container.step_to(at)))?);
    }
    Ok(items)
}

fn to_object(value: &Value, wanted: &ObjectType) -> Result<Vec<Value>, PathError> {
    // The type check skips optional attributes of a map, so the element is checked here, once it is present.
    let convert = if value.ty().is_collection() { convert } else { convert_checked };
    let mut items = Vec::with_capacity(wanted.len());
    for (position, (name, ty)) in wanted.iter().enumerate() {
        items.push(match value.get(name) {
            Some(item) => convert(item, ty).map_err(|error| error.inside(Step::Attribute(name.clone())))?,
            None if wanted.is_optional_at(position) => Value::null(ty.clone()),
            None => return Err(missing_attribute(name)),
        });
    }
    Ok(items)
}

fn to_collection(value: &Value, wanted: &Type) -> Result<Value, PathError> {
    let given = value.ty();
    if given.is_set() && !wanted.is_set() && !value.has_known_length() {
        // Neither the length nor the order is known yet.
        return Ok(Value::unknown(resolve_dynamic(given, wanted)));
    }
    let element = match (given.element_type(), wanted.element_type()) {
        (Some(element), Some(Type::Dynamic)) | (Some(_), Some(element)) => element.clone(),
        _ => element_target(given, wanted)?,
    };
    let mut items = convert_each(value, |_| &element)?;
    // Where the constraint says `any`, the converted elements may still differ in type.
    let settles_open_types = match wanted {
        Type::List(_) => !given.is_collection(),
        Type::Map(_) => element.is_collection() || element.is_mapping(),
        _ => false,
    };
    if element.has_dynamic() {
        if settles_open_types {
            items = unify_values(items)?;
        }
        check_uniform(&items)?;
    }
    Ok(Value::assemble(&wanted.with_element_type(element), value.shared_keys().cloned(), items))
}

fn convert_unknown(value: &Value, ty: Type) -> Value {
    let (least, max_length) = value.length_bounds();
    let min_length = if ty.is_set() { least.min(1) } else { least };
    let not_null = value.is_definitely_not_null();
    Value::refined(ty, Refinements { not_null, min_length, max_length, ..Refinements::default() })
}

/// `wanted`, with the types that it leaves open taken from `given`.
fn resolve_dynamic(given: &Type, wanted: &Type) -> Type {
    if given.is_dynamic() || !wanted.has_dynamic() {
        return wanted.clone();
    }
    if wanted.is_dynamic() {
        return given.clone();
    }
    wanted.map_children(|position, child| {
        let counterpart = match wanted {
            _ if given.is_collection() => given.element_type().cloned(),
            Type::Object(object) => given.attribute(&object.names()[position]).cloned(),
            Type::Tuple(_) => given.children().get(position).cloned(),
            _ => unify(given.children()),
        };
        resolve_dynamic(&counterpart.unwrap_or(Type::Dynamic), child)
    })
}
