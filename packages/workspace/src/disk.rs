//! The few operations on files that this crate shares.

use std::fs::{self, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use walkdir::WalkDir;

/// The file that a store keeps beside its database. It identifies a store, whatever its name.
const STORE_MARKER_ENDING: &str = "-holders";

/// Changes whenever a file is written or replaced, even if its size and its time of modification are kept.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct Stamp {
    #[prost(uint64, tag = "1")]
    size: u64,
    #[prost(uint64, tag = "2")]
    inode: u64,
    #[prost(int64, tag = "3")]
    modified: i64,
    #[prost(int64, tag = "4")]
    changed: i64,
}

impl Stamp {
    pub(crate) fn of(file: &Metadata) -> Self {
        let nanos = |seconds: i64, nanos| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos);
        let (modified, changed) = (nanos(file.mtime(), file.mtime_nsec()), nanos(file.ctime(), file.ctime_nsec()));
        Self { size: file.len(), inode: file.ino(), modified, changed }
    }

    pub(crate) fn at(path: &Path) -> io::Result<Self> {
        path.symlink_metadata().map(|file| Self::of(&file))
    }
}

pub(crate) fn mode_of(file: &Metadata) -> u32 {
    file.mode() & 0o777
}

/// Makes a file with exactly this mode, whatever the umask. It never writes through a link at `path`.
pub(crate) fn write_new(path: &Path, content: &[u8], mode: u32, modified: SystemTime) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(content)?;
    file.set_modified(modified)?;
    file.set_permissions(Permissions::from_mode(mode & 0o777))
}

/// Removes whatever is at a path, if anything, also from folders that a program has made read-only.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
        Ok(file) if file.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            for folder in WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
                fs::set_permissions(folder.path(), Permissions::from_mode(0o700))?;
            }
            fs::remove_dir_all(path)
        }),
        _ => fs::remove_file(path),
    }
}

pub(crate) fn digest(content: &[u8]) -> Vec<u8> {
    Sha256::digest(content).to_vec()
}

/// The entries of a folder, by name. Each comes with whether it belongs to a store.
pub(crate) fn entries(folder: &Path) -> io::Result<Vec<(fs::DirEntry, bool)>> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    let names: Vec<_> = entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    let databases = names.iter().filter_map(|name| name.strip_suffix(STORE_MARKER_ENDING));
    let databases: Vec<_> = databases.filter(|database| folder.join(database).is_file()).collect();
    let is_of_store = |name: &String| {
        let mut endings = databases.iter().filter_map(|database| name.strip_prefix(database));
        endings.any(|ending| ending.is_empty() || ending.starts_with('-'))
    };
    Ok(entries.into_iter().zip(names.iter().map(is_of_store)).collect())
}
