//! The files that commands write and read back.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stackwire_common::{private, text};
use tempfile::NamedTempFile;

use crate::failure::Failure;

/// A kind of JSON file that says what it is and which version of that.
pub trait Document: Serialize + DeserializeOwned {
    const FORMAT: &str;
    const VERSION: u32;
    /// The command that writes one.
    const WRITTEN_BY: &str;

    fn to_json(&self) -> Result<String, Failure> {
        let labelled = Labelled { format: Self::FORMAT.to_owned(), version: Self::VERSION, content: self };
        Ok(serde_json::to_string_pretty(&labelled)?)
    }

    fn write(&self, path: &Path) -> Result<(), Failure> {
        write_private(path, &self.to_json()?)
    }

    fn read(path: &Path) -> Result<Self, Failure> {
        Self::parse(&read_text(path)?, path)
    }

    /// `path` only names it in messages.
    fn parse(json: &str, path: &Path) -> Result<Self, Failure> {
        let refuse = |problem: String| {
            Failure::cannot("use", path)(problem).hint(format!("expected what `{}` writes", Self::WRITTEN_BY))
        };
        let label: Labelled<()> =
            serde_json::from_str(json).map_err(|error| match json.contains("\"terraform_version\"") {
                true => Failure::cannot("use", path)("it is Terraform's own")
                    .hint("`stackwire migrate` reads a classic state"),
                false => refuse(error.to_string()),
            })?;
        if label.format != Self::FORMAT {
            return Err(refuse(format!("it is a `{}` file", label.format)));
        }
        if label.version > Self::VERSION {
            return Err(Failure::cannot("use", path)("a later version of Stackwire wrote it"));
        }
        serde_json::from_str(json).map_err(|error| refuse(error.to_string()))
    }
}

#[derive(Serialize, Deserialize)]
struct Labelled<T> {
    format: String,
    version: u32,
    #[serde(flatten)]
    content: T,
}

/// Replaces the file whole or not at all, with a line end after the text. It is private to the user.
pub fn write_private(path: &Path, text: &str) -> Result<(), Failure> {
    if path.symlink_metadata().is_ok_and(|existing| !existing.is_file()) {
        return writeln!(create_private(path)?, "{text}").map_err(Failure::cannot("write", path));
    }
    let write = || {
        let mut file = temp_file_beside(path)?;
        writeln!(file, "{text}")?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|failed| failed.error)
    };
    write().map_err(Failure::cannot("write", path))
}

pub fn read_text(path: &Path) -> Result<String, Failure> {
    text::read(path).map_err(Failure::cannot("read", path))
}

pub fn check_writable(path: &Path) -> Result<(), Failure> {
    match path.symlink_metadata() {
        _ if path.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        Ok(existing) if !existing.is_file() => Ok(()),
        _ => temp_file_beside(path).map(drop),
    }
    .map_err(Failure::cannot("write", path))
}

fn temp_file_beside(path: &Path) -> io::Result<NamedTempFile> {
    // The error would name the temporary file, which the user has never heard of.
    NamedTempFile::new_in(path.parent().unwrap_or(path)).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
        kind => kind.into(),
    })
}

pub fn create_private(path: &Path) -> Result<File, Failure> {
    let file = private::open(path, OpenOptions::new().write(true).truncate(true));
    file.map_err(Failure::cannot("write", path))
}
