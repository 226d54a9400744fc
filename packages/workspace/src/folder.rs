//! The folders that runs work in, each held by one run at a time.
//!
//! Invariant: a folder is held by a lock on it, which the system releases when its process dies.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::home::create_folder;
use crate::{WorkspaceError, create_home, disk};

const UPLOADS: &str = "work";
const COPIES: &str = "copies";
const SPARES: &str = "scratch";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FolderKind {
    /// The stack's own.
    Own,
    /// A deployment's copy of that, which stays from one run to the next.
    Copy,
    /// A deployment's folder for an upload, which is emptied after each run.
    Upload,
    /// For one run whose usual folder is in use.
    Spare,
}

/// Dropping it blocks.
pub struct Folder {
    pub(crate) path: PathBuf,
    pub(crate) kind: FolderKind,
    lock: File,
}

impl Folder {
    /// The stack's own folder, unless another run holds it.
    pub fn own(stack: &Path) -> Result<Option<Self>, WorkspaceError> {
        Self::hold(stack, FolderKind::Own).map_err(WorkspaceError::reading(stack))
    }

    /// The folder that a deployment's runs take whenever it is free, since absolute paths can end up in state.
    pub fn usual(home: &Path, kind: FolderKind, stack: &str, deployment: &str) -> Result<Option<Self>, WorkspaceError> {
        create_home(home)?;
        let path = home.join(if kind == FolderKind::Copy { COPIES } else { UPLOADS }).join(stack).join(deployment);
        let held = create_folder(&path).and_then(|()| Self::hold(&path, kind)).and_then(|folder| match folder {
            Some(folder) if kind == FolderKind::Upload => folder.empty().map(|()| Some(folder)),
            other => Ok(other),
        });
        held.map_err(WorkspaceError::writing(&path))
    }

    /// A new folder. It is among the system's temporary files if `home` cannot be written.
    pub fn spare(home: &Path) -> Result<Self, WorkspaceError> {
        let spares = home.join(SPARES);
        let is_writable = create_home(home).is_ok() && create_folder(&spares).is_ok();
        let mut builder = tempfile::Builder::new();
        builder.prefix("run-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let made = if is_writable { builder.tempdir_in(&spares) } else { builder.tempdir() };
        let held = made.and_then(|made| {
            let path = made.keep().canonicalize()?;
            let lock = File::open(&path)?;
            // Only a search for unused folders can hold it, for a moment. A file system without locks has no such search.
            _ = lock.lock();
            Ok(Self { path, kind: FolderKind::Spare, lock })
        });
        held.map_err(WorkspaceError::writing(&spares))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn kind(&self) -> FolderKind {
        self.kind
    }

    fn hold(path: &Path, kind: FolderKind) -> io::Result<Option<Self>> {
        let lock = File::open(path)?;
        // Some network file systems cannot lock a folder. Runs still work there, one at a time.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Ok(None);
        }
        Ok(Some(Self { path: path.canonicalize()?, kind, lock }))
    }

    fn empty(&self) -> io::Result<()> {
        fs::read_dir(&self.path)?.try_for_each(|entry| disk::remove(&entry?.path()))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let cleared = match self.kind {
            FolderKind::Own | FolderKind::Copy => Ok(()),
            FolderKind::Upload => self.empty(),
            FolderKind::Spare => disk::remove(&self.path),
        };
        if let Err(error) = cleared {
            tracing::debug!(%error, folder = %self.path.display(), "cannot remove a workspace");
        }
        // Closing is not enough while a child that is being started still has the descriptor.
        _ = self.lock.unlock();
    }
}

/// Removes what the runs of dead processes have left behind.
pub fn clear_unused_folders(home: &Path) {
    for (name, depth, kind) in [(UPLOADS, 2, FolderKind::Upload), (SPARES, 1, FolderKind::Spare)] {
        for entry in WalkDir::new(home.join(name)).min_depth(depth).max_depth(depth).into_iter().flatten() {
            // An empty folder may have just been made by a run that is about to lock it.
            let is_empty = fs::read_dir(entry.path()).map_or(true, |mut inside| inside.next().is_none());
            if !is_empty
                && let Ok(lock) = File::open(entry.path())
                && lock.try_lock().is_ok()
            {
                drop(Folder { path: entry.into_path(), kind, lock });
            }
        }
    }
}

/// Gives a deployment's copy its new name, or removes it, so that no later deployment of the old name finds its files.
pub fn move_copy(home: &Path, stack: &str, from: &str, to: Option<&str>) -> Result<(), WorkspaceError> {
    let copy = |name| home.join(COPIES).join(stack).join(name);
    let from = copy(from);
    let moved = match to.map(copy) {
        _ if !from.exists() => Ok(()),
        Some(to) => disk::remove(&to).and_then(|()| fs::rename(&from, to)),
        None => disk::remove(&from),
    };
    moved.map_err(WorkspaceError::writing(&from))
}
