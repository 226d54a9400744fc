//! Decides from types alone whether a conversion exists. It may still fail for a given value, as "a" to number does.

use super::unify;
use crate::types::{ObjectType, Type};
use crate::value::{PathError, Step};

/// Checks that some value of the type `given` can be converted to `wanted`.
pub fn check_convertible(given: &Type, wanted: &Type) -> Result<(), PathError> {
    match (given, wanted) {
        _ if given == wanted => Ok(()),
        (Type::Dynamic, _) | (_, Type::Dynamic) => Ok(()),
        (Type::Number | Type::Bool, Type::String) | (Type::String, Type::Number | Type::Bool) => Ok(()),
        (Type::List(given) | Type::Set(given), Type::List(wanted) | Type::Set(wanted))
        | (Type::Map(given), Type::Map(wanted)) => {
            check_convertible(given, wanted).map_err(|error| PathError::new(format!("in each element, {error}")))
        }
        (Type::Tuple(elements), Type::List(_) | Type::Set(_)) => {
            let element = element_target(given, wanted)?;
            elements.iter().enumerate().try_for_each(|(at, given)| check_part(given, &element, || Step::index(at)))
        }
        (Type::Object(object), Type::Map(_)) => {
            let element = element_target(given, wanted)?;
            object.iter().try_for_each(|(name, given)| check_part(given, &element, || Step::Key(name.clone())))
        }
        (Type::Tuple(given), Type::Tuple(wanted)) if given.len() == wanted.len() => {
            (0..given.len()).try_for_each(|at| check_part(&given[at], &wanted[at], || Step::index(at)))
        }
        (Type::Object(_) | Type::Map(_), Type::Object(wanted)) => check_attributes(given, wanted),
        _ => given.check_conforms_to(wanted),
    }
}

fn check_part(given: &Type, wanted: &Type, step: impl FnOnce() -> Step) -> Result<(), PathError> {
    check_convertible(given, wanted).map_err(|error| error.inside(step()))
}

fn check_attributes(given: &Type, wanted: &ObjectType) -> Result<(), PathError> {
    wanted.iter().enumerate().try_for_each(|(position, (name, ty))| {
        match given.element_type().or(given.attribute(name)) {
            // A map may well lack the key, and then its element type does not matter.
            _ if wanted.is_optional_at(position) && given.attribute(name).is_none() => Ok(()),
            Some(given) => check_part(given, ty, || Step::Attribute(name.clone())),
            None => Err(missing_attribute(name)),
        }
    })
}

/// The type that the parts of a tuple or an object must take to become the elements of the collection `wanted`.
pub(super) fn element_target(given: &Type, wanted: &Type) -> Result<Type, PathError> {
    let parts = given.children();
    match wanted.element_type() {
        Some(element) if !element.is_dynamic() || parts.is_empty() => Ok(element.clone()),
        _ => unify(parts)
            .filter(|unified| !unified.is_dynamic() || wanted.is_mapping() || parts.iter().all(Type::is_dynamic))
            .ok_or_else(no_common_type),
    }
}

pub(super) fn no_common_type() -> PathError {
    PathError::new("all elements must have the same type, or types that convert to one")
}

pub(super) fn missing_attribute(name: &str) -> PathError {
    PathError::new(format!("attribute {name:?} is required"))
}
