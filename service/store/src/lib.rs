//! Deployments' state, the run queue, locks and event logs.
//!
//! This crate is internal to Stackwire: its API may change in any release.
//!
//! The store never knows what the bytes that it keeps mean. Its rules are written once, in SQL that every
//! backend runs; a backend adds transactions, a way to tell that a process is dead, and notifications.
//!
//! Invariant: a deployment is held by its oldest unfinished run that can apply. No later one starts, and no edit is made.
//! Invariant: only the latest [`Lease`] on a run writes to its log or to its deployment's state. While no process
//! executes the run, a decision can add to its log.
//! Invariant: when a write returns `Ok`, it is on disk.

mod access;
mod answers;
mod attributes;
mod audit;
mod backend;
mod backup;
mod catalog;
mod commit;
mod compression;
mod decisions;
mod encryption;
mod error;
mod keys;
mod late;
mod log_texts;
mod parking;
mod postgres;
mod published;
mod queue;
mod records;
mod retention;
mod runs;
mod schema;
mod signals;
mod sql;
mod sqlite;
mod state;
mod state_pages;
mod statuses;
mod tables;
mod tickets;
mod workers;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use stackwire_model::*;

pub use crate::access::{NewToken, Revoked, SigningKey};
pub use crate::answers::Receipt;
pub use crate::audit::{AuditFilter, AuditRecord, NewAuditRecord};
use crate::backend::{Backend, Database};
pub use crate::backup::Checked;
pub use crate::encryption::{Key, Rekeyed};
pub use crate::error::{Error, Result};
pub use crate::postgres::Address;
use crate::queue::UnconfirmedClaims;
pub use crate::records::*;
pub use crate::retention::Retention;
use crate::signals::Signals;
pub use crate::signals::{Subscription, Topic};
pub use crate::state_pages::{KeyFilter, StateVersion};

const DATABASE_FILE: &str = "store.db";

/// Where a store is.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    /// A database file. A few more files are kept beside it.
    Sqlite(PathBuf),
    Postgres(Box<Address>),
}

impl Location {
    /// Reads a folder, a database file, either behind `sqlite:`, or a `postgres://` URL.
    /// A relative path starts at `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self> {
        let is_postgres = |scheme: &str| ["postgres", "postgresql"].contains(&&*scheme.trim().to_lowercase());
        let path = match text.split_once("://") {
            Some(("sqlite", path)) => path,
            Some((scheme, rest)) if is_postgres(scheme) => {
                return Ok(Self::Postgres(Box::new(Address::parse(rest.trim_end(), base)?)));
            }
            // A mistyped URL must not become the name of a folder, password and all.
            _ if text.contains("password=") || text.split_once(':').is_some_and(|(start, _)| is_postgres(start)) => {
                return Err(Error::InvalidUrl("write it as `postgres://USER@HOST/DATABASE`".to_owned()));
            }
            Some((scheme, _)) => return Err(Error::UnknownScheme(scheme.to_owned())),
            None => text.strip_prefix("sqlite:").unwrap_or(text),
        };
        let path = base.join(path);
        let named_like_a_file = path.extension().is_some_and(|end| end == "db" || end == "sqlite" || end == "sqlite3");
        let is_file = path.is_file() || (named_like_a_file && !path.is_dir());
        Ok(if is_file { Self::Sqlite(path) } else { Self::folder(&path) })
    }

    fn require_existing(&self) -> Result<()> {
        match self {
            Self::Sqlite(path) if !path.exists() => Err(Error::NoStore(path.clone())),
            _ => Ok(()),
        }
    }

    /// The SQLite store in a folder.
    pub fn folder(path: &Path) -> Self {
        Self::Sqlite(path.join(DATABASE_FILE))
    }
}

/// As `--store` takes it, but without credentials.
impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => {
                let path = sqlite::real_path(path).unwrap_or_else(|_| path.clone());
                let folder = if path.ends_with(DATABASE_FILE) { path.parent() } else { None };
                folder.unwrap_or(&path).display().fmt(out)
            }
            Self::Postgres(address) => address.fmt(out),
        }
    }
}

/// One process's connection to a store. Dropping its last clone abandons the runs that it holds.
#[derive(Clone)]
pub struct Store {
    id: Arc<str>,
    backend: Arc<Backend>,
    signals: Arc<Signals>,
    unconfirmed: Arc<UnconfirmedClaims>,
    is_plain: IsPlain,
}

/// Says of a key of state and its value that a search for secrets can pass it over.
pub type IsPlain = fn(&str, &bytes::Bytes) -> bool;

impl Store {
    /// Opens a store, making it or bringing its schema up to date if need be. A new one is encrypted if it has a key.
    pub async fn open(location: &Location, key: Option<&Key>) -> Result<Self> {
        let store = Self::connect(location, key, false).await?;
        store.backend.database.join().await?;
        Ok(store)
    }

    /// Opens a store that exists, to copy or check it.
    pub async fn open_to_read(location: &Location, key: Option<&Key>) -> Result<Self> {
        location.require_existing()?;
        Self::connect(location, key, true).await
    }

    async fn connect(location: &Location, key: Option<&Key>, only_reads: bool) -> Result<Self> {
        let signals = Arc::new(Signals::default());
        let database = Database::open(location, signals.clone(), only_reads).await?;
        let id = schema::prepare(&database).await?.into();
        let keying = encryption::unlock(&database, key, !only_reads).await?;
        Ok(Self {
            id,
            backend: Arc::new(Backend { database, keying }),
            signals,
            unconfirmed: Arc::default(),
            is_plain: |_, _| false,
        })
    }

    /// What it writes from now on is sorted for [`Self::keys_to_search`]. Without this, every entry is searched.
    pub fn passing_over(self, is_plain: IsPlain) -> Self {
        Self { is_plain, ..self }
    }

    /// Tells this store from any other. A backup of it has the same id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Wakes after any process has changed what the topic names. It may also wake for no reason.
    pub fn subscribe(&self, topic: Topic) -> Subscription {
        self.signals.subscribe(topic)
    }

    /// Gives up this process's runs at once, and waits until its connections are closed.
    pub async fn close(&self) {
        self.backend.database.close().await;
    }
}
