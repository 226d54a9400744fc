//! Opens connections to the database file, and makes the file of a new store.

use std::path::Path;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::backup::Backup;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::connection::{AfterCommit, command, run};
use super::files::Files;
use crate::sql::Job;
use crate::{Error, Result, schema};

/// How long to wait for another process's transaction.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const READ_WRITE: OpenFlags = OpenFlags::SQLITE_OPEN_READ_WRITE.union(OpenFlags::SQLITE_OPEN_NO_MUTEX);

/// A connection for writing, and one for reading.
pub(super) fn read_write(files: &Files) -> Result<(Connection, Connection)> {
    // SQLite does not wait for another process that is turning the write-ahead log on.
    let _lock = files.lock_for_opening()?;
    files.create_if_new(create_tables)?;
    files.check_length()?;
    files.create_holders()?;
    let settings = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                    PRAGMA checkpoint_fullfsync = ON; PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 8388608;";
    let open = || connect(files, Connection::open_with_flags(files.database(), READ_WRITE), "", settings);
    Ok((open()?, open()?))
}

/// A connection that writes nothing, not even beside the file.
pub(super) fn read_only(files: &Files) -> Result<Connection> {
    files.check_length()?;
    let (parameters, first) = match (files.has_log(), files.has_log_index()) {
        (false, _) => ("immutable=1", ""),
        (true, true) => ("mode=ro", ""),
        // With this, SQLite keeps the log's index in memory.
        (true, false) => ("vfs=unix-none", "PRAGMA locking_mode = EXCLUSIVE"),
    };
    let path = percent_encode(files.database().as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    connect(files, Connection::open_with_flags(format!("file:{path}?{parameters}"), flags), first, "")
}

/// Runs `settings` only once the file has proved to be a store, since they can write to it.
fn connect(files: &Files, opened: rusqlite::Result<Connection>, first: &str, settings: &str) -> Result<Connection> {
    let set_up = || {
        let connection = opened?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(64);
        connection.execute_batch(first)?;
        if !connection.table_exists(None::<&str>, "migrations")? {
            return Ok(None);
        }
        connection.execute_batch(settings)?;
        connection.execute_batch("PRAGMA temp_store = MEMORY")?;
        Ok::<_, rusqlite::Error>(Some(connection))
    };
    match set_up() {
        Ok(Some(connection)) => Ok(connection),
        Ok(None) => Err(files.damaged("holds none of Stackwire's tables")),
        Err(error) => Err(match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => files.damaged("is cut short, or is no store"),
            _ => match error.into() {
                Error::Database(reason) => Error::Database(format!("`{}`: {reason}", files.database().display())),
                other => other,
            },
        }),
    }
}

fn create_tables(draft: &Path) -> Result<()> {
    let mut connection = Connection::open_with_flags(draft, READ_WRITE)?;
    // A draft that is not finished is thrown away, so it needs no journal.
    connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
    run_and_commit(&mut connection, |tx| Box::pin(schema::migrate(tx)))
}

/// A copy of the database in memory, with a job's changes.
pub(super) fn changed_copy(connection: &Connection, job: impl Job<()>) -> Result<Connection> {
    let mut copy = Connection::open_in_memory()?;
    Backup::new(connection, &mut copy)?.step(-1)?;
    run_and_commit(&mut copy, job)?;
    Ok(copy)
}

fn run_and_commit(connection: &mut Connection, job: impl Job<()>) -> Result<()> {
    command(connection, "BEGIN")?;
    run(connection, &mut AfterCommit::default(), job)?;
    command(connection, "COMMIT")
}
