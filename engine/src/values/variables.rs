//! How a value given to a variable becomes the variable's value.

use stackwire_config::Variable;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::value::{Marks, Value};

/// Applies the default, the type and the marks of the declaration. An error has no source location yet.
pub(crate) fn assign(variable: &Variable, given: Option<Value>) -> Result<Value, Diagnostic> {
    let name = &variable.name;
    let invalid = |detail: String| Diagnostic::error("Invalid value for variable", detail);
    let value = match (given, &variable.default) {
        (Some(given), _) if given.deep_marks().is_ephemeral() && !variable.ephemeral => {
            return Err(invalid(format!(
                "The value for `{name}` is ephemeral, so it must declare `ephemeral = true`."
            )));
        }
        (Some(given), _) if variable.nullable || !given.is_null() => {
            let is_secret = variable.sensitive || variable.ephemeral || !given.deep_marks().is_empty();
            variable.constraint.convert(&given).map_err(|error| match is_secret {
                true => invalid(format!("The value for `{name}` does not fit its type, {}.", variable.constraint.ty)),
                false => invalid(format!("The value for `{name}` does not fit its type: {error}.")),
            })?
        }
        (_, Some(default)) => default.clone(),
        (Some(_), None) => return Err(invalid(format!("`{name}` has no default, and cannot be null."))),
        (None, None) => {
            let detail = format!("`{name}` has no default, so it must be given a value.");
            return Err(Diagnostic::error("No value for required variable", detail));
        }
    };
    Ok(value.with_marks(declared_marks(variable.sensitive, variable.ephemeral)))
}

/// What stands for any value of the variable.
pub(crate) fn unknown_for(variable: &Variable) -> Value {
    Value::unknown(variable.constraint.ty.clone()).with_marks(declared_marks(variable.sensitive, variable.ephemeral))
}

pub(crate) fn declared_marks(sensitive: bool, ephemeral: bool) -> Marks {
    let marks = [(sensitive, Marks::SENSITIVE), (ephemeral, Marks::EPHEMERAL)];
    marks.into_iter().filter(|(declared, _)| *declared).map(|(_, mark)| mark).collect()
}

/// Turns the `inputs` of a component or an embedded stack into a lookup by variable name.
pub(crate) fn split_inputs(inputs: Value) -> Result<impl Fn(&str) -> Option<Value>, Diagnostic> {
    if inputs.is_null() || !(inputs.ty().is_mapping() || inputs.ty().is_dynamic()) {
        let found = if inputs.is_null() { "null".to_owned() } else { inputs.ty().to_string() };
        let detail = format!("`inputs` must be an object with an attribute for each variable, not {found}.");
        return Err(Diagnostic::error("Invalid inputs", detail));
    }
    Ok(move |name: &str| {
        let value = match inputs.ty().as_object() {
            _ if inputs.is_known() => inputs.get(name).cloned(),
            Some(object) => object.get(name).cloned().map(Value::unknown),
            None => Some(Value::DYNAMIC),
        };
        value.map(|value| value.with_marks(inputs.marks()))
    })
}
