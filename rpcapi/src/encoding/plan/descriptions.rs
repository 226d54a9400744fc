//! What a client is shown of each item of a plan.

use stackwire_addrs::InstanceKey;
use stackwire_engine::{ActionReason, PlanItem, PlannedAction, PlannedComponent, PlannedObject};
use stackwire_hcl::value::{PathError, Value};
use stackwire_hooks::{Action, Import};
use stackwire_proto::terraform1::stacks::DynamicValueChange;
use stackwire_proto::terraform1::stacks::planned_change::action_invocation_instance::ActionTrigger;
use stackwire_proto::terraform1::stacks::planned_change::change_description::Description;
use stackwire_proto::terraform1::stacks::planned_change::resource_instance::{Imported, Index, Moved};
use stackwire_proto::terraform1::stacks::planned_change::{self as wire};

use crate::encoding::describe::{self, text};
use crate::encoding::parts;
use crate::encoding::values::{self, Encoded};

/// The values of a root variable or output, with null for one that is absent.
pub fn root_values(before: Option<&Value>, after: Option<&Value>) -> Result<Option<DynamicValueChange>, PathError> {
    let encode = |value: Option<&Value>| Encoded::dynamic(value.unwrap_or(&Value::NULL));
    Ok(value_change(&encode(before)?, &encode(after)?))
}

fn value_change(before: &Encoded, after: &Encoded) -> Option<DynamicValueChange> {
    Some(DynamicValueChange { old: Some(before.described()), new: Some(after.described()) })
}

pub fn component(component: &PlannedComponent) -> Result<Description, PathError> {
    Ok(Description::ComponentInstancePlanned(wire::ComponentInstance {
        addr: describe::component(&component.addr),
        actions: describe::actions(component.action),
        plan_complete: component.complete,
        output_values: values::encode_all(&component.outputs, Encoded::described)?,
    }))
}

/// An object with no change of its own is described as left alone.
pub fn object(
    object: &PlannedObject,
    before: &Encoded,
    after: &Encoded,
    previous_run_value: Option<Encoded>,
) -> Result<Description, PathError> {
    let instance = &object.addr.instance;
    let change = object.change.as_ref();
    let described = wire::ResourceInstance {
        addr: describe::object(&object.component, instance, object.addr.deposed),
        actions: describe::actions(change.map_or(Action::NoOp, |change| change.action)),
        values: value_change(before, after),
        moved: object
            .previous_address()
            .map(|(component, from)| Moved { prev_addr: describe::instance(component, from) }),
        imported: change.and_then(|change| change.import.as_ref()).map(|import| Imported {
            import_id: describe::import_id(import),
            unknown: *import == Import::Unknown,
            generated_config: String::new(),
        }),
        resource_mode: describe::mode(instance.resource.mode),
        resource_type: instance.resource.type_name.as_ref().to_owned(),
        provider_addr: object.provider.as_str().to_owned(),
        notable_change_outside: previous_run_value.is_some(),
        previous_run_value: previous_run_value.as_ref().map(Encoded::described),
        replace_paths: change.iter().flat_map(|change| &change.replace_paths).map(values::describe_path).collect(),
        resource_name: instance.resource.name.as_ref().to_owned(),
        index: index(&instance.key)?,
        module_addr: instance.module.to_string(),
        action_reason: ["ResourceInstance", reason_name(change.and_then(|change| change.reason))].concat(),
        steps: Vec::new(),
    };
    Ok(match change.and_then(|change| change.deferred) {
        None => Description::ResourceInstancePlanned(described),
        Some(reason) => Description::ResourceInstanceDeferred(wire::ResourceInstanceDeferred {
            resource_instance: Some(described),
            deferred: describe::deferred(reason),
        }),
    })
}

