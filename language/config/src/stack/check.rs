//! Checks what one stack's declarations say about each other, and about the modules of its components.

use std::collections::HashMap;

use stackwire_hcl::diagnostic::{Diagnostics, did_you_mean};
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::Expr;

use super::{BlockKind, ComponentModule, Dependency, ReferenceContext, Removed, RemovedTarget, Stack};
use crate::decode::{Report, place};
use crate::references::undeclared;

/// Refuses the `removed` blocks that are wrong whatever their keys turn out to be.
pub(super) fn check_removed(stack: &Stack, diagnostics: &mut Diagnostics) {
    let mut sources = HashMap::new();
    for removed in &stack.removed {
        let kind = removed.target.kind();
        let name = &removed.from.name;
        let Some(parent) = parent_of(stack, removed) else {
            if kind == BlockKind::Stack {
                let detail = "The stack that holds this one is not declared. Remove that stack as a whole instead.";
                diagnostics.error(&removed.span, "Invalid removed block", detail);
            }
            continue;
        };
        let declared = match kind {
            BlockKind::Component => parent.components.get(name).map(|it| (&it.span, it.module.location())),
            BlockKind::Stack => parent.calls.get(name).map(|it| (&it.span, &it.stack.location)),
        };
        if let Some((span, _)) = declared
            && removed.stacks.is_empty()
            && removed.from.key.is_none()
        {
            let detail =
                format!("This block removes `{}.{name}`, which is declared on {}.", kind.keyword(), place(span));
            diagnostics.error(&removed.span, format!("Removed {} is still declared", kind.keyword()), detail);
            continue;
        }
        let path: Vec<_> = removed.stacks.iter().chain([&removed.from]).map(|step| &step.name).collect();
        let location = removed.target.location();
        let first = *sources.entry((kind, path)).or_insert(declared.map_or(location, |(_, it)| it));
        // A source that could not be loaded is given the stack's own location, and has been reported already.
        if first != location && ![first, location].contains(&&stack.location) {
            let detail =
                format!("All instances of `{}.{name}` share one source, and that is `{first}`.", kind.keyword());
            diagnostics.error(&removed.source_span, "Conflicting sources", detail);
        }
    }
}

/// The stack that holds what a block removes, if each step on the way is declared or removed.
fn parent_of<'a>(stack: &'a Stack, removed: &Removed) -> Option<&'a Stack> {
    removed.stacks.iter().try_fold(stack, |stack, step| {
        let removed_stack = |other: &'a Removed| match &other.target {
            RemovedTarget::Stack { stack, .. } if other.stacks.is_empty() && other.from.name == step.name => {
                Some(&**stack)
            }
            _ => None,
        };
        let declared = stack.calls.get(&step.name).map(|call| &*call.stack);
        declared.or_else(|| stack.removed.iter().find_map(|other| removed_stack(other)))
    })
}

/// Checks the references outside providers' `config` blocks, and that each module is given the providers it needs.
pub(super) fn check_uses(stack: &Stack, deferred_diagnostics: &mut Diagnostics) {
    let mut checker = Checker { stack, deferred_diagnostics };
    let validations = stack.variables.values().flat_map(|variable| &variable.validations);
    checker.exprs(validations.flat_map(|it| [&it.condition, &it.error_message]), ReferenceContext::default());
    checker.exprs(stack.locals.values().map(|local| &local.expr), ReferenceContext::default());
    checker.exprs(stack.outputs.values().map(|output| &output.value), ReferenceContext::default());
    checker
        .exprs(stack.providers.values().filter_map(|provider| provider.for_each.as_ref()), ReferenceContext::default());
    for component in stack.components.values() {
        checker.block(&component.for_each, component.inputs.iter().chain(component.module.providers.values()));
        checker.depends_on(&component.depends_on);
        checker.slots(&component.module, &component.span);
    }
    for call in stack.calls.values() {
        checker.block(&call.for_each, &call.inputs);
        checker.depends_on(&call.depends_on);
    }
    for removed in &stack.removed {
        let keys = removed.stacks.iter().chain([&removed.from]).filter_map(|step| step.key.as_ref());
        match &removed.target {
            RemovedTarget::Stack { inputs, .. } => checker.block(&removed.for_each, keys.chain(inputs)),
            RemovedTarget::Component(module) => {
                checker.block(&removed.for_each, keys.chain(module.providers.values()));
                checker.slots(module, &removed.span);
            }
        }
    }
}

/// The summary of an error at a block whose module needs a provider that it is not given.
pub const MISSING_PROVIDER: &str = "Missing provider configuration";

struct Checker<'a> {
    stack: &'a Stack,
    deferred_diagnostics: &'a mut Diagnostics,
}

impl Checker<'_> {
    fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>, ref_context: ReferenceContext) {
        let traversals = exprs.into_iter().flat_map(Expr::traversals_with_type_names);
        self.deferred_diagnostics
            .extend(traversals.filter_map(|traversal| self.stack.check_reference(traversal, ref_context).err()));
    }

    fn block<'e>(&mut self, for_each: &Option<Expr>, arguments: impl IntoIterator<Item = &'e Expr>) {
        self.exprs(for_each, ReferenceContext::default());
        self.exprs(arguments, ReferenceContext::within(for_each.as_ref()));
    }

    fn depends_on(&mut self, dependencies: &[Dependency]) {
        let Stack { components, calls, .. } = self.stack;
        for Dependency { kind, name, span } in dependencies {
            let hint = match kind {
                BlockKind::Component if !components.contains_key(name) => did_you_mean(name, components.keys()),
                BlockKind::Stack if !calls.contains_key(name) => did_you_mean(name, calls.keys()),
                _ => continue,
            };
            self.deferred_diagnostics.push(undeclared(kind.keyword(), name, &hint).at(span));
        }
    }

    fn slots(&mut self, module: &ComponentModule, span: &Span) {
        for slot in module.tree.slots.iter().filter(|slot| module.provider_for(slot).is_none()) {
            let local = module.tree.root().module.local_name_of(slot);
            let provider = slot.provider.short();
            let detail = format!(
                "The module needs a configuration of `{provider}`. Add `{local} = provider.TYPE.NAME` to `providers`."
            );
            self.deferred_diagnostics.error(span, MISSING_PROVIDER, detail);
        }
    }
}
