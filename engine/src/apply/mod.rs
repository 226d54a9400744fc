//! Applies the plan of one component instance.
//!
//! Invariant: a provider is asked for a change only after its pending operation is in the journal. What depends on
//! the change starts only after its result is in the journal too.

mod check;
mod delete;
mod graph;
mod order;
mod recorder;
mod send;
mod write;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

pub(crate) use check::{Deletes, check_order};
pub(crate) use recorder::Recorder;
use stackwire_addrs::{DeposedKey, InstanceKey, ResourceInstance, ResourceMode};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::value::Value;
use stackwire_hooks::{Action, ActionStatus, ChangeCounts, Event};

use self::graph::{OperationGraph, Task};
use crate::graph::{Flags, NodeIndex, for_all, walk};
use crate::module::{ModuleScope, Node, ResourceBlock, Walk};
use crate::ownership::Deletions;
use crate::resource::{actions, gather_existing};
use crate::run::{Failed, Outcome};
use crate::values::Expansion;
use crate::{Change, PlannedAction, PlannedObject, StateChange};

pub(crate) struct Applier<'a> {
    walk: &'a Arc<Walk>,
    recorder: &'a Recorder,
    deletions: &'a Deletions,
    objects: &'a [PlannedObject],
    /// Parallel to `objects`.
    progress: Vec<Progress>,
    /// The invocations that each instance triggers, in order, each with whether it has ended.
    actions: HashMap<&'a ResourceInstance, Vec<(&'a PlannedAction, AtomicBool)>>,
    /// By block, for each instance of its module.
    expansions: Vec<OnceLock<Vec<Expansion>>>,
    operations: OperationGraph,
    /// For each object, whether its delete is left to [`Applier::run_late_deletes`]. Empty if none is.
    late: Vec<bool>,
}

/// How far an apply has come that has left some deletes for later.
pub(crate) struct LateDeletes {
    progress: Vec<Progress>,
    late: Vec<bool>,
}

/// How far one object's change has come.
#[derive(Default)]
struct Progress {
    /// The value after a successful write or read.
    value: OnceLock<Value>,
    /// The key under which a `create_before_destroy` replacement has put the old object.
    deposed_as: OnceLock<DeposedKey>,
    write_began: AtomicBool,
    written: AtomicBool,
    deleted: AtomicBool,
    /// In place of the delete, since another address holds the object.
    forgotten: AtomicBool,
}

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
            None => self.prior.is_some() && self.addr.instance.resource.mode == ResourceMode::Managed,
        }
    }

    pub(crate) fn has_work(&self) -> bool {
        self.due_action() != Action::NoOp
    }

    /// Whether this round deletes a managed object here, also in a replacement.
    pub(crate) fn is_deleted(&self) -> bool {
        let action = self.due_action();
        (action == Action::Delete || action.is_replace()) && self.addr.instance.resource.mode == ResourceMode::Managed
    }
}

