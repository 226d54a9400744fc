//! Plans a component instance from its first status to its last.

use std::collections::BTreeSet;
use std::sync::Arc;

use stackwire_addrs::{Address, ComponentAddr, ComponentInstanceAddr};
use stackwire_config::stack::{Component, ComponentModule, Removed};
use stackwire_hcl::source::Span;
use stackwire_hcl::value::Value;
use stackwire_hooks::{Action, ChangeCounts, ChangeOutcome, ComponentStatus};

use super::Planning;
use super::claims::ClaimResult;
use super::removals::exported_strings;
use crate::graph::Flags;
use crate::module::{Phase, Providers, Walk};
use crate::plan::{Instructions, Planner, ReadAhead};
use crate::run::{Failed, Outcome};
use crate::stack::compiled_config::Selected;
use crate::stack::driver::{
    ComponentCall, Driver, Precedence, component_value, stored_inputs, stored_output, value_before_destroy,
};
use crate::stack::removal_order::OrderedInstance;
use crate::stack::removal_schedule::{Disposition, Instance};
use crate::{Mode, PlanItem, PlannedComponent, Refresh, Values};

/// A component instance that is to be destroyed or forgotten in the second stage.
pub(super) struct PendingRemoval {
    pub addr: ComponentInstanceAddr,
    pub requires: BTreeSet<ComponentAddr>,
    pub tentative: bool,
    /// Whether it is removed even if its claim is tentative, because its whole stack is.
    pub is_certain: bool,
    pub forget: bool,
    pub stage: Stage,
}

pub(super) enum Stage {
    /// Still declared, so the first stage has refreshed it: others may need its outputs.
    Refreshed(Box<Planner>),
    /// Named by a `removed` block, whose claim has yet to be settled.
    Removed { module: Box<Selected>, providers: Providers, place: Span, has_begun: bool },
}

impl PendingRemoval {
    pub fn precedence(&self) -> Precedence {
        Precedence::of(self.tentative, matches!(self.stage, Stage::Removed { .. }))
    }
}

impl Planning {
    pub(super) async fn plan_declared(&self, call: ComponentCall, block: &Component) -> Outcome<(Value, Flags)> {
        self.sink.room().await;
        let addr = &call.addr;
        let frame = &call.scope.frame;
        let reads = self.take_reads(addr);
        let has_nothing_to_remove = frame.has_nothing_to_remove(addr);
        let is_destroyed = frame.is_being_removed() && frame.caller.removal_forgets != Some(true);
        let is_left_out = self.leaves_out(&call, is_destroyed && self.request.mode != Mode::RefreshOnly);
        self.choices.note_component(addr, is_left_out);
        if call.is_blocked() || self.run.proceed().is_err() {
            if !has_nothing_to_remove {
                let skipped = || self.run.outcome_of_skip(call.upstream.blocker.clone());
                self.run.end_component(addr, &if is_left_out { ChangeOutcome::LeftOut } else { skipped() });
            }
            return Err(Failed);
        }
        let claim = self.claim_component(&call);
        if claim == ClaimResult::AlreadyClaimed || has_nothing_to_remove {
            return Ok((component_value(&block.module, &Values::new()), Flags::empty()));
        }
        if is_left_out && claim == ClaimResult::First {
            return Ok(Box::pin(self.leave_out_declared(&call, &block.module)).await);
        } else if is_left_out {
            return Ok((component_value(&block.module, &Values::new()), Flags::LEFT_OUT));
        }
        if claim == ClaimResult::First {
            self.run.begin_component(addr, ComponentStatus::Planning);
        }
        let mode = if frame.is_being_removed() { Mode::Destroy } else { self.request.mode };
        let planner = self.prepare_declared(&call, block, mode, reads).await;
        let mut planner = planner.inspect_err(|_| self.end_in_failure(addr, ChangeCounts::default(), None))?;
        planner.has_unknown_keys = call.tentative;
        let waits = mode != Mode::Destroy && (call.tentative || call.upstream.flags.intersects(Flags::DEFERRED));
        let never_applied = Flags::NEVER_APPLIED.when(mode == Mode::Destroy && !self.exists(addr));
        let partial = (call.upstream.flags & (Flags::PARTIAL | Flags::CHANGED)) | never_applied;
        let flags = planner.walk(Flags::DEFERRED.when(waits) | partial).await;
        let flags = flags | Flags::PLANNED.when(self.partial.get().is_some());
        let (outputs, kept) = planner.outputs(self.state_of(addr).record.as_ref());
        if planner.walk.selection.is_some() {
            call.note_missing(&block.module, Some(&outputs), |name| kept.contains(name));
        }
        let requires = (*call.upstream.components).clone();
        if mode == Mode::Destroy && !flags.intersects(Flags::FAILED) {
            let forget = frame.caller.removal_forgets == Some(true);
            let value = value_before_destroy(&block.module, &outputs, self.state_of(addr).record.as_ref());
            let stage = Stage::Refreshed(Box::new(planner));
            self.pending_removals.lock().push(PendingRemoval {
                addr: addr.clone(),
                requires,
                tentative: call.tentative,
                is_certain: frame.is_certainly_removed(),
                forget,
                stage,
            });
            // A stored output that replaces an unknown one may have nulls, which must not block the destroy.
            let uses_stored_outputs = !outputs.values().all(Value::is_wholly_known);
            return Ok((
                value,
                flags.difference(Flags::DEFERRED) | Flags::OUTPUTS_BEFORE_DESTROY.when(uses_stored_outputs),
            ));
        }
        let action = match mode {
            Mode::RefreshOnly => Action::Read,
            _ if self.exists(addr) => Action::Update,
            _ => Action::Create,
        };
        let value = component_value(&block.module, &outputs);
        let flags = self.finish(&planner, action, outputs, requires.clone(), flags, None).await;
        let record = self.state_of(addr).record.as_ref();
        self.kept.lock().push(OrderedInstance::new(addr, &requires, record, Some(flags)));
        Ok((value, flags))
    }

