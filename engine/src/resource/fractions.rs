//! Two fractions that print alike are equal, but a provider's float and a stored decimal give different results in
//! arithmetic and on the wire. Terraform plans with the first and applies with the second, and so does this.

use stackwire_hcl::codec::json;
use stackwire_hcl::value::{Marks, Value};

use crate::Object;

pub(super) fn has_fraction(value: &Value) -> bool {
    let mut found = false;
    value.walk(|_, part| {
        found |= part.as_number().is_some_and(|number| !number.is_integer());
        !found
    });
    found
}

impl Object {
    /// Makes each fraction the decimal that the state would hold.
    pub(crate) fn read_fractions_as_decimals(&mut self) {
        if !has_fraction(&self.value) {
            return;
        }
        let stored = json::encode(&self.value.unmark_deep().0, &self.ty);
        if let Ok(read) = stored.and_then(|stored| json::decode(&stored, &self.ty)) {
            self.value = read.mark_paths(&self.value.marked_paths(Marks::SENSITIVE), Marks::SENSITIVE);
        }
    }
}
