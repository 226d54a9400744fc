//! Reads a version of state in parts: its keys without their values, and then the values of some keys.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use crate::keys::StoredKey;
use crate::sql::{Param, Row, Tx, params};
use crate::state::VALUE;
use crate::{DeploymentKey, Error, Result, Store};

/// Holds for the row `e` if it is what version `$2` of deployment `$1` has at its key.
pub(crate) const IS_LATEST: &str = "e.deployment = $1 AND e.version <= $2 AND NOT EXISTS (
    SELECT 1 FROM state_entries later WHERE later.deployment = $1 AND later.key = e.key
    AND later.version > e.version AND later.version <= $2)";
const KEYS_PER_LISTING: u64 = 10_000;
const MAX_KEYS_PER_READ: usize = 256;

pub type KeyFilter = Arc<dyn Fn(&str) -> bool + Send + Sync>;

/// Two that are equal, and settled, have the same entries. The default is the state of an unknown deployment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct StateVersion {
    pub(crate) deployment: u64,
    pub number: u64,
    created: Option<SystemTime>,
    /// No run is adding to it any more.
    pub is_settled: bool,
}

impl Store {
    /// By default the current one.
    pub async fn state_version(&self, key: &DeploymentKey, number: Option<u64>) -> Result<StateVersion> {
        let key = key.clone();
        self.backend.read(move |tx| Box::pin(async move { find_version(tx, &key, number).await })).await
    }

    /// In no order. Some may have been deleted.
    pub async fn state_keys(&self, version: StateVersion, filter: KeyFilter) -> Result<Vec<String>> {
        self.backend.read(move |tx| Box::pin(list_keys(tx, version, "", filter))).await
    }

    /// The same for the entries that are not known to be plain: see [`Self::passing_over`].
    pub async fn keys_to_search(&self, version: StateVersion) -> Result<Vec<String>> {
        self.backend.read(move |tx| Box::pin(list_keys(tx, version, "AND e.plain = 0", Arc::new(|_| true)))).await
    }

    /// Those of the keys that the version has, in their order. Fails once the version is no longer kept.
    pub async fn state_entries(&self, version: StateVersion, keys: Vec<String>) -> Result<Vec<(String, Bytes)>> {
        let statement = "SELECT created FROM state_versions WHERE deployment = $1 AND version = $2";
        let read = self.backend.read(move |tx| {
            Box::pin(async move {
                if tx.scalar(statement, params![version.deployment, version.number]).await? != version.created {
                    return Err(Error::NoSuchVersion(version.number));
                }
                read_keys(tx, version, &keys).await
            })
        });
        read.await
    }
}

pub(crate) async fn find_version(tx: Tx<'_>, key: &DeploymentKey, wanted: Option<u64>) -> Result<StateVersion> {
    // Once a run plans from the version that it made, it adds no more to it.
    let statement = "SELECT v.deployment, v.version, v.created, r.number FROM state_versions v
                     JOIN deployments d ON d.id = v.deployment
                     LEFT JOIN runs r ON r.id = v.run AND r.ended IS NULL AND COALESCE(r.planned_from, 0) < v.version
                     WHERE d.stack = $1 AND d.name = $2 AND v.version = COALESCE($3, d.state_version)";
    let number = wanted.map_or(Param::Integer(None), Param::from);
    let Some(mut row) = tx.first_row(statement, params![&key.stack, &key.name, number]).await? else {
        return wanted.map_or(Ok(StateVersion::default()), |number| Err(Error::NoSuchVersion(number)));
    };
    let (deployment, number, created) = (row.take()?, row.take()?, row.take()?);
    Ok(StateVersion { deployment, number, created, is_settled: row.take::<Option<u64>>()?.is_none() })
}

/// Only a long key makes it look beyond the index.
pub(crate) async fn list_keys(
    tx: Tx<'_>,
    version: StateVersion,
    condition: &str,
    filter: KeyFilter,
) -> Result<Vec<String>> {
    let statement = format!(
        "SELECT e.key, CASE WHEN length(e.key) > 250 THEN e.long_key END FROM state_entries e
         WHERE {IS_LATEST} AND e.key > $3 {condition} ORDER BY e.key LIMIT {KEYS_PER_LISTING}"
    );
    let (mut keys, mut after) = (Vec::new(), String::new());
    loop {
        let rows = tx.query(&statement, params![version.deployment, version.number, &after]).await?;
        let is_last = (rows.len() as u64) < KEYS_PER_LISTING;
        for mut row in rows {
            after = row.take()?;
            let long: Option<String> = row.take()?;
            keys.extend(Some(long.as_ref().unwrap_or(&after)).filter(|key| filter(key)).cloned());
        }
        if is_last {
            return Ok(keys);
        }
    }
}

pub(crate) async fn read_keys(tx: Tx<'_>, version: StateVersion, keys: &[String]) -> Result<Vec<(String, Bytes)>> {
    let mut entries = Vec::with_capacity(keys.len());
    for keys in keys.chunks(MAX_KEYS_PER_READ) {
        // A few lengths of list make a few prepared statements.
        let count = keys.len().next_power_of_two();
        let stored: Vec<_> = keys.iter().map(|key| StoredKey::new(key)).collect();
        let mut values = vec![version.deployment.into(), version.number.into()];
        values.extend(stored.iter().map(StoredKey::indexed).chain(std::iter::repeat(Param::Text(None))).take(count));
        let places: Vec<_> = (3..3 + count).map(|number| format!("${number}")).collect();
        let statement = format!(
            "SELECT COALESCE(e.long_key, e.key), e.version, e.value FROM state_entries e
             WHERE e.key IN ({}) AND {IS_LATEST} AND e.value IS NOT NULL",
            places.join(", ")
        );
        let rows = tx.query(&statement, &values).await?;
        let mut found = rows.into_iter().map(|row| entry_from(tx, version, row)).collect::<Result<HashMap<_, _>>>()?;
        entries.extend(keys.iter().filter_map(|key| found.remove_entry(key)));
    }
    Ok(entries)
}

/// The row has the key, the version that wrote it, and the value.
pub(crate) fn entry_from(tx: Tx<'_>, version: StateVersion, mut row: Row) -> Result<(String, Bytes)> {
    let (key, written_in): (String, u64) = (row.take()?, row.take()?);
    let value = tx.open(VALUE, params![version.deployment, StoredKey::new(&key).indexed(), written_in], row.take()?)?;
    Ok((key, value))
}
