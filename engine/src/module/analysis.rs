//! What follows from a module tree's acyclic graph: stored dependencies, create-before-destroy, and when data
//! sources are read and ephemeral resources closed.

use std::collections::HashSet;

use petgraph::algo::{has_path_connecting, toposort};
use stackwire_addrs::ResourceMode;
use stackwire_config::module::ActionEvent;

use super::link::named_by;
use super::{Compiled, Node};
use crate::Dependencies;
use crate::graph::{self, Incoming, NodeIndex};

pub(super) fn analyse(compiled: &mut Compiled) {
    let order = toposort(&compiled.graph, None).unwrap_or_default();
    let upstream = upstream_blocks(compiled, &order);
    compiled.first_to_last = order.into_iter().filter_map(|node| block_of(compiled, node)).collect();
    let forced = compiled.resources.iter().filter(|block| block.create_before_destroy).map(|block| block.node);
    let creates_before_destroy = graph::reachable(&compiled.graph, forced, Incoming);
    for id in 0..compiled.resources.len() {
        let block = &compiled.resources[id];
        let node = block.node.index();
        let waits_for = waits_for(compiled, id, &upstream);
        let named = block.config.lifecycle.replace_triggered_by.iter();
        let layout = &compiled.modules[block.module];
        for named in named.filter_map(|trigger| layout.resources.get(&trigger.resource)).collect::<Vec<_>>() {
            compiled.resources[*named].triggers_replacement = true;
        }
        let block = &mut compiled.resources[id];
        block.create_before_destroy = creates_before_destroy[node] && block.addr.resource.mode == ResourceMode::Managed;
        block.dependencies = upstream[node].clone();
        block.waits_for = waits_for;
    }
    wait_for_after_actions(compiled);
    add_closes(compiled);
    compiled.halts = halts(compiled);
}

impl Compiled {
    /// The nodes that are named in the `count` or `for_each` of a block, and of the module calls around it.
    pub fn read_for_keys(&self, block: usize) -> Vec<NodeIndex> {
        let block = &self.resources[block];
        let callers = self.callers(block.module).map(|(caller, call)| (*caller, &call.repetition));
        let mut nodes = Vec::new();
        for (module, repetition) in callers.chain([(block.module, &block.config.repetition)]) {
            let traversals = repetition.expr().into_iter().flat_map(|expr| expr.traversals());
            nodes.extend(traversals.filter_map(|traversal| named_by(self, module, traversal)));
        }
        nodes
    }

    /// These nodes and all that their values may come from. A module call's `depends_on` gives no value.
    pub fn value_sources(&self, mut nodes: Vec<NodeIndex>) -> HashSet<NodeIndex> {
        let mut sources = HashSet::new();
        while let Some(node) = nodes.pop() {
            if !sources.insert(node) {
                continue;
            }
            let Node::Expand(module) = self.graph[node] else {
                nodes.extend(self.graph.neighbors_directed(node, Incoming));
                continue;
            };
            if let Some((caller, call)) = &self.tree.nodes[module].parent {
                let traversals = call.repetition.expr().into_iter().flat_map(|expr| expr.traversals());
                nodes.extend(traversals.filter_map(|traversal| named_by(self, *caller, traversal)));
                nodes.push(self.modules[*caller].expand);
            }
        }
        sources
    }
}

/// For each node, the managed and data blocks that it depends on.
fn upstream_blocks(compiled: &Compiled, order: &[NodeIndex]) -> Vec<Dependencies> {
    let mut upstream = vec![Dependencies::default(); order.len()];
    for &node in order {
        let before = || compiled.graph.neighbors_directed(node, Incoming);
        let blocks = before().filter_map(|it| block_of(compiled, it)).map(|id| &compiled.resources[id].addr);
        let blocks = blocks.filter(|it| it.resource.mode != ResourceMode::Ephemeral).cloned();
        upstream[node.index()] = Dependencies::union(blocks, before().map(|it| &upstream[it.index()]));
    }
    upstream
}

fn block_of(compiled: &Compiled, node: NodeIndex) -> Option<usize> {
    if let Node::Resource(id) = compiled.graph[node] { Some(id) } else { None }
}

