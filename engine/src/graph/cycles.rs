//! Explains the cycles of a configuration.

use std::collections::{HashMap, HashSet, VecDeque};

use petgraph::algo::kosaraju_scc;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::source::Span;

use super::{DiGraph, Incoming, NodeIndex};

/// Adds an error with one path for each strongly connected group of nodes. `describe` may leave out internal nodes.
pub(crate) fn report_cycles<N, E>(
    graph: &DiGraph<N, E>,
    describe: impl Fn(NodeIndex) -> Option<(String, Span)>,
    diagnostics: &mut Diagnostics,
) {
    for group in kosaraju_scc(graph) {
        let Some(start) = group.iter().copied().min_by_key(|&node| (describe(node).is_none(), node)) else { continue };
        if group.len() == 1 && !graph.neighbors_directed(start, Incoming).any(|other| other == start) {
            continue;
        }
        let path = shortest_cycle(graph, start, &group.into_iter().collect());
        let (mut names, spans): (Vec<_>, Vec<_>) = path.into_iter().filter_map(&describe).unzip();
        names.dedup();
        names.extend(names.first().cloned());
        let detail = format!("Each of these needs the next, so none can come first: {}.", names.join(" -> "));
        diagnostics.push(Diagnostic { subject: spans.into_iter().next(), ..Diagnostic::error("Cycle", detail) });
    }
}

/// `start`, then what it waits for, and so on until the next would be `start` again.
fn shortest_cycle<N, E>(graph: &DiGraph<N, E>, start: NodeIndex, group: &HashSet<NodeIndex>) -> Vec<NodeIndex> {
    let mut needed_by = HashMap::new();
    let mut queue = VecDeque::from([start]);
    while !needed_by.contains_key(&start)
        && let Some(node) = queue.pop_front()
    {
        for needed in graph.neighbors_directed(node, Incoming).filter(|needed| group.contains(needed)) {
            needed_by.entry(needed).or_insert_with(|| {
                queue.push_back(needed);
                node
            });
        }
    }
    let backwards = std::iter::successors(needed_by.get(&start), |node| needed_by.get(node));
    let mut path: Vec<_> = backwards.copied().take_while(|&node| node != start).chain([start]).collect();
    path.reverse();
    path
}
