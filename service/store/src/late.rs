//! Keeps the results of changes that ended after their process had lost its claim on the run.
//!
//! Invariant: a late result never changes state by itself, and one that lasts goes only with an edit that names it.

use crate::keys::StoredKey;
use crate::queue::lock_deployment;
use crate::sql::{Param, Row, Tx, lists, params};
use crate::{DeploymentKey, LateResult, Result, Store};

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
    let keyed: Vec<_> = results.iter().map(|result| (StoredKey::new(&result.key), result)).collect();
    let rows: Vec<[Param; 5]> = keyed
        .iter()
        .map(|(key, it)| [deployment.into(), key.indexed(), (&it.value).into(), it.lasts.into(), key.long()])
        .collect();
    let statement = "INSERT INTO late_results (deployment, key, value, lasts, long_key) VALUES ($1, $2, $3, $4, $5)
                     ON CONFLICT (deployment, key) DO UPDATE SET value = excluded.value, lasts = excluded.lasts";
    tx.execute_each(statement, &lists(&rows)).await
}

async fn list(tx: Tx<'_>, key: DeploymentKey) -> Result<Vec<LateResult>> {
    let statement = format!(
        "SELECT COALESCE(long_key, key), value, lasts
         FROM late_results JOIN deployments d ON d.id = late_results.deployment
         WHERE d.stack = $1 AND d.name = $2 AND NOT ({IS_OBSOLETE})"
    );
    let result = |mut row: Row| Ok(LateResult { key: row.take()?, value: row.take()?, lasts: row.take()? });
    let rows = tx.query(&statement, params![&key.stack, &key.name]).await?;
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
