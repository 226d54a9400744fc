//! Modules within a component. The root module prints as the empty string.

use std::fmt;
use std::sync::Arc;

use crate::key::{Step, step_path};

/// A module in the static call tree, such as `module.net.module.subnet`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ModulePath(Arc<[Arc<str>]>);

impl ModulePath {
    pub fn root() -> Self {
        Self::default()
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> &[Arc<str>] {
        &self.0
    }

    pub fn child(&self, name: impl Into<Arc<str>>) -> Self {
        self.0.iter().cloned().chain([name.into()]).collect()
    }

    /// Whether this is `other` or lies above it.
    pub fn contains(&self, other: &ModulePath) -> bool {
        other.0.starts_with(&self.0)
    }
}

impl FromIterator<Arc<str>> for ModulePath {
    fn from_iter<I: IntoIterator<Item = Arc<str>>>(names: I) -> Self {
        let names: Vec<_> = names.into_iter().collect();
        if names.is_empty() { Self::default() } else { Self(names.into()) }
    }
}

impl fmt::Display for ModulePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, name) in self.0.iter().enumerate() {
            write!(f, "{}module.{name}", if index == 0 { "" } else { "." })?;
        }
        Ok(())
    }
}

/// One instance of a module, such as `module.net["eu"].module.subnet[0]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ModuleInstance(Arc<[Step]>);

step_path!(ModuleInstance, "module");

impl ModuleInstance {
    /// The same place without instance keys.
    pub fn path(&self) -> ModulePath {
        self.0.iter().map(|step| step.name.clone()).collect()
    }
}
