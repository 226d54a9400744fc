//! Unary and binary operators.

use std::cmp::Ordering;

use super::evaluator::{Attempt, Evaluator, null_mistake};
use crate::number::{Number, NumberError};
use crate::source::Span;
use crate::syntax::Expr;
use crate::syntax::ast::{BinaryOperator, UnaryOperator};
use crate::types::Type;
use crate::value::{Bound, Marks, Value};

const OPERAND: &str = "operand";

impl BinaryOperator {
    /// The type of the operands, which is open for equality, and that of the result.
    fn types(self) -> (&'static Type, Type) {
        match self {
            Self::Or | Self::And => (&Type::Bool, Type::Bool),
            Self::Equal | Self::NotEqual => (&Type::Dynamic, Type::Bool),
            Self::Less | Self::LessOrEqual | Self::Greater | Self::GreaterOrEqual => (&Type::Number, Type::Bool),
            Self::Add | Self::Subtract | Self::Multiply | Self::Divide | Self::Modulo => (&Type::Number, Type::Number),
        }
    }
}

impl<'a> Evaluator<'a> {
    pub(super) fn unary(&mut self, operator: UnaryOperator, operand: &'a Expr) -> Value {
        let ty = if operator == UnaryOperator::Not { Type::Bool } else { Type::Number };
        let Some(value) =
            self.evaluate_if_valid(operand).and_then(|value| self.required(value, &ty, OPERAND, operand.span()))
        else {
            return Value::unknown(ty);
        };
        let negated = value.as_number().map(|number| Value::from(number.negate()));
        let result = negated.or(value.as_bool().map(|truth| Value::bool(!truth)));
        result.map_or_else(|| Value::unknown_not_null(ty), |result| result.with_marks(value.marks()))
    }

    pub(super) fn binary(&mut self, first: &'a Expr, rest: &'a [(BinaryOperator, Expr)]) -> Value {
        let before = self.mistakes.len();
        let mut left = self.evaluate(first);
        for (position, (operator, operand)) in rest.iter().enumerate() {
            let right = self.attempt(operand);
            // An error in the left operand, which is the whole chain so far, points at its last part.
            let left_span = position.checked_sub(1).map_or(first, |previous| &rest[previous].1).span();
            left = self.operate(*operator, left, right, [left_span, operand.span()], before);
        }
        left
    }

    /// The mistakes from `before` on are those of the left operand.
    fn operate(
        &mut self,
        operator: BinaryOperator,
        left: Value,
        right: Attempt,
        spans: [&Span; 2],
        before: usize,
    ) -> Value {
        let (operand_type, result_type) = operator.types();
        let mut converted = |value, span| match operand_type {
            Type::Dynamic => Some(value),
            ty => self.primitive(value, ty, OPERAND, span),
        };
        let (Some(left), Some(right_value)) = (converted(left, spans[0]), converted(right.value, spans[1])) else {
            self.mistakes.extend(right.mistakes);
            return Value::unknown(result_type);
        };
        let marks = left.marks() | right_value.marks();
        let right = Attempt { value: right_value, ..right };
        let right = match operator {
            BinaryOperator::Or | BinaryOperator::And => {
                match self.short_circuit(operator == BinaryOperator::Or, &left, right, before) {
                    Ok(result) => return result.with_marks(marks),
                    Err(right) => right,
                }
            }
            _ => right,
        };
        self.mistakes.extend(right.mistakes);
        if self.mistakes.len() == before && !operand_type.is_dynamic() {
            let nulls = [&left, &right.value].into_iter().zip(spans).filter(|(operand, _)| operand.is_null());
            self.mistakes.extend(nulls.map(|(_, span)| null_mistake(operand_type, OPERAND).at(span)));
        }
        if self.mistakes.len() > before {
            return Value::unknown(result_type).with_marks(marks);
        }
        match compute(operator, &left, &right.value) {
            Ok(Some(result)) => return result.with_marks(marks),
            Ok(None) => return Value::unknown_not_null(result_type).with_marks(marks),
            Err(NumberError::Limit(limit)) => self.report_limit(limit, &spans[0].to(spans[1])),
            Err(error) => {
                let reason = if self.hides_values || marks != Marks::NONE {
                    "it has no result".into()
                } else {
                    error.to_string()
                };
                self.fail("Operation failed", format!("Cannot compute this: {reason}."), &spans[0].to(spans[1]))
            }
        };
        Value::unknown(result_type)
    }

