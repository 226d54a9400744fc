//! Finds the values in a change. A series is the successive values of one thing, such as its old and its new one.

use crate::terraform1::stacks::{DynamicValue, DynamicValueChange, applied_change, planned_change};
use crate::v1::StoredChange;

/// Is given each series. The functions here say whether it said `true` of any.
pub type Visit<'a> = &'a mut dyn FnMut(Vec<&mut DynamicValue>) -> bool;

pub fn of_planned(change: &mut planned_change::ChangeDescription, visit: Visit) -> bool {
    use planned_change::change_description::Description;
    match &mut change.description {
        Some(Description::ComponentInstancePlanned(component)) => each(component.output_values.values_mut(), visit),
        Some(Description::ResourceInstancePlanned(resource)) => of_resource(resource, visit),
        Some(Description::ResourceInstanceDeferred(deferred)) => {
            deferred.resource_instance.as_mut().is_some_and(|resource| of_resource(resource, visit))
        }
        Some(Description::OutputValuePlanned(output)) => visit(sides(&mut output.values).collect()),
        Some(Description::InputVariablePlanned(input)) => visit(sides(&mut input.values).collect()),
        Some(Description::ActionInvocationPlanned(action)) => each(&mut action.config_value, visit),
        Some(Description::ActionInvocationDeferred(deferred)) => {
            each(deferred.action_invocation.iter_mut().flat_map(|action| &mut action.config_value), visit)
        }
        Some(Description::PlanApplyable(_)) | None => false,
    }
}

pub fn of_applied(change: &mut applied_change::ChangeDescription, visit: Visit) -> bool {
    use applied_change::change_description::Description;
    match &mut change.description {
        Some(Description::ResourceInstance(resource)) => each(&mut resource.new_value, visit),
        Some(Description::OutputValue(output)) => each(&mut output.new_value, visit),
        Some(Description::InputVariable(input)) => each(&mut input.new_value, visit),
        Some(Description::ComponentInstance(component)) => each(component.output_values.values_mut(), visit),
        Some(Description::Deleted(_) | Description::Moved(_)) | None => false,
    }
}

pub fn of_stored(change: &mut StoredChange, visit: Visit) -> bool {
    visit(sides(&mut change.values).collect())
}

fn each<'a>(values: impl IntoIterator<Item = &'a mut DynamicValue>, visit: Visit) -> bool {
    values.into_iter().fold(false, |any, value| visit(vec![value]) | any)
}

pub fn of_resource(resource: &mut planned_change::ResourceInstance, visit: Visit) -> bool {
    visit(resource.previous_run_value.iter_mut().chain(sides(&mut resource.values)).collect())
}

fn sides(change: &mut Option<DynamicValueChange>) -> impl Iterator<Item = &mut DynamicValue> {
    change.iter_mut().flat_map(|change| change.old.iter_mut().chain(&mut change.new))
}
