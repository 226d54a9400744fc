//! Orders the component instances that go: each after all that depend on it.

use std::collections::{BTreeMap, BTreeSet};

use stackwire_addrs::ComponentAddr;

use crate::ComponentRecord;
use crate::graph::{Barriers, DiGraph, Flags, NodeIndex, Strength, break_cycles, walk};

/// One component instance of the second stage.
pub(super) struct Member {
    pub block: ComponentAddr,
    /// What the configuration says that it requires.
    pub requires: BTreeSet<ComponentAddr>,
    pub stored_dependencies: BTreeSet<ComponentAddr>,
    pub stored_dependents: BTreeSet<ComponentAddr>,
    /// How it fared, if it stays. It then waits for nothing, but can hold back what it depends on.
    pub stays: Option<Flags>,
}

impl Member {
    pub fn new(
        block: &ComponentAddr,
        requires: &BTreeSet<ComponentAddr>,
        prior: Option<&ComponentRecord>,
        stays: Option<Flags>,
    ) -> Self {
        Member {
            block: block.clone(),
            requires: requires.clone(),
            stored_dependencies: prior.map(|prior| prior.dependencies.clone()).unwrap_or_default(),
            stored_dependents: prior.map(|prior| prior.dependents.clone()).unwrap_or_default(),
            stays,
        }
    }
}

/// Calls `remove` with the position of each member that goes, and the flags of its dependents.
pub(super) async fn dependents_first<F: Future<Output = Flags>>(
    members: &[Member],
    remove: impl Fn(usize, Flags) -> F,
) {
    if members.iter().all(|member| member.stays.is_some()) {
        return;
    }
    let mut graph: DiGraph<Option<usize>, Strength> = DiGraph::new();
    let mut blocks: BTreeMap<_, Vec<NodeIndex>> = BTreeMap::new();
    let mut relations = BTreeMap::new();
    for (position, member) in members.iter().enumerate() {
        blocks.entry(&member.block).or_default().push(graph.add_node(Some(position)));
        for required in &member.requires {
            relations.entry((&member.block, required)).or_insert(Strength::Assumed);
        }
        let stored = member.stored_dependencies.iter().map(|dependency| (&member.block, dependency));
        let stored = stored.chain(member.stored_dependents.iter().map(|dependent| (dependent, &member.block)));
        relations.extend(stored.map(|relation| (relation, Strength::BetweenDeletes)));
    }
    let mut barriers = BTreeMap::new();
    for (block, nodes) in blocks {
        let leaving = nodes.iter().copied().filter(|node| members[node.index()].stays.is_none());
        barriers.insert(
            block,
            Barriers {
                start: Barriers::around(&mut graph, leaving).start,
                end: Barriers::around(&mut graph, nodes).end,
            },
        );
    }
    for ((dependent, dependency), strength) in relations.into_iter().filter(|((one, other), _)| one != other) {
        if let Some((first, second)) = barriers.get(dependent).zip(barriers.get(dependency)) {
            graph.add_edge(first.end, second.start, strength);
        }
    }
    break_cycles(&mut graph);
    let (graph, remove) = (&graph, &remove);
    walk(graph, |node, flags| async move {
        match graph[node].map(|position| (position, members[position].stays)) {
            None => flags,
            Some((_, Some(own))) => own,
            Some((position, None)) => flags | remove(position, flags).await,
        }
    })
    .await;
}
