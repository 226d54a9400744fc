//! Encryption at rest. Each column that can hold a value is sealed with the store's data key, and the owner's key
//! seals only that.
//!
//! Invariant: all of a store's records are sealed, or none is. A process without the data key writes to no sealed store.
//! Invariant: a record opens only in the column and the row that it was written to.

mod cipher;
mod key;
mod rekey;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

pub(crate) use self::cipher::Cipher;
use self::cipher::is_sealed;
pub use self::key::Key;
pub use self::rekey::Rekeyed;
pub(crate) use self::rekey::unlock;
use crate::compression::{compress, decompress};
use crate::sql::{Param, Row, Transaction, Tx};
use crate::{Error, Result, Topic};

/// How a process stands to a store's encryption.
#[derive(Clone, Default)]
pub(crate) enum Keying {
    #[default]
    Clear,
    /// It was given a key, but the store is not encrypted.
    KeyNotInUse,
    Sealed(Arc<Cipher>),
}

impl Keying {
    /// Fails unless this process may write. On PostgreSQL it also waits for an encryption that is under way.
    pub(crate) async fn check_write(&self, tx: Tx<'_>) -> Result<()> {
        match self {
            Self::Sealed(_) => Ok(()),
            _ if tx.first_row("SELECT scrubbed FROM encryption", &[]).await?.is_some() => Err(Error::NeedsKey),
            Self::KeyNotInUse => Err(Error::NotEncrypted),
            Self::Clear => Ok(()),
        }
    }

    pub(crate) fn around<'a>(&'a self, inner: Tx<'a>) -> Keyed<'a> {
        Keyed { inner, cipher: if let Self::Sealed(cipher) = self { Some(cipher) } else { None } }
    }
}

/// A transaction that seals and opens records.
pub(crate) struct Keyed<'a> {
    inner: Tx<'a>,
    cipher: Option<&'a Cipher>,
}

#[async_trait]
impl Transaction for Keyed<'_> {
    async fn query(&mut self, statement: &str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        self.inner.query(statement, params).await
    }

    async fn execute_each(&mut self, statement: &str, lists: &[&[Param<'_>]]) -> Result<()> {
        self.inner.execute_each(statement, lists).await
    }

    async fn define(&mut self, script: &str) -> Result<()> {
        self.inner.define(script).await
    }

    fn notify(&mut self, topic: Topic) {
        self.inner.notify(topic);
    }

    fn expect_idle(&mut self) {
        self.inner.expect_idle();
    }

    fn cipher(&self) -> Option<&Cipher> {
        self.cipher
    }
}

/// `column` is `TABLE.COLUMN`, and `row` has the values of that table's key in [`crate::tables`].
impl dyn Transaction + '_ {
    pub(crate) fn seal(&self, column: &str, row: &[Param], content: &Bytes) -> Result<Bytes> {
        let content = compress(content);
        self.cipher().map_or_else(|| Ok(content.clone()), |cipher| cipher.seal(&place(column, row), &content))
    }

    pub(crate) fn open(&self, column: &str, row: &[Param], stored: Bytes) -> Result<Bytes> {
        match self.cipher() {
            Some(cipher) => cipher.open(&place(column, row), &stored).ok_or_else(|| tampered(column, row)),
            None if is_sealed(&stored) => Err(Error::NeedsKey),
            None => Ok(stored),
        }
        .and_then(decompress)
    }

    pub(crate) fn seal_some(&self, column: &str, row: &[Param], content: &Option<Bytes>) -> Result<Option<Bytes>> {
        content.as_ref().map(|content| self.seal(column, row, content)).transpose()
    }

    pub(crate) fn open_some(&self, column: &str, row: &[Param], stored: Option<Bytes>) -> Result<Option<Bytes>> {
        stored.map(|stored| self.open(column, row, stored)).transpose()
    }
}

fn place(column: &str, row: &[Param]) -> Vec<u8> {
    let mut place = Vec::with_capacity(160);
    let mut add = |part: &[u8]| place.extend((part.len() as u64).to_be_bytes().iter().chain(part));
    add(column.as_bytes());
    for value in row {
        match *value {
            Param::Integer(number) => add(&number.unwrap_or_default().to_be_bytes()),
            Param::Text(text) => add(text.unwrap_or_default().as_bytes()),
            Param::Blob(bytes) => add(bytes.unwrap_or_default()),
        }
    }
    place
}

fn tampered(column: &str, row: &[Param]) -> Error {
    let describe = |value: &Param| match value {
        Param::Integer(Some(number)) => number.to_string(),
        Param::Text(Some(text)) => format!("{text:?}"),
        _ => "?".to_owned(),
    };
    Error::Tampered(format!("{column} at ({})", row.iter().map(describe).collect::<Vec<_>>().join(", ")))
}
