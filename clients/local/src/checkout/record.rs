//! `.stackwire/checkout.json`: which folder this is, and where and under which names its state is.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};
use stackwire_workspace::{HOME, create_home_in};
use tempfile::NamedTempFile;

use crate::Error;

const FILE: &str = "checkout.json";
const VERSION: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    version: u32,
    /// The first `inode` that the folder had.
    pub(super) folder_id: String,
    /// The folder's inode number and time of creation. A rename keeps both, and a copy keeps neither.
    inode: String,
    pub(super) path: String,
    /// The first is in the store that the checkout uses now.
    pub(super) states: Vec<KnownState>,
}

/// A stack in a store, which this checkout has used.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct KnownState {
    pub(super) store: StoreRef,
    pub(super) stack: String,
    /// The name came from a flag or from `stackwire.hcl`.
    pub(super) named: bool,
    /// It came from an export, so the checkout may be moving its state there.
    pub(super) imported: bool,
    /// As of the checkout's last command.
    pub(super) holds_objects: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct StoreRef {
    pub(super) kind: StoreKind,
    /// Empty for a server of a release that gives none.
    pub(super) id: String,
    pub(super) address: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum StoreKind {
    /// In the folder's own `.stackwire/`.
    Own,
    File,
    Database,
    Server,
}

impl StoreRef {
    /// The id of a file that does not exist yet.
    pub(super) const NEW: &str = "new";

    /// Whether `other` is this remembered store. An address can change, but two files with one id are a store and a copy.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        let is_file = |store: &Self| matches!(store.kind, StoreKind::Own | StoreKind::File);
        if self.id.is_empty() || other.id.is_empty() {
            return self.address == other.address;
        }
        let has_moved = || self.kind == StoreKind::File && !Path::new(&self.address).exists();
        self.id == other.id && (self.address == other.address || !is_file(self) || !is_file(other) || has_moved())
    }

    pub(super) fn flag(&self) -> (&'static str, &str) {
        (if self.kind == StoreKind::Server { "--server" } else { "--store" }, &self.address)
    }
}

impl Record {
    pub(super) fn new(folder: &Path) -> Result<Self, Error> {
        let metadata = folder.metadata().map_err(Error::unreadable(folder))?;
        let created = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let inode = format!("{:x}-{:x}", metadata.ino(), created.unwrap_or_default().as_nanos());
        let path = folder.to_string_lossy().into_owned();
        Ok(Self { version: VERSION, folder_id: inode.clone(), inode, path, states: Vec::new() })
    }

    pub(super) fn read(folder: &Path) -> Result<Option<Self>, Error> {
        let path = folder.join(HOME).join(FILE);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(Error::unreadable(&path))?,
        };
        match serde_json::from_slice::<Self>(&bytes) {
            Ok(record) if record.version <= VERSION => Ok(Some(record)),
            Ok(_) => Err(Error::NewerRecord(path)),
            Err(source) => Err(Error::DamagedRecord { path, source }),
        }
    }

    /// A folder that is restored at its old path, as from a backup or a CI cache, is still the same folder.
    pub(super) fn is_of(&self, here: &Self) -> bool {
        self.inode == here.inode || self.path == here.path
    }

    pub(super) fn write(&self, folder: &Path) -> io::Result<()> {
        let home = create_home_in(folder).map_err(io::Error::other)?;
        let mut temporary = NamedTempFile::new_in(&home)?;
        temporary.write_all(&serde_json::to_vec_pretty(self)?)?;
        temporary.as_file().sync_all()?;
        temporary.persist(home.join(FILE)).map(drop).map_err(|failed| failed.error)
    }
}