    async fn prepare_declared(
        &self,
        call: &ComponentCall,
        block: &Component,
        mode: Mode,
        reads: Option<ReadAhead>,
    ) -> Outcome<Planner> {
        if mode == Mode::Normal && !call.tentative {
            self.run.check(self.run.session.config.operations.moves.check_declared(|| (&call.addr).into()))?;
        }
        // A tainted object that has to stay has no value to give.
        let keeps_tainted = mode == Mode::Normal
            && self.need_of(&call.addr).is_some_and(|need| need.is_total)
            && self.state_of(&call.addr).objects.values().any(|object| object.meta.tainted);
        let module = call.module(&block.module, mode != Mode::Destroy)?.in_part(keeps_tainted);
        let inputs = call.scope.component_inputs(block).await?;
        let providers = self.providers(call, &block.module).await?;
        let reads_all = mode != Mode::Normal
            || self.request.refresh == Refresh::All
            || call.upstream.flags.intersects(Flags::CHANGED);
        let reads = self.fitting_reads(&call.addr, reads, &module, &providers, reads_all);
        Ok(self.planner(&call.addr, module, inputs, providers, mode, reads))
    }

    fn take_reads(&self, addr: &ComponentInstanceAddr) -> Option<ReadAhead> {
        self.reads_ahead().and_then(|_| self.reads.lock().insert(addr.clone(), None)?)
    }

    /// Those that have begun, if they are of use, or else new ones if the plan `reads_all` objects of the instance.
    fn fitting_reads(
        &self,
        addr: &ComponentInstanceAddr,
        begun: Option<ReadAhead>,
        module: &Selected,
        providers: &Providers,
        reads_all: bool,
    ) -> Option<ReadAhead> {
        let start = || self.reader.start(addr, &module.compiled, providers);
        match begun.filter(|it| it.fits(&module.compiled, providers)) {
            None if reads_all && module.selection.is_none() => start(),
            begun => begun,
        }
    }

    pub(super) async fn providers(&self, call: &ComponentCall, module: &ComponentModule) -> Outcome<Providers> {
        let stored: BTreeSet<_> =
            self.state_of(&call.addr).objects.values().map(|object| &object.meta.provider).collect();
        call.scope.providers(module, &stored).await
    }

    fn planner(
        &self,
        addr: &ComponentInstanceAddr,
        Selected { compiled, selection }: Selected,
        inputs: Values,
        providers: Providers,
        mode: Mode,
        reads: Option<ReadAhead>,
    ) -> Planner {
        let phase = if mode == Mode::Normal { Phase::Plan } else { Phase::Refresh };
        let walk = Walk::new(&self.run, &compiled, addr, phase, inputs, providers, selection);
        let instructions = Instructions {
            request: &self.request,
            reads,
            choices: self.choices.clone(),
            origins: self.origins.get(addr),
            need: self.need_of(addr),
        };
        Planner::new(walk, self.sink.clone(), mode, self.state_of(addr), instructions)
    }

    pub(super) async fn prepare_removed(
        &self,
        call: ComponentCall,
        block: &Removed,
        module: &ComponentModule,
    ) -> Outcome {
        if let Some(partial) = self.partial.get()
            && self.leaves_out(&call, block.destroy && self.request.mode != Mode::RefreshOnly)
        {
            partial.unremoved.lock().insert(call.addr);
            return Ok(());
        }
        let selected = Box::new(call.module(module, false)?);
        // The block may name instances that never existed, whose provider configurations need not exist either.
        let providers = if self.exists(&call.addr) { self.providers(&call, module).await? } else { Providers::new() };
        self.pending_removals.lock().push(PendingRemoval {
            addr: call.addr,
            requires: (*call.upstream.components).clone(),
            tentative: call.tentative,
            is_certain: call.scope.frame.is_certainly_removed(),
            forget: !block.destroy,
            stage: Stage::Removed { module: selected, providers, place: block.span.clone(), has_begun: false },
        });
        Ok(())
    }

