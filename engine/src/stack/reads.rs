//! Which instances and outputs of other blocks a declaration of a stack reads, as far as its text says.

use std::sync::Arc;

use stackwire_addrs::InstanceKey;
use stackwire_config::stack::{Reference, Stack};
use stackwire_hcl::syntax::{Expr, Traversal};

use super::graph::{Name, Node, StackGraph, exprs_in_body};
use crate::graph::{Incoming, NodeIndex};

pub(super) struct Read {
    pub source: NodeIndex,
    pub instance: Instance,
    pub outputs: Outputs,
}

pub(super) enum Instance {
    Any,
    /// The one that has the reader's own key.
    Same,
    One(InstanceKey),
}

pub(super) enum Outputs {
    /// As in `depends_on`.
    None,
    One(Arc<str>),
    All,
}

impl Node {
    pub fn for_each(&self) -> Option<&Expr> {
        match self {
            Node::Provider(it, _) => it.for_each.as_ref(),
            Node::Component(it) => it.for_each.as_ref(),
            Node::Call(it) => it.for_each.as_ref(),
            // Its keys are not those of the instances that it names.
            _ => None,
        }
    }
}

/// Whether `each.value` is also the key.
fn is_set(stack: &Stack, expr: &Expr) -> bool {
    let mut expr = expr;
    // Compiling has refused any cycle of locals.
    loop {
        let Some(traversal) = expr.as_traversal() else { return expr.as_call().is_some_and(|it| &*it.name == "toset") };
        match Reference::parse(&traversal) {
            Ok((_, steps)) if steps != traversal.steps.len() => return false,
            Ok((Reference::Local(name), _)) if stack.locals.contains_key(name) => expr = &stack.locals[name].expr,
            Ok((Reference::Variable(name), _)) => {
                return stack.variables.get(name).is_some_and(|it| it.constraint.ty.is_set());
            }
            _ => return false,
        }
    }
}

impl StackGraph {
    pub fn reads(&self, node: NodeIndex) -> &[Read] {
        &self.reads.get_or_init(|| self.graph.node_indices().map(|node| self.find_reads(node)).collect())[node.index()]
    }

    fn find_reads(&self, node: NodeIndex) -> Vec<Read> {
        let declaration = &self.graph[node];
        if matches!(declaration, Node::Release(_)) {
            return Vec::new();
        }
        let arguments = declaration.arguments();
        let config =
            if let Node::Provider(provider, _) = declaration { exprs_in_body(&provider.config) } else { Vec::new() };
        let is_own_key = |index: &Traversal| match (Reference::parse(index), declaration.for_each()) {
            (Ok((Reference::EachKey, _)), Some(_)) => true,
            (Ok((Reference::EachValue, steps)), Some(for_each)) => {
                steps == index.steps.len() && is_set(&self.stack, for_each)
            }
            _ => false,
        };
        let mut reads = Vec::new();
        for expr in arguments.others.into_iter().chain(arguments.providers).chain(arguments.stack_inputs).chain(&config)
        {
            let indexed = expr.indexed_traversals();
            for traversal in expr.traversals() {
                let Ok((reference, steps)) = Reference::parse(traversal) else { continue };
                let Some(source) = self.find(reference) else { continue };
                let key = traversal.attribute(steps).or_else(|| traversal.index(steps)?.as_shared_str());
                let by_index =
                    indexed.iter().find(|it| std::ptr::eq(it.base, traversal) && steps == traversal.steps.len());
                let (instance, output) = match (key, by_index) {
                    _ if self.graph[source].for_each().is_none() => (Instance::Any, key),
                    (Some(key), _) => (Instance::One(InstanceKey::Str(key.clone())), traversal.attribute(steps + 1)),
                    (_, Some(it)) if is_own_key(it.index) => (Instance::Same, it.attribute),
                    _ => (Instance::Any, None),
                };
                reads.push(Read { source, instance, outputs: output.cloned().map_or(Outputs::All, Outputs::One) });
            }
        }
        let awaited = arguments.depends_on.iter().filter_map(|it| self.named(&Name::Block(it.kind, it.name.clone())));
        reads.extend(awaited.map(|source| Read { source, instance: Instance::Any, outputs: Outputs::None }));
        // Only a schema shows some of what a provider's block reads.
        let others: Vec<_> = self
            .graph
            .neighbors_directed(node, Incoming)
            .filter(|it| reads.iter().all(|read| read.source != *it))
            .collect();
        reads.extend(others.into_iter().map(|source| Read { source, instance: Instance::Any, outputs: Outputs::All }));
        reads
    }
}
