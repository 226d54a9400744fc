//! Dependency graphs: finding their cycles, and walking them concurrently.
//!
//! Invariant: an edge leads from what happens first to what waits for it.
//! Invariant: nothing here recurses, so a long chain cannot overflow the stack.

mod cycles;
mod order;
mod walk;

pub(crate) use cycles::report_cycles;
pub(crate) use order::{Barriers, Contradiction, Strength, break_cycles};
pub(crate) use petgraph::Direction::{Incoming, Outgoing};
pub(crate) use petgraph::graph::{DiGraph, NodeIndex};
pub(crate) use walk::{Flags, for_all, walk};

/// For each node, whether it can be reached from one of `starts` in that direction.
pub(crate) fn reachable<N, E>(
    graph: &DiGraph<N, E>,
    starts: impl IntoIterator<Item = NodeIndex>,
    direction: petgraph::Direction,
) -> Vec<bool> {
    let mut seen = vec![false; graph.node_count()];
    let mut stack: Vec<_> = starts.into_iter().collect();
    while let Some(node) = stack.pop() {
        if !std::mem::replace(&mut seen[node.index()], true) {
            stack.extend(graph.neighbors_directed(node, direction));
        }
    }
    seen
}

/// Everything that waits for `node`, directly or not.
pub(crate) fn descendants<N, E>(graph: &DiGraph<N, E>, node: NodeIndex) -> Vec<NodeIndex> {
    let seen = reachable(graph, graph.neighbors(node), Outgoing);
    graph.node_indices().filter(|other| seen[other.index()]).collect()
}

pub(crate) fn add_edges<N, E>(graph: &mut DiGraph<N, E>, edges: impl IntoIterator<Item = (NodeIndex, NodeIndex, E)>) {
    for (from, to, weight) in edges {
        graph.add_edge(from, to, weight);
    }
}
