//! The rules of evaluation that stacks and modules share.

mod conditions;
mod evaluate;
mod expansion;
mod variables;

pub(crate) use conditions::{Rules, check_conditions};
pub(crate) use evaluate::Names;
pub(crate) use expansion::{Each, Expansion, expand, expand_for_each, instance_key};
pub(crate) use variables::{assign, declared_marks, split_inputs, unknown_for};
