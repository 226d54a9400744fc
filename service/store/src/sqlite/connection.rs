//! Runs the store's statements on a SQLite connection.

use async_trait::async_trait;
use bytes::Bytes;
use rusqlite::ffi::SQLITE_STATIC;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{CachedStatement, Connection, ErrorCode, ToSql, params_from_iter};

use crate::sql::{Cell, Job, Param, Row, Transaction};
use crate::{Error, Result, Topic};

/// What a transaction asks to be done once it has committed.
#[derive(Default)]
pub(super) struct AfterCommit {
    pub(super) topics: Vec<Topic>,
    pub(super) checkpoint: bool,
}

pub(super) fn command(connection: &Connection, statement: &str) -> Result<()> {
    connection.prepare_cached(statement)?.execute([])?;
    Ok(())
}

/// Runs a job to its end inside the connection's open transaction, and collects what it asks for.
pub(super) fn run<T>(connection: &mut Connection, after: &mut AfterCommit, job: impl Job<T>) -> Result<T> {
    let mut transaction = SqliteTransaction { connection, after };
    futures::executor::block_on(job(&mut transaction))
}

struct SqliteTransaction<'a> {
    connection: &'a mut Connection,
    after: &'a mut AfterCommit,
}

impl SqliteTransaction<'_> {
    fn prepare(&self, statement: &str) -> Result<CachedStatement<'_>> {
        // Writers take turns on the whole database, so no row needs a lock.
        let unlocked = statement.split_once("FOR UPDATE").map_or(statement, |(before, _)| before);
        Ok(self.connection.prepare_cached(&unlocked.replace('$', "?"))?)
    }
}

#[async_trait]
impl Transaction for SqliteTransaction<'_> {
    async fn query(&mut self, statement: &str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        let mut statement = self.prepare(statement)?;
        let columns = statement.column_count();
        let rows = statement.query_map(params_from_iter(params), |row| {
            (0..columns).map(|index| row.get_ref(index).map(cell)).collect::<rusqlite::Result<_>>().map(Row::new)
        })?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }

    async fn execute_each(&mut self, statement: &str, lists: &[&[Param<'_>]]) -> Result<()> {
        let mut statement = self.prepare(statement)?;
        for params in lists {
            statement.execute(params_from_iter(*params))?;
        }
        Ok(())
    }

    async fn define(&mut self, script: &str) -> Result<()> {
        let script = script.replace("SERIAL_KEY", "INTEGER PRIMARY KEY").replace("BYTEA", "BLOB");
        Ok(self.connection.execute_batch(&script)?)
    }

    fn notify(&mut self, topic: Topic) {
        self.after.topics.push(topic);
    }

    fn expect_idle(&mut self) {
        self.after.checkpoint = true;
    }
}

fn cell(value: ValueRef<'_>) -> Cell {
    match value {
        ValueRef::Null | ValueRef::Real(_) => Cell::Null,
        ValueRef::Integer(number) => Cell::Integer(number),
        ValueRef::Text(text) => Cell::Text(String::from_utf8_lossy(text).into_owned()),
        ValueRef::Blob(bytes) => Cell::Blob(Bytes::copy_from_slice(bytes)),
    }
}

/// Only for a statement that is dropped before its parameters are, which unbinds them.
impl ToSql for Param<'_> {
    #[expect(unsafe_code, reason = "SQLite would otherwise copy each blob once more")]
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        let value = match *self {
            Self::Integer(Some(number)) => ValueRef::Integer(number),
            Self::Text(Some(text)) => ValueRef::Text(text.as_bytes()),
            // SAFETY: `query` and `execute_each` borrow their parameters for longer than they hold their statement.
            Self::Blob(Some(bytes)) => return unsafe { assign.assign_blob(bytes, SQLITE_STATIC()) },
            Self::Integer(None) | Self::Text(None) | Self::Blob(None) => ValueRef::Null,
        };
        value.to_sql(assign)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(ErrorCode::DatabaseBusy) => Self::Unavailable("another process keeps it locked".to_owned()),
            _ => Self::Database(error.to_string()),
        }
    }
}
