//! The schema, and its migrations.
//!
//! Invariant: a released migration never changes. `tests/fixtures/` holds a store of each version.

use crate::sql::{Tx, params};
use crate::{Error, Result, Store};

/// Migration N leads to version N. `SERIAL_KEY` and `BYTEA` become the backend's own types.
const MIGRATIONS: [&str; 1] = [include_str!("schema/1.sql")];

impl Store {
    pub(crate) async fn migrate(&self) -> Result<()> {
        // A store that is up to date opens without a write, so also on a full disk.
        match self.backend.read(|tx| Box::pin(pending_migrations(tx))).await {
            Ok([]) => Ok(()),
            Err(error @ Error::NewerSchema { .. }) => Err(error),
            Ok(_) | Err(_) => self.backend.write(|tx| Box::pin(migrate(tx))).await,
        }
    }
}

async fn pending_migrations(tx: Tx<'_>) -> Result<&'static [&'static str]> {
    let found = tx.scalar("SELECT COALESCE(MAX(version), 0) FROM migrations", &[]).await?.unwrap_or(0);
    let pending = usize::try_from(found).ok().and_then(|done| MIGRATIONS.get(done..));
    pending.ok_or(Error::NewerSchema { found, known: MIGRATIONS.len() as u64 })
}

async fn migrate(tx: Tx<'_>) -> Result<()> {
    tx.define("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)").await?;
    let pending = pending_migrations(tx).await?;
    for (script, version) in pending.iter().zip((MIGRATIONS.len() - pending.len()) as u64 + 1..) {
        tx.define(script).await?;
        tx.execute("INSERT INTO migrations (version) VALUES ($1)", params![version]).await?;
    }
    Ok(())
}
