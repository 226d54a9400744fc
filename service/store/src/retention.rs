//! Bounds what is kept of each deployment's past.
//!
//! Invariant: the current state with the run that made it, unfinished runs and the latest run of each kind are kept.
//! Invariant: no kind of run pushes out another.

use crate::answers::drop_old_answers;
use crate::late::drop_obsolete;
use crate::sql::{Param, Row, Tx, lists, params};
use crate::{Error, Receipt, Result, Store};

const COLUMNS: &str = "applies, saved_plans, plans, bytes, state_versions";
/// A plan reads the version before the one that an apply is writing.
const MIN_STATE_VERSIONS: u64 = 2;

/// How much is kept for each deployment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    pub applies: u64,
    /// Those that were made from the current state.
    pub saved_plans: u64,
    pub plans: u64,
    /// For the logs and plans of each kind of run.
    pub bytes: u64,
    pub state_versions: u64,
}

impl Store {
    /// Sets the bounds that are not 0, and gives all of them. They hold from a deployment's next run or edit on.
    pub async fn update_retention(&self, changes: Retention, receipt: Option<Receipt<Retention>>) -> Result<Retention> {
        if changes == Retention::default() {
            return self.backend.read(|tx| Box::pin(read_retention(tx))).await;
        }
        self.backend.write_once(receipt, move |tx| Box::pin(update_retention(tx, changes))).await
    }

    /// A failure only puts the work off until next time, so it does not fail the write that came before.
    pub(crate) async fn prune(&self, deployment: u64) {
        let pruned = self.backend.write(move |tx| {
            Box::pin(async move {
                let retention = read_retention(tx).await?;
                prune_runs(tx, deployment, retention).await?;
                drop_old_answers(tx).await?;
                drop_obsolete(tx, deployment).await?;
                prune_state(tx, deployment, retention.state_versions).await
            })
        });
        if let Err(error) = pruned.await {
            tracing::warn!(%error, "cannot drop old runs and state versions");
        }
    }
}

async fn read_retention(tx: Tx<'_>) -> Result<Retention> {
    let row = tx.first_row(&format!("SELECT {COLUMNS} FROM retention"), &[]).await?;
    let mut row: Row = row.ok_or_else(|| Error::Database("its table `retention` is empty".to_owned()))?;
    let (applies, saved_plans, plans, bytes) = (row.take()?, row.take()?, row.take()?, row.take()?);
    Ok(Retention { applies, saved_plans, plans, bytes, state_versions: row.take::<u64>()?.max(MIN_STATE_VERSIONS) })
}

async fn update_retention(tx: Tx<'_>, changes: Retention) -> Result<Retention> {
    let Retention { applies, saved_plans, plans, bytes, state_versions } = changes;
    for (column, bound) in COLUMNS.split(", ").zip([applies, saved_plans, plans, bytes, state_versions]) {
        if bound > 0 {
            tx.execute(&format!("UPDATE retention SET {column} = $1"), params![bound]).await?;
        }
    }
    tx.expect_idle();
    read_retention(tx).await
}

async fn prune_runs(tx: Tx<'_>, deployment: u64, retention: Retention) -> Result<()> {
    // The turns of a rollout's unfinished runs depend on how its others have ended.
    let statement = "
        SELECT r.number, r.kept_bytes,
               CAST(CASE WHEN r.plan_only = 0 THEN 0
                         WHEN r.version_before = d.state_version AND EXISTS (SELECT 1 FROM plans WHERE run = r.number) THEN 1
                         WHEN r.checks_drift = 1 THEN 3
                         ELSE 2 END AS BIGINT),
               CAST(CASE WHEN r.id = (SELECT run FROM state_versions WHERE deployment = d.id AND version = d.state_version)
                           OR EXISTS (SELECT 1 FROM runs other WHERE other.rollout = r.rollout AND other.ended IS NULL)
                         THEN 1 ELSE 0 END AS BIGINT)
        FROM runs r JOIN deployments d ON d.id = r.deployment
        WHERE r.deployment = $1 AND r.ended IS NOT NULL ORDER BY r.number DESC";
    let bounds = [retention.applies, retention.saved_plans, retention.plans, retention.plans];
    let (mut counts, mut bytes) = ([0; 4], [0; 4]);
    let mut dropped: Vec<[Param; 1]> = Vec::new();
    for mut row in tx.query(statement, params![deployment]).await? {
        let (number, size): (u64, u64) = (row.take()?, row.take()?);
        let (kind, is_needed): (usize, bool) = (row.take::<u32>()? as usize, row.take()?);
        counts[kind] += 1;
        bytes[kind] += size;
        if counts[kind] > 1 && !is_needed && (counts[kind] > bounds[kind] || bytes[kind] > retention.bytes) {
            dropped.push([number.into()]);
        }
    }
    if dropped.is_empty() {
        return Ok(());
    }
    tx.execute_each("DELETE FROM runs WHERE number = $1", &lists(&dropped)).await?;
    drop_unused_configurations(tx).await
}

pub(crate) async fn drop_unused_configurations(tx: Tx<'_>) -> Result<()> {
    let statement = "DELETE FROM configurations
                     WHERE NOT EXISTS (SELECT 1 FROM runs WHERE configuration = configurations.digest)";
    tx.execute(statement, &[]).await
}

async fn prune_state(tx: Tx<'_>, deployment: u64, kept: u64) -> Result<()> {
    let statement = "SELECT version FROM state_versions WHERE deployment = $1 ORDER BY version DESC LIMIT 1 OFFSET $2";
    let Some(newest_dropped) = tx.scalar::<u64>(statement, params![deployment, kept]).await? else {
        return Ok(());
    };
    let bounds = params![deployment, newest_dropped];
    tx.execute("DELETE FROM state_versions WHERE deployment = $1 AND version <= $2", bounds).await?;
    let replaced = "DELETE FROM state_entries WHERE deployment = $1 AND version <= $2 AND EXISTS (
                        SELECT 1 FROM state_entries later WHERE later.deployment = $1 AND later.key = state_entries.key
                        AND later.version > state_entries.version AND later.version <= $2 + 1)";
    tx.execute(replaced, bounds).await?;
    tx.execute("DELETE FROM state_entries WHERE deployment = $1 AND version <= $2 AND value IS NULL", bounds).await
}
