//! Applies the plan of a whole stack.
//!
//! If some instances are paused until removed ones are destroyed, the stack is walked twice. In the first walk they and
//! their dependents give their planned outputs, which is enough to configure the providers of the removed ones.

mod component;
mod removals;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;
use stackwire_addrs::{Address, ComponentAddr, ComponentInstanceAddr};
use stackwire_config::Variable;
use stackwire_config::stack::{Component, ComponentModule, Output, Removed};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::functions::Phase as FunctionPhase;
use stackwire_hcl::value::Value;
use stackwire_hooks::{Action, Block, ChangeOutcome, Event, Step};
use tracing::Instrument;

use self::component::Unfinished;
use self::removals::{PendingRemoval, WaitingForRemovals, instances_to_schedule};
use super::compiled_config::{CompiledConfig, Modules};
use super::driver::{ComponentCall, Driver, Precedence, StackWalk, component_value, value_before_destroy};
use super::frame::Frame;
use super::removal_order::OrderedInstance;
use super::removal_schedule::Instance;
use super::root_values;
use crate::apply::{InstancePlan, Recorder};
use crate::graph::Flags;
use crate::ownership::{Deletions, Forgotten, forget_before_import};
use crate::run::{Failed, Outcome, Run};
use crate::{Inputs, Journal, Mode, Object, Plan, PlannedObject, Session, StateChange, Targeting, Values, trace};

/// Applies a plan that was made with the session's configuration. Says whether all went well.
pub async fn apply(session: Session, mut plan: Plan, inputs: Inputs, journal: Arc<dyn Journal>) -> bool {
    let run = Run::new(session, FunctionPhase::Apply, plan.header.timestamp.parse().ok(), true);
    let mut works = Vec::new();
    let mut placeholders = Vec::new();
    let mut left_out = BTreeMap::new();
    let mut first = Forgotten { changes: std::mem::take(&mut plan.relocations), steps: Vec::new() };
    let mut dependents: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (addr, mut component) in std::mem::take(&mut plan.components) {
        let Some(summary) = component.summary else { continue };
        component.objects.sort_by(|one, other| one.addr.cmp(&other.addr));
        let is_relocated = |it: &&PlannedObject| it.origin.is_some() && it.moved_from.is_none();
        let moved = component.objects.iter().filter(is_relocated).map(|it| (addr.clone(), it.addr.clone(), Step::Move));
        first.steps.extend(moved);
        if addr.has_wildcard() {
            placeholders.push(Arc::new(InstancePlan::new(summary, component.objects, component.actions)));
            continue;
        }
        summary
            .requires
            .iter()
            .for_each(|it| _ = dependents.entry(it.clone()).or_default().insert(addr.component.clone()));
        if summary.action == Action::NoOp {
            left_out.insert(addr, summary.outputs.clone());
            placeholders.push(Arc::new(InstancePlan::new(summary, component.objects, component.actions)));
            continue;
        }
        component.objects.iter_mut().filter_map(|it| it.prior.as_mut()).for_each(Object::read_fractions_as_decimals);
        works.push(InstancePlan::new(summary, component.objects, component.actions));
    }
    let forgotten = forget_before_import(works.iter_mut().flat_map(|work| &mut work.objects).collect());
    first.changes.extend(forgotten.changes);
    first.steps.extend(forgotten.steps);
    let deletions = Deletions::new(works.iter().flat_map(|work| &work.objects), &plan.shared_objects);
    let instances = instances_to_schedule(&plan, &works);
    let is_complete = works.iter().all(|work| work.summary.complete);
    let mut waiting = BTreeMap::new();
    let mut pending_removals = BTreeMap::new();
    let mut without_outcome: BTreeMap<_, _> =
        placeholders.into_iter().map(|it| (it.summary.addr.clone(), it)).collect();
    for work in works.into_iter().map(Arc::new) {
        without_outcome.insert(work.summary.addr.clone(), work.clone());
        if work.is_being_removed() {
            pending_removals.insert(work.summary.addr.clone(), PendingRemoval { work, claim: None });
        } else {
            waiting.insert(work.summary.addr.clone(), work);
        }
    }
    let applying = Arc::new(Applying {
        recorder: Recorder::new(&run, journal),
        run: run.clone(),
        waiting: Mutex::new(waiting),
        pending_removals: Mutex::new(pending_removals),
        without_outcome: Mutex::new(without_outcome),
        kept: Mutex::default(),
        unfinished: Mutex::default(),
        waiting_for_removals: Mutex::new(WaitingForRemovals::at_start(&instances)),
        pass: Mutex::new(Pass::Only),
        has_nulled_unknowns: AtomicBool::new(false),
        applied: Mutex::default(),
        plan,
        is_complete,
        inputs,
        dependents,
        left_out,
        deletions,
    });
    let work = async {
        trace::about(None, applying.apply_all(instances, first)).await;
        trace::about(None, async { applying.end_remaining() }).await;
    };
    run.supervise(work).instrument(tracing::info_span!("apply")).await
}

