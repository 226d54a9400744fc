//! Functions on maps and objects.

use std::collections::BTreeMap;

use super::call::AtArgument;
use super::lists::{require_ordered, strings_of};
use super::{Call, CallError, Function, Outcome, Param, define, string_list};
use crate::convert::convert;
use crate::limits::Budget;
use crate::types::Type;
use crate::value::Value;
use crate::value::text::Quoted;

pub(super) fn table() -> Vec<Function> {
    let mapping = || Param::any("map").allow_marked();
    let lists = || Type::map(Type::list(Type::String));
    let zipped = [Param::list("keys", Type::String), Param::any("values").allow_marked()];
    vec![
        define("keys", [mapping().allow_unknown()], Type::Dynamic, keys),
        Function::new("lookup", [mapping(), Param::string("key")], Type::Dynamic, lookup)
            .optional(Param::any("default").allow_all(), 1)
            .typed_by(lookup_type),
        define("merge", [], Type::Dynamic, merge).variadic(mapping().allow_null().allow_untyped()).typed_by(merge_type),
        define("transpose", [Param::new("values", lists()).wholly_known()], lists(), transpose),
        define("values", [mapping()], Type::Dynamic, values).typed_by(values_type),
        define("zipmap", zipped, Type::Dynamic, zipmap).typed_by(zipmap_type),
    ]
}

pub(super) fn require_mapping(args: &[Value], index: usize) -> Outcome<()> {
    let ty = args[index].ty();
    if ty.is_mapping() { Ok(()) } else { Err(CallError::wrong_type(index, "a map or an object", ty)) }
}

fn keys(call: &Call) -> Outcome {
    require_mapping(call.args, 0)?;
    let map = &call.args[0];
    let keys = match map.ty() {
        Type::Object(object) => Value::tuple(object.names().iter().cloned().map(Value::string)),
        _ if map.is_known() => string_list(map.keys().iter().cloned()),
        _ => Value::unknown(Type::list(Type::String)),
    };
    Ok(keys.with_marks(map.marks()))
}

fn values_type(args: &[Value]) -> Outcome<Type> {
    require_mapping(args, 0)?;
    let ty = args[0].ty();
    Ok(ty.element_type().cloned().map_or_else(|| Type::tuple(ty.children().iter().cloned()), Type::list))
}

fn values(call: &Call) -> Outcome {
    let map = &call.args[0];
    Ok(Value::assemble(call.return_type, None, map.elements().to_vec()).with_marks(map.marks()))
}

fn no_such_key(key: &str) -> CallError {
    CallError::at(1, format!("there is no key {}, and no default is given", Quoted(key)))
}

fn lookup_type(args: &[Value]) -> Outcome<Type> {
    require_mapping(args, 0)?;
    let ty = args[0].ty();
    let default = args.get(2);
    if let Some(element) = ty.element_type() {
        default.map(|default| convert(default, element)).transpose().at_argument(2)?;
        return Ok(element.clone());
    }
    let Some(key) = args[1].as_str() else { return Ok(Type::Dynamic) };
    ty.attribute(key).or(default.map(Value::ty)).cloned().ok_or_else(|| no_such_key(key))
}

fn lookup(call: &Call) -> Outcome {
    let map = &call.args[0];
    let key = call.str(1);
    let found = match map.get(key) {
        Some(found) => found.clone(),
        None if call.args.len() > 2 => call.as_result(2)?,
        None => return Err(no_such_key(key)),
    };
    Ok(found.with_marks(map.marks()))
}

fn merge_type(args: &[Value]) -> Outcome<Type> {
    for (index, arg) in args.iter().enumerate() {
        if arg.ty().is_dynamic() {
            return Ok(Type::Dynamic);
        }
        require_mapping(args, index)?;
    }
    if let Some(first) = args.first().filter(|first| args.iter().all(|arg| arg.ty() == first.ty())) {
        return Ok(first.ty().clone());
    }
    // The type is taken from the result itself, or cannot be known because the keys are unknown.
    if args.iter().all(Value::is_known) || args.iter().any(|arg| !arg.is_known() && arg.ty().is_collection()) {
        return Ok(Type::Dynamic);
    }
    let mut attributes = Vec::new();
    for arg in args.iter().filter(|arg| !arg.is_null()) {
        let names = arg.ty().as_object().map_or(arg.keys(), |object| object.names());
        attributes.extend(names.iter().cloned().zip(arg.ty().children().iter().cycle().cloned()));
    }
    Ok(Type::object(attributes))
}

fn merge(call: &Call) -> Outcome {
    let mut budget = Budget::default();
    for (index, arg) in call.args.iter().enumerate() {
        // Terraform lets an empty list pass once it has met an untyped null, and modules have come to rely on that.
        if !(arg.is_null() || (arg.is_container() && arg.is_empty())) {
            require_mapping(call.args, index)?;
        }
        budget.spend(arg.len(), 0)?;
    }
    let entries = call.args.iter().flat_map(Value::entries).map(|(key, item)| (key.clone(), item.clone()));
    let merged = match call.return_type.element_type() {
        Some(element) => Value::map(element.clone(), entries),
        None => Value::object(entries),
    };
    Ok(merged.with_marks(call.args.iter().map(Value::marks).collect()))
}

fn transpose(call: &Call) -> Outcome {
    let mut transposed = BTreeMap::<&str, Vec<_>>::new();
    for (key, list) in call.args[0].entries() {
        if list.is_null() {
            return Err(CallError::at(0, format!("the list under {} is null", Quoted(key))));
        }
        for text in strings_of(list, 0)? {
            transposed.entry(text).or_default().push(key.clone());
        }
    }
    Ok(Value::map(Type::list(Type::String), transposed.into_iter().map(|(key, texts)| (key, string_list(texts)))))
}

/// The keys, if they are known, having checked that there is one for each of `count` values.
fn zipmap_keys(keys: &Value, count: usize) -> Outcome<Option<Vec<&str>>> {
    if !keys.is_wholly_known() {
        return Ok(None);
    }
    if keys.len() != count {
        return Err(CallError::new(format!("there are {} keys, but {count} values", keys.len())));
    }
    strings_of(keys, 0).map(Some)
}

fn zipmap_type(args: &[Value]) -> Outcome<Type> {
    require_ordered(args, 1)?;
    Ok(match args[1].ty() {
        Type::List(element) => Type::Map(element.clone()),
        _ if args[1].is_known() => Type::Dynamic,
        tuple => zipmap_keys(&args[0], tuple.children().len())?
            .map_or(Type::Dynamic, |keys| Type::object(keys.into_iter().zip(tuple.children().iter().cloned()))),
    })
}

fn zipmap(call: &Call) -> Outcome {
    let values = &call.args[1];
    let entries =
        zipmap_keys(&call.args[0], values.len())?.map(|keys| keys.into_iter().zip(values.elements().to_vec()));
    let zipped = match (entries, values.ty().element_type()) {
        (None, _) => call.unknown(),
        (Some(entries), Some(element)) => Value::map(element.clone(), entries),
        (Some(entries), None) => Value::object(entries),
    };
    Ok(zipped.with_marks(values.marks()))
}
