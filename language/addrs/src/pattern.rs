//! An address that stands for a part of a stack, as people give it to choose, or to move, what is there.

use std::fmt;
use std::sync::Arc;

use crate::{
    ComponentInstanceAddr, ConfigResource, InstanceKey, ModuleInstance, Resource, ResourceInstance, StackInstance, Step,
};

/// Any number of stacks, then perhaps a component, modules and a resource. A pattern without parts is the whole.
///
/// It may also be the rest of a longer one, and then begins with any kind of part.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Pattern(pub Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Part {
    pub name: PartName,
    pub key: InstanceKey,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum PartName {
    Stack(Arc<str>),
    Component(Arc<str>),
    Module(Arc<str>),
    Resource(Resource),
}

impl Part {
    /// Without a key, or with `[*]`, it stands for every instance.
    pub fn has_any_key(&self) -> bool {
        matches!(self.key, InstanceKey::None | InstanceKey::Wildcard)
    }

    pub fn covers(&self, thing: &Part) -> bool {
        self.name == thing.name && (self.has_any_key() || self.key == thing.key)
    }

    /// Whether it covers one of the instances that `thing` stands for.
    pub fn meets(&self, thing: &Part) -> bool {
        self.covers(thing) || (self.name == thing.name && thing.key == InstanceKey::Wildcard)
    }
}

impl Pattern {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether all of `thing` is in it.
    pub fn covers(&self, thing: &Pattern) -> bool {
        self.len() <= thing.len() && self.0.iter().zip(&thing.0).all(|(own, other)| own.covers(other))
    }

    /// Whether some of `thing` is in it.
    pub fn meets(&self, thing: &Pattern) -> bool {
        self.0.iter().zip(&thing.0).all(|(own, other)| own.meets(other))
    }

    /// What follows its first parts.
    pub fn after(&self, count: usize) -> Pattern {
        Pattern(self.0.iter().skip(count).cloned().collect())
    }

    pub fn join(mut self, rest: impl Into<Pattern>) -> Pattern {
        self.0.extend(rest.into().0);
        self
    }

    pub fn of_instance(component: &ComponentInstanceAddr, instance: &ResourceInstance) -> Pattern {
        Pattern::from(component).join(instance)
    }

    /// The instances of `dependency` that `user` may refer to: those in the module instances that it is in itself.
    pub fn of_dependency(user: &ModuleInstance, dependency: &ConfigResource) -> Pattern {
        let names = dependency.module.names();
        let shared = user.steps().iter().zip(names).take_while(|(step, name)| step.name == **name).count();
        let others = names[shared..].iter().map(|name| PartName::Module(name.clone()));
        let others = others.chain([PartName::Resource(dependency.resource.clone())]);
        Pattern::from(&user.truncated(shared)).join(Pattern(others.map(PartName::any).collect()))
    }

    /// The stacks that it begins with.
    pub fn stack(&self) -> StackInstance {
        let step = |part: &Part| match &part.name {
            PartName::Stack(name) => Some(Step { name: name.clone(), key: part.key.clone() }),
            _ => None,
        };
        self.0.iter().map_while(step).collect()
    }

    /// The component that it names or lies in.
    pub fn component(&self) -> Option<ComponentInstanceAddr> {
        self.0.iter().find_map(|part| match &part.name {
            PartName::Component(name) => Some(self.stack().component(name.clone()).instance(part.key.clone())),
            _ => None,
        })
    }

    pub fn module(&self) -> ModuleInstance {
        let step = |part: &Part| match &part.name {
            PartName::Module(name) => Some(Step { name: name.clone(), key: part.key.clone() }),
            _ => None,
        };
        self.0.iter().filter_map(step).collect()
    }

    /// The resource that it ends with, within its component.
    pub fn instance(&self) -> Option<ResourceInstance> {
        let Part { name: PartName::Resource(resource), key } = self.0.last()? else { return None };
        Some(resource.instance(self.module(), key.clone()))
    }
}

impl PartName {
    pub fn with(self, key: InstanceKey) -> Part {
        Part { name: self, key }
    }

    pub fn any(self) -> Part {
        self.with(InstanceKey::Wildcard)
    }
}

fn parts(steps: &[Step], kind: fn(Arc<str>) -> PartName) -> Pattern {
    Pattern(steps.iter().map(|step| kind(step.name.clone()).with(step.key.clone())).collect())
}

impl From<Part> for Pattern {
    fn from(part: Part) -> Self {
        Pattern(vec![part])
    }
}

impl From<&StackInstance> for Pattern {
    fn from(stack: &StackInstance) -> Self {
        parts(stack.steps(), PartName::Stack)
    }
}

impl From<&ComponentInstanceAddr> for Pattern {
    fn from(addr: &ComponentInstanceAddr) -> Self {
        let own = PartName::Component(addr.component.name.clone()).with(addr.key.clone());
        Pattern::from(&addr.component.stack).join(own)
    }
}

impl From<&ModuleInstance> for Pattern {
    fn from(module: &ModuleInstance) -> Self {
        parts(module.steps(), PartName::Module)
    }
}

impl From<&ResourceInstance> for Pattern {
    fn from(instance: &ResourceInstance) -> Self {
        Pattern::from(&instance.module).join(PartName::Resource(instance.resource.clone()).with(instance.key.clone()))
    }
}

impl fmt::Display for PartName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            PartName::Stack(name) => write!(f, "stack.{name}"),
            PartName::Component(name) => write!(f, "component.{name}"),
            PartName::Module(name) => write!(f, "module.{name}"),
            PartName::Resource(resource) => resource.fmt(f),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Part { name, key }) in self.0.iter().enumerate() {
            write!(f, "{}{name}{key}", if index == 0 { "" } else { "." })?;
        }
        Ok(())
    }
}