struct Applying {
    run: Arc<Run>,
    recorder: Recorder,
    deletions: Deletions,
    /// Without its components, which are taken from `waiting` and `pending_removals` one by one.
    plan: Plan,
    is_complete: bool,
    inputs: Inputs,
    dependents: BTreeMap<ComponentAddr, BTreeSet<ComponentAddr>>,
    /// The instances that are left out, with their stored outputs.
    left_out: BTreeMap<ComponentInstanceAddr, Values>,
    waiting: Mutex<BTreeMap<ComponentInstanceAddr, Arc<InstancePlan>>>,
    pending_removals: Mutex<BTreeMap<ComponentInstanceAddr, PendingRemoval>>,
    without_outcome: Mutex<BTreeMap<ComponentInstanceAddr, Arc<InstancePlan>>>,
    /// The instances that have been applied or skipped.
    kept: Mutex<Vec<OrderedInstance>>,
    unfinished: Mutex<Vec<Unfinished>>,
    waiting_for_removals: Mutex<WaitingForRemovals>,
    pass: Mutex<Pass>,
    /// Some component instance has handed on an output with null in place of an unknown part, as in Terraform.
    has_nulled_unknowns: AtomicBool,
    /// The results of the first walk, for the second.
    applied: Mutex<BTreeMap<ComponentInstanceAddr, (Value, Flags)>>,
}

/// Which walk of the stack is under way.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Only,
    First,
    Second,
}

impl Applying {
    async fn apply_all(self: &Arc<Self>, instances: Vec<Instance>, mut first: Forgotten) {
        let is_whole = self.targeting().is_none();
        let modules = if is_whole { Modules::Report } else { Modules::ReportAtUse };
        let compiled_config = Arc::new(CompiledConfig::new(&self.run, modules).await);
        first.changes.extend(self.dropped_entries());
        let has_begun = !self.run.has_failed() && self.record_forgotten(first).await.is_ok();
        for dropped in &self.plan.dropped_components {
            self.run.announce_removed(dropped);
            self.run
                .end_component(dropped, if has_begun { &ChangeOutcome::Applied } else { &ChangeOutcome::Cancelled });
        }
        if !has_begun {
            return;
        }
        let existing: BTreeSet<_> =
            self.waiting.lock().keys().chain(self.pending_removals.lock().keys()).cloned().collect();
        if !self.waiting_for_removals.lock().paused.is_empty() {
            *self.pass.lock() = Pass::First;
            Frame::walk_root(&StackWalk::new(&self.run, &compiled_config, self.clone(), existing.clone())).await;
            let ended = self.remove_early().await;
            *self.waiting_for_removals.lock() = WaitingForRemovals::after(&instances, &ended);
            *self.pass.lock() = Pass::Second;
        }
        let blocker = Frame::walk_root(&StackWalk::new(&self.run, &compiled_config, self.clone(), existing)).await;
        self.skip_unvisited(blocker).await;
        self.remove_rest().await;
        // Once a record has failed, nobody knows under which address a moved object is stored.
        if !self.recorder.is_broken() {
            let _ = self.record_forgotten(self.deletions.forget_all_held(&self.run)).await;
        }
        // Another attempt at a destroy needs the variables, which may say where its objects are.
        if self.destroys_all() && is_whole && self.is_complete && !self.run.has_failed() && !self.run.is_stopping() {
            let remove = |name: &Arc<str>| StateChange::Variable { name: name.clone(), value: None };
            let _ = self.recorder.record(self.plan.variables.keys().map(remove).collect()).await;
        }
    }

