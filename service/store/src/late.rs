//! Keeps the results of changes that ended after their process had lost its claim on the run.
//!
//! Invariant: a late result never changes state by itself, and one that lasts goes only with an edit that names it.

use crate::keys::StoredKey;
use crate::queue::lock_deployment;
use crate::sql::{Param, Row, Tx, lists, params};
use crate::{DeploymentKey, LateResult, Result, Store};

const VALUE: &str = "late_results.value";

/// Holds for a row of `late_results` that does not last, once its key has left the state.
const IS_OBSOLETE: &str = "late_results.lasts = 0 AND (
    SELECT e.value FROM state_entries e WHERE e.deployment = late_results.deployment AND e.key = late_results.key
    ORDER BY e.version DESC LIMIT 1) IS NULL";

impl Store {
    pub async fn keep_late_results(&self, key: &DeploymentKey, results: Vec<LateResult>) -> Result<()> {
        let key = key.clone();
        self.backend.write(|tx| Box::pin(keep(tx, key, results))).await
    }

    /// Lists them in the order of their keys.
    pub async fn late_results(&self, key: &DeploymentKey) -> Result<Vec<LateResult>> {
        let key = key.clone();
        self.backend.read(|tx| Box::pin(list(tx, key))).await
    }
}

async fn keep(tx: Tx<'_>, key: DeploymentKey, results: Vec<LateResult>) -> Result<()> {
    let deployment = lock_deployment(tx, &key).await?;
    let mut sealed = Vec::with_capacity(results.len());
    for result in &results {
        let key = StoredKey::new(&result.key);
        let value = tx.seal_some(VALUE, params![deployment, key.indexed()], &result.value)?;
        sealed.push((key, value, result.lasts));
    }
    let rows: Vec<[Param; 5]> = sealed
        .iter()
        .map(|(key, value, lasts)| [deployment.into(), key.indexed(), value.into(), (*lasts).into(), key.long()])
        .collect();
    let statement = "INSERT INTO late_results (deployment, key, value, lasts, long_key) VALUES ($1, $2, $3, $4, $5)
                     ON CONFLICT (deployment, key) DO UPDATE SET value = excluded.value, lasts = excluded.lasts";
    tx.execute_each(statement, &lists(&rows)).await
}

async fn list(tx: Tx<'_>, key: DeploymentKey) -> Result<Vec<LateResult>> {
    let statement = format!(
        "SELECT d.id, COALESCE(long_key, key), value, lasts
         FROM late_results JOIN deployments d ON d.id = late_results.deployment
         WHERE d.stack = $1 AND d.name = $2 AND NOT ({IS_OBSOLETE})"
    );
    let rows = tx.query(&statement, params![&key.stack, &key.name]).await?;
    let result = |mut row: Row| {
        let (deployment, key): (u64, String) = (row.take()?, row.take()?);
        let value = tx.open_some(VALUE, params![deployment, StoredKey::new(&key).indexed()], row.take()?)?;
        Ok(LateResult { key, value, lasts: row.take()? })
    };
    let mut results = rows.into_iter().map(result).collect::<Result<Vec<_>>>()?;
    results.sort_by(|a, b| a.key.cmp(&b.key));
    Ok(results)
}

pub(crate) async fn drop_resolved(tx: Tx<'_>, deployment: u64, keys: &[String]) -> Result<()> {
    let keys: Vec<_> = keys.iter().map(|key| StoredKey::new(key)).collect();
    let rows: Vec<[Param; 2]> = keys.iter().map(|key| [deployment.into(), key.indexed()]).collect();
    tx.execute_each("DELETE FROM late_results WHERE deployment = $1 AND key = $2", &lists(&rows)).await
}

pub(crate) async fn drop_obsolete(tx: Tx<'_>, deployment: u64) -> Result<()> {
    tx.execute(&format!("DELETE FROM late_results WHERE deployment = $1 AND {IS_OBSOLETE}"), params![deployment]).await
}
