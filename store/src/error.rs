//! What can go wrong in a store.

use std::io;
use std::path::PathBuf;

use crate::RunRecord;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a store cannot be kept at a `{0}://` address; name a folder or a `postgres://` URL")]
    UnknownScheme(String),
    #[error("the store's URL is not valid: {0}")]
    InvalidUrl(String),
    #[error("cannot use `{}`: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("the store has schema version {found}, but this Stackwire knows only up to {known}; upgrade Stackwire")]
    NewerSchema { found: u64, known: u64 },
    #[error("there is no run `{0}`; old runs are not kept for ever")]
    NoSuchRun(String),
    #[error("state version {0} does not exist, or is no longer kept")]
    NoSuchVersion(u64),
    #[error("deployment `{}` is held by run {}", .0.deployment.name, .0.id)]
    Held(Box<RunRecord>),
    #[error("state is at version {current}, not at version {expected}")]
    Stale { expected: u64, current: u64 },
    #[error("this process no longer holds the run")]
    Fenced,
    #[error("the log has {stored} events, so the next cannot be number {first}")]
    LogGap { stored: u64, first: u64 },
    #[error("the store's disk is full")]
    Full,
    /// Trying again may work. A write that failed so may have been made all the same.
    #[error("the store is not available: {0}")]
    Unavailable(String),
    #[error("the store failed: {0}")]
    Database(String),
}

impl Error {
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |source| match source.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::File { path: path.into(), source },
        }
    }
}
