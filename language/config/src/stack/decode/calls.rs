//! The blocks that have a `source`: `component`, `stack` and `removed`.

use std::collections::BTreeMap;
use std::sync::Arc;

use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::{Block, BodySchema, Content, Expr, Traversal};
use stackwire_sources::{Constraints, Location, SourceAddr};

use crate::decode::{self, Report, Schema, optional};
use crate::load::Loader;
use crate::module::{Module, ModuleTree};
use crate::references::invalid;
use crate::stack::{
    BlockKind, Component, ComponentModule, Dependency, Reference, Removed, RemovedTarget, Stack, StackCall,
};
use crate::{KeyedName, LocalProvider};

fn with_source(arguments: &[&str]) -> BodySchema {
    optional(arguments).required("source").optional("version").optional("for_each").optional("inputs")
}

/// Decodes the blocks of the stack in `folder`, and loads what they call.
pub(super) struct CallDecoder<'a, 'b> {
    pub folder: &'a Location,
    pub loader: &'a mut Loader<'b>,
    pub diagnostics: &'a mut Diagnostics,
}

impl CallDecoder<'_, '_> {
    pub fn component(&mut self, block: &Block) -> Component {
        static COMPONENT: Schema = Schema::new(|| with_source(&["providers", "depends_on"]));
        let content = block.body.content(&COMPONENT, self.diagnostics);
        Component {
            name: decode::name(&block.labels[0], "component", self.diagnostics),
            module: self.module(&content),
            for_each: content.expr("for_each").cloned(),
            inputs: content.expr("inputs").cloned(),
            depends_on: self.depends_on(&content),
            span: block.header_span.clone(),
        }
    }

    pub fn stack_call(&mut self, block: &Block) -> StackCall {
        static STACK: Schema = Schema::new(|| with_source(&["depends_on"]));
        let content = block.body.content(&STACK, self.diagnostics);
        StackCall {
            name: decode::name(&block.labels[0], "stack", self.diagnostics),
            stack: self.stack(&content, &block.header_span),
            for_each: content.expr("for_each").cloned(),
            inputs: content.expr("inputs").cloned(),
            depends_on: self.depends_on(&content),
            span: block.header_span.clone(),
        }
    }

    pub fn removed(&mut self, block: &Block) -> Option<Removed> {
        static REMOVED: Schema = Schema::new(|| with_source(&["providers"]).required("from").block("lifecycle", &[]));
        let content = block.body.content(&REMOVED, self.diagnostics);
        let destroy = decode::destroys(&content, self.diagnostics);
        let from_expr = content.expr("from")?;
        let source_span = content.expr("source")?.span().clone();
        let Some((stacks, kind, from)) = removed_address(from_expr) else {
            let detail = "`from` must be the address of a component or an embedded stack, without quotes, \
                          such as `component.web[\"eu\"]` or `stack.shop.component.db`.";
            self.diagnostics.error(from_expr.span(), "Invalid address", detail);
            return None;
        };
        let for_each = content.attribute("for_each");
        let uses_each = |key: &Expr| key.traversals().iter().any(|traversal| &*traversal.root == "each");
        if let Some(for_each) = for_each
            && !stacks.iter().chain([&from]).filter_map(|step| step.key.as_ref()).any(uses_each)
        {
            let detail = "With `for_each`, a key in `from` must use `each`, so that the instances differ.";
            self.diagnostics.error(&for_each.name_span, "Unused for_each", detail);
        }
        let (target, unwanted) = match kind {
            BlockKind::Component => (RemovedTarget::Component(self.module(&content)), "inputs"),
            BlockKind::Stack => {
                let stack = self.stack(&content, &block.header_span);
                (RemovedTarget::Stack { stack, inputs: content.expr("inputs").cloned() }, "providers")
            }
        };
        if let Some(attribute) = content.attribute(unwanted) {
            let detail = format!("A block that removes a {} takes no `{unwanted}`.", kind.keyword());
            self.diagnostics.error(&attribute.name_span, "Unsupported argument", detail);
        }
        let for_each = for_each.map(|it| it.expr.clone());
        let from_span = from_expr.span().clone();
        Some(Removed {
            stacks,
            from,
            from_span,
            source_span,
            target,
            for_each,
            destroy,
            span: block.header_span.clone(),
        })
    }

