//! The rules about a resource's objects that follow from its schema alone.
//!
//! Invariant: no I/O, and no panic on a value that does not fit the schema.
//! Invariant: values come without marks, unless a function says otherwise.

mod coerce;
mod compatible;
mod ignore;
mod normalize;
mod pairing;
mod paths;
mod plan_check;
mod proposed;
mod replace;
mod report;
mod traversal;

pub use coerce::coerce;
pub use compatible::check_compatible;
pub use ignore::{ignore_all_changes, ignore_changes};
pub use normalize::{normalize_blocks, null_write_only};
pub use paths::{check_write_only_is_null, mark_sensitive, sensitive_paths, write_only_paths};
pub use plan_check::{check_plan, check_shape};
pub use proposed::{planned_unread, proposed_new};
pub use replace::replacing_paths;
use stackwire_hcl::value::Value;
pub use traversal::{check_ignored_path, check_traversal};

static NULL: Value = Value::NULL;

/// The element of an object or list at a position. A null has only nulls in it.
fn element(container: &Value, position: usize) -> &Value {
    container.element(position).unwrap_or(&NULL)
}

/// The element of `other` that has the same index or key as the element of `container` at a position.
fn counterpart<'a>(container: &Value, position: usize, other: &'a Value) -> Option<&'a Value> {
    match container.keys().get(position) {
        Some(key) => other.get(key),
        None => other.element(position),
    }
}

/// Equality that overlooks what is known about unknowns, which providers need not hand back.
fn equal_ignoring_refinements(a: &Value, b: &Value) -> bool {
    fn unrefined(value: &Value) -> Value {
        match value {
            _ if value.is_wholly_known() => value.clone(),
            _ if value.is_known() => value.map_elements(unrefined),
            _ => Value::unknown(value.ty().clone()),
        }
    }
    a == b || (!a.is_wholly_known() && !b.is_wholly_known() && unrefined(a) == unrefined(b))
}
