//! Functions that make a list or a tuple out of others.

use std::collections::HashSet;

use super::{Call, CallError, Function, Outcome, Param, define, string_list};
use crate::convert::{convert, unify};
use crate::limits::Budget;
use crate::types::Type;
use crate::value::{Marks, Refinements, Value};

pub(super) fn table() -> Vec<Function> {
    let strings = || Type::list(Type::String);
    let sequence = || Param::any("list").allow_marked();
    let list = |name| Param::list(name, Type::Dynamic);
    let bounds = [sequence(), Param::number("start_index"), Param::number("end_index")];
    let matching = [list("values"), list("keys"), list("searchset")];
    vec![
        define("chunklist", [list("list").allow_marked(), Param::number("size")], Type::Dynamic, chunklist)
            .typed_by(|args| Ok(Type::list(args[0].ty().clone()))),
        define("compact", [Param::new("list", strings()).wholly_known()], strings(), compact),
        define("concat", [sequence()], Type::Dynamic, concat).variadic(sequence()).typed_by(concat_type),
        define("distinct", [list("list").wholly_known()], Type::Dynamic, distinct).typed_by(type_of_first),
        define("flatten", [sequence()], Type::Dynamic, flatten),
        define("matchkeys", matching, Type::Dynamic, matchkeys)
            .typed_by(|args| key_type(args).and(type_of_first(args))),
        define("reverse", [sequence()], Type::Dynamic, reverse).typed_by(reverse_type),
        define("slice", bounds, Type::Dynamic, slice).typed_by(slice_type),
        define("sort", [Param::new("list", strings()).allow_unknown()], strings(), sort),
    ]
}

fn type_of_first(args: &[Value]) -> Outcome<Type> {
    Ok(args[0].ty().clone())
}

pub(super) fn require_ordered(args: &[Value], index: usize) -> Outcome<()> {
    match args[index].ty() {
        Type::List(_) | Type::Tuple(_) => Ok(()),
        other => Err(CallError::wrong_type(index, "a list or a tuple", other)),
    }
}

pub(super) fn require_sequence(args: &[Value], index: usize) -> Outcome<()> {
    let ty = args[index].ty();
    if ty.is_sequence() { Ok(()) } else { Err(CallError::wrong_type(index, "a list, a set or a tuple", ty)) }
}

/// The strings of a wholly known list, none of which may be null.
pub(super) fn strings_of(list: &Value, argument: usize) -> Outcome<Vec<&str>> {
    let null_at = |position| CallError::at(argument, format!("element {position} is null, but must be a string"));
    list.elements()
        .iter()
        .enumerate()
        .map(|(at, item)| item.as_str().ok_or_else(|| null_at(at).safe_to_show()))
        .collect()
}

/// The items as the result of a call, with the marks of its first argument.
fn rearranged(call: &Call, items: impl Iterator<Item = Value>) -> Outcome {
    Ok(Value::assemble(call.return_type, None, items.collect()).with_marks(call.args[0].marks()))
}

fn chunklist(call: &Call) -> Outcome {
    let list = &call.args[0];
    let size = Some(call.count(1)?).filter(|size| *size > 0).unwrap_or(usize::MAX);
    rearranged(call, list.elements().chunks(size).map(|chunk| Value::assemble(list.ty(), None, chunk.to_vec())))
}

fn compact(call: &Call) -> Outcome {
    let has_text = |item: &&Value| item.as_str().is_some_and(|text| !text.is_empty());
    rearranged(call, call.args[0].elements().iter().filter(has_text).cloned())
}

fn concat_type(args: &[Value]) -> Outcome<Type> {
    if args.iter().all(|arg| matches!(arg.ty(), Type::List(_)))
        && let Some(list) = unify(args.iter().map(Value::ty))
    {
        return Ok(list);
    }
    for (index, arg) in args.iter().enumerate() {
        require_ordered(args, index)?;
        if !arg.is_known() && arg.ty().is_collection() {
            return Ok(Type::Dynamic);
        }
    }
    if args.iter().all(Value::is_known) {
        // The type is taken from the result itself.
        return Ok(Type::Dynamic);
    }
    let parts = |arg: &Value| (0..arg.length_bounds().0).filter_map(|at| arg.ty().child(at).cloned()).collect();
    Ok(Type::tuple(args.iter().flat_map::<Vec<Type>, _>(parts)))
}

