//! Plans a component instance from its first status to its last.

use std::collections::BTreeSet;
use std::sync::Arc;

use stackwire_addrs::{ComponentAddr, ComponentInstanceAddr};
use stackwire_config::stack::{Component, ComponentModule, Removed};
use stackwire_hcl::source::Span;
use stackwire_hcl::value::Value;
use stackwire_hooks::{Action, ChangeCounts, ComponentStatus};

use super::Planning;
use super::claims::Claimed;
use super::removals::handed_out;
use crate::graph::Flags;
use crate::module::{Compiled, Phase, Providers, Walk};
use crate::plan::Planner;
use crate::run::{Failed, Outcome};
use crate::stack::driver::{
    Precedence, Site, begin_component, component_value, end_component, parting_value, stored_output,
};
use crate::stack::removal_order::Member;
use crate::stack::removal_schedule::{Course, Instance};
use crate::values::{assign, unknown_for};
use crate::{Mode, PlanItem, PlannedComponent, Values};

/// A component instance that is to go, awaiting the second stage.
pub(super) struct Departure {
    pub addr: ComponentInstanceAddr,
    pub requires: BTreeSet<ComponentAddr>,
    pub tentative: bool,
    /// Whether it goes even if its claim is tentative, because everything around it does.
    pub is_sure: bool,
    pub forget: bool,
    pub stage: Stage,
}

pub(super) enum Stage {
    /// Still declared, so the first stage has refreshed it: others may need its outputs.
    Refreshed(Box<Planner>),
    /// Named by a `removed` block, whose claim has yet to be settled.
    Removed { compiled: Arc<Compiled>, providers: Providers, place: Span, has_begun: bool },
}

impl Departure {
    pub fn precedence(&self) -> Precedence {
        Precedence::of(self.tentative, matches!(self.stage, Stage::Removed { .. }))
    }
}

impl Planning {
    pub(super) async fn plan_declared(&self, site: Site, block: &Component) -> Outcome<(Value, Flags)> {
        let (addr, frame) = (&site.addr, &site.scope.frame);
        let is_needless = frame.caller.removal_forgets.is_some() && !self.exists(addr);
        if site.is_blocked() || self.run.proceed().is_err() {
            return Err(Failed);
        }
        let claim = self.claim_component(&site);
        if claim == Claimed::Yields || is_needless {
            return Ok((component_value(&block.module, &Values::new()), Flags::NONE));
        }
        if claim == Claimed::First {
            begin_component(&self.run, addr, ComponentStatus::Planning);
        }
        let mode = if frame.is_leaving() { Mode::Destroy } else { self.request.mode };
        let planner = self.prepare_declared(&site, block, mode).await;
        let planner = planner
            .inspect_err(|_| end_component(&self.run, addr, ChangeCounts::default(), ComponentStatus::Errored))?;
        let waits = mode != Mode::Destroy && (site.tentative || site.upstream.flags.has(Flags::DEFERRED));
        let partial = site.upstream.flags.has(Flags::PARTIAL) || (mode == Mode::Destroy && !self.exists(addr));
        let flags = planner.walk(Flags::DEFERRED.when(waits) | Flags::PARTIAL.when(partial)).await;
        let outputs = planner.walk.outputs();
        let requires = (*site.upstream.components).clone();
        if mode == Mode::Destroy && !flags.has(Flags::FAILED) {
            let forget = frame.caller.removal_forgets == Some(true);
            let value = parting_value(&block.module, &outputs, self.state_of(addr).record.as_ref());
            let stage = Stage::Refreshed(Box::new(planner));
            self.departures.lock().push(Departure {
                addr: addr.clone(),
                requires,
                tentative: site.tentative,
                is_sure: frame.is_sure_to_leave(),
                forget,
                stage,
            });
            // A stored output that stands in for an unknown one may have nulls, which must not block the destroy.
            let stands_in = !outputs.values().all(Value::is_wholly_known);
            return Ok((value, flags.without(Flags::DEFERRED) | Flags::PARTIAL.when(stands_in)));
        }
        let action = match mode {
            Mode::RefreshOnly => Action::Read,
            _ if self.exists(addr) => Action::Update,
            _ => Action::Create,
        };
        let value = component_value(&block.module, &outputs);
        let flags = self.finish(&planner, action, outputs, requires.clone(), flags).await;
        let record = self.state_of(addr).record.as_ref();
        self.staying.lock().push(Member::new(&addr.component, &requires, record, Some(flags)));
        Ok((value, flags))
    }

    async fn prepare_declared(&self, site: &Site, block: &Component, mode: Mode) -> Outcome<Planner> {
        let compiled = site.scope.frame.tour.catalog.module(&block.module.tree)?;
        let inputs = site.scope.component_inputs(block).await?;
        let providers = self.providers(site, &block.module).await?;
        Ok(self.planner(&site.addr, compiled, inputs, providers, mode))
    }

    async fn providers(&self, site: &Site, module: &ComponentModule) -> Outcome<Providers> {
        let stored: BTreeSet<_> =
            self.state_of(&site.addr).objects.values().map(|object| &object.meta.provider).collect();
        site.scope.providers(module, &stored).await
    }

    fn planner(
        &self,
        addr: &ComponentInstanceAddr,
        compiled: &Arc<Compiled>,
        inputs: Values,
        providers: Providers,
        mode: Mode,
    ) -> Planner {
        let phase = if mode == Mode::Normal { Phase::Plan } else { Phase::Refresh };
        let walk = Walk::new(&self.run, compiled, addr, phase, inputs, providers);
        Planner::new(walk, self.sink.clone(), mode, self.state_of(addr), &self.request.adoptions)
    }

