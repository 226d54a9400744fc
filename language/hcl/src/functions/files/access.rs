//! Where file functions read, and a record of what they have read.
//!
//! Invariant: every look at the file system goes through [`Files`], so a policy cannot be bypassed, nor a read missed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use stackwire_common::paths::{clean, relative_path};

use super::{glob, paths};
use crate::functions::crypto::hash_stream;
use crate::value::Value;

/// Decides what file functions see. Its paths are absolute or start at the base directory, and have no inner `..`.
///
/// An error is a phrase that names the path. `try` and `can` do not catch it.
pub trait FilePolicy: Debug + Send + Sync {
    /// Where the path is on disk. It fails if nothing there would not mean that the file is absent.
    fn locate(&self, path: &str) -> Result<PathBuf, String>;

    /// The names in a folder, with those that exist but cannot be located. The inner error is the file system's.
    fn list(&self, folder: &str) -> Result<io::Result<Vec<String>>, String>;

    /// What is at a path that exists elsewhere, and not on this disk.
    fn left_out(&self, _path: &str) -> Option<LeftOutKind> {
        None
    }

    /// A phrase that names a file which a program with these arguments would find in a folder elsewhere, and not on this disk.
    fn missing_in(&self, _folder: &str, _arguments: &Value) -> Option<String> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeftOutKind {
    File,
    Folder,
}

/// What one call of a file function depends on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileRead {
    Content(String),
    Existence(String),
    Listing { folder: String, pattern: String },
}

type Fingerprints = BTreeMap<FileRead, Vec<u8>>;

/// Cheap to clone. Clones share the record of reads.
#[derive(Clone, Debug, Default)]
pub struct Files {
    base_dir: PathBuf,
    policy: Option<Arc<dyn FilePolicy>>,
    reads: Option<Arc<Mutex<Fingerprints>>>,
}

impl Files {
    /// Relative paths start at `base_dir`, or in the working directory if that is empty. Every path can be read.
    pub fn new(base_dir: impl Into<PathBuf>) -> Self {
        Self { base_dir: base_dir.into(), ..Self::default() }
    }

    #[must_use]
    pub fn with_policy(self, policy: Arc<dyn FilePolicy>) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// The same files, with a new and empty record of reads.
    #[must_use]
    pub fn recording(&self) -> Self {
        Self { reads: Some(Arc::default()), ..self.clone() }
    }

    pub fn base_dir(&self) -> &Path {
        &self.base_dir
    }

    /// Each recorded read, with its fingerprint when it was first made.
    pub fn reads(&self) -> Fingerprints {
        self.reads.as_ref().map(|reads| reads.lock().clone()).unwrap_or_default()
    }

    /// Differs if the result of the read does. It is empty if the file is absent, and the error says why it is not known.
    pub fn fingerprint(&self, read: &FileRead) -> Result<Vec<u8>, String> {
        let found = match read {
            FileRead::Content(path) => open(&self.locate(path)?).and_then(hash_stream::<Sha256>),
            FileRead::Existence(path) => fs::metadata(self.locate(path)?).and_then(require_regular).map(|()| vec![1]),
            FileRead::Listing { folder, pattern } => {
                let names = glob::find_files(self, folder, pattern).map_err(|error| error.message)?;
                Ok(Sha256::digest(Vec::from_iter(names).join("\0")).to_vec())
            }
        };
        match found {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            found => found.map_err(|error| error.to_string()),
        }
    }

    /// Whether the result of a read depends on one of these files, whose paths start at the base directory.
    pub fn depends_on(&self, read: &FileRead, files: &BTreeSet<&str>) -> bool {
        let full = |path: &str| clean(self.base_dir.join(path));
        match read {
            FileRead::Content(path) | FileRead::Existence(path) => {
                files.contains(relative_path(&full(path), &self.base_dir).as_str())
            }
            FileRead::Listing { folder, pattern } => {
                let folder = full(folder);
                glob::matches_any(pattern, files.iter().map(|file| relative_path(&full(file), &folder)))
            }
        }
    }

    /// See [`FilePolicy::missing_in`].
    pub fn missing_in(&self, folder: &str, arguments: &Value) -> Option<String> {
        self.policy.as_ref()?.missing_in(folder, arguments)
    }

    pub(super) fn record(&self, read: FileRead) {
        let Some(reads) = &self.reads else { return };
        if !reads.lock().contains_key(&read)
            && let Ok(fingerprint) = self.fingerprint(&read)
        {
            reads.lock().entry(read).or_insert(fingerprint);
        }
    }

    /// One spelling for a path: relative if it is inside the base directory, so that it holds in another copy.
    pub(super) fn normalize(&self, path: &str) -> String {
        let path = paths::clean(path);
        match Path::new(&path).strip_prefix(&self.base_dir) {
            Ok(inside) if self.base_dir.is_absolute() => paths::clean(&inside.to_string_lossy()),
            _ => path,
        }
    }

    pub(super) fn locate(&self, path: &str) -> Result<PathBuf, String> {
        self.policy.as_ref().map_or_else(|| Ok(self.base_dir.join(path)), |policy| policy.locate(path))
    }

    pub(super) fn list(&self, folder: &str) -> Result<io::Result<Vec<String>>, String> {
        self.policy.as_ref().map_or_else(|| Ok(names_in(&self.base_dir.join(folder))), |policy| policy.list(folder))
    }

    pub(super) fn left_out(&self, path: &str) -> Option<LeftOutKind> {
        self.policy.as_ref()?.left_out(path)
    }
}

/// The names of a folder's entries.
pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

/// Refuses a pipe or a device, which might never end.
pub(super) fn open(path: &Path) -> io::Result<File> {
    fs::metadata(path).and_then(require_regular).and_then(|()| File::open(path))
}

pub(super) fn require_regular(metadata: fs::Metadata) -> io::Result<()> {
    match metadata {
        _ if metadata.is_file() => Ok(()),
        _ if metadata.is_dir() => Err(io::Error::other("it is a directory, not a file")),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}
