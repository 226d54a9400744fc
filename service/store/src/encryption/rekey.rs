//! Unlocks a store with its owner's key, encrypts a store, and gives one another key.
//!
//! Invariant: each of these is one transaction, so a kill leaves the store as it was before or as it is after.

use std::sync::Arc;

use bytes::Bytes;

use super::cipher::{KEY_BYTES, random};
use super::{Cipher, Key, Keying};
use crate::backend::Database;
use crate::sql::{Tx, params};
use crate::tables::{Pages, TABLES};
use crate::{Error, Location, Result, Store};

const DATA_KEY: &str = "stackwire data key";

#[derive(Debug, PartialEq, Eq)]
pub enum Rekeyed {
    Encrypted,
    Rotated,
    /// It had that key already.
    Unchanged,
}

async fn wrapped_key(tx: Tx<'_>) -> Result<Option<Bytes>> {
    tx.scalar("SELECT data_key FROM encryption", &[]).await
}

async fn is_empty(tx: Tx<'_>) -> Result<bool> {
    Ok(tx.first_row("SELECT id FROM deployments LIMIT 1", &[]).await?.is_none())
}

/// Fails unless `key` is the store's, if it has one. A store that holds nothing yet takes it, if `may_write`.
pub(crate) async fn unlock(database: &Database, key: Option<&Key>, may_write: bool) -> Result<Keying> {
    let read = database.read(|tx| Box::pin(async move { Ok((wrapped_key(tx).await?, is_empty(tx).await?)) }));
    let (mut wrapped, is_new) = read.await?;
    let Some(key) = key else { return wrapped.map_or(Ok(Keying::Clear), |_| Err(Error::NeedsKey)) };
    if wrapped.is_none() && is_new && may_write {
        let new = key.seal(DATA_KEY, &random::<KEY_BYTES>()?)?;
        wrapped = database.write(|tx| Box::pin(begin_encrypted(tx, new))).await?;
    }
    let Some(wrapped) = wrapped else { return Ok(Keying::KeyNotInUse) };
    Ok(Keying::Sealed(Arc::new(Cipher::new(&key.open(DATA_KEY, &wrapped).ok_or(Error::WrongKey)?)?)))
}

async fn begin_encrypted(tx: Tx<'_>, wrapped: Bytes) -> Result<Option<Bytes>> {
    tx.lock_table("encryption").await?;
    if wrapped_key(tx).await?.is_none() && is_empty(tx).await? {
        tx.execute("INSERT INTO encryption (data_key, scrubbed) VALUES ($1, 1)", params![&wrapped]).await?;
        tx.expect_idle();
    }
    wrapped_key(tx).await
}

impl Store {
    /// Makes `new` the key of a store that is not encrypted, or that has `old` or `new` as its key.
    pub async fn rekey(location: &Location, old: Option<Key>, new: Key) -> Result<Rekeyed> {
        location.require_existing()?;
        let database = Arc::new(Database::open(location, Arc::default(), false).await?);
        let rekeyed = async {
            crate::schema::prepare(&database).await?;
            let for_holders = database.clone();
            let rekeyed = database.write(|tx| Box::pin(rekey(tx, for_holders, old, new))).await?;
            database.scrub().await?;
            database.write(|tx| Box::pin(tx.execute("UPDATE encryption SET scrubbed = 1", &[]))).await?;
            Ok(rekeyed)
        };
        let rekeyed = rekeyed.await;
        database.close().await;
        rekeyed
    }
}

async fn rekey(tx: Tx<'_>, database: Arc<Database>, old: Option<Key>, new: Key) -> Result<Rekeyed> {
    tx.lock_table("encryption").await?;
    let (data_key, rekeyed) = match wrapped_key(tx).await? {
        Some(wrapped) if new.open(DATA_KEY, &wrapped).is_some() => return Ok(Rekeyed::Unchanged),
        Some(wrapped) => {
            (old.ok_or(Error::NeedsKey)?.open(DATA_KEY, &wrapped).ok_or(Error::WrongKey)?, Rekeyed::Rotated)
        }
        None => {
            refuse_while_running(tx, &database).await?;
            let data_key = Bytes::copy_from_slice(&random::<KEY_BYTES>()?);
            seal_all(&mut Keying::Sealed(Arc::new(Cipher::new(&data_key)?)).around(tx)).await?;
            (data_key, Rekeyed::Encrypted)
        }
    };
    tx.execute("DELETE FROM encryption", &[]).await?;
    let wrapped = new.seal(DATA_KEY, &data_key)?;
    tx.execute("INSERT INTO encryption (data_key, scrubbed) VALUES ($1, 0)", params![&wrapped]).await?;
    Ok(rekeyed)
}

/// A process without the data key could not record the changes that it has in flight.
async fn refuse_while_running(tx: Tx<'_>, database: &Database) -> Result<()> {
    let with_worker = "SELECT id FROM runs WHERE ended IS NULL AND parked = 0 AND fence > 0 AND holder IS NULL";
    if let Some(run) = tx.scalar(with_worker, &[]).await? {
        return Err(Error::InUse(run));
    }
    let statement = "SELECT r.id, r.holder, h.name FROM runs r LEFT JOIN holders h ON h.name = r.holder
                     WHERE r.ended IS NULL AND r.parked = 0 AND r.holder IS NOT NULL";
    for mut row in tx.query(statement, &[]).await? {
        let (run, holder, lease): (String, String, Option<String>) = (row.take()?, row.take()?, row.take()?);
        if lease.is_some() || !database.is_dead(&holder)? {
            return Err(Error::InUse(run));
        }
    }
    Ok(())
}

async fn seal_all(tx: Tx<'_>) -> Result<()> {
    for table in TABLES.iter().filter(|table| table.sealed_columns().next().is_some()) {
        let mut pages = Pages::of(table);
        while let Some(rows) = pages.next(tx).await? {
            for (index, name) in table.sealed_columns() {
                let mut sealed = Vec::with_capacity(rows.len());
                for row in &rows {
                    sealed.push(tx.seal_some(
                        &format!("{}.{name}", table.name),
                        &table.key_of(row),
                        &row[index].blob(),
                    )?);
                }
                let updates: Vec<_> =
                    rows.iter().zip(&sealed).map(|(row, it)| [table.key_of(row), vec![it.into()]].concat()).collect();
                tx.execute_each(&table.update(name), &updates.iter().map(Vec::as_slice).collect::<Vec<_>>()).await?;
            }
        }
    }
    Ok(())
}
