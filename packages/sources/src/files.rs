//! Changes to files and folders that others see whole or not at all.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::{Builder, TempDir};

/// Begins the name of whatever is still being made.
const PARTIAL: &str = ".partial-";

pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut file = Builder::new().prefix(PARTIAL).permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// A folder to prepare things in that are then moved to somewhere in `folder`. It goes when it is dropped.
pub fn staging(folder: &Path) -> io::Result<TempDir> {
    fs::create_dir_all(folder)?;
    Builder::new().prefix(PARTIAL).tempdir_in(folder)
}

/// Moves a folder or a link that is in `staging` to `target`. What was there goes with `staging`.
pub fn move_into_place(staging: &TempDir, new: &Path, target: &Path) -> io::Result<()> {
    let parent = target.parent().unwrap_or(target);
    fs::create_dir_all(parent)?;
    fs::rename(new, target).or_else(|_| {
        fs::rename(target, Builder::new().tempdir_in(staging)?.keep().join("replaced"))?;
        fs::rename(new, target)
    })
}
