//! Plans one component instance.
//!
//! Invariant: every stored managed object leaves here as exactly one [`PlannedObject`], or the plan fails.
//! Invariant: an object is deleted only if its instance is known not to be declared.

mod block;
mod data;
mod deferral;
mod imports;
mod left_out;
mod managed;
mod orphans;
mod read_ahead;
mod report;
mod stored_dependencies;
mod triggers;
mod unchanged;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use stackwire_addrs::{ConfigResource, ModuleInstance, ObjectAddr, ResourceInstance, ResourceMode};
use stackwire_hcl::value::Value;
use stackwire_hooks::{ChangeCounts, DeferredReason, Operation};

use self::deferral::Deferrals;
use self::imports::Imports;
use crate::graph::{self, Flags, NodeIndex};
use crate::module::{Node, Walk};
use crate::ownership::Owner;
use crate::resource::actions::TriggeringChange;
use crate::run::Outcome;
use crate::{ComponentState, Mode, PendingOperation, PlanSink, PlannedObject, StoredObject, apply};

use self::left_out::LeftOut;
pub(crate) use self::left_out::as_stored;
pub(crate) use self::read_ahead::{ReadAhead, Reader};
use self::stored_dependencies::{follow_moves, former_dependents};
use self::unchanged::Unchanged;
use crate::targeting::{Choices, Need};
use crate::{Dependencies, Origin, PlanRequest};

pub(crate) struct Planner {
    pub walk: Arc<Walk>,
    sink: Arc<dyn PlanSink>,
    mode: Mode,
    /// Without stored objects nothing is deleted, so there is no order to check.
    has_stored_objects: bool,
    /// A `for_each` of the component instance, or of a stack around it, is not known yet.
    pub has_unknown_keys: bool,
    /// The objects that no block has taken yet, under their addresses after all moves.
    stored: Mutex<BTreeMap<ConfigResource, BTreeMap<ObjectAddr, StoredEntry>>>,
    /// The blocks that a stored object depends on.
    stored_dependencies: HashSet<ConfigResource>,
    /// For each block, the blocks whose stored objects depend on it and differ from their configuration in what they
    /// depend on. Only such a dependency can have been reversed.
    former_dependents: HashMap<ConfigResource, HashSet<ConfigResource>>,
    reads: Mutex<Option<ReadAhead>>,
    unchanged: Unchanged,
    withholds_tainted: bool,
    imports: Mutex<Imports>,
    choices: Arc<Choices>,
    /// By the address that each has after the relocations.
    origins: BTreeMap<ObjectAddr, Origin>,
    left_out: LeftOut,
    state: Mutex<PlanningState>,
}

/// What the request, and the rest of the stack, ask of the plan of one component instance.
pub(crate) struct Instructions<'a> {
    pub request: &'a PlanRequest,
    pub reads: Option<ReadAhead>,
    pub choices: Arc<Choices>,
    pub origins: Option<&'a BTreeMap<ObjectAddr, Origin>>,
    pub need: Option<&'a Need>,
}

struct StoredEntry {
    object: StoredObject,
    moved_from: Option<ResourceInstance>,
}

/// What has been decided so far.
#[derive(Default)]
struct PlanningState {
    counts: ChangeCounts,
    /// The reason that says most, of those for which something is deferred.
    deferred: Option<DeferredReason>,
    /// Objects that are refreshed and await the destroy plan.
    refreshed: Vec<PlannedObject>,
    deferrals: Deferrals,
    /// The objects that change in this round or a later one, from which the order of the apply follows.
    changing: Vec<PlannedObject>,
    owners: Vec<Owner>,
    /// By block, the module instances in which it has a change.
    pending: HashMap<usize, HashSet<ModuleInstance>>,
    /// The values before and after each update or replacement that `replace_triggered_by` may name.
    updates: BTreeMap<ResourceInstance, (Value, Value)>,
    /// By block, the changes whose after-actions are still to be planned.
    causes: HashMap<usize, Vec<TriggeringChange>>,
    /// The deleted objects whose blocks have actions for that, each with its block and its value.
    triggering_deletes: Vec<(usize, ObjectAddr, Value)>,
    imported: BTreeSet<ResourceInstance>,
    forgotten: Vec<ObjectAddr>,
    has_left_out: bool,
}

impl Planner {
    pub fn new(
        walk: Arc<Walk>,
        sink: Arc<dyn PlanSink>,
        mode: Mode,
        state: &ComponentState,
        Instructions { request, reads, choices, origins, need }: Instructions<'_>,
    ) -> Self {
        let instances = state.objects.keys().map(|addr| &addr.instance);
        let moves = walk.compiled.tree.apply_moves(instances.filter(|it| it.resource.mode == ResourceMode::Managed));
        moves.blocked.iter().for_each(|blocked| walk.run.report(blocked.warning()));
        let mut by_block: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (addr, object) in &state.objects {
            let (instance, moved_from) = match moves.moved.get(&addr.instance) {
                Some(moved) => (moved.clone(), Some(addr.instance.clone())),
                None => (addr.instance.clone(), None),
            };
            let entry = StoredEntry { object: object.clone(), moved_from };
            by_block
                .entry(instance.config())
                .or_default()
                .push((ObjectAddr { instance, deposed: addr.deposed }, entry));
        }
        // They are in order but for moves, so building each map at once needs no search.
        let mut stored: BTreeMap<_, _> =
            by_block.into_iter().map(|(block, objects)| (block, BTreeMap::from_iter(objects))).collect();
        let rewritten = follow_moves(&mut stored, &moves.moved);
        let all = stored.values().flat_map(BTreeMap::values).map(|entry| &entry.object.meta.dependencies);
        let stored_dependencies = Dependencies::blocks_in(all).cloned().collect();
        let former_dependents = former_dependents(&walk.compiled, &stored);
        let imports =
            Mutex::new(Imports::adopting(request.adoptions.iter().filter(|it| it.component == walk.component)));
        let left_out = LeftOut::new(&walk, &stored, rewritten, need, state.record.as_ref());
        let stored = Mutex::new(stored);
        let has_stored_objects = !state.objects.is_empty();
        Planner {
            walk,
            sink,
            mode,
            has_stored_objects,
            has_unknown_keys: false,
            stored,
            stored_dependencies,
            former_dependents,
            reads: Mutex::new(reads),
            unchanged: Unchanged::new(request, mode, state),
            withholds_tainted: request.withholds_tainted,
            imports,
            choices,
            origins: origins.cloned().unwrap_or_default(),
            left_out,
            state: Mutex::default(),
        }
    }

