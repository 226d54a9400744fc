//! Draws the edges of a module tree's graph from its references, checking each reference on the way.

use std::sync::Arc;

use stackwire_addrs::{InstanceKey, Resource};
use stackwire_config::module::{ActionEvent, ImportedObject, ModuleCall, Reference, ReferenceContext};
use stackwire_config::{Condition, Deprecation, Repetition};
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::{AddressStep, Expr, Traversal, TraversalStep};
use stackwire_providers::CompiledBody;
use stackwire_providers::object::check_traversal;

use super::scope::CALLER;
use super::{Compiled, Node, ResourceBlock};
use crate::graph::{self, NodeIndex};

type Edge = (NodeIndex, NodeIndex, Option<InstanceKey>);

pub(super) fn link(compiled: &mut Compiled) {
    let mut edges = Vec::new();
    for node in compiled.graph.node_indices() {
        let mut found = Diagnostics::new();
        let diagnostics = &mut found;
        edges.extend(
            Linker { compiled, node, module: 0, may_name_itself: false, edges: Vec::new(), diagnostics }.link(),
        );
        if !found.is_empty() {
            compiled.findings.push((node, found));
        }
    }
    edges.sort();
    edges.dedup();
    graph::add_edges(&mut compiled.graph, edges);
}

/// The node of the whole block that a reference names.
pub(super) fn named_by(compiled: &Compiled, module: usize, traversal: &Traversal) -> Option<NodeIndex> {
    let layout = &compiled.modules[module];
    match Reference::parse(traversal).ok()?.0 {
        Reference::Variable(name) => layout.variables.get(name).copied(),
        Reference::Local(name) => layout.locals.get(name).copied(),
        Reference::Call(name) => Some(compiled.modules[*compiled.tree.nodes[module].children.get(name)?].done),
        Reference::Resource { mode, type_name, name } => {
            let block = layout.resources.get(&Resource::new(mode, type_name.clone(), name.clone()))?;
            Some(compiled.resources[*block].node)
        }
        _ => None,
    }
}

/// Finds what one node waits for.
struct Linker<'a> {
    compiled: &'a Compiled,
    node: NodeIndex,
    /// The module in which names are looked up.
    module: usize,
    /// A variable's validation and a provisioner may name their own block.
    may_name_itself: bool,
    edges: Vec<Edge>,
    diagnostics: &'a mut Diagnostics,
}

impl<'a> Linker<'a> {
    fn link(mut self) -> Vec<Edge> {
        let compiled = self.compiled;
        match &compiled.graph[self.node] {
            Node::Expand(module) => {
                if let Some(call) = self.enter_caller(*module) {
                    self.after(compiled.modules[self.module].expand);
                    self.exprs(call.repetition.expr(), ReferenceContext::default());
                    self.depends_on(&call.depends_on);
                }
            }
            Node::Done(module) => {
                self.after(compiled.modules[*module].expand);
                if self.enter_caller(*module).is_some() {
                    self.before(compiled.modules[self.module].done);
                }
            }
            Node::Variable(module, variable) => {
                self.belong_to(*module);
                self.may_name_itself = true;
                self.conditions(&variable.validations, ReferenceContext::default());
                self.may_name_itself = false;
                let call = self.enter_caller(*module);
                if let Some((call, argument)) = call.and_then(|call| Some((call, call.arguments.get(&variable.name)?)))
                {
                    self.exprs([&argument.expr], ReferenceContext::within(&call.repetition));
                }
            }
            Node::Local(module, local) => {
                self.belong_to(*module);
                self.exprs([&local.expr], ReferenceContext::default());
            }
            Node::Output(module, output) => {
                self.belong_to(*module);
                self.exprs([&output.value], ReferenceContext::default());
                self.conditions(&output.preconditions, ReferenceContext::default());
                self.depends_on(&output.depends_on);
            }
            Node::Check(module, check) => {
                self.enter(*module);
                self.conditions(
                    &check.asserts,
                    ReferenceContext { check: Some(&check.name), ..ReferenceContext::default() },
                );
            }
            Node::Import(module, import) => {
                self.enter(*module);
                let (ImportedObject::Id(object) | ImportedObject::Identity(object)) = &import.object;
                let keys = import.modules.iter().filter_map(|step| step.key.as_ref()).chain(&import.key);
                self.exprs(&import.for_each, ReferenceContext::default());
                self.exprs(
                    keys.chain([object]),
                    ReferenceContext { each: import.for_each.is_some(), ..ReferenceContext::default() },
                );
                if let Some(block) = compiled.block(&import.target(&compiled.tree.nodes[*module].path)) {
                    self.before(block.node);
                }
            }
            Node::Action(id) => {
                let block = &compiled.actions[*id];
                self.enter(block.module);
                self.exprs(block.config.repetition.expr(), ReferenceContext::default());
                let context = ReferenceContext::within(&block.config.repetition);
                let traversals = block.body.traversals().into_iter().filter(|it| &*it.root != CALLER);
                traversals.for_each(|traversal| self.reference(traversal, context));
            }
            Node::Resource(id) => self.resource(&compiled.resources[*id]),
            Node::AfterActions(id) => {
                let block = &compiled.resources[*id];
                self.enter(block.module);
                self.after(block.node);
                self.triggers(block, &[ActionEvent::AfterCreate, ActionEvent::AfterUpdate]);
            }
            Node::Close(_) => {}
        }
        self.edges
    }

