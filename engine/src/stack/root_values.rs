//! The root stack's variables and outputs, between the caller, the plan and the state.

use std::sync::Arc;

use stackwire_config::Variable;
use stackwire_config::stack::{Output, Stack};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::value::Value;
use stackwire_hooks::Action;

use crate::values::assign;
use crate::{Inputs, Mode, PlanItem, PlannedOutput, PlannedVariable, State};

/// The value that the caller's inputs, or else its default, give a variable. Null counts as no input.
pub(super) fn from_inputs(variable: &Variable, inputs: &Inputs) -> Result<Value, Diagnostic> {
    let input = inputs.get(&variable.name).filter(|input| !input.value.is_null());
    let place = input.and_then(|input| input.span.as_ref()).unwrap_or(&variable.span);
    assign(variable, input.map(|input| input.value.clone())).map_err(|error| error.at(place))
}

fn action(before: Option<&Value>, after: &Value) -> Action {
    match before {
        None => Action::Create,
        Some(before) if before == after && after.is_wholly_known() => Action::NoOp,
        Some(_) => Action::Update,
    }
}

/// What plans and state keep of a variable's value. Of an ephemeral one that is only its type.
pub(super) fn kept(variable: &Variable, value: &Value) -> Value {
    if variable.ephemeral { Value::null(value.ty().clone()) } else { value.ephemeral_as_null() }
}

pub(super) fn plan_variable(variable: &Variable, value: &Value, state: &State) -> PlanItem {
    let before = state.variables.get(&variable.name).cloned();
    PlanItem::Variable(PlannedVariable {
        name: variable.name.clone(),
        // Nothing is kept to compare an ephemeral value with, so it always counts as changed.
        action: action(before.as_ref(), value),
        after: Some(kept(variable, value)),
        required_on_apply: variable.ephemeral && !value.is_null(),
        before,
    })
}

pub(super) fn plan_output(output: &Output, value: Value, mode: Mode, state: &State) -> Option<PlanItem> {
    let before = state.outputs.get(&output.name).cloned();
    let (action, after) = match mode {
        Mode::Destroy if before.is_none() => return None,
        Mode::Destroy => (Action::Delete, Value::null(output.constraint.ty.clone())),
        _ => (action(before.as_ref(), &value), value),
    };
    Some(PlanItem::Output(PlannedOutput { name: output.name.clone(), action, before, after: Some(after) }))
}

/// Deletes the variables and outputs that are no longer declared.
pub(super) fn plan_dropped(root: &Stack, state: &State) -> Vec<PlanItem> {
    let variable = |(name, value): (&Arc<str>, &Value)| {
        let name = name.clone();
        let before = Some(value.clone());
        PlanItem::Variable(PlannedVariable {
            name,
            action: Action::Delete,
            before,
            after: None,
            required_on_apply: false,
        })
    };
    let output = |(name, value): (&Arc<str>, &Value)| {
        PlanItem::Output(PlannedOutput {
            name: name.clone(),
            action: Action::Delete,
            before: Some(value.clone()),
            after: None,
        })
    };
    let variables = state.variables.iter().filter(|(name, _)| !root.variables.contains_key(*name)).map(variable);
    variables.chain(state.outputs.iter().filter(|(name, _)| !root.outputs.contains_key(*name)).map(output)).collect()
}

/// An ephemeral variable is given anew. Any other keeps its planned value, which may be repeated but not changed.
pub(super) fn at_apply(
    variable: &Variable,
    planned: Option<&PlannedVariable>,
    inputs: &Inputs,
) -> Result<Value, Diagnostic> {
    let name = &variable.name;
    let is_given = inputs.contains_key(&variable.name);
    match planned.and_then(|planned| planned.after.as_ref()) {
        _ if variable.ephemeral => from_inputs(variable, inputs),
        Some(planned) if !is_given || from_inputs(variable, inputs)?.unmark_deep().0 == planned.unmark_deep().0 => {
            Ok(planned.clone())
        }
        _ => {
            let detail = format!("`{name}` is not ephemeral, so it must have the value that was planned.");
            Err(Diagnostic::error("Variable differs from the plan", detail).at(&variable.span))
        }
    }
}
