//! Defers a delete, or a destroy-then-create replacement, while an object that needs the old one is deferred.
//!
//! Dependents are planned after what they depend on, so such a change is held until the whole module is planned.
//! Invariant: if a replacement is deferred, so is every change that follows from it.

use std::collections::{BTreeSet, HashMap, HashSet};

use stackwire_addrs::ConfigResource;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hooks::{Action, DeferredReason};

use super::Planner;
use crate::graph::{self, Flags, Incoming, NodeIndex, Outgoing};
use crate::module::{Compiled, Node};
use crate::{Dependencies, DependenciesDigest, PlannedAction, PlannedObject};

#[derive(Default)]
pub(super) struct Deferrals {
    held: Vec<PlannedObject>,
    held_actions: Vec<PlannedAction>,
    /// Once a replacement is held, so is all that is planned after it.
    holds_all: bool,
    /// By their blocks, what they await and the digests of their needs.
    dependents: HashMap<(ConfigResource, Awaited, DependenciesDigest), Dependent>,
    /// Blocks that are deferred until a value is known, with what is unknown.
    lacking_values: BTreeSet<(usize, Unknown)>,
    /// Blocks that a provider has deferred for another reason.
    deferred_by_provider: HashSet<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Unknown {
    Keys,
    Arguments,
}

/// Objects of one block that stay as they are in this round.
struct Dependent {
    block: ConfigResource,
    awaits: Awaited,
    needs: Dependencies,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Awaited {
    /// Also as a part of a replacement.
    Delete,
    Update,
    /// The keys of its block, which decide what becomes of it.
    Keys,
}

impl Deferrals {
    pub fn add_deferred(&mut self, compiled: &Compiled, object: &PlannedObject) {
        let Some(change) = &object.change else { return };
        if let Some(&block) = compiled.by_addr.get(&object.addr.instance.config()) {
            match change.deferred {
                None | Some(DeferredReason::DeferredPrerequisite) => {}
                Some(DeferredReason::InstanceCountUnknown) => _ = self.lacking_values.insert((block, Unknown::Keys)),
                Some(DeferredReason::ResourceConfigUnknown) => {
                    _ = self.lacking_values.insert((block, Unknown::Arguments));
                }
                Some(_) => _ = self.deferred_by_provider.insert(block),
            }
        }
        match change.action {
            Action::Update => self.add_dependent(object, Awaited::Update),
            action if action.deletes() || action.is_replace() => self.add_dependent(object, Awaited::Delete),
            _ => {}
        }
    }

    pub fn add_unknown_keys(&mut self, object: &PlannedObject) {
        self.add_dependent(object, Awaited::Keys);
    }

    fn add_dependent(&mut self, object: &PlannedObject, awaits: Awaited) {
        if let Some(prior) = object.prior.as_ref().filter(|prior| !prior.meta.dependencies.is_empty()) {
            let block = object.addr.instance.config();
            let needs = prior.meta.dependencies.clone();
            self.dependents.insert((block.clone(), awaits, needs.digest()), Dependent { block, awaits, needs });
        }
    }

    pub fn hold_all_from_now_on(&mut self) {
        self.holds_all = true;
    }

    /// Gives the actions back if they need not be held.
    pub fn hold_actions(&mut self, mut actions: Vec<PlannedAction>) -> Vec<PlannedAction> {
        if self.holds_all {
            self.held_actions.append(&mut actions);
        }
        actions
    }

    fn needed_by(&self, counts: impl Fn(&Dependent) -> bool) -> HashSet<&ConfigResource> {
        Dependencies::blocks_in(self.dependents.values().filter(|it| counts(it)).map(|it| &it.needs)).collect()
    }

