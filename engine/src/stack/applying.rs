//! Applies the plan of a whole stack.
//!
//! Invariant: a component instance's record is stored before any of its objects, so that an interrupted first
//! apply can be destroyed, and it is removed after the last of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use stackwire_addrs::{ComponentAddr, ComponentInstanceAddr};
use stackwire_config::Variable;
use stackwire_config::stack::{Component, ComponentModule, Output, Removed};
use stackwire_hooks::{Action, Block, ChangeCounts, ComponentStatus};
use stackwire_lang::diagnostic::Diagnostic;
use stackwire_lang::functions::Phase as FunctionPhase;
use stackwire_lang::value::Value;
use tracing::Instrument;

use super::catalog::Catalog;
use super::driver::{
    Driver, Site, Tour, begin_component, component_value, end_component, parting_value, spawned, stored_output,
};
use super::frame::Frame;
use super::removal_order::{Member, dependents_first};
use super::root_values;
use crate::apply::{Applier, Recorder};
use crate::graph::Flags;
use crate::module::{Phase, Walk};
use crate::run::{Failed, Outcome, Run};
use crate::{
    ComponentRecord, Inputs, Journal, Mode, Object, Plan, PlannedAction, PlannedComponent, PlannedObject, Session,
    StateChange, Values,
};

/// Applies a plan that was made with the session's configuration. Says whether all went well.
pub async fn apply(session: Session, mut plan: Plan, inputs: Inputs, journal: Arc<dyn Journal>) -> bool {
    let run = Run::new(session, FunctionPhase::Apply, plan.header.timestamp.parse().ok(), true);
    let mut waiting = BTreeMap::new();
    let mut dependents: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (addr, mut component) in
        std::mem::take(&mut plan.components).into_iter().filter(|(addr, _)| !addr.has_wildcard())
    {
        let Some(summary) = component.summary else { continue };
        summary
            .requires
            .iter()
            .for_each(|it| _ = dependents.entry(it.clone()).or_default().insert(addr.component.clone()));
        component.objects.sort_by(|one, other| one.addr.cmp(&other.addr));
        component.objects.iter_mut().filter_map(|it| it.prior.as_mut()).for_each(Object::read_fractions_as_decimals);
        waiting.insert(addr, Work { summary, objects: component.objects, actions: component.actions });
    }
    let applying = Arc::new(Applying {
        recorder: Recorder::new(&run, journal),
        run: run.clone(),
        waiting: Mutex::new(waiting),
        staying: Mutex::default(),
        departures: Mutex::default(),
        plan,
        inputs,
        dependents,
    });
    run.supervise(applying.apply_all()).instrument(tracing::info_span!("apply")).await
}

struct Applying {
    run: Arc<Run>,
    recorder: Recorder,
    /// Without its components, which are taken from `waiting` one by one.
    plan: Plan,
    inputs: Inputs,
    dependents: BTreeMap<ComponentAddr, BTreeSet<ComponentAddr>>,
    waiting: Mutex<BTreeMap<ComponentInstanceAddr, Work>>,
    staying: Mutex<Vec<Member>>,
    /// Each with a walk that has its providers, unless those could not be had.
    departures: Mutex<Vec<(Work, Outcome<Arc<Walk>>)>>,
}

/// The plan of one component instance.
struct Work {
    summary: PlannedComponent,
    objects: Vec<PlannedObject>,
    actions: Vec<PlannedAction>,
}

impl Work {
    fn is_leaving(&self) -> bool {
        matches!(self.summary.action, Action::Delete | Action::Forget)
    }

    fn member(&self, stays: Option<Flags>) -> Member {
        Member::new(&self.summary.addr.component, &self.summary.requires, self.summary.prior.as_ref(), stays)
    }
}

