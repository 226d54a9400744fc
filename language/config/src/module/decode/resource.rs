//! `resource`, `data`, `ephemeral`, `action` and `check` blocks.

use std::sync::Arc;

use stackwire_addrs::{self as addrs, ResourceMode};
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::syntax::{Block, BodySchema};

use super::files::Declaration;
use super::{lifecycle, provisioner, refuse_reserved_blocks, repetition, with_escaped};
use crate::Repetition;
use crate::decode::{self, Report, Schema, optional};
use crate::module::{Action, Check, Module, ProviderUse, Resource};

static UNMANAGED: Schema = Schema::new(|| {
    let schema = optional(&["count", "for_each", "provider", "depends_on"]);
    schema.block("lifecycle", &[]).block("locals", &[]).block("_", &[])
});
static MANAGED: Schema = Schema::new(|| provisioner::with_blocks(UNMANAGED.clone()));

pub(super) fn resource(
    declaration: &Declaration,
    mode: ResourceMode,
    module: &Module,
    diagnostics: &mut Diagnostics,
) -> Resource {
    let block = declaration.block;
    let schema = if mode == ResourceMode::Managed { &MANAGED } else { &UNMANAGED };
    let (content, rest) = declaration.body(diagnostics).partial_content(schema, diagnostics);
    refuse_reserved_blocks(&content, &["locals"], diagnostics);
    let type_name = decode::name(&block.labels[0], "resource type", diagnostics);
    let name = decode::name(&block.labels[1], "resource", diagnostics);
    let rules = declaration.lifecycle(diagnostics).map(|body| lifecycle::content(&body, mode, diagnostics));
    let rules = rules.unwrap_or_default();
    Resource {
        config: with_escaped(rest, &content, diagnostics),
        repetition: repetition(&content, diagnostics),
        provider: ProviderUse::of_block(&content, &block.labels[0], module, diagnostics),
        depends_on: decode::traversals(&content, "depends_on", diagnostics),
        preconditions: decode::conditions(&rules, "precondition", diagnostics),
        postconditions: decode::conditions(&rules, "postcondition", diagnostics),
        lifecycle: lifecycle::decode(&rules, diagnostics),
        provisioning: provisioner::decode(&content, diagnostics),
        check: None,
        addr: addrs::Resource { mode, type_name, name },
        type_span: block.labels[0].span.clone(),
        span: block.header_span.clone(),
    }
}

pub(super) fn action(declaration: &Declaration, module: &Module, diagnostics: &mut Diagnostics) -> Action {
    static ACTION: Schema = Schema::new(|| optional(&["count", "for_each", "provider"]).block("config", &[]));
    let block = declaration.block;
    let content = declaration.body(diagnostics).content(&ACTION, diagnostics);
    let type_name = decode::name(&block.labels[0], "action type", diagnostics);
    Action {
        config: decode::config_body(block, &content, diagnostics),
        repetition: repetition(&content, diagnostics),
        provider: ProviderUse::of_block(&content, &block.labels[0], module, diagnostics),
        addr: addrs::Action { type_name, name: decode::name(&block.labels[1], "action", diagnostics) },
        type_span: block.labels[0].span.clone(),
        span: block.header_span.clone(),
    }
}

pub(super) fn check(block: &Block, module: &Module, diagnostics: &mut Diagnostics) -> Check {
    static CHECK: Schema = Schema::new(|| BodySchema::new().block("data", &["type", "name"]).block("assert", &[]));
    let name = decode::name(&block.labels[0], "check", diagnostics);
    let content = block.body.content(&CHECK, diagnostics);
    if content.blocks_of("assert").next().is_none() {
        diagnostics.error(&block.header_span, "Nothing to check", "A `check` block needs an `assert` block.");
    }
    let data = decode::only_block(&content, "data", diagnostics).map(|block| {
        let data = resource(&Declaration::alone(block), ResourceMode::Data, module, diagnostics);
        refuse_meta_arguments(block, &data.repetition, diagnostics);
        Arc::new(Resource { check: Some(name.clone()), ..data })
    });
    Check { name, data, asserts: decode::conditions(&content, "assert", diagnostics), span: block.header_span.clone() }
}

/// A check's own data source is read once, when the check is.
fn refuse_meta_arguments(data: &Block, repetition: &Repetition, diagnostics: &mut Diagnostics) {
    let (content, _) = data.body.partial_content(&UNMANAGED, &mut Diagnostics::new());
    let lifecycles = content.blocks_of("lifecycle").map(|block| &block.header_span);
    for span in repetition.expr().map(|expr| expr.span()).into_iter().chain(lifecycles) {
        let detail = "A data source inside a `check` block cannot have `count`, `for_each` or `lifecycle`.";
        diagnostics.error(span, "Unsupported in a check", detail);
    }
}