    /// `dependents` are the flags of the component instances that depend on this one, and `blocker` one that has failed.
    pub(super) async fn plan_removal(
        &self,
        pending: PendingRemoval,
        dependents: Flags,
        blocker: Option<Arc<Address>>,
    ) -> Flags {
        let PendingRemoval { addr, requires, tentative, is_certain, forget, stage } = pending;
        self.run.work_on(|| Address::Component(addr.clone()));
        self.run.announce_removed(&addr);
        let is_undecided = tentative && !is_certain;
        let mut flags = Flags::FAILED.when(dependents.intersects(Flags::FAILED));
        let (mut planner, outputs) = match stage {
            Stage::Refreshed(planner) => {
                let outputs = planner.walk.outputs();
                (*planner, outputs)
            }
            Stage::Removed { has_begun: false, .. } if self.run.has_failed() => {
                self.run.end_component(&addr, &self.run.outcome_of_skip(blocker));
                return Flags::FAILED;
            }
            Stage::Removed { module, providers, has_begun, .. } => {
                if !has_begun {
                    self.run.begin_component(&addr, ComponentStatus::Planning);
                }
                let inputs = stored_inputs(self.state_of(&addr).record.as_ref(), &module.compiled.tree);
                let reads = self.fitting_reads(&addr, self.take_reads(&addr), &module, &providers, true);
                let planner = self.planner(&addr, *module, inputs, providers, Mode::Destroy, reads);
                // The stored inputs are the only ones there are, so nothing that follows from them may block this.
                flags |= Flags::FAILED.when(planner.walk(Flags::STORED_INPUTS).await.intersects(Flags::FAILED));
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
        planner.has_unknown_keys = is_undecided;
        // Refreshing changes nothing in the cloud, whatever `removed` blocks there are.
        let only_refreshes = self.request.mode == Mode::RefreshOnly;
        if only_refreshes && !flags.intersects(Flags::FAILED) {
            planner.keep_all().await;
        } else if self.exists(&addr) && !flags.intersects(Flags::FAILED) {
            flags |= planner.destroy(forget, is_undecided || dependents.intersects(Flags::DEFERRED)).await;
        }
        let action = match forget {
            _ if only_refreshes => Action::Read,
            true => Action::Forget,
            false => Action::Delete,
        };
        self.finish(&planner, action, outputs, requires, flags, blocker).await
    }

    fn end_in_failure(&self, addr: &ComponentInstanceAddr, counts: ChangeCounts, blocker: Option<Arc<Address>>) {
        self.run.roll_up(addr, counts, ComponentStatus::Errored);
        self.run.end_component(addr, &blocker.map_or_else(|| self.run.outcome_of_failure(), ChangeOutcome::Skipped));
    }

    async fn finish(
        &self,
        planner: &Planner,
        action: Action,
        outputs: Values,
        requires: BTreeSet<ComponentAddr>,
        flags: Flags,
        blocker: Option<Arc<Address>>,
    ) -> Flags {
        let addr = &planner.walk.component;
        let complete = !flags.intersects(Flags::DEFERRED);
        let is_removed = matches!(action, Action::Delete | Action::Forget);
        let deletes = if flags.intersects(Flags::FAILED) { Err(Failed) } else { planner.check_order(!is_removed) };
        let Ok(deletes) = deletes else {
            self.end_in_failure(addr, planner.counts(), blocker);
            return flags | Flags::FAILED;
        };
        let state = self.state_of(addr);
        let mut owners = planner.take_owners();
        let disposition = if is_removed {
            Disposition::Removed { deletes: action == Action::Delete && !owners.is_empty(), complete }
        } else {
            let exported_strings = exported_strings(&deletes.before_outputs, state.record.as_ref());
            if !exported_strings.is_empty() {
                self.exported_strings.lock().insert(addr.clone(), exported_strings);
            }
            let ChangeCounts { add, change, remove, forget, .. } = planner.counts();
            Disposition::Kept { changes: add + change + remove + forget > 0, deletes: deletes.has_any }
        };
        let ordering = OrderedInstance::new(addr, &requires, state.record.as_ref(), None);
        self.planned.lock().push(Instance { addr: addr.clone(), ordering, disposition });
        self.owners.lock().append(&mut owners);
        let resolved_operations = planner.resolved_operations(&state.pending_operations, complete);
        self.resolved_operations.lock().extend(resolved_operations.iter().map(|pending| (addr.clone(), pending.id)));
        let inputs = planner.walk.stored_inputs();
        let prior = state.record.clone();
        let component = PlannedComponent {
            addr: addr.clone(),
            action,
            complete,
            is_partial: planner.is_partial(),
            outputs,
            inputs,
            requires,
            prior,
            resolved_operations,
        };
        self.sink.add(PlanItem::Component(component)).await;
        let (status, outcome) = match complete {
            true => (ComponentStatus::Planned, ChangeOutcome::Planned),
            false => (ComponentStatus::Deferred, ChangeOutcome::Deferred(planner.deferred_reason())),
        };
        self.run.roll_up(addr, planner.counts(), status);
        self.run.end_component(addr, &outcome);
        flags
    }
}
