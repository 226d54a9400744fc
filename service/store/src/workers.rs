//! Workers on other machines: their tokens, their leases and their claims.
//!
//! Invariant: a run that a worker holds has no holder, and that worker has a row. Both change in one transaction.

use std::time::SystemTime;

use crate::queue::{IS_DUE, IS_UNCLAIMED, NEW_CLAIM, claims};
use crate::sql::{Param, Row, Tx, params};
use crate::state::sorted_pairs;
use crate::{Claim, Lease, Receipt, Result, Store, Topic, Worker, WorkerRecord};

const IS_WITH_WORKER: &str = "ended IS NULL AND parked = 0 AND holder IS NULL";

impl Store {
    pub async fn add_worker_token(&self, digest: String, pool: String, receipt: Option<Receipt<()>>) -> Result<()> {
        let statement = "INSERT INTO worker_tokens (digest, pool) VALUES ($1, $2)";
        self.backend
            .write_once(receipt, move |tx| {
                Box::pin(async move { tx.execute(statement, params![&digest, &pool]).await })
            })
            .await
    }

    /// Gives how many there were.
    pub async fn revoke_worker_tokens(&self, pool: String, receipt: Option<Receipt<usize>>) -> Result<usize> {
        let statement = "DELETE FROM worker_tokens WHERE pool = $1 RETURNING pool";
        let revoked = self.backend.write_once(receipt, move |tx| {
            Box::pin(async move { Ok(tx.query(statement, params![&pool]).await?.len()) })
        });
        revoked.await
    }

    pub async fn has_worker_token(&self, pool: String) -> Result<bool> {
        let statement = "SELECT pool FROM worker_tokens WHERE pool = $1 LIMIT 1";
        let found = self.backend.read(move |tx| Box::pin(async move { tx.first_row(statement, params![&pool]).await }));
        Ok(found.await?.is_some())
    }

    pub async fn pool_of_token(&self, digest: String) -> Result<Option<String>> {
        let statement = "SELECT pool FROM worker_tokens WHERE digest = $1";
        self.backend.read(move |tx| Box::pin(async move { tx.scalar(statement, params![&digest]).await })).await
    }

    /// Lists them by pool and name.
    pub async fn workers(&self) -> Result<Vec<WorkerRecord>> {
        self.backend.read(|tx| Box::pin(list(tx))).await
    }

    /// For each pool, how many runs wait for nothing but a worker.
    pub async fn due_runs(&self) -> Result<Vec<(String, u64)>> {
        let statement = format!(
            "SELECT r.pool, COUNT(*) FROM runs r WHERE r.ended IS NULL AND (r.fence = 0 OR r.parked = 1) AND {IS_DUE}
             GROUP BY r.pool"
        );
        self.backend.read(move |tx| Box::pin(async move { sorted_pairs(tx.query(&statement, &[]).await?) })).await
    }

    pub async fn renew_worker(&self, worker: Worker) -> Result<()> {
        self.backend.write(move |tx| Box::pin(async move { renew(tx, &worker).await })).await
    }

    /// A claim of the worker's that is not among those that it knows of, since the answer that held it was lost.
    pub async fn unheard_claim(&self, worker: &Worker, known: Vec<Lease>) -> Result<Option<Claim>> {
        let Worker { id, pool, .. } = worker.clone();
        let statement = format!("SELECT id, fence FROM runs WHERE worker = $1 AND pool = $2 AND {IS_WITH_WORKER}");
        let held =
            self.backend.read(move |tx| Box::pin(async move { claims(tx, &statement, params![&id, &pool]).await }));
        Ok(held.await?.into_iter().find(|claim| !known.contains(&claim.lease) && claim.run.last_commit == 0))
    }

    /// Hands a worker the oldest run of its pool that is due.
    pub async fn claim_for(&self, worker: &Worker) -> Result<Option<Claim>> {
        let (worker, holder) = (worker.clone(), self.backend.database.holder().await?);
        // Most calls find nothing, and should not wait behind writers to learn that.
        let (reader, pool) = (holder.clone(), worker.pool.clone());
        if self.backend.read(move |tx| Box::pin(next_in_pool(tx, reader, pool, ""))).await?.is_none() {
            return Ok(None);
        }
        self.backend.write(move |tx| Box::pin(claim(tx, holder, worker))).await
    }

