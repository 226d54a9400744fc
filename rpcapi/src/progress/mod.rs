//! The one conversion from the engine's hook events to `StackChangeProgress`, for plan and apply alike.

mod expansions;

use std::time::Duration;

use stackwire_hooks::{self as hooks, ActionRef, ChangeCounts, ChangeOutcome, Import, ObjectRef, Wait};
use stackwire_proto::terraform1::stacks::stack_change_progress::{self as wire, Event};
use stackwire_proto::terraform1::stacks::{ResourceInstanceObjectInStackAddr, StackChangeProgress};

use crate::encoding::describe::{self, text};
use crate::encoding::parts;

/// The wire's number for the status of the same name.
macro_rules! status {
    ($status:expr, $ours:ident => $message:ident: $($case:ident),*) => {
        i32::from(match $status { $(hooks::$ours::$case => wire::$message::Status::$case),* })
    };
}

/// Fills in Stackwire's own fields of Terraform's events only if the client takes `extended` progress.
pub fn describe(event: hooks::Event<'_>, extended: bool) -> StackChangeProgress {
    let event = convert(event);
    StackChangeProgress { event: if extended { Some(event) } else { event.without_extensions() } }
}

fn convert(event: hooks::Event<'_>) -> Event {
    use hooks::Event as Hook;

    match event {
        Hook::ComponentInstances { component, instances } => Event::ComponentInstances(wire::ComponentInstances {
            component_addr: text(component),
            block_addr: component.block_addr(),
            instance_addrs: instances.iter().map(text).collect(),
        }),
        Hook::StackInstances { call, instances } => Event::StackInstances(wire::StackInstances {
            stack_addr: text(call),
            block_addr: expansions::call_block(call),
            instance_addrs: instances.iter().map(text).collect(),
        }),
        Hook::ExpansionUnknown { block, instances } => Event::ExpansionUnknown(expansions::unknown(block, instances)),
        Hook::RemovedInstance { addr } => Event::RemovedInstance(expansions::removed(addr)),
        Hook::StepDone { component, object, step, deposed_as, is_unfinished } => Event::StepDone(wire::StepDone {
            addr: describe::object(component, &object.instance, object.deposed),
            step: describe::step(step),
            deposed_key: deposed_as.as_ref().map(text).unwrap_or_default(),
            unfinished: is_unfinished,
        }),
        Hook::ResourceOutcome { component, object, outcome, done, left_tainted, left_deposed } => {
            Event::ResourceOutcome(wire::ResourceOutcome {
                addr: parts::object(component, object),
                outcome: Some(describe_outcome(outcome)),
                done: done.iter().copied().map(describe::step).collect(),
                left_tainted,
                left_deposed_key: left_deposed.as_ref().map(text).unwrap_or_default(),
            })
        }
        Hook::ActionOutcome { action, outcome } => Event::ActionOutcome(wire::ActionOutcome {
            addr: parts::invocation(action.component, action.instance),
            trigger: Some(trigger(action)),
            outcome: Some(describe_outcome(outcome)),
        }),
        Hook::ComponentOutcome { component, outcome } => Event::ComponentOutcome(wire::ComponentOutcome {
            addr: parts::component(component),
            outcome: Some(describe_outcome(outcome)),
        }),
        Hook::UndecidedObject { component, object } => {
            Event::UndecidedObject(wire::UndecidedObject { addr: parts::object(component, object) })
        }
        Hook::UnchangedObjects { component, count } => {
            Event::UnchangedObjects(wire::UnchangedObjects { addr: parts::component(component), count })
        }
        Hook::SharedObject { component, object, other_owner } => Event::SharedObject(wire::SharedObject {
            addr: parts::object(component, object),
            other_addr: other_owner.to_owned(),
        }),
        Hook::Settling { object, settle } => Event::Settling(wire::Settling {
            addr: addr(object),
            provider_addr: provider(object),
            settle_ms: milliseconds(settle),
        }),
        Hook::ComponentStatus { component, status } => Event::ComponentInstanceStatus(wire::ComponentInstanceStatus {
            addr: describe::component(component),
            status: status!(status, ComponentStatus => component_instance_status:
                Pending, Planning, Planned, Applying, Applied, Errored, Deferred),
        }),
        Hook::ComponentChanges { component, counts } => {
            Event::ComponentInstanceChanges(wire::ComponentInstanceChanges {
                addr: describe::component(component),
                ..roll_up(counts)
            })
        }
        Hook::ResourceStatus { object, status, step, waited_for } => {
            Event::ResourceInstanceStatus(wire::ResourceInstanceStatus {
                step: step.map_or(0, describe::step),
                waited_for: waited_for.map(wait),
                addr: addr(object),
                provider_addr: provider(object),
                status: status!(status, ResourceStatus => resource_instance_status:
                Refreshing, Refreshed, Planning, Planned, Applying, Applied, Errored),
            })
        }
        Hook::ResourcePlanned { object, action, moved_from, import, deferred } => {
            use wire::resource_instance_planned_change::{Imported, Moved};

            let change = wire::ResourceInstancePlannedChange {
                addr: addr(object),
                provider_addr: provider(object),
                actions: describe::actions(action),
                moved: moved_from.map(|from| Moved { prev_addr: describe::instance(object.component, from) }),
                imported: import.map(|import| Imported {
                    import_id: describe::import_id(import),
                    unknown: *import == Import::Unknown,
                }),
            };
            match deferred {
                None => Event::ResourceInstancePlannedChange(change),
                Some(reason) => {
                    Event::DeferredResourceInstancePlannedChange(wire::DeferredResourceInstancePlannedChange {
                        deferred: describe::deferred(reason),
                        change: Some(change),
                    })
                }
            }
        }
        Hook::ProvisionerStatus { object, name, status } => Event::ProvisionerStatus(wire::ProvisionerStatus {
            addr: addr(object),
            name: name.to_owned(),
            status: None,
            stage: status!(status, ProvisionerStatus => provisioner_status: Provisioning, Provisioned, Errored),
        }),
        Hook::ProvisionerOutput { object, name, line } => Event::ProvisionerOutput(wire::ProvisionerOutput {
            addr: addr(object),
            name: name.to_owned(),
            output: line.to_owned(),
        }),
        Hook::ActionPlanned { action } => Event::ActionInvocationPlanned(wire::ActionInvocationPlanned {
            addr: describe::invocation(action.component, action.instance),
            provider_addr: action.provider.to_string(),
            action_trigger: Some(wire::action_invocation_planned::ActionTrigger::ResourceActionTrigger(trigger(
                action,
            ))),
        }),
        Hook::ActionStatus { action, status, waited_for } => {
            Event::ActionInvocationStatus(wire::ActionInvocationStatus {
                waited_for: waited_for.map(wait),
                addr: describe::invocation(action.component, action.instance),
                provider_addr: action.provider.to_string(),
                action_trigger: Some(wire::action_invocation_status::ActionTrigger::ResourceActionTrigger(trigger(
                    action,
                ))),
                status: status!(status, ActionStatus => action_invocation_status: Pending, Running, Completed, Errored),
            })
        }
        Hook::ActionProgress { action, message } => Event::ActionInvocationProgress(wire::ActionInvocationProgress {
            addr: describe::invocation(action.component, action.instance),
            provider_addr: action.provider.to_string(),
            action_trigger: Some(wire::action_invocation_progress::ActionTrigger::ResourceActionTrigger(trigger(
                action,
            ))),
            message: message.to_owned(),
        }),
        Hook::StillWorking { object, call, elapsed } => Event::StillWorking(wire::StillWorking {
            addr: addr(object),
            provider_addr: provider(object),
            elapsed_ms: milliseconds(elapsed),
            call: call.as_str().to_owned(),
        }),
        Hook::Retrying { object, attempt, attempts, delay, error } => Event::Retrying(wire::Retrying {
            addr: addr(object),
            provider_addr: provider(object),
            attempt,
            attempts,
            delay_ms: milliseconds(delay),
            error: error.to_owned(),
        }),
        Hook::WaitingForLimit { object, pattern, key, max } => Event::WaitingForLimit(wire::WaitingForLimit {
            addr: addr(object),
            provider_addr: provider(object),
            pattern: pattern.to_owned(),
            key: key.unwrap_or_default().to_owned(),
            max: max.try_into().unwrap_or(u32::MAX),
        }),
        Hook::Ephemeral { object, status, waited_for } => {
            Event::EphemeralResourceStatus(wire::EphemeralResourceStatus {
                waited_for: waited_for.map(wait),
                addr: addr(object),
                provider_addr: provider(object),
                status: status!(status, EphemeralStatus => ephemeral_resource_status:
                Opening, Open, Renewing, Renewed, Closing, Closed, Errored),
            })
        }
    }
}

