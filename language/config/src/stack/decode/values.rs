//! `variable`, `locals` and `output` blocks.

use std::sync::Arc;

use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::eval::{TypeConstraint, TypeSyntax};
use stackwire_hcl::syntax::{Block, Call, Content};
use stackwire_hcl::types::Type;

use super::providers::provider_named;
use crate::Variable;
use crate::decode::{self, Schema, optional};
use crate::stack::{Output, Stack, provider_config_type};

pub(super) fn decode(blocks: &[Block], stack: &mut Stack, diagnostics: &mut Diagnostics) {
    decode::of_kind(blocks, "locals").for_each(|block| decode::add_locals(block, &mut stack.locals, diagnostics));
    for block in decode::distinct(blocks, "variable", diagnostics) {
        let variable = variable(block, stack, diagnostics);
        stack.variables.insert(variable.name.clone(), Arc::new(variable));
    }
    for block in decode::distinct(blocks, "output", diagnostics) {
        if let Some(output) = output(block, stack, diagnostics) {
            stack.outputs.insert(output.name.clone(), Arc::new(output));
        }
    }
}

fn variable(block: &Block, stack: &Stack, diagnostics: &mut Diagnostics) -> Variable {
    static VARIABLE: Schema = Schema::new(|| {
        optional(&["description", "default", "sensitive", "ephemeral"]).required("type").block("validation", &[])
    });
    let content = block.body.content(&VARIABLE, diagnostics);
    let variable = decode::variable(block, &content, constraint(&content, stack, diagnostics), diagnostics);
    let default =
        content.expr("default").map(|it| decode::default_value(it, &variable, &block.header_span, diagnostics));
    Variable { default, ..variable }
}

fn output(block: &Block, stack: &Stack, diagnostics: &mut Diagnostics) -> Option<Output> {
    static OUTPUT: Schema =
        Schema::new(|| optional(&["description", "sensitive", "ephemeral"]).required("type").required("value"));
    let content = block.body.content(&OUTPUT, diagnostics);
    Some(Output {
        name: decode::name(&block.labels[0], "output", diagnostics),
        description: decode::string_argument(&content, "description", diagnostics),
        sensitive: decode::flag(&content, "sensitive", diagnostics),
        ephemeral: decode::flag(&content, "ephemeral", diagnostics),
        span: block.header_span.clone(),
        constraint: constraint(&content, stack, diagnostics)?,
        value: content.expr("value")?.clone(),
    })
}

/// The `type` argument, which in a stack can use `providerconfig` but not `any`.
fn constraint(content: &Content, stack: &Stack, diagnostics: &mut Diagnostics) -> Option<TypeConstraint> {
    let extension = |call: &Call, diagnostics: &mut Diagnostics| {
        if &*call.name != "providerconfig" {
            return None;
        }
        Some(diagnostics.report(provider_config(call, stack)).unwrap_or(Type::Dynamic))
    };
    Some(TypeSyntax { allows_any: false, extension: &extension }.read(content.expr("type")?, diagnostics))
}

fn provider_config(call: &Call, stack: &Stack) -> Result<Type, Diagnostic> {
    if let [argument] = &call.arguments[..]
        && let Some(name) = argument.as_keyword()
    {
        return provider_named(stack, &name, argument.span()).map(|provider| provider_config_type(&provider));
    }
    let detail = "`providerconfig` takes a provider's local name, without quotes: `providerconfig(aws)`.";
    Err(Diagnostic::error("Invalid type", detail).at(&call.name_span))
}
