//! Applies the plan of one component instance, and keeps its record.
//!
//! Invariant: a component instance's record is stored before any of its objects, so that an interrupted first
//! apply can be destroyed, and it is removed after the last of them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use stackwire_addrs::Address;
use stackwire_config::stack::ComponentModule;
use stackwire_hcl::value::Value;
use stackwire_hooks::{Action, ChangeOutcome, ComponentStatus, DeferredReason};

use super::Applying;
use super::removals::has_unknown_keys;
use crate::apply::{Applier, InstancePlan, LateDeletes};
use crate::graph::Flags;
use crate::module::{Phase, Walk};
use crate::run::{Failed, Outcome};
use crate::stack::compiled_config::Selected;
use crate::stack::driver::{ComponentCall, stored_output};
use crate::stack::removal_order::OrderedInstance;
use crate::{ComponentRecord, PlannedComponent, PlannedObject, StateChange, Values, trace};

impl InstancePlan {
    pub(super) fn ordering(&self, kept_flags: Option<Flags>) -> OrderedInstance {
        OrderedInstance::new(&self.summary.addr, &self.summary.requires, self.summary.prior.as_ref(), kept_flags)
    }
}

/// An instance that has its outputs, and whose deletes wait for removed instances.
pub(super) struct Unfinished {
    pub work: Arc<InstancePlan>,
    walk: Arc<Walk>,
    deletes: LateDeletes,
    outputs: Values,
}

impl Applying {
    /// Fails if something that the instance needs has failed. One that is removed has no `inputs`.
    pub(super) async fn walk_for(
        &self,
        call: &ComponentCall,
        work: &InstancePlan,
        module: &ComponentModule,
        inputs: Outcome<Values>,
    ) -> Outcome<Arc<Walk>> {
        let is_skipped = call.is_blocked() || inputs.is_err();
        if is_skipped && !self.deletions.has_any_in(&call.addr) {
            return Err(Failed);
        }
        let stored: BTreeSet<_> =
            work.objects.iter().filter_map(|it| Some(&it.prior.as_ref()?.meta.provider)).collect();
        let providers = call.scope.providers(module, &stored).await?;
        let is_kept = !work.is_being_removed();
        let Selected { compiled, selection } =
            call.module(module, is_kept)?.in_part(is_kept && work.summary.is_partial);
        let walk =
            Walk::new(&self.run, &compiled, &call.addr, Phase::Apply, inputs.unwrap_or_default(), providers, selection);
        if is_skipped {
            // Another instance may still create one of the objects that this one was to delete.
            self.deletions.set_providers(&walk);
            return Err(Failed);
        }
        Ok(walk)
    }

    /// An instance takes on new dependencies once it may write an object. It keeps the old ones until an apply has gone
    /// through completely. `inputs` are absent if it is skipped, refreshed or destroyed.
    fn record(&self, work: &InstancePlan, outputs: Values, inputs: Option<Values>, is_settled: bool) -> StateChange {
        let is_settled = is_settled && !work.summary.is_partial;
        let is_written =
            |it: &PlannedObject| !matches!(it.due_action(), Action::NoOp | Action::Delete | Action::Forget);
        let may_write = inputs.is_some() && work.objects.iter().any(is_written);
        let PlannedComponent { addr, requires, prior, .. } = &work.summary;
        let mut record = ComponentRecord {
            inputs: inputs
                .or_else(|| Some(prior.as_ref()?.inputs.clone()))
                .unwrap_or_else(|| work.summary.inputs.clone()),
            dependencies: requires.clone(),
            dependents: self.dependents.get(&addr.component).cloned().unwrap_or_default(),
            outputs,
        };
        if let Some(prior) = prior
            && !is_settled
        {
            if !may_write {
                record.dependencies.clear();
            }
            record.dependencies.extend(prior.dependencies.iter().cloned());
        }
        let is_gone = work.is_being_removed() && (is_settled || (prior.is_none() && work.objects.is_empty()));
        StateChange::Component { addr: addr.clone(), record: if is_gone { None } else { Some(record) } }
    }