    /// Defers the held changes that have to wait as things stand, and returns them.
    fn defer_needed(&mut self, compiled: &Compiled, replaced: &mut BTreeSet<usize>) -> Vec<PlannedObject> {
        let mut held = std::mem::take(&mut self.held);
        // A replacement precedes the update of a dependent in any case, so it waits for one only if that cannot be
        // for lack of the new object's values.
        let lacking = following(compiled, self.lacking_values.iter().map(|(block, _)| *block));
        let lacks_values = |it: &Dependent| node_of(compiled, &it.block).is_some_and(|node| lacking[node.index()]);
        let keeps_from_replacing = self.needed_by(|it| it.awaits != Awaited::Update || !lacks_values(it));
        for object in held.iter().filter(|object| object.due_action() == Action::DeleteThenCreate) {
            let block = object.addr.instance.config();
            if keeps_from_replacing.contains(&block) {
                replaced.extend(compiled.by_addr.get(&block));
            }
        }
        let deferred = following(compiled, replaced.iter().copied());
        let [by_deletes, by_updates, by_keys] =
            [Awaited::Delete, Awaited::Update, Awaited::Keys].map(|awaits| self.needed_by(|it| it.awaits == awaits));
        // The keys may be unknown just because a data source waits for this very delete.
        let read_after: HashSet<_> = compiled.resources.iter().flat_map(|block| &block.waits_for).collect();
        let waits = |object: &mut PlannedObject| {
            let block = object.addr.instance.config();
            if node_of(compiled, &block).is_some_and(|node| deferred[node.index()]) {
                return true;
            }
            let goes_last =
                object.addr.deposed.is_some() || object.prior.iter().any(|it| it.meta.create_before_destroy);
            let is_read_after = compiled.by_addr.get(&block).is_some_and(|id| read_after.contains(id));
            object.due_action() == Action::Delete
                && (by_deletes.contains(&block)
                    || (goes_last && by_updates.contains(&block))
                    || (by_keys.contains(&block) && !is_read_after))
        };
        let mut waiting: Vec<_> = held.extract_if(.., waits).collect();
        self.held = held;
        for object in &mut waiting {
            // What a data source read last time stays until the round that reads it again.
            object.stored &= object.due_action() != Action::Read;
            object.change.iter_mut().for_each(|it| it.deferred = Some(DeferredReason::DeferredPrerequisite));
            if object.change.as_ref().is_some_and(|change| change.import.is_some()) {
                object.prior = None;
            }
        }
        waiting
    }
}

fn node_of(compiled: &Compiled, block: &ConfigResource) -> Option<NodeIndex> {
    compiled.block(block).map(|block| block.node)
}

/// For each node of the module, whether it is one of these blocks or depends on one.
fn following(compiled: &Compiled, blocks: impl Iterator<Item = usize>) -> Vec<bool> {
    graph::reachable(&compiled.graph, blocks.map(|block| compiled.resources[block].node), Outgoing)
}

impl Planner {
    /// Passes a change on, unless something that is planned later may yet defer it.
    pub(super) async fn emit_or_hold(&self, object: PlannedObject) {
        if object.has_work() {
            let mut state = self.state.lock();
            let may_be_needed = object.due_action() == Action::Delete
                && self.stored_dependencies.contains(&object.addr.instance.config());
            if may_be_needed || state.deferrals.holds_all {
                state.mark_changing(&self.walk, &object);
                return state.deferrals.held.push(object);
            }
        }
        self.emit(object).await;
    }

    /// Decides on the held changes, now that all else is planned.
    pub(super) async fn release_held(&self) -> Flags {
        let mut flags = Flags::empty();
        let mut replaced = BTreeSet::new();
        let mut deferred_instances = HashSet::new();
        // One that waits can make others wait in turn.
        loop {
            let waiting = {
                let deferrals = &mut self.state.lock().deferrals;
                if deferrals.held.is_empty() || deferrals.dependents.is_empty() {
                    break;
                }
                deferrals.defer_needed(&self.walk.compiled, &mut replaced)
            };
            if waiting.is_empty() {
                break;
            }
            flags = Flags::DEFERRED;
            for object in waiting {
                deferred_instances.insert(object.addr.clone());
                self.emit(object).await;
            }
        }
        let held = std::mem::take(&mut self.state.lock().deferrals.held);
        for object in held {
            self.emit(object).await;
        }
        let actions = std::mem::take(&mut self.state.lock().deferrals.held_actions);
        for action in actions {
            let waits = deferred_instances.contains(&action.trigger.resource.current());
            self.emit_action(action, waits).await;
        }
        if let Some(error) = self.find_endless_wait(replaced) {
            self.walk.run.report(error);
            return Flags::FAILED;
        }
        flags
    }

