//! The folder in which Stackwire keeps its own files.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::disk::write_new;

/// Its name, beside a stack or a server.
pub const HOME: &str = ".stackwire";

#[derive(Debug, thiserror::Error)]
#[error("cannot write `{}`: {source}", path.display())]
pub struct WriteError {
    path: PathBuf,
    source: io::Error,
}

impl WriteError {
    pub(crate) fn new(path: &Path, source: io::Error) -> Self {
        Self { path: path.to_owned(), source }
    }
}

/// Makes the folder, private and ignored by Git.
pub fn create_home(home: &Path) -> Result<(), WriteError> {
    create_folder(home).map_err(|error| WriteError::new(home, error))?;
    // The store works without this file, so a failure to write it is no reason to stop.
    let _ = write_new(&home.join(".gitignore"), b"*\n", 0o600, SystemTime::now());
    Ok(())
}

/// Makes the folder beside a stack, and gives its path.
pub fn create_home_in(folder: &Path) -> Result<PathBuf, WriteError> {
    let home = folder.join(HOME);
    create_home(&home).map(|()| home)
}

pub(crate) fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
