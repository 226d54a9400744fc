//! The statuses of all runs, in one order.
//!
//! Invariant: a status gets its number under a lock that lasts until its commit, so no reader sees one before another
//! that has a lower number. That lock is the last that its transaction waits for.

use std::time::SystemTime;

use bytes::Bytes;

use crate::sql::{Row, Tx, params};
use crate::{Error, Result, StatusRecord, Store, Topic};

const STATUS: &str = "statuses.status";
const PAGE: u64 = 200;

impl Store {
    /// The number of the latest status.
    pub async fn last_status(&self) -> Result<u64> {
        let last = self.backend.read(|tx| Box::pin(tx.scalar("SELECT last FROM status_count", &[]))).await?;
        last.ok_or_else(no_count)
    }

    /// The first few with a higher number. Those of a run that is no longer kept are missing.
    pub async fn statuses_after(&self, number: u64) -> Result<Vec<StatusRecord>> {
        self.backend.read(move |tx| Box::pin(statuses_after(tx, number))).await
    }
}

fn no_count() -> Error {
    Error::Database("its table `status_count` is empty".to_owned())
}

async fn statuses_after(tx: Tx<'_>, number: u64) -> Result<Vec<StatusRecord>> {
    let statement = "SELECT s.number, r.id, d.stack, s.created, s.status
                     FROM statuses s JOIN runs r ON r.number = s.run JOIN deployments d ON d.id = r.deployment
                     WHERE s.number > $1 ORDER BY s.number LIMIT $2";
    let rows = tx.query(statement, params![number, PAGE]).await?;
    let record = |mut row: Row| {
        let number: u64 = row.take()?;
        Ok(StatusRecord {
            number,
            run: row.take()?,
            stack: row.take()?,
            time: row.take()?,
            status: tx.open(STATUS, params![number], row.take()?)?,
        })
    };
    rows.into_iter().map(record).collect()
}

pub(crate) async fn append_statuses(tx: Tx<'_>, (run, id): (u64, &str), statuses: &[Bytes]) -> Result<()> {
    for status in statuses {
        let counted = tx.scalar("UPDATE status_count SET last = last + 1 RETURNING last", &[]).await?;
        let number: u64 = counted.ok_or_else(no_count)?;
        let status = tx.seal(STATUS, params![number], status)?;
        let statement = "INSERT INTO statuses (number, run, created, status) VALUES ($1, $2, $3, $4)";
        tx.execute(statement, params![number, run, SystemTime::now(), &status]).await?;
        tx.notify(Topic::Statuses);
        tx.notify(Topic::Status(id.to_owned()));
    }
    Ok(())
}
