//! Turns one stack's declarations into a graph, which every instance of the stack shares.

use std::collections::HashMap;
use std::sync::Arc;

use stackwire_config::stack::{
    BlockKind, Component, Dependency, Output, Provider, Reference, Removed, RemovedTarget, Site, Stack, StackCall,
};
use stackwire_config::{Local, Variable};
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::{Expr, Traversal};
use stackwire_providers::CompiledBody;

use crate::graph::{self, DiGraph, NodeIndex};
use crate::run::{Outcome, Run};

pub(super) struct StackGraph {
    pub stack: Arc<Stack>,
    pub graph: DiGraph<Node, Reason>,
    names: HashMap<Name, NodeIndex>,
}

#[derive(Clone)]
pub(super) enum Node {
    Variable(Arc<Variable>),
    Local(Arc<Local>),
    Output(Arc<Output>),
    /// Without a body if the provider's schema is not at hand.
    Provider(Arc<Provider>, Option<Arc<CompiledBody>>),
    /// Follows all users of that provider block.
    Release(NodeIndex),
    Component(Arc<Component>),
    Call(Arc<StackCall>),
    Removed(Arc<Removed>),
}

/// An embedded stack's `inputs` hold back only what reads its variables; anything else holds back all of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    #[default]
    Block,
    Inputs,
}

#[derive(PartialEq, Eq, Hash)]
enum Name {
    Variable(Arc<str>),
    Local(Arc<str>),
    Provider(Arc<str>, Arc<str>),
    Block(BlockKind, Arc<str>),
}

impl StackGraph {
    pub async fn new(run: &Run, stack: &Arc<Stack>, with_schemas: bool) -> Outcome<Self> {
        let mut this = StackGraph { stack: stack.clone(), graph: DiGraph::new(), names: HashMap::new() };
        let mut diagnostics = Diagnostics::new();
        stack
            .variables
            .iter()
            .for_each(|(name, it)| this.declare(Name::Variable(name.clone()), Node::Variable(it.clone())));
        stack.locals.iter().for_each(|(name, it)| this.declare(Name::Local(name.clone()), Node::Local(it.clone())));
        for ((local_name, name), provider) in &stack.providers {
            let mut body = None;
            if with_schemas {
                let schema =
                    run.providers.schema(&provider.provider).await.map_err(|error| error.or_at(&provider.span));
                let schema = diagnostics.report(schema);
                body = schema.map(|schema| {
                    Arc::new(CompiledBody::new(&provider.config, &schema.config.block, &mut diagnostics))
                });
            }
            this.declare(Name::Provider(local_name.clone(), name.clone()), Node::Provider(provider.clone(), body));
        }
        for (name, component) in &stack.components {
            this.declare(Name::Block(BlockKind::Component, name.clone()), Node::Component(component.clone()));
        }
        for (name, call) in &stack.calls {
            this.declare(Name::Block(BlockKind::Stack, name.clone()), Node::Call(call.clone()));
        }
        let unnamed =
            stack.removed.iter().cloned().map(Node::Removed).chain(stack.outputs.values().cloned().map(Node::Output));
        unnamed.for_each(|node| _ = this.graph.add_node(node));

        let mut edges: Vec<_> =
            this.graph.node_indices().flat_map(|node| this.edges_into(node, &mut diagnostics)).collect();
        edges.sort();
        edges.dedup();
        graph::add_edges(&mut this.graph, edges);
        let mut cycles = Diagnostics::new();
        graph::report_cycles(&this.graph, |node| this.describe(node), &mut cycles);
        let _ = run.check(diagnostics);
        run.check(cycles)?;
        this.add_releases();
        Ok(this)
    }

    pub fn find(&self, reference: Reference<'_>) -> Option<NodeIndex> {
        let name = match reference {
            Reference::Variable(name) => Name::Variable(name.clone()),
            Reference::Local(name) => Name::Local(name.clone()),
            Reference::Component(name) => Name::Block(BlockKind::Component, name.clone()),
            Reference::Stack(name) => Name::Block(BlockKind::Stack, name.clone()),
            Reference::Provider { local_name, name } => Name::Provider(local_name.clone(), name.clone()),
            Reference::EachKey | Reference::EachValue | Reference::Applying => return None,
        };
        self.names.get(&name).copied()
    }

