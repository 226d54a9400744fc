//! The state of one evaluation, and the dispatch on the kind of expression.
//!
//! Invariant: a failed expression still yields a value of the best type known. A conditional suppresses the mistakes
//! of the branch that it does not choose, yet that branch's type shapes the result.

use std::time::Instant;

use super::Scope;
use super::render::TemplateFunction;
use crate::convert::convert;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::limits::{self, LimitError};
use crate::source::Span;
use crate::syntax::ast::{ExprKind, JsonString};
use crate::syntax::{Expr, Traversal};
use crate::types::Type;
use crate::value::Value;

pub(super) struct Evaluator<'a> {
    /// `None` for a constant.
    pub scope: Option<&'a dyn Scope>,
    /// The whole expression.
    pub root: Option<&'a Expr>,
    /// The variables of the `for` expressions around, innermost last.
    pub bound: Vec<(&'a str, Value)>,
    /// Errors that `try` or an unchosen branch may yet suppress.
    pub mistakes: Vec<Diagnostic>,
    /// Errors that are never suppressed. Hiding an exceeded limit would silently give a value other than Terraform's.
    pub fatal_errors: Vec<Diagnostic>,
    /// Set while iterating over a marked collection, whose elements carry no marks of their own.
    pub hides_values: bool,
    /// The function whose template is being rendered.
    pub template_function: Option<TemplateFunction>,
    /// When it first saw that it should stop.
    pub stopping_since: Option<Instant>,
}

impl<'a> Evaluator<'a> {
    pub fn new(scope: Option<&'a dyn Scope>) -> Self {
        let (bound, mistakes, fatal_errors) = Default::default();
        Self {
            scope,
            root: None,
            bound,
            mistakes,
            fatal_errors,
            hides_values: false,
            template_function: None,
            stopping_since: None,
        }
    }

    pub fn run(mut self, expr: &'a Expr, diagnostics: &mut Diagnostics) -> Value {
        self.root = Some(expr);
        let value = self.evaluate(expr);
        if self.mistakes.is_empty() && self.fatal_errors.is_empty() {
            return value;
        }
        let mut errors: Diagnostics = self.fatal_errors.into_iter().chain(self.mistakes).collect();
        errors.deduplicate();
        diagnostics.extend(errors);
        Value::DYNAMIC
    }

    pub fn evaluate(&mut self, expr: &'a Expr) -> Value {
        let span = expr.span();
        match expr.kind() {
            ExprKind::Invalid => Value::DYNAMIC,
            ExprKind::Literal(value) => value.clone(),
            ExprKind::Reference(traversal) => self.reference(traversal),
            ExprKind::Access(base, accesses) => self.accessed(base, accesses),
            ExprKind::Parentheses(inner) | ExprKind::Interpolation(inner) => self.evaluate(inner),
            ExprKind::Tuple(elements) => self.tuple(elements, span),
            ExprKind::Object(items) => self.object(items, true, span),
            ExprKind::JsonObject(items) => self.object(items, false, span),
            ExprKind::NameKey(name) => Value::string(name.clone()),
            ExprKind::DottedKey(_) => self.fail(
                "Ambiguous key",
                "Put this key in parentheses if it is a reference, or in quotes if it is text with dots in it.",
                span,
            ),
            ExprKind::Call(call) => self.call(call, span),
            ExprKind::Unary(operator, operand) => self.unary(*operator, operand),
            ExprKind::Binary(first, rest) => self.binary(first, rest),
            ExprKind::Conditional(branches, fallback) => self.conditional(branches, fallback),
            ExprKind::For(each) => self.for_expression(each, expr),
            ExprKind::Template(parts) => self.template(parts, span),
            ExprKind::Repetition(each) => self.repetition(each),
            ExprKind::JsonString(string) => self.json_string(string, span),
        }
    }

    /// Evaluates an expression, and hands its mistakes to the caller to keep or suppress.
    pub fn attempt(&mut self, expr: &'a Expr) -> Attempt {
        let before = self.mistakes.len();
        let value = self.evaluate(expr);
        Attempt { value, mistakes: self.mistakes.drain(before..).collect() }
    }

    /// The value of an expression, unless it has mistakes.
    pub fn evaluate_if_valid(&mut self, expr: &'a Expr) -> Option<Value> {
        let before = self.mistakes.len();
        let value = self.evaluate(expr);
        if self.mistakes.len() == before { Some(value) } else { None }
    }

    #[cold]
    pub fn fail(&mut self, summary: &'static str, detail: impl Into<String>, span: &Span) -> Value {
        self.mistakes.push(Diagnostic::error(summary, detail).at(span));
        Value::DYNAMIC
    }

    #[cold]
    pub fn report_limit(&mut self, limit: LimitError, span: &Span) -> Value {
        self.fatal_errors
            .push(Diagnostic::error("Value is too large", format!("Cannot compute this: {limit}.")).at(span));
        Value::DYNAMIC
    }

    pub fn within_limits(&mut self, value: Value, span: &Span) -> Value {
        match limits::check(&value) {
            Ok(()) => value,
            Err(limit) => self.report_limit(limit, span),
        }
    }

    /// Converts to a primitive type, or reports that the `role`, such as "condition", needs that type.
    pub fn primitive(&mut self, value: Value, ty: &Type, role: &str, span: &Span) -> Option<Value> {
        to_primitive(value, ty, role).map_err(|mistake| self.mistakes.push(mistake.at(span))).ok()
    }

    /// As [`primitive`](Self::primitive), where null will not do either.
    pub fn required(&mut self, value: Value, ty: &Type, role: &str, span: &Span) -> Option<Value> {
        if value.is_null() {
            self.mistakes.push(null_mistake(ty, role).at(span));
            return None;
        }
        self.primitive(value, ty, role, span)
    }

    pub fn reference(&mut self, traversal: &Traversal) -> Value {
        let head = match (self.bound.iter().rfind(|(name, _)| **name == *traversal.root), self.scope) {
            (Some((_, value)), _) => Ok((value.clone(), 0)),
            (None, Some(scope)) => scope.resolve(traversal),
            (None, None) => Err(Diagnostic::error(
                "References are not allowed here",
                "This value must be a constant. If you meant text, put it in quotes.",
            )),
        };
        match head {
            Ok((head, consumed)) => self.steps(head, traversal.steps.get(consumed..).unwrap_or_default()),
            Err(fault) => {
                self.fatal_errors.push(fault.or_at(&traversal.span));
                Value::DYNAMIC
            }
        }
    }

    fn json_string(&mut self, string: &'a JsonString, span: &Span) -> Value {
        if self.scope.is_none() {
            return Value::string(string.text.clone());
        }
        let (template, mistakes) = string.template(span);
        self.mistakes.extend(mistakes.iter().cloned());
        self.evaluate(template)
    }
}

pub(super) struct Attempt {
    pub value: Value,
    pub mistakes: Vec<Diagnostic>,
}

pub(super) fn to_primitive(value: Value, ty: &Type, role: &str) -> Result<Value, Diagnostic> {
    if value.ty() == ty {
        return Ok(value);
    }
    convert(&value, ty).map_err(|_| {
        let found = match value.ty() {
            Type::String => "a string that does not spell one".to_owned(),
            other => format!("of type {}", other.friendly_name()),
        };
        Diagnostic::error(format!("Invalid {role}"), format!("The {role} must be a {ty}, but it is {found}."))
    })
}

pub(super) fn null_mistake(ty: &Type, role: &str) -> Diagnostic {
    Diagnostic::error(format!("Invalid {role}"), format!("The {role} must be a {ty}, but it is null."))
}