    /// An instance that is not applied still keeps what its plan has found. As in Terraform, it has no outputs,
    /// unless some of it is left out.
    pub(super) async fn skip(&self, work: &InstancePlan) {
        let kept = work.summary.prior.as_ref().filter(|_| work.summary.is_partial).map(|prior| prior.outputs.clone());
        let _ = self.recorder.record_prior(self.record(work, kept.unwrap_or_default(), None, false), work).await;
        self.report_outcomes(work, &self.outcome_of_skipped(work));
    }

    pub(super) fn outcome_of_skipped(&self, work: &InstancePlan) -> ChangeOutcome {
        match work.blocker.get() {
            _ if work.summary.action == Action::NoOp => ChangeOutcome::LeftOut,
            _ if trace::has_error() && work.blocker.get().is_none() => ChangeOutcome::Failed,
            _ if work.is_wholly_deferred() => self.deferral_of(work),
            blocker => self.run.outcome_of_skip(blocker.cloned()),
        }
    }

    fn deferral_of(&self, work: &InstancePlan) -> ChangeOutcome {
        ChangeOutcome::Deferred(match has_unknown_keys(&self.plan, &work.summary.addr) {
            true => DeferredReason::InstanceCountUnknown,
            false => work.deferred_reason().unwrap_or(DeferredReason::DeferredPrerequisite),
        })
    }

    /// Gives the instance its outcome, and first each of its changes that has none.
    pub(super) fn report_outcomes(&self, work: &InstancePlan, outcome: &ChangeOutcome) {
        self.end_changes(work, outcome);
        self.run.end_component(&work.summary.addr, outcome);
        self.without_outcome.lock().remove(&work.summary.addr);
    }

    fn end_changes(&self, work: &InstancePlan, outcome: &ChangeOutcome) {
        let addr = &work.summary.addr;
        let unfinished = match outcome {
            ChangeOutcome::Failed => self.run.outcome_of_skip(self.run.as_blocker(|| Address::Component(addr.clone()))),
            // The old object of a replacement stays while something that may need it is deferred.
            ChangeOutcome::Applied | ChangeOutcome::Deferred(_) => {
                ChangeOutcome::Deferred(DeferredReason::DeferredPrerequisite)
            }
            ChangeOutcome::LeftOut => ChangeOutcome::Cancelled,
            other => other.clone(),
        };
        work.end_all(&self.run, &unfinished);
    }