    /// Walks the module. Ahead of a destroy this is a normal plan whose changes are dropped: it refreshes the
    /// objects, and gives other components outputs to work with.
    pub async fn walk(&self, inherited: Flags) -> Flags {
        let mut flags = graph::walk(&self.walk.compiled.graph, |node, flags| self.visit(node, flags | inherited)).await;
        if !flags.intersects(Flags::FAILED) {
            flags |= self.plan_undeclared(inherited).await.unwrap_or(Flags::FAILED);
            flags |= Flags::FAILED.when(self.check_imports_were_used().is_err());
            flags |= self.release_held().await;
            flags |= Flags::FAILED.when(self.plan_actions_of_deletes().await.is_err());
            self.warn_of_forgotten();
        }
        self.reads.lock().take();
        flags
    }

    async fn visit(&self, node: NodeIndex, mut flags: Flags) -> Flags {
        let compiled = &self.walk.compiled;
        if let Some(selection) = &self.walk.selection {
            selection.enter(compiled, node);
            match &compiled.graph[node] {
                Node::Import(..) if !selection.needs(node) => return flags,
                Node::Output(0, output) if selection.targeting.keeps_output(flags) => {
                    self.left_out.untouched_outputs.lock().insert(output.name.clone());
                }
                _ => {}
            }
        }
        let outcome = match &compiled.graph[node] {
            _ if flags.intersects(Flags::FAILED) => return self.walk.visit(node, flags).await,
            Node::Resource(id) if compiled.resources[*id].addr.resource.mode != ResourceMode::Ephemeral => {
                flags.remove(Flags::PLANNED | Flags::LEFT_OUT);
                self.plan_block(*id, flags).await
            }
            Node::Import(module, import) if self.mode == Mode::Normal => {
                Box::pin(self.read_import(*module, import, flags)).await
            }
            Node::AfterActions(id) => Box::pin(self.plan_late_actions(*id, flags)).await,
            _ => return self.walk.visit(node, flags).await,
        };
        flags | outcome.unwrap_or(Flags::FAILED)
    }

    /// Fails if the changes allow no order. Returns what they delete. Without `evaluate` the plan only deletes.
    pub fn check_order(&self, evaluate: bool) -> Outcome<apply::Deletes> {
        let changing = std::mem::take(&mut self.state.lock().changing);
        self.check_left_out(&changing)?;
        apply::check_order(&self.walk, changing, evaluate)
    }

    pub fn take_owners(&self) -> Vec<Owner> {
        std::mem::take(&mut self.state.lock().owners)
    }

    pub fn counts(&self) -> ChangeCounts {
        self.state.lock().counts
    }

    /// Why the plan is incomplete, if it is.
    pub fn deferred_reason(&self) -> DeferredReason {
        self.true_reason(self.state.lock().deferred.unwrap_or(DeferredReason::DeferredPrerequisite))
    }

    /// Terraform says of all that is under an unknown `for_each` only that it waits for something else.
    fn true_reason(&self, reason: DeferredReason) -> DeferredReason {
        let is_for_keys = self.has_unknown_keys && reason == DeferredReason::DeferredPrerequisite;
        if is_for_keys && self.walk.run.is_extended { DeferredReason::InstanceCountUnknown } else { reason }
    }

    /// A refresh resolves an interrupted update or delete; only an import resolves an interrupted create.
    pub fn resolved_operations(
        &self,
        pending_operations: &[PendingOperation],
        complete: bool,
    ) -> Vec<PendingOperation> {
        let is_refreshed = complete && !self.is_partial();
        let imported = &self.state.lock().imported;
        let is_settled = |pending: &&PendingOperation| match pending.operation {
            Operation::Create => {
                let instance = &pending.object.instance;
                imported
                    .contains(self.walk.compiled.tree.apply_moves([instance]).moved.get(instance).unwrap_or(instance))
            }
            Operation::Update | Operation::Delete => is_refreshed,
        };
        pending_operations.iter().filter(is_settled).cloned().collect()
    }
}

/// A change is deferred if something that it depends on is.
fn inherited_deferral(flags: Flags) -> Option<DeferredReason> {
    if flags.intersects(Flags::DEFERRED) { Some(DeferredReason::DeferredPrerequisite) } else { None }
}

/// Gathers the flags of many pieces of work, failing if any has.
fn all_flags(outcomes: impl IntoIterator<Item = Outcome<Flags>>) -> Outcome<Flags> {
    outcomes.into_iter().try_fold(Flags::empty(), |all, flags| Ok(all | flags?))
}
