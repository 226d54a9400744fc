//! Lists, renames and deletes deployments, and keeps the origin that each stack is bound to.
//!
//! Invariant: a deployment that has an unfinished run keeps its name and its rows.

use std::collections::BTreeSet;

use bytes::Bytes;

use crate::queue::refuse_if_in_use;
use crate::retention::drop_unused_configurations;
use crate::runs::{SELECT_RUNS, run_from};
use crate::sql::{Row, Tx, params};
use crate::state::{key_starts_with, sorted_pairs};
use crate::{DeploymentKey, DeploymentRecord, Error, Receipt, Result, Store};

const LOCK: &str = "FOR UPDATE";

impl Store {
    /// Lists the deployments of one stack or of all, in order.
    pub async fn deployments(&self, stack: Option<String>) -> Result<Vec<DeploymentRecord>> {
        self.backend.read(|tx| Box::pin(list_deployments(tx, stack))).await
    }

    /// The deployments that have a late result that lasts, or a key of state that starts with one of the prefixes.
    pub async fn deployments_holding(
        &self,
        stack: Option<String>,
        prefixes: &'static [&'static str],
    ) -> Result<BTreeSet<DeploymentKey>> {
        self.backend.read(move |tx| Box::pin(deployments_holding(tx, stack, prefixes))).await
    }

    /// The current version of a deployment's state. Fails while it has an unfinished run.
    pub async fn idle_state_version(&self, key: &DeploymentKey) -> Result<u64> {
        let key = key.clone();
        let found = self
            .backend
            .read(|tx| Box::pin(async move { find_idle(tx, &key, "").await?.ok_or(Error::NoSuchDeployment(key)) }));
        Ok(found.await?.1)
    }

    /// Keeps its state, history and runs. A deployment of the new name that has never had state is deleted.
    pub async fn rename_deployment(&self, key: &DeploymentKey, name: &str, receipt: Option<Receipt<()>>) -> Result<()> {
        let key = key.clone();
        let name = name.to_owned();
        self.backend.write_once(receipt, |tx| Box::pin(rename(tx, key, name))).await
    }

    /// Deletes its history and runs too, unless its state has moved on from `version`. Deleting a stack's last
    /// deployment also deletes its origin and published values.
    pub async fn delete_deployment(
        &self,
        key: &DeploymentKey,
        version: u64,
        receipt: Option<Receipt<()>>,
    ) -> Result<()> {
        let key = key.clone();
        self.backend.write_once(receipt, move |tx| Box::pin(delete(tx, key, version))).await
    }

    /// The origins of one stack or of all, by the stack's name.
    pub async fn origins(&self, stack: Option<String>) -> Result<Vec<(String, Bytes)>> {
        let statement = "SELECT stack, origin FROM stack_origins WHERE stack = COALESCE($1, stack)";
        self.backend
            .read(move |tx| Box::pin(async move { sorted_pairs(tx.query(statement, params![&stack]).await?) }))
            .await
    }

    /// Binds a stack to an origin if it is still bound to `before`. Says whether it was.
    pub async fn bind(
        &self,
        stack: &str,
        before: Option<Bytes>,
        origin: Bytes,
        receipt: Option<Receipt<()>>,
    ) -> Result<bool> {
        let stack = stack.to_owned();
        match self.backend.write_once(receipt, |tx| Box::pin(bind(tx, stack, before, origin))).await {
            Err(Error::BoundMeanwhile) => Ok(false),
            result => result.map(|()| true),
        }
    }
}

async fn list_deployments(tx: Tx<'_>, stack: Option<String>) -> Result<Vec<DeploymentRecord>> {
    let statement = "SELECT stack, name, state_version FROM deployments WHERE stack = COALESCE($1, stack)";
    let record = |mut row: Row| {
        let key = DeploymentKey { stack: row.take()?, name: row.take()? };
        Ok(DeploymentRecord { key, state_version: row.take()?, latest_run: None })
    };
    let mut records =
        tx.query(statement, params![&stack]).await?.into_iter().map(record).collect::<Result<Vec<_>>>()?;
    records.sort_by(|a, b| a.key.cmp(&b.key));

    let statement = format!(
        "{SELECT_RUNS} WHERE d.stack = COALESCE($1, d.stack)
         AND r.number = COALESCE((SELECT MIN(number) FROM runs WHERE deployment = d.id AND ended IS NULL AND plan_only = 0),
                                 (SELECT MAX(number) FROM runs WHERE deployment = d.id))"
    );
    for row in tx.query(&statement, params![&stack]).await? {
        let run = run_from(tx, row)?;
        if let Ok(index) = records.binary_search_by(|record| record.key.cmp(&run.deployment)) {
            records[index].latest_run = Some(run);
        }
    }
    Ok(records)
}