    fn declare(&mut self, name: Name, node: Node) {
        self.names.insert(name, self.graph.add_node(node));
    }

    fn edges_into(&self, node: NodeIndex, diagnostics: &mut Diagnostics) -> Vec<(NodeIndex, NodeIndex, Reason)> {
        let (mut exprs, mut inputs): (Vec<&Expr>, _) = (Vec::new(), None);
        let (mut traversals, mut depends_on): (Vec<&Traversal>, &[Dependency]) = (Vec::new(), &[]);
        match &self.graph[node] {
            Node::Variable(_) | Node::Release(_) => {}
            Node::Local(local) => exprs.push(&local.expr),
            Node::Output(output) => exprs.push(&output.value),
            Node::Provider(provider, body) => {
                exprs.extend(&provider.for_each);
                let site = Site::within(provider.for_each.as_ref());
                let is_valid =
                    |traversal: &&Traversal| diagnostics.report(self.stack.check_reference(traversal, site)).is_some();
                traversals.extend(body.iter().flat_map(|body| body.traversals()).filter(is_valid));
            }
            Node::Component(component) => {
                exprs.extend(
                    component.for_each.iter().chain(&component.inputs).chain(component.module.providers.values()),
                );
                depends_on = &component.depends_on;
            }
            Node::Call(call) => {
                exprs.extend(&call.for_each);
                (inputs, depends_on) = (call.inputs.as_ref(), &call.depends_on);
            }
            Node::Removed(removed) => {
                let keys = removed.stacks.iter().chain([&removed.from]).filter_map(|step| step.key.as_ref());
                exprs.extend(keys.chain(&removed.for_each));
                match &removed.target {
                    RemovedTarget::Component(module) => exprs.extend(module.providers.values()),
                    RemovedTarget::Stack { inputs: given, .. } => inputs = given.as_ref(),
                }
            }
        }
        let named = |traversal: &Traversal| self.find(Reference::parse(traversal).ok()?.0);
        traversals.extend(exprs.into_iter().flat_map(Expr::traversals));
        let listed = depends_on.iter().filter_map(|it| self.names.get(&Name::Block(it.kind, it.name.clone())).copied());
        let of_block = traversals.into_iter().filter_map(named).chain(listed).map(|from| (from, node, Reason::Block));
        of_block
            .chain(
                inputs
                    .into_iter()
                    .flat_map(Expr::traversals)
                    .filter_map(named)
                    .map(|from| (from, node, Reason::Inputs)),
            )
            .collect()
    }

    fn add_releases(&mut self) {
        for node in self.graph.node_indices() {
            if matches!(self.graph[node], Node::Provider(..)) {
                let users: Vec<_> =
                    graph::descendants(&self.graph, node).into_iter().filter(|&it| self.uses(it, node)).collect();
                let release = self.graph.add_node(Node::Release(node));
                graph::add_edges(
                    &mut self.graph,
                    users.into_iter().chain([node]).map(|user| (user, release, Reason::Block)),
                );
            }
        }
    }

    /// A component downstream of a provider's users does not keep that provider running.
    fn uses(&self, user: NodeIndex, provider: NodeIndex) -> bool {
        let may_pass_it_on = |node| matches!(self.graph[node], Node::Local(_) | Node::Call(_));
        self.graph.neighbors_directed(user, graph::Incoming).any(|from| from == provider || may_pass_it_on(from))
    }

    fn describe(&self, node: NodeIndex) -> Option<(String, Span)> {
        Some(match &self.graph[node] {
            Node::Local(it) => (format!("local.{}", it.name), it.span.clone()),
            Node::Provider(it, _) => (format!("provider.{}.{}", it.local_name, it.name), it.span.clone()),
            Node::Component(it) => (format!("component.{}", it.name), it.span.clone()),
            Node::Call(it) => (format!("stack.{}", it.name), it.span.clone()),
            Node::Variable(_) | Node::Output(_) | Node::Release(_) | Node::Removed(_) => return None,
        })
    }
}
