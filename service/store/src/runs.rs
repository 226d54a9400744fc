//! Reads runs and their logs.

use bytes::Bytes;

use crate::sql::{Cell, Param, Row, Tx, params};
use crate::{DeploymentKey, Error, LogChunk, LogPage, Result, RunFilter, RunRecord, Store};

/// The most chunks in a page of a log.
const PAGE_CHUNKS: u64 = 16;

/// The start of a query whose rows [`run_from`] reads.
pub(crate) const SELECT_RUNS: &str = "
    SELECT r.id, r.number, d.stack, d.name, r.spec, r.status, r.created, r.ended, r.last_sequence,
           r.approved_round, r.later_rounds_approved, r.cancel_requested, r.plan_only, r.rollout, r.details,
           r.parked, r.holder, r.version_before, r.version_after, r.decisions, r.logged_decisions,
           CAST(CASE WHEN r.fence > 0 AND r.parked = 0 THEN 1 ELSE 0 END AS BIGINT),
           r.pool, r.worker, r.worker_name, r.fence, r.last_commit, r.remote_only, r.review
    FROM runs r JOIN deployments d ON d.id = r.deployment";

pub(crate) fn run_from(tx: Tx<'_>, mut row: Row) -> Result<RunRecord> {
    let id: String = row.take()?;
    Ok(RunRecord {
        id: id.clone(),
        number: row.take()?,
        deployment: DeploymentKey { stack: row.take()?, name: row.take()? },
        spec: tx.open("runs.spec", params![&id], row.take()?)?,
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
        decisions: tx.open_some("runs.decisions", params![&id], row.take()?)?.unwrap_or_default(),
        logged_decisions: row.take()?,
        is_executing: row.take()?,
        pool: row.take()?,
        worker: row.take()?,
        worker_name: row.take()?,
        fence: row.take()?,
        last_commit: row.take()?,
        remote_only: row.take()?,
        review: tx.open_some("runs.review", params![&id], row.take()?)?.unwrap_or_default(),
    })
}

pub(crate) async fn select_runs(tx: Tx<'_>, condition: &str, params: &[Param<'_>]) -> Result<Vec<RunRecord>> {
    let rows = tx.query(&format!("{SELECT_RUNS} WHERE {condition}"), params).await?;
    rows.into_iter().map(|row| run_from(tx, row)).collect()
}

pub(crate) async fn find_run(tx: Tx<'_>, id: &String) -> Result<RunRecord> {
    select_runs(tx, "r.id = $1", params![id]).await?.pop().ok_or_else(|| Error::NoSuchRun(id.clone()))
}

/// Reads the sealed `column` that a statement gives after the one value of its table's key.
pub(crate) async fn attachment(
    tx: Tx<'_>,
    column: &str,
    statement: &str,
    params: &[Param<'_>],
) -> Result<Option<Bytes>> {
    let row = tx.first_row(statement, params).await?.map(Row::into_cells);
    match row.as_deref() {
        Some([Cell::Integer(key), content]) => tx.open_some(column, &[Param::Integer(Some(*key))], content.blob()),
        Some([Cell::Text(key), content]) => tx.open_some(column, params![key], content.blob()),
        _ => Ok(None),
    }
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

    /// Reads on from the chunk that holds event `from`. The private form is left out unless it is asked for.
    pub async fn read_log(&self, id: &str, from: u64, with_private: bool) -> Result<LogPage> {
        let id = id.to_owned();
        self.backend.read(move |tx| Box::pin(read_log(tx, id, from, with_private))).await
    }

    /// The configuration that a run was created with, if any.
    pub async fn configuration(&self, run: &str) -> Result<Option<Bytes>> {
        let statement = "SELECT c.digest, c.content FROM runs r JOIN configurations c ON c.digest = r.configuration WHERE r.id = $1";
        self.attachment("configurations.content", statement, run).await
    }

    /// The plan that a run committed, if any.
    pub async fn plan(&self, run: &str) -> Result<Option<Bytes>> {
        let statement = "SELECT p.run, p.content FROM runs r JOIN plans p ON p.run = r.number WHERE r.id = $1";
        self.attachment("plans.content", statement, run).await
    }

    async fn attachment(&self, column: &'static str, statement: &'static str, run: &str) -> Result<Option<Bytes>> {
        let run = run.to_owned();
        self.backend
            .read(move |tx| Box::pin(async move { attachment(tx, column, statement, params![&run]).await }))
            .await
    }
}

async fn list_runs(tx: Tx<'_>, filter: RunFilter) -> Result<Vec<RunRecord>> {
    let unfinished = if filter.unfinished_only { "AND r.ended IS NULL" } else { "" };
    let condition = format!(
        "d.stack = COALESCE($1, d.stack) AND d.name = COALESCE($2, d.name) AND r.number < $3
         {unfinished} ORDER BY r.number DESC LIMIT $4"
    );
    let before = filter.before.unwrap_or(u64::MAX);
    let limit = u64::from(filter.limit);
    select_runs(tx, &condition, params![&filter.stack, &filter.deployment, before, limit]).await
}

async fn read_log(tx: Tx<'_>, id: String, from: u64, with_private: bool) -> Result<LogPage> {
    let run = find_run(tx, &id).await?;
    let statement = "SELECT first_sequence, last_sequence, public, CASE WHEN CAST($4 AS BIGINT) = 1 THEN private END FROM log_chunks
                     WHERE run = $1 AND last_sequence >= $2 ORDER BY last_sequence LIMIT $3";
    let rows = tx.query(statement, params![run.number, from, PAGE_CHUNKS, with_private]).await?;
    let chunk = |mut row: Row| {
        let (first, last): (u64, u64) = (row.take()?, row.take()?);
        let public = tx.open("log_chunks.public", params![run.number, last], row.take()?)?;
        let private = tx.open_some("log_chunks.private", params![run.number, last], row.take()?)?;
        Ok(LogChunk { first, last, public, private, long_texts: Vec::new() })
    };
    let chunks = rows.into_iter().map(chunk).collect::<Result<_>>()?;
    Ok(LogPage { chunks, last_sequence: run.last_sequence, ended: run.ended.is_some() })
}
