//! Bounds what is kept of each deployment's past.
//!
//! Invariant: the current state, unfinished runs and the latest run that ended are always kept.

use crate::late::drop_obsolete;
use crate::sql::{Tx, params};
use crate::{Result, Store};

/// How much is kept for each deployment.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub runs: u64,
    /// For the logs and saved plans of its runs together.
    pub run_bytes: u64,
    pub state_versions: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { runs: 100, run_bytes: 256 << 20, state_versions: 100 }
    }
}

impl Store {
    /// A failure only puts the work off until next time, so it does not fail the write that came before.
    pub(crate) async fn prune(&self, deployment: u64) {
        let retention = self.retention;
        let pruned = self.backend.write(move |tx| {
            Box::pin(async move {
                prune_runs(tx, deployment, retention).await?;
                drop_obsolete(tx, deployment).await?;
                prune_state(tx, deployment, retention.state_versions.max(1)).await
            })
        });
        if let Err(error) = pruned.await {
            tracing::warn!(%error, "cannot drop old runs and state versions");
        }
    }
}

async fn prune_runs(tx: Tx<'_>, deployment: u64, retention: Retention) -> Result<()> {
    let statement =
        "SELECT number, kept_bytes FROM runs WHERE deployment = $1 AND ended IS NOT NULL ORDER BY number DESC";
    let mut bytes = 0;
    for (mut row, newer) in tx.query(statement, params![deployment]).await?.into_iter().zip(0..) {
        let number: u64 = row.take()?;
        bytes += row.take::<u64>()?;
        if newer > 0 && (newer >= retention.runs || bytes > retention.run_bytes) {
            let statement = "DELETE FROM runs WHERE deployment = $1 AND ended IS NOT NULL AND number <= $2";
            tx.execute(statement, params![deployment, number]).await?;
            return drop_unused_configurations(tx).await;
        }
    }
    Ok(())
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
