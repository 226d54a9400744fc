//! The schema, and its migrations.
//!
//! Invariant: a released migration never changes. `tests/fixtures/` holds a store of each version.

use crate::backend::Database;
use crate::sql::{Tx, params};
use crate::{Error, Result};

/// Migration N leads to version N. `SERIAL_KEY` and `BYTEA` become the backend's own types.
const MIGRATIONS: [&str; 2] = [include_str!("schema/1.sql"), include_str!("schema/2.sql")];

/// Brings the schema up to date, and gives the store's id.
pub(crate) async fn prepare(database: &Database) -> Result<String> {
    // A store that is up to date opens without a write, so also on a full disk.
    match database.read(|tx| Box::pin(pending_migrations(tx))).await {
        Ok([]) => {}
        Err(error @ Error::NewerSchema { .. }) => return Err(error),
        Ok(_) | Err(_) => database.migrate(|tx| Box::pin(migrate(tx))).await?,
    }
    let id = database.read(|tx| Box::pin(async move { tx.scalar("SELECT id FROM store_id", &[]).await })).await?;
    id.ok_or_else(|| Error::Database("its tables have been emptied; restore the database from a backup".to_owned()))
}

async fn pending_migrations(tx: Tx<'_>) -> Result<&'static [&'static str]> {
    let found = tx.scalar("SELECT COALESCE(MAX(version), 0) FROM migrations", &[]).await?.unwrap_or(0);
    let pending = usize::try_from(found).ok().and_then(|done| MIGRATIONS.get(done..));
    pending.ok_or(Error::NewerSchema { found, known: MIGRATIONS.len() as u64 })
}

pub(crate) async fn migrate(tx: Tx<'_>) -> Result<()> {
    tx.define("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)").await?;
    let pending = pending_migrations(tx).await?;
    for (script, version) in pending.iter().zip((MIGRATIONS.len() - pending.len()) as u64 + 1..) {
        tx.define(script).await?;
        tx.execute("INSERT INTO migrations (version) VALUES ($1)", params![version]).await?;
    }
    let statement = "INSERT INTO store_id (id) SELECT $1 WHERE NOT EXISTS (SELECT 1 FROM store_id)";
    tx.execute(statement, params![&uuid::Uuid::new_v4().simple().to_string()]).await
}
