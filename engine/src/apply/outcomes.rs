//! The plan of one component instance, with how far each of its changes has come.
//!
//! Invariant: a step counts as done only once the journal has its result.
//! Invariant: each planned change is given one outcome. The first that is offered stands.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use stackwire_addrs::{Address, DeposedKey, ResourceMode};
use stackwire_hooks::{Action, ChangeCounts, ChangeOutcome, DeferredReason, Event, Step};

use super::Recorder;
use crate::run::{Outcome, Run};
use crate::{Object, PlannedAction, PlannedComponent, PlannedObject, StateChange};

pub(crate) struct InstancePlan {
    pub summary: PlannedComponent,
    /// Sorted by address.
    pub objects: Vec<PlannedObject>,
    pub actions: Vec<PlannedAction>,
    /// What has failed of the things that the whole instance needs.
    pub blocker: OnceLock<Arc<Address>>,
    /// Parallel to `objects`.
    progress: Vec<Mutex<Progress>>,
    /// Parallel to `actions`.
    action_outcomes: Vec<OnceLock<ChangeOutcome>>,
    pub(super) has_begun: AtomicBool,
}

/// How far one object's change has come.
#[derive(Default)]
pub(super) struct Progress {
    done: Vec<Step>,
    /// The key under which a `create_before_destroy` replacement puts the old object.
    pub deposed_as: Option<DeposedKey>,
    /// The new object is stored as tainted.
    pub is_unfinished: bool,
    /// The new object, for as long as the failure of an action would taint it.
    pub created: Option<Box<Object>>,
    pub is_tainted_by_action: bool,
    /// A provider has been asked for a step, and nothing is stored of what came of that.
    pub is_in_flight: bool,
    /// Something has been done for it that a graceful stop must not leave half way.
    pub has_begun: bool,
    /// These two are only for Terraform's counts.
    pub write_began: bool,
    pub write_succeeded: bool,
    has_outcome: bool,
}

impl Progress {
    fn has_done(&self, step: Step) -> bool {
        // An object that another address holds is forgotten in place of its delete.
        self.done.contains(&step) || (step == Step::Delete && self.done.contains(&Step::Forget))
    }

    fn left_tainted(&self, object: &PlannedObject) -> bool {
        let is_replaced = self.has_done(Step::Delete) || self.left_deposed(object).is_some();
        match self.has_done(Step::Create) {
            true => self.is_tainted_by_action || self.is_unfinished && !self.has_done(Step::Provision),
            false => !is_replaced && object.prior.as_ref().is_some_and(|prior| prior.meta.tainted),
        }
    }

    fn left_deposed(&self, object: &PlannedObject) -> Option<DeposedKey> {
        if object.prior.is_none() || self.has_done(Step::Delete) || self.has_done(Step::Restore) {
            None
        } else if self.has_done(Step::Depose) {
            self.deposed_as
        } else {
            object.addr.deposed
        }
    }
}

impl InstancePlan {
    pub fn new(summary: PlannedComponent, objects: Vec<PlannedObject>, actions: Vec<PlannedAction>) -> Self {
        InstancePlan {
            blocker: OnceLock::new(),
            progress: objects.iter().map(|_| Mutex::default()).collect(),
            action_outcomes: actions.iter().map(|_| OnceLock::new()).collect(),
            has_begun: AtomicBool::new(false),
            summary,
            objects,
            actions,
        }
    }

    pub fn is_being_removed(&self) -> bool {
        matches!(self.summary.action, Action::Delete | Action::Forget)
    }

    pub fn managed_objects(&self) -> impl Iterator<Item = &PlannedObject> {
        self.objects.iter().filter(|object| object.addr.instance.resource.mode == ResourceMode::Managed)
    }

    /// Whether its plan is incomplete, and has no change for this round.
    pub fn is_wholly_deferred(&self) -> bool {
        !self.summary.complete && !self.objects.iter().any(PlannedObject::has_work)
    }

    /// The reason that says most, of those for which something in it is deferred.
    pub fn deferred_reason(&self) -> Option<DeferredReason> {
        let of_objects = self.objects.iter().filter_map(|object| object.change.as_ref()?.deferred);
        of_objects.chain(self.actions.iter().filter_map(|action| action.deferred)).min()
    }

