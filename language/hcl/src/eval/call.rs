//! Function calls, and the three functions that take expressions rather than values: `try`, `can` and `convert`.

use super::evaluator::Evaluator;
use super::render::{Renderer, TemplateFunction};
use super::{Scope, type_constraint};
use crate::diagnostic::{Diagnostic, Diagnostics, did_you_mean};
use crate::functions::{self, CallError, Context};
use crate::limits::Budget;
use crate::memo::is_large;
use crate::source::Span;
use crate::syntax::{Call, Expr};
use crate::types::Type;
use crate::value::Value;

pub(super) const SPECIAL_FORMS: [&str; 3] = ["can", "convert", "try"];
const FILE_REFUSED: &str = "File is not available here";

/// `try` and `can` pass such an error on: catching it would take a file that exists elsewhere for absent.
pub(super) fn is_file_refusal(mistake: &Diagnostic) -> bool {
    mistake.summary == FILE_REFUSED
}

impl<'a> Evaluator<'a> {
    pub(super) fn call(&mut self, call: &'a Call, span: &Span) -> Value {
        let Some(scope) = self.scope else {
            return self.fail("Function calls are not allowed here", "This value must be a constant.", span);
        };
        let name = call.short_name();
        if SPECIAL_FORMS.contains(&name) {
            return self.special_form(name, call, span);
        }
        if let Some(call_restriction) = TemplateFunction::call_restriction(self.template_function, name, call) {
            return self.fail("Invalid function call", call_restriction, span);
        }
        match self.arguments(call, span) {
            Some(arguments)
                if arguments.iter().any(is_large)
                    && functions::lookup(&call.name).is_some_and(|it| it.is_repeatable()) =>
            {
                self.remembered(call, &arguments, |this| this.invoke(scope, call, arguments.clone(), span))
            }
            Some(arguments) => self.invoke(scope, call, arguments, span),
            None if functions::lookup(name).is_none() && !name.contains("::") => self.unknown_function(call),
            None => Value::DYNAMIC,
        }
    }

    /// `None` after a mistake, or if it is not known how many arguments `...` expands to.
    fn arguments(&mut self, call: &'a Call, span: &Span) -> Option<Vec<Value>> {
        let before = self.mistakes.len();
        let mut arguments = Vec::with_capacity(call.arguments.len());
        let mut budget = Budget::default();
        for argument in &call.arguments {
            // The last argument is not counted, so that a call can take two values that are each within the limits.
            if let Some(Err(limit)) = arguments.last().map(|previous| budget.add(previous)) {
                self.report_limit(limit, span);
                return None;
            }
            arguments.push(self.evaluate(argument));
        }
        if self.mistakes.len() > before {
            return None;
        }
        if let Some(last) = arguments.pop_if(|_| call.expands_last) {
            arguments.extend(self.expand(&last, call.arguments.last()?.span())?);
        }
        Some(arguments)
    }

    /// The arguments that `sequence...` stands for.
    fn expand(&mut self, sequence: &Value, span: &Span) -> Option<Vec<Value>> {
        if sequence.is_null() || !(sequence.ty().is_sequence() || sequence.ty().is_dynamic()) {
            let detail = "The argument before `...` must be a list, a set or a tuple, and not null.";
            self.fail("Invalid argument expansion", detail, span);
            return None;
        }
        let elements = sequence.elements().iter().map(|element| element.clone().with_marks(sequence.marks()));
        if sequence.is_known() { Some(elements.collect()) } else { None }
    }

    fn invoke(&mut self, scope: &dyn Scope, call: &Call, arguments: Vec<Value>, span: &Span) -> Value {
        let renderer = Renderer::new(scope, call.short_name());
        let outcome = match functions::lookup(&call.name) {
            Some(function) => {
                function.call(arguments, &Context { environment: scope.environment(), templates: &renderer })
            }
            None => match scope.call(&call.name, arguments) {
                Some(outcome) => outcome,
                None => return self.unknown_function(call),
            },
        };
        let (fatal_errors, file_refusals) = renderer.into_uncaught_errors();
        self.fatal_errors.extend(fatal_errors.into_iter().map(|fault| fault.at(span)));
        if !file_refusals.is_empty() {
            self.mistakes.extend(file_refusals.into_iter().map(|refusal| refusal.at(span)));
            return Value::DYNAMIC;
        }
        outcome.unwrap_or_else(|error| self.call_failed(call, &error, span))
    }

