//! Brings a private copy of a stack's folders up to date. What lies around them is reached through links.
//!
//! Invariant: only what an earlier update put in the copy is removed from it, so a provider's files stay.
//! Invariant: nothing is written through a link.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use prost::Message;
use stackwire_common::git::repository_of;
use stackwire_sources::Bundle;
use stackwire_sources::cache::names_in;

use crate::disk::{self, Stamp};
use crate::{HOME, Layout, WorkspaceError};

const INDEX: &str = ".stackwire-index";
/// These can be large, and no deployment has its own.
const LINKED_NAMES: [&str; 3] = [HOME, ".git", ".terraform"];

/// What the last update put in a copy.
#[derive(Message)]
struct Index {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<IndexEntry>,
}

#[derive(Clone, Message)]
struct IndexEntry {
    /// From the copy's folder.
    #[prost(bytes, tag = "1")]
    path: Vec<u8>,
    #[prost(message, optional, tag = "2")]
    source: Option<Stamp>,
    #[prost(message, optional, tag = "3")]
    copy: Option<Stamp>,
}

enum Wanted {
    Folder { mode: u32 },
    File { source: PathBuf, stamp: Stamp },
    Link { target: PathBuf },
}

pub(crate) struct Copy {
    /// The folder in the copy that stands for `original_top`.
    pub(crate) top: PathBuf,
    pub(crate) original_top: PathBuf,
    pub(crate) stack: PathBuf,
    /// Every file and link that the update made or kept, and the index.
    pub(crate) placed: HashMap<PathBuf, Stamp>,
}

pub(crate) fn update(layout: &Layout, folder: &Path) -> Result<Copy, WorkspaceError> {
    // A module that is reached through a link must be copied too, or deployments would share what is written there.
    let installed = layout.stack.join(Bundle::INSTALLED);
    let linked = names_in(&installed).into_iter().map(|name| installed.join(name)).filter(|path| path.is_symlink());
    let folders = layout.folders.iter().cloned().chain(layout.named_paths()).chain(linked);
    let copied: BTreeSet<_> = folders.filter_map(|path| path.canonicalize().ok()).collect();
    let common = layout.common_folder(copied.iter().chain(&layout.folders));
    let reached = common.ancestors().take(layout.levels_up + 1).last().unwrap_or(common);
    let original_top = repository_of(reached).unwrap_or(reached);
    let top = folder.join(original_top.file_name().unwrap_or("root".as_ref()));

    let mut survey = Survey { copied: &copied, original_top, top: &top, wanted: BTreeMap::new() };
    survey.folder(original_top, false)?;
    let stack = survey.in_copy(&layout.stack);
    let placed = apply(folder, &survey.wanted)?;
    Ok(Copy { top, original_top: original_top.to_owned(), stack, placed })
}

/// Works out what the copy should hold.
struct Survey<'a> {
    copied: &'a BTreeSet<PathBuf>,
    original_top: &'a Path,
    top: &'a Path,
    /// By the path in the copy. A folder comes before what it holds.
    wanted: BTreeMap<PathBuf, Wanted>,
}

impl Survey<'_> {
    fn in_copy(&self, original: &Path) -> PathBuf {
        original.strip_prefix(self.original_top).map_or(original.to_owned(), |it| self.top.join(it)).iter().collect()
    }

    fn leads_to_copied(&self, folder: &Path) -> bool {
        self.copied.range(folder.to_owned()..).next().is_some_and(|copied| copied.starts_with(folder))
    }

    fn folder(&mut self, folder: &Path, is_in_copied: bool) -> Result<(), WorkspaceError> {
        let is_copied = is_in_copied || self.copied.contains(folder);
        let mode = disk::mode_of(&fs::metadata(folder).map_err(WorkspaceError::reading(folder))?) | 0o700;
        self.wanted.insert(self.in_copy(folder), Wanted::Folder { mode });
        let entries = match disk::entries(folder) {
            // A folder on the way may be one that can be passed but not listed.
            Err(_) if !is_copied => {
                let next = self.copied.iter().filter_map(|path| path.strip_prefix(folder).ok()?.iter().next());
                let next: BTreeSet<_> = next.map(|name| folder.join(name)).collect();
                return next.iter().try_for_each(|path| self.entry(path, false));
            }
            entries => entries.map_err(WorkspaceError::reading(folder))?,
        };
        for (entry, is_of_store) in entries {
            // Closing a copy's source would also drop this process's locks on a store.
            let is_linked = is_of_store || LINKED_NAMES.iter().any(|name| entry.file_name() == *name);
            if !(folder.ends_with(HOME) && self.top.starts_with(entry.path())) {
                self.entry(&entry.path(), is_copied && !is_linked)?;
            }
        }
        Ok(())
    }

    fn entry(&mut self, path: &Path, is_in_copied: bool) -> Result<(), WorkspaceError> {
        let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
        let is_copied = is_in_copied || self.copied.contains(path);
        let wanted = if metadata.is_dir() && (self.leads_to_copied(path) || is_copied && fs::read_dir(path).is_ok()) {
            return self.folder(path, is_in_copied);
        } else if metadata.is_file() && is_copied {
            Wanted::File { source: path.to_owned(), stamp: Stamp::of(&metadata) }
        } else if metadata.is_symlink()
            && let Ok(real) = path.canonicalize()
        {
            Wanted::Link { target: self.in_copy(&real) }
        } else {
            Wanted::Link { target: path.to_owned() }
        };
        self.wanted.insert(self.in_copy(path), wanted);
        Ok(())
    }
}

