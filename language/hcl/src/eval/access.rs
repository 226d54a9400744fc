//! Attribute access and indexing.

use std::sync::Arc;

use super::evaluator::{Evaluator, to_primitive};
use crate::diagnostic::{Diagnostic, did_you_mean};
use crate::source::Span;
use crate::syntax::ast::Access;
use crate::syntax::{Expr, TraversalStep};
use crate::types::Type;
use crate::value::Value;
use crate::value::text::Quoted;

/// Lookups fail routinely inside `try`, so a failure must not cost time in proportion to a large collection.
const MAX_KEYS_TO_SUGGEST_FROM: usize = 200;

/// `value.name`. The error has no source range yet.
pub fn get_attribute(value: &Value, name: &str) -> Result<Value, Diagnostic> {
    attribute(value, name, false)
}

/// `collection[key]`. The error has no source range yet.
pub fn index(collection: &Value, key: &Value) -> Result<Value, Diagnostic> {
    element(collection, key, false)
}

fn attribute(value: &Value, name: &str, hides_values: bool) -> Result<Value, Diagnostic> {
    if let Some(found) = by_name(value, name) {
        return Ok(found.with_marks(value.marks()));
    }
    let detail = match value.ty() {
        _ if value.is_null() => format!("This value is null, so it has no attribute `{name}`."),
        Type::Dynamic => return Ok(value.clone()),
        Type::Object(_) => format!("This object has no attribute `{name}`.{}", similar_key(value, name, hides_values)),
        Type::Map(_) => format!("This map has no key `{name}`.{}", similar_key(value, name, hides_values)),
        Type::List(_) | Type::Tuple(_) => format!(
            "This is a {}, so it has no attributes. Write `[0].{name}` for one element, or `[*].{name}` for all.",
            value.ty().keyword()
        ),
        Type::Set(_) => {
            format!("This is a set, so it has no attributes. Write `[*].{name}` for those of its elements.")
        }
        primitive => format!("This is a {primitive}, so it has no attribute `{name}`."),
    };
    Err(Diagnostic::error("Unsupported attribute", detail))
}

fn element(collection: &Value, key: &Value, hides_values: bool) -> Result<Value, Diagnostic> {
    let invalid = |detail: String| Err(Diagnostic::error("Invalid index", detail));
    let ty = collection.ty();
    let key_type = match ty {
        _ if collection.is_null() => return invalid("This value is null, so it has no elements.".into()),
        _ if key.is_null() => return invalid("An index cannot be null.".into()),
        _ if ty.is_dynamic() || key.ty().is_dynamic() => return Ok(Value::DYNAMIC.with_marks(collection.marks())),
        Type::List(_) | Type::Tuple(_) => &Type::Number,
        Type::Map(_) | Type::Object(_) => &Type::String,
        Type::Set(_) => return invalid("A set has no indices. Use `for`, or convert it with `tolist`.".into()),
        primitive => return invalid(format!("This is a {primitive}, so it has no elements.")),
    };
    let key = to_primitive(key.clone(), key_type, "index")?;
    if !key.is_known() || (!collection.is_known() && ty.is_collection()) {
        return Ok(Value::unknown(ty.element_type().cloned().unwrap_or(Type::Dynamic)).with_marks(collection.marks()));
    }
    let marks = collection.marks() | key.marks();
    let found = match key.as_str() {
        Some(name) => by_name(collection, name),
        None => key.as_number().and_then(|number| by_position(collection, number.to_usize()?)),
    };
    match (found, key.as_str()) {
        (Some(found), _) => Ok(found.with_marks(marks)),
        _ if hides_values || !marks.is_empty() => invalid(format!("This {} has no such element.", ty.keyword())),
        (None, Some(name)) => invalid(format!(
            "This {} has no key {}.{}",
            ty.keyword(),
            Quoted(name),
            similar_key(collection, name, false)
        )),
        (None, None) => invalid(match collection.length_bounds().0 {
            0 => format!("This {} is empty.", ty.keyword()),
            length => format!("The indices of this {} are the whole numbers from 0 to {}.", ty.keyword(), length - 1),
        }),
    }
}

fn by_name(mapping: &Value, name: &str) -> Option<Value> {
    if mapping.is_known() {
        return mapping.get(name).cloned();
    }
    match mapping.ty() {
        Type::Map(element) => Some(Value::unknown(Type::clone(element))),
        other => other.attribute(name).cloned().map(Value::unknown),
    }
}

fn by_position(sequence: &Value, position: usize) -> Option<Value> {
    if sequence.is_known() {
        return sequence.element(position).cloned();
    }
    sequence.ty().as_tuple()?.get(position).cloned().map(Value::unknown)
}

fn similar_key(mapping: &Value, name: &str, hides_values: bool) -> String {
    let keys: &[Arc<str>] = mapping.ty().as_object().map_or(mapping.keys(), |object| object.names());
    if hides_values || !mapping.marks().is_empty() || keys.len() > MAX_KEYS_TO_SUGGEST_FROM {
        return String::new();
    }
    did_you_mean(name, keys)
}

impl<'a> Evaluator<'a> {
    pub(super) fn steps(&mut self, head: Value, steps: &[TraversalStep]) -> Value {
        steps.iter().fold(head, |value, step| self.step(&value, step))
    }

    pub(super) fn accessed(&mut self, base: &'a Expr, accesses: &'a [Access]) -> Value {
        let before = self.mistakes.len();
        let base = self.evaluate(base);
        self.apply(base, accesses, before)
    }

    /// `before` is the number of mistakes that there were before `value` was computed.
    pub(super) fn apply(&mut self, mut value: Value, mut accesses: &'a [Access], before: usize) -> Value {
        while let [access, rest @ ..] = accesses {
            accesses = rest;
            value = match access {
                Access::Step(step) => self.step(&value, step),
                Access::Index { key, span } => {
                    let key = self.evaluate(key);
                    self.placed(element(&value, &key, self.hides_values), span)
                }
                Access::Splat { length, span } => {
                    let each;
                    (each, accesses) = rest.split_at(*length);
                    if self.mistakes.len() > before {
                        Value::DYNAMIC
                    } else if each.iter().any(|it| matches!(it, Access::Index { .. })) {
                        self.splat(value, each, span)
                    } else {
                        self.remembered(access, std::slice::from_ref(&value), |it| it.splat(value.clone(), each, span))
                    }
                }
            };
        }
        value
    }

    fn step(&mut self, value: &Value, step: &TraversalStep) -> Value {
        let result = match step {
            TraversalStep::Attribute { name, .. } => attribute(value, name, self.hides_values),
            TraversalStep::Index { key, .. } => element(value, key, self.hides_values),
        };
        self.placed(result, step.span())
    }

    fn placed(&mut self, result: Result<Value, Diagnostic>, span: &Span) -> Value {
        result.unwrap_or_else(|mistake| {
            self.mistakes.push(mistake.at(span));
            Value::DYNAMIC
        })
    }
}
