//! Functions that change a value's type or its marks.

use super::call::AtArgument;
use super::{Call, Function, Outcome, Param};
use crate::convert::check_convertible;
use crate::types::Type;
use crate::value::{Marks, Value};

pub(super) fn table() -> Vec<Function> {
    let value = || [Param::any("value").allow_all()];
    let remark = |name, change: fn(&Value) -> Value| {
        Function::new(name, value(), Type::Dynamic, move |call| Ok(change(&call.args[0])))
    };
    vec![
        to("tostring", Type::String),
        to("tonumber", Type::Number),
        to("tobool", Type::Bool),
        to("tolist", Type::list(Type::Dynamic)),
        to("toset", Type::set(Type::Dynamic)),
        to("tomap", Type::map(Type::Dynamic)),
        remark("sensitive", |value| value.clone().with_marks(Marks::SENSITIVE)),
        remark("nonsensitive", |value| value.clone().without_marks(Marks::SENSITIVE)),
        remark("ephemeralasnull", Value::ephemeral_as_null),
        Function::new("issensitive", value(), Type::Bool, is_sensitive),
    ]
}

fn to(name: &'static str, wanted: Type) -> Function {
    Function::new(name, [Param::any("value").allow_all()], wanted, |call| {
        let value = &call.args[0];
        if value.is_known() {
            return call.as_result(0);
        }
        // As in Terraform, an unknown value loses its refinements.
        check_convertible(value.ty(), call.return_type).at_argument(0)?;
        Ok(call.unknown().with_marks(value.marks()))
    })
}

fn is_sensitive(call: &Call) -> Outcome {
    let value = &call.args[0];
    let sensitive = value.marks().is_sensitive();
    // An unknown may yet turn out to be sensitive.
    Ok(if sensitive || value.is_known() { Value::bool(sensitive) } else { call.unknown() })
}
