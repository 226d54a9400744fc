//! Turns a folder of `*.tfcomponent.hcl` files into a [`Stack`].

mod calls;
mod providers;
mod values;

use std::sync::Arc;

use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::syntax::{Block, BodySchema};
use stackwire_sources::Location;

use self::calls::CallDecoder;
use super::files::{CURRENT, OUTDATED, has_suffix};
use super::{RemovedTarget, Stack, check};
use crate::decode::{self, Schema};
use crate::load::Loader;

static FILE: Schema = Schema::new(|| {
    let unlabelled = ["required_providers", "locals", "removed", "moved"];
    let schema = unlabelled.into_iter().fold(BodySchema::new(), |schema, kind| schema.block(kind, &[]));
    let named = ["variable", "output", "component", "stack"];
    named.into_iter().fold(schema, |schema, kind| schema.block(kind, &["name"])).block("provider", &["type", "name"])
});

/// Decodes and checks the stack in `folder`, whose files are `names`.
pub(crate) fn decode(loader: &mut Loader, folder: &Location, names: &[String], diagnostics: &mut Diagnostics) -> Stack {
    let mut stack = Stack::empty(folder.clone());
    let Some(blocks) = read(loader, folder, names, diagnostics) else { return stack };
    providers::decode(&blocks, &mut stack, diagnostics);
    values::decode(&blocks, &mut stack, diagnostics);

    let mut caller = CallDecoder { folder, loader, diagnostics };
    for block in decode::distinct(&blocks, "component", caller.diagnostics) {
        let component = caller.component(block);
        stack.components.insert(component.name.clone(), Arc::new(component));
    }
    for block in decode::distinct(&blocks, "stack", caller.diagnostics) {
        let call = caller.stack_call(block);
        stack.tree_size.add_call(call.stack.tree_size);
        stack.calls.insert(call.name.clone(), Arc::new(call));
    }
    for removed in decode::of_kind(&blocks, "removed").filter_map(|block| caller.removed(block)) {
        if let RemovedTarget::Stack { stack: embedded, .. } = &removed.target {
            stack.tree_size.add_call(embedded.tree_size);
        }
        stack.removed.push(Arc::new(removed));
    }

    check::check_removed(&stack, diagnostics);
    check::check_uses(&stack, &mut loader.deferred_diagnostics);
    stack
}

/// The top-level blocks of all files, unless one of them cannot be parsed.
fn read(loader: &mut Loader, folder: &Location, names: &[String], diagnostics: &mut Diagnostics) -> Option<Vec<Block>> {
    let with_suffix = |suffixes| names.iter().filter(move |name| has_suffix(folder, name, suffixes));
    let bodies: Vec<_> = with_suffix(CURRENT).map(|name| loader.parse(folder, name, diagnostics)).collect();
    if let Some(legacy) = with_suffix(OUTDATED).next() {
        let old = folder.child(legacy);
        let new = legacy.replace(".tfstack.", ".tfcomponent.");
        let detail = format!("`{old}` is not read. Rename it to `{new}`, and every other `*.tfstack.*` file likewise.");
        let summary = "Stack file has an outdated name";
        match bodies.is_empty() {
            true => diagnostics.push(Diagnostic::error(summary, detail)),
            false => loader.deferred_diagnostics.push(Diagnostic::warning(summary, detail)),
        }
    } else if bodies.is_empty() {
        let detail = format!("The folder `{folder}` has no `*.tfcomponent.hcl` or `*.tfcomponent.json` files.");
        loader.deferred_diagnostics.push(Diagnostic::warning("Stack is empty", detail));
    }
    let mut blocks = Vec::new();
    for body in bodies.iter().flatten() {
        let content = body.content(&FILE, diagnostics);
        if let [first, second, ..] = content.blocks_of("required_providers").collect::<Vec<_>>()[..] {
            // Neither block is more wrong than the other, and Terraform's error points at neither.
            let line = first.header_span.start().line;
            let place = decode::place(&second.header_span);
            let detail = format!("A file can have only one, but there are two: on line {line}, and on {place}.");
            diagnostics
                .push(Diagnostic::error("Duplicate `required_providers` block", detail).within(&second.header_span));
        }
        for moved in content.blocks_of("moved") {
            let detail = "A stack file has no `moved` blocks. Put this one into `stackwire.hcl`, beside the root stack's \
                          files, with addresses that begin at the root stack.";
            diagnostics.push(Diagnostic::error("Unsupported block type", detail).at(&moved.type_span));
        }
        blocks.extend(content.blocks);
    }
    if bodies.iter().all(Option::is_some) { Some(blocks) } else { None }
}
