//! The database file and its neighbours.
//!
//! Invariant: all that is made here is private to the user.
//! Invariant: a process keeps a lock on its holder file while it lives. The kernel drops the lock however the
//! process ends, so its death is seen at once and a paused process is never taken for dead.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// Disk space set aside, so that a run that meets a full disk can still record its changes in flight.
const RESERVE_BYTES: usize = 2 << 20;

#[derive(Clone)]
pub(super) struct Files {
    database: PathBuf,
}

impl Files {
    pub(super) fn create(database: PathBuf) -> Result<Self> {
        let files = Self { database };
        let holders = files.beside("holders");
        DirBuilder::new().recursive(true).mode(0o700).create(&holders).map_err(Error::file(holders))?;
        // Closing any descriptor of the file would drop SQLite's locks on it, so an existing one is never opened.
        let _turn = files.opening_turn()?;
        match create_private(&files.database) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(Error::file(&files.database)(error)),
            _ => Ok(files),
        }
    }

    pub(super) fn database(&self) -> &Path {
        &self.database
    }

    fn beside(&self, suffix: &str) -> PathBuf {
        let mut name = self.database.clone().into_os_string();
        name.push(format!("-{suffix}"));
        name.into()
    }

    /// Keeps others from opening the database until the result is dropped.
    pub(super) fn opening_turn(&self) -> Result<File> {
        let holders = self.beside("holders");
        File::open(&holders).and_then(|folder| folder.lock().map(|()| folder)).map_err(Error::file(holders))
    }

    pub(super) fn become_holder(&self) -> Result<HolderLock> {
        let name = uuid::Uuid::new_v4().simple().to_string();
        let path = self.beside("holders").join(&name);
        let locked = create_private(&path).and_then(|file| file.lock().map(|()| file));
        let lock = HolderLock { _file: locked.map_err(Error::file(&path))?, name, path };
        self.set_reserve_aside();
        Ok(lock)
    }

    pub(super) fn is_dead(&self, holder: &str) -> Result<bool> {
        let path = self.beside("holders").join(Path::new(holder).file_name().unwrap_or_default());
        match File::open(&path).map_err(TryLockError::Error).and_then(|file| file.try_lock_shared()) {
            Ok(()) => {
                let _ = fs::remove_file(&path);
                Ok(true)
            }
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) if error.kind() == io::ErrorKind::NotFound => Ok(true),
            Err(TryLockError::Error(error)) => Err(Error::file(path)(error)),
        }
    }

    fn set_reserve_aside(&self) {
        if let Ok(mut file) = create_private(&self.beside("reserve"))
            && file.write_all(&vec![0; RESERVE_BYTES]).is_err()
        {
            self.release_reserve();
        }
    }

    pub(super) fn release_reserve(&self) {
        let _ = fs::remove_file(self.beside("reserve"));
    }
}

fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

pub(super) struct HolderLock {
    name: String,
    path: PathBuf,
    _file: File,
}

impl HolderLock {
    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn release(&self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Drop for HolderLock {
    fn drop(&mut self) {
        self.release();
    }
}
