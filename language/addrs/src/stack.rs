//! Embedded stacks and components. The root stack prints as the empty string.

use std::fmt;
use std::sync::Arc;

use crate::InstanceKey;
use crate::key::{Step, step_path, write_prefix};

/// One instance of a stack, such as `stack.region["eu"]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StackInstance(Arc<[Step]>);

step_path!(StackInstance, "stack");

impl StackInstance {
    pub fn component(&self, name: impl Into<Arc<str>>) -> ComponentAddr {
        ComponentAddr { stack: self.clone(), name: name.into() }
    }
}

/// A `stack` block in one instance of its parent, such as `stack.region["eu"].stack.zone`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StackCallAddr {
    pub stack: StackInstance,
    pub name: Arc<str>,
}

impl StackCallAddr {
    pub fn instance(&self, key: InstanceKey) -> StackInstance {
        self.stack.child(self.name.clone(), key)
    }
}

impl fmt::Display for StackCallAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_prefix(f, "stack", self.stack.steps())?;
        write!(f, "stack.{}", self.name)
    }
}

/// A `component` block in one instance of its stack, such as `stack.region["eu"].component.app`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ComponentAddr {
    pub stack: StackInstance,
    pub name: Arc<str>,
}

impl ComponentAddr {
    pub fn instance(&self, key: InstanceKey) -> ComponentInstanceAddr {
        ComponentInstanceAddr { component: self.clone(), key }
    }
}

impl fmt::Display for ComponentAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_prefix(f, "stack", self.stack.steps())?;
        f.write_str("component.")?;
        f.write_str(&self.name)
    }
}

/// One instance of a component, such as `component.app["eu"]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ComponentInstanceAddr {
    pub component: ComponentAddr,
    pub key: InstanceKey,
}

impl ComponentInstanceAddr {
    pub fn has_wildcard(&self) -> bool {
        self.key == InstanceKey::Wildcard || self.component.stack.has_wildcard()
    }
}

impl fmt::Display for ComponentInstanceAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.component.fmt(f)?;
        self.key.fmt(f)
    }
}

impl StackInstance {
    /// The address of a block in this stack without any instance keys, such as `stack.edge.component.app`.
    pub fn block_addr(&self, keyword: &str, name: &str) -> String {
        let stacks = self.steps().iter().flat_map(|step| ["stack.", &step.name, "."]);
        stacks.chain([keyword, ".", name]).collect()
    }
}

impl ComponentAddr {
    /// Without any instance keys.
    pub fn block_addr(&self) -> String {
        self.stack.block_addr("component", &self.name)
    }
}