    /// Looks for a deferred replacement whose dependent is itself deferred until that replacement has been applied.
    fn find_endless_wait(&self, mut replaced: BTreeSet<usize>) -> Option<Diagnostic> {
        if replaced.is_empty() {
            return None;
        }
        let compiled = &*self.walk.compiled;
        let state = self.state.lock();
        let deferrals = &state.deferrals;
        let writes = state.changing.iter().filter(|it| it.has_work() && it.due_action() != Action::Delete);
        let written = writes.filter_map(|object| compiled.by_addr.get(&object.addr.instance.config()));
        let may_change: HashSet<_> = written.chain(&deferrals.deferred_by_provider).collect();
        let may_become_known = |node: NodeIndex| match &compiled.graph[node] {
            Node::Resource(block) => may_change.contains(block),
            Node::Variable(0, variable) => self.walk.inputs.get(&variable.name).is_some_and(|it| !it.is_wholly_known()),
            _ => false,
        };
        // For each block whose unknown values no other change can supply: the replacements that it waits for,
        // and the nodes that wait for it.
        let mut stuck = Vec::new();
        for &(block, unknown) in &deferrals.lacking_values {
            let node = compiled.resources[block].node;
            let read = match unknown {
                Unknown::Keys => compiled.read_for_keys(block),
                Unknown::Arguments => compiled.graph.neighbors_directed(node, Incoming).collect(),
            };
            let sources = compiled.value_sources(read);
            if !sources.iter().copied().any(may_become_known) {
                let is_source = |block: &usize| sources.contains(&compiled.resources[*block].node);
                let awaited: Vec<_> = replaced.iter().copied().filter(is_source).collect();
                stuck.push((block, awaited, following(compiled, [block].into_iter())));
            }
        }
        // A replacement is made in the end if none of its dependents is stuck on one that is not.
        loop {
            let mut waits = BTreeSet::new();
            for dependent in deferrals.dependents.values().filter(|it| it.awaits != Awaited::Update) {
                let Some(node) = node_of(compiled, &dependent.block) else { continue };
                let mut causes = stuck.iter().filter(|(_, _, following)| following[node.index()]);
                let Some((cause, ..)) = causes.find(|(_, awaited, _)| awaited.iter().any(|it| replaced.contains(it)))
                else {
                    continue;
                };
                let needed =
                    Dependencies::blocks_in([&dependent.needs]).filter_map(|block| compiled.by_addr.get(block));
                waits.extend(needed.filter(|it| replaced.contains(it)).map(|it| (*it, &dependent.block, *cause)));
            }
            let still_waiting: BTreeSet<_> = waits.iter().map(|(block, ..)| *block).collect();
            if still_waiting == replaced {
                return waits.first().map(|&(block, dependent, cause)| self.endless_wait(block, dependent, cause));
            }
            replaced = still_waiting;
        }
    }

    fn endless_wait(&self, replaced: usize, dependent: &ConfigResource, cause: usize) -> Diagnostic {
        let blocks = &self.walk.compiled.resources;
        let old = &blocks[replaced].addr;
        let cause = &blocks[cause].addr;
        let detail = format!(
            "In {}, {old} is to be destroyed and then created again, but objects of {dependent} still need the old one. \
             What becomes of those cannot be planned until {cause} has a value that is known only after a replacement.\n\n\
             Set `create_before_destroy = true` in the `lifecycle` of {old}, or give {cause} keys and arguments that are \
             known when planning, or remove {dependent} in an apply of its own.",
            self.walk.component
        );
        Diagnostic::error("A replacement would wait for ever", detail).at(&blocks[replaced].config.span)
    }
}
