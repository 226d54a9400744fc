//! Orders the removed component instances: each after all that depend on it.

use std::collections::{BTreeMap, BTreeSet};

use stackwire_addrs::{Address, ComponentAddr, ComponentInstanceAddr, InstanceKey};

use crate::ComponentRecord;
use crate::graph::{Barriers, DiGraph, Flags, NodeIndex, Strength, break_cycles, walk};
use crate::run::Run;

/// One component instance of the second stage.
#[derive(Clone)]
pub(super) struct OrderedInstance {
    pub block: ComponentAddr,
    pub key: InstanceKey,
    /// What the configuration says that it requires.
    pub requires: BTreeSet<ComponentAddr>,
    pub stored_dependencies: BTreeSet<ComponentAddr>,
    pub stored_dependents: BTreeSet<ComponentAddr>,
    /// Its flags, if it is not removed. It then waits for nothing, but can hold back what it depends on.
    pub kept_flags: Option<Flags>,
    /// It stands for the deletes of an instance that stays. They follow all that depended on it, also through others.
    pub deletes_late: bool,
}

impl OrderedInstance {
    pub fn new(
        addr: &ComponentInstanceAddr,
        requires: &BTreeSet<ComponentAddr>,
        prior: Option<&ComponentRecord>,
        kept_flags: Option<Flags>,
    ) -> Self {
        OrderedInstance {
            block: addr.component.clone(),
            key: addr.key.clone(),
            requires: requires.clone(),
            stored_dependencies: prior.map(|prior| prior.dependencies.clone()).unwrap_or_default(),
            stored_dependents: prior.map(|prior| prior.dependents.clone()).unwrap_or_default(),
            kept_flags,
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

/// Calls `remove` with the position of each removed instance, and the flags of its dependents. If one of those has failed,
/// the trace names it.
pub(super) async fn dependents_first<F: Future<Output = Flags>>(
    run: &Run,
    members: &[OrderedInstance],
    remove: impl Fn(usize, Flags) -> F,
) {
    if members.iter().all(|ordering| ordering.kept_flags.is_some()) {
        return;
    }
    let mut graph: DiGraph<Option<usize>, Strength> = DiGraph::new();
    let mut blocks: BTreeMap<_, Vec<NodeIndex>> = BTreeMap::new();
    let mut relations = BTreeMap::new();
    for (position, ordering) in members.iter().enumerate() {
        blocks.entry(&ordering.block).or_default().push(graph.add_node(Some(position)));
        for relation in ordering.configured_relations() {
            relations.entry(relation).or_insert(Strength::Assumed);
        }
        // A record lists its dependents as they are configured, also before they have been applied.
        for dependent in &ordering.stored_dependents {
            let strength = relations.entry((dependent, &ordering.block)).or_insert(Strength::AroundWrite);
            *strength = Strength::AroundWrite.max(*strength);
        }
        relations
            .extend(ordering.stored_dependencies.iter().map(|it| ((&ordering.block, it), Strength::BetweenDeletes)));
    }
    let mut barriers = BTreeMap::new();
    for (block, nodes) in blocks {
        let removed = nodes.iter().copied().filter(|node| {
            let ordering = &members[node.index()];
            ordering.kept_flags.is_none() && !ordering.deletes_late
        });
        barriers.insert(
            block,
            Barriers {
                start: Barriers::around(&mut graph, removed).start,
                end: Barriers::around(&mut graph, nodes).end,
            },
        );
    }
    for ((dependent, dependency), strength) in relations.into_iter().filter(|((one, other), _)| one != other) {
        if let Some((first, second)) = barriers.get(dependent).zip(barriers.get(dependency)) {
            graph.add_edge(first.end, second.start, strength);
        }
    }
    if members.iter().any(|ordering| ordering.deletes_late) {
        order_late_deletes(&mut graph, members, &barriers);
    }
    break_cycles(&mut graph);
    let graph = &graph;
    let remove = &remove;
    walk(graph, |node, flags| async move {
        let Some(position) = graph[node] else { return flags };
        let member = &members[position];
        let flags = match member.kept_flags {
            Some(own) => own,
            None => flags | remove(position, flags).await,
        };
        if flags.intersects(Flags::FAILED) {
            run.block_dependents(|| Address::Component(member.block.instance(member.key.clone())));
        }
        flags
    })
    .await;
}

/// Gives each block a node that follows all that depended on it, directly or not.
fn order_late_deletes(
    graph: &mut DiGraph<Option<usize>, Strength>,
    members: &[OrderedInstance],
    barriers: &BTreeMap<&ComponentAddr, Barriers>,
) {
    let unused: BTreeMap<_, _> = barriers.keys().map(|&block| (block, graph.add_node(None))).collect();
    let relations: BTreeSet<_> = members.iter().flat_map(OrderedInstance::stored_relations).collect();
    for (dependent, dependency) in relations.into_iter().filter(|(one, other)| one != other) {
        if let Some((first, &second)) = barriers.get(dependent).zip(unused.get(dependency)) {
            graph.add_edge(first.end, second, Strength::AroundWrite);
            graph.add_edge(unused[dependent], second, Strength::AroundWrite);
        }
    }
    for (position, ordering) in members.iter().enumerate().filter(|(_, ordering)| ordering.deletes_late) {
        graph.add_edge(unused[&ordering.block], NodeIndex::new(position), Strength::Required);
    }
}
