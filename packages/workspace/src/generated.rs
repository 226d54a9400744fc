//! The files that providers and provisioners have made or changed, as they are kept between runs.
//!
//! [`Generated`] is a stored format, so its tags never change.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, io};

use bytes::Bytes;
use prost::Message;

use crate::disk;

pub const MAX_GENERATED_BYTES: u64 = 200 << 20;
pub const MAX_GENERATED_FILES: usize = 50_000;

#[derive(Clone, PartialEq, Message)]
pub struct Generated {
    #[prost(message, repeated, tag = "1")]
    pub(crate) files: Vec<GeneratedFile>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct GeneratedFile {
    /// From the stack's folder.
    #[prost(string, tag = "1")]
    pub(crate) path: String,
    /// Of a link, its target.
    #[prost(bytes = "bytes", tag = "2")]
    content: Bytes,
    #[prost(uint32, tag = "3")]
    mode: u32,
    #[prost(bool, tag = "4")]
    is_link: bool,
    #[prost(uint64, tag = "5")]
    modified_nanos: u64,
    /// The digest of the source file that it took the place of, if there was one.
    #[prost(bytes, tag = "6")]
    pub(crate) replaces: Vec<u8>,
    /// It was there before and changed in a stack's own folder, so a person may have written it.
    #[prost(bool, tag = "7")]
    pub(crate) may_be_edited: bool,
}

/// What a workspace holds besides its source files.
#[derive(Default)]
pub struct Collected {
    /// The newest, as far as the limit allows.
    pub kept: Generated,
    /// Those of this run that are over the limit.
    pub lost: Vec<String>,
}

impl Generated {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// From the stack's folder.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| file.path.as_str())
    }
}

impl GeneratedFile {
    pub(crate) fn read(
        full: &Path,
        metadata: &fs::Metadata,
        path: String,
        replaces: Vec<u8>,
        may_be_edited: bool,
    ) -> io::Result<Self> {
        let is_link = metadata.is_symlink();
        let content =
            if is_link { fs::read_link(full)?.into_os_string().into_encoded_bytes() } else { fs::read(full)? };
        let modified = metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
        // A link gets a new time whenever it is made.
        let modified_nanos = if is_link { 0 } else { modified.as_nanos().try_into().unwrap_or(u64::MAX) };
        let (content, mode) = (content.into(), disk::mode_of(metadata));
        Ok(Self { path, content, mode, is_link, modified_nanos, replaces, may_be_edited })
    }

    pub(crate) fn is_at(&self, full: &Path) -> bool {
        if self.is_link {
            fs::read_link(full).is_ok_and(|target| target == self.target())
        } else {
            full.is_file() && fs::read(full).is_ok_and(|content| content == self.content)
        }
    }

    /// Takes the place of any file at that path.
    pub(crate) fn write(&self, full: &Path) -> io::Result<()> {
        full.parent().map_or(Ok(()), fs::create_dir_all)?;
        disk::remove(full)?;
        if self.is_link {
            return std::os::unix::fs::symlink(self.target(), full);
        }
        disk::write_new(full, &self.content, self.mode, UNIX_EPOCH + Duration::from_nanos(self.modified_nanos))
    }

    fn target(&self) -> PathBuf {
        OsStr::from_bytes(&self.content).into()
    }
}
