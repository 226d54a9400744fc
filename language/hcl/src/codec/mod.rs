//! Values as bytes: MessagePack for providers and plans, JSON for stored state.
//!
//! Both formats leave out what a type constraint says, and carry the type along wherever it says "any".
//!
//! Invariant: the bytes are the ones that Terraform writes.
//! Invariant: marks have no encoding, so a marked value is refused: they must be removed on purpose.
//! Invariant: decoding checks depth and length before it spends memory.

pub mod json;
pub mod msgpack;

use crate::convert::convert;
use crate::limits;
use crate::types::{Keys, Type, sort_entries};
use crate::value::{Marks, PathError, Step, Value, check_uniform};

/// The value to encode, made to conform to `ty`.
fn prepare(value: &Value, ty: &Type) -> Result<Value, PathError> {
    limits::check_depth(value.ty().depth())?;
    if let Some(path) = value.marked_paths(Marks::ALL).into_iter().next() {
        return Err(PathError::at(path, "a sensitive or ephemeral value cannot be encoded"));
    }
    convert(value, ty)
}

/// From this length on, a copy of a string or of an encoding is worth avoiding.
const LONG_BYTES: usize = 1 << 20;

/// How much to reserve for an encoding. A long one gets room to spare, since growing would copy it.
fn room_for(value: &Value, bytes_per_element: usize) -> usize {
    let bytes = value.total_bytes() + bytes_per_element * value.total_elements() + 16;
    if bytes < LONG_BYTES { bytes } else { bytes + bytes / 4 }
}

/// The constraint on the element at a position of a container that conforms to `ty`.
fn element_constraint(ty: &Type, position: usize) -> &Type {
    ty.child(position).unwrap_or(&Type::Dynamic)
}

/// The constraint on the next element of a list, set or tuple that is being decoded.
fn next_element_type(ty: &Type, position: usize) -> Result<&Type, PathError> {
    ty.child(position).ok_or_else(|| PathError::new(format!("a tuple of length {position} is required")))
}

/// Where an attribute that is being decoded belongs. Writers sort them, so `expected` is nearly always right.
fn attribute_position(ty: &Type, name: &str, expected: usize) -> Result<usize, PathError> {
    let object = ty.as_object();
    let is_expected = object.and_then(|object| object.names().get(expected)).is_some_and(|next| **next == *name);
    let position = if is_expected { Some(expected) } else { object.and_then(|object| object.position(name)) };
    position.ok_or_else(|| PathError::new("no such attribute is expected").inside(Step::attribute(name)))
}

fn decoded_map(ty: &Type, entries: Vec<(std::sync::Arc<str>, Value)>) -> Result<Value, PathError> {
    let (keys, items): (Keys, _) = sort_entries(entries);
    check_uniform(&items)?;
    Ok(Value::assemble(ty, Some(keys), items))
}

fn mismatch(ty: &Type) -> PathError {
    PathError::new(format!("{} required", ty.constraint_name()))
}
