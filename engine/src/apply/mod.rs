//! Applies the plan of one component instance.
//!
//! Invariant: a provider is asked for a change only after its pending operation is in the journal. What depends on
//! the change starts only after its result is in the journal too.

mod check;
mod delete;
mod finishing;
mod graph;
mod invoke;
mod order;
mod outcomes;
mod recorder;
mod send;
mod write;

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

pub(crate) use check::{Deletes, check_order};
pub(crate) use outcomes::InstancePlan;
pub(crate) use recorder::Recorder;
use stackwire_addrs::{Address, InstanceKey, ResourceInstance, ResourceMode};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::value::Value;
use stackwire_hooks::{Action, ActionStatus, ChangeOutcome};

use self::graph::{OperationGraph, Task};
use crate::graph::{Flags, NodeIndex, walk};
use crate::module::{ModuleScope, Node, ResourceBlock, Walk};
use crate::ownership::Deletions;
use crate::resource::actions::Moment;
use crate::resource::gather_existing;
use crate::run::{Failed, Outcome};
use crate::values::Expansion;
use crate::{Change, PlannedObject, StateChange, trace};

pub(crate) struct Applier<'a> {
    walk: &'a Arc<Walk>,
    recorder: &'a Recorder,
    deletions: &'a Deletions,
    plan: &'a InstancePlan,
    objects: &'a [PlannedObject],
    /// For each object, its value after a successful write or read.
    values: Vec<OnceLock<Value>>,
    /// The indexes of the invocations that each instance triggers, in order.
    actions: HashMap<&'a ResourceInstance, Vec<usize>>,
    /// By block, for each instance of its module.
    expansions: Vec<OnceLock<Vec<Expansion>>>,
    operations: OperationGraph,
    /// For each object, whether its delete is left to [`Applier::run_late_deletes`]. Empty if none is.
    late: Vec<bool>,
    /// For each object, whether its change goes on after a graceful stop.
    to_finish: OnceLock<Vec<bool>>,
}

/// The deletes that an apply has left for later.
pub(crate) struct LateDeletes(Vec<bool>);

impl PlannedObject {
    /// The change, unless it is only a preview.
    fn due(&self) -> Option<&Change> {
        self.change.as_ref().filter(|change| change.deferred.is_none())
    }

    pub(crate) fn due_action(&self) -> Action {
        self.due().map_or(Action::NoOp, |change| change.action)
    }

    /// Whether a later round may still change or delete the object.
    pub(crate) fn waits(&self) -> bool {
        match &self.change {
            Some(change) => change.deferred.is_some() && change.action != Action::NoOp,
            None => {
                !self.is_left_out && self.prior.is_some() && self.addr.instance.resource.mode == ResourceMode::Managed
            }
        }
    }

    pub(crate) fn has_work(&self) -> bool {
        self.due_action() != Action::NoOp
    }

    /// Whether this round deletes a managed object here, also in a replacement.
    pub(crate) fn is_deleted(&self) -> bool {
        self.due_action().deletes() && self.addr.instance.resource.mode == ResourceMode::Managed
    }
}

impl<'a> Applier<'a> {
    /// Of an instance that is being removed, nothing is evaluated: its plan only deletes.
    pub fn new(walk: &'a Arc<Walk>, recorder: &'a Recorder, deletions: &'a Deletions, plan: &'a InstancePlan) -> Self {
        let objects = &plan.objects[..];
        let mut actions: HashMap<_, Vec<_>> = HashMap::new();
        for (index, action) in plan.actions.iter().enumerate().filter(|(_, action)| action.deferred.is_none()) {
            actions.entry(&action.trigger.resource).or_default().push(index);
        }
        Applier {
            values: objects.iter().map(|_| OnceLock::new()).collect(),
            expansions: walk.compiled.resources.iter().map(|_| OnceLock::new()).collect(),
            operations: OperationGraph::new(&walk.compiled, objects, !plan.is_being_removed()),
            late: Vec::new(),
            to_finish: OnceLock::new(),
            walk,
            recorder,
            deletions,
            plan,
            objects,
            actions,
        }
    }

    /// Has `run` leave out every delete that can follow all else.
    pub fn postpone_deletes(&mut self) {
        self.late = self.operations.separable_deletes(&self.walk.compiled, self.objects);
    }

    pub fn has_late_deletes(&self) -> bool {
        self.late.contains(&true)
    }

    pub fn into_late_deletes(self) -> LateDeletes {
        LateDeletes(self.late)
    }

    /// Goes on from where another applier of the same objects has stopped.
    pub fn resume(self, LateDeletes(late): LateDeletes) -> Self {
        Applier { late, ..self }
    }

