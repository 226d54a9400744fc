//! Files of variable values: `.tfvars` and `.tfvars.json`.

use std::sync::Arc;

use super::evaluate_constant;
use crate::diagnostic::Diagnostics;
use crate::source::{SourceFile, Span};
use crate::syntax::parse_by_name;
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
pub fn read_variables(file: &Arc<SourceFile>, diagnostics: &mut Diagnostics) -> Vec<Assignment> {
    let attributes = parse_by_name(file, diagnostics).just_attributes(diagnostics);
    let assignments = attributes.into_iter().map(|attribute| Assignment {
        name: attribute.name,
        value: evaluate_constant(&attribute.expr, diagnostics),
        name_span: attribute.name_span,
        value_span: attribute.expr.span().clone(),
    });
    assignments.filter(|assignment| assignment.value.is_known()).collect()
}
