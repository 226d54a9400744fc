//! A place that a source address has been resolved to.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::source::{self, Subfolder};
use crate::{RegistryPackage, RemotePackage, Version};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Package {
    /// The user's own folder. Unlike a real package, it can be left with `../`.
    Working,
    Remote(RemotePackage),
    Registry(RegistryPackage, Version),
}

/// A folder or a file, which need not exist, in one package.
///
/// It prints as the name that diagnostics give it: a full source address, or a path relative to the user's own
/// folder. That name does not depend on where the package is on disk.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    top: Arc<(Package, PathBuf)>,
    within: String,
}

impl Location {
    pub(crate) fn new(package: Package, top: PathBuf, within: &str) -> Self {
        Location { top: Arc::new((package, top)), within: within.to_owned() }
    }

    /// Where it is on disk.
    pub fn path(&self) -> PathBuf {
        if self.within.is_empty() { self.package_path().to_owned() } else { self.package_path().join(&self.within) }
    }

    /// Where the top of its package is on disk.
    pub fn package_path(&self) -> &Path {
        &self.top.1
    }

    /// An entry of this folder.
    pub fn child(&self, name: &str) -> Location {
        Location { top: self.top.clone(), within: source::join(&self.within, name) }
    }

    /// What comes before the extension of one of this folder's files. A package is written for Terraform, which skips
    /// a file whose extension has capitals. The user's own files match in any case.
    pub fn stem<'a>(&self, name: &'a str, extension: &str) -> Option<&'a str> {
        if self.is_users_own() { stackwire_common::text::stem(name, extension) } else { name.strip_suffix(extension) }
    }

    pub fn is_downloaded(&self) -> bool {
        match &self.top.0 {
            Package::Working => false,
            Package::Remote(package) => !package.is_on_this_machine(),
            Package::Registry(..) => true,
        }
    }

    pub(crate) fn is_users_own(&self) -> bool {
        self.top.0 == Package::Working
    }

    /// Follows a relative path, unless it leads out of the package.
    pub(crate) fn follow(&self, relative: &str) -> Option<Location> {
        Some(self.child(relative)).filter(|found| self.is_users_own() || !source::leaves(&found.within))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.top.0 {
            Package::Working => f.write_str(if self.within.is_empty() { "." } else { &self.within }),
            Package::Remote(package) => package.write_with(f, &self.within),
            Package::Registry(package, version) => write!(f, "{package}@{version}{}", Subfolder(&self.within)),
        }
    }
}
