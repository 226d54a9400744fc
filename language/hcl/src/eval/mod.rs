//! Evaluates expressions against a [`Scope`].
//!
//! Invariant: a result is known only if no unknown input could change it, and then it carries the marks of every
//! input that it depends on. An unknown result, which reveals nothing, may lack marks where Terraform's does.
//! Invariant: no diagnostic shows a marked value.

mod access;
mod call;
mod conditional;
mod constructors;
mod evaluator;
mod iteration;
mod operators;
mod remember;
mod render;
mod scope;
mod splat;
mod template;
mod type_expression;
mod variables;

pub use access::{get_attribute, index};
use evaluator::Evaluator;
pub use scope::{Bindings, EmptyScope, Scope};
pub use type_expression::{TypeConstraint, TypeSyntax, type_constraint};
pub use variables::{Assignment, parse_variable, read_variables};

use crate::diagnostic::Diagnostics;
use crate::syntax::Expr;
use crate::value::Value;

/// The value of an expression. A failure adds errors and yields [`Value::DYNAMIC`].
pub fn evaluate(expr: &Expr, scope: &dyn Scope, diagnostics: &mut Diagnostics) -> Value {
    Evaluator::new(Some(scope)).run(expr, diagnostics)
}

/// As [`evaluate`], where neither references nor functions are allowed and JSON strings are not templates: for a
/// variable's default, a description, a module's source.
pub fn evaluate_constant(expr: &Expr, diagnostics: &mut Diagnostics) -> Value {
    Evaluator::new(None).run(expr, diagnostics)
}
