//! Puts runs in line and hands them out.
//!
//! Invariant: a deployment's runs are numbered under a lock on its row, so every process sees them in one order.
//! Invariant: a run is handed out once, and once more each time it has been parked. Otherwise only as abandoned.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::commit::append_log;
use crate::runs::{SELECT_RUNS, find_run, run_from};
use crate::sql::{Param, Row, Tx, params};
use crate::statuses::append_statuses;
use crate::{
    Backlog, Claim, ClaimFilter, DEFAULT_POOL, DeploymentKey, Error, Lease, NewRun, NewRuns, Receipt, Result,
    RunRecord, Store, Topic,
};

/// Holds for an unfinished run whose holder has no lease.
const IS_UNLEASED: &str = "ended IS NULL AND NOT EXISTS (SELECT 1 FROM holders WHERE name = runs.holder)";

/// Holds for a run `r` that can be handed out by the process `$1`.
pub(crate) const IS_UNCLAIMED: &str =
    "r.ended IS NULL AND (r.fence = 0 OR r.parked = 1) AND COALESCE(r.holder, $1) = $1";
/// Holds for such a run if it waits for nothing but that.
pub(crate) const IS_DUE: &str = "r.woken = r.parked AND NOT EXISTS (
    SELECT 1 FROM runs older WHERE r.waits_in_line = 1 AND older.deployment = r.deployment
    AND older.ended IS NULL AND older.plan_only = 0 AND older.number < r.number)";
/// What every claim sets.
pub(crate) const NEW_CLAIM: &str = "fence = fence + 1, last_commit = 0, parked = 0, woken = 0";

/// The runs that this process has tried to claim, without hearing whether it did.
#[derive(Default)]
pub(crate) struct UnconfirmedClaims {
    /// With the fencing number that each claim would have.
    runs: Mutex<BTreeMap<String, u64>>,
    /// Held for a whole claim, so that a second claim does not mistake the first for one whose answer was lost.
    turn: tokio::sync::Mutex<()>,
}

impl UnconfirmedClaims {
    fn first(&self) -> Option<Lease> {
        self.runs.lock().first_key_value().map(|(run, fence)| Lease { run: run.clone(), fence: *fence })
    }
}

impl Store {
    /// Gives them in the order of `new`.
    pub async fn create_runs(&self, new: NewRuns, receipt: Option<Receipt<Vec<RunRecord>>>) -> Result<Vec<RunRecord>> {
        let holder = self.backend.database.holder().await?;
        self.backend.write_once(receipt, |tx| Box::pin(create_runs(tx, new, holder))).await
    }

    /// Takes the oldest woken run, or queued run whose turn has come. A cancelled run is handed out ahead of its turn, and
    /// then must only be ended. If a claim is made but its answer is lost, a later call gives that run.
    pub async fn claim(&self, filter: ClaimFilter) -> Result<Option<Claim>> {
        let _turn = self.unconfirmed.turn.lock().await;
        let holder = self.backend.database.holder().await?;
        while filter != ClaimFilter::Cancelled
            && let Some(lease) = self.unconfirmed.first()
        {
            let id = lease.run.clone();
            let holder = holder.clone();
            let claim = self.backend.write(|tx| Box::pin(recover(tx, lease, holder))).await?;
            self.unconfirmed.runs.lock().remove(&id);
            if claim.is_some() {
                return Ok(claim);
            }
        }
        // Most calls find nothing, and should not wait behind writers to learn that.
        let reader = holder.clone();
        let found = self.backend.read(move |tx| Box::pin(next_in_line(tx, reader, filter, ""))).await?;
        if found.is_none() {
            return Ok(None);
        }
        let unconfirmed = self.unconfirmed.clone();
        let claim = self.backend.write(move |tx| Box::pin(claim(tx, holder, filter, unconfirmed))).await?;
        Ok(claim.inspect(|claim| _ = self.unconfirmed.runs.lock().remove(&claim.run.id)))
    }

    /// Takes over the unfinished runs of dead processes, so that the caller can end them. Parked runs only lose their pins.
    pub async fn claim_abandoned(&self) -> Result<Vec<Claim>> {
        let holders = self.backend.read(|tx| Box::pin(holders_without_lease(tx))).await?;
        let mut claims = Vec::new();
        for mut row in holders {
            let holder: String = row.take()?;
            if self.backend.database.is_dead(&holder)? {
                let heir = self.backend.database.holder().await?;
                claims.extend(self.backend.write(|tx| Box::pin(take_over(tx, holder, heir))).await?);
            }
        }
        Ok(claims)
    }