    /// The `source` argument, with the versions that go with it.
    fn source<'c>(&mut self, content: &'c Content) -> Option<(SourceAddr, Constraints, &'c Span)> {
        let expr = content.expr("source")?;
        let address: SourceAddr = decode::parsed(expr, "source", self.diagnostics)?;
        let versions = match (content.expr("version"), address.is_registry()) {
            (None, false) => Constraints::default(),
            (Some(version), true) => decode::parsed(version, "version constraint", self.diagnostics)?,
            (None, true) => {
                let detail = "This is a registry address, so the block needs `version`. A local path starts with `./`.";
                self.diagnostics.error(expr.span(), "Missing required argument", detail);
                return None;
            }
            (Some(version), false) => {
                self.diagnostics.error(
                    version.span(),
                    "Unsupported argument",
                    "Only a registry source has a `version`.",
                );
                return None;
            }
        };
        Some((address, versions, expr.span()))
    }

    fn module(&mut self, content: &Content) -> ComponentModule {
        let tree = self.source(content).and_then(|(address, versions, span)| {
            let is_remote = matches!(address, SourceAddr::Remote { .. });
            let resolved = self.loader.resolve(self.folder, address, versions, span);
            // As in Terraform, a remote package can be missing from a configuration that is only opened.
            let folder = if is_remote { &mut self.loader.deferred_diagnostics } else { &mut *self.diagnostics }
                .report(resolved)?;
            Some(self.loader.tree(&folder, span))
        });
        let tree =
            tree.unwrap_or_else(|| Arc::new(ModuleTree::build(Module::broken(self.folder.clone()), self.diagnostics)));
        ComponentModule { tree, providers: self.providers(content) }
    }

    fn stack(&mut self, content: &Content, place: &Span) -> Arc<Stack> {
        let stack = self.source(content).and_then(|(address, versions, span)| {
            let folder = self.diagnostics.report(self.loader.resolve(self.folder, address, versions, span))?;
            let loaded = self.loader.stack(&folder, self.diagnostics);
            self.diagnostics.report(loaded.map_err(|error| error.at(place)))
        });
        stack.unwrap_or_else(|| Arc::new(Stack::empty(self.folder.clone())))
    }

    fn providers(&mut self, content: &Content) -> BTreeMap<LocalProvider, Expr> {
        let mut providers = BTreeMap::new();
        let Some(attribute) = content.attribute("providers") else { return providers };
        for item in decode::items(attribute, self.diagnostics) {
            if let Some(local) = decode::local_provider(&item.key, self.diagnostics)
                && providers.insert(local.clone(), item.value.clone()).is_some()
            {
                self.diagnostics.error(item.key.span(), "Duplicate provider", format!("`{local}` is already set."));
            }
        }
        providers
    }

    fn depends_on(&mut self, content: &Content) -> Vec<Dependency> {
        let traversals = decode::traversals(content, "depends_on", self.diagnostics);
        traversals.iter().filter_map(|traversal| dependency(traversal, &mut self.loader.deferred_diagnostics)).collect()
    }
}

fn dependency(traversal: &Traversal, deferred_diagnostics: &mut Diagnostics) -> Option<Dependency> {
    let (kind, name) = match deferred_diagnostics.report(Reference::parse(traversal))?.0 {
        Reference::Component(name) => (BlockKind::Component, name),
        Reference::Stack(name) => (BlockKind::Stack, name),
        _ => {
            deferred_diagnostics
                .push(invalid(traversal, "In a stack, `depends_on` takes only components and embedded stacks."));
            return None;
        }
    };
    if traversal.steps.len() > 1 {
        let detail = format!("`depends_on` takes whole blocks, so this waits for all of `{}.{name}`.", kind.keyword());
        deferred_diagnostics.warning(&traversal.span, "Dependency is on the whole block", detail);
    }
    Some(Dependency { kind, name: name.clone(), span: traversal.span.clone() })
}

/// The embedded stacks that an address passes through, and its last step.
fn removed_address(expr: &Expr) -> Option<(Vec<KeyedName>, BlockKind, KeyedName)> {
    let names = decode::keyed_names(expr.without_interpolation().as_address()?)?;
    let (mut stacks, rest) = decode::split_calls("stack", &names);
    match decode::split_calls("component", rest) {
        (mut components, []) if components.len() == 1 => Some((stacks, BlockKind::Component, components.pop()?)),
        _ if rest.is_empty() => stacks.pop().map(|last| (stacks, BlockKind::Stack, last)),
        _ => None,
    }
}
