//! A transaction, as the store's rules see it on any backend.
//!
//! Statements are written for PostgreSQL, within what SQLite also understands once `$1` has become `?1` and a
//! final `FOR UPDATE` clause is dropped. Every integer is 64 bits wide, truth values included.

use std::pin::Pin;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;

use crate::encryption::Cipher;
use crate::{Error, Result, Topic};

/// A parameter. `None` is the NULL of that type.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Param<'a> {
    Integer(Option<i64>),
    Text(Option<&'a str>),
    Blob(Option<&'a [u8]>),
}

impl From<u64> for Param<'_> {
    fn from(number: u64) -> Self {
        Self::Integer(Some(i64::try_from(number).unwrap_or(i64::MAX)))
    }
}

impl From<bool> for Param<'_> {
    fn from(truth: bool) -> Self {
        u64::from(truth).into()
    }
}

impl From<SystemTime> for Param<'_> {
    fn from(time: SystemTime) -> Self {
        let micros = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        u64::try_from(micros).unwrap_or(u64::MAX).into()
    }
}

impl<'a> From<&'a String> for Param<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(Some(text))
    }
}

impl<'a> From<&'a Option<String>> for Param<'a> {
    fn from(text: &'a Option<String>) -> Self {
        Self::Text(text.as_deref())
    }
}

impl<'a> From<&'a Bytes> for Param<'a> {
    fn from(bytes: &'a Bytes) -> Self {
        Self::Blob(Some(bytes))
    }
}

impl<'a> From<&'a Option<Bytes>> for Param<'a> {
    fn from(bytes: &'a Option<Bytes>) -> Self {
        Self::Blob(bytes.as_deref())
    }
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::Param::from($value)),*] };
}
pub(crate) use params;

/// Rows of parameters, as [`Transaction::execute_each`] takes them.
pub(crate) fn lists<'a, const N: usize>(rows: &'a [[Param<'a>; N]]) -> Vec<&'a [Param<'a>]> {
    rows.iter().map(|row| &row[..]).collect()
}

#[derive(Clone, Debug)]
pub(crate) enum Cell {
    Null,
    Integer(i64),
    Text(String),
    Blob(Bytes),
}

impl Cell {
    pub(crate) fn blob(&self) -> Option<Bytes> {
        Bytes::from_cell(self.clone())
    }
}

/// A result row, whose columns are taken from left to right.
pub(crate) struct Row(std::vec::IntoIter<Cell>);

impl Row {
    pub(crate) fn new(cells: Vec<Cell>) -> Self {
        Self(cells.into_iter())
    }

    pub(crate) fn into_cells(self) -> Vec<Cell> {
        self.0.collect()
    }

    pub(crate) fn take<T: FromCell>(&mut self) -> Result<T> {
        let value = self.0.next().and_then(T::from_cell);
        value.ok_or_else(|| Error::Database("a row does not fit the schema".to_owned()))
    }
}

pub(crate) trait FromCell: Sized {
    fn from_cell(cell: Cell) -> Option<Self>;
}

impl FromCell for u64 {
    fn from_cell(cell: Cell) -> Option<Self> {
        if let Cell::Integer(number) = cell { number.try_into().ok() } else { None }
    }
}

impl FromCell for u32 {
    fn from_cell(cell: Cell) -> Option<Self> {
        u64::from_cell(cell)?.try_into().ok()
    }
}

impl FromCell for bool {
    fn from_cell(cell: Cell) -> Option<Self> {
        Some(u64::from_cell(cell)? != 0)
    }
}

impl FromCell for SystemTime {
    fn from_cell(cell: Cell) -> Option<Self> {
        UNIX_EPOCH.checked_add(Duration::from_micros(u64::from_cell(cell)?))
    }
}

impl FromCell for String {
    fn from_cell(cell: Cell) -> Option<Self> {
        if let Cell::Text(text) = cell { Some(text) } else { None }
    }
}

impl FromCell for Bytes {
    fn from_cell(cell: Cell) -> Option<Self> {
        if let Cell::Blob(bytes) = cell { Some(bytes) } else { None }
    }
}

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: Cell) -> Option<Self> {
        if let Cell::Null = cell { Some(None) } else { T::from_cell(cell).map(Some) }
    }
}

#[async_trait]
pub(crate) trait Transaction: Send {
    async fn query(&mut self, statement: &str, params: &[Param<'_>]) -> Result<Vec<Row>>;

    /// Runs a statement once for each list of parameters, in order.
    async fn execute_each(&mut self, statement: &str, lists: &[&[Param<'_>]]) -> Result<()>;

    /// Runs several statements that define the schema, in the backend's own types.
    async fn define(&mut self, script: &str) -> Result<()>;

    /// Wakes the topic's subscribers, in every process, once the transaction has committed.
    fn notify(&mut self, topic: Topic);

    /// Says that the store may be idle after this transaction, and so may be copied as soon as it has committed.
    fn expect_idle(&mut self) {}

    /// Waits for every other transaction that has used the table, and keeps new ones waiting, where those can exist.
    async fn lock_table(&mut self, _table: &str) -> Result<()> {
        Ok(())
    }

    /// Makes a `SERIAL_KEY` go on after the rows that were inserted with their own, where it does not by itself.
    async fn continue_keys(&mut self, _table: &str, _column: &str) -> Result<()> {
        Ok(())
    }

    /// What seals the store's records, if it is encrypted.
    fn cipher(&self) -> Option<&Cipher> {
        None
    }
}

pub(crate) type Tx<'a> = &'a mut (dyn Transaction + 'a);

impl dyn Transaction + '_ {
    pub(crate) async fn execute(&mut self, statement: &str, params: &[Param<'_>]) -> Result<()> {
        self.execute_each(statement, &[params]).await
    }

    pub(crate) async fn first_row(&mut self, statement: &str, params: &[Param<'_>]) -> Result<Option<Row>> {
        Ok(self.query(statement, params).await?.into_iter().next())
    }

    /// The first column of the first row, if there is one.
    pub(crate) async fn scalar<T: FromCell>(&mut self, statement: &str, params: &[Param<'_>]) -> Result<Option<T>> {
        self.first_row(statement, params).await?.map(|mut row| row.take()).transpose()
    }
}

pub(crate) type JobFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

/// The body of a transaction. An error undoes all that it did. On SQLite, others wait for whatever it awaits.
pub(crate) trait Job<T>: for<'a> FnOnce(Tx<'a>) -> JobFuture<'a, T> + Send + 'static {}

impl<T, F> Job<T> for F where F: for<'a> FnOnce(Tx<'a>) -> JobFuture<'a, T> + Send + 'static {}
