//! Turns one stack's declarations into a graph, which every instance of the stack shares.

use std::collections::HashMap;
use std::sync::Arc;

use stackwire_config::stack::{
    BlockKind, Component, Dependency, Output, Provider, Reference, ReferenceContext, Removed, RemovedTarget, Stack,
    StackCall,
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
    /// These two are worked out only for a run that leaves something out.
    pub reads: std::sync::OnceLock<Vec<Vec<super::reads::Read>>>,
    last_first: std::sync::OnceLock<Vec<NodeIndex>>,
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

/// Its address within its stack.
impl std::fmt::Display for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Node::Variable(variable) => write!(f, "var.{}", variable.name),
            Node::Local(local) => write!(f, "local.{}", local.name),
            Node::Output(output) => write!(f, "output.{}", output.name),
            Node::Provider(provider, _) => write!(f, "provider.{}.{}", provider.local_name, provider.name),
            Node::Release(_) => f.write_str("provider"),
            Node::Component(component) => write!(f, "component.{}", component.name),
            Node::Call(call) => write!(f, "stack.{}", call.name),
            Node::Removed(_) => f.write_str("removed"),
        }
    }
}

/// An embedded stack's `inputs` hold back only what reads its variables; anything else holds back all of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    #[default]
    Block,
    Inputs,
}

/// A declaration of a stack that others can refer to.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Name {
    Variable(Arc<str>),
    Local(Arc<str>),
    Provider(Arc<str>, Arc<str>),
    Block(BlockKind, Arc<str>),
}

impl Name {
    fn of(reference: Reference<'_>) -> Option<Name> {
        Some(match reference {
            Reference::Variable(name) => Name::Variable(name.clone()),
            Reference::Local(name) => Name::Local(name.clone()),
            Reference::Component(name) => Name::Block(BlockKind::Component, name.clone()),
            Reference::Stack(name) => Name::Block(BlockKind::Stack, name.clone()),
            Reference::Provider { local_name, name } => Name::Provider(local_name.clone(), name.clone()),
            Reference::EachKey | Reference::EachValue | Reference::Applying => return None,
        })
    }

    fn in_traversal(traversal: &Traversal) -> Option<Name> {
        Name::of(Reference::parse(traversal).ok()?.0)
    }

    pub fn in_exprs<'e>(exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<Name> {
        exprs.into_iter().flat_map(Expr::traversals).filter_map(Name::in_traversal).collect()
    }
}

/// The declarations that one declaration refers to, by where it does so.
#[derive(Default)]
pub(super) struct References {
    /// In `providers`.
    pub providers: Vec<Name>,
    /// In the `inputs` of an embedded stack.
    pub stack_inputs: Vec<Name>,
    /// In any other argument, including `depends_on`.
    pub arguments: Vec<Name>,
}

/// The expressions of one declaration, but for a provider's `config` block, by the fields of [`References`].
#[derive(Default)]
pub(super) struct Arguments<'a> {
    pub providers: Vec<&'a Expr>,
    pub stack_inputs: Option<&'a Expr>,
    pub others: Vec<&'a Expr>,
    pub depends_on: &'a [Dependency],
}

impl Node {
    pub fn arguments(&self) -> Arguments<'_> {
        let mut found = Arguments::default();
        match self {
            Node::Variable(_) | Node::Release(_) => {}
            Node::Local(local) => found.others.push(&local.expr),
            Node::Output(output) => found.others.push(&output.value),
            Node::Provider(provider, _) => found.others.extend(&provider.for_each),
            Node::Component(component) => {
                found.others.extend(component.for_each.iter().chain(&component.inputs));
                found.providers.extend(component.module.providers.values());
                found.depends_on = &component.depends_on;
            }
            Node::Call(call) => {
                found.others.extend(&call.for_each);
                found.stack_inputs = call.inputs.as_ref();
                found.depends_on = &call.depends_on;
            }
            Node::Removed(removed) => {
                let keys = removed.stacks.iter().chain([&removed.from]).filter_map(|step| step.key.as_ref());
                found.others.extend(keys.chain(&removed.for_each));
                match &removed.target {
                    RemovedTarget::Component(module) => found.providers.extend(module.providers.values()),
                    RemovedTarget::Stack { inputs, .. } => found.stack_inputs = inputs.as_ref(),
                }
            }
        }
        found
    }

    /// Leaves out a provider's `config` block, which the caller reads with or without the provider's schema.
    pub fn references(&self) -> References {
        let Arguments { providers, stack_inputs, others, depends_on } = self.arguments();
        let mut arguments = Name::in_exprs(others);
        arguments.extend(depends_on.iter().map(|block| Name::Block(block.kind, block.name.clone())));
        References { providers: Name::in_exprs(providers), stack_inputs: Name::in_exprs(stack_inputs), arguments }
    }
}

/// Reads a provider's `config` block without its schema.
pub(super) fn exprs_in_body(body: &stackwire_hcl::syntax::Body) -> Vec<Expr> {
    let content = body.content_as_written();
    let own = content.attributes.iter().map(|attribute| attribute.expr.clone());
    own.chain(content.blocks.iter().flat_map(|block| exprs_in_body(&block.body))).collect()
}

impl StackGraph {
    pub async fn new(run: &Run, stack: &Arc<Stack>, with_schemas: bool) -> Outcome<Self> {
        let mut this = StackGraph {
            stack: stack.clone(),
            graph: DiGraph::new(),
            names: HashMap::new(),
            reads: Default::default(),
            last_first: Default::default(),
        };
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
        self.named(&Name::of(reference)?)
    }

    pub fn named(&self, name: &Name) -> Option<NodeIndex> {
        self.names.get(name).copied()
    }

    /// Each node comes before all that it waits for.
    pub fn last_first(&self) -> &[NodeIndex] {
        let reversed = petgraph::visit::Reversed(&self.graph);
        self.last_first.get_or_init(|| petgraph::algo::toposort(reversed, None).unwrap_or_default())
    }

    fn declare(&mut self, name: Name, node: Node) {
        self.names.insert(name, self.graph.add_node(node));
    }

    fn edges_into(&self, node: NodeIndex, diagnostics: &mut Diagnostics) -> Vec<(NodeIndex, NodeIndex, Reason)> {
        let References { mut arguments, providers, stack_inputs } = self.graph[node].references();
        if let Node::Provider(provider, Some(body)) = &self.graph[node] {
            let context = ReferenceContext::within(provider.for_each.as_ref());
            for traversal in body.traversals() {
                if diagnostics.report(self.stack.check_reference(traversal, context)).is_some() {
                    arguments.extend(Name::in_traversal(traversal));
                }
            }
        }
        let of_block = arguments.iter().chain(&providers).map(|name| (name, Reason::Block));
        let all = of_block.chain(stack_inputs.iter().map(|name| (name, Reason::Inputs)));
        all.filter_map(|(name, reason)| Some((*self.names.get(name)?, node, reason))).collect()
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
