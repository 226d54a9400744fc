//! Rewrites of an object that its schema calls for.

use stackwire_hcl::value::Value;

use crate::schema::{Attribute, Block, Field};

/// Replaces the nulls by which legacy SDK providers say "no blocks" with empty collections, as a configuration has
/// them.
pub fn normalize_blocks(block: &Block, value: &Value) -> Value {
    if !block.holds().blocks {
        return value.clone();
    }
    map_fields(block, value, |field, part| match field {
        Field::Attribute(_) => part.clone(),
        Field::Block(nested) if part.is_null() => nested.empty_value(),
        Field::Block(nested) => nested.map_objects(part, |object| normalize_blocks(&nested.block, object)),
    })
}

/// Sets every write-only attribute to null. The value may have marks; those of the nulled parts go with them.
pub fn null_write_only(block: &Block, value: &Value) -> Value {
    if !block.holds().write_only {
        return value.clone();
    }
    null_attributes(block, value, |attribute| attribute.write_only)
}

pub(super) fn null_attributes(block: &Block, value: &Value, chosen: fn(&Attribute) -> bool) -> Value {
    map_fields(block, value, |field, part| match field.nested() {
        _ if field.as_attribute().is_some_and(chosen) => field.empty_value(),
        Some(nested) => nested.map_objects(part, |object| null_attributes(&nested.block, object, chosen)),
        None => part.clone(),
    })
}

/// An object with each field's value replaced. If none changes, the result shares the original.
fn map_fields(block: &Block, object: &Value, replace: impl Fn(&Field, &Value) -> Value) -> Value {
    let parts: Vec<Value> = block.fields().zip(object.elements()).map(|((_, field), it)| replace(field, it)).collect();
    if parts == object.elements() { object.clone() } else { block.object(parts).with_marks(object.marks()) }
}