async fn deployments_holding(tx: Tx<'_>, stack: Option<String>, prefixes: &[&str]) -> Result<BTreeSet<DeploymentKey>> {
    let statement = format!(
        "SELECT d.stack, d.name FROM deployments d WHERE d.stack = COALESCE($1, d.stack) AND (
             EXISTS (SELECT 1 FROM state_entries e WHERE e.deployment = d.id AND ({}) AND e.value IS NOT NULL
                     AND NOT EXISTS (SELECT 1 FROM state_entries later WHERE later.deployment = d.id
                                     AND later.key = e.key AND later.version > e.version))
             OR EXISTS (SELECT 1 FROM late_results WHERE deployment = d.id AND lasts = 1))",
        key_starts_with(prefixes)
    );
    let key = |mut row: Row| Ok(DeploymentKey { stack: row.take()?, name: row.take()? });
    tx.query(&statement, params![&stack]).await?.into_iter().map(key).collect()
}

/// The id of a deployment without unfinished runs, and the version of its state. `locking` is empty or [`LOCK`].
async fn find_idle(tx: Tx<'_>, key: &DeploymentKey, locking: &str) -> Result<Option<(u64, u64)>> {
    let statement = format!("SELECT id, state_version FROM deployments WHERE stack = $1 AND name = $2 {locking}");
    let Some(mut row) = tx.first_row(&statement, params![&key.stack, &key.name]).await? else { return Ok(None) };
    let id = row.take()?;
    refuse_if_in_use(tx, id).await?;
    Ok(Some((id, row.take()?)))
}

async fn rename(tx: Tx<'_>, key: DeploymentKey, name: String) -> Result<()> {
    let renamed = DeploymentKey { stack: key.stack.clone(), name };
    let (id, _) = find_idle(tx, &key, LOCK).await?.ok_or(Error::NoSuchDeployment(key))?;
    match find_idle(tx, &renamed, LOCK).await? {
        Some((other, 0)) if other != id => delete_rows(tx, other).await?,
        Some(_) => return Err(Error::DeploymentExists(renamed)),
        None => {}
    }
    tx.expect_idle();
    tx.execute("UPDATE deployments SET name = $2 WHERE id = $1", params![id, &renamed.name]).await
}

async fn delete(tx: Tx<'_>, key: DeploymentKey, expected: u64) -> Result<()> {
    let (id, current) = find_idle(tx, &key, LOCK).await?.ok_or_else(|| Error::NoSuchDeployment(key.clone()))?;
    if current != expected {
        return Err(Error::Stale { expected, current });
    }
    delete_rows(tx, id).await?;
    for table in ["stack_origins", "published_outputs"] {
        let statement = format!(
            "DELETE FROM {table} WHERE stack = $1 AND NOT EXISTS (
                 SELECT 1 FROM deployments d WHERE d.stack = $1 AND (d.state_version > 0
                     OR EXISTS (SELECT 1 FROM runs WHERE deployment = d.id AND ended IS NULL)))"
        );
        tx.execute(&statement, params![&key.stack]).await?;
    }
    tx.expect_idle();
    Ok(())
}

async fn delete_rows(tx: Tx<'_>, deployment: u64) -> Result<()> {
    for table in ["runs", "late_results", "state_entries", "state_versions"] {
        tx.execute(&format!("DELETE FROM {table} WHERE deployment = $1"), params![deployment]).await?;
    }
    tx.execute("DELETE FROM deployments WHERE id = $1", params![deployment]).await?;
    drop_unused_configurations(tx).await
}

async fn bind(tx: Tx<'_>, stack: String, before: Option<Bytes>, origin: Bytes) -> Result<()> {
    let statement = "INSERT INTO stack_origins (stack, origin) VALUES ($1, $2)
                     ON CONFLICT (stack) DO UPDATE SET origin = excluded.origin WHERE stack_origins.origin = $3
                     RETURNING stack";
    tx.first_row(statement, params![&stack, &origin, &before]).await?.map(drop).ok_or(Error::BoundMeanwhile)
}
