//! Compares the dependencies that objects were stored with to the configuration as it is now.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use stackwire_addrs::{ConfigResource, ObjectAddr, ResourceInstance};

use super::StoredEntry;
use crate::Dependencies;
use crate::module::Compiled;

/// See [`super::Planner::former_dependents`].
pub(super) fn former_dependents(
    compiled: &Compiled,
    stored: &BTreeMap<ConfigResource, BTreeMap<ObjectAddr, StoredEntry>>,
) -> HashMap<ConfigResource, HashSet<ConfigResource>> {
    let mut found: HashMap<_, HashSet<_>> = HashMap::new();
    let ranks = LazyCell::new(|| {
        let ranked = compiled.first_to_last.iter().enumerate().map(|(rank, id)| (&compiled.resources[*id].addr, rank));
        HashMap::<_, _>::from_iter(ranked)
    });
    let mut highest_ranks = HashMap::new();
    for (block, objects) in stored {
        let Some(declared) = compiled.block(block) else { continue };
        let mut sets: Vec<_> = objects.values().map(|entry| &entry.object.meta.dependencies).collect();
        sets.dedup();
        sets.retain(|it| **it != declared.dependencies);
        // Only a block that comes later can depend on this one now, which spares most parts of large sets.
        let mut seen = HashSet::new();
        let has_later_block = |set: &Dependencies| {
            let highest = |own: &[ConfigResource], parts: Vec<Option<usize>>| {
                own.iter().filter_map(|it| ranks.get(it).copied()).chain(parts.into_iter().flatten()).max()
            };
            set.fold(&mut highest_ranks, highest) > ranks.get(block).copied() && seen.insert(set.digest())
        };
        for dependency in Dependencies::each_part(sets, has_later_block).into_iter().flat_map(Dependencies::own) {
            if ranks.get(dependency) > ranks.get(block) {
                found.entry(dependency.clone()).or_default().insert(block.clone());
            }
        }
    }
    found
}

/// Stored dependencies name blocks, so those that have moved are followed to where their objects are now.
/// Returns the objects whose dependencies have grown.
pub(super) fn follow_moves(
    stored: &mut BTreeMap<ConfigResource, BTreeMap<ObjectAddr, StoredEntry>>,
    moved: &BTreeMap<ResourceInstance, ResourceInstance>,
) -> HashSet<ObjectAddr> {
    let mut rewritten = HashSet::new();
    let mut renamed: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (from, to) in moved.iter().map(|(from, to)| (from.config(), to.config())).filter(|(from, to)| from != to) {
        renamed.entry(from).or_default().insert(to);
    }
    if renamed.is_empty() {
        return rewritten;
    }
    let mut known = HashMap::new();
    for (addr, entry) in stored.values_mut().flatten() {
        let dependencies = &mut entry.object.meta.dependencies;
        if let Some(grown) = dependencies.with_renamed(&renamed, &mut known) {
            *dependencies = grown;
            rewritten.insert(addr.clone());
        }
    }
    rewritten
}
