//! The database file and its neighbours.
//!
//! Invariant: all that is made here is private to the user.
//! Invariant: a store that is missing, empty or cut short is an error, and is left as it is.
//! Invariant: a process keeps a lock on its holder file while it lives. The kernel drops the lock however the
//! process ends, so its death is seen at once and a paused process is never taken for dead.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use crate::{Error, Result};

/// Disk space set aside, so that a run that meets a full disk can still record its changes in flight.
const RESERVE_BYTES: usize = 2 << 20;
/// SQLite's default, which every store has.
const PAGE_BYTES: u64 = 4096;
const HOLDERS: &str = "holders";

#[derive(Clone)]
pub(super) struct Files {
    database: PathBuf,
}

/// The one path of a file, whichever links lead to it. The file and its folders need not exist yet.
pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(error), Some(folder), Some(name)) if error.kind() == io::ErrorKind::NotFound => match path.read_link() {
            Ok(target) => real_path(&folder.join(target)),
            Err(_) => Ok(real_path(folder)?.join(name)),
        },
        (real, ..) => real,
    }
}

impl Files {
    pub(super) fn at(database: &Path) -> Result<Self> {
        let real = std::path::absolute(database).and_then(|path| real_path(&path));
        Ok(Self { database: real.map_err(Error::file(database))? })
    }

    pub(super) fn is_read_only(&self) -> bool {
        let is_writable = |path: &Path| rustix::fs::access(path, Access::WRITE_OK).is_ok();
        self.database.exists() && !(is_writable(&self.database) && is_writable(self.folder()))
    }

    pub(super) fn has_been_opened(&self) -> bool {
        self.beside(HOLDERS).exists()
    }

    /// Makes a new store unless one is, or was, here. `fill` gives an empty file its tables.
    pub(super) fn create_if_new(&self, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        if self.database.exists() {
            return Ok(());
        }
        if self.beside(HOLDERS).exists() || self.has_log() {
            return Err(self.damaged("is missing"));
        }
        // The file appears whole or not at all, so one without tables is never a new store.
        let draft = self.beside("new");
        let _ = fs::remove_file(&draft);
        create_private(&draft).map_err(Error::file(&draft))?;
        fill(&draft)?;
        let keep = || {
            File::open(&draft)?.sync_all()?;
            fs::rename(&draft, &self.database)?;
            File::open(self.folder())?.sync_all()
        };
        keep().map_err(Error::file(&self.database))
    }

    /// SQLite takes an empty file for a new database, and fills up a page that is cut short with zeros.
    pub(super) fn check_length(&self) -> Result<()> {
        // Closing any descriptor of the file would drop SQLite's locks on it, so it is never opened here.
        let length = self.database.metadata().map_err(Error::file(&self.database))?.len();
        if length == 0 {
            return Err(self.damaged("is empty"));
        }
        // A page that a full disk cut short is still whole in the write-ahead log.
        if length < PAGE_BYTES || (length % PAGE_BYTES != 0 && !self.has_log()) {
            return Err(self.damaged("is cut short, or is no store"));
        }
        Ok(())
    }

    /// Makes the folder of lock files. Each name of a file would have its own, so only one name may have it.
    pub(super) fn create_holders(&self) -> Result<()> {
        let holders = self.beside(HOLDERS);
        if !holders.exists() && self.database.metadata().map_err(Error::file(&self.database))?.nlink() > 1 {
            return Err(Error::HardLink(self.database.clone()));
        }
        create_private_folder(&holders)
    }

    /// Whether the write-ahead log may hold commits that the database file lacks.
    pub(super) fn has_log(&self) -> bool {
        self.beside("wal").metadata().is_ok_and(|log| log.len() > 0)
    }

    pub(super) fn has_log_index(&self) -> bool {
        self.beside("shm").exists()
    }

    pub(super) fn damaged(&self, problem: &'static str) -> Error {
        Error::Damaged { path: self.database.clone(), problem }
    }

    fn folder(&self) -> &Path {
        self.database.parent().unwrap_or(&self.database)
    }

    pub(super) fn database(&self) -> &Path {
        &self.database
    }

    fn beside(&self, suffix: &str) -> PathBuf {
        let mut name = self.database.clone().into_os_string();
        name.push(format!("-{suffix}"));
        name.into()
    }

    /// Keeps others from making or opening the database until the result is dropped.
    pub(super) fn lock_for_opening(&self) -> Result<File> {
        create_private_folder(self.folder())?;
        File::open(self.folder()).and_then(|folder| folder.lock().map(|()| folder)).map_err(Error::file(self.folder()))
    }

    pub(super) fn become_holder(&self) -> Result<HolderLock> {
        let name = uuid::Uuid::new_v4().simple().to_string();
        let path = self.beside(HOLDERS).join(&name);
        let locked = create_private(&path).and_then(|file| file.lock().map(|()| file));
        let lock = HolderLock { _file: locked.map_err(Error::file(&path))?, name, path };
        self.set_reserve_aside();
        Ok(lock)
    }

    pub(super) fn is_dead(&self, holder: &str) -> Result<bool> {
        let path = self.beside(HOLDERS).join(Path::new(holder).file_name().unwrap_or_default());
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

pub(crate) fn create_private_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(Error::file(path))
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