/// A data source waits for the managed resources that it names and those that it or a caller lists in
/// `depends_on`. One with conditions waits for all that it depends on.
fn waits_for(compiled: &Compiled, id: usize, upstream: &[Dependencies]) -> Vec<usize> {
    let block = &compiled.resources[id];
    let mut blocks = Vec::new();
    if block.addr.resource.mode != ResourceMode::Data {
        return blocks;
    }
    let before = |node: NodeIndex| Dependencies::blocks_in([&upstream[node.index()]]).map(|it| compiled.by_addr[it]);
    if block.config.preconditions.is_empty() && block.config.postconditions.is_empty() {
        let named = compiled.graph.neighbors_directed(block.node, Incoming);
        blocks.extend(named.filter_map(|node| block_of(compiled, node)));
        let callers = compiled.callers(block.module).map(|(caller, call)| (*caller, &call.depends_on));
        for (module, entries) in callers.chain([(block.module, &block.config.depends_on)]) {
            for node in entries.iter().filter_map(|entry| named_by(compiled, module, entry)) {
                match block_of(compiled, node) {
                    Some(named) => blocks.push(named),
                    None => blocks.extend(before(node)),
                }
            }
        }
    } else {
        blocks.extend(before(block.node));
    }
    blocks.retain(|&other| compiled.resources[other].addr.resource.mode == ResourceMode::Managed);
    blocks
}

/// Where it can, a resource waits for what its after-actions need. Then a deferred action defers the change that
/// triggers it; otherwise the change would be made, and the action never run.
fn wait_for_after_actions(compiled: &mut Compiled) {
    for node in compiled.graph.node_indices() {
        let Node::AfterActions(id) = compiled.graph[node] else { continue };
        let block = &compiled.resources[id];
        let resource = block.node;
        let conditions = block.config.lifecycle.action_triggers.iter().flat_map(|trigger| &trigger.condition);
        let is_named =
            conditions.flat_map(|it| it.traversals()).any(|it| named_by(compiled, block.module, it) == Some(resource));
        let needed: Vec<_> = compiled.graph.neighbors_directed(node, Incoming).filter(|&it| it != resource).collect();
        if is_named || needed.iter().any(|&it| has_path_connecting(&compiled.graph, resource, it, None)) {
            compiled.resources[id].has_late_actions = true;
        } else {
            graph::add_edges(&mut compiled.graph, needed.into_iter().map(|other| (other, resource, None)));
        }
    }
}

/// What depends on a resource waits for the actions that follow its changes, unless those need it. As in Terraform, a
/// component keeps its outputs when an action fails.
fn halts(compiled: &Compiled) -> Vec<(NodeIndex, NodeIndex)> {
    let (mut halts, mut graph) = (Vec::new(), None);
    for actions in compiled.graph.node_indices() {
        let Node::AfterActions(id) = compiled.graph[actions] else { continue };
        let block = &compiled.resources[id];
        if block.has_triggers(&[ActionEvent::AfterCreate, ActionEvent::AfterUpdate]) {
            let graph = graph.get_or_insert_with(|| compiled.graph.clone());
            let is_needed = graph::reachable(graph, [actions], Incoming);
            let waits =
                |node: &NodeIndex| !is_needed[node.index()] && !matches!(compiled.graph[*node], Node::Output(0, _));
            for dependent in compiled.graph.neighbors(block.node).filter(waits) {
                graph.add_edge(actions, dependent, None);
                halts.push((actions, dependent));
            }
        }
    }
    halts
}

/// Users come first, so a lease that was opened with another is closed before it.
fn add_closes(compiled: &mut Compiled) {
    for node in toposort(&compiled.graph, None).unwrap_or_default().into_iter().rev() {
        let Some(id) = block_of(compiled, node) else { continue };
        if compiled.resources[id].addr.resource.mode == ResourceMode::Ephemeral {
            let users = graph::descendants(&compiled.graph, node);
            let close = compiled.graph.add_node(Node::Close(id));
            graph::add_edges(&mut compiled.graph, users.into_iter().chain([node]).map(|user| (user, close, None)));
        }
    }
}
