//! Ordering between groups of nodes, from sources that may contradict each other.

use petgraph::algo::{astar, has_path_connecting, kosaraju_scc};
use petgraph::graph::EdgeReference;
use petgraph::visit::EdgeRef;

use super::{DiGraph, NodeIndex};

/// How much an ordering counts when not all can be kept. Stored dependencies describe the past and the
/// configuration the future, so together they can form a cycle that neither has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Strength {
    /// A delete is ordered against a write, as in Terraform, although the other order would be safe too.
    Conventional,
    /// An existing object is assumed to have a dependency that only its new configuration shows.
    Assumed,
    /// An object is deleted or updated before the object that it depended on is changed.
    AroundWrite,
    /// A delete is ordered against another.
    BetweenDeletes,
    /// Never dropped. Edges of this strength alone never form a cycle.
    Required,
}

/// The two nodes that stand before and after a group, so that ordering N nodes against M takes N+M edges.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Barriers {
    pub start: NodeIndex,
    pub end: NodeIndex,
}

impl Barriers {
    pub fn around<N: Default>(graph: &mut DiGraph<N, Strength>, members: impl IntoIterator<Item = NodeIndex>) -> Self {
        let barriers = Barriers { start: graph.add_node(N::default()), end: graph.add_node(N::default()) };
        for member in members {
            graph.add_edge(barriers.start, member, Strength::Required);
            graph.add_edge(member, barriers.end, Strength::Required);
        }
        barriers
    }
}

/// An edge that was taken out of the graph, because a path leads back from `to` to `from`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Contradiction {
    pub from: NodeIndex,
    pub to: NodeIndex,
    pub strength: Strength,
}

impl Contradiction {
    /// The nodes of a shortest such path, from `to` to `from`, along edges at least as strong as this one.
    pub fn cycle<N>(&self, graph: &DiGraph<N, Strength>) -> Vec<NodeIndex> {
        let length =
            |edge: EdgeReference<'_, Strength>| if *edge.weight() < self.strength { f64::INFINITY } else { 1.0 };
        astar(graph, self.to, |node| node == self.from, length, |_| 0.0).map(|(_, path)| path).unwrap_or_default()
    }
}

/// Makes the graph acyclic, taking out only edges that contradict ones at least as strong. Returns those, the
/// strongest first.
pub(crate) fn break_cycles<N>(graph: &mut DiGraph<N, Strength>) -> Vec<Contradiction> {
    let mut group_of = vec![0; graph.node_count()];
    for (group, members) in kosaraju_scc(&*graph).into_iter().enumerate() {
        members.into_iter().for_each(|member| group_of[member.index()] = group);
    }
    let mut in_cycles: Vec<_> = graph
        .edge_references()
        .filter(|edge| *edge.weight() < Strength::Required)
        .filter(|edge| group_of[edge.source().index()] == group_of[edge.target().index()])
        .map(|edge| (edge.id(), edge.source(), edge.target(), *edge.weight()))
        .collect();
    // Removing an edge renumbers only the last one, so going backwards keeps the other ids valid.
    for &(id, ..) in in_cycles.iter().rev() {
        graph.remove_edge(id);
    }
    in_cycles.sort_by_key(|&(.., strength)| std::cmp::Reverse(strength));
    let mut dropped_edges = Vec::new();
    for (_, from, to, strength) in in_cycles {
        if has_path_connecting(&*graph, to, from, None) {
            dropped_edges.push(Contradiction { from, to, strength });
        } else {
            graph.add_edge(from, to, strength);
        }
    }
    dropped_edges
}
