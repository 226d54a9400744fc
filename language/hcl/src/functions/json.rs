//! `jsonencode` and `jsondecode`.

use super::call::AtArgument;
use super::{Call, CallError, Function, Outcome, Param, define};
use crate::codec::json;
use crate::types::Type;
use crate::value::{Refinements, Value};

pub(super) fn table() -> Vec<Function> {
    let value = Param::any("value").allow_null().allow_unknown().allow_untyped();
    vec![
        define("jsonencode", [value], Type::String, jsonencode),
        Function::new("jsondecode", [Param::string("str")], Type::Dynamic, |call| {
            json::decode_implied_leniently(call.str(0).as_bytes()).at_argument(0)
        })
        .typed_by(type_from_prefix),
    ]
}

pub(super) fn to_json(value: &Value) -> Outcome<String> {
    String::from_utf8(json::encode(value, value.ty())?).map_err(CallError::new)
}

fn jsonencode(call: &Call) -> Outcome {
    let value = &call.args[0];
    if value.is_wholly_known() {
        return to_json(value).map(Value::from);
    }
    let prefix = match value.ty() {
        _ if !value.is_definitely_not_null() => "",
        Type::String => "\"",
        ty if ty.is_mapping() => "{",
        ty if ty.is_sequence() => "[",
        _ => "",
    };
    Ok(Value::refined(Type::String, Refinements { prefix: prefix.to_owned(), ..Refinements::not_null() }))
}

/// The first character of an unknown text may already settle its type, or show that it is not JSON.
fn type_from_prefix(args: &[Value]) -> Outcome<Type> {
    match args[0].refinements().prefix.trim_start().chars().next() {
        None | Some('{' | '[' | 'n') => Ok(Type::Dynamic),
        Some('"') => Ok(Type::String),
        Some('t' | 'f') => Ok(Type::Bool),
        Some('-' | '.' | '0'..='9') => Ok(Type::Number),
        Some(other) => Err(CallError::at(0, format!("JSON cannot begin with {other:?}"))),
    }
}