impl<'a> Applier<'a> {
    /// `objects` are sorted by address. Without `evaluate`, nothing of the module is evaluated: the plan only deletes.
    pub fn new(
        walk: &'a Arc<Walk>,
        recorder: &'a Recorder,
        deletions: &'a Deletions,
        objects: &'a [PlannedObject],
        planned_actions: &'a [PlannedAction],
        evaluate: bool,
    ) -> Self {
        let mut actions: HashMap<_, Vec<_>> = HashMap::new();
        for action in planned_actions.iter().filter(|action| action.deferred.is_none()) {
            actions.entry(&action.trigger.resource).or_default().push((action, AtomicBool::new(false)));
        }
        Applier {
            progress: objects.iter().map(|_| Progress::default()).collect(),
            expansions: walk.compiled.resources.iter().map(|_| OnceLock::new()).collect(),
            operations: OperationGraph::new(&walk.compiled, objects, evaluate),
            late: Vec::new(),
            walk,
            recorder,
            deletions,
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
        LateDeletes { progress: self.progress, late: self.late }
    }

    /// Goes on from where another applier of the same objects has stopped.
    pub fn resume(self, LateDeletes { progress, late }: LateDeletes) -> Self {
        Applier { progress, late, ..self }
    }

    pub async fn run_late_deletes(&self) -> Flags {
        let visit = |node, flags: Flags| async move {
            match self.operations.graph[node] {
                Task::Delete(index) if self.is_late(index) && !flags.intersects(Flags::FAILED) => {
                    Flags::FAILED.when(Box::pin(self.delete(index)).await.is_err())
                }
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
        let run = &self.walk.run;
        // Planning refuses a cycle, but an earlier release may have saved this plan.
        if self.operations.refuse_cycle(self.walk, self.objects).is_err() {
            return Flags::FAILED;
        }
        let status =
            |action: &PlannedAction, status| run.hook(Event::ActionStatus { action: action.action_ref(), status });
        self.actions.values().flatten().for_each(|(action, _)| status(action, ActionStatus::Pending));
        let mut flags = walk(&self.operations.graph, |node, flags| self.visit(node, flags | inherited)).await;
        if !flags.intersects(Flags::FAILED) && !self.has_late_deletes() {
            flags |= Flags::FAILED.when(self.store_reversed_dependencies().await.is_err());
        }
        let never_run = self.actions.values().flatten().filter(|(_, ended)| !ended.load(Ordering::Relaxed));
        never_run.for_each(|(action, _)| status(action, ActionStatus::Errored));
        flags
    }

    /// Stores an unchanged object's reversed dependency, now that the other object no longer depends on this one.
    async fn store_reversed_dependencies(&self) -> Outcome {
        if self.objects.iter().any(PlannedObject::waits) {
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
        let outcome = match self.operations.graph[node] {
            Task::Barrier => return flags,
            Task::Block => return Box::pin(self.visit_block(node, flags)).await,
            Task::Publish(id) => return self.publish(id, flags),
            _ if flags.intersects(Flags::FAILED) => Err(Failed),
            Task::Write(index) => Box::pin(self.write(index)).await,
            Task::Verify(index) => Box::pin(self.verify(index, flags)).await,
            Task::Delete(index) if self.is_late(index) => Ok(()),
            Task::Delete(index) => Box::pin(self.delete(index)).await,
        };
        Flags::FAILED.when(outcome.is_err())
    }

    async fn visit_block(&self, node: NodeIndex, flags: Flags) -> Flags {
        let compiled = &self.walk.compiled;
        let outcome = match compiled.graph[node] {
            Node::Close(_) => return self.walk.visit(node, flags).await,
            _ if !self.operations.is_needed[node.index()] => return flags,
            _ if flags.intersects(Flags::FAILED) => Err(Failed),
            Node::Import(_) => Ok(()),
            Node::AfterActions(id) => self.run_after_actions(id).await,
            Node::Resource(id) if compiled.resources[id].addr.resource.mode != ResourceMode::Ephemeral => {
                let block = &compiled.resources[id];
                let expansions =
                    self.walk.expand_all(block.module, &block.config.repetition, &block.config.span, flags).await;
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
                _ if object.has_work() => self.progress[index].value.get().cloned().unwrap_or(Value::DYNAMIC),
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

    async fn invoke_actions(&self, index: usize, block: &ResourceBlock, scope: &ModuleScope, before: bool) -> Outcome {
        let Some(triggered) = self.actions.get(&self.objects[index].addr.instance) else { return Ok(()) };
        for (action, ended) in triggered {
            if action.trigger.event.is_before() != before {
                continue;
            }
            self.recorder.ready()?;
            Box::pin(actions::invoke(scope, block, action)).await?;
            ended.store(true, Ordering::Relaxed);
            self.walk.run.hook(Event::ActionStatus { action: action.action_ref(), status: ActionStatus::Completed });
        }
        Ok(())
    }

    async fn run_after_actions(&self, id: usize) -> Outcome {
        let members = &self.operations.members[id];
        let invoked = for_all(members.len(), |at| async move {
            if self.progress[members[at]].value.get().is_none() {
                return Ok(());
            }
            let (block, scope) = self.locate(members[at], Flags::empty())?;
            self.invoke_actions(members[at], block, &scope, false).await
        });
        invoked.await.into_iter().collect()
    }

    /// Counts as Terraform does, which clients expect. The old object of a `create_before_destroy` replacement does not
    /// count as removed, and an import or a move counts only if nothing else was planned for the object.
    pub fn counts(&self) -> ChangeCounts {
        let mut counts = ChangeCounts::default();
        for (object, progress) in self.objects.iter().zip(&self.progress) {
            counts.defer += u32::from(object.change.is_some() && object.due().is_none());
            if object.addr.instance.resource.mode != ResourceMode::Managed {
                continue;
            }
            let Some(change) = object.due() else {
                continue;
            };
            let [began, written, deleted] =
                [&progress.write_began, &progress.written, &progress.deleted].map(|it| it.load(Ordering::Relaxed));
            let forgotten = progress.forgotten.load(Ordering::Relaxed);
            counts.forget += u32::from(forgotten);
            match change.action {
                Action::Create | Action::CreateThenDelete if written => counts.add += 1,
                Action::DeleteThenCreate if forgotten && written => counts.add += 1,
                Action::Update if written => counts.change += 1,
                Action::DeleteThenCreate if deleted && began => counts.count(change.action),
                Action::Delete | Action::DeleteThenCreate if deleted => counts.remove += 1,
                action @ (Action::NoOp | Action::Forget) => {
                    counts.count(action);
                    counts.import += u32::from(change.import.is_some());
                    counts.moved += u32::from(object.moved_from.is_some());
                }
                _ => {}
            }
        }
        counts
    }
}
