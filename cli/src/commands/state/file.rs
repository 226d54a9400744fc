//! The file that `state export` writes and `state import` reads.

use std::collections::BTreeMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use stackwire_proto::terraform1::stacks::applied_change::RawChange;
use stackwire_store::Key;

use crate::commands::store::{key_in, no_key};
use crate::failure::Failure;
use crate::files::{Document, read_text};

#[derive(Serialize, Deserialize)]
pub struct StateFile {
    #[serde(flatten)]
    pub source: Source,
    /// Terraform's raw state: the map that an rpcapi agent keeps, from key to `google.protobuf.Any`.
    raw: BTreeMap<String, RawValue>,
}

/// Whose state it is. A file that a program wrote may leave out any of these.
#[derive(Serialize, Deserialize)]
pub struct Source {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployment: Option<String>,
    /// The git remote, since stacks in two stores can have one name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawValue {
    type_url: String,
    /// In base64.
    #[serde(default)]
    value: String,
}

impl Document for StateFile {
    const FORMAT: &str = "stackwire-state";
    const VERSION: u32 = 1;
    const WRITTEN_BY: &str = "stackwire state export";
}

/// A [`StateFile`] that only a key opens.
#[derive(Serialize, Deserialize)]
pub struct EncryptedStateFile {
    /// In base64.
    sealed: String,
}

impl Document for EncryptedStateFile {
    const FORMAT: &str = "stackwire-encrypted-state";
    const VERSION: u32 = 1;
    const WRITTEN_BY: &str = "stackwire state export --encrypt";
}

impl StateFile {
    pub async fn encrypted(&self) -> Result<EncryptedStateFile, Failure> {
        let key = key_in(Key::VARIABLE).await?.ok_or_else(no_key)?;
        let sealed = key.seal(EncryptedStateFile::FORMAT, self.to_json()?.as_bytes())?;
        Ok(EncryptedStateFile { sealed: BASE64_STANDARD.encode(sealed) })
    }

    /// Reads an export, whether or not it is encrypted.
    pub async fn open(path: &Path) -> Result<Self, Failure> {
        let json = read_text(path)?;
        let Ok(EncryptedStateFile { sealed }) = serde_json::from_str(&json) else { return Self::parse(&json, path) };
        EncryptedStateFile::parse(&json, path)?;
        let missing = || Failure::cannot("use", path)("it is encrypted").hint("give its key, as in STACKWIRE_KEY_FILE");
        let key = key_in(Key::VARIABLE).await?.ok_or_else(missing)?;
        let opened =
            BASE64_STANDARD.decode(sealed).ok().and_then(|sealed| key.open(EncryptedStateFile::FORMAT, &sealed));
        let json =
            opened.ok_or_else(|| Failure::cannot("use", path)("it is encrypted with another key, or is damaged"))?;
        Self::parse(&String::from_utf8_lossy(&json), path)
    }

    pub fn new(source: Source, raw: Vec<RawChange>) -> Self {
        let entry = |RawChange { key, value }| {
            value.map(|any| (key, RawValue { type_url: any.type_url, value: BASE64_STANDARD.encode(any.value) }))
        };
        Self { source, raw: raw.into_iter().filter_map(entry).collect() }
    }

    pub fn keys(&self) -> usize {
        self.raw.len()
    }

    pub fn into_raw(self) -> Result<Vec<RawChange>, String> {
        let change = |(key, RawValue { type_url, value })| match BASE64_STANDARD.decode(value) {
            Ok(value) => Ok(RawChange { key, value: Some(prost_types::Any { type_url, value }) }),
            Err(error) => Err(format!("the value of `{key}` is not base64: {error}")),
        };
        self.raw.into_iter().map(change).collect()
    }
}