    /// Whether its apply has begun, as opposed to being skipped.
    pub fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::Relaxed)
    }

    pub(super) fn progress(&self, index: usize) -> parking_lot::MutexGuard<'_, Progress> {
        self.progress[index].lock()
    }

    /// Whether all the planned steps of an object's change are done.
    pub(super) fn is_done(&self, index: usize) -> bool {
        let progress = self.progress(index);
        self.objects[index].steps().all(|step| progress.has_done(step))
    }

    pub(super) fn step_event(&self, index: usize, step: Step) -> Event<'_> {
        let progress = self.progress(index);
        Event::StepDone {
            component: &self.summary.addr,
            object: &self.objects[index].addr,
            step,
            deposed_as: if step == Step::Depose { progress.deposed_as } else { None },
            is_unfinished: step == Step::Create && progress.is_unfinished,
        }
    }

    pub fn mark_done(&self, index: usize, step: Step) {
        self.progress(index).done.push(step);
    }

    /// Records changes to the state, which are the results of these steps of the objects at these indexes.
    pub(super) async fn record(
        &self,
        recorder: &Recorder,
        changes: Vec<StateChange>,
        steps: &[(usize, Step)],
    ) -> Outcome {
        let events = steps.iter().map(|&(index, step)| self.step_event(index, step));
        recorder.record_with(changes, events.collect()).await?;
        steps.iter().for_each(|&(index, step)| self.mark_done(index, step));
        Ok(())
    }

    pub(super) fn end_change(&self, run: &Run, index: usize, outcome: &ChangeOutcome) {
        let object = &self.objects[index];
        let mut progress = self.progress(index);
        if std::mem::replace(&mut progress.has_outcome, true) {
            return;
        }
        run.hook(Event::ResourceOutcome {
            component: &self.summary.addr,
            object: &object.addr,
            outcome: if progress.is_in_flight { &ChangeOutcome::Unknown } else { outcome },
            done: &progress.done,
            left_tainted: progress.left_tainted(object),
            left_deposed: progress.left_deposed(object),
        });
    }

    pub(super) fn end_action(&self, run: &Run, index: usize, outcome: &ChangeOutcome) {
        if self.action_outcomes[index].set(outcome.clone()).is_ok() {
            run.hook(Event::ActionOutcome { action: self.actions[index].action_ref(), outcome });
        }
    }

    pub(super) fn has_invoked(&self, index: usize) -> bool {
        self.action_outcomes[index].get() == Some(&ChangeOutcome::Applied)
    }

    /// Gives every change that has no outcome yet its own. `unfinished` is that of one which was due and is not done.
    pub fn end_all(&self, run: &Run, unfinished: &ChangeOutcome) {
        for (index, object) in self.objects.iter().enumerate().filter(|_| run.is_extended) {
            match object.change.as_ref().and_then(|change| change.deferred) {
                Some(reason) => self.end_change(run, index, &ChangeOutcome::Deferred(reason)),
                None if object.steps().next().is_none() => {}
                None if self.is_done(index) => self.end_change(run, index, &ChangeOutcome::Applied),
                None => self.end_change(run, index, unfinished),
            }
        }
        for (index, action) in self.actions.iter().enumerate() {
            self.end_action(run, index, &action.deferred.map_or_else(|| unfinished.clone(), ChangeOutcome::Deferred));
        }
    }

    /// What has been done so far.
    pub fn counts(&self, run: &Run) -> ChangeCounts {
        let mut counts = ChangeCounts::default();
        // Terraform reports nothing at all for a destroy that has nothing to do.
        if !run.is_extended
            && (!self.has_begun() || self.is_being_removed() && !self.objects.iter().any(PlannedObject::has_work))
        {
            return counts;
        }
        for (index, object) in self.objects.iter().enumerate() {
            counts.defer += u32::from(object.change.is_some() && object.due().is_none());
            match run.is_extended {
                true => self.progress(index).done.iter().for_each(|&step| counts.count_step(step)),
                false => count_as_terraform(&mut counts, object, &self.progress(index)),
            }
        }
        if run.is_extended {
            counts.action_invocation = (0..self.actions.len()).filter(|&index| self.has_invoked(index)).count() as u32;
        }
        counts
    }
}

/// The old object of a `create_before_destroy` replacement does not count as removed, and an import or a move counts only
/// if nothing else was planned for the object.
fn count_as_terraform(counts: &mut ChangeCounts, object: &PlannedObject, progress: &Progress) {
    let Some(change) = object.due().filter(|_| object.addr.instance.resource.mode == ResourceMode::Managed) else {
        return;
    };
    let Progress { write_began: began, write_succeeded: written, .. } = *progress;
    let deleted = progress.done.contains(&Step::Delete);
    let forgotten = change.action != Action::Forget && progress.done.contains(&Step::Forget);
    counts.forget += u32::from(forgotten);
    match change.action {
        Action::Create | Action::CreateThenDelete | Action::CreateThenForget if written => counts.add += 1,
        Action::DeleteThenCreate if forgotten && written => counts.add += 1,
        Action::Update if written => counts.change += 1,
        Action::DeleteThenCreate if deleted && began => counts.count(change.action),
        Action::Delete | Action::DeleteThenCreate if deleted => counts.remove += 1,
        action @ (Action::NoOp | Action::Forget) => {
            counts.count(action);
            counts.import += u32::from(change.import.is_some());
            counts.moved += u32::from(object.previous_address().is_some());
        }
        _ => {}
    }
}
