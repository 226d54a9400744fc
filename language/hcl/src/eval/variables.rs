//! Files of variable values: `.tfvars` and `.tfvars.json`.

use std::sync::Arc;

use super::evaluate_constant;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::source::{SourceFile, Span};
use crate::syntax::{Expr, UNSUPPORTED_LINE_ENDS, parse_by_name, parse_expression};
use crate::value::Value;

/// The value that a file gives to one variable.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: Arc<str>,
    pub value: Value,
    pub name_span: Span,
    pub value_span: Span,
}

/// Reads a file of constant arguments, in the syntax that its name says. Those with mistakes are left out.
///
/// Such a file often holds secrets, so its diagnostics give only the place, the kind of mistake and the variable.
pub fn read_variables(file: &Arc<SourceFile>, diagnostics: &mut Diagnostics) -> Vec<Assignment> {
    let mut mistakes = Diagnostics::new();
    let body = parse_by_name(file, &mut mistakes);
    let detail = "This file must give each variable one constant value. Its text is not shown, as it may hold secrets.";
    // What follows a syntax error is misread, and would only add errors that are not there.
    if mistakes.has_errors() {
        diagnostics.extend(without_text(mistakes, detail).into_iter().take(1));
        return Vec::new();
    }
    let attributes = body.just_attributes(&mut mistakes);
    diagnostics.extend(without_text(mistakes, detail));
    let assignments = attributes.into_iter().map(|attribute| Assignment {
        value: read_value(&attribute.name, &attribute.expr, diagnostics),
        name: attribute.name,
        name_span: attribute.name_span,
        value_span: attribute.expr.span().clone(),
    });
    assignments.filter(|assignment| assignment.value.is_known()).collect()
}

/// Reads the text of a value that may be a secret, as `--var` gives it. The result is unknown after a mistake.
pub fn parse_variable(name: &str, text: &str, diagnostics: &mut Diagnostics) -> Value {
    let mut mistakes = Diagnostics::new();
    let expr = parse_expression(&SourceFile::new(format!("<value for var.{name}>"), text), &mut mistakes);
    if !mistakes.has_errors() {
        return read_value(name, &expr, diagnostics);
    }
    diagnostics.extend(invalid_value(name, mistakes));
    Value::DYNAMIC
}

fn read_value(name: &str, expr: &Expr, diagnostics: &mut Diagnostics) -> Value {
    let mut mistakes = Diagnostics::new();
    let value = evaluate_constant(expr, &mut mistakes);
    diagnostics.extend(invalid_value(name, mistakes));
    value
}

fn invalid_value(name: &str, mistakes: Diagnostics) -> Vec<Diagnostic> {
    let detail = format!("The value for `{name}` must be a constant expression, with each string in double quotes.");
    without_text(mistakes, &detail)
}

/// Replaces the details that may quote the input.
fn without_text(mistakes: Diagnostics, detail: &str) -> Vec<Diagnostic> {
    let replace = |mistake: Diagnostic| match mistake.summary.as_str() {
        UNSUPPORTED_LINE_ENDS => mistake,
        _ => Diagnostic { detail: detail.to_owned(), ..mistake },
    };
    mistakes.into_iter().map(replace).collect()
}