    #[cold]
    fn call_failed(&mut self, call: &Call, error: &CallError, span: &Span) -> Value {
        if let Some(limit) = error.limit() {
            return self.report_limit(limit, span);
        }
        let reason = if self.hides_values { HIDDEN_REASON } else { error.message.trim_end_matches('.') };
        let detail = format!("`{}` failed: {reason}.", call.name);
        match error.argument.and_then(|position| call.arguments.get(position).or(call.arguments.last())) {
            _ if error.is_file_refused() => self.fail(FILE_REFUSED, detail, span),
            Some(argument) => self.fail("Invalid function argument", detail, argument.span()),
            None => self.fail("Error in function call", detail, span),
        }
    }

    #[cold]
    fn unknown_function(&mut self, call: &Call) -> Value {
        let hint = match call.name.split("::").collect::<Vec<_>>()[..] {
            ["provider", provider, _] => {
                format!(" Check that `{provider}` is in `required_providers`, and that its version has this function.")
            }
            [.., name] => did_you_mean(name, functions::names().chain(SPECIAL_FORMS)),
            [] => String::new(),
        };
        self.fail("Unknown function", format!("There is no function named `{}`.{hint}", call.name), &call.name_span)
    }

    fn special_form(&mut self, name: &str, call: &'a Call, span: &Span) -> Value {
        let (written, expanded) = match call.arguments.split_last() {
            Some((last, written)) if call.expands_last => {
                match self.evaluate_if_valid(last).and_then(|sequence| self.expand(&sequence, last.span())) {
                    Some(expanded) => (written, expanded),
                    None => return Value::DYNAMIC,
                }
            }
            _ => (&call.arguments[..], Vec::new()),
        };
        let before = self.mistakes.len();
        let usage = match (name, written, written.len() + expanded.len()) {
            ("try", _, 1..) => {
                return match self.first_success(written, expanded) {
                    // An unknown value may still fail at apply, and a later argument would then be the result.
                    Some(value) if !value.is_wholly_known() => Value::DYNAMIC,
                    Some(value) => value,
                    None => self.all_failed(before, span),
                };
            }
            ("can", _, 1) => {
                let value = self.first_success(written, expanded);
                self.catch_mistakes(before);
                let is_settled = value.as_ref().is_none_or(Value::is_wholly_known);
                return if is_settled { Value::bool(value.is_some()) } else { Value::unknown(Type::Bool) };
            }
            ("convert", [value, ty], 2) => return self.convert_to(value, ty),
            ("try", ..) => "at least one argument",
            ("can", ..) => "exactly one argument",
            _ => "two arguments, a value and a type",
        };
        self.fail("Invalid function call", format!("`{name}` takes {usage}."), span)
    }

    /// The value of the first argument that evaluates without errors. Errors of earlier arguments are dropped.
    fn first_success(&mut self, written: &'a [Expr], expanded: Vec<Value>) -> Option<Value> {
        let before = self.mistakes.len();
        let attempt = |argument| match self.evaluate_if_valid(argument) {
            None if self.mistakes[before..].iter().any(is_file_refusal) => Some(Value::DYNAMIC),
            value => value,
        };
        let value = written.iter().find_map(attempt).or(expanded.into_iter().next())?;
        self.catch_mistakes(before);
        Some(value)
    }

    fn catch_mistakes(&mut self, from: usize) {
        self.mistakes.extract_if(from.., |mistake| !is_file_refusal(mistake)).for_each(drop);
    }

    #[cold]
    fn all_failed(&mut self, before: usize, span: &Span) -> Value {
        let reasons: String = self.mistakes.drain(before..).map(|it| format!("\n- {}", it.detail)).collect();
        self.fail("Error in function call", format!("No argument of `try` succeeded:{reasons}"), span)
    }

    fn convert_to(&mut self, expr: &'a Expr, ty: &Expr) -> Value {
        let mut mistakes = Diagnostics::new();
        let value = self.evaluate_if_valid(expr);
        let constraint = type_constraint(ty, &mut mistakes);
        let value = if mistakes.has_errors() { None } else { value };
        self.mistakes.extend(mistakes);
        let Some(value) = value else { return Value::DYNAMIC };
        let (value, marks) = value.unmark_deep();
        match constraint.convert(&value) {
            Ok(converted) => self.within_limits(converted.with_marks(marks), expr.span()),
            Err(error) => {
                let is_hidden = self.hides_values || !marks.is_empty();
                let reason = if is_hidden { HIDDEN_REASON.to_owned() } else { error.to_string() };
                self.fail("Invalid function argument", format!("`convert` failed: {reason}."), expr.span())
            }
        }
    }
}

const HIDDEN_REASON: &str = "the reason is not shown, since it may reveal a sensitive or ephemeral value";