    pub(super) async fn prepare_removed(&self, site: Site, block: &Removed, module: &ComponentModule) -> Outcome {
        let compiled = site.scope.frame.tour.catalog.module(&module.tree)?.clone();
        // The block may name instances that never existed, whose provider configurations need not exist either.
        let providers = if self.exists(&site.addr) { self.providers(&site, module).await? } else { Providers::new() };
        self.departures.lock().push(Departure {
            addr: site.addr,
            requires: (*site.upstream.components).clone(),
            tentative: site.tentative,
            is_sure: site.scope.frame.is_sure_to_leave(),
            forget: !block.destroy,
            stage: Stage::Removed { compiled, providers, place: block.span.clone(), has_begun: false },
        });
        Ok(())
    }

    /// `dependents` are the flags of the component instances that depend on this one.
    pub(super) async fn plan_departure(&self, departure: Departure, dependents: Flags) -> Flags {
        let Departure { addr, requires, tentative, is_sure, forget, stage } = departure;
        let is_undecided = tentative && !is_sure;
        let mut flags = Flags::FAILED.when(dependents.has(Flags::FAILED));
        let (planner, outputs) = match stage {
            Stage::Refreshed(planner) => {
                let outputs = planner.walk.outputs();
                (*planner, outputs)
            }
            Stage::Removed { has_begun: false, .. } if self.run.has_failed() => return Flags::FAILED,
            Stage::Removed { compiled, providers, has_begun, .. } => {
                if !has_begun {
                    begin_component(&self.run, &addr, ComponentStatus::Planning);
                }
                let inputs = self.stored_inputs(&addr, &compiled);
                let planner = self.planner(&addr, &compiled, inputs, providers, Mode::Destroy);
                // The stored inputs are the only ones there are, so nothing that follows from them may block this.
                flags |= Flags::FAILED.when(planner.walk(Flags::PARTIAL).await.has(Flags::FAILED));
                let mut outputs = planner.walk.outputs();
                for value in outputs.values_mut() {
                    *value = match stored_output(value) {
                        Some(_) if is_undecided => Value::null(value.ty().clone()).with_marks(value.marks()),
                        Some(stored) if value.is_wholly_known() => stored,
                        _ => Value::DYNAMIC,
                    };
                }
                (planner, outputs)
            }
        };
        // Refreshing changes nothing in the cloud, whatever `removed` blocks there are.
        let only_refreshes = self.request.mode == Mode::RefreshOnly;
        if only_refreshes && !flags.has(Flags::FAILED) {
            planner.keep_all().await;
        } else if self.exists(&addr) && !flags.has(Flags::FAILED) {
            flags |= planner.destroy(forget, is_undecided || dependents.has(Flags::DEFERRED)).await;
        }
        let action = match forget {
            _ if only_refreshes => Action::Read,
            true => Action::Forget,
            false => Action::Delete,
        };
        self.finish(&planner, action, outputs, requires, flags).await
    }

    /// What is missing or no longer fits, such as an ephemeral input, is unknown.
    fn stored_inputs(&self, addr: &ComponentInstanceAddr, compiled: &Compiled) -> Values {
        let record = self.state_of(addr).record.as_ref();
        let input = |(name, variable): (&Arc<str>, &Arc<stackwire_config::Variable>)| {
            let stored = record.and_then(|record| record.inputs.get(name)).cloned();
            let value = assign(variable, stored).ok().filter(|_| !variable.ephemeral);
            (name.clone(), value.unwrap_or_else(|| unknown_for(variable)))
        };
        compiled.tree.root().module.variables.iter().map(input).collect()
    }

    async fn finish(
        &self,
        planner: &Planner,
        action: Action,
        outputs: Values,
        requires: BTreeSet<ComponentAddr>,
        flags: Flags,
    ) -> Flags {
        let (addr, complete) = (&planner.walk.component, !flags.has(Flags::DEFERRED));
        let goes = matches!(action, Action::Delete | Action::Forget);
        let deletes = if flags.has(Flags::FAILED) { Err(Failed) } else { planner.check_order(!goes) };
        let Ok(deletes) = deletes else {
            end_component(&self.run, addr, planner.counts(), ComponentStatus::Errored);
            return flags | Flags::FAILED;
        };
        let (state, mut owners) = (self.state_of(addr), planner.take_owners());
        let course = if goes {
            Course::Goes { deletes: action == Action::Delete && !owners.is_empty(), complete }
        } else {
            let handed_out = handed_out(&deletes.before_outputs, state.record.as_ref());
            if !handed_out.is_empty() {
                self.handed_out.lock().insert(addr.clone(), handed_out);
            }
            let ChangeCounts { add, change, remove, forget, .. } = planner.counts();
            Course::Stays { changes: add + change + remove + forget > 0, deletes: deletes.has_any }
        };
        let member = Member::new(&addr.component, &requires, state.record.as_ref(), None);
        self.planned.lock().push(Instance { addr: addr.clone(), member, course });
        self.owners.lock().append(&mut owners);
        let settled_notes = planner.settled_notes(&state.notes, complete);
        self.settled_notes.lock().extend(settled_notes.iter().map(|note| (addr.clone(), note.id)));
        let inputs = planner.walk.stored_inputs();
        let prior = state.record.clone();
        let component =
            PlannedComponent { addr: addr.clone(), action, complete, outputs, inputs, requires, prior, settled_notes };
        self.sink.add(PlanItem::Component(component)).await;
        end_component(
            &self.run,
            addr,
            planner.counts(),
            if complete { ComponentStatus::Planned } else { ComponentStatus::Deferred },
        );
        flags
    }
}
