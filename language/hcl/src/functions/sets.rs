//! The operations of set theory.

use std::collections::HashSet;

use super::call::AtArgument;
use super::lists::require_sequence;
use super::{Call, CallError, Function, Outcome, Param, define};
use crate::convert::{convert, unify};
use crate::limits::{self, Budget};
use crate::types::Type;
use crate::value::{Refinements, Value};

pub(super) fn table() -> Vec<Function> {
    let set = || Param::new("set", Type::set(Type::Dynamic));
    let known_set = || set().wholly_known();
    let factor = || Param::any("set").allow_unknown().allow_marked();
    vec![
        define("setunion", [set()], Type::Dynamic, setunion).variadic(set()).typed_by(common_set_type),
        define("setintersection", [known_set()], Type::Dynamic, |call| filter_first(call, true))
            .variadic(known_set())
            .typed_by(common_set_type),
        define("setsubtract", [known_set(), known_set()], Type::Dynamic, |call| filter_first(call, false))
            .typed_by(common_set_type),
        define("setproduct", [factor(), factor()], Type::Dynamic, setproduct).variadic(factor()).typed_by(product_type),
    ]
}

fn common_set_type(args: &[Value]) -> Outcome<Type> {
    let says_nothing = |set: &Value, element: &Type| element.is_dynamic() && set.is_known() && set.is_empty();
    let element_types = args.iter().filter_map(|set| set.ty().element_type().filter(|ty| !says_nothing(set, ty)));
    let mut element_types = element_types.peekable();
    let element = if element_types.peek().is_none() { Some(Type::Dynamic) } else { unify(element_types) };
    element
        .map(Type::set)
        .ok_or_else(|| CallError::new("the elements of all the sets must have one type").safe_to_show())
}

fn setunion(call: &Call) -> Outcome {
    let mut items = Vec::new();
    let mut budget = Budget::default();
    for index in 0..call.args.len() {
        budget.spend(call.args[index].len(), 0)?;
        items.extend_from_slice(call.as_result(index)?.elements());
    }
    Ok(Value::from_elements(call.return_type, items)?)
}

/// The elements of the first set that are in every other set, or in none.
fn filter_first(call: &Call, keep_members: bool) -> Outcome {
    let mut items = call.as_result(0)?.elements().to_vec();
    for index in 1..call.args.len() {
        let other = call.as_result(index)?;
        let members: HashSet<&Value> = other.elements().iter().collect();
        items.retain(|item| members.contains(item) == keep_members);
    }
    Ok(Value::from_elements(call.return_type, items)?)
}

fn product_type(args: &[Value]) -> Outcome<Type> {
    let element_type = |index: usize| {
        require_sequence(args, index)?;
        let parts = args[index].ty().children();
        let element = if parts.is_empty() { Some(Type::Dynamic) } else { unify(parts) };
        element.ok_or_else(|| CallError::at(index, "all elements must have the same type").safe_to_show())
    };
    let row = Type::tuple((0..args.len()).map(element_type).collect::<Outcome<Vec<Type>>>()?);
    Ok(if args.iter().any(|arg| arg.ty().is_set()) { Type::set(row) } else { Type::list(row) })
}

fn setproduct(call: &Call) -> Outcome {
    let product =
        if call.args.iter().all(Value::has_known_length) { known_product(call)? } else { unknown_product(call) };
    Ok(product.with_marks(call.args.iter().map(Value::marks).collect()))
}

fn unknown_product(call: &Call) -> Value {
    let bounds = || call.args.iter().map(Value::length_bounds);
    let max_length = bounds().try_fold(1usize, |product, (_, most)| product.checked_mul(most?));
    let min_length = usize::from(max_length.is_some() && bounds().all(|(least, _)| least > 0));
    Value::refined(call.return_type.clone(), Refinements { min_length, max_length, ..Refinements::not_null() })
}

fn known_product(call: &Call) -> Outcome {
    let row_type = call.return_type.element_type().unwrap_or(&Type::Dynamic);
    let count = call.args.iter().fold(1usize, |product, factor| product.saturating_mul(factor.len()));
    limits::check_elements(count.saturating_mul(call.args.len() + 1))?;
    let mut factors = Vec::with_capacity(call.args.len());
    for (index, (factor, ty)) in call.args.iter().zip(row_type.children()).enumerate() {
        let converted: Result<Vec<Value>, _> = factor.elements().iter().map(|item| convert(item, ty)).collect();
        factors.push(converted.at_argument(index)?);
    }
    let mut rows = Vec::with_capacity(count);
    let mut budget = Budget::default();
    for number in 0..count {
        // The last factor varies fastest.
        let mut stride = count;
        let items = factors.iter().map(|factor| {
            stride /= factor.len();
            factor[number / stride % factor.len()].clone()
        });
        let row = Value::assemble(row_type, None, items.collect());
        budget.add(&row)?;
        rows.push(row);
    }
    Ok(Value::from_elements(call.return_type, rows)?)
}