    fn applier<'a>(&'a self, work: &'a InstancePlan, walk: &'a Arc<Walk>) -> Applier<'a> {
        Applier::new(walk, &self.recorder, &self.deletions, work)
    }

    /// Without a walk the instance is skipped. Returns the outputs that it has.
    pub(super) async fn apply_component(
        &self,
        work: &Arc<InstancePlan>,
        walk: Outcome<Arc<Walk>>,
        inherited: Flags,
    ) -> (Values, Flags) {
        let summary = &work.summary;
        walk.iter().for_each(|walk| self.deletions.set_providers(walk));
        let (Ok(walk), false) = (self.recorder.ready().and(walk), self.run.is_stopping()) else {
            self.skip(work).await;
            return (Values::new(), Flags::FAILED);
        };
        self.run.begin_component(&summary.addr, ComponentStatus::Applying);
        let only_refreshes = summary.action == Action::Read;
        let inputs = if work.is_being_removed() || only_refreshes { None } else { Some(walk.stored_inputs()) };
        let earlier_outputs = summary.prior.as_ref().map(|prior| prior.outputs.clone()).unwrap_or_default();
        let first = self.record(work, earlier_outputs, inputs.clone(), false);
        let mut flags = Flags::FAILED;
        let mut late = None;
        if self.recorder.record_prior(first, work).await.is_ok() {
            let mut applier = self.applier(work, &walk);
            if self.waiting_for_removals.lock().deleting_late.contains(&summary.addr) {
                applier.postpone_deletes();
            }
            flags = Flags::FAILED.when(
                applier.run(inherited | Flags::REFRESH_ONLY.when(only_refreshes)).await.intersects(Flags::FAILED),
            );
            if applier.has_late_deletes() {
                late = Some(applier.into_late_deletes());
            }
        }
        let mut outputs = walk.outputs();
        if summary.is_partial && work.is_being_removed() {
            outputs = summary.prior.as_ref().map(|prior| prior.outputs.clone()).unwrap_or_default();
        } else if walk.selection.is_some() {
            // The plan has decided which outputs keep their stored values.
            outputs.retain(|name, _| summary.outputs.contains_key(name));
            let is_usable = |(name, value): &(&Arc<str>, &Value)| {
                let is_stored = summary.prior.as_ref().is_some_and(|prior| prior.outputs.get(*name) == Some(*value));
                value.is_wholly_known() && (is_stored || outputs.contains_key(*name))
            };
            outputs.extend(Vec::from_iter(
                summary.outputs.iter().filter(is_usable).map(|(name, it)| (name.clone(), it.clone())),
            ));
        }
        if only_refreshes {
            // An output that depends on objects that do not exist yet is left out, even if it could be evaluated.
            outputs.retain(|name, _| summary.outputs.get(name).is_some_and(Value::is_wholly_known));
        }
        let stored: Values = outputs.iter().filter_map(|(name, it)| Some((name.clone(), stored_output(it)?))).collect();
        let is_whole = summary.complete && !flags.intersects(Flags::FAILED);
        // While something is missing, a null may only stand for a value that is still to come.
        outputs.retain(|_, value| is_whole || !value.is_null());
        self.has_nulled_unknowns.fetch_or(!outputs.values().all(Value::is_wholly_known), Ordering::SeqCst);
        outputs.extend(stored.clone());
        let record = self.record(work, stored.clone(), inputs, is_whole && !only_refreshes && late.is_none());
        flags |= Flags::FAILED.when(self.recorder.record(vec![record]).await.is_err());
        match late {
            Some(deletes) if !flags.intersects(Flags::FAILED) => {
                self.unfinished.lock().push(Unfinished { work: work.clone(), walk, deletes, outputs: stored });
            }
            _ => self.end(work, self.outcome_after(work, flags)),
        }
        (outputs, flags | Flags::DEFERRED.when(!summary.complete))
    }

    /// `dependents` are the flags of all instances that depended on this one.
    pub(super) async fn finish_deletes(&self, unfinished: Unfinished, dependents: Flags) -> Flags {
        let Unfinished { work, walk, deletes, outputs } = unfinished;
        if dependents.intersects(Flags::FAILED | Flags::DEFERRED) {
            // If nothing has failed the plan is incomplete, so the next round deletes them.
            let outcome = match dependents.intersects(Flags::FAILED) {
                true => self.run.outcome_of_skip(work.blocker.get().cloned()),
                false => ChangeOutcome::Deferred(DeferredReason::DeferredPrerequisite),
            };
            self.end(&work, outcome);
            // The objects that are left may need a removed instance, which therefore stays too.
            return Flags::FAILED;
        }
        let applier = self.applier(&work, &walk).resume(deletes);
        let mut flags = applier.run_late_deletes().await;
        if work.summary.complete && !flags.intersects(Flags::FAILED) {
            let record = self.record(&work, outputs, Some(walk.stored_inputs()), true);
            flags |= Flags::FAILED.when(self.recorder.record(vec![record]).await.is_err());
        }
        self.end(&work, self.outcome_after(&work, flags));
        flags
    }

    fn outcome_after(&self, work: &InstancePlan, flags: Flags) -> ChangeOutcome {
        if flags.intersects(Flags::FAILED) {
            self.run.outcome_of_failure()
        } else if work.summary.complete {
            ChangeOutcome::Applied
        } else {
            self.deferral_of(work)
        }
    }

    /// For an instance that has begun.
    fn end(&self, work: &InstancePlan, outcome: ChangeOutcome) {
        let status = match outcome {
            // Terraform calls it applied.
            ChangeOutcome::Deferred(_) if self.run.is_extended && work.is_wholly_deferred() => {
                ComponentStatus::Deferred
            }
            ChangeOutcome::Applied | ChangeOutcome::Deferred(_) => ComponentStatus::Applied,
            _ => ComponentStatus::Errored,
        };
        self.end_changes(work, &outcome);
        self.run.roll_up(&work.summary.addr, work.counts(&self.run), status);
        self.report_outcomes(work, &outcome);
    }
}
