//! Renders the templates of `templatefile` and `templatestring`.
//!
//! Invariant: a template sees only the variables that it is given, and cannot render another template.

use std::cell::RefCell;

use super::Scope;
use super::call::is_file_refusal;
use super::evaluator::Evaluator;
use crate::diagnostic::{Diagnostic, Diagnostics, did_you_mean};
use crate::functions::{CallError, Environment, TemplateRenderer};
use crate::source::SourceFile;
use crate::syntax::ast::ExprKind;
use crate::syntax::{Call, Expr, Traversal, parse_template};
use crate::value::Value;
use crate::value::text::{Quoted, is_identifier};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TemplateFunction {
    File,
    String,
}

impl TemplateFunction {
    fn named(name: &str) -> Option<Self> {
        match name {
            "templatefile" => Some(Self::File),
            "templatestring" => Some(Self::String),
            _ => None,
        }
    }

    /// Why the function `name` cannot be called like this, inside the template of the function `around`, if any.
    pub(super) fn call_restriction(around: Option<Self>, name: &str, call: &Call) -> Option<String> {
        match (around, Self::named(name)) {
            (Some(_), Some(_)) => Some(format!("`{name}` cannot be called from inside another template.")),
            (Some(Self::String), None) if name.starts_with("file") => Some(format!(
                "The template of `templatestring` cannot read files. Pass it the result of `{name}` as a variable."
            )),
            (None, Some(Self::String)) if !call.arguments.first().is_none_or(is_reference) => Some(
                "The first argument of `templatestring` must be a reference, such as `local.template`. \
                 A string that is written in place is a template already."
                    .to_owned(),
            ),
            _ => None,
        }
    }
}

fn is_reference(expr: &Expr) -> bool {
    match expr.kind() {
        ExprKind::Access(base, _) => is_reference(base),
        kind => matches!(kind, ExprKind::Reference(_)),
    }
}

/// Serves one call of a function.
pub(super) struct Renderer<'a> {
    host: &'a dyn Scope,
    function: &'a str,
    fatal_errors: RefCell<Vec<Diagnostic>>,
    file_refusals: RefCell<Vec<Diagnostic>>,
}

impl<'a> Renderer<'a> {
    pub(super) fn new(host: &'a dyn Scope, function: &'a str) -> Self {
        Self { host, function, fatal_errors: RefCell::default(), file_refusals: RefCell::default() }
    }

    /// The errors in the template that nothing suppresses, and those that only an unchosen branch does.
    pub(super) fn into_uncaught_errors(self) -> (Vec<Diagnostic>, Vec<Diagnostic>) {
        (self.fatal_errors.into_inner(), self.file_refusals.into_inner())
    }
}

impl TemplateRenderer for Renderer<'_> {
    fn render(&self, name: &str, source: &str, variables: &Value) -> Result<Value, String> {
        if let Some(key) = variables.keys().iter().find(|key| !is_identifier(key)) {
            return Err(format!("{} cannot be the name of a template variable", Quoted(key)));
        }
        let scope = TemplateScope { host: self.host, variables };
        let mut mistakes = Diagnostics::new();
        let template = parse_template(&SourceFile::new(name, source), &mut mistakes);
        let references = template.traversals_with_type_names();
        mistakes.extend(references.into_iter().filter_map(|traversal| scope.resolve(traversal).err()));
        if mistakes.has_errors() {
            return Err(mistakes.to_string());
        }
        let mut evaluator = Evaluator::new(Some(&scope));
        evaluator.template_function = TemplateFunction::named(self.function);
        let value = evaluator.evaluate(&template);
        self.fatal_errors.borrow_mut().extend(evaluator.fatal_errors);
        self.file_refusals.borrow_mut().extend(evaluator.mistakes.iter().filter(|it| is_file_refusal(it)).cloned());
        mistakes.extend(evaluator.mistakes);
        if mistakes.has_errors() { Err(mistakes.to_string()) } else { Ok(value) }
    }
}

struct TemplateScope<'a> {
    host: &'a dyn Scope,
    variables: &'a Value,
}

impl Scope for TemplateScope<'_> {
    fn resolve(&self, traversal: &Traversal) -> Result<(Value, usize), Diagnostic> {
        let name = &traversal.root;
        self.variables.get(name).map(|value| (value.clone(), 0)).ok_or_else(|| {
            let hint = did_you_mean(name, self.variables.keys());
            let detail = format!("The template is given no variable named `{name}`.{hint}");
            Diagnostic::error("Unknown variable", detail).at(&traversal.head_span(0))
        })
    }

    fn environment(&self) -> &Environment {
        self.host.environment()
    }

    fn call(&self, name: &str, arguments: Vec<Value>) -> Option<Result<Value, CallError>> {
        self.host.call(name, arguments)
    }
}
