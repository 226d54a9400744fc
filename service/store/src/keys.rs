//! Keys of any length, though PostgreSQL indexes only about 2,700 bytes.
//!
//! A table holds a key in two columns, and reads it back as `COALESCE(long_key, key)`.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use crate::sql::Param;

/// Part of the stored format.
const LONGEST_PLAIN_KEY: usize = 1000;

pub(crate) struct StoredKey<'a> {
    indexed: Cow<'a, str>,
    long: Option<&'a str>,
}

impl<'a> StoredKey<'a> {
    pub(crate) fn new(key: &'a str) -> Self {
        if key.len() <= LONGEST_PLAIN_KEY {
            return Self { indexed: key.into(), long: None };
        }
        // With its digest this is longer than any plain key, so it is never taken for one.
        let mut indexed = key[..key.floor_char_boundary(LONGEST_PLAIN_KEY)].to_owned();
        indexed.extend(Sha256::digest(key).iter().map(|byte| format!("{byte:02x}")));
        Self { indexed: indexed.into(), long: Some(key) }
    }

    /// For the column `key`.
    pub(crate) fn indexed(&self) -> Param<'_> {
        Param::Text(Some(&self.indexed))
    }

    /// For the column `long_key`.
    pub(crate) fn long(&self) -> Param<'_> {
        Param::Text(self.long)
    }
}