impl Applying {
    async fn apply_all(self: Arc<Self>) {
        let catalog = Arc::new(Catalog::new(&self.run, true).await);
        if self.run.has_failed() || self.recorder.record(self.dropped_entries()).await.is_err() {
            return;
        }
        let existing = self.waiting.lock().keys().cloned().collect();
        Frame::walk_root(&Tour::new(&self.run, &catalog, self.clone(), existing)).await;

        let unvisited = std::mem::take(&mut *self.waiting.lock());
        for work in unvisited.into_values() {
            let has_work = work.objects.iter().any(PlannedObject::has_work);
            if has_work && !self.run.has_failed() && self.run.proceed().is_ok() {
                let detail = format!(
                    "{} is in the plan, but a `for_each` no longer declares it. Plan again.",
                    work.summary.addr
                );
                self.run.report(Diagnostic::error("Planned instance is not declared", detail));
            }
            self.staying.lock().push(work.member(Some(Flags::FAILED.when(has_work))));
            self.skip(&work).await;
        }

        let departures = std::mem::take(&mut *self.departures.lock());
        let mut members: Vec<_> = departures.iter().map(|(work, _)| work.member(None)).collect();
        members.append(&mut self.staying.lock());
        let departures: Vec<_> = departures.into_iter().map(|departure| Mutex::new(Some(departure))).collect();
        let this = &self;
        dependents_first(&members, |position, flags| {
            let departure = departures[position].lock().take();
            async move {
                let Some((work, walk)) = departure else { return flags };
                let (applying, span) = (this.clone(), tracing::info_span!("component", addr = %work.summary.addr));
                let walk = if flags.has(Flags::FAILED) { Err(Failed) } else { walk };
                let destroy = async move { applying.apply_component(&work, walk, Flags::NONE).await.1 };
                spawned(&this.run, destroy.instrument(span)).await.unwrap_or(Flags::FAILED)
            }
        })
        .await;
    }

    /// What leaves the state without any work: variables, outputs and components that own nothing.
    fn dropped_entries(&self) -> Vec<StateChange> {
        let variables = self.plan.variables.values().filter(|it| it.action == Action::Delete || self.destroys_all());
        let outputs = self.plan.outputs.values().filter(|output| output.action == Action::Delete);
        let components =
            self.plan.dropped_components.iter().map(|addr| StateChange::Component { addr: addr.clone(), record: None });
        let variables = variables.map(|variable| StateChange::Variable { name: variable.name.clone(), value: None });
        variables
            .chain(outputs.map(|it| StateChange::Output { name: it.name.clone(), value: None }))
            .chain(components)
            .collect()
    }

    async fn walk_for(&self, site: &Site, work: &Work, module: &ComponentModule, inputs: Values) -> Outcome<Arc<Walk>> {
        let stored: BTreeSet<_> =
            work.objects.iter().filter_map(|it| Some(&it.prior.as_ref()?.meta.provider)).collect();
        let providers = site.scope.providers(module, &stored).await?;
        let compiled = site.scope.frame.tour.catalog.module(&module.tree)?;
        Ok(Walk::new(&self.run, compiled, &site.addr, Phase::Apply, inputs, providers))
    }

    /// Leaves the instance to the second stage.
    async fn depart(&self, site: &Site, work: Work, module: &ComponentModule) {
        let walk = match site.is_blocked() {
            true => Err(Failed),
            false => self.walk_for(site, &work, module, Values::new()).await,
        };
        self.departures.lock().push((work, walk));
    }

    /// Until an apply has gone through completely, the instance may still need what it depended on before.
    fn record(&self, work: &Work, outputs: Values, inputs: Option<Values>, is_settled: bool) -> StateChange {
        let PlannedComponent { addr, requires, prior, .. } = &work.summary;
        let mut record = ComponentRecord {
            inputs: inputs
                .or_else(|| Some(prior.as_ref()?.inputs.clone()))
                .unwrap_or_else(|| work.summary.inputs.clone()),
            dependencies: requires.clone(),
            dependents: self.dependents.get(&addr.component).cloned().unwrap_or_default(),
            outputs,
        };
        if let Some(prior) = prior.as_ref().filter(|_| !is_settled) {
            record.dependencies.extend(prior.dependencies.iter().cloned());
        }
        let is_gone = work.is_leaving() && (is_settled || (prior.is_none() && work.objects.is_empty()));
        StateChange::Component { addr: addr.clone(), record: (!is_gone).then_some(record) }
    }

    /// An instance that is not applied still keeps what its plan has found. As in Terraform, it has no outputs.
    async fn skip(&self, work: &Work) {
        let _ = self
            .recorder
            .record_prior(Some(self.record(work, Values::new(), None, false)), &work.summary, &work.objects)
            .await;
    }

