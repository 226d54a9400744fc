//! Fetches providers and modules from registries, mirrors, repositories and archives.
//!
//! This crate is internal to Stackwire: its API may change in any release.
//!
//! Invariant: a package is prepared and checked in a staging folder, and is then installed whole or not at all.
//! Invariant: a token is sent only to the host that it is for and to the services that this names, and no message shows one or a URL's query.

mod archive;
mod credentials;
mod http;
mod modules;
mod network;
mod providers;
mod registry_choice;
mod settings;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use modules::{ModuleInstaller, ModuleRequest};
pub use network::Network;
pub use providers::{Method, ProviderInstaller, ProviderSource, Trust};
pub use registry_choice::registry_host;
pub use settings::{Override, Settings};
use stackwire_sources::{Constraints, Version};

/// How many packages are worked on at once.
pub const PARALLEL_DOWNLOADS: usize = 8;

/// How the work on one package is going.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Selected(Version),
    Warning(String),
    AlreadyInstalled,
    Fetching { location: String },
    Received { bytes: u64, total: Option<u64> },
    Retrying { problem: String, delay: Duration },
    Installed(Trust),
}

pub type Report<'a> = &'a (dyn Fn(Event) + Sync);

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error("cannot get {url}: {problem}")]
    Request { url: String, problem: String },
    #[error("{url} was not found")]
    NotFound { url: String },
    #[error("{url} refused the request ({status}){hint}")]
    Unauthorized { url: String, status: u16, hint: String },
    #[error("the answer of {url} is not valid: {problem}")]
    Answer { url: String, problem: String },
    #[error("it is in none of these places: {}", .0.join(", "))]
    Unavailable(Vec<String>),
    #[error("the `include` and `exclude` patterns of `provider_installation` leave no source for its address")]
    Excluded,
    #[error("no version meets the constraint `{constraints}`; {}", newest.as_ref().map_or("there is none".into(), |it| format!("the newest is {it}")))]
    NoVersion { constraints: Constraints, newest: Option<Box<Version>> },
    #[error(
        "the locked version {version} does not meet the constraint `{constraints}`; run `stackwire init --upgrade`"
    )]
    LockedVersion { version: Box<Version>, constraints: Constraints },
    #[error("there is no package of version {version} for {platform}")]
    NoPackage { version: Box<Version>, platform: String },
    #[error("none of its sources has version {0}")]
    VersionGone(Box<Version>),
    #[error("it is not what `stackwire.lock` records; if the change is meant, run `stackwire init --upgrade`")]
    ModuleChanged,
    #[error("the package does not match any of the checksums {0}")]
    Checksum(&'static str),
    #[error("the package's checksums cannot be trusted: {0}")]
    Signature(String),
    #[error("the archive cannot be unpacked: {0}")]
    Archive(#[source] io::Error),
    #[error("git failed: {0}")]
    Git(String),
    #[error("{0}")]
    Unusable(String),
    #[error("cannot use `{}`: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
}

impl InstallError {
    fn at(path: &Path) -> impl Fn(io::Error) -> InstallError {
        move |source| InstallError::File { path: path.to_owned(), source }
    }
}

/// The newest of `versions` that the constraints allow.
fn choose(versions: &[Version], constraints: &Constraints) -> Result<Version, InstallError> {
    constraints.newest(versions).cloned().ok_or_else(|| InstallError::NoVersion {
        constraints: constraints.clone(),
        newest: versions.iter().max().cloned().map(Box::new),
    })
}
