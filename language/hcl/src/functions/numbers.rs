//! Functions on numbers.

use std::cmp::Ordering;

use dashu_int::IBig;

use super::call::AtArgument;
use super::lists::require_sequence;
use super::{Call, CallError, Function, Outcome, Param, define, float};
use crate::convert::convert;
use crate::limits::{LimitError, MAX_EXPONENT};
use crate::number::Number;
use crate::types::Type;
use crate::value::Value;

const LONGEST_RANGE: usize = 1024;

pub(super) fn table() -> Vec<Function> {
    let number = || Param::number("num");
    let unary = |name, operation: fn(&Number) -> Number| {
        define(name, [number()], Type::Number, move |call| Ok(operation(call.number(0)).into()))
    };
    let approximate = |name, second, operation: fn(f64, f64) -> f64| {
        define(name, [number(), Param::number(second)], Type::Number, move |call| {
            let result = Number::from_f64(operation(as_f64(call, 0)?, as_f64(call, 1)?));
            result.map(Value::from).ok_or_else(|| CallError::new("the result is not a real number").safe_to_show())
        })
    };
    let extreme =
        |name, side| define(name, [number()], Type::Number, move |call| extreme(call, side)).variadic(number());
    vec![
        unary("abs", Number::abs),
        unary("ceil", Number::ceil),
        unary("floor", Number::floor),
        approximate("log", "base", |number, base| float::ln(number) / float::ln(base)),
        approximate("pow", "power", float::pow),
        extreme("max", Ordering::Greater),
        extreme("min", Ordering::Less),
        define("signum", [number()], Type::Number, |call| Ok(call.int(0)?.signum().into())),
        define("sum", [Param::any("list")], Type::Number, sum),
        define("range", [number()], Type::list(Type::Number), range).optional(number(), 2),
        define("parseint", [Param::any("number"), Param::number("base")], Type::Number, parseint).typed_by(|args| {
            let ty = args[0].ty();
            if *ty == Type::String { Ok(Type::Number) } else { Err(CallError::wrong_type(0, "a string", ty)) }
        }),
    ]
}

fn as_f64(call: &Call, index: usize) -> Outcome<f64> {
    let number = call.number(index);
    let nearest = call.number(index).to_f64();
    if nearest.is_infinite() && !number.is_infinite() {
        return Err(CallError::at(index, "the number is too large for this function").safe_to_show());
    }
    Ok(nearest)
}

fn extreme(call: &Call, side: Ordering) -> Outcome {
    let numbers = call.args.iter().filter_map(Value::as_number);
    Ok(numbers.fold(call.number(0), |best, next| if next.compare(best) == side { next } else { best }).clone().into())
}

fn sum(call: &Call) -> Outcome {
    require_sequence(call.args, 0)?;
    let list = &call.args[0];
    if !list.is_wholly_known() {
        return Ok(call.unknown());
    }
    let mut total: Option<Number> = None;
    for item in list.elements() {
        let item = convert(item, &Type::Number).at_argument(0)?;
        let number = item.as_number().ok_or_else(|| CallError::at(0, "null cannot be added up").safe_to_show())?;
        total = Some(total.map_or_else(|| Ok(number.clone()), |total| total.add(number))?);
    }
    total.map(Value::from).ok_or_else(|| CallError::at(0, "there must be at least one number").safe_to_show())
}

fn range(call: &Call) -> Outcome {
    let (mut next, end) = match call.args.len() {
        1 => (Number::ZERO, call.number(0)),
        _ => (call.number(0).clone(), call.number(1)),
    };
    let default_step = || Number::from(if end.compare(&next).is_lt() { -1i64 } else { 1 });
    let step = call.args.get(2).and_then(Value::as_number).cloned().unwrap_or_else(default_step);
    let onward = if step.is_negative() { Ordering::Less } else { Ordering::Greater };
    if next.compare(end) == onward {
        return Err(CallError::at(2, "the step must lead from the start toward the end").safe_to_show());
    }
    let mut numbers = Vec::new();
    while end.compare(&next) == onward && *end != next {
        if numbers.len() == LONGEST_RANGE {
            return Err(CallError::new("the range exceeds the limit of 1,024 numbers").safe_to_show());
        }
        numbers.push(Value::from(next.clone()));
        next = next.add(&step)?;
    }
    Ok(Value::list(Type::Number, numbers))
}

fn parseint(call: &Call) -> Outcome {
    let base = u32::try_from(call.int(1)?).ok().filter(|base| (2..=62).contains(base));
    let base = base.ok_or_else(|| CallError::at(1, "the base must be from 2 to 62").safe_to_show())?;
    let text = call.str(0);
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    if digits.trim_start_matches('0').len() > 4 * MAX_EXPONENT {
        return Err(LimitError::Exponent.into());
    }
    // Past base 36, capitals are digits of their own, after the small letters.
    let value_of = |c: char| Some(c.to_digit(36)? + if base > 36 && c.is_ascii_uppercase() { 26 } else { 0 });
    let append = |number: IBig, digit| Some(number * base + value_of(digit).filter(|value| *value < base)?);
    let size = if digits.is_empty() { None } else { digits.chars().try_fold(IBig::ZERO, append) };
    let size = size.ok_or_else(|| CallError::at(0, format!("{text:?} is not a whole number in base {base}")))?;
    Ok(Number::from_integer(if text.starts_with('-') { -size } else { size })?.into())
}
