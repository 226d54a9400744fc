//! Hands each decision to the hooks and the plan, and counts it.

use bytes::Bytes;
use stackwire_addrs::{ComponentInstanceAddr, ObjectAddr, ProviderAddr, ResourceMode};
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;
use stackwire_hooks::{Action, DeferredReason, Event, ObjectRef};

use super::{Planner, PlanningState};
use crate::module::Walk;
use crate::ownership::{Owner, Role};
use crate::resource::ResourceContext;
use crate::{Change, Mode, PlanItem, PlannedAction, PlannedObject};

impl Planner {
    pub(super) async fn emit(&self, object: PlannedObject) {
        self.record_owner(&object);
        if self.has_stored_objects && self.mode != Mode::RefreshOnly && (object.has_work() || object.waits()) {
            self.state.lock().changing.push(object.clone());
        }
        if let Some(change) = &object.change {
            self.state.lock().add_change(&self.walk, &object, change);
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
            _ if object.is_deleted() => Role::Deletes,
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
            action.deferred = action.deferred.or(Some(DeferredReason::DeferredPrerequisite));
            self.state.lock().counts.defer += 1;
        } else {
            self.state.lock().counts.action_invocation += 1;
            self.walk.run.hook(Event::ActionPlanned { action: action.action_ref() });
        }
        self.sink.add(PlanItem::Action(action)).await;
    }
}

impl PlanningState {
    fn add_change(&mut self, walk: &Walk, object: &PlannedObject, change: &Change) {
        if change.deferred.is_some() {
            self.counts.defer += 1;
            return self.deferrals.add_deferred(&walk.compiled, object);
        }
        self.counts.count(change.action);
        self.counts.moved += u32::from(object.moved_from.is_some());
        if change.import.is_some() {
            self.counts.import += 1;
            self.imported.insert(object.addr.instance.clone());
        }
        if change.action == Action::Forget {
            self.forgotten.push(object.addr.clone());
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
            prior: None,
            drifted_from: None,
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
