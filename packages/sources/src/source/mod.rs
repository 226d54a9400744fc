//! The `source` of a component, an embedded stack or a module call.
//!
//! Invariant: spellings of one address parse to equal values, so packages can be compared and used as keys.

mod registry;
mod remote;

use std::fmt;
use std::str::FromStr;

pub use registry::{DEFAULT_HOST, RegistryPackage, is_host};
pub use remote::RemotePackage;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the source address is not valid: {0}")]
pub struct SourceError(String);

fn invalid<T>(problem: impl Into<String>) -> Result<T, SourceError> {
    Err(SourceError(problem.into()))
}

/// A subfolder has no `.` or `..` steps, and is empty for the top of its package.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SourceAddr {
    /// Relative to the folder that holds the address. It starts with `./` or `../`.
    Local(String),
    Registry {
        package: RegistryPackage,
        subfolder: String,
    },
    Remote {
        package: RemotePackage,
        subfolder: String,
    },
}

impl SourceAddr {
    /// Parses the source of a `module` block, which has more spellings than those of a stack's blocks.
    pub fn parse_module(text: &str) -> Result<Self, SourceError> {
        let with_slashes = text.replace('\\', "/");
        if is_local(&with_slashes) {
            Ok(SourceAddr::Local(canonical_local(&with_slashes)))
        } else if let Some(path) = text.strip_prefix("file::").unwrap_or(text).strip_prefix('/') {
            // As a package it is uploaded, and names nothing on a server's own disk.
            format!("file:///{path}").parse()
        } else {
            text.parse()
        }
    }

    /// Whether a `version` argument applies.
    pub fn is_registry(&self) -> bool {
        matches!(self, SourceAddr::Registry { .. })
    }
}

/// Parses a source as a stack's blocks have it.
impl FromStr for SourceAddr {
    type Err = SourceError;

    fn from_str(text: &str) -> Result<Self, SourceError> {
        if text.is_empty() {
            return invalid("it is empty");
        }
        if text.trim() != text {
            return invalid("it begins or ends with a space");
        }
        if is_local(text) || text == "." || text == ".." {
            if text.contains([':', '\\']) {
                return invalid("a local path has forward slashes, and no colon");
            }
            let canonical = canonical_local(text);
            return if canonical == text {
                Ok(SourceAddr::Local(canonical))
            } else {
                invalid(format!("write this local path as `{canonical}`"))
            };
        }
        let expanded = remote::expand_shorthand(text)?;
        let (package, subfolder) = split_subfolder(expanded.as_deref().unwrap_or(text))?;
        match RegistryPackage::parse(&package) {
            Some(package) => Ok(SourceAddr::Registry { package, subfolder }),
            None => Ok(SourceAddr::Remote { package: RemotePackage::parse(&package)?, subfolder }),
        }
    }
}

impl fmt::Display for SourceAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SourceAddr::Local(path) => f.write_str(path),
            SourceAddr::Registry { package, subfolder } => write!(f, "{package}{}", Subfolder(subfolder)),
            SourceAddr::Remote { package, subfolder } => package.write_with(f, subfolder),
        }
    }
}

/// Prints as `//PATH`, or as nothing for the top of a package.
pub struct Subfolder<'a>(pub &'a str);

impl fmt::Display for Subfolder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(f, "//{}", self.0) }
    }
}

fn is_local(text: &str) -> bool {
    text.starts_with("./") || text.starts_with("../")
}

fn canonical_local(path: &str) -> String {
    match join("", path) {
        path if path == ".." => "../".to_owned(),
        path if leaves(&path) => path,
        path => format!("./{path}"),
    }
}

/// Joins slash-separated paths by their text alone. Any `..` steps that remain come first.
pub fn join(base: &str, relative: &str) -> String {
    let mut steps = Vec::new();
    for step in base.split('/').chain(relative.split('/')) {
        match step {
            "" | "." => {}
            ".." if steps.last().is_some_and(|last| *last != "..") => drop(steps.pop()),
            _ => steps.push(step),
        }
    }
    steps.join("/")
}

/// Whether a result of [`join`] lies above where it started.
pub fn leaves(path: &str) -> bool {
    path == ".." || path.starts_with("../")
}

/// Splits `PACKAGE//SUBFOLDER?QUERY`. The query belongs to the package.
fn split_subfolder(text: &str) -> Result<(String, String), SourceError> {
    let (address, query) = text.split_at(text.find('?').unwrap_or(text.len()));
    let after_scheme = address.find("://").map_or(0, |at| at + "://".len());
    let Some(at) = address[after_scheme..].find("//").map(|at| at + after_scheme) else {
        return Ok((text.to_owned(), String::new()));
    };
    let subfolder = join("", &address[at..]);
    if leaves(&subfolder) {
        return invalid("the part after `//` leads out of the package");
    }
    Ok((format!("{}{query}", &address[..at]), subfolder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_are_normalised() {
        for (given, expected) in [
            ("./", "./"),
            ("../../a", "../../a"),
            ("acme/queue/lab", "registry.terraform.io/acme/queue/lab"),
            ("Example.com:443/acme/queue/lab//a/./b/", "example.com/acme/queue/lab//a/b"),
            ("GIT::HTTPS://example.com/a.git//b?ref=v1", "git::https://example.com/a.git//b?ref=v1"),
            ("github.com/acme/net", "git::https://github.com/acme/net.git"),
            ("github.com/acme/net/a/b?ref=v1", "git::https://github.com/acme/net.git//a/b?ref=v1"),
            ("gitlab.com/acme/net.git//a", "git::https://gitlab.com/acme/net.git//a"),
            ("gitlab.com/acme/net/aws", "gitlab.com/acme/net/aws"),
            ("git@example.com:acme/net.git//a?ref=v1", "git::ssh://git@example.com/acme/net.git//a?ref=v1"),
            ("git::git@example.com:acme/net.git", "git::ssh://git@example.com/acme/net.git"),
            ("https://example.com/a?x=1&archive=tar.gz", "https://example.com/a?archive=tgz&x=1"),
            ("git::file:///srv/a.git//b", "git::file:///srv/a.git//b"),
        ] {
            let parsed: SourceAddr = given.parse().unwrap();
            assert_eq!(parsed.to_string(), expected);
            assert_eq!(expected.parse(), Ok(parsed));
        }
    }

    #[test]
    fn only_a_module_call_may_spell_a_local_path_loosely() {
        for (given, expected) in [("./a/", "./a"), (".\\a\\b", "./a/b"), ("./a/../..", "../"), ("./.", "./")] {
            assert_eq!(SourceAddr::parse_module(given).unwrap().to_string(), expected);
            assert!(given.parse::<SourceAddr>().is_err(), "{given}");
        }
    }

    #[test]
    fn malformed_addresses_are_refused() {
        for given in ["", " ./a", ".", "modules/app", "/srv/app", "github.com/a", "a/b/c//../d", "git::", "-x://y"] {
            assert!(given.parse::<SourceAddr>().is_err(), "{given}");
        }
    }

    #[test]
    fn a_password_is_refused_without_being_repeated() {
        let problem = "git::https://me:hunter2@example.com/a.git".parse::<SourceAddr>().unwrap_err().to_string();
        assert!(problem.contains("password") && !problem.contains("hunter2"), "{problem}");
    }
}
