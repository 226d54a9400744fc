//! What differs between databases: transactions, and telling a live process from a dead one.

use crate::Result;
use crate::sql::Job;
use crate::sqlite::Sqlite;

pub(crate) enum Backend {
    Sqlite(Sqlite),
}

impl Backend {
    /// Runs a job that only reads, on one snapshot.
    pub(crate) async fn read<T: Send + 'static>(&self, job: impl Job<T>) -> Result<T> {
        match self {
            Self::Sqlite(sqlite) => sqlite.read(job).await,
        }
    }

    /// Runs a job and commits it durably. Jobs may run side by side, so each locks the rows that it decides by.
    pub(crate) async fn write<T: Send + 'static>(&self, job: impl Job<T>) -> Result<T> {
        match self {
            Self::Sqlite(sqlite) => sqlite.write(job).await,
        }
    }

    /// The name under which this process holds runs. Others see it as alive from before this returns.
    pub(crate) async fn holder(&self) -> Result<String> {
        match self {
            Self::Sqlite(sqlite) => sqlite.holder().await,
        }
    }

    pub(crate) async fn is_dead(&self, holder: &str) -> Result<bool> {
        match self {
            Self::Sqlite(sqlite) => sqlite.is_dead(holder),
        }
    }

    pub(crate) async fn close(&self) {
        match self {
            Self::Sqlite(sqlite) => sqlite.close().await,
        }
    }
}