    pub async fn run_late_deletes(&self) -> Flags {
        let visit = |node, flags: Flags| async move {
            match self.operations.graph[node] {
                Task::Delete(index) if self.is_late(index) => self.visit_delete(index, flags).await,
                _ => flags,
            }
        };
        let flags = walk(&self.operations.graph, visit).await;
        Flags::FAILED.when(flags.intersects(Flags::FAILED) || self.store_reversed_dependencies().await.is_err())
    }

    fn is_late(&self, index: usize) -> bool {
        self.late.get(index) == Some(&true)
    }

    pub async fn run(&self, inherited: Flags) -> Flags {
        self.plan.has_begun.store(true, Ordering::Relaxed);
        // Planning refuses a cycle, but an earlier release may have saved this plan.
        if self.operations.refuse_cycle(self.walk, self.objects).is_err() {
            return Flags::FAILED;
        }
        // Those of a delete say so when it is their turn, since it may be left for later.
        let of_writes =
            || self.actions.values().flatten().filter(|&&it| !self.plan.actions[it].trigger.event.is_of_delete());
        of_writes().for_each(|&action| self.action_status(action, ActionStatus::Pending));
        let mut flags = walk(&self.operations.graph, |node, flags| self.visit(node, flags | inherited)).await;
        if !flags.intersects(Flags::FAILED) && !self.has_late_deletes() {
            flags |= Flags::FAILED.when(self.store_reversed_dependencies().await.is_err());
        }
        let unfinished = of_writes().filter(|&&action| !self.plan.has_invoked(action));
        unfinished.for_each(|&action| self.action_status(action, ActionStatus::Errored));
        flags
    }

    /// Stores an unchanged object's reversed dependency, now that the other object no longer depends on this one.
    async fn store_reversed_dependencies(&self) -> Outcome {
        if self.plan.summary.is_partial || self.objects.iter().any(PlannedObject::waits) {
            return Ok(());
        }
        for (block, members) in self.walk.compiled.resources.iter().zip(&self.operations.members) {
            for object in members.iter().map(|&index| &self.objects[index]) {
                let is_unchanged = object.due().is_some_and(|change| change.action == Action::NoOp);
                let prior =
                    object.prior.as_ref().filter(|it| is_unchanged && it.meta.dependencies != block.dependencies);
                let Some(mut stored) = prior.cloned() else { continue };
                stored.meta.dependencies = block.dependencies.clone();
                self.recorder.record(vec![StateChange::object(&object.component, &object.addr, Some(stored))]).await?;
            }
        }
        Ok(())
    }

    async fn visit(&self, node: NodeIndex, flags: Flags) -> Flags {
        match self.operations.graph[node] {
            Task::Barrier => flags,
            Task::Block => {
                let flags = Box::pin(self.visit_block(node, flags)).await;
                if flags.intersects(Flags::FAILED) {
                    self.walk.run.block_dependents(|| self.walk.address_of(node));
                }
                flags
            }
            Task::Publish(id) => self.publish(id, flags),
            Task::Write(index) => {
                let flags = self.visit_step(index, flags, || self.write(index)).await;
                if flags.intersects(Flags::FAILED) {
                    self.skip_actions(index, Moment::BeforeWrite);
                    // Those that follow a write run even if its postcondition fails.
                    if self.values[index].get().is_none() {
                        self.skip_actions(index, Moment::AfterWrite);
                    }
                }
                flags
            }
            Task::Delete(index) if !self.is_late(index) || flags.intersects(Flags::FAILED) => {
                self.visit_delete(index, flags).await
            }
            Task::Verify(index) if !flags.intersects(Flags::FAILED) => {
                let verified = Box::pin(self.verify(index, flags)).await;
                if verified.is_err() {
                    self.fail_change(index);
                }
                Flags::FAILED.when(verified.is_err())
            }
            Task::Delete(_) | Task::Verify(_) => flags & Flags::FAILED,
        }
    }

    async fn visit_delete(&self, index: usize, flags: Flags) -> Flags {
        let flags = self.visit_step(index, flags, || self.delete(index)).await;
        if flags.intersects(Flags::FAILED) {
            self.skip_actions(index, Moment::BeforeDelete);
            self.skip_actions(index, Moment::AfterDelete);
        }
        flags
    }

    /// Takes one step of a change unless it is blocked, and gives the change its outcome if nothing of it is left.
    async fn visit_step<F: Future<Output = Outcome>>(
        &self,
        index: usize,
        flags: Flags,
        step: impl FnOnce() -> F,
    ) -> Flags {
        let run = &self.walk.run;
        if flags.intersects(Flags::FAILED) {
            // A forget that an import has made necessary is done before all else.
            if !self.plan.is_done(index) {
                self.plan.end_change(run, index, &run.outcome_of_skip(trace::blocker()));
            }
            return Flags::FAILED;
        }
        if self.may_go_on(index).is_err() || Box::pin(step()).await.is_err() {
            self.fail_change(index);
            return Flags::FAILED;
        }
        self.end_if_done(index);
        Flags::empty()
    }