    async fn record_forgotten(&self, Forgotten { changes, steps }: Forgotten) -> Outcome {
        let events = steps.iter().map(|(component, object, step)| Event::StepDone {
            component,
            object,
            step: *step,
            deposed_as: None,
            is_unfinished: false,
        });
        self.recorder.record_with(changes, events.collect()).await?;
        for (component, object, step) in &steps {
            if let Some(work) = self.without_outcome.lock().get(component)
                && let Ok(index) = work.objects.binary_search_by(|other| other.addr.cmp(object))
            {
                work.mark_done(index, *step);
            }
        }
        Ok(())
    }

    /// Gives outcomes to the placeholders, and to whatever an early end or a bug has left without.
    fn end_remaining(&self) {
        let remaining = std::mem::take(&mut *self.without_outcome.lock());
        for work in remaining.values() {
            let outcome = if work.has_begun() { ChangeOutcome::Unknown } else { self.outcome_of_skipped(work) };
            self.report_outcomes(work, &outcome);
        }
    }

    fn pass(&self) -> Pass {
        *self.pass.lock()
    }

    /// What leaves the state without any work: variables, outputs and components that own nothing.
    fn dropped_entries(&self) -> Vec<StateChange> {
        let variables = self.plan.variables.values().filter(|it| it.action == Action::Delete && !self.destroys_all());
        let outputs = self.plan.outputs.values().filter(|output| output.action == Action::Delete);
        let components =
            self.plan.dropped_components.iter().map(|addr| StateChange::Component { addr: addr.clone(), record: None });
        let variables = variables.map(|variable| StateChange::Variable { name: variable.name.clone(), value: None });
        variables
            .chain(outputs.map(|it| StateChange::Output { name: it.name.clone(), value: None, is_preview: false }))
            .chain(components)
            .collect()
    }

    /// `blocker` is the first thing that has failed in the whole stack.
    async fn skip_unvisited(&self, blocker: Option<Arc<Address>>) {
        let mut unvisited: Vec<_> = std::mem::take(&mut *self.waiting.lock()).into_values().collect();
        unvisited
            .extend(self.pending_removals.lock().extract_if(.., |_, it| it.claim.is_none()).map(|(_, it)| it.work));
        for work in unvisited {
            let has_work = work.objects.iter().any(PlannedObject::has_work);
            let flags = Flags::FAILED.when(has_work) | Flags::DEFERRED.when(!work.summary.complete);
            self.kept.lock().push(work.ordering(Some(flags)));
            let skip = async {
                if has_work && !self.run.has_failed() && !self.run.is_stopping() {
                    let detail = format!(
                        "{} is in the plan, but a `for_each` no longer declares it. Plan again.",
                        work.summary.addr
                    );
                    self.run.report(Diagnostic::error("Planned instance is not declared", detail));
                }
                self.skip(&work).await;
            };
            // If no block came to it, something around it has failed.
            if let Some(blocker) = &blocker {
                let _ = work.blocker.set(blocker.clone());
            }
            trace::about(Some(Arc::new(Address::Component(work.summary.addr.clone()))), skip).await;
        }
    }

    /// The planned outputs of an instance that is not applied in this walk.
    fn paused_value(&self, call: &ComponentCall, module: &ComponentModule) -> Option<Value> {
        if !call.upstream.flags.intersects(Flags::PAUSED)
            && !self.waiting_for_removals.lock().paused.contains(&call.addr)
        {
            return None;
        }
        self.waiting.lock().get(&call.addr).map(|work| component_value(module, &work.summary.outputs))
    }

    async fn apply_kept(&self, call: &ComponentCall, block: &Component, work: Arc<InstancePlan>) -> (Value, Flags) {
        let failed_removal = self.waiting_for_removals.lock().skipped.get(&call.addr).cloned();
        let is_skipped = call.is_blocked() || failed_removal.is_some();
        if let Some(blocker) = failed_removal.and_then(|addr| self.run.as_blocker(|| Address::Component(addr))) {
            let _ = work.blocker.set(blocker);
        }
        let inputs = if is_skipped { Err(Failed) } else { call.scope.component_inputs(block).await };
        let walk = self.walk_for(call, &work, &block.module, inputs).await;
        let is_incomplete = call.tentative || !call.upstream.flags.difference(Flags::LEFT_OUT).is_empty();
        let (outputs, flags) = self.apply_component(&work, walk, Flags::INCOMPLETE_UPSTREAM.when(is_incomplete)).await;
        self.kept.lock().push(work.ordering(Some(flags)));
        (
            component_value(&block.module, &outputs),
            flags
                | Flags::REFRESH_ONLY.when(work.summary.action == Action::Read)
                | Flags::LEFT_OUT.when(work.summary.is_partial),
        )
    }
}

