//! Hands each decision to the hooks and the plan, and counts it.

use bytes::Bytes;
use stackwire_addrs::{ComponentInstanceAddr, ObjectAddr, ProviderAddr, ResourceMode};
use stackwire_config::module::ActionEvent;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;
use stackwire_hooks::{Action, DeferredReason, Event, ObjectRef};

use super::{Planner, PlanningState};
use crate::module::Walk;
use crate::ownership::{Owner, Role};
use crate::resource::ResourceContext;
use crate::{Change, Mode, PlanItem, PlannedAction, PlannedObject};

impl Planner {
    pub(super) async fn emit(&self, mut object: PlannedObject) {
        object.stores_drift = self.mode == Mode::RefreshOnly && object.drifted_from.is_some();
        if !self.origins.is_empty() {
            let instance = object.moved_from.as_ref().unwrap_or(&object.addr.instance).clone();
            object.origin = self.origins.get(&ObjectAddr { instance, ..object.addr }).cloned().map(Box::new);
        }
        self.record_owner(&object);
        if self.has_stored_objects && self.mode != Mode::RefreshOnly && (object.has_work() || object.waits()) {
            self.state.lock().changing.push(object.clone());
        }
        self.state.lock().add(&self.walk, &object);
        object.is_unchanged &= !object.waits();
        if object.is_unchanged {
            self.count_unchanged();
        } else if let Some(change) = &mut object.change {
            change.deferred = change.deferred.map(|reason| self.true_reason(reason));
            let ObjectAddr { instance, deposed } = &object.addr;
            self.walk.run.hook(Event::ResourcePlanned {
                object: ObjectRef {
                    component: &object.component,
                    instance,
                    deposed: *deposed,
                    provider: &object.provider,
                },
                action: change.action,
                moved_from: object.moved_from.as_ref(),
                import: change.import.as_ref(),
                deferred: change.deferred,
            });
        }
        if object.stored || object.prior.is_some() || object.change.is_some() {
            self.sink.add(PlanItem::Object(object)).await;
        }
    }

    /// An import's owner is recorded as soon as it is read, since a deferred one keeps no object.
    fn record_owner(&self, object: &PlannedObject) {
        let Some(prior) = &object.prior else { return };
        let role = match &object.change {
            _ if object.addr.instance.resource.mode != ResourceMode::Managed => return,
            Some(Change { import: Some(_), .. }) => return,
            Some(Change { action: Action::Forget, .. }) => Role::Forgets,
            _ if object.due_action() == Action::Delete && object.addr.deposed.is_none() => Role::Deletes,
            _ if object.is_deleted() => Role::Replaces,
            _ => Role::Keeps,
        };
        let owner = Owner::new(&self.walk, &object.addr, prior, role);
        self.state.lock().owners.push(owner);
    }

    /// Ahead of a destroy, what has been read is only kept for the second pass.
    pub(super) async fn emit_unless_destroying(&self, object: PlannedObject) {
        if self.mode != Mode::Destroy {
            return self.emit_or_hold(object).await;
        }
        let mut state = self.state.lock();
        if object.has_work() {
            state.mark_changing(&self.walk, &object);
        }
        state.refreshed.push(PlannedObject { change: None, ..object });
    }

    /// The actions of one change wait together.
    pub(super) async fn emit_actions(&self, mut actions: Vec<PlannedAction>, wait: bool) {
        if !wait {
            actions = self.state.lock().deferrals.hold_actions(actions);
        }
        for action in actions {
            self.emit_action(action, wait).await;
        }
    }

    pub(super) async fn emit_action(&self, mut action: PlannedAction, wait: bool) {
        if wait {
            let reason = self.true_reason(action.deferred.unwrap_or(DeferredReason::DeferredPrerequisite));
            action.deferred = Some(reason);
            self.state.lock().count_deferred(reason);
        } else {
            self.state.lock().counts.action_invocation += 1;
            self.walk.run.hook(Event::ActionPlanned { action: action.action_ref() });
        }
        self.sink.add(PlanItem::Action(action)).await;
    }
}

impl PlanningState {
    fn count_deferred(&mut self, reason: DeferredReason) {
        self.counts.defer += 1;
        self.deferred = Some(self.deferred.map_or(reason, |other| other.min(reason)));
    }

    fn add(&mut self, walk: &Walk, object: &PlannedObject) {
        if walk.run.is_extended {
            object.steps().for_each(|step| self.counts.count_step(step));
        }
        let Some(change) = &object.change else { return };
        if let Some(reason) = change.deferred {
            self.count_deferred(reason);
            return self.deferrals.add_deferred(&walk.compiled, object);
        }
        // Terraform counts no drift, no move without a change, and a data source as an object.
        if !walk.run.is_extended {
            self.counts.count(change.action);
            self.counts.moved += u32::from(object.previous_address().is_some());
            self.counts.import += u32::from(change.import.is_some());
        }
        if change.import.is_some() {
            self.imported.insert(object.addr.instance.clone());
        }
        if change.action.forgets() {
            self.forgotten.push(object.addr.clone());
        }
        if object.is_deleted()
            && let Some(&id) = walk.compiled.by_addr.get(&object.addr.instance.config())
            && walk.compiled.resources[id].has_triggers(&[ActionEvent::BeforeDestroy, ActionEvent::AfterDestroy])
        {
            self.triggering_deletes.push((id, object.addr.clone(), change.before.clone()));
        }
        if change.action != Action::NoOp {
            self.mark_changing(walk, object);
        }
    }

    pub(super) fn mark_changing(&mut self, walk: &Walk, object: &PlannedObject) {
        let instance = &object.addr.instance;
        if let Some(&block) = walk.compiled.by_addr.get(&instance.config()) {
            self.pending.entry(block).or_default().insert(instance.module.clone());
        }
    }
}

impl PlannedObject {
    pub(super) fn blank(
        component: &ComponentInstanceAddr,
        addr: &ObjectAddr,
        provider: ProviderAddr,
        ty: Type,
    ) -> Self {
        let component = component.clone();
        let addr = addr.clone();
        PlannedObject {
            component,
            addr,
            provider,
            ty,
            stored: false,
            moved_from: None,
            origin: None,
            is_left_out: false,
            is_unchanged: false,
            is_as_stored: false,
            prior: None,
            drifted_from: None,
            stores_drift: false,
            change: None,
        }
    }
}

impl ResourceContext<'_> {
    /// A plan item with no prior object and no change.
    pub(super) fn unplanned(&self) -> PlannedObject {
        PlannedObject::blank(&self.walk.component, &self.addr, self.slot.provider.clone(), self.ty().clone())
    }
}

impl Change {
    pub(super) fn new(action: Action, before: Value, after: Value) -> Self {
        Change {
            action,
            before,
            after,
            reason: None,
            replace_paths: Vec::new(),
            import: None,
            deferred: None,
            private: Bytes::new(),
        }
    }
}
