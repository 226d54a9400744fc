//! Folds `StackChangeProgress` into a round.

use std::time::Duration;

use stackwire_proto::terraform1::address;
use stackwire_proto::terraform1::stacks::deferred::Reason;
use stackwire_proto::terraform1::stacks::stack_change_progress::action_invocation_status::Status as ActionStatus;
use stackwire_proto::terraform1::stacks::stack_change_progress::component_instance_status::Status as ComponentStatus;
use stackwire_proto::terraform1::stacks::stack_change_progress::ephemeral_resource_status::Status as EphemeralStatus;
use stackwire_proto::terraform1::stacks::stack_change_progress::provisioner_status::Status as ProvisionerStatus;
use stackwire_proto::terraform1::stacks::stack_change_progress::resource_instance_status::Status as ResourceStatus;
use stackwire_proto::terraform1::stacks::stack_change_progress::{self as wire, Event, ResourceInstancePlannedChange};
use stackwire_proto::terraform1::stacks::{ActionInvocationInstanceInStackAddr, step};
use stackwire_proto::v1::Totals;

use super::round::reason;
use super::without_outcomes::block_of;
use super::{
    Action, ComponentId, Expansion, ObjectId, Operation, Outcome, OutcomeKind, Round, Stage, Update, Verb, WaitReason,
};

