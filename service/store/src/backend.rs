//! What differs between databases: transactions, and telling a live process from a dead one.

use std::sync::Arc;

use crate::encryption::Keying;
use crate::postgres::Postgres;
use crate::signals::Signals;
use crate::sql::Job;
use crate::sqlite::Sqlite;
use crate::{Address, Error, Location, Result};

/// A database, with the key of its records.
pub(crate) struct Backend {
    pub(crate) database: Database,
    pub(crate) keying: Keying,
}

impl Backend {
    pub(crate) async fn read<T: Send + 'static>(&self, job: impl Job<T>) -> Result<T> {
        let keying = self.keying.clone();
        self.database.read(|tx| Box::pin(async move { job(&mut keying.around(tx)).await })).await
    }

    pub(crate) async fn write<T: Send + 'static>(&self, job: impl Job<T>) -> Result<T> {
        let keying = self.keying.clone();
        let written = self.database.write(|tx| {
            Box::pin(async move {
                keying.check_write(tx).await?;
                job(&mut keying.around(tx)).await
            })
        });
        written.await
    }
}

pub(crate) enum Database {
    Sqlite(Sqlite),
    Postgres(Postgres),
}

impl Database {
    pub(crate) async fn open(location: &Location, signals: Arc<Signals>, only_reads: bool) -> Result<Self> {
        Ok(match location {
            Location::Sqlite(path) => Self::Sqlite(Sqlite::open(path.clone(), signals, only_reads).await?),
            Location::Postgres(address) => Self::Postgres(Postgres::open(Address::clone(address), signals).await?),
        })
    }

    /// Runs a job that only reads, on one snapshot.
    pub(crate) async fn read<T: Send + 'static>(&self, job: impl Job<T>) -> Result<T> {
        match self {
            Self::Sqlite(sqlite) => sqlite.read(job).await,
            Self::Postgres(postgres) => postgres.read(job).await,
        }
    }

    /// Runs a job and commits it durably. Jobs may run side by side, so each locks the rows that it decides by.
    pub(crate) async fn write<T: Send + 'static>(&self, job: impl Job<T>) -> Result<T> {
        match self {
            Self::Sqlite(sqlite) => sqlite.write(job).await,
            Self::Postgres(postgres) => postgres.write(job).await,
        }
    }

    /// Runs a job that changes the schema. A store that cannot be written is changed in a copy in memory.
    pub(crate) async fn migrate(&self, job: impl Job<()>) -> Result<()> {
        match self {
            Self::Sqlite(sqlite) => sqlite.migrate(job).await,
            Self::Postgres(postgres) => postgres.write(job).await,
        }
    }

    /// Begins to follow what other processes do, once the schema is there.
    pub(crate) async fn join(&self) -> Result<()> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::Postgres(postgres) => postgres.join().await,
        }
    }

    /// The name under which this process holds runs. Others see it as alive from before this returns.
    pub(crate) async fn holder(&self) -> Result<String> {
        match self {
            Self::Sqlite(sqlite) => sqlite.holder().await,
            Self::Postgres(postgres) => postgres.holder().await,
        }
    }

    /// Whether a holder that has no row in `holders` is dead.
    pub(crate) fn is_dead(&self, holder: &str) -> Result<bool> {
        match self {
            Self::Sqlite(sqlite) => sqlite.is_dead(holder),
            Self::Postgres(postgres) => Ok(postgres.is_dead(holder)),
        }
    }

    /// Rewrites its files, so that they hold nothing that was deleted or overwritten.
    pub(crate) async fn scrub(&self) -> Result<()> {
        match self {
            Self::Sqlite(sqlite) => sqlite.scrub().await,
            Self::Postgres(postgres) => postgres.scrub().await,
        }
    }

    /// Checks its files. PostgreSQL does that itself, as it reads them.
    pub(crate) async fn check(&self) -> Result<()> {
        match self {
            Self::Sqlite(sqlite) => sqlite.check().await,
            Self::Postgres(_) => Ok(()),
        }
    }

    pub(crate) async fn close(&self) {
        match self {
            Self::Sqlite(sqlite) => sqlite.close().await,
            Self::Postgres(postgres) => postgres.close().await,
        }
    }
}

pub(crate) fn closed() -> Error {
    Error::Database("it has been closed".to_owned())
}