    /// Without a walk the instance is skipped. Returns the outputs that it has.
    async fn apply_component(&self, work: &Work, walk: Outcome<Arc<Walk>>, inherited: Flags) -> (Values, Flags) {
        let Work { summary, objects, actions } = work;
        let Ok(walk) = self.recorder.ready().and(walk) else {
            self.skip(work).await;
            return (Values::new(), Flags::FAILED);
        };
        begin_component(&self.run, &summary.addr, ComponentStatus::Applying);
        let only_refreshes = summary.action == Action::Read;
        let inputs = (!work.is_leaving() && !only_refreshes).then(|| walk.stored_inputs());
        let earlier_outputs = summary.prior.as_ref().map(|prior| prior.outputs.clone()).unwrap_or_default();
        let first = self.record(work, earlier_outputs, inputs.clone(), false);
        let (mut flags, mut counts) = (Flags::FAILED, ChangeCounts::default());
        if self.recorder.record_prior(Some(first), summary, objects).await.is_ok() {
            let applier = Applier::new(&walk, &self.recorder, objects, actions, !work.is_leaving());
            flags = Flags::FAILED
                .when(applier.run(inherited | Flags::PARTIAL.when(only_refreshes)).await.has(Flags::FAILED));
            // Terraform reports nothing at all for a destroy that has nothing to do.
            if !work.is_leaving() || objects.iter().any(PlannedObject::has_work) {
                counts = applier.counts();
            }
        }
        let mut outputs = walk.outputs();
        if only_refreshes {
            // What rests on objects that do not exist yet has no value, whatever it would be without them.
            outputs.retain(|name, _| summary.outputs.get(name).is_some_and(Value::is_wholly_known));
        }
        let stored: Values = outputs.iter().filter_map(|(name, it)| Some((name.clone(), stored_output(it)?))).collect();
        let is_whole = summary.complete && !flags.has(Flags::FAILED);
        // While something is missing, a null may only stand for a value that is still to come.
        outputs.retain(|_, value| is_whole || !value.is_null());
        outputs.extend(stored.clone());
        let is_settled = is_whole && !only_refreshes;
        flags |= Flags::FAILED
            .when(self.recorder.record(vec![self.record(work, stored, inputs, is_settled)]).await.is_err());
        let status = if flags.has(Flags::FAILED) { ComponentStatus::Errored } else { ComponentStatus::Applied };
        end_component(&self.run, &summary.addr, counts, status);
        (outputs, flags | Flags::DEFERRED.when(!summary.complete))
    }
}

#[async_trait]
impl Driver for Applying {
    fn destroys_all(&self) -> bool {
        self.plan.header.mode == Mode::Destroy
    }

    fn tolerates(&self, flags: Flags) -> bool {
        flags != Flags::NONE
    }

    async fn root_variable(&self, variable: &Variable) -> Result<Value, Diagnostic> {
        let value = root_values::at_apply(variable, self.plan.variables.get(&variable.name), &self.inputs)?;
        if !self.destroys_all() {
            let value = Some(root_values::kept(variable, &value));
            let change = StateChange::Variable { name: variable.name.clone(), value };
            let _ = self.recorder.record(vec![change]).await;
        }
        Ok(value)
    }

    async fn root_output(&self, output: &Output, value: Value) {
        if !self.destroys_all() {
            let _ =
                self.recorder.record(vec![StateChange::Output { name: output.name.clone(), value: Some(value) }]).await;
        }
    }

    async fn settle_expansion(&self, block: Block<'_>, known: bool) -> bool {
        known
            && match block {
                Block::Component(component) => !self.plan.unknown_components.contains(component),
                Block::Stack(call) => !self.plan.unknown_stacks.contains(call),
            }
    }

    async fn component(&self, site: Site, block: Arc<Component>) -> (Value, Flags) {
        let is_undecided = site.tentative && !site.scope.frame.caller.tentative;
        let Some(work) = (!is_undecided).then(|| self.waiting.lock().remove(&site.addr)).flatten() else {
            return (component_value(&block.module, &Values::new()), Flags::DEFERRED);
        };
        if work.is_leaving() {
            // Its dependents go first, so they get the planned outputs rather than wait for it.
            let value = parting_value(&block.module, &work.summary.outputs, work.summary.prior.as_ref());
            self.depart(&site, work, &block.module).await;
            return (value, Flags::PARTIAL);
        }
        let walk = async {
            if site.is_blocked() {
                return Err(Failed);
            }
            self.walk_for(&site, &work, &block.module, site.scope.component_inputs(&block).await?).await
        };
        let is_vague = site.tentative || site.upstream.flags != Flags::NONE;
        let (outputs, flags) = self.apply_component(&work, walk.await, Flags::PARTIAL.when(is_vague)).await;
        self.staying.lock().push(work.member(Some(flags)));
        (component_value(&block.module, &outputs), flags | Flags::PARTIAL.when(work.summary.action == Action::Read))
    }

    async fn removed(&self, site: Site, _block: &Removed, module: &ComponentModule) -> Outcome {
        let work = {
            let mut waiting = self.waiting.lock();
            let is_its = !site.tentative && waiting.get(&site.addr).is_some_and(Work::is_leaving);
            is_its.then(|| waiting.remove(&site.addr)).flatten()
        };
        if let Some(work) = work {
            self.depart(&site, work, module).await;
        }
        Ok(())
    }
}
