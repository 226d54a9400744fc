//! The one conversion from the engine's hook events to `StackChangeProgress`, for plan and apply alike.

use std::time::Duration;

use stackwire_hooks::{self as hooks, ActionRef, Block, ChangeCounts, Import, ObjectRef};
use stackwire_proto::terraform1::stacks::stack_change_progress::{self as wire, Event};
use stackwire_proto::terraform1::stacks::{ResourceInstanceObjectInStackAddr, StackChangeProgress};

use crate::encoding::describe::{self, text};

/// The wire's number for the status of the same name.
macro_rules! status {
    ($status:expr, $ours:ident => $message:ident: $($case:ident),*) => {
        i32::from(match $status { $(hooks::$ours::$case => wire::$message::Status::$case),* })
    };
}

/// Gives nothing for an event that only Stackwire has, unless the client takes `extended` progress.
pub fn describe(event: hooks::Event<'_>, extended: bool) -> Option<StackChangeProgress> {
    let event = convert(event);
    if event.is_extension() && !extended {
        return None;
    }
    Some(StackChangeProgress { event: Some(event) })
}

fn convert(event: hooks::Event<'_>) -> Event {
    use hooks::Event as Hook;

    match event {
        Hook::ComponentInstances { component, instances } => Event::ComponentInstances(wire::ComponentInstances {
            component_addr: text(component),
            instance_addrs: instances.iter().map(text).collect(),
        }),
        Hook::StackInstances { call, instances } => Event::StackInstances(wire::StackInstances {
            stack_addr: text(call),
            instance_addrs: instances.iter().map(text).collect(),
        }),
        Hook::ExpansionUnknown { block } => Event::ExpansionUnknown(wire::ExpansionUnknown {
            addr: match block {
                Block::Component(component) => text(component),
                Block::Stack(call) => text(call),
            },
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
        Hook::ResourceStatus { object, status } => Event::ResourceInstanceStatus(wire::ResourceInstanceStatus {
            addr: addr(object),
            provider_addr: provider(object),
            status: status!(status, ResourceStatus => resource_instance_status:
                Refreshing, Refreshed, Planning, Planned, Applying, Applied, Errored),
        }),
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
        Hook::ActionStatus { action, status } => Event::ActionInvocationStatus(wire::ActionInvocationStatus {
            addr: describe::invocation(action.component, action.instance),
            provider_addr: action.provider.to_string(),
            action_trigger: Some(wire::action_invocation_status::ActionTrigger::ResourceActionTrigger(trigger(action))),
            status: status!(status, ActionStatus => action_invocation_status: Pending, Running, Completed, Errored),
        }),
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
        Hook::Ephemeral { object, status } => Event::EphemeralResourceStatus(wire::EphemeralResourceStatus {
            addr: addr(object),
            provider_addr: provider(object),
            status: status!(status, EphemeralStatus => ephemeral_resource_status:
                Opening, Open, Renewing, Renewed, Closing, Closed, Errored),
        }),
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
    }
}

fn milliseconds(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