fn addr(object: ObjectRef<'_>) -> Option<ResourceInstanceObjectInStackAddr> {
    describe::object(object.component, object.instance, object.deposed)
}

fn provider(object: ObjectRef<'_>) -> String {
    object.provider.as_str().to_owned()
}

fn trigger(action: ActionRef<'_>) -> wire::ResourceActionTrigger {
    wire::ResourceActionTrigger {
        triggering_resource_address: describe::instance(action.component, &action.trigger.resource),
        trigger_event: describe::trigger_event(action.trigger.event),
        action_trigger_block_index: action.trigger.block_index as i64,
        actions_list_index: action.trigger.list_index as i64,
        deposed_key: action.trigger.deposed.map(|key| key.to_string()).unwrap_or_default(),
    }
}

fn wait(wait: &Wait) -> Box<wire::Wait> {
    let kind = match wait.kind {
        hooks::WaitKind::Dependency => wire::wait::Kind::Dependency,
        hooks::WaitKind::Parallelism => wire::wait::Kind::Parallelism,
        hooks::WaitKind::Limit => wire::wait::Kind::Limit,
    };
    Box::new(wire::Wait { addr: parts::address(&wait.addr).map(|addr| *addr), kind: kind.into() })
}

fn describe_outcome(outcome: &ChangeOutcome) -> wire::Outcome {
    use wire::outcome::Kind;

    let of_kind = |kind: Kind| wire::Outcome { kind: kind.into(), ..Default::default() };
    match outcome {
        ChangeOutcome::Planned => of_kind(Kind::Planned),
        ChangeOutcome::Applied => of_kind(Kind::Applied),
        ChangeOutcome::Failed => of_kind(Kind::Failed),
        ChangeOutcome::Skipped(blocker) => {
            wire::Outcome { blocked_by: parts::address(blocker), ..of_kind(Kind::Skipped) }
        }
        ChangeOutcome::Cancelled => of_kind(Kind::Cancelled),
        ChangeOutcome::Deferred(reason) => {
            wire::Outcome { reason: describe::deferred(*reason).unwrap_or_default().reason, ..of_kind(Kind::Deferred) }
        }
        ChangeOutcome::Unknown => of_kind(Kind::Unknown),
        ChangeOutcome::LeftOut => of_kind(Kind::LeftOut),
    }
}

fn roll_up(counts: ChangeCounts) -> wire::ComponentInstanceChanges {
    let count = |count: u32| count.try_into().unwrap_or(i32::MAX);
    wire::ComponentInstanceChanges {
        addr: None,
        total: count(counts.total()),
        add: count(counts.add),
        change: count(counts.change),
        import: count(counts.import),
        remove: count(counts.remove),
        defer: count(counts.defer),
        r#move: count(counts.moved),
        forget: count(counts.forget),
        action_invocation: count(counts.action_invocation),
        drift: count(counts.drift),
        unchanged: count(counts.unchanged),
        unread: count(counts.unread),
    }
}

fn milliseconds(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
