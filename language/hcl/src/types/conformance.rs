//! Whether a type satisfies a constraint as it stands, with no conversion.

use super::Type;
use crate::value::{PathError, Step};

impl Type {
    /// Whether this type equals `constraint`, but for the places where that says [`Type::Dynamic`].
    pub fn conforms_to(&self, constraint: &Type) -> bool {
        constraint.is_dynamic()
            || self == constraint
            || (self.has_shape_of(constraint)
                && self.children().iter().zip(constraint.children()).all(|(given, wanted)| given.conforms_to(wanted)))
    }

    /// As [`conforms_to`](Self::conforms_to), but says where and how the first mismatch is.
    pub fn check_conforms_to(&self, constraint: &Type) -> Result<(), PathError> {
        if self.conforms_to(constraint) {
            return Ok(());
        }
        if !self.has_shape_of(constraint) {
            return Err(PathError::new(self.describe_other_shape(constraint)));
        }
        self.children().iter().zip(constraint.children()).enumerate().try_for_each(|(position, (given, wanted))| {
            given.check_conforms_to(wanted).map_err(|error| match self {
                Type::Object(object) => error.inside(Step::Attribute(object.names()[position].clone())),
                Type::Tuple(_) => error.inside(Step::index(position)),
                _ => PathError::new(format!("in each element, {error}")),
            })
        })
    }

    /// Whether both are the same kind of container, with the same attribute names or length.
    pub(crate) fn has_shape_of(&self, other: &Type) -> bool {
        match (self, other) {
            (Type::Object(a), Type::Object(b)) => a.has_same_names(b),
            (Type::Tuple(a), Type::Tuple(b)) => a.len() == b.len(),
            (Type::List(_), Type::List(_)) | (Type::Set(_), Type::Set(_)) | (Type::Map(_), Type::Map(_)) => true,
            _ => false,
        }
    }

    fn describe_other_shape(&self, wanted: &Type) -> String {
        if let (Type::Object(given), Type::Object(wanted)) = (self, wanted) {
            if let Some(name) = wanted.names().iter().find(|name| given.position(name).is_none()) {
                return format!("attribute {name:?} is required");
            }
            if let Some(name) = given.names().iter().find(|name| wanted.position(name).is_none()) {
                return format!("attribute {name:?} is not expected");
            }
        }
        match (self, wanted) {
            (Type::Tuple(given), Type::Tuple(wanted)) => {
                format!("a tuple of length {} is required, not one of length {}", wanted.len(), given.len())
            }
            _ => format!("{} required, but have {}", wanted.constraint_name(), self.friendly_name()),
        }
    }
}
