//! Orders deletes among themselves and against writes. With B depending on A:
//!
//! - an instance is deleted before it is created again;
//! - B is deleted before A is deleted, and before A is written;
//! - A is deleted before B is written;
//! - a `create_before_destroy` delete comes after each write that it would otherwise come before.
//!
//! Instances in different instances of one module are not ordered.
//!
//! Stored dependencies name blocks, so objects from before and after a dependency was reversed can name each other's
//! blocks. Of two such objects, only a deposed one is taken to need a current one.
//!
//! Invariant: a dependency between two blocks passes through barriers, so the edge count grows with the number
//! of instances, not with its square.

mod through_sets;

use std::collections::{BTreeMap, HashMap, HashSet};

use petgraph::algo::toposort;
use stackwire_addrs::{ConfigResource, ModuleInstance, ResourceInstance};

use crate::Dependencies;
use crate::graph::{Barriers, Contradiction, DiGraph, NodeIndex, Strength, break_cycles};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Kind {
    Write,
    Delete,
    /// The first half of a replacement, which can no longer be moved after the create.
    DeleteToReplace,
    /// The delete of a deposed object, or of one with `create_before_destroy`.
    DeleteLast,
}

const KINDS: [Kind; 4] = [Kind::Write, Kind::Delete, Kind::DeleteToReplace, Kind::DeleteLast];

#[derive(Clone, Copy, Debug)]
pub(super) struct Step<'a> {
    pub node: NodeIndex,
    pub kind: Kind,
    pub instance: &'a ResourceInstance,
    pub is_deposed: bool,
    /// Absent for an object that is new.
    pub stored: Option<&'a Dependencies>,
    /// Absent for an object that has no block.
    pub configured: Option<&'a Dependencies>,
}

impl<'a> Step<'a> {
    fn dependencies(&self) -> impl Iterator<Item = &'a Dependencies> + use<'a> {
        self.stored.into_iter().chain(self.configured)
    }
}

