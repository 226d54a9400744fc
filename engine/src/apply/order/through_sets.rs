//! Orders steps through one barrier for each set of dependencies, so that N blocks which each depend on N others take
//! N edges and not their square.
//!
//! Invariant: if the result has no cycle, it orders all that the edges between pairs of blocks would.

use std::collections::{HashMap, HashSet};

use stackwire_addrs::{ModuleInstance, ModulePath};

use super::{Groups, KINDS, Kind, Step, rule};
use crate::graph::{DiGraph, Strength};
use crate::{Dependencies, DependenciesDigest};

/// Stands for the steps of one kind of all the blocks in a set.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Barrier<'a> {
    set: DependenciesDigest,
    /// The dependent's instance of its module, if the set has a block of that module.
    within: Option<&'a ModuleInstance>,
    kind: Kind,
    /// It stands before those steps, and otherwise after them.
    dependent_first: bool,
}

pub(super) fn add_edges<'a, N: Default>(graph: &mut DiGraph<N, Strength>, steps: &'a [Step<'a>]) {
    let kinds: HashSet<_> = steps.iter().map(|step| step.kind).collect();
    let mut groups = Groups::of(steps);
    let mut modules = Modules::of(steps);
    let mut barriers = HashMap::new();
    for step in steps {
        let module = &step.instance.module;
        let path = module.path();
        for kind in KINDS.into_iter().filter(|kind| kinds.contains(kind)) {
            let Some((dependent_first, _)) = rule(step.kind, kind) else { continue };
            let link = |graph: &mut DiGraph<N, Strength>, dependent, dependency| {
                let (first, second) = if dependent_first { (dependent, dependency) } else { (dependency, dependent) };
                graph.add_edge(first, second, Strength::Required);
            };
            let mut pending: Vec<_> =
                step.dependencies().filter(|set| !set.is_empty()).map(|set| (step.node, set)).collect();
            while let Some((dependent, set)) = pending.pop() {
                let within = if modules.is_in(set, &path) { Some(module) } else { None };
                let barrier = Barrier { set: set.digest(), within, kind, dependent_first };
                let node = *barriers.entry(barrier).or_insert_with(|| {
                    let node = graph.add_node(N::default());
                    for block in set.own() {
                        let key = (block.clone(), if block.module == path { within } else { None }, kind);
                        if let Some(theirs) = groups.barriers(graph, key) {
                            link(graph, node, if dependent_first { theirs.start } else { theirs.end });
                        }
                    }
                    pending.extend(set.parts().iter().map(|part| (node, part)));
                    node
                });
                link(graph, dependent, node);
            }
        }
    }
}

/// Knows which sets have a block of which module.
struct Modules {
    /// Each set has a higher number than its parts.
    numbers: HashMap<DependenciesDigest, usize>,
    /// For each module, the lowest number of a set that has a block of it, and the answers so far.
    modules: HashMap<ModulePath, (usize, HashMap<DependenciesDigest, bool>)>,
}

impl Modules {
    fn of(steps: &[Step<'_>]) -> Self {
        let mut seen = HashSet::new();
        let sets = Dependencies::each_part(steps.iter().flat_map(Step::dependencies), |set| seen.insert(set.digest()));
        let mut all = Modules { numbers: HashMap::new(), modules: HashMap::new() };
        for (number, set) in sets.into_iter().enumerate() {
            all.numbers.insert(set.digest(), number);
            for block in set.own() {
                all.modules.entry(block.module.clone()).or_insert_with(|| (number, HashMap::new()));
            }
        }
        all
    }

    fn is_in(&mut self, set: &Dependencies, module: &ModulePath) -> bool {
        let Some((lowest, answers)) = self.modules.get_mut(module) else { return false };
        let is_open = |set: &Dependencies| {
            let digest = set.digest();
            let is_open = self.numbers[&digest] >= *lowest && !answers.contains_key(&digest);
            if is_open {
                answers.insert(digest, false);
            }
            is_open
        };
        for part in Dependencies::each_part([set], is_open) {
            let is_in_part = part.parts().iter().any(|it| answers.get(&it.digest()) == Some(&true));
            answers.insert(part.digest(), is_in_part || part.own().iter().any(|block| block.module == *module));
        }
        answers.get(&set.digest()) == Some(&true)
    }
}
