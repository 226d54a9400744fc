//! Deployments' state with its history.
//!
//! Invariant: a version stores only the keys that it changed.
//! Invariant: state changes only from the version that the writer started from.

use std::time::SystemTime;

use bytes::Bytes;

use crate::keys::StoredKey;
use crate::late::drop_resolved;
use crate::published::{write_published, write_uses};
use crate::queue::{lock_deployment, refuse_if_held};
use crate::runs::attachment;
use crate::sql::{FromCell, Param, Row, Tx, lists, params};
use crate::state_pages::{IS_LATEST, entry_from, find_version, list_keys, read_keys};
use crate::{
    DeploymentKey, Error, IsPlain, KeyFilter, Receipt, Result, Snapshot, StateWrite, Store, Use, UsesWrite,
    VersionRecord,
};

pub(crate) const VALUE: &str = "state_entries.value";

impl Store {
    /// Reads a version of state, by default the current one. An unknown deployment is empty, at version 0.
    pub async fn read_state(&self, key: &DeploymentKey, version: Option<u64>) -> Result<Snapshot> {
        let key = key.clone();
        self.backend.read(move |tx| Box::pin(read_state(tx, key, version, &[""]))).await
    }

    /// Reads the latest version that will not change. That is the one before the current while a run adds to that.
    pub async fn read_settled_state(&self, key: &DeploymentKey) -> Result<Snapshot> {
        let key = key.clone();
        self.backend.read(|tx| Box::pin(read_settled_state(tx, key))).await
    }

    /// Reads only the keys that start with one of the prefixes.
    pub async fn read_part_of_state(
        &self,
        key: &DeploymentKey,
        version: Option<u64>,
        prefixes: &'static [&'static str],
    ) -> Result<Snapshot> {
        let key = key.clone();
        self.backend.read(move |tx| Box::pin(read_state(tx, key, version, prefixes))).await
    }

    /// What the deployment's runs last committed as its generated files.
    pub async fn generated_files(&self, key: &DeploymentKey) -> Result<Option<Bytes>> {
        let DeploymentKey { stack, name } = key.clone();
        let statement = "SELECT d.id, g.content FROM generated_files g JOIN deployments d ON d.id = g.deployment
                         WHERE d.stack = $1 AND d.name = $2";
        let read = self.backend.read(move |tx| {
            Box::pin(async move { attachment(tx, "generated_files.content", statement, params![&stack, &name]).await })
        });
        read.await
    }

    /// Reads the current state to edit it. Fails while a run holds the deployment, since that may add to the version.
    pub async fn read_idle_state(&self, key: &DeploymentKey, only: Option<KeyFilter>) -> Result<Snapshot> {
        let key = key.clone();
        self.backend.read(|tx| Box::pin(read_idle_state(tx, key, only))).await
    }

    /// Lists the kept versions, newest first.
    pub async fn state_versions(&self, key: &DeploymentKey) -> Result<Vec<VersionRecord>> {
        let key = key.clone();
        self.backend.read(|tx| Box::pin(list_versions(tx, key))).await
    }

    /// Makes a new version outside any run, and gives its number. Fails while a run holds the deployment.
    pub async fn edit_state(&self, key: &DeploymentKey, write: StateWrite) -> Result<u64> {
        self.edit_and_resolve(key, write, Vec::new(), Vec::new(), None).await
    }

    /// Edits state, and drops the late results with these keys, which the edit has dealt with.
    /// The deployment also becomes a user of `uses`.
    pub async fn edit_and_resolve(
        &self,
        key: &DeploymentKey,
        write: StateWrite,
        resolved: Vec<String>,
        uses: Vec<Use>,
        receipt: Option<Receipt<u64>>,
    ) -> Result<u64> {
        let key = key.clone();
        let (version, is_plain) = (write.base + 1, self.is_plain);
        let deployment = self
            .backend
            .write_once(receipt, move |tx| Box::pin(edit_state(tx, key, write, resolved, uses, is_plain)))
            .await?;
        self.prune(deployment).await;
        Ok(version)
    }

    /// Edits the states of two deployments in one commit.
    pub async fn edit_both(
        &self,
        mut edits: [(DeploymentKey, StateWrite); 2],
        receipt: Option<Receipt<[u64; 2]>>,
    ) -> Result<()> {
        // Two moves in opposite directions must not wait for each other's lock.
        edits.sort_by(|one, other| one.0.cmp(&other.0));
        let [(one, first), (other, second)] = edits;
        let is_plain = self.is_plain;
        let edited = self.backend.write_once(receipt, move |tx| {
            Box::pin(async move {
                let one = edit_state(tx, one, first, Vec::new(), Vec::new(), is_plain).await?;
                Ok([one, edit_state(tx, other, second, Vec::new(), Vec::new(), is_plain).await?])
            })
        });
        for deployment in edited.await? {
            self.prune(deployment).await;
        }
        Ok(())
    }
}

