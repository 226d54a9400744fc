//! The owner's key, and where it comes from.

use std::process::{Command, Stdio};
use std::{env, fs};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use stackwire_common::text;

use super::cipher::{Cipher, KEY_BYTES};
use crate::{Error, Result};

#[derive(Clone)]
pub struct Key([u8; KEY_BYTES]);

impl Key {
    /// With `_FILE` and `_COMMAND`, the three variables that can give a store's key.
    pub const VARIABLE: &str = "STACKWIRE_KEY";
    /// The same for the key that is to replace it.
    pub const NEW_VARIABLE: &str = "STACKWIRE_NEW_KEY";

    /// Blocks. Reads `VARIABLE` itself, the file that `VARIABLE_FILE` names, or what `VARIABLE_COMMAND` prints.
    pub fn from_environment(variable: &str) -> Result<Option<Self>> {
        let names = ["", "_FILE", "_COMMAND"].map(|ending| format!("{variable}{ending}"));
        let given: Vec<_> = names.iter().filter_map(|name| Some((name, env::var_os(name)?))).collect();
        let (name, value) = match &given[..] {
            [] => return Ok(None),
            [only] => only,
            [(first, _), (second, _), ..] => return Err(Error::Key(format!("both {first} and {second} are set"))),
        };
        let failed = |problem: String| Error::Key(format!("{name} {problem}"));
        // An empty variable is an error too. It is how a missing secret looks in CI.
        let text = if name.ends_with("_FILE") {
            // The message does not repeat the value, which may be the key, put into the wrong variable.
            fs::read(value).map_err(|error| failed(format!("names a file that cannot be read: {error}")))?
        } else if name.ends_with("_COMMAND") {
            let ran =
                Command::new("/bin/sh").arg("-c").arg(value).stdin(Stdio::null()).stderr(Stdio::inherit()).output();
            match ran.map_err(|error| failed(format!("cannot be run: {error}")))? {
                output if output.status.success() => output.stdout,
                output => return Err(failed(format!("failed with {}", output.status))),
            }
        } else {
            value.as_encoded_bytes().to_vec()
        };
        let expected =
            || failed(format!("must give {KEY_BYTES} bytes in base64, as `openssl rand -base64 {KEY_BYTES}` prints"));
        Self::parse(&text).map(Some).ok_or_else(expected)
    }

    pub fn parse(base64: &[u8]) -> Option<Self> {
        BASE64_STANDARD.decode(text::decode(base64).ok()?.trim()).ok()?.try_into().ok().map(Self)
    }

    /// Only [`Self::open`] with the same `purpose` gives the content back.
    pub fn seal(&self, purpose: &str, content: &[u8]) -> Result<Bytes> {
        Cipher::new(&self.0)?.seal(purpose.as_bytes(), content)
    }

    /// Absent if it was sealed with another key, or has been changed.
    pub fn open(&self, purpose: &str, sealed: &[u8]) -> Option<Bytes> {
        Cipher::new(&self.0).ok()?.open(purpose.as_bytes(), sealed)
    }
}