    /// Takes a run from the holder of a lease, so that the caller can end it. Absent if that no longer holds it.
    pub async fn take_back(&self, lease: &Lease) -> Result<Option<Claim>> {
        let (Lease { run, fence }, heir) = (lease.clone(), self.backend.database.holder().await?);
        let statement = format!(
            "UPDATE runs SET holder = $3, {NEW_CLAIM} WHERE id = $1 AND fence = $2 AND ended IS NULL AND parked = 0
             RETURNING id, fence"
        );
        let taken = self
            .backend
            .write(move |tx| Box::pin(async move { claims(tx, &statement, params![&run, fence, &heir]).await }));
        Ok(taken.await?.pop())
    }

    /// Counts the unfinished runs of all processes.
    pub async fn backlog(&self) -> Result<Backlog> {
        self.backend.read(|tx| Box::pin(backlog(tx))).await
    }

    /// Every unfinished run that this process has been handed, or has taken over without hearing so.
    pub async fn claimed(&self) -> Result<Vec<Claim>> {
        let holder = self.backend.database.holder().await?;
        let mut claims = self.backend.read(|tx| Box::pin(claimed(tx, holder))).await?;
        let doubtful = self.unconfirmed.runs.lock();
        claims.retain(|claim| !doubtful.contains_key(&claim.run.id));
        Ok(claims)
    }
}

/// Makes the deployment if it is new, and locks it until the transaction ends. Gives its id.
pub(crate) async fn lock_deployment(tx: Tx<'_>, key: &DeploymentKey) -> Result<u64> {
    let statement = "INSERT INTO deployments (stack, name) VALUES ($1, $2)
                     ON CONFLICT (stack, name) DO UPDATE SET state_version = deployments.state_version RETURNING id";
    inserted_key(tx.scalar(statement, params![&key.stack, &key.name]).await?)
}

pub(crate) async fn refuse_if_held(tx: Tx<'_>, deployment: u64) -> Result<()> {
    refuse_unfinished(tx, deployment, "AND r.plan_only = 0").await
}

/// Also refuses while a run only plans, since that knows the deployment by its name.
pub(crate) async fn refuse_if_in_use(tx: Tx<'_>, deployment: u64) -> Result<()> {
    refuse_unfinished(tx, deployment, "").await
}

async fn refuse_unfinished(tx: Tx<'_>, deployment: u64, condition: &str) -> Result<()> {
    let statement =
        format!("{SELECT_RUNS} WHERE r.deployment = $1 AND r.ended IS NULL {condition} ORDER BY r.number LIMIT 1");
    match tx.first_row(&statement, params![deployment]).await? {
        Some(row) => Err(Error::Held(Box::new(run_from(tx, row)?))),
        None => Ok(()),
    }
}

fn inserted_key(key: Option<u64>) -> Result<u64> {
    key.ok_or_else(|| Error::Database("a new row has no key".to_owned()))
}

async fn create_runs(tx: Tx<'_>, mut new: NewRuns, holder: String) -> Result<Vec<RunRecord>> {
    let ids: Vec<_> = new.runs.iter().map(|run| run.id.clone()).collect();
    // One order of locking for everyone, so that two such transactions cannot deadlock.
    new.runs.sort_by(|a, b| a.deployment.cmp(&b.deployment));
    let mut deployments = Vec::new();
    for run in &new.runs {
        deployments.push(lock_deployment(tx, &run.deployment).await?);
    }
    let digest = new.configuration.as_ref().map(|configuration| configuration.digest.clone());
    if let Some(configuration) = &new.configuration {
        // The update locks the row, which keeps it from being pruned meanwhile.
        let statement = "INSERT INTO configurations (digest, content) VALUES ($1, $2)
                         ON CONFLICT (digest) DO UPDATE SET digest = excluded.digest";
        let content = tx.seal("configurations.content", params![&digest], &configuration.content)?;
        tx.execute(statement, params![&digest, &content]).await?;
    }
    for (run, deployment) in new.runs.iter().zip(deployments) {
        if !new.queue && !run.plan_only {
            refuse_if_held(tx, deployment).await?;
        }
        let holder = Param::Text(if run.pinned { Some(holder.as_str()) } else { None });
        let statement = "INSERT INTO runs (id, deployment, configuration, created, holder, last_sequence, spec, status,
                                           plan_only, waits_in_line, rollout, details, pool, pin, checks_drift, remote_only)
                         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $5, $14, $15) RETURNING number";
        let now = SystemTime::now();
        let NewRun { id, log, spec, status, plan_only, rollout, details, .. } = run;
        let spec = &tx.seal("runs.spec", params![id], spec)?;
        let waits = new.queue || !plan_only;
        let pool = Param::Text(run.pool.as_deref().or(Some(DEFAULT_POOL)));
        let values = params![
            id,
            deployment,
            &digest,
            now,
            holder,
            log.last,
            spec,
            status,
            *plan_only,
            waits,
            rollout,
            details,
            pool,
            run.checks_drift,
            run.remote_only
        ];
        let number = inserted_key(tx.scalar(statement, values).await?)?;
        append_log(tx, number, &run.log).await?;
    }
    let mut created = Vec::new();
    for id in &ids {
        let run = find_run(tx, id).await?;
        append_statuses(tx, (run.number, id), std::slice::from_ref(&run.status)).await?;
        created.push(run);
    }
    tx.notify(Topic::Queue);
    Ok(created)
}