#[async_trait]
impl Driver for Applying {
    fn destroys_all(&self) -> bool {
        self.plan.header.mode == Mode::Destroy
    }

    fn reports_instances(&self) -> bool {
        self.pass() != Pass::Second
    }

    fn tolerates(&self, flags: Flags) -> bool {
        !flags.is_empty()
    }

    fn targeting(&self) -> Option<&Targeting> {
        Some(&self.plan.targeting).filter(|it| !it.is_everything())
    }

    async fn root_variable(&self, variable: &Variable) -> Result<Value, Diagnostic> {
        let value = root_values::at_apply(variable, self.plan.variables.get(&variable.name), &self.inputs)?;
        if !self.destroys_all() && self.pass() != Pass::Second {
            let value = Some(root_values::kept(variable, &value));
            let change = StateChange::Variable { name: variable.name.clone(), value };
            let _ = self.recorder.record(vec![change]).await;
        }
        Ok(value)
    }

    async fn root_output(&self, output: &Output, value: Value, upstream: Flags) {
        let is_kept = self.targeting().is_some()
            && self.plan.outputs.get(&output.name).is_none_or(|it| it.action == Action::NoOp);
        if !self.destroys_all() && self.pass() != Pass::First && !is_kept {
            let may_hold_nulls =
                !upstream.difference(Flags::LEFT_OUT).is_empty() && self.has_nulled_unknowns.load(Ordering::SeqCst);
            let is_preview = upstream.intersects(Flags::DEFERRED) || may_hold_nulls;
            let change = StateChange::Output { name: output.name.clone(), value: Some(value), is_preview };
            let _ = self.recorder.record(vec![change]).await;
        }
    }

    async fn is_expansion_known(&self, block: Block<'_>, known: bool) -> bool {
        known
            && match block {
                Block::Component(component) => !self.plan.unknown_components.contains(component),
                Block::Stack(call) => !self.plan.unknown_stacks.contains(call),
            }
    }

    async fn component(&self, call: ComponentCall, block: Arc<Component>) -> (Value, Flags) {
        let not_applied = || (component_value(&block.module, &Values::new()), Flags::DEFERRED);
        let frame = &call.scope.frame;
        if let Some(outputs) = self.left_out.get(&call.addr) {
            return (component_value(&block.module, outputs), Flags::LEFT_OUT);
        }
        if let Some(blocker) = call.upstream.blocker.clone().filter(|_| call.is_blocked())
            && let Some(work) = self.without_outcome.lock().get(&call.addr)
        {
            let _ = work.blocker.set(blocker);
        }
        if call.tentative && !frame.caller.tentative && !frame.is_certainly_removed() {
            return not_applied();
        }
        if let Some(work) = self.work_if_removed(&call.addr) {
            self.claim(&call, &work, &block.module, Precedence::of(call.tentative, false)).await;
            // Its dependents go first, so they get the planned outputs rather than wait for it.
            let value = value_before_destroy(&block.module, &work.summary.outputs, work.summary.prior.as_ref());
            return (value, Flags::OUTPUTS_BEFORE_DESTROY);
        }
        if let Some(result) = self.applied.lock().get(&call.addr) {
            return result.clone();
        }
        if let Some(value) = self.paused_value(&call, &block.module) {
            return (value, Flags::PAUSED);
        }
        let Some(work) = self.waiting.lock().remove(&call.addr) else { return not_applied() };
        let result = self.apply_kept(&call, &block, work).await;
        if self.pass() == Pass::First {
            self.applied.lock().insert(call.addr, result.clone());
        }
        result
    }

    async fn removed(&self, call: ComponentCall, _block: &Removed, module: &ComponentModule) -> Outcome {
        if (!call.tentative || call.scope.frame.is_certainly_removed())
            && let Some(work) = self.work_if_removed(&call.addr)
        {
            self.claim(&call, &work, module, Precedence::of(call.tentative, true)).await;
        }
        Ok(())
    }
}
