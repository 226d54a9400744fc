//! Atomic changes to files and folders.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::{Builder, TempDir};

/// The name prefix of temporary files and folders.
const PARTIAL: &str = ".partial-";

pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut file = Builder::new().prefix(PARTIAL).permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// A temporary folder in which to prepare entries for `folder`. It is removed when dropped.
pub fn staging(folder: &Path) -> io::Result<TempDir> {
    fs::create_dir_all(folder)?;
    Builder::new().prefix(PARTIAL).tempdir_in(folder)
}

/// Moves a folder or a link from `staging` to `target`. The previous `target` is removed along with `staging`.
pub fn move_into_place(staging: &TempDir, new: &Path, target: &Path) -> io::Result<()> {
    let parent = target.parent().unwrap_or(target);
    fs::create_dir_all(parent)?;
    fs::rename(new, target).or_else(|_| {
        fs::rename(target, Builder::new().tempdir_in(staging)?.keep().join("replaced"))?;
        fs::rename(new, target)
    })
}