impl Round {
    pub(super) fn progress<'e>(&mut self, event: &'e Event, now: Duration) -> Option<Update<'e>> {
        match event {
            Event::ComponentInstances(event) => {
                self.add_components(&event.instance_addrs, &event.block_addr);
                self.expand(
                    &event.component_addr,
                    &event.block_addr,
                    Expansion::Instances(event.instance_addrs.clone()),
                )
            }
            Event::StackInstances(event) => {
                self.expand(&event.stack_addr, &event.block_addr, Expansion::Instances(event.instance_addrs.clone()))
            }
            Event::ExpansionUnknown(event) => {
                self.expand(&event.addr, &event.block_addr, Expansion::Unknown(event.existing_addrs.clone()))
            }
            Event::RemovedInstance(event) => {
                let addr = event.addr.as_ref().filter(|addr| addr.kind() == address::Kind::Component)?;
                self.add_components(std::slice::from_ref(&addr.text), &event.block_addr);
                None
            }
            Event::ComponentInstanceStatus(event) => self.component_status(event, now),
            Event::ComponentInstanceChanges(event) => self.component_totals(event),
            Event::ComponentOutcome(event) => {
                let id = self.component_id(&event.addr.as_ref()?.component_instance_addr);
                self.components[id.0].end(Outcome::new(event.outcome.as_ref()), now);
                Some(Update::Component(id))
            }
            Event::ResourceInstanceStatus(event) => self.resource_status(event, now),
            Event::StepDone(done) => {
                let id = self.resource_id(done.addr.as_ref()?, "");
                self.count(id, event);
                if done.step() == step::Kind::Depose {
                    self.objects[id.0].deposed_as = Some(done.deposed_key.clone());
                }
                None
            }
            Event::ResourceOutcome(event) => {
                let id = self.resource_id(event.addr.as_ref()?, "");
                self.end_change(id, Outcome::of_resource(event), now)
            }
            Event::ActionOutcome(ended) => {
                let id = self.action_id(ended.addr.as_ref()?, "");
                self.count(id, event);
                // One object stands for all the invocations of an action, and shows the first that went wrong.
                if self[id].outcome.as_deref().is_some_and(Outcome::is_bad) {
                    return None;
                }
                self.end_change(id, Outcome::new(ended.outcome.as_ref()), now)
            }
            Event::UndecidedObject(event) => {
                let id = self.resource_id(event.addr.as_ref()?, "");
                self.objects[id.0].is_undecided = true;
                None
            }
            Event::SharedObject(event) => self.shared_object(event),
            Event::UnchangedObjects(event) => {
                let id = self.component_id(&event.addr.as_ref()?.component_instance_addr);
                self.count_unchanged(id, event.count);
                None
            }
            Event::Settling(event) => {
                let id = self.resource_id(event.addr.as_ref()?, &event.provider_addr);
                self.wait(id, WaitReason::Settle(Duration::from_millis(event.settle_ms)), now)
            }
            Event::ResourceInstancePlannedChange(change) => self.planned_action(change, None),
            Event::DeferredResourceInstancePlannedChange(event) => {
                self.planned_action(event.change.as_ref()?, Some(reason(event.deferred)))
            }
            Event::EphemeralResourceStatus(event) => self.ephemeral_status(event, now),
            Event::ActionInvocationStatus(event) => self.action_status(event, now),
            Event::ActionInvocationProgress(event) => {
                let id = self.action_id(event.addr.as_ref()?, &event.provider_addr);
                self.print(id, "", &event.message)
            }
            Event::ActionInvocationPlanned(_) => None,
            Event::ProvisionerStatus(event) => self.provisioner_status(event),
            Event::ProvisionerOutput(event) => {
                let id = self.resource_id(event.addr.as_ref()?, "");
                self.print(id, &event.name, &event.output)
            }
            Event::StillWorking(event) => self.still_working(event),
            Event::Retrying(event) => self.retrying(event, now),
            Event::WaitingForLimit(event) => {
                let id = self.resource_id(event.addr.as_ref()?, &event.provider_addr);
                self.wait(id, WaitReason::Limit(event.pattern.clone()), now)
            }
        }
    }

    fn add_components(&mut self, addresses: &[String], block: &str) {
        for address in addresses {
            let id = self.component_id(address);
            if !block.is_empty() {
                block.clone_into(&mut self.components[id.0].block);
            }
        }
        self.has_outcomes |= !block.is_empty();
    }

    fn component_status(&mut self, event: &wire::ComponentInstanceStatus, now: Duration) -> Option<Update<'static>> {
        let id = self.component_id(&event.addr.as_ref()?.component_instance_addr);
        match event.status() {
            ComponentStatus::Planning => self.components[id.0].begin(Stage::Plan, now),
            ComponentStatus::Applying => self.components[id.0].begin(Stage::Apply, now),
            _ if self.has_outcomes => return None,
            status => {
                let outcome = self.guess_component_outcome(id, status)?;
                self.components[id.0].end(outcome, now);
            }
        }
        Some(Update::Component(id))
    }

    fn component_totals(&mut self, event: &wire::ComponentInstanceChanges) -> Option<Update<'static>> {
        let id = self.component_id(&event.addr.as_ref()?.component_instance_addr);
        self.count_unchanged(id, event.unchanged.unsigned_abs());
        let component = &mut self.components[id.0];
        let totals = if self.stage == Stage::Plan { &mut component.planned } else { &mut component.applied };
        *totals = Some(event.into());
        None
    }

    fn count_unchanged(&mut self, id: ComponentId, count: u32) {
        let component = &mut self.components[id.0];
        let more = (count as usize).saturating_sub(component.unchanged);
        component.unchanged += more;
        component.steps += more;
        component.steps_done += more;
    }

    /// The roll-up of a component instance comes only at its end, and not at all after a crash.
    fn count(&mut self, id: ObjectId, event: &Event) {
        let component = self[id].component;
        *self.components[component.0].applied.get_or_insert_default() += Totals::done_by(event);
    }

    fn shared_object(&mut self, event: &wire::SharedObject) -> Option<Update<'static>> {
        let id = self.resource_id(event.addr.as_ref()?, "");
        self.objects[id.0].shared_with = Some(event.other_addr.clone());
        self.set_action(id, self[id].action?.without_delete(), None);
        let component = self[id].component;
        let planned = self.components[component.0].planned.as_mut()?;
        (planned.remove, planned.forget) = (planned.remove.saturating_sub(1), planned.forget.saturating_add(1));
        None
    }

    /// Whatever was still running for the change has ended with it.
    fn end_change(&mut self, id: ObjectId, outcome: Outcome, now: Duration) -> Option<Update<'static>> {
        let old_object = self[id].deposed_as.as_ref().and_then(|key| self.find_object(&self[id].address, key));
        for id in old_object.into_iter().chain([id]) {
            if self[id]
                .running()
                .is_some_and(|operation| operation.verb != Verb::Invoke || outcome.kind == OutcomeKind::Unknown)
            {
                self.end(id, outcome.is_bad(), now);
            }
        }
        self.objects[id.0].outcome = Some(outcome.into());
        Some(Update::Outcome(id))
    }

    fn ephemeral_status(&mut self, event: &wire::EphemeralResourceStatus, now: Duration) -> Option<Update<'static>> {
        let id = self.resource_id(event.addr.as_ref()?, &event.provider_addr);
        match event.status() {
            EphemeralStatus::Opening => self.begin(id, Verb::Open, event.waited_for.as_deref(), now),
            EphemeralStatus::Renewing => self.begin(id, Verb::Renew, None, now),
            EphemeralStatus::Closing => self.begin(id, Verb::Close, None, now),
            status => self.end(id, status == EphemeralStatus::Errored, now),
        }
    }

    fn action_status(&mut self, event: &wire::ActionInvocationStatus, now: Duration) -> Option<Update<'static>> {
        let id = self.action_id(event.addr.as_ref()?, &event.provider_addr);
        match event.status() {
            ActionStatus::Running => self.begin(id, Verb::Invoke, event.waited_for.as_deref(), now),
            ActionStatus::Completed => self.end(id, false, now),
            // An invocation that never ran says this too.
            ActionStatus::Errored if self[id].running().is_some() => self.end(id, true, now),
            ActionStatus::Errored | ActionStatus::Invalid | ActionStatus::Pending => None,
        }
    }

    fn provisioner_status(&mut self, event: &wire::ProvisionerStatus) -> Option<Update<'static>> {
        let id = self.resource_id(event.addr.as_ref()?, "");
        if event.stage() == ProvisionerStatus::Provisioning {
            self.objects[id.0].wait_reason = Some(WaitReason::Provisioner(event.name.clone()).into());
            Some(Update::Continues(id))
        } else {
            self.objects[id.0].wait_reason = None;
            None
        }
    }

    fn still_working(&mut self, event: &wire::StillWorking) -> Option<Update<'static>> {
        let id = self.resource_id(event.addr.as_ref()?, &event.provider_addr);
        // A provider call is under way, so the object no longer waits for a limit.
        self.objects[id.0].wait_reason.take_if(|reason| matches!(**reason, WaitReason::Limit(_)));
        Some(Update::Continues(id))
    }

    fn retrying(&mut self, event: &wire::Retrying, now: Duration) -> Option<Update<'static>> {
        let id = self.resource_id(event.addr.as_ref()?, &event.provider_addr);
        let retry = WaitReason::Retry {
            attempt: event.attempt,
            attempts: event.attempts,
            delay: Duration::from_millis(event.delay_ms),
            error: event.error.clone(),
        };
        self.wait(id, retry, now)
    }

    /// The apply repeats the plan's expansions. A stream without outcomes reports an unknown one as empty too.
    pub(super) fn expand<'e>(&mut self, address: &'e str, block: &str, expansion: Expansion) -> Option<Update<'e>> {
        self.has_outcomes |= !block.is_empty();
        match self.expansions.get(address) {
            Some((_, Expansion::Unknown(_))) => return None,
            Some(_) if self.stage == Stage::Apply => return None,
            _ => {}
        }
        let block = if block.is_empty() { block_of(address) } else { block.to_owned() };
        self.expansions.insert(address.to_owned(), (block, expansion));
        Some(Update::Expanded(address))
    }

    fn planned_action(
        &mut self,
        change: &ResourceInstancePlannedChange,
        deferred: Option<Reason>,
    ) -> Option<Update<'static>> {
        let id = self.resource_id(change.addr.as_ref()?, &change.provider_addr);
        if self.stage == Stage::Plan {
            self.set_action(id, Action::of(&change.actions), deferred);
        }
        None
    }

    fn resource_status(&mut self, event: &wire::ResourceInstanceStatus, now: Duration) -> Option<Update<'static>> {
        let id = self.resource_id(event.addr.as_ref()?, &event.provider_addr);
        let status = event.status();
        let object = &mut self.objects[id.0];
        if self.stage == Stage::Plan {
            let component = &mut self.components[object.component.0];
            component.steps = component.objects.len() + component.unchanged;
            let is_last = matches!(status, ResourceStatus::Planned | ResourceStatus::Applied | ResourceStatus::Errored);
            if is_last && !std::mem::replace(&mut object.counted_as_planned, true) {
                component.steps_done += 1;
            }
        }
        let waited_for = event.waited_for.as_deref();
        let failed = status == ResourceStatus::Errored;
        match status {
            ResourceStatus::Invalid | ResourceStatus::Pending => None,
            ResourceStatus::Refreshing => self.begin(id, Verb::Refresh, waited_for, now),
            ResourceStatus::Planning => self.begin(id, Verb::Plan, waited_for, now),
            ResourceStatus::Applying => {
                let verb = Verb::of(event.step()).unwrap_or_else(|| self[id].guess_verb(self.stage));
                // A delete that has provisioners says so before those, and again after them.
                if self.has_outcomes && self[id].running().is_some_and(|operation| operation.verb == verb) {
                    return None;
                }
                self.begin(id, verb, waited_for, now)
            }
            ResourceStatus::Refreshed | ResourceStatus::Planned => self.end(id, false, now),
            ResourceStatus::Applied | ResourceStatus::Errored if self.has_outcomes => self.end(id, failed, now),
            ResourceStatus::Applied | ResourceStatus::Errored => {
                let id = self.guess_ended_object(id);
                self.end(id, failed, now).inspect(|_| self.guess_change_outcome(id))
            }
        }
    }

    fn begin(&mut self, id: ObjectId, verb: Verb, wait: Option<&wire::Wait>, now: Duration) -> Option<Update<'static>> {
        self.end(id, false, now);
        let awaited =
            wait.and_then(|wait| wait.addr.as_ref()).and_then(|it| self.find_object(&it.text, &it.deposed_key));
        let waited_for = awaited.and_then(|other| Some((other, self[other].operations.len().checked_sub(1)?)));
        let operation = Operation { verb, began: now, ended: None, failed: false, stage: self.stage, waited_for };
        self.objects[id.0].operations.reserve_exact(1);
        self.objects[id.0].operations.push(operation);
        self.running.insert((now, id));
        Some(Update::Began(id))
    }

    fn end(&mut self, id: ObjectId, failed: bool, now: Duration) -> Option<Update<'static>> {
        let object = &mut self.objects[id.0];
        let component = &mut self.components[object.component.0];
        object.wait_reason = None;
        component.steps_failed += usize::from(failed);
        let was_running = object.running().is_some();
        if !was_running && !failed {
            return None;
        }
        let operation = object.operations.last_mut()?;
        if was_running {
            self.running.remove(&(operation.began, id));
            operation.ended = Some(now);
            component.steps_done += usize::from(self.stage == Stage::Apply && operation.verb.is_step() && !failed);
            component.steps = component.steps.max(component.steps_done);
        }
        operation.failed = failed;
        Some(Update::Ended(id))
    }

    fn wait(&mut self, id: ObjectId, wait_reason: WaitReason, now: Duration) -> Option<Update<'static>> {
        if self[id].running().is_none() {
            self.begin(id, Verb::Wait, None, now);
        }
        self.objects[id.0].wait_reason = Some(wait_reason.into());
        Some(Update::Continues(id))
    }

    fn print<'e>(&mut self, object: ObjectId, from: &'e str, line: &'e str) -> Option<Update<'e>> {
        self.objects[object.0].print(line);
        Some(Update::Output { object, from, line })
    }

    fn action_id(&mut self, addr: &ActionInvocationInstanceInStackAddr, provider: &str) -> ObjectId {
        self.object_id(&addr.component_instance_addr, &addr.action_invocation_instance_addr, "", provider)
    }
}