/// Adds the edges, and returns those that had to be left out.
pub(super) fn order<N: Clone + Default>(graph: &mut DiGraph<N, Strength>, steps: &[Step<'_>]) -> Vec<Contradiction> {
    if steps.iter().all(|step| step.kind == Kind::Write) {
        return Vec::new();
    }
    let steps = propagate_create_before_destroy(steps);
    order_within_instances(graph, &steps);
    if steps.iter().flat_map(Step::dependencies).any(Dependencies::is_large) {
        let mut shared = graph.clone();
        through_sets::add_edges(&mut shared, &steps);
        // Otherwise some pair of blocks has to give way, which takes an edge for each pair.
        if toposort(&shared, None).is_ok() {
            *graph = shared;
            return Vec::new();
        }
    }
    add_edges_by_pairs(graph, &steps);
    break_cycles(graph)
}

fn add_edges_by_pairs<N: Default>(graph: &mut DiGraph<N, Strength>, steps: &[Step<'_>]) {
    // Sorted, and only with blocks that have a step.
    let mut lists = HashMap::new();
    let blocks: HashSet<_> = steps.iter().map(|step| step.instance.config()).collect();
    for set in steps.iter().flat_map(Step::dependencies) {
        let list = || Vec::from_iter(set.list().iter().filter(|it| blocks.contains(it)).cloned());
        lists.entry(set.digest()).or_insert_with(list);
    }
    let list = |set: Option<&Dependencies>| set.map(|set| &lists[&set.digest()][..]);
    // Whether an object can need another, whose block is among its stored dependencies.
    let may_need = |step: &Step<'_>, other: &Step<'_>| {
        let is_mutual = list(other.stored).is_some_and(|stored| stored.binary_search(&step.instance.config()).is_ok());
        !is_mutual || (step.is_deposed && !other.is_deposed)
    };
    let mut dependencies = Groups::of(steps);
    let mut dependents: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for step in steps {
        let key = (step.instance.config(), &step.instance.module, step.kind, list(step.stored), step.is_deposed);
        dependents.entry(key).or_default().push(step);
    }
    let mut needs_of_deleted = HashSet::new();
    for (block, _, _, stored, _) in dependents.keys().filter(|(_, _, kind, ..)| *kind != Kind::Write) {
        needs_of_deleted.extend(stored.iter().copied().flatten().map(|dependency| (block, dependency)));
    }
    for (&(ref block, module, kind, stored, _), group) in &dependents {
        let mut barriers = None;
        let configured = list(group[0].configured).unwrap_or_default();
        let assumed = configured.iter().filter(|it| stored.is_none_or(|stored| stored.binary_search(it).is_err()));
        let all = stored.into_iter().flatten().map(|it| (it, false)).chain(assumed.map(|it| (it, stored.is_some())));
        for (dependency, is_assumed) in all.filter(|(dependency, _)| *dependency != block) {
            for other in KINDS {
                let Some((dependent_first, strength)) = rule(kind, other) else { continue };
                let within = if dependency.module == block.module { Some(module) } else { None };
                let key = (dependency.clone(), within, other);
                let theirs = if strength == Strength::BetweenDeletes && needs_of_deleted.contains(&(dependency, block))
                {
                    let needed =
                        dependencies.members.get(&key).into_iter().flatten().filter(|it| may_need(group[0], it));
                    Some(Barriers::around(graph, needed.map(|step| step.node)))
                } else {
                    dependencies.barriers(graph, key)
                };
                let Some(theirs) = theirs else { continue };
                let ours = *barriers.get_or_insert_with(|| Barriers::around(graph, group.iter().map(|step| step.node)));
                let (first, second) = if dependent_first { (ours, theirs) } else { (theirs, ours) };
                graph.add_edge(
                    first.end,
                    second.start,
                    if is_assumed { strength.min(Strength::Assumed) } else { strength },
                );
            }
        }
    }
}

/// Whether the dependent's step comes before the dependency's. Two writes are ordered by the configuration.
fn rule(dependent: Kind, dependency: Kind) -> Option<(bool, Strength)> {
    match (dependent, dependency) {
        (Kind::Write, Kind::Write) => None,
        (Kind::Write, Kind::DeleteLast) => Some((true, Strength::AroundWrite)),
        (Kind::Write, _) | (Kind::DeleteLast, Kind::Write) => Some((false, Strength::Conventional)),
        (_, Kind::Write) => Some((true, Strength::AroundWrite)),
        _ => Some((true, Strength::BetweenDeletes)),
    }
}

/// The dependencies of an object that is deleted last have to outlive it, so they are deleted last too.
fn propagate_create_before_destroy<'a>(steps: &[Step<'a>]) -> Vec<Step<'a>> {
    let deleted_last = steps.iter().filter(|step| step.kind == Kind::DeleteLast);
    let outliving: HashSet<_> = Dependencies::blocks_in(deleted_last.filter_map(|it| it.stored)).collect();
    let spread = |step: &Step<'a>| match step.kind {
        Kind::Delete if outliving.contains(&step.instance.config()) => Step { kind: Kind::DeleteLast, ..*step },
        _ => *step,
    };
    steps.iter().map(spread).collect()
}

fn order_within_instances<N>(graph: &mut DiGraph<N, Strength>, steps: &[Step<'_>]) {
    let writes: HashMap<_, _> =
        steps.iter().filter(|it| it.kind == Kind::Write).map(|it| (it.instance, it.node)).collect();
    for delete in steps.iter().filter(|step| step.kind != Kind::Write) {
        let Some(&write) = writes.get(delete.instance) else { continue };
        let (first, second) = if delete.kind == Kind::DeleteLast { (write, delete.node) } else { (delete.node, write) };
        graph.add_edge(first, second, Strength::Required);
    }
}

/// The steps of one kind of a block: in one instance of its module, or in all.
type GroupKey<'a> = (ConfigResource, Option<&'a ModuleInstance>, Kind);

#[derive(Default)]
struct Groups<'a> {
    members: HashMap<GroupKey<'a>, Vec<&'a Step<'a>>>,
    barriers: HashMap<GroupKey<'a>, Barriers>,
}

impl<'a> Groups<'a> {
    fn of(steps: &'a [Step<'a>]) -> Self {
        let mut groups = Self::default();
        for step in steps {
            for within in [None, Some(&step.instance.module)] {
                groups.members.entry((step.instance.config(), within, step.kind)).or_default().push(step);
            }
        }
        groups
    }

    fn barriers<N: Default>(&mut self, graph: &mut DiGraph<N, Strength>, key: GroupKey<'a>) -> Option<Barriers> {
        let members = self.members.get(&key)?;
        Some(*self.barriers.entry(key).or_insert_with(|| Barriers::around(graph, members.iter().map(|step| step.node))))
    }
}

#[cfg(test)]
mod tests;