    /// Forgets a worker, and takes over its runs so that the caller can end them. With `renewals`, only if its lease has not
    /// been renewed since.
    pub async fn remove_worker(&self, worker: &Worker, renewals: Option<u64>) -> Result<Vec<Claim>> {
        let (worker, heir) = (worker.clone(), self.backend.database.holder().await?);
        self.backend.write(move |tx| Box::pin(remove(tx, worker, renewals, heir))).await
    }
}

async fn list(tx: Tx<'_>) -> Result<Vec<WorkerRecord>> {
    let statement = format!("SELECT worker, id FROM runs WHERE worker IS NOT NULL AND {IS_WITH_WORKER}");
    let runs: Vec<(String, String)> = sorted_pairs(tx.query(&statement, &[]).await?)?;
    let record = |mut row: Row| {
        let (id, name, pool) = (row.take()?, row.take()?, row.take()?);
        let runs = runs.iter().filter(|(worker, _)| *worker == id).map(|(_, run)| run.clone()).collect();
        let worker = Worker { id, name, pool, max_runs: row.take()?, lease_seconds: row.take()? };
        Ok(WorkerRecord { worker, renewals: row.take()?, renewed: row.take()?, runs })
    };
    let rows = tx.query("SELECT id, name, pool, max_runs, lease, renewals, renewed FROM workers", &[]).await?;
    let mut records = rows.into_iter().map(record).collect::<Result<Vec<_>>>()?;
    records.sort_by(|a, b| (&a.worker.pool, &a.worker.name).cmp(&(&b.worker.pool, &b.worker.name)));
    Ok(records)
}

async fn renew(tx: Tx<'_>, Worker { id, name, pool, max_runs, lease_seconds }: &Worker) -> Result<()> {
    let statement =
        "INSERT INTO workers (id, name, pool, max_runs, lease, renewals, renewed) VALUES ($1, $2, $3, $4, $5, 0, $6)
                     ON CONFLICT (id) DO UPDATE SET renewals = workers.renewals + 1, lease = $5, renewed = $6";
    tx.execute(statement, params![id, name, pool, *max_runs, *lease_seconds, SystemTime::now()]).await
}

async fn next_in_pool(tx: Tx<'_>, holder: String, pool: String, locking: &str) -> Result<Option<String>> {
    let statement = format!(
        "SELECT r.id FROM runs r WHERE {IS_UNCLAIMED} AND r.pool = $2 AND r.cancel_requested = 0 AND {IS_DUE}
         ORDER BY r.number LIMIT 1 {locking}"
    );
    tx.scalar(&statement, params![&holder, &pool]).await
}

async fn claim(tx: Tx<'_>, holder: String, worker: Worker) -> Result<Option<Claim>> {
    renew(tx, &worker).await?;
    let Some(id) = next_in_pool(tx, holder, worker.pool, "FOR UPDATE OF r SKIP LOCKED").await? else { return Ok(None) };
    let statement = format!(
        "UPDATE runs SET holder = NULL, worker = $2, worker_name = $3, {NEW_CLAIM} WHERE id = $1 RETURNING id, fence"
    );
    Ok(claims(tx, &statement, params![&id, &worker.id, &worker.name]).await?.pop())
}

async fn remove(
    tx: Tx<'_>,
    Worker { id, pool, .. }: Worker,
    renewals: Option<u64>,
    heir: String,
) -> Result<Vec<Claim>> {
    let statement =
        "DELETE FROM workers WHERE id = $1 AND pool = $2 AND renewals = COALESCE($3, renewals) RETURNING id";
    if tx.first_row(statement, params![&id, &pool, renewals.map_or(Param::Integer(None), Param::from)]).await?.is_none()
    {
        return Ok(Vec::new());
    }
    let statement =
        format!("UPDATE runs SET holder = $2, {NEW_CLAIM} WHERE worker = $1 AND {IS_WITH_WORKER} RETURNING id, fence");
    let claims = claims(tx, &statement, params![&id, &heir]).await?;
    claims.iter().for_each(|claim| tx.notify(Topic::Control(claim.run.id.clone())));
    Ok(claims)
}
