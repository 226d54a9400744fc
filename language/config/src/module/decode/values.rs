//! `variable` and `output` blocks.

use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::eval::{TypeConstraint, type_constraint};
use stackwire_hcl::syntax::{Content, Expr, Traversal};
use stackwire_hcl::types::Type;

use super::call::is_reserved;
use super::files::Declaration;
use crate::decode::{self, Report, Schema, optional};
use crate::module::Output;
use crate::{Deprecation, Variable};

pub(super) fn variable(declaration: &Declaration, diagnostics: &mut Diagnostics) -> Variable {
    static VARIABLE: Schema = Schema::new(|| {
        optional(&["description", "type", "default", "nullable", "sensitive", "ephemeral", "deprecated", "const"])
            .block("validation", &[])
    });
    let block = declaration.block;
    let content = declaration.body(diagnostics).content(&VARIABLE, diagnostics);
    let constraint = content.expr("type").map(|expr| variable_type(expr, diagnostics));
    let mut variable = decode::variable(block, &content, constraint, diagnostics);
    variable.nullable = decode::bool_argument(&content, "nullable", diagnostics).unwrap_or(true);
    variable.deprecated = deprecation(&content, diagnostics);

    let name = variable.name.clone();
    if is_reserved(&name) {
        let detail = format!("`{name}` is reserved in a `module` block, so no variable can have that name.");
        diagnostics.error(&block.labels[0].span, "Invalid variable name", detail);
    }
    if content.attribute("const").is_some() {
        let detail = "A module in a stack cannot have a variable that sets `const`.";
        diagnostics.error(&block.header_span, "Constant variables are not supported", detail);
    }
    if let Some(expr) = content.expr("default") {
        let place = declaration.overrides.last().map_or(expr.span(), |block| &block.header_span);
        let default = decode::default_value(expr, &variable, place, diagnostics);
        if default.is_null() && !variable.nullable {
            diagnostics.error(place, "Invalid default", "The default cannot be null, since `nullable` is false.");
        }
        variable.default = Some(default);
    }
    let is_own = |it: &Traversal| &*it.root == "var" && it.attribute(0) == Some(&name);
    for condition in variable.validations.iter().map(|validation| &validation.condition) {
        let traversals = condition.traversals();
        if !traversals.is_empty() && !traversals.into_iter().any(is_own) {
            let detail = format!("The condition must refer to `var.{name}`, the value that it is about.");
            diagnostics.error(condition.span(), "Invalid validation condition", detail);
        }
    }
    variable
}

/// A variable's type can also be a bare `list` or `map`, as in Terraform 0.11.
fn variable_type(expr: &Expr, diagnostics: &mut Diagnostics) -> TypeConstraint {
    match expr.as_keyword().as_deref() {
        Some("list") => Type::list(Type::Dynamic).into(),
        Some("map") => Type::map(Type::Dynamic).into(),
        _ => type_constraint(expr, diagnostics),
    }
}

pub(super) fn output(declaration: &Declaration, diagnostics: &mut Diagnostics) -> Option<Output> {
    static OUTPUT: Schema = Schema::new(|| {
        optional(&["description", "type", "sensitive", "ephemeral", "deprecated", "depends_on"])
            .required("value")
            .block("precondition", &[])
    });
    let content = declaration.body(diagnostics).content(&OUTPUT, diagnostics);
    Some(Output {
        name: decode::name(&declaration.block.labels[0], "output", diagnostics),
        description: decode::string_argument(&content, "description", diagnostics),
        constraint: content.expr("type").map(|expr| type_constraint(expr, diagnostics)),
        sensitive: decode::flag(&content, "sensitive", diagnostics),
        ephemeral: decode::flag(&content, "ephemeral", diagnostics),
        deprecated: deprecation(&content, diagnostics),
        depends_on: decode::traversals(&content, "depends_on", diagnostics),
        preconditions: decode::conditions(&content, "precondition", diagnostics),
        span: declaration.block.header_span.clone(),
        value: content.expr("value")?.clone(),
    })
}

fn deprecation(content: &Content, diagnostics: &mut Diagnostics) -> Option<Deprecation> {
    let attribute = content.attribute("deprecated")?;
    Some(Deprecation { message: decode::string(&attribute.expr, diagnostics)?, span: attribute.span.clone() })
}
