//! Converts values to other types, and finds the one type that several can become.
//!
//! Invariant: conversion keeps every mark and every refinement that still applies.
//! Invariant: a value that already satisfies the constraint is returned as it is, without being walked.

mod check;
mod defaults;
mod unify;
mod values;

pub use check::check_convertible;
pub use defaults::Defaults;
pub use unify::unify;

use crate::types::Type;
use crate::value::{PathError, Value};

/// Converts a value to a type constraint, in which [`Type::Dynamic`] stands for whatever type fits.
pub fn convert(value: &Value, wanted: &Type) -> Result<Value, PathError> {
    if value.ty().conforms_to(wanted) {
        return Ok(value.clone());
    }
    check_convertible(value.ty(), wanted).map_err(|error| values::hide_marked_path(error, value))?;
    values::convert_checked(value, wanted)
}

/// Converts values to the one type that they can all become.
pub(crate) fn unify_values(values: Vec<Value>) -> Result<Vec<Value>, PathError> {
    if values.windows(2).all(|pair| pair[0].ty() == pair[1].ty()) {
        return Ok(values);
    }
    let ty = unify(values.iter().map(Value::ty)).ok_or_else(check::no_common_type)?;
    values.iter().map(|value| convert(value, &ty)).collect()
}
