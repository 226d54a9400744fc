//! Copies a store while it is in use, and checks that one is whole.
//!
//! Invariant: a copy holds one moment of its source, and appears whole or not at all.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::task::spawn_blocking;

use crate::backend::Database;
use crate::sql::{Cell, Tx};
use crate::tables::{Pages, TABLES, Table};
use crate::{Error, Location, Result, Store, schema};

/// Rows of a table. None at all say that the source has been read to its end.
type Page = Option<(&'static Table, Vec<Vec<Cell>>)>;

/// What [`Store::check`] has gone through.
#[derive(Debug, Default)]
pub struct Checked {
    pub rows: u64,
    pub is_encrypted: bool,
}

impl Store {
    /// Copies all of it to a place that holds no store yet, of either kind. Sealed records stay sealed.
    pub async fn copy_to(&self, target: &Location) -> Result<()> {
        let Location::Sqlite(path) = target else { return self.copy_into(target).await };
        let refuse_existing = || match sqlite_files(path).into_iter().find(|file| file.symlink_metadata().is_ok()) {
            Some(file) => Err(Error::TargetExists(file.display().to_string())),
            None => Ok(()),
        };
        refuse_existing()?;
        let folder = path.parent().unwrap_or(path).to_owned();
        let new_draft = move || {
            crate::sqlite::create_private_folder(&folder)?;
            tempfile::Builder::new().prefix(".backup-").tempdir_in(&folder).map_err(Error::file(folder))
        };
        let draft = spawn_blocking(new_draft).await??;
        let file = draft.path().join(crate::DATABASE_FILE);
        self.copy_into(&Location::Sqlite(file.clone())).await?;
        refuse_existing()?;
        let path = path.clone();
        let keep = move || {
            let kept = fs::rename(file, &path).and_then(|()| File::open(path.parent().unwrap_or(&path))?.sync_all());
            drop(draft);
            kept.map_err(Error::file(path))
        };
        spawn_blocking(keep).await?
    }

    async fn copy_into(&self, target: &Location) -> Result<()> {
        let database = Database::open(target, Arc::default(), false).await?;
        let (pages, received) = mpsc::channel(2);
        let name = target.to_string();
        let write = async {
            schema::prepare(&database).await?;
            database.write(|tx| Box::pin(write_all(tx, received, name))).await
        };
        let (read, written) = tokio::join!(self.backend.read(|tx| Box::pin(read_all(tx, pages))), write);
        database.close().await;
        read.and(written)
    }

    /// Fails unless the database is sound, every sealed record opens, and no log has a gap.
    pub async fn check(&self) -> Result<Checked> {
        self.backend.database.check().await?;
        self.backend.read(|tx| Box::pin(check(tx))).await
    }
}

/// A database file, and the log that SQLite would take for part of it.
fn sqlite_files(path: &Path) -> [std::path::PathBuf; 2] {
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    [path.to_owned(), log.into()]
}

/// Stops early if the writer has, whose error then says why.
async fn read_all(tx: Tx<'_>, out: Sender<Page>) -> Result<()> {
    for table in TABLES {
        let mut pages = Pages::of(table);
        while let Some(rows) = pages.next(tx).await? {
            if out.send(Some((table, rows))).await.is_err() {
                return Ok(());
            }
        }
    }
    _ = out.send(None).await;
    Ok(())
}

async fn write_all(tx: Tx<'_>, mut pages: Receiver<Page>, target: String) -> Result<()> {
    tx.lock_table("encryption").await?;
    // A process that has it open would go on with the key and the id that it read.
    if tx.first_row("SELECT stack FROM deployments UNION ALL SELECT name FROM holders LIMIT 1", &[]).await?.is_some() {
        return Err(Error::TargetExists(target));
    }
    for table in TABLES.iter().rev() {
        tx.execute(&format!("DELETE FROM {}", table.name), &[]).await?;
    }
    let cut_off = || Error::Database("the source of the copy could not be read to its end".to_owned());
    while let Some((table, rows)) = pages.recv().await.ok_or_else(cut_off)? {
        let rows: Vec<_> = rows.iter().map(|row| table.values_of(row)).collect();
        tx.execute_each(&table.insert(), &rows.iter().map(Vec::as_slice).collect::<Vec<_>>()).await?;
    }
    tx.continue_keys("deployments", "id").await?;
    tx.continue_keys("runs", "number").await?;
    tx.expect_idle();
    Ok(())
}

async fn check(tx: Tx<'_>) -> Result<Checked> {
    let mut checked = Checked { rows: 0, is_encrypted: tx.cipher().is_some() };
    for table in TABLES {
        let mut pages = Pages::of(table);
        while let Some(rows) = pages.next(tx).await? {
            checked.rows += rows.len() as u64;
            for (row, (index, name)) in rows.iter().flat_map(|row| table.sealed_columns().map(move |it| (row, it))) {
                tx.open_some(&format!("{}.{name}", table.name), &table.key_of(row), row[index].blob())?;
            }
        }
    }
    let checks = [
        (
            "SELECT id FROM runs r WHERE last_sequence <> (
                 SELECT COALESCE(SUM(last_sequence - first_sequence + 1), 0) FROM log_chunks WHERE run = r.number)",
            "events are missing from the log of run",
        ),
        (
            "SELECT stack || '/' || name FROM deployments d WHERE state_version <> (
                 SELECT COALESCE(MAX(version), 0) FROM state_versions WHERE deployment = d.id)",
            "the current version is missing from the state of",
        ),
        (
            "SELECT 'run `stackwire store rekey` again' FROM encryption WHERE scrubbed = 0",
            "its files may still hold what they did before its key was set;",
        ),
    ];
    for (statement, problem) in checks {
        if let Some(subject) = tx.scalar::<String>(statement, &[]).await? {
            return Err(Error::Unsound(format!("{problem} {subject}")));
        }
    }
    Ok(checked)
}