    fn end_if_done(&self, index: usize) {
        let is_planned = self.objects[index].steps().next().is_some();
        if is_planned && self.plan.is_done(index) && self.plan.progress(index).created.is_none() {
            self.plan.end_change(&self.walk.run, index, &ChangeOutcome::Applied);
        }
    }

    /// For a change whose own work has not succeeded.
    fn fail_change(&self, index: usize) {
        let run = &self.walk.run;
        let object = &self.objects[index];
        // An action that has to precede it may have failed.
        let outcome = trace::blocker().map_or_else(|| run.outcome_of_failure(), ChangeOutcome::Skipped);
        self.plan.end_change(run, index, &outcome);
        run.block_dependents(|| Address::Object(object.component.clone(), object.addr.clone()));
    }

    async fn visit_block(&self, node: NodeIndex, flags: Flags) -> Flags {
        let compiled = &self.walk.compiled;
        let outcome = match compiled.graph[node] {
            Node::Close(_) => return self.walk.visit(node, flags).await,
            _ if !self.operations.is_needed[node.index()] => return flags,
            Node::AfterActions(id) => self.run_after_actions(id, flags).await,
            _ if flags.intersects(Flags::FAILED) => Err(Failed),
            Node::Import(..) => Ok(()),
            Node::Resource(id) if compiled.resources[id].addr.resource.mode != ResourceMode::Ephemeral => {
                let block = &compiled.resources[id];
                let expansions = self
                    .walk
                    .expand_all(block.node, block.module, &block.config.repetition, &block.config.span, flags)
                    .await;
                expansions.map(|expansions| drop(self.expansions[id].set(expansions)))
            }
            _ => return self.walk.visit(node, flags).await,
        };
        flags | Flags::FAILED.when(outcome.is_err())
    }

    /// Publishes a block's value even if some instances failed, for whoever reads only others.
    fn publish(&self, id: usize, mut flags: Flags) -> Flags {
        let Some(expansions) = self.expansions[id].get() else { return flags };
        let block = &self.walk.compiled.resources[id];
        let mut instances = vec![Vec::new(); self.walk.module_instances(block.module).len()];
        for &index in &self.operations.members[id] {
            let object = &self.objects[index];
            let instance = &object.addr.instance;
            let value = match &object.change {
                _ if instance.key == InstanceKey::Wildcard => {
                    flags |= Flags::UNKNOWN_INSTANCES;
                    continue;
                }
                Some(Change { action: Action::Delete | Action::Forget, .. }) => continue,
                Some(Change { deferred: Some(_), .. }) => {
                    flags |= Flags::DEFERRED;
                    continue;
                }
                _ if object.has_work() => self.values[index].get().cloned().unwrap_or(Value::DYNAMIC),
                _ => match &object.prior {
                    Some(prior) => prior.value.clone(),
                    None => continue,
                },
            };
            let is_declared = |&module: &usize| {
                !expansions[module].is_known() || expansions[module].position(&instance.key).is_some()
            };
            if let Some(module) = self.walk.find_instance(block.module, &instance.module).filter(is_declared) {
                instances[module].push((instance.key.clone(), value));
            }
        }

        // As in the plan, an instance that is left out and has no object is there, and unknown.
        if self.plan.summary.is_partial {
            for (found, expansion) in instances.iter_mut().zip(expansions) {
                let keys: std::collections::HashSet<_> = found.iter().map(|(key, _)| key.clone()).collect();
                found.extend(expansion.iter().filter(|it| !keys.contains(&it.key)).map(|it| (it.key, Value::DYNAMIC)));
            }
        }
        let gather = |instances| gather_existing(&block.config.repetition, instances, &Value::DYNAMIC);
        self.walk.publish(block.node, instances.into_iter().map(gather).collect());
        flags.difference(Flags::FAILED)
    }

    /// The block of a planned instance, and the scope of its configuration.
    fn locate(&self, index: usize, flags: Flags) -> Outcome<(&'a ResourceBlock, ModuleScope)> {
        let instance = &self.objects[index].addr.instance;
        let find = || {
            let id = self.operations.block_of[index]?;
            let block = &self.walk.compiled.resources[id];
            let module = self.walk.find_instance(block.module, &instance.module)?;
            let each = self.expansions[id].get()?.get(module)?.find(&instance.key)?;
            Some((block, ModuleScope { each, ..self.walk.scope(block.module, module, flags) }))
        };
        find().ok_or_else(|| {
            let detail = format!(
                "{} is in the plan, but a `count` or `for_each` no longer declares it. Plan again.",
                self.walk.name_of(instance)
            );
            self.walk.run.fail(Diagnostic::error("Planned instance is not declared", detail))
        })
    }
}
