//! Makes an object fit a schema.

use stackwire_hcl::convert::convert;
use stackwire_hcl::value::{PathError, Step, Value};

use crate::schema::{Block, Field, Nested, Nesting};

/// Converts an object or a map to a block's type, filling in what may be left out. Marks are kept.
pub fn coerce(block: &Block, value: &Value) -> Result<Value, PathError> {
    if !value.is_known() || value.is_null() {
        let like = if value.is_null() { Value::null } else { Value::unknown };
        return Ok(like(block.implied_type().clone()).with_marks(value.marks()));
    }
    if !value.ty().is_mapping() {
        return Err(PathError::new("an object is required"));
    }
    if let Some(name) = value.keys().iter().find(|name| block.field(name).is_none()) {
        return Err(PathError::new(format!("attribute {name:?} is not expected")));
    }
    let parts = block.fields().map(|(name, field)| {
        let coerced = match (field, value.get(name)) {
            (Field::Attribute(attribute), None) if attribute.required => {
                return Err(PathError::new(format!("attribute {name:?} is required")));
            }
            (_, None) => Ok(field.empty_value()),
            (Field::Attribute(attribute), Some(part)) => convert(part, &attribute.ty),
            (Field::Block(nested), Some(part)) if part.is_known() => coerce_blocks(nested, part),
            (Field::Block(_), Some(part)) => Ok(Value::unknown(field.implied_type()).with_marks(part.marks())),
        };
        coerced.map_err(|error| error.inside(Step::Attribute(name.clone())))
    });
    Ok(block.object(parts.collect::<Result<Vec<_>, _>>()?).with_marks(value.marks()))
}

fn coerce_blocks(nested: &Nested, value: &Value) -> Result<Value, PathError> {
    match nested.nesting {
        _ if value.is_null() => return Ok(nested.empty_value()),
        Nesting::Single | Nesting::Group => return coerce(&nested.block, value),
        Nesting::Map if !value.ty().is_mapping() => return Err(PathError::new("a map is required")),
        Nesting::List | Nesting::Set if !value.ty().is_sequence() => return Err(PathError::new("a list is required")),
        _ => {}
    }
    let members =
        value.elements().iter().enumerate().map(|(position, member)| {
            coerce(&nested.block, member).map_err(|error| error.inside(value.step_to(position)))
        });
    Ok(nested.collect(value.keys(), members.collect::<Result<_, _>>()?)?.with_marks(value.marks()))
}
