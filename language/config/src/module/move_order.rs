//! Gathers the `moved` blocks of a tree, refuses those that contradict each other, and puts the rest in order.
//!
//! A statement waits for another if it starts where that one ends, if it is about something inside that one's
//! destination, or if that one is about something inside its source.

use std::collections::BTreeSet;

use stackwire_addrs::{InstanceKey, Step};
use stackwire_hcl::diagnostic::Diagnostics;

use super::moves::Statement;
use super::{ModuleTree, MoveEndpoint, Moves};
use crate::Repetition;
use crate::decode::{Report, place};

impl Moves {
    pub(super) fn of(tree: &ModuleTree, deferred_diagnostics: &mut Diagnostics) -> Self {
        let written = gather(tree, deferred_diagnostics);
        let order = written.order(deferred_diagnostics);
        let mut statements: Vec<_> = written.statements.into_iter().map(Some).collect();
        let mut moves = Self::default();
        order.into_iter().filter_map(|index| statements[index].take()).for_each(|statement| moves.push(statement));
        moves
    }

    fn push(&mut self, statement: Statement) {
        self.sources.insert(&statement.from, self.statements.len());
        self.destinations.insert(&statement.to, self.statements.len());
        self.statements.push(statement);
    }

    /// Pairs of a statement and one that it waits for.
    fn dependencies(&self) -> BTreeSet<(usize, usize)> {
        let mut dependencies = BTreeSet::new();
        for (index, Statement { from, to, depth, .. }) in self.statements.iter().enumerate() {
            for end in [from, to] {
                for other in self.destinations.at_or_above(end) {
                    let outer = &self.statements[other];
                    if end.is_inside(&outer.to) || std::ptr::eq(end, from) && from.can_overlap(&outer.to) {
                        dependencies.insert((index, other));
                    }
                }
                for other in self.sources.at_or_above(end) {
                    // When a call only changes keys, everything within it is inside both endpoints, and is moved first.
                    let outer = &self.statements[other];
                    if end.is_inside(&outer.from) && !(outer.depth < *depth && outer.only_changes_keys()) {
                        dependencies.insert((other, index));
                    }
                }
            }
        }
        dependencies.retain(|(waiting, awaited)| waiting != awaited);
        dependencies
    }

    /// The statements in dependency order, without those that are on a cycle or depend on one.
    fn order(&self, deferred_diagnostics: &mut Diagnostics) -> Vec<usize> {
        let mut pending = vec![0_usize; self.statements.len()];
        let mut waiters = vec![Vec::new(); self.statements.len()];
        for (waiting, awaited) in self.dependencies() {
            pending[waiting] += 1;
            waiters[awaited].push(waiting);
        }
        let mut ready: BTreeSet<_> = (0..pending.len()).filter(|&index| pending[index] == 0).collect();
        let mut order = Vec::new();
        while let Some(index) = ready.pop_first() {
            order.push(index);
            for &waiting in &waiters[index] {
                pending[waiting] -= 1;
                if pending[waiting] == 0 {
                    ready.insert(waiting);
                }
            }
        }
        let stuck: Vec<_> = self.statements.iter().zip(pending).filter(|(_, n)| *n > 0).map(|(it, _)| it).collect();
        if let Some(first) = stuck.first() {
            let steps: Vec<_> = stuck.iter().take(10).map(|it| format!("`{}` to `{}`", it.from, it.to)).collect();
            let detail = format!("These `moved` blocks form a cycle: {}.", steps.join(", "));
            deferred_diagnostics.error(&first.span, "Moves form a cycle", detail);
        }
        order
    }
}

impl MoveEndpoint {
    /// Whether the two module paths can match, up to the length of the shorter one.
    fn shares_module_prefix(&self, other: &Self) -> bool {
        let can_match = |(a, b): (&Step, &Step)| a.name == b.name && (a.key.covers(&b.key) || b.key.covers(&a.key));
        self.module.steps().iter().zip(other.module.steps()).all(can_match)
    }

    /// Whether both can name the same thing, counting a whole call as each of its instances.
    fn can_overlap(&self, other: &Self) -> bool {
        self.module.steps().len() == other.module.steps().len()
            && self.shares_module_prefix(other)
            && self.resource == other.resource
    }

