//! `for` expressions.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::evaluator::Evaluator;
use crate::diagnostic::Diagnostic;
use crate::limits::{Budget, LimitError};
use crate::source::Span;
use crate::syntax::Expr;
use crate::syntax::ast::For;
use crate::types::Type;
use crate::value::{Marks, Value};

/// A run that stops still evaluates what it records, so only an expression that goes on for this long gives up.
const STOP_GRACE_PERIOD: Duration = Duration::from_millis(100);

/// What a `for` has yielded so far. A tuple fills `elements`; an object `entries`, or `groups` if it has `...`.
#[derive(Default)]
struct ForResults {
    elements: Vec<Value>,
    entries: HashMap<Arc<str>, Value>,
    groups: HashMap<Arc<str>, Vec<Value>>,
    marks: Marks,
    /// Whether a condition or a key was unknown, which leaves the shape of the result open.
    is_open: bool,
    budget: Budget,
}

impl<'a> Evaluator<'a> {
    pub(super) fn for_expression(&mut self, each: &'a For, whole: &'a Expr) -> Value {
        let collection = self.evaluate(&each.collection);
        let inputs = if crate::memo::is_large(&collection) { self.inputs_of(whole) } else { None };
        self.remembered(each, &inputs.unwrap_or_default(), |this| this.for_collection(each, collection, whole.span()))
    }

    fn for_collection(&mut self, each: &'a For, collection: Value, span: &Span) -> Value {
        let ty = collection.ty();
        if collection.is_null() || ty.is_primitive() {
            let found = if collection.is_null() { "null".to_owned() } else { format!("a {ty}") };
            let detail = format!("`for` needs a list, set, tuple, map or object, but this is {found}.");
            return self.fail("Invalid collection", detail, each.collection.span());
        }
        if ty.is_dynamic() {
            return Value::DYNAMIC;
        }
        let outside = (self.bound.len(), self.hides_values);
        self.hides_values |= !collection.marks().is_empty();
        self.bound.extend(each.key_name.iter().chain([&each.value_name]).map(|name| (&**name, Value::DYNAMIC)));
        let result = match self.check_condition(each) {
            Some(_) if collection.is_known() => self.iterate(each, &collection, span),
            Some(marks) => Value::DYNAMIC.with_marks(marks),
            None => Value::DYNAMIC,
        };
        self.bound.truncate(outside.0);
        self.hides_values = outside.1;
        result.with_marks(collection.marks())
    }

    /// Tries the condition on unknown variables, to find the mistakes that it has for any element. Returns its marks.
    fn check_condition(&mut self, each: &'a For) -> Option<Marks> {
        let Some(condition) = &each.condition else { return Some(Marks::NONE) };
        let value = self.evaluate_if_valid(condition)?;
        Some(self.required(value, &Type::Bool, "condition", condition.span())?.marks())
    }

    fn iterate(&mut self, each: &'a For, collection: &Value, span: &Span) -> Value {
        let mut results = ForResults::default();
        let before = self.mistakes.len();
        let last = self.bound.len() - 1;
        for (position, element) in collection.elements().iter().enumerate() {
            self.bound[last].1 = element.clone();
            if each.key_name.is_some() {
                self.bound[last - 1].1 = match collection.keys().get(position) {
                    Some(key) => Value::string(key.clone()),
                    None if collection.ty().is_set() => element.clone(),
                    None => Value::from(position),
                };
            }
            let reported = self.mistakes.len();
            if let Err(limit) = self.visit(each, &mut results) {
                return self.report_limit(limit, span);
            }
            if !self.fatal_errors.is_empty() || self.gives_up(span) {
                return Value::DYNAMIC;
            }
            // Only the first element that fails is reported.
            if reported > before {
                self.mistakes.truncate(reported);
            }
        }
        let result = match each.key {
            _ if results.is_open => Value::DYNAMIC,
            None => Value::tuple(results.elements),
            Some(_) if each.groups => {
                Value::object(results.groups.into_iter().map(|(key, all)| (key, Value::tuple(all))))
            }
            Some(_) => Value::object(results.entries),
        };
        self.within_limits(result.with_marks(results.marks), span)
    }

    /// Only iteration can take long, since the size of values is bounded.
    fn gives_up(&mut self, span: &Span) -> bool {
        let is_stopped = self.scope.is_some_and(|scope| scope.environment().stop.is_stopped());
        let gives_up = is_stopped && self.stopping_since.get_or_insert_with(Instant::now).elapsed() > STOP_GRACE_PERIOD;
        if gives_up {
            let detail = "The run was asked to stop while it evaluated this expression.";
            self.fatal_errors.push(Diagnostic::error("Evaluation stopped", detail).at(span));
        }
        gives_up
    }

    /// Adds what the bound element yields.
    fn visit(&mut self, each: &'a For, results: &mut ForResults) -> Result<(), LimitError> {
        let included = each.condition.as_ref().map_or(Some(true), |condition| self.includes(condition, results));
        if included != Some(true) {
            results.is_open |= included.is_none();
            return Ok(());
        }
        let Some(key_expr) = &each.key else {
            let value = self.evaluate(&each.value);
            results.budget.add(&value)?;
            results.elements.push(value);
            return Ok(());
        };
        let key = self.evaluate(key_expr);
        results.marks |= key.marks();
        let Some(key) = Some(key).filter(Value::is_known).and_then(|key| self.key(key, key_expr.span())) else {
            results.is_open = true;
            return Ok(());
        };
        let value = self.evaluate(&each.value);
        results.budget.add(&value)?;
        results.budget.spend(0, if results.groups.contains_key(&key) { 0 } else { key.len() })?;
        if each.groups {
            results.groups.entry(key).or_default().push(value);
            return Ok(());
        }
        match results.entries.entry(key) {
            Entry::Vacant(free) => drop(free.insert(value)),
            Entry::Occupied(taken) => {
                let advice = " To collect the values that share a key, write `...` after the value.";
                self.repeated_key(taken.key(), results.marks, advice, key_expr.span());
            }
        }
        Ok(())
    }

    fn includes(&mut self, condition: &'a Expr, results: &mut ForResults) -> Option<bool> {
        let value = self.evaluate(condition);
        results.marks |= value.marks();
        self.required(value, &Type::Bool, "condition", condition.span())?.as_bool()
    }
}