async fn read_state(tx: Tx<'_>, key: DeploymentKey, wanted: Option<u64>, prefixes: &[&str]) -> Result<Snapshot> {
    let version = find_version(tx, &key, wanted).await?;
    let statement = format!(
        "SELECT COALESCE(e.long_key, e.key), e.version, e.value FROM state_entries e
         WHERE ({}) AND {IS_LATEST} AND e.value IS NOT NULL",
        key_starts_with(prefixes)
    );
    let rows = tx.query(&statement, params![version.deployment, version.number]).await?;
    let mut entries = rows.into_iter().map(|row| entry_from(tx, version, row)).collect::<Result<Vec<_>>>()?;
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(Snapshot { version: version.number, entries })
}

/// A condition on `e.key`. A range would depend on the database's order of text.
pub(crate) fn key_starts_with(prefixes: &[&str]) -> String {
    let conditions = prefixes.iter().map(|prefix| format!("substr(e.key, 1, {}) = '{prefix}'", prefix.len()));
    conditions.collect::<Vec<_>>().join(" OR ")
}

async fn read_idle_state(tx: Tx<'_>, key: DeploymentKey, only: Option<KeyFilter>) -> Result<Snapshot> {
    let statement = "SELECT id FROM deployments WHERE stack = $1 AND name = $2";
    if let Some(deployment) = tx.scalar(statement, params![&key.stack, &key.name]).await? {
        refuse_if_held(tx, deployment).await?;
    }
    let Some(filter) = only else { return read_state(tx, key, None, &[""]).await };
    let version = find_version(tx, &key, None).await?;
    let keys = list_keys(tx, version, "", filter).await?;
    let mut entries = read_keys(tx, version, &keys).await?;
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(Snapshot { version: version.number, entries })
}

async fn read_settled_state(tx: Tx<'_>, key: DeploymentKey) -> Result<Snapshot> {
    let current = find_version(tx, &key, None).await?;
    match current.number.checked_sub(u64::from(!current.is_settled)) {
        None | Some(0) => Ok(Snapshot::default()),
        number => read_state(tx, key, number, &[""]).await,
    }
}

/// Sorts here, since a database's order of text depends on its locale.
pub(crate) fn sorted_pairs<T: FromCell>(rows: Vec<Row>) -> Result<Vec<(String, T)>> {
    let pair = |mut row: Row| Ok((row.take()?, row.take()?));
    let mut pairs = rows.into_iter().map(pair).collect::<Result<Vec<(String, T)>>>()?;
    pairs.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(pairs)
}

async fn list_versions(tx: Tx<'_>, key: DeploymentKey) -> Result<Vec<VersionRecord>> {
    let statement = "SELECT v.version, v.created, v.run, v.summary, v.author
                     FROM state_versions v JOIN deployments d ON d.id = v.deployment
                     WHERE d.stack = $1 AND d.name = $2 ORDER BY v.version DESC";
    let record = |mut row: Row| {
        let (version, time, run) = (row.take()?, row.take()?, row.take()?);
        Ok(VersionRecord { version, time, run, summary: row.take()?, author: row.take()? })
    };
    tx.query(statement, params![&key.stack, &key.name]).await?.into_iter().map(record).collect()
}