    fn is_inside(&self, outer: &Self) -> bool {
        let depth = self.module.steps().len();
        let outer_depth = outer.module.steps().len();
        self.shares_module_prefix(outer)
            && match (&self.resource, &outer.resource) {
                (Some(_), None) => depth >= outer_depth,
                (None, None) => depth > outer_depth || depth == outer_depth && outer.is_whole() && !self.is_whole(),
                (Some((resource, _)), Some((outer_resource, _))) => {
                    depth == outer_depth && resource == outer_resource && outer.is_whole() && !self.is_whole()
                }
                (None, Some(_)) => false,
            }
    }
}

impl Statement {
    fn only_changes_keys(&self) -> bool {
        self.from.resource.is_none() && self.from.module.path() == self.to.module.path()
    }
}

/// The statements that are valid, in the order in which they are written.
fn gather(tree: &ModuleTree, deferred_diagnostics: &mut Diagnostics) -> Moves {
    let mut moves = Moves::default();
    for node in &tree.nodes {
        let absolute = |end: &MoveEndpoint| {
            let above = node.path.names().iter().map(|name| Step { name: name.clone(), key: InstanceKey::Wildcard });
            MoveEndpoint { module: above.chain(end.module.steps().iter().cloned()).collect(), ..end.clone() }
        };
        for moved in &node.module.moved {
            let from = absolute(&moved.from);
            let to = absolute(&moved.to);
            let span = moved.span.clone();
            let statement = Statement { from, to, depth: node.path.names().len(), span };
            let Statement { from, to, span, .. } = &statement;
            let leaving = moves.sources.at_or_above(from).into_iter().map(|index| &moves.statements[index]);
            let arriving = moves.destinations.at_or_above(to).into_iter().map(|index| &moves.statements[index]);
            let same = |a: &MoveEndpoint, b: &MoveEndpoint| is_same(tree, a, b);
            let mut rivals = leaving.filter(|it| same(&it.from, from)).chain(arriving.filter(|it| same(&it.to, to)));
            let rival = rivals.find(|it| !(same(&it.from, from) && same(&it.to, to)));
            if from == to {
                deferred_diagnostics.error(
                    span,
                    "Move goes nowhere",
                    format!("This block moves `{from}` to the same address."),
                );
            } else if let Some(Statement { from: first_from, to: first_to, span: first, .. }) = rival {
                let detail = format!(
                    "This block moves `{from}` to `{to}`, but the one on {} moves `{first_from}` to `{first_to}`.",
                    place(first)
                );
                deferred_diagnostics.error(span, "Ambiguous moves", detail);
            } else if is_surely_declared(tree, &statement) {
                deferred_diagnostics.push(statement.still_declared(from));
            } else {
                moves.push(statement);
            }
        }
    }
    moves
}

/// Whether a whole block is moved although it is still there. Where that depends on keys, only planning can tell.
fn is_surely_declared(tree: &ModuleTree, statement: &Statement) -> bool {
    let (path, resource) = statement.from.block();
    let is_certain = |(depth, step): (usize, &Step)| match step.key {
        InstanceKey::Wildcard => true,
        InstanceKey::None => matches!(repetition_at(tree, &statement.from, depth), Some(Repetition::Single)),
        _ => false,
    };
    statement.from.is_whole()
        && tree.declaration_of(&path, resource.as_ref()).is_some()
        && statement.from.module.steps().iter().enumerate().all(is_certain)
}

/// Whether two ends name one thing. A wildcard stands only for the kind of key that its call has now.
fn is_same(tree: &ModuleTree, a: &MoveEndpoint, b: &MoveEndpoint) -> bool {
    let can_coincide = |(depth, (one, other)): (usize, (&Step, &Step))| {
        let key = if one.key == InstanceKey::Wildcard { &other.key } else { &one.key };
        one.key == other.key
            || matches!(
                (repetition_at(tree, a, depth), key),
                (Some(Repetition::Single), InstanceKey::None)
                    | (Some(Repetition::Count(_)), InstanceKey::Int(_))
                    | (Some(Repetition::ForEach(_)), InstanceKey::Str(_))
            )
    };
    a.can_overlap(b)
        && a.is_whole() == b.is_whole()
        && a.module.steps().iter().zip(b.module.steps()).enumerate().all(can_coincide)
}

/// The repetition of the call at one of an end's module steps, if that call is declared.
fn repetition_at<'a>(tree: &'a ModuleTree, end: &MoveEndpoint, depth: usize) -> Option<&'a Repetition> {
    Some(&tree.node(&end.module.truncated(depth + 1).path())?.parent.as_ref()?.1.repetition)
}
