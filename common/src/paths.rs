//! Paths as text. Nothing here touches the file system.

use std::path::{Path, PathBuf};

/// No path is longer.
pub const MAX_PATH_BYTES: usize = 4096;

/// The shortest path that means the same, if no part is a link.
pub fn clean(path: impl AsRef<Path>) -> PathBuf {
    path_clean::clean(path)
}

/// The way from the folder `from` to `path`, which are both absolute. It is `.` for the folder itself.
pub fn relative_path(path: &Path, from: &Path) -> String {
    let path = clean(path);
    clean(pathdiff::diff_paths(&path, clean(from)).unwrap_or(path)).to_string_lossy().into_owned()
}
