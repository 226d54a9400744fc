//! Types as people read them: a short name for messages, and the full constraint syntax.

use std::fmt;

use super::Type;
use crate::value::text::AttributeName;

impl Type {
    /// A short name for messages, such as "list of string" or "object".
    pub fn friendly_name(&self) -> String {
        self.name_with("dynamic", "dynamic")
    }

    /// As [`friendly_name`](Self::friendly_name), for a type that is being asked for.
    pub fn constraint_name(&self) -> String {
        self.name_with("any type", "any single type")
    }

    fn name_with(&self, dynamic: &str, dynamic_element: &str) -> String {
        match self.element_type() {
            Some(element) => format!("{} of {}", self.keyword(), element.name_with(dynamic_element, dynamic_element)),
            None if self.is_dynamic() => dynamic.to_owned(),
            None => self.keyword().to_owned(),
        }
    }

    /// The word that introduces this type in a constraint.
    pub fn keyword(&self) -> &'static str {
        match self {
            Type::String => "string",
            Type::Number => "number",
            Type::Bool => "bool",
            Type::Dynamic => "any",
            Type::List(_) => "list",
            Type::Set(_) => "set",
            Type::Map(_) => "map",
            Type::Tuple(_) => "tuple",
            Type::Object(_) => "object",
        }
    }
}

/// The constraint syntax, such as `list(object({name = string}))`.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = |position| if position == 0 { "" } else { ", " };
        f.write_str(self.keyword())?;
        match self {
            Type::List(element) | Type::Set(element) | Type::Map(element) => write!(f, "({element})"),
            Type::Tuple(elements) => {
                f.write_str("([")?;
                for (position, element) in elements.iter().enumerate() {
                    write!(f, "{}{element}", separator(position))?;
                }
                f.write_str("])")
            }
            Type::Object(object) => {
                f.write_str("({")?;
                for (position, (name, ty)) in object.iter().enumerate() {
                    write!(f, "{}{} = ", separator(position), AttributeName(name))?;
                    if object.is_optional_at(position) { write!(f, "optional({ty})") } else { write!(f, "{ty}") }?;
                }
                f.write_str("})")
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
