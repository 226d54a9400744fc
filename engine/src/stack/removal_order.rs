//! Orders the component instances that go: each after all that depend on it.

use std::collections::{BTreeMap, BTreeSet};

use stackwire_addrs::ComponentAddr;

use crate::ComponentRecord;
use crate::graph::{Barriers, DiGraph, Flags, NodeIndex, Strength, break_cycles, walk};

/// One component instance of the second stage.
#[derive(Clone)]
pub(super) struct Member {
    pub block: ComponentAddr,
    /// What the configuration says that it requires.
    pub requires: BTreeSet<ComponentAddr>,
    pub stored_dependencies: BTreeSet<ComponentAddr>,
    pub stored_dependents: BTreeSet<ComponentAddr>,
    /// How it fared, if it stays. It then waits for nothing, but can hold back what it depends on.
    pub stays: Option<Flags>,
    /// It stands for the deletes of an instance that stays. They follow all that depended on it, also through others.
    pub deletes_late: bool,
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
            deletes_late: false,
        }
    }

    /// Each is a dependent and its dependency.
    pub fn stored_relations(&self) -> impl Iterator<Item = (&ComponentAddr, &ComponentAddr)> {
        let dependencies = self.stored_dependencies.iter().map(|dependency| (&self.block, dependency));
        dependencies.chain(self.stored_dependents.iter().map(|dependent| (dependent, &self.block)))
    }

    pub fn configured_relations(&self) -> impl Iterator<Item = (&ComponentAddr, &ComponentAddr)> {
        self.requires.iter().map(|required| (&self.block, required))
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
        for relation in member.configured_relations() {
            relations.entry(relation).or_insert(Strength::Assumed);
        }
        // A record lists its dependents as they are configured, also before they have been applied.
        for dependent in &member.stored_dependents {
            let strength = relations.entry((dependent, &member.block)).or_insert(Strength::AroundWrite);
            *strength = Strength::AroundWrite.max(*strength);
        }
        relations.extend(member.stored_dependencies.iter().map(|it| ((&member.block, it), Strength::BetweenDeletes)));
    }
    let mut barriers = BTreeMap::new();
    for (block, nodes) in blocks {
        let leaving = nodes.iter().copied().filter(|node| {
            let member = &members[node.index()];
            member.stays.is_none() && !member.deletes_late
        });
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
    if members.iter().any(|member| member.deletes_late) {
        order_late_deletes(&mut graph, members, &barriers);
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

/// Gives each block a node that follows all that depended on it, directly or not.
fn order_late_deletes(
    graph: &mut DiGraph<Option<usize>, Strength>,
    members: &[Member],
    barriers: &BTreeMap<&ComponentAddr, Barriers>,
) {
    let unused: BTreeMap<_, _> = barriers.keys().map(|&block| (block, graph.add_node(None))).collect();
    let relations: BTreeSet<_> = members.iter().flat_map(Member::stored_relations).collect();
    for (dependent, dependency) in relations.into_iter().filter(|(one, other)| one != other) {
        if let Some((first, &second)) = barriers.get(dependent).zip(unused.get(dependency)) {
            graph.add_edge(first.end, second, Strength::AroundWrite);
            graph.add_edge(unused[dependent], second, Strength::AroundWrite);
        }
    }
    for (position, member) in members.iter().enumerate().filter(|(_, member)| member.deletes_late) {
        graph.add_edge(unused[&member.block], NodeIndex::new(position), Strength::Required);
    }
}