    /// Short-circuits `||` or `&&` if one operand decides the result, and then keeps only that operand's errors.
    /// Otherwise returns the right operand. `decisive` is the value that decides. As in Terraform, null counts as
    /// false.
    fn short_circuit(&mut self, decisive: bool, left: &Value, right: Attempt, before: usize) -> Result<Value, Attempt> {
        let truth = |value: &Value| if value.is_known() { Some(value.as_bool() == Some(true)) } else { None };
        let (result, left_decides) = match (truth(left), truth(&right.value)) {
            (None, None) if self.mistakes.len() > before => return Err(right),
            (Some(left), _) if left == decisive => (Value::bool(decisive), true),
            (_, Some(right)) if right == decisive => (Value::bool(decisive), false),
            (None, _) => (Value::unknown_not_null(Type::Bool), true),
            (_, None) => (Value::unknown_not_null(Type::Bool), false),
            (Some(_), Some(_)) => return Err(right),
        };
        if !left_decides {
            self.mistakes.truncate(before);
            self.mistakes.extend(right.mistakes);
        }
        Ok(result)
    }
}

/// The result for operands of the right type, or `None` if it is not known yet.
fn compute(operator: BinaryOperator, left: &Value, right: &Value) -> Result<Option<Value>, NumberError> {
    let or_equal = |strictly: Option<bool>| match (strictly, left.known_equals(right)) {
        (Some(true), _) | (_, Some(true)) => Some(true),
        (Some(false), Some(false)) => Some(false),
        _ => None,
    };
    let arithmetic = |operation: fn(&Number, &Number) -> Result<Number, NumberError>| {
        left.as_number().zip(right.as_number()).map(|(a, b)| operation(a, b).map(Value::from)).transpose()
    };
    let truth = match operator {
        BinaryOperator::Or => left.as_bool().zip(right.as_bool()).map(|(a, b)| a || b),
        BinaryOperator::And => left.as_bool().zip(right.as_bool()).map(|(a, b)| a && b),
        BinaryOperator::Equal => return Ok(Some(left.equals(right))),
        BinaryOperator::NotEqual => {
            let equal = left.equals(right);
            return Ok(Some(
                equal.as_bool().map_or(equal.clone(), |truth| Value::bool(!truth)).with_marks(equal.marks()),
            ));
        }
        BinaryOperator::Less => is_less(left, right),
        BinaryOperator::Greater => is_less(right, left),
        BinaryOperator::LessOrEqual => or_equal(is_less(left, right)),
        BinaryOperator::GreaterOrEqual => or_equal(is_less(right, left)),
        BinaryOperator::Add => return arithmetic(Number::add),
        BinaryOperator::Subtract => return arithmetic(Number::subtract),
        BinaryOperator::Multiply => return arithmetic(Number::multiply),
        BinaryOperator::Divide => return arithmetic(Number::divide),
        BinaryOperator::Modulo => return arithmetic(Number::modulo),
    };
    Ok(truth.map(Value::bool))
}

/// Whether one number is less than another. For unknown numbers, the answer is known if their ranges do not overlap.
fn is_less(left: &Value, right: &Value) -> Option<bool> {
    if let (Some(left), Some(right)) = (left.as_number(), right.as_number()) {
        return Some(left.compare(right) == Ordering::Less);
    }
    let left = left.range();
    let right = right.range();
    let lies_below = |max: &Option<Bound>, min: &Option<Bound>| {
        max.as_ref().zip(min.as_ref()).is_some_and(|(max, min)| max.number.compare(&min.number) == Ordering::Less)
    };
    if lies_below(&left.max, &right.min) {
        Some(true)
    } else if lies_below(&right.max, &left.min) {
        Some(false)
    } else {
        None
    }
}
