//! Decides which component instances must not delete anything until removed ones have been destroyed.
//!
//! A removed instance goes before the objects that it was given, and after its own users have stopped using it. So an
//! instance that it depended on, and that deletes something, is paused until it has gone. If one of its users needs
//! the outputs of a paused instance, it goes late instead: that instance is applied, and only its deletes wait.
//!
//! Invariant: no I/O here. A plan checks the schedule that its apply then follows.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use stackwire_addrs::{ComponentAddr, ComponentInstanceAddr};

use super::removal_order::OrderedInstance;

pub(super) struct Instance {
    pub addr: ComponentInstanceAddr,
    pub ordering: OrderedInstance,
    pub disposition: Disposition,
}

#[derive(Clone, Copy)]
pub(super) enum Disposition {
    Kept {
        changes: bool,
        deletes: bool,
    },
    /// Its keys are unknown, so it may turn out to be removed.
    Undecided,
    /// It deletes nothing if it is forgotten, or is empty.
    Removed {
        deletes: bool,
        complete: bool,
    },
}

impl Instance {
    pub fn deletes(&self) -> bool {
        matches!(self.disposition, Disposition::Kept { deletes: true, .. } | Disposition::Removed { deletes: true, .. })
    }

    /// Whether it holds objects that are to be deleted with it, or may be.
    pub fn may_be_destroyed(&self) -> bool {
        matches!(self.disposition, Disposition::Undecided | Disposition::Removed { deletes: true, .. })
    }
}

/// Why a removed instance cannot go before the paused ones are applied.
#[derive(Clone, Copy)]
pub(super) enum Delay<'a> {
    Deferred,
    /// This component uses it, and needs the outputs of a paused instance.
    User(&'a ComponentAddr),
}

type Edges<'a> = BTreeMap<&'a ComponentAddr, Vec<&'a ComponentAddr>>;

fn edges<'a>(relations: impl Iterator<Item = (&'a ComponentAddr, &'a ComponentAddr)>) -> Edges<'a> {
    let mut edges = Edges::new();
    for (from, to) in relations.filter(|(from, to)| from != to).collect::<BTreeSet<_>>() {
        edges.entry(from).or_default().push(to);
    }
    edges
}

/// The blocks that one or more edges lead to, each with the label of a start that leads there. A path goes on only
/// from the blocks that `passes_on`.
fn reached<'a, L: Copy>(
    edges: &Edges<'a>,
    starts: impl Iterator<Item = (&'a ComponentAddr, L)>,
    passes_on: impl Fn(&ComponentAddr) -> bool,
) -> BTreeMap<&'a ComponentAddr, L> {
    let mut found = BTreeMap::new();
    let mut waiting = Vec::from_iter(BTreeMap::from_iter(starts));
    while let Some((block, label)) = waiting.pop() {
        for &next in edges.get(block).into_iter().flatten() {
            if !found.contains_key(next) {
                found.insert(next, label);
                if passes_on(next) {
                    waiting.push((next, label));
                }
            }
        }
    }
    found
}

/// The instances that stay and delete something, and that one of the chosen instances depended on, directly or not.
pub(super) fn deleting_dependencies(instances: &[Instance], is_chosen: impl Fn(&Instance) -> bool) -> Vec<&Instance> {
    let mut chosen = instances.iter().filter(|it| is_chosen(it)).map(|it| (&it.addr.component, ())).peekable();
    if chosen.peek().is_none() {
        return Vec::new();
    }
    let used = reached(&edges(instances.iter().flat_map(|it| it.ordering.stored_relations())), chosen, |_| true);
    let deleting = instances.iter().filter(|it| matches!(it.disposition, Disposition::Kept { deletes: true, .. }));
    deleting.filter(|it| used.contains_key(&it.addr.component)).collect()
}

pub(super) struct Schedule<'a> {
    /// Empty if no removed instance would go any sooner for it.
    pub paused: Vec<&'a Instance>,
    pub late: BTreeMap<&'a ComponentInstanceAddr, Delay<'a>>,
}

impl<'a> Schedule<'a> {
    pub fn new(instances: &'a [Instance]) -> Self {
        let can_be_destroyed =
            |it: &Instance| matches!(it.disposition, Disposition::Removed { deletes: true, complete: true });
        let mut paused = deleting_dependencies(instances, can_be_destroyed);
        let requirements = || instances.iter().flat_map(|it| it.ordering.configured_relations());
        let paused_blocks = || paused.iter().map(|it| (&it.addr.component, ()));
        let mut waiting = reached(&edges(requirements().map(|(one, other)| (other, one))), paused_blocks(), |_| true);
        waiting.extend(paused_blocks());

        let own_delay = |it: &'a Instance| match it.disposition {
            Disposition::Kept { changes: true, .. } if waiting.contains_key(&it.addr.component) => {
                Some(Delay::User(&it.addr.component))
            }
            Disposition::Removed { complete: false, .. } => Some(Delay::Deferred),
            _ => None,
        };
        let removed = || instances.iter().filter(|it| matches!(it.disposition, Disposition::Removed { .. }));
        let removed_blocks: HashSet<_> = removed().map(|it| &it.addr.component).collect();
        let uses = edges(instances.iter().flat_map(|it| it.ordering.stored_relations()).chain(requirements()));
        let delaying = instances.iter().filter_map(|it| Some((&it.addr.component, own_delay(it)?)));
        let delayed = reached(&uses, delaying, |block| removed_blocks.contains(block));
        let delay = |it: &'a Instance| Some((&it.addr, own_delay(it).or(delayed.get(&it.addr.component).copied())?));
        let late: BTreeMap<_, _> = removed().filter(|it| it.may_be_destroyed()).filter_map(delay).collect();
        if deleting_dependencies(instances, |it| can_be_destroyed(it) && !late.contains_key(&it.addr)).is_empty() {
            paused.clear();
        }
        Schedule { paused, late }
    }
}
