//! Functions that ask something of a collection, or pick one value among several.

use super::lists::{require_ordered, require_sequence};
use super::{Call, CallError, Function, Outcome, Param, define};
use crate::convert::unify;
use crate::types::Type;
use crate::value::{Bound, Refinements, Value, text};

pub(super) fn table() -> Vec<Function> {
    let flags = || [Param::list("list", Type::Bool)];
    let candidate = || Param::any("value").allow_null().allow_unknown().allow_untyped();
    let measured = Param::any("value").allow_unknown().allow_untyped().allow_marked();
    vec![
        define("alltrue", flags(), Type::Bool, alltrue),
        define("anytrue", flags(), Type::Bool, anytrue),
        define("coalesce", [candidate()], Type::Dynamic, coalesce).variadic(candidate()).typed_by(coalesce_type),
        define("coalescelist", [candidate()], Type::Dynamic, coalescelist)
            .variadic(candidate())
            .typed_by(coalescelist_type),
        define(
            "contains",
            [Param::any("list"), Param::any("value").allow_null().allow_untyped()],
            Type::Bool,
            contains,
        ),
        Function::new("element", [Param::any("list").allow_marked(), Param::number("index")], Type::Dynamic, element)
            .typed_by(element_type),
        define("index", [Param::any("list"), Param::any("value")], Type::Number, index),
        define("length", [measured], Type::Number, length),
        Function::new("one", [Param::any("list")], Type::Dynamic, one).typed_by(one_type),
    ]
}

fn alltrue(call: &Call) -> Outcome {
    Ok(match call.args[0].elements().iter().find(|flag| flag.as_bool() != Some(true)) {
        Some(flag) if !flag.is_known() => call.unknown(),
        other => Value::bool(other.is_none()),
    })
}

fn anytrue(call: &Call) -> Outcome {
    let flags = &call.args[0];
    let found = flags.elements().iter().any(|flag| flag.as_bool() == Some(true));
    Ok(if found || flags.is_wholly_known() { Value::bool(found) } else { call.unknown() })
}

fn coalesce_type(args: &[Value]) -> Outcome<Type> {
    unify(args.iter().map(Value::ty))
        .ok_or_else(|| CallError::new("all arguments must have the same type").safe_to_show())
}

fn coalesce(call: &Call) -> Outcome {
    for index in 0..call.args.len() {
        let candidate = call.as_result(index)?;
        if !candidate.is_known() {
            return Ok(call.unknown());
        }
        if !candidate.is_null() && candidate.as_str() != Some("") {
            return Ok(candidate);
        }
    }
    Err(CallError::new("every argument is null or an empty string").safe_to_show())
}

fn coalescelist_type(args: &[Value]) -> Outcome<Type> {
    (0..args.len()).take_while(|index| args[*index].is_known()).try_for_each(|index| require_ordered(args, index))?;
    Ok(Type::Dynamic)
}

fn coalescelist(call: &Call) -> Outcome {
    match call.args.iter().find(|list| !list.is_known() || !list.is_empty()) {
        Some(list) if list.is_known() => Ok(list.clone()),
        Some(_) => Ok(call.unknown()),
        None => Err(CallError::new("every argument is null or empty").safe_to_show()),
    }
}

fn contains(call: &Call) -> Outcome {
    require_sequence(call.args, 0)?;
    let haystack = &call.args[0];
    let needle = &call.args[1];
    let items = haystack.elements();
    // A set of strings is sorted, which keeps a search in a loop from being quadratic.
    if let (Type::Set(element), Some(text)) = (haystack.ty(), needle.as_str())
        && **element == Type::String
        && haystack.is_wholly_known()
    {
        let at = items.partition_point(|item| item.as_str().is_some_and(|item| item < text));
        return Ok(Value::bool(items.get(at) == Some(needle)));
    }
    if let Some(found) = call.context.environment.memo.position(haystack, needle) {
        return Ok(Value::bool(found.is_some()));
    }
    let mut is_certain = true;
    for item in items {
        match item.known_equals(needle) {
            Some(true) => return Ok(Value::bool(true)),
            answer => is_certain &= answer.is_some(),
        }
    }
    Ok(if is_certain { Value::bool(false) } else { call.unknown() })
}

fn wrapped_position(index: &Value, length: usize) -> Outcome<usize> {
    let index = index.as_i64().ok_or_else(|| CallError::at(1, "the index must be a whole number").safe_to_show())?;
    let position = index.checked_rem_euclid(length as i64);
    position.map(|position| position as usize).ok_or_else(|| CallError::at(0, "the list is empty").safe_to_show())
}

fn element_type(args: &[Value]) -> Outcome<Type> {
    require_ordered(args, 0)?;
    Ok(match args[0].ty() {
        Type::Tuple(types) if args[1].is_known() => types[wrapped_position(&args[1], types.len())?].clone(),
        other => other.element_type().cloned().unwrap_or(Type::Dynamic),
    })
}

fn element(call: &Call) -> Outcome {
    let list = &call.args[0];
    Ok(list.elements()[wrapped_position(&call.args[1], list.len())?].clone().with_marks(list.marks()))
}

fn index(call: &Call) -> Outcome {
    require_ordered(call.args, 0)?;
    let mut answers = call.args[0].elements().iter().map(|item| item.known_equals(&call.args[1])).enumerate();
    let found = match call.context.environment.memo.position(&call.args[0], &call.args[1]) {
        Some(found) => found.map(|position| (position, Some(true))),
        None => answers.find(|(_, answer)| *answer != Some(false)),
    };
    match found {
        Some((position, Some(_))) => Ok(position.into()),
        Some((_, None)) => Ok(call.unknown()),
        None => Err(CallError::at(1, "the list has no such element").safe_to_show()),
    }
}

fn length(call: &Call) -> Outcome {
    let value = &call.args[0];
    let count = |text: &str| text::graphemes(text).count();
    let length = match (value.ty(), value.as_str()) {
        (_, Some(text)) => count(text).into(),
        (Type::String, None) => {
            let min = Some(Bound::inclusive(count(&value.refinements().prefix)));
            Value::refined(Type::Number, Refinements { min, ..Refinements::not_null() })
        }
        (Type::Dynamic, _) => call.unknown(),
        (ty @ (Type::Number | Type::Bool), _) => return Err(CallError::wrong_type(0, "a string or a collection", ty)),
        _ => value.length(),
    };
    Ok(length.with_marks(value.marks()))
}

fn more_than_one() -> CallError {
    CallError::at(0, "there must be no more than one element").safe_to_show()
}

fn one_type(args: &[Value]) -> Outcome<Type> {
    require_sequence(args, 0)?;
    match args[0].ty().children() {
        [] => Ok(Type::Dynamic),
        [only] => Ok(only.clone()),
        _ => Err(more_than_one()),
    }
}

fn one(call: &Call) -> Outcome {
    match call.args[0].elements() {
        [] => Ok(Value::null(call.return_type.clone())),
        [only] => Ok(only.clone()),
        _ if call.args[0].has_known_length() => Err(more_than_one()),
        _ => Ok(call.unknown()),
    }
}
