//! `yamlencode` and `yamldecode`.

mod decode;
mod encode;
mod flow_tags;
mod scalars;

use super::{Function, Param};
use crate::types::Type;
use crate::value::Value;

pub(super) fn table() -> Vec<Function> {
    let value = Param::any("value").allow_null().allow_untyped().wholly_known();
    vec![
        Function::new("yamlencode", [value], Type::String, |call| encode::encode(&call.args[0]).map(Value::from)),
        Function::new("yamldecode", [Param::string("src")], Type::Dynamic, |call| {
            decode::decode(call.str(0)).map_err(|error| error.about(0))
        }),
    ]
}

fn is_break(character: char) -> bool {
    matches!(character, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}
