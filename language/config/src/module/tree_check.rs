//! Checks what depends on a module's place in its tree.

use std::collections::HashSet;
use std::sync::Arc;

use stackwire_addrs::ConfigResource;
use stackwire_hcl::diagnostic::{Diagnostics, did_you_mean};

use super::{Import, Module, ModuleCall, ModuleTree};
use crate::decode::Report;

pub(super) fn check(tree: &ModuleTree, deferred_diagnostics: &mut Diagnostics, plan_findings: &mut Diagnostics) {
    let root = &tree.root().module;
    check_root(root, deferred_diagnostics);
    for node in &tree.nodes {
        for import in &node.module.imports {
            check_import(tree, import, &import.target(&node.path), deferred_diagnostics, plan_findings);
        }
    }
    plan_findings.extend(root.plan_findings.iter().cloned());
    let mut seen = HashSet::new();
    for (_, call) in tree.nodes.iter().filter_map(|node| node.parent.as_ref()) {
        if seen.insert(Arc::as_ptr(call)) {
            check_called(call, deferred_diagnostics);
            plan_findings.extend(call.module.plan_findings.iter().cloned());
        }
    }
}

fn check_root(module: &Module, deferred_diagnostics: &mut Diagnostics) {
    for output in module.outputs.values() {
        if output.ephemeral {
            let detail = "A component's outputs are kept in state, so its root module can have no ephemeral one.";
            deferred_diagnostics.error(&output.span, "Ephemeral output is not allowed", detail);
        }
        if let Some(deprecation) = &output.deprecated {
            let detail = "Only a module that another module calls can deprecate an output.";
            deferred_diagnostics.error(&deprecation.span, "Deprecated output is not allowed", detail);
        }
    }
}

fn check_called(call: &ModuleCall, deferred_diagnostics: &mut Diagnostics) {
    let module = &call.module;
    if let Some(span) = &module.backend {
        deferred_diagnostics.warning(
            span,
            "Backend is ignored",
            "The stack decides where state is kept, not its modules.",
        );
    }
    for passed in module.calls.values().flat_map(|nested| &nested.providers) {
        let local = &passed.in_parent.local;
        if local.alias.is_none() && !call.providers.iter().any(|given| given.in_child.local == *local) {
            let detail =
                format!("The module passes `{local}` on by name, but only inherits it. List it in `providers`.");
            deferred_diagnostics.warning(&call.span, "Provider is not passed explicitly", detail);
        }
    }
}

fn check_import(
    tree: &ModuleTree,
    import: &Import,
    target: &ConfigResource,
    deferred_diagnostics: &mut Diagnostics,
    plan_findings: &mut Diagnostics,
) {
    let Some(resource) = tree.resource(target) else {
        let declared = tree.node(&target.module).into_iter().flat_map(|node| node.module.resources.keys());
        let hint = did_you_mean(&target.resource.to_string(), declared.map(ToString::to_string));
        let detail = format!("There is no `resource` block for `{target}` to import to.{hint}");
        let deferred_diagnostics = if target.module.is_root() { plan_findings } else { deferred_diagnostics };
        return deferred_diagnostics.error(&import.to_span, "Import target is not declared", detail);
    };
    if let Some(provider) = &import.provider
        && (resource.provider.span.is_none() || resource.provider.local != provider.local)
    {
        let detail = format!("An import uses the provider of its resource. Set `provider` on `{target}` instead.");
        deferred_diagnostics.error(provider.span.as_ref().unwrap_or(&import.span), "Invalid import provider", detail);
    }
}