fn apply(folder: &Path, wanted: &BTreeMap<PathBuf, Wanted>) -> Result<HashMap<PathBuf, Stamp>, WorkspaceError> {
    let index_file = folder.join(INDEX);
    let before = take_index(folder).map_err(WorkspaceError::writing(folder))?;
    for path in before.keys().rev().filter(|path| !wanted.contains_key(*path)) {
        // A folder stays while it holds a provider's files.
        if path.parent().is_some_and(|parent| parent.canonicalize().is_ok_and(|real| real == parent)) {
            _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
    }
    let mut index = Index::default();
    let mut placed = HashMap::new();
    for (path, wanted) in wanted {
        let source = if let Wanted::File { stamp, .. } = wanted { Some(*stamp) } else { None };
        let copy = place(path, wanted, before.get(path)).map_err(WorkspaceError::writing(path))?;
        placed.insert(path.clone(), copy);
        let path = path.strip_prefix(folder).unwrap_or(path).as_os_str().as_bytes().to_vec();
        index.entries.push(IndexEntry { path, source, copy: Some(copy) });
    }
    let written = stackwire_sources::files::replace_file(&index_file, &index.encode_to_vec());
    let stamp = written.and_then(|()| Stamp::at(&index_file)).map_err(WorkspaceError::writing(&index_file))?;
    placed.insert(index_file, stamp);
    Ok(placed)
}

/// Without an index, as after an update that was cut off, nothing in the copy can be trusted.
fn take_index(folder: &Path) -> io::Result<BTreeMap<PathBuf, IndexEntry>> {
    let file = folder.join(INDEX);
    let Some(index) = fs::read(&file).ok().and_then(|bytes| Index::decode(&bytes[..]).ok()) else {
        fs::read_dir(folder)?.try_for_each(|entry| disk::remove(&entry?.path()))?;
        return Ok(BTreeMap::new());
    };
    fs::remove_file(file)?;
    Ok(index.entries.into_iter().map(|entry| (folder.join(OsStr::from_bytes(&entry.path)), entry)).collect())
}

fn place(path: &Path, wanted: &Wanted, before: Option<&IndexEntry>) -> io::Result<Stamp> {
    let present = path.symlink_metadata().ok();
    let is_current = present.as_ref().is_some_and(|present| match wanted {
        Wanted::Folder { .. } => present.is_dir(),
        Wanted::File { stamp, .. } => {
            before.is_some_and(|it| it.source == Some(*stamp) && it.copy == Some(Stamp::of(present)))
        }
        Wanted::Link { target } => fs::read_link(path).is_ok_and(|it| it == *target),
    });
    if let (true, Some(present)) = (is_current, present) {
        return Ok(Stamp::of(&present));
    }
    disk::remove(path)?;
    match wanted {
        Wanted::Folder { mode } => {
            fs::create_dir(path).and_then(|()| fs::set_permissions(path, PermissionsExt::from_mode(*mode)))?;
        }
        Wanted::Link { target } => symlink(target, path)?,
        // A file that cannot be read, or has just gone, behaves the same through a link.
        Wanted::File { source, .. } if fs::File::open(source).is_err() => symlink(source, path)?,
        Wanted::File { source, .. } => {
            let modified = fs::metadata(source)?.modified()?;
            fs::copy(source, path)?;
            fs::File::open(path)?.set_modified(modified)?;
        }
    }
    Stamp::at(path)
}
