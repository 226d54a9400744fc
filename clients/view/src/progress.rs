//! Folds `StackChangeProgress` into a round.

use std::time::Duration;

use stackwire_proto::terraform1::stacks::ActionInvocationInstanceInStackAddr;
use stackwire_proto::terraform1::stacks::deferred::Reason;
use stackwire_proto::terraform1::stacks::stack_change_progress::action_invocation_status::Status as ActionStatus;
use stackwire_proto::terraform1::stacks::stack_change_progress::ephemeral_resource_status::Status as EphemeralStatus;
use stackwire_proto::terraform1::stacks::stack_change_progress::provisioner_status::Status as ProvisionerStatus;
use stackwire_proto::terraform1::stacks::stack_change_progress::resource_instance_status::Status as ResourceStatus;
use stackwire_proto::terraform1::stacks::stack_change_progress::{self as wire, Event, ResourceInstancePlannedChange};

use super::round::reason;
use super::{Action, Expansion, ObjectId, Operation, Round, Stage, Update, Verb, WaitReason};

impl Round {
    pub(super) fn progress<'e>(&mut self, event: &'e Event, now: Duration) -> Option<Update<'e>> {
        match event {
            Event::ComponentInstances(event) => self.component_instances(event),
            Event::StackInstances(event) => {
                self.expand(&event.stack_addr, Expansion::Instances(event.instance_addrs.clone()))
            }
            Event::ExpansionUnknown(event) => self.expand(&event.addr, Expansion::Unknown),
            Event::ComponentInstanceStatus(event) => self.component_status(event, now),
            Event::ComponentInstanceChanges(event) => self.component_totals(event),
            Event::ResourceInstanceStatus(event) => {
                let id = self.resource_id(event.addr.as_ref()?, &event.provider_addr);
                self.resource_status(id, event.status(), now)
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

    fn component_instances<'e>(&mut self, event: &'e wire::ComponentInstances) -> Option<Update<'e>> {
        for address in &event.instance_addrs {
            self.component_id(address);
        }
        self.expand(&event.component_addr, Expansion::Instances(event.instance_addrs.clone()))
    }

    fn component_status(&mut self, event: &wire::ComponentInstanceStatus, now: Duration) -> Option<Update<'static>> {
        let address = &event.addr.as_ref()?.component_instance_addr;
        // Terraform's only sign of an unknown `for_each` is this placeholder.
        if let Some(component) = address.strip_suffix("[*]") {
            self.expand(component, Expansion::Unknown);
        }
        let id = self.component_id(address);
        self.components[id.0].set_status(event.status(), now);
        Some(Update::Component(id))
    }

    fn component_totals(&mut self, event: &wire::ComponentInstanceChanges) -> Option<Update<'static>> {
        let id = self.component_id(&event.addr.as_ref()?.component_instance_addr);
        let component = &mut self.components[id.0];
        let totals = if self.stage == Stage::Plan { &mut component.planned } else { &mut component.applied };
        *totals = Some(event.into());
        None
    }

    fn ephemeral_status(&mut self, event: &wire::EphemeralResourceStatus, now: Duration) -> Option<Update<'static>> {
        let id = self.resource_id(event.addr.as_ref()?, &event.provider_addr);
        match event.status() {
            EphemeralStatus::Opening => self.begin(id, Verb::Open, now),
            EphemeralStatus::Renewing => self.begin(id, Verb::Renew, now),
            EphemeralStatus::Closing => self.begin(id, Verb::Close, now),
            status => self.end(id, status == EphemeralStatus::Errored, now),
        }
    }

    fn action_status(&mut self, event: &wire::ActionInvocationStatus, now: Duration) -> Option<Update<'static>> {
        let id = self.action_id(event.addr.as_ref()?, &event.provider_addr);
        match event.status() {
            ActionStatus::Running => self.begin(id, Verb::Invoke, now),
            ActionStatus::Completed => self.end(id, false, now),
            ActionStatus::Errored => self.end(id, true, now),
            ActionStatus::Invalid | ActionStatus::Pending => None,
        }
    }

    fn provisioner_status(&mut self, event: &wire::ProvisionerStatus) -> Option<Update<'static>> {
        let id = self.resource_id(event.addr.as_ref()?, "");
        if event.stage() == ProvisionerStatus::Provisioning {
            self.objects[id.0].wait_reason = Some(WaitReason::Provisioner(event.name.clone()));
            Some(Update::Continues(id))
        } else {
            self.objects[id.0].wait_reason = None;
            None
        }
    }

    fn still_working(&mut self, event: &wire::StillWorking) -> Option<Update<'static>> {
        let id = self.resource_id(event.addr.as_ref()?, &event.provider_addr);
        // A provider call is under way, so the object no longer waits for a limit.
        self.objects[id.0].wait_reason.take_if(|reason| matches!(reason, WaitReason::Limit(_)));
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

    /// An unknown `for_each` is also reported as an empty one, in either order, and again by the apply.
    fn expand<'e>(&mut self, address: &'e str, expansion: Expansion) -> Option<Update<'e>> {
        let known = self.expansions.get(address);
        if known == Some(&Expansion::Unknown) || known == Some(&expansion) {
            return None;
        }
        self.expansions.insert(address.to_owned(), expansion);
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

    fn resource_status(&mut self, id: ObjectId, status: ResourceStatus, now: Duration) -> Option<Update<'static>> {
        let object = &mut self.objects[id.0];
        if self.stage == Stage::Plan {
            let component = &mut self.components[object.component.0];
            component.steps = component.objects.len();
            let is_last = matches!(status, ResourceStatus::Planned | ResourceStatus::Applied | ResourceStatus::Errored);
            if is_last && !std::mem::replace(&mut object.counted_as_planned, true) {
                component.steps_done += 1;
            }
        }
        match status {
            ResourceStatus::Invalid | ResourceStatus::Pending => None,
            ResourceStatus::Refreshing => self.begin(id, Verb::Refresh, now),
            ResourceStatus::Planning => self.begin(id, Verb::Plan, now),
            ResourceStatus::Applying => self.begin(id, self[id].applying_verb(self.stage), now),
            ResourceStatus::Refreshed | ResourceStatus::Planned => self.end(id, false, now),
            ResourceStatus::Applied | ResourceStatus::Errored => {
                // Terraform ends the delete of a deposed object under the address of the current one.
                let ended = if object.running().is_some() { id } else { object.deposed_object.unwrap_or(id) };
                self.end(ended, status == ResourceStatus::Errored, now)
            }
        }
    }

    fn begin(&mut self, id: ObjectId, verb: Verb, now: Duration) -> Option<Update<'static>> {
        self.end(id, false, now);
        self.objects[id.0].operations.push(Operation { verb, began: now, ended: None, failed: false });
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
            self.begin(id, Verb::Wait, now);
        }
        self.objects[id.0].wait_reason = Some(wait_reason);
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