    fn resource(&mut self, block: &'a ResourceBlock) {
        let config = &block.config;
        let context = ReferenceContext::of(&block.config);
        // Nothing may wait for a check, since its data source is read after all changes.
        if config.check.is_some() {
            self.enter(block.module)
        } else {
            self.belong_to(block.module)
        }
        self.may_name_itself = matches!(config.repetition, Repetition::Single);
        for body in block.provisioners.iter().flat_map(|it| it.connections.iter().chain([&it.body])) {
            self.body(body, context.with_self());
        }
        self.may_name_itself = false;
        self.exprs(config.repetition.expr(), ReferenceContext::default());
        self.body(&block.body, context);
        self.conditions(&config.preconditions, context);
        self.conditions(&config.postconditions, context.with_self());
        self.depends_on(&config.depends_on);
        self.triggers(block, &[ActionEvent::BeforeCreate, ActionEvent::BeforeUpdate]);
        // What these need is then deleted after the resource.
        self.triggers(block, &[ActionEvent::BeforeDestroy, ActionEvent::AfterDestroy]);
        for trigger in &config.lifecycle.replace_triggered_by {
            let Some(&named) = self.compiled.modules[block.module].resources.get(&trigger.resource) else { continue };
            let named = &self.compiled.resources[named];
            self.after(named.node);
            let names = trigger.path.iter().map_while(|step| match step.clone() {
                AddressStep::Attribute { name, span } => Some(TraversalStep::Attribute { name, span }),
                AddressStep::Index { .. } => None,
            });
            check_traversal(&named.schema.block, &names.collect::<Vec<_>>(), self.diagnostics);
        }
    }

    fn triggers(&mut self, block: &ResourceBlock, events: &[ActionEvent]) {
        let triggers = block.config.lifecycle.action_triggers.iter();
        for trigger in triggers.filter(|trigger| trigger.events.iter().any(|event| events.contains(event))) {
            let keys = trigger.actions.iter().filter_map(|action| action.key.as_ref());
            self.exprs(keys.chain(&trigger.condition), ReferenceContext::of(&block.config));
            let declared = &self.compiled.modules[block.module].actions;
            for id in trigger.actions.iter().filter_map(|action| declared.get(&action.action)) {
                self.after(self.compiled.actions[*id].node);
            }
        }
    }

    fn after(&mut self, other: NodeIndex) {
        self.edges.push((other, self.node, None));
    }

    fn before(&mut self, other: NodeIndex) {
        self.edges.push((self.node, other, None));
    }

    fn enter(&mut self, module: usize) {
        self.module = module;
        self.after(self.compiled.modules[module].expand);
    }

    fn belong_to(&mut self, module: usize) {
        self.enter(module);
        self.before(self.compiled.modules[module].done);
    }

    fn enter_caller(&mut self, module: usize) -> Option<&'a Arc<ModuleCall>> {
        let (parent, call) = self.compiled.tree.nodes[module].parent.as_ref()?;
        self.module = *parent;
        Some(call)
    }

    fn depends_on(&mut self, entries: &[Traversal]) {
        for entry in entries {
            if let Some(target) = named_by(self.compiled, self.module, entry) {
                self.after(target);
            }
        }
    }

    fn conditions(&mut self, conditions: &[Condition], context: ReferenceContext<'_>) {
        self.exprs(conditions.iter().flat_map(|rule| [&rule.condition, &rule.error_message]), context);
    }

    fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>, context: ReferenceContext<'_>) {
        exprs.into_iter().flat_map(Expr::traversals).for_each(|traversal| self.reference(traversal, context));
    }

    fn body(&mut self, body: &CompiledBody, context: ReferenceContext<'_>) {
        body.traversals().into_iter().for_each(|traversal| self.reference(traversal, context));
    }

    fn reference(&mut self, traversal: &Traversal, context: ReferenceContext<'_>) {
        let compiled = self.compiled;
        let checked = compiled.tree.nodes[self.module].module.check_reference(traversal, context);
        let Some((_, steps)) = self.diagnostics.report(checked) else { return };
        let Some(target) = named_by(compiled, self.module, traversal) else { return };
        match &compiled.graph[target] {
            Node::Resource(id) => {
                let block = &compiled.resources[*id];
                let key = if block.config.repetition.expr().is_some() { traversal.index(steps) } else { None };
                check_traversal(
                    &block.schema.block,
                    &traversal.steps[steps + usize::from(key.is_some())..],
                    self.diagnostics,
                );
                let key = key.and_then(|key| match block.config.repetition {
                    Repetition::Count(_) => key.as_i64().map(InstanceKey::Int),
                    _ => key.as_shared_str().cloned().map(InstanceKey::Str),
                });
                if target != self.node {
                    self.edges.push((target, self.node, key));
                } else if !self.may_name_itself {
                    let detail = format!("A block cannot refer to itself: {0} -> {0}.", block.config.addr);
                    self.diagnostics.push(Diagnostic::error("Cycle", detail).at(&traversal.span));
                }
            }
            _ if target == self.node && self.may_name_itself => {}
            Node::Done(child) => {
                let tree_node = &compiled.tree.nodes[*child];
                match tree_node.parent.as_ref().and_then(|(_, call)| call.output_read_by(traversal)) {
                    Some(name) => {
                        self.after(compiled.modules[*child].outputs[name]);
                        self.warn_if_deprecated(tree_node.module.outputs[name].deprecated.as_ref(), &traversal.span);
                    }
                    None => self.after(target),
                }
            }
            _ => self.after(target),
        }
    }

    fn warn_if_deprecated(&mut self, deprecation: Option<&Deprecation>, user: &Span) {
        let is_deprecated_too =
            matches!(&self.compiled.graph[self.node], Node::Output(_, it) if it.deprecated.is_some());
        if let Some(deprecation) = deprecation
            && !is_deprecated_too
            && !self.compiled.ignores_deprecations(self.module)
        {
            self.diagnostics.push(Diagnostic::warning("Deprecated output used", &deprecation.message).at(user));
        }
    }
}
