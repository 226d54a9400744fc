//! Conditionals. Both results are evaluated, since both decide the type and the marks of the outcome.

use std::cmp::Ordering;

use super::evaluator::{Attempt, Evaluator};
use crate::convert::{convert, unify};
use crate::diagnostic::Diagnostic;
use crate::syntax::Expr;
use crate::syntax::ast::Branch;
use crate::types::Type;
use crate::value::text::AttributeName;
use crate::value::{Bound, Refinements, Value};

impl<'a> Evaluator<'a> {
    pub(super) fn conditional(&mut self, branches: &'a [Branch], fallback: &'a Expr) -> Value {
        let mut otherwise = self.attempt(fallback);
        for branch in branches.iter().rev() {
            let before = self.mistakes.len();
            let result = self.attempt(&branch.result);
            let value = self.choose(branch, result, otherwise, fallback);
            otherwise = Attempt { value, mistakes: self.mistakes.drain(before..).collect() };
        }
        self.mistakes.extend(otherwise.mistakes);
        otherwise.value
    }

    fn choose(&mut self, branch: &'a Branch, when_true: Attempt, when_false: Attempt, last: &Expr) -> Value {
        let before = self.mistakes.len();
        let both = [when_true.value.clone(), when_false.value.clone()];
        let unknown = self.remembered(branch, &both, |this| match result_type(&both[0], &both[1]) {
            Some(ty) => Value::unknown(ty),
            None => this.inconsistent(&both[0], &both[1], branch, last),
        });
        if self.mistakes.len() > before {
            return unknown;
        }
        let ty = unknown.ty().clone();
        let condition = self.evaluate(&branch.condition);
        let marks = condition.marks() | when_true.value.marks() | when_false.value.marks();
        if !condition.is_known() {
            return either(&when_true.value, &when_false.value, ty).with_marks(marks);
        }
        let Some(condition) = self.required(condition, &Type::Bool, "condition", branch.condition.span()) else {
            return Value::unknown(ty);
        };
        let hides_values = !(when_true.value.deep_marks() | when_false.value.deep_marks()).is_empty();
        let chosen = if condition.as_bool() == Some(true) { when_true } else { when_false };
        self.mistakes.extend(chosen.mistakes);
        if ty.is_dynamic() || *chosen.value.ty() == ty {
            return chosen.value.with_marks(marks);
        }
        let [one, other] = both;
        let converted = self.remembered(branch, &[one, other, condition], |this| {
            convert(&chosen.value, &ty).unwrap_or_else(|error| {
                let reason = if hides_values || this.hides_values { String::new() } else { format!(": {error}") };
                let detail = format!("The chosen result cannot take the type that both results share{reason}.");
                this.fail(INCONSISTENT, detail, &branch.result.span().to(last.span()));
                unknown
            })
        });
        converted.with_marks(marks)
    }

    #[cold]
    fn inconsistent(&mut self, when_true: &Value, when_false: &Value, branch: &Branch, last: &Expr) -> Value {
        let shows_names = !self.hides_values && (when_true.deep_marks() | when_false.deep_marks()).is_empty();
        let difference = difference(when_true.ty(), when_false.ty(), shows_names);
        let detail = format!("Both results must convert to one type, but {difference}.");
        let results = branch.result.span().to(last.span());
        self.mistakes
            .push(Diagnostic::error(INCONSISTENT, detail).at(&results).within(&results.to(branch.condition.span())));
        Value::DYNAMIC
    }
}

const INCONSISTENT: &str = "Inconsistent conditional result types";

fn result_type(a: &Value, b: &Value) -> Option<Type> {
    if *a == Value::NULL {
        Some(b.ty().clone())
    } else if *b == Value::NULL || a.ty() == b.ty() {
        Some(a.ty().clone())
    } else if a.ty().is_dynamic() || b.ty().is_dynamic() {
        Some(Type::Dynamic)
    } else {
        unify([a.ty(), b.ty()])
    }
}

/// An unknown, refined with whatever is true of both values.
fn either(a: &Value, b: &Value, ty: Type) -> Value {
    if a.is_null() && b.is_null() {
        return Value::null(ty);
    }
    let not_null = a.is_definitely_not_null() && b.is_definitely_not_null();
    if a.ty() != b.ty() || ty == Type::String {
        return Value::refined(ty, Refinements { not_null, ..Refinements::default() });
    }
    let a = a.range();
    let b = b.range();
    let refinements = Refinements {
        not_null,
        prefix: String::new(),
        min: outermost(a.min, b.min, Ordering::Less),
        max: outermost(a.max, b.max, Ordering::Greater),
        min_length: a.min_length.min(b.min_length),
        max_length: a.max_length.zip(b.max_length).map(|(a, b)| a.max(b)),
    };
    Value::refined(ty, refinements)
}

fn outermost(a: Option<Bound>, b: Option<Bound>, side: Ordering) -> Option<Bound> {
    let a = a?;
    let b = b?;
    Some(match a.number.compare(&b.number) {
        Ordering::Equal => Bound { inclusive: a.inclusive || b.inclusive, ..a },
        order if order == side => a,
        _ => b,
    })
}

/// Describes the first difference between two types that cannot be unified.
fn difference(a: &Type, b: &Type, shows_names: bool) -> String {
    match (a, b) {
        (Type::Object(a), Type::Object(b)) if shows_names => {
            let lonely = a.names().iter().chain(b.names()).find(|name| a.get(name).is_none() || b.get(name).is_none());
            if let Some(name) = lonely {
                return format!("only one of the objects has the attribute `{}`", AttributeName(name));
            }
            let clash = a.iter().zip(b.types()).find(|((_, a), b)| unify([*a, *b]).is_none());
            if let Some(((name, a), b)) = clash {
                return format!("in the attribute `{}`, {}", AttributeName(name), difference(a, b, true));
            }
        }
        (Type::Tuple(a), Type::Tuple(b)) if a.len() != b.len() => {
            return "the tuples differ in length, and their elements share no type".to_owned();
        }
        _ => {}
    }
    match (a.friendly_name(), b.friendly_name()) {
        (a, b) if a == b => format!("the elements of one {a} do not fit those of the other"),
        (a, b) => format!("the true result is of type {a} and the false result of type {b}"),
    }
}
