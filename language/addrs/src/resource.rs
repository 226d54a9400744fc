//! Resources, their instances and objects, and actions, within a component.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use crate::key::write_prefix;
use crate::{InstanceKey, ModuleInstance, ModulePath};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ResourceMode {
    Managed,
    Data,
    Ephemeral,
}

/// A resource block within its module, such as `data.aws_ami.base`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub mode: ResourceMode,
    pub type_name: Arc<str>,
    pub name: Arc<str>,
}

/// Most comparisons are between instances of one block, which share their names.
impl Ord for Resource {
    fn cmp(&self, other: &Self) -> Ordering {
        let names = |ours, theirs| if Arc::ptr_eq(ours, theirs) { Ordering::Equal } else { Ord::cmp(ours, theirs) };
        let by_type = self.mode.cmp(&other.mode).then_with(|| names(&self.type_name, &other.type_name));
        by_type.then_with(|| names(&self.name, &other.name))
    }
}

impl PartialOrd for Resource {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Resource {
    pub fn new(mode: ResourceMode, type_name: impl Into<Arc<str>>, name: impl Into<Arc<str>>) -> Self {
        Resource { mode, type_name: type_name.into(), name: name.into() }
    }

    pub fn instance(&self, module: ModuleInstance, key: InstanceKey) -> ResourceInstance {
        ResourceInstance { module, resource: self.clone(), key }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.mode {
            ResourceMode::Managed => "",
            ResourceMode::Data => "data.",
            ResourceMode::Ephemeral => "ephemeral.",
        })?;
        f.write_str(&self.type_name)?;
        f.write_str(".")?;
        f.write_str(&self.name)
    }
}

/// A resource block in the static call tree, such as `module.net.aws_vpc.main`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConfigResource {
    pub module: ModulePath,
    pub resource: Resource,
}

impl fmt::Display for ConfigResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.module, if self.module.is_root() { "" } else { "." }, self.resource)
    }
}

/// One instance of a resource, such as `module.net["eu"].aws_subnet.a[0]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ResourceInstance {
    pub module: ModuleInstance,
    pub resource: Resource,
    pub key: InstanceKey,
}

impl ResourceInstance {
    pub fn config(&self) -> ConfigResource {
        ConfigResource { module: self.module.path(), resource: self.resource.clone() }
    }

    pub fn current(&self) -> ObjectAddr {
        ObjectAddr { instance: self.clone(), deposed: None }
    }

    pub fn deposed(&self, key: DeposedKey) -> ObjectAddr {
        ObjectAddr { instance: self.clone(), deposed: Some(key) }
    }
}

impl fmt::Display for ResourceInstance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_prefix(f, "module", self.module.steps())?;
        self.resource.fmt(f)?;
        self.key.fmt(f)
    }
}

/// Names an object that has been replaced but not yet destroyed. It prints as eight hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DeposedKey(pub u32);

impl fmt::Display for DeposedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

/// The current object of an instance, or one of its deposed ones. The current one sorts first.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectAddr {
    pub instance: ResourceInstance,
    pub deposed: Option<DeposedKey>,
}

impl fmt::Display for ObjectAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.instance.fmt(f)?;
        self.deposed.map_or(Ok(()), |key| write!(f, " (deposed {key})"))
    }
}

/// An action block within its module, such as `action.aws_lambda_invoke.warm`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Action {
    pub type_name: Arc<str>,
    pub name: Arc<str>,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "action.{}.{}", self.type_name, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ActionInstance {
    pub module: ModuleInstance,
    pub action: Action,
    pub key: InstanceKey,
}

impl fmt::Display for ActionInstance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_prefix(f, "module", self.module.steps())?;
        write!(f, "{}{}", self.action, self.key)
    }
}
