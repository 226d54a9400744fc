//! Packs a stack's files into an upload, and prepares the folder that a run works in.
//!
//! This crate is internal to Stackwire: its API may change in any release. All of it does blocking I/O.

mod copy;
mod disk;
mod folder;
mod generated;
mod home;
mod layout;
mod pack;
mod policy;
#[cfg(test)]
mod tests;
mod unpack;
mod workspace;

use std::io;
use std::path::{Path, PathBuf};

pub use self::folder::{Folder, FolderKind, clear_unused_folders, move_copy};
pub use self::generated::{Collected, Generated, MAX_GENERATED_BYTES, MAX_GENERATED_FILES};
pub use self::home::{HOME, WriteError, create_home, create_home_in};
pub use self::layout::Layout;
pub use self::pack::{PackError, pack, path_as_text};
pub use self::policy::{local_files, no_files};
pub use self::workspace::{Restored, Workspace, mentions_any};

pub const MAX_UPLOAD_BYTES: u64 = 50 << 20;
const MAX_UPLOAD_FILES: usize = 20_000;

#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    #[error("an upload holds at most {} MiB in {MAX_UPLOAD_FILES} files", MAX_UPLOAD_BYTES >> 20)]
    TooLarge,
    #[error("cannot take the path {path:?}: {problem}")]
    InvalidPath { path: String, problem: String },
    #[error("cannot read `{}`: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Write(#[from] WriteError),
}

impl WorkspaceError {
    fn reading(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Read { path: path.to_owned(), source }
    }

    fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| WriteError::new(path, source).into()
    }
}