async fn next_in_line(tx: Tx<'_>, holder: String, filter: ClaimFilter, locking: &str) -> Result<Option<String>> {
    let statement = format!(
        "SELECT r.id FROM runs r WHERE {IS_UNCLAIMED}
           AND (r.cancel_requested = 1
                OR (CASE WHEN r.holder IS NULL THEN CAST($2 AS BIGINT) ELSE CAST($3 AS BIGINT) END = 1
                    AND r.pool = '{DEFAULT_POOL}' AND r.remote_only = 0 AND {IS_DUE}))
         ORDER BY r.number LIMIT 1 {locking}"
    );
    tx.scalar(&statement, params![&holder, filter == ClaimFilter::Any, filter != ClaimFilter::Cancelled]).await
}

async fn claim(
    tx: Tx<'_>,
    holder: String,
    filter: ClaimFilter,
    unconfirmed: Arc<UnconfirmedClaims>,
) -> Result<Option<Claim>> {
    let Some(id) = next_in_line(tx, holder.clone(), filter, "FOR UPDATE OF r SKIP LOCKED").await? else {
        return Ok(None);
    };
    let statement =
        &format!("UPDATE runs SET holder = $2, worker = NULL, {NEW_CLAIM} WHERE id = $1 RETURNING id, fence");
    let claim = claims(tx, statement, params![&id, &holder]).await?.pop();
    Ok(claim.inspect(|claim| _ = unconfirmed.runs.lock().insert(id, claim.lease.fence)))
}

async fn recover(tx: Tx<'_>, Lease { run, fence }: Lease, holder: String) -> Result<Option<Claim>> {
    // The first statement waits for a commit that is still on its way.
    tx.query("SELECT id FROM runs WHERE id = $1 FOR UPDATE", params![&run]).await?;
    let statement =
        "SELECT id, fence FROM runs WHERE id = $1 AND holder = $2 AND fence = $3 AND ended IS NULL AND parked = 0";
    Ok(claims(tx, statement, params![&run, &holder, fence]).await?.pop())
}

async fn holders_without_lease(tx: Tx<'_>) -> Result<Vec<Row>> {
    let statement = format!("SELECT DISTINCT holder FROM runs WHERE holder IS NOT NULL AND {IS_UNLEASED}");
    tx.query(&statement, &[]).await
}

async fn take_over(tx: Tx<'_>, dead: String, heir: String) -> Result<Vec<Claim>> {
    // A holder that was only paused may have renewed its lease by now, and claimed more.
    let unpin = format!("UPDATE runs SET holder = NULL, pin = NULL WHERE holder = $1 AND parked = 1 AND {IS_UNLEASED}");
    tx.execute(&unpin, params![&dead]).await?;
    tx.notify(Topic::Queue);
    let statement = &format!(
        "UPDATE runs SET holder = $2, {NEW_CLAIM} WHERE holder = $1 AND parked = 0 AND {IS_UNLEASED}
         RETURNING id, fence"
    );
    let claims = claims(tx, statement, params![&dead, &heir]).await?;
    for claim in &claims {
        tx.notify(Topic::Control(claim.run.id.clone()));
    }
    Ok(claims)
}

async fn claimed(tx: Tx<'_>, holder: String) -> Result<Vec<Claim>> {
    claims(
        tx,
        "SELECT id, fence FROM runs WHERE holder = $1 AND ended IS NULL AND fence > 0 AND parked = 0",
        params![&holder],
    )
    .await
}

async fn backlog(tx: Tx<'_>) -> Result<Backlog> {
    let statement =
        "SELECT COUNT(CASE WHEN fence = 0 THEN 1 END), COUNT(CASE WHEN fence > 0 AND parked = 0 THEN 1 END),
                            COUNT(CASE WHEN parked = 1 THEN 1 END), MIN(CASE WHEN fence = 0 THEN created END)
                     FROM runs WHERE ended IS NULL";
    let Some(mut row) = tx.first_row(statement, &[]).await? else { return Ok(Backlog::default()) };
    Ok(Backlog { queued: row.take()?, claimed: row.take()?, parked: row.take()?, queued_since: row.take()? })
}

/// Runs a statement that gives runs' ids and fencing numbers.
pub(crate) async fn claims(tx: Tx<'_>, statement: &str, params: &[Param<'_>]) -> Result<Vec<Claim>> {
    let mut claims = Vec::new();
    for mut row in tx.query(statement, params).await? {
        let lease = Lease { run: row.take()?, fence: row.take()? };
        claims.push(Claim { run: find_run(tx, &lease.run).await?, lease });
    }
    Ok(claims)
}
