//! Packages that a module registry publishes.

use std::fmt;

pub const DEFAULT_HOST: &str = "registry.terraform.io";

/// `HOST/NAMESPACE/NAME/SYSTEM`, with no version.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RegistryPackage {
    pub host: String,
    pub namespace: String,
    pub name: String,
    /// The provider that the module is mainly for, such as `aws`.
    pub system: String,
}

impl RegistryPackage {
    /// Gives nothing for text of another shape, which may still be a remote address.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (host, namespace, name, system) = match text.split('/').collect::<Vec<_>>()[..] {
            [namespace, name, system] => (DEFAULT_HOST, namespace, name, system),
            [host, namespace, name, system] => (host, namespace, name, system),
            _ => return None,
        };
        let is_system = is_name(system) && system.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
        if is_host(host) && is_name(namespace) && is_name(name) && is_system {
            Some(RegistryPackage {
                host: host.strip_suffix(":443").unwrap_or(host).to_lowercase(),
                namespace: namespace.to_owned(),
                name: name.to_owned(),
                system: system.to_owned(),
            })
        } else {
            None
        }
    }
}

fn is_name(text: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 64
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || c == '-' || c == '_')
}

/// A dot or a port is what tells a host from the first folder of a path that lacks its `./`.
pub fn is_host(text: &str) -> bool {
    let (name, port) = text.split_once(':').unwrap_or((text, "443"));
    let is_label = |label: &str| !label.is_empty() && label.chars().all(|c| c.is_alphanumeric() || c == '-');
    text.contains(['.', ':']) && port.parse::<u16>().is_ok() && name.split('.').all(is_label)
}

impl fmt::Display for RegistryPackage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}/{}", self.host, self.namespace, self.name, self.system)
    }
}
