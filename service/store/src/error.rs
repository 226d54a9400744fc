//! What can go wrong in a store.

use std::io;
use std::path::PathBuf;

use crate::{DeploymentKey, RunRecord};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the settings have changed since they were read; read them again")]
    SettingsChanged,
    #[error("there is a token named `{0}` already; revoke it first, or choose another name")]
    TokenExists(String),
    #[error("there is no such token")]
    NoSuchToken,
    #[error("a store cannot be kept at a `{0}://` address; name a folder or a `postgres://` URL")]
    UnknownScheme(String),
    #[error("the store's URL is not valid: {0}")]
    InvalidUrl(String),
    #[error("cannot use `{}`: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error(
        "the store `{}` {problem}. Restore it from a backup. To start again with no state, remove it with the files \
         and the folder beside it whose names start the same",
        path.display()
    )]
    Damaged { path: PathBuf, problem: &'static str },
    #[error(
        "the store `{}` is a hard link to another, and would not see that one's locks; name the other, or use a copy \
         or a symbolic link",
        .0.display()
    )]
    HardLink(PathBuf),
    #[error("the store `{}` is read-only, so its state can only be read and exported", .0.display())]
    ReadOnly(PathBuf),
    #[error("there is no store at `{}`", .0.display())]
    NoStore(PathBuf),
    #[error("`{0}` exists already or is in use, and a copy never replaces a store")]
    TargetExists(String),
    #[error("the store is not sound: {0}")]
    Unsound(String),
    #[error("cannot use the key: {0}")]
    Key(String),
    #[error("the store is encrypted; give its key in STACKWIRE_KEY_FILE, STACKWIRE_KEY or STACKWIRE_KEY_COMMAND")]
    NeedsKey,
    #[error("the store is encrypted with another key than the one that was given")]
    WrongKey,
    #[error("a key was given, but the store is not encrypted; encrypt it with `stackwire store rekey`, or give no key")]
    NotEncrypted,
    #[error("the record in {0} does not decrypt, so it was changed or moved; restore the store from a backup")]
    Tampered(String),
    #[error("run {0} is going on, and could not record its changes once the store is encrypted; wait for it to end")]
    InUse(String),
    #[error("stack `{}` has no deployment `{}`", .0.stack, .0.name)]
    NoSuchDeployment(DeploymentKey),
    #[error("stack `{}` already has a deployment `{}`", .0.stack, .0.name)]
    DeploymentExists(DeploymentKey),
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
    #[error("another deployment of the stack has stored its outputs meanwhile")]
    PublishedMeanwhile,
    #[error("the stack has been bound meanwhile")]
    BoundMeanwhile,
    #[error("the request has been answered already")]
    Repeated,
    /// The caller's own, from a decision.
    #[error(transparent)]
    Undecided(Box<dyn std::error::Error + Send + Sync>),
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
    #[error("the store failed: {0}")]
    Task(#[from] tokio::task::JoinError),
}

impl Error {
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |source| match source.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::File { path: path.into(), source },
        }
    }
}
