//! The full address of anything in a stack, for reports that can be about any kind of thing.

use std::fmt;
use std::sync::Arc;

use crate::{ActionInstance, ComponentInstanceAddr, ObjectAddr, StackInstance};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Address {
    Stack(StackInstance),
    Component(ComponentInstanceAddr),
    Object(ComponentInstanceAddr, ObjectAddr),
    Action(ComponentInstanceAddr, ActionInstance),
    /// Something else in a stack or a component instance, such as `local.name`.
    Other(Box<Address>, Arc<str>),
}

impl Address {
    pub fn inside(self, name: impl fmt::Display) -> Self {
        Address::Other(Box::new(self), name.to_string().into())
    }
}

/// An object prints without its deposed key.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Stack(stack) => stack.fmt(f),
            Address::Component(component) => component.fmt(f),
            Address::Object(component, object) => write!(f, "{component}.{}", object.instance),
            Address::Action(component, action) => write!(f, "{component}.{action}"),
            Address::Other(parent, name) => match &**parent {
                Address::Stack(stack) if stack.is_root() => name.fmt(f),
                parent => write!(f, "{parent}.{name}"),
            },
        }
    }
}