fn concat(call: &Call) -> Outcome {
    let mut items = Vec::new();
    let mut budget = Budget::default();
    for index in 0..call.args.len() {
        budget.spend(call.args[index].total_elements(), 0)?;
        items.extend_from_slice(call.as_result(index)?.elements());
    }
    let joined = match call.return_type {
        Type::List(_) => Value::from_elements(call.return_type, items)?,
        _ => Value::tuple(items),
    };
    Ok(joined.with_marks(call.args.iter().map(Value::marks).collect()))
}

fn distinct(call: &Call) -> Outcome {
    let mut seen = HashSet::new();
    rearranged(call, call.args[0].elements().iter().filter(|item| seen.insert(*item)).cloned())
}

fn flatten(call: &Call) -> Outcome {
    let list = &call.args[0];
    require_sequence(call.args, 0)?;
    let mut items = Vec::new();
    let mut marks = Marks::NONE;
    let is_complete = collect_leaves(list, &mut items, &mut marks);
    Ok(if is_complete { Value::tuple(items) } else { Value::DYNAMIC }.with_marks(marks))
}

/// Returns false if an unknown value hides some of the leaves.
fn collect_leaves(value: &Value, leaves: &mut Vec<Value>, marks: &mut Marks) -> bool {
    if value.is_null() || !(value.ty().is_sequence() || value.ty().is_dynamic()) {
        leaves.push(value.clone());
        return true;
    }
    *marks |= value.marks();
    value
        .elements()
        .iter()
        .fold(value.has_known_length(), |certain, item| certain & collect_leaves(item, leaves, marks))
}

fn key_type(args: &[Value]) -> Outcome<Type> {
    unify([args[1].ty(), args[2].ty()])
        .ok_or_else(|| CallError::at(2, "the keys and the search set must have one type"))
}

fn matchkeys(call: &Call) -> Outcome {
    let values = &call.args[0];
    let ty = key_type(call.args)?;
    let keys = convert(&call.args[1], &ty)?;
    let wanted = convert(&call.args[2], &ty)?;
    if values.len() != keys.len() {
        return Err(CallError::at(1, "there must be as many keys as values").safe_to_show());
    }
    if !wanted.is_empty() && !call.args.iter().all(Value::is_wholly_known) {
        return Ok(call.unknown());
    }
    let wanted: HashSet<&Value> = wanted.elements().iter().collect();
    let pairs = keys.elements().iter().zip(values.elements());
    rearranged(call, pairs.filter(|(key, _)| wanted.contains(key)).map(|(_, value)| value.clone()))
}

fn reverse_type(args: &[Value]) -> Outcome<Type> {
    require_sequence(args, 0)?;
    let ty = args[0].ty();
    Ok(ty.element_type().cloned().map_or_else(|| Type::tuple(ty.children().iter().rev().cloned()), Type::list))
}

fn reverse(call: &Call) -> Outcome {
    rearranged(call, call.args[0].elements().iter().rev().cloned())
}

/// The positions to keep, checked as far as they are known.
fn slice_range(args: &[Value]) -> Outcome<Option<std::ops::Range<usize>>> {
    let length = if args[0].is_known() || !args[0].ty().is_collection() { args[0].length_bounds().1 } else { None };
    let position = |index: usize| match args[index].as_number().map(|number| number.to_usize()) {
        Some(None) => Err(CallError::at(index, "the index must be a whole number, and not negative").safe_to_show()),
        Some(at) if length.is_some() && at > length => {
            Err(CallError::at(index, "the index must not be greater than the length of the list").safe_to_show())
        }
        known => Ok(known.flatten()),
    };
    match position(1)?.zip(position(2)?) {
        Some((start, end)) if start > end => {
            Err(CallError::at(1, "the start must not be after the end").safe_to_show())
        }
        range => Ok(range.map(|(start, end)| start..end)),
    }
}

fn slice_type(args: &[Value]) -> Outcome<Type> {
    require_ordered(args, 0)?;
    Ok(match (args[0].ty(), slice_range(args)?) {
        (Type::Tuple(types), Some(range)) => Type::tuple(types[range].iter().cloned()),
        (Type::Tuple(_), None) => Type::Dynamic,
        (list, _) => list.clone(),
    })
}

fn slice(call: &Call) -> Outcome {
    rearranged(call, call.args[0].elements()[slice_range(call.args)?.unwrap_or_default()].iter().cloned())
}

fn sort(call: &Call) -> Outcome {
    let list = &call.args[0];
    if !list.is_wholly_known() {
        let (min_length, max_length) = list.length_bounds();
        return Ok(Value::refined(
            list.ty().clone(),
            Refinements { min_length, max_length, ..Refinements::not_null() },
        ));
    }
    let mut texts = strings_of(list, 0)?;
    texts.sort_unstable();
    Ok(string_list(texts))
}