/// Adds Stackwire's own fields to the description of an item.
pub fn extend(description: &mut Description, item: &PlanItem) {
    match (description, item) {
        (Description::ComponentInstancePlanned(described), PlanItem::Component(it)) => {
            described.addr = parts::component(&it.addr);
            // Terraform also plans to remove an instance that does not exist.
            if matches!(it.action, Action::Delete | Action::Forget) && (it.is_partial || it.prior.is_none()) {
                described.actions = describe::actions(if it.prior.is_none() { Action::NoOp } else { Action::Update });
            }
        }
        (
            Description::ResourceInstancePlanned(described)
            | Description::ResourceInstanceDeferred(wire::ResourceInstanceDeferred {
                resource_instance: Some(described),
                ..
            }),
            PlanItem::Object(it),
        ) => {
            described.addr = parts::object(&it.component, &it.addr);
            described.steps = it.steps().map(describe::step).collect();
        }
        (
            Description::ActionInvocationPlanned(described)
            | Description::ActionInvocationDeferred(wire::ActionInvocationDeferred {
                action_invocation: Some(described),
                ..
            }),
            PlanItem::Action(it),
        ) => described.addr = parts::invocation(&it.component, &it.addr),
        _ => {}
    }
}

fn reason_name(reason: Option<ActionReason>) -> &'static str {
    let Some(reason) = reason else { return "ChangeNoReason" };
    match reason {
        ActionReason::ReplaceBecauseTainted => "ReplaceBecauseTainted",
        ActionReason::ReplaceByTriggers => "ReplaceByTriggers",
        ActionReason::ReplaceByRequest => "ReplaceByRequest",
        ActionReason::ReplaceBecauseCannotUpdate => "ReplaceBecauseCannotUpdate",
        ActionReason::DeleteBecauseNoResourceConfig => "DeleteBecauseNoResourceConfig",
        ActionReason::DeleteBecauseWrongRepetition => "DeleteBecauseWrongRepetition",
        ActionReason::DeleteBecauseCountIndex => "DeleteBecauseCountIndex",
        ActionReason::DeleteBecauseEachKey => "DeleteBecauseEachKey",
        ActionReason::DeleteBecauseNoModule => "DeleteBecauseNoModule",
        ActionReason::DeleteBecauseNoMoveTarget => "DeleteBecauseNoMoveTarget",
        ActionReason::ReadBecauseConfigUnknown => "ReadBecauseConfigUnknown",
        ActionReason::ReadBecauseDependencyPending => "ReadBecauseDependencyPending",
        ActionReason::ReadBecauseCheckNested => "ReadBecauseCheckNested",
    }
}

fn index(key: &InstanceKey) -> Result<Option<Index>, PathError> {
    let value = match key {
        InstanceKey::None => return Ok(None),
        InstanceKey::Wildcard => return Ok(Some(Index { value: None, unknown: true })),
        InstanceKey::Int(index) => Value::int(*index),
        InstanceKey::Str(key) => Value::string(key.clone()),
    };
    Ok(Some(Index { value: Some(Encoded::dynamic(&value)?.described()), unknown: false }))
}

pub fn action(action: &PlannedAction, config: &Encoded) -> Description {
    let described = wire::ActionInvocationInstance {
        addr: describe::invocation(&action.component, &action.addr),
        provider_addr: text(&action.provider),
        action_type: text(&action.addr.action.type_name),
        config_value: Some(config.described()),
        action_trigger: Some(ActionTrigger::ResourceActionTrigger(wire::ResourceActionTrigger {
            triggering_resource_address: describe::instance(&action.component, &action.trigger.resource),
            trigger_event: describe::trigger_event(action.trigger.event),
            action_trigger_block_index: action.trigger.block_index as i64,
            actions_list_index: action.trigger.list_index as i64,
            deposed_key: action.trigger.deposed.map(|key| key.to_string()).unwrap_or_default(),
        })),
    };
    match action.deferred {
        None => Description::ActionInvocationPlanned(described),
        Some(reason) => Description::ActionInvocationDeferred(wire::ActionInvocationDeferred {
            deferred: describe::deferred(reason),
            action_invocation: Some(described),
        }),
    }
}
