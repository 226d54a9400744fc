//! Hands each decision to the hooks and the plan, and counts it.

use bytes::Bytes;
use stackwire_addrs::{ComponentInstanceAddr, ObjectAddr, ProviderAddr};
use stackwire_hooks::{Action, DeferredReason, Event, ObjectRef};
use stackwire_lang::types::Type;
use stackwire_lang::value::Value;

use super::{Ledger, Planner};
use crate::module::Walk;
use crate::resource::Subject;
use crate::{Change, Mode, PlanItem, PlannedAction, PlannedObject};

impl Planner {
    pub(super) async fn emit(&self, object: PlannedObject) {
        if let Some(change) = &object.change {
            self.ledger.lock().enter(&self.walk, &object, change);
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

    /// Ahead of a destroy, what has been read is only kept for the second pass.
    pub(super) async fn emit_unless_destroying(&self, object: PlannedObject) {
        if self.mode != Mode::Destroy {
            return self.emit(object).await;
        }
        let mut ledger = self.ledger.lock();
        if object.has_work() {
            ledger.note_pending(&self.walk, &object);
        }
        ledger.refreshed.push(PlannedObject { change: None, ..object });
    }

    /// The actions of one change wait together.
    pub(super) async fn emit_actions(&self, actions: Vec<PlannedAction>, wait: bool) {
        for mut action in actions {
            action.deferred = action.deferred.or(wait.then_some(DeferredReason::DeferredPrerequisite));
            if wait {
                self.ledger.lock().counts.defer += 1;
            } else {
                self.ledger.lock().counts.action_invocation += 1;
                self.walk.run.hook(Event::ActionPlanned { action: action.action_ref() });
            }
            self.sink.add(PlanItem::Action(action)).await;
        }
    }
}

impl Ledger {
    fn enter(&mut self, walk: &Walk, object: &PlannedObject, change: &Change) {
        if change.deferred.is_some() {
            self.counts.defer += 1;
            let needed = match change.action {
                Action::Update => &mut self.needed_by_unchanged,
                Action::Delete | Action::DeleteThenCreate | Action::CreateThenDelete => &mut self.needed_by_undeleted,
                _ => return,
            };
            return needed.extend(object.prior.iter().flat_map(|prior| prior.meta.dependencies.iter().cloned()));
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
            self.note_pending(walk, object);
        }
    }

    pub(super) fn note_pending(&mut self, walk: &Walk, object: &PlannedObject) {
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
        let (component, addr) = (component.clone(), addr.clone());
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

impl Subject<'_> {
    /// An item that says nothing yet.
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
