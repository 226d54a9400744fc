//! Reads runs and their logs, and records approvals and cancellations.

use bytes::Bytes;

use crate::sql::{Row, Tx, params};
use crate::{DeploymentKey, Error, LogChunk, LogPage, Result, RunFilter, RunRecord, Store, Topic};

/// The most chunks in a page of a log.
const PAGE_CHUNKS: u64 = 16;

/// The start of a query whose rows [`run_from`] reads.
pub(crate) const SELECT_RUNS: &str = "
    SELECT r.id, r.number, d.stack, d.name, r.spec, r.status, r.created, r.ended, r.last_sequence,
           r.approved_round, r.later_rounds_approved, r.cancel_requested, r.plan_only, r.rollout, r.details,
           r.parked, r.holder, r.version_before, r.version_after
    FROM runs r JOIN deployments d ON d.id = r.deployment";

pub(crate) fn run_from(mut row: Row) -> Result<RunRecord> {
    Ok(RunRecord {
        id: row.take()?,
        number: row.take()?,
        deployment: DeploymentKey { stack: row.take()?, name: row.take()? },
        spec: row.take()?,
        status: row.take()?,
        created: row.take()?,
        ended: row.take()?,
        last_sequence: row.take()?,
        approved_round: row.take()?,
        later_rounds_approved: row.take()?,
        cancel_requested: row.take()?,
        plan_only: row.take()?,
        rollout: row.take()?,
        details: row.take::<Option<Bytes>>()?.unwrap_or_default(),
        parked: row.take()?,
        has_holder: row.take::<Option<String>>()?.is_some(),
        version_before: row.take()?,
        version_after: row.take()?,
    })
}

pub(crate) async fn find_run(tx: Tx<'_>, id: &String) -> Result<RunRecord> {
    let row = tx.first_row(&format!("{SELECT_RUNS} WHERE r.id = $1"), params![id]).await?;
    run_from(row.ok_or_else(|| Error::NoSuchRun(id.clone()))?)
}

impl Store {
    pub async fn run(&self, id: &str) -> Result<RunRecord> {
        let id = id.to_owned();
        self.backend.read(|tx| Box::pin(async move { find_run(tx, &id).await })).await
    }

    /// Lists runs, newest first.
    pub async fn runs(&self, filter: RunFilter) -> Result<Vec<RunRecord>> {
        self.backend.read(|tx| Box::pin(list_runs(tx, filter))).await
    }

    /// Reads on from the chunk that holds event `from`.
    pub async fn read_log(&self, id: &str, from: u64) -> Result<LogPage> {
        let id = id.to_owned();
        self.backend.read(move |tx| Box::pin(read_log(tx, id, from))).await
    }

    /// The configuration that a run was created with, if any.
    pub async fn configuration(&self, run: &str) -> Result<Option<Bytes>> {
        let statement =
            "SELECT c.content FROM runs r JOIN configurations c ON c.digest = r.configuration WHERE r.id = $1";
        self.attachment(statement, run).await
    }

    /// The plan that a run committed, if any.
    pub async fn plan(&self, run: &str) -> Result<Option<Bytes>> {
        self.attachment("SELECT p.content FROM runs r JOIN plans p ON p.run = r.number WHERE r.id = $1", run).await
    }

    async fn attachment(&self, statement: &'static str, run: &str) -> Result<Option<Bytes>> {
        let run = run.to_owned();
        self.backend.read(move |tx| Box::pin(async move { tx.scalar(statement, params![&run]).await })).await
    }

    /// Records the approval of a round, and wakes the run. One that comes after a later round's changes nothing.
    /// If the run is parked, `pins` pins it to this process.
    pub async fn approve(&self, id: &str, round: u32, later_rounds: bool, pins: bool) -> Result<RunRecord> {
        let id = id.to_owned();
        let holder = if pins { Some(self.backend.holder().await?) } else { None };
        self.backend.write(move |tx| Box::pin(approve(tx, id, round, later_rounds, holder))).await
    }

    /// Asks a run to stop. For one that has ended, this changes nothing.
    pub async fn request_cancel(&self, id: &str) -> Result<RunRecord> {
        let id = id.to_owned();
        self.backend.write(|tx| Box::pin(request_cancel(tx, id))).await
    }
}

async fn list_runs(tx: Tx<'_>, filter: RunFilter) -> Result<Vec<RunRecord>> {
    let unfinished = if filter.unfinished_only { "AND r.ended IS NULL" } else { "" };
    let statement = format!(
        "{SELECT_RUNS} WHERE d.stack = COALESCE($1, d.stack) AND d.name = COALESCE($2, d.name) AND r.number < $3
         {unfinished} ORDER BY r.number DESC LIMIT $4"
    );
    let before = filter.before.unwrap_or(u64::MAX);
    let limit = u64::from(filter.limit);
    let rows = tx.query(&statement, params![&filter.stack, &filter.deployment, before, limit]).await?;
    rows.into_iter().map(run_from).collect()
}

async fn read_log(tx: Tx<'_>, id: String, from: u64) -> Result<LogPage> {
    let run = find_run(tx, &id).await?;
    let statement = "SELECT first_sequence, last_sequence, public, private FROM log_chunks
                     WHERE run = $1 AND last_sequence >= $2 ORDER BY last_sequence LIMIT $3";
    let rows = tx.query(statement, params![run.number, from, PAGE_CHUNKS]).await?;
    let chunk = |mut row: Row| {
        Ok(LogChunk { first: row.take()?, last: row.take()?, public: row.take()?, private: row.take()? })
    };
    let chunks = rows.into_iter().map(chunk).collect::<Result<_>>()?;
    Ok(LogPage { chunks, last_sequence: run.last_sequence, ended: run.ended.is_some() })
}

async fn approve(tx: Tx<'_>, id: String, round: u32, later_rounds: bool, holder: Option<String>) -> Result<RunRecord> {
    let statement = "UPDATE runs SET approved_round = $2, later_rounds_approved = later_rounds_approved | $3,
                                     woken = parked, holder = CASE WHEN parked = 1 THEN COALESCE($4, holder) ELSE holder END
                     WHERE id = $1 AND ended IS NULL AND approved_round <= $2";
    tx.execute(statement, params![&id, u64::from(round), later_rounds, &holder]).await?;
    tx.notify(Topic::Control(id.clone()));
    tx.notify(Topic::Queue);
    find_run(tx, &id).await
}

async fn request_cancel(tx: Tx<'_>, id: String) -> Result<RunRecord> {
    tx.execute("UPDATE runs SET cancel_requested = 1 WHERE id = $1 AND ended IS NULL", params![&id]).await?;
    tx.notify(Topic::Control(id.clone()));
    tx.notify(Topic::Queue);
    find_run(tx, &id).await
}