async fn edit_state(
    tx: Tx<'_>,
    key: DeploymentKey,
    write: StateWrite,
    resolved: Vec<String>,
    uses: Vec<Use>,
    is_plain: IsPlain,
) -> Result<u64> {
    let deployment = lock_deployment(tx, &key).await?;
    refuse_if_held(tx, deployment).await?;
    write_state(tx, deployment, None, &write, is_plain).await?;
    drop_resolved(tx, deployment, &resolved).await?;
    if !uses.is_empty() {
        write_uses(tx, deployment, &UsesWrite::Add(uses)).await?;
    }
    tx.expect_idle();
    Ok(deployment)
}

/// The caller holds the deployment, as a run or by a lock on its row.
pub(crate) async fn write_state(
    tx: Tx<'_>,
    deployment: u64,
    run: Option<&str>,
    write: &StateWrite,
    is_plain: IsPlain,
) -> Result<()> {
    write_entries(tx, deployment, run, write, is_plain).await?;
    match &write.publish {
        Some(publish) => write_published(tx, deployment, publish).await,
        None => Ok(()),
    }
}

async fn write_entries(
    tx: Tx<'_>,
    deployment: u64,
    run: Option<&str>,
    write: &StateWrite,
    is_plain: IsPlain,
) -> Result<()> {
    let version = write.base + 1;
    let statement = "SELECT version, run FROM state_versions WHERE deployment = $1 ORDER BY version DESC LIMIT 1";
    let (current, made_by): (u64, Option<String>) = match tx.first_row(statement, params![deployment]).await? {
        Some(mut row) => (row.take()?, row.take()?),
        None => (0, None),
    };
    if current == write.base {
        let statement = "INSERT INTO state_versions (deployment, version, created, run, summary, author) VALUES ($1, $2, $3, $4, $5, $6)";
        let now = SystemTime::now();
        tx.execute(statement, params![deployment, version, now, Param::Text(run), &write.summary, &write.author])
            .await?;
        tx.execute("UPDATE deployments SET state_version = $2 WHERE id = $1", params![deployment, version]).await?;
    } else if current != version || run.is_none() || made_by.as_deref() != run {
        return Err(Error::Stale { expected: write.base, current });
    }

    let mut changes = Vec::with_capacity(write.changes.len());
    for (key, value) in &write.changes {
        let plain = value.as_ref().is_none_or(|value| is_plain(key, value));
        let key = StoredKey::new(key);
        let value = tx.seal_some(VALUE, params![deployment, key.indexed(), version], value)?;
        changes.push((key, value, plain));
    }
    let rows: Vec<[Param; 6]> = changes
        .iter()
        .map(|(key, value, plain)| {
            [deployment.into(), key.indexed(), version.into(), value.into(), key.long(), (*plain).into()]
        })
        .collect();
    let statement = "INSERT INTO state_entries (deployment, key, version, value, long_key, plain)
                     VALUES ($1, $2, $3, $4, $5, $6)
                     ON CONFLICT (deployment, key, version) DO UPDATE SET value = excluded.value, plain = excluded.plain";
    tx.execute_each(statement, &lists(&rows)).await?;

    // A key that comes and goes within one version, as most pending operations do, leaves no row.
    let deleted: Vec<&[Param]> =
        rows.iter().filter(|row| matches!(row[3], Param::Blob(None))).map(|row| &row[..3]).collect();
    let statement = "DELETE FROM state_entries WHERE deployment = $1 AND key = $2 AND version = $3 AND NOT EXISTS (
                         SELECT 1 FROM state_entries WHERE deployment = $1 AND key = $2 AND version < $3)";
    tx.execute_each(statement, &deleted).await
}
