//! `templatefile` and `templatestring`, which leave the rendering itself to the evaluator.

use super::maps::require_mapping;
use super::{Call, CallError, Function, Outcome, Param, define, files};
use crate::convert::convert;
use crate::types::Type;

pub(super) fn table() -> Vec<Function> {
    let params = |first| [first, Param::any("vars")];
    vec![
        Function::new("templatefile", params(Param::string("path")), Type::Dynamic, |call| {
            render(call, call.str(0), &files::read_text(call)?)
        }),
        define("templatestring", params(Param::any("template")), Type::String, templatestring),
    ]
}

fn render(call: &Call, name: &str, source: &str) -> Outcome {
    require_mapping(call.args, 1)?;
    call.context.templates.render(name, source, &call.args[1]).map_err(CallError::new)
}

fn templatestring(call: &Call) -> Outcome {
    let source = call.args[0].as_str().ok_or_else(|| CallError::wrong_type(0, "a string", call.args[0].ty()))?;
    let result = render(call, "<template>", source)?;
    let text = convert(&result, &Type::String).ok().filter(|text| !text.is_null());
    text.ok_or_else(|| CallError::new("the result of the template must be a string").safe_to_show())
}
