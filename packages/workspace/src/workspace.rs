//! The files that one run works with, and what its providers add to them.
//!
//! Invariant: no file in a stack's own folder is lost to a generated one.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use bytes::Bytes;
use stackwire_common::paths::{clean, relative_path};
use stackwire_hcl::functions::Files;
use stackwire_proto::v1::Upload;
use stackwire_sources::ProviderCache;
use walkdir::WalkDir;

use crate::disk::{self, Stamp};
use crate::generated::GeneratedFile;
use crate::policy::{LocalFiles, UploadedFiles, local_files};
use crate::unpack::unpack;
use crate::{
    Collected, Folder, FolderKind, Generated, HOME, Layout, MAX_GENERATED_BYTES, MAX_GENERATED_FILES, WorkspaceError,
    copy, create_home_in,
};

/// Empty folders above an upload, so that what a provider writes to `../` stays in the workspace.
const PADDING: &str = "_/_/_/_";
/// Where the files go that generated ones take the place of, in the stack's `.stackwire/`.
const REPLACED: &str = "replaced";

/// Dropping it blocks.
pub struct Workspace {
    files: Files,
    source: Source,
    /// The folders in which files count as generated.
    watched: Vec<PathBuf>,
    /// The source files as they were put there.
    placed: HashMap<PathBuf, Stamp>,
    /// The generated files of earlier runs, as they were put there.
    restored: HashMap<PathBuf, Stamp>,
    /// The generated files as of [`Self::has_changed_again`].
    last_seen: Option<HashMap<PathBuf, Stamp>>,
    folder: Folder,
}

/// What putting generated files back has done to a stack's own folder.
#[derive(Default)]
pub struct Restored {
    pub written: Vec<String>,
    /// Where the files now are that were in their way.
    pub moved_aside: Vec<PathBuf>,
}

enum Source {
    /// By their paths in the workspace.
    Upload(HashMap<PathBuf, Bytes>),
    Copy {
        top: PathBuf,
        original_top: PathBuf,
    },
    InPlace,
}

impl Workspace {
    /// File functions can also read what is inside `readable`, which are real paths.
    pub fn unpack(upload: &Upload, folder: Folder, readable: &[PathBuf]) -> Result<Self, WorkspaceError> {
        let top = folder.path.join(PADDING);
        unpack(upload, &top)?;
        let policy = UploadedFiles::new(upload, &folder.path, &top, readable);
        let files = Files::new(clean(top.join(&upload.stack_path))).with_policy(Arc::new(policy));
        let source = Source::Upload(upload.files.iter().map(|it| (top.join(&it.path), it.content.clone())).collect());
        let mut workspace = Self::new(files, source, vec![folder.path.clone()], folder);
        workspace.watch();
        Ok(workspace)
    }

    /// The stack's own folder if `folder` is that, or else an up-to-date copy in `folder`.
    pub fn local(layout: &Layout, folder: Folder) -> Result<Self, WorkspaceError> {
        if folder.kind == FolderKind::Own {
            let watched = layout.folders.iter().cloned().collect();
            return Ok(Self::new(local_files(&layout.stack), Source::InPlace, watched, folder));
        }
        let copy::Copy { top, original_top, stack, placed } = copy::update(layout, &folder.path)?;
        let policy = LocalFiles { stack: stack.clone(), top: top.clone(), original: layout.stack.clone() };
        let files = Files::new(stack).with_policy(Arc::new(policy));
        Ok(Self { placed, ..Self::new(files, Source::Copy { top, original_top }, vec![folder.path.clone()], folder) })
    }

    fn new(files: Files, source: Source, watched: Vec<PathBuf>, folder: Folder) -> Self {
        Self { files, source, watched, placed: HashMap::new(), restored: HashMap::new(), last_seen: None, folder }
    }

    /// Their base directory is the stack's folder in this workspace.
    pub fn files(&self) -> &Files {
        &self.files
    }

    /// The folder that it was made in.
    pub fn root(&self) -> &Path {
        &self.folder.path
    }

    /// Whether it can tell generated files from source files.
    pub fn is_watched(&self) -> bool {
        !self.placed.is_empty()
    }

    /// Takes the files as they are now for the source files. A stack's own folder is not watched without this.
    pub fn watch(&mut self) {
        self.placed = self.present().map(|(path, metadata)| (path, Stamp::of(&metadata))).collect();
    }

    /// Puts back what an apply generated, except where the source has changed since.
    pub fn restore_applied(&mut self, generated: &Generated) -> Result<Restored, WorkspaceError> {
        let is_current = |file: &&GeneratedFile| {
            let path = clean(self.files.base_dir().join(&file.path));
            let has_source =
                if self.is_in_place() { path.symlink_metadata().is_ok() } else { self.placed.contains_key(&path) };
            !has_source || (!file.replaces.is_empty() && self.source_digest(&path) == file.replaces)
        };
        let files: Vec<_> = generated.files.iter().filter(is_current).collect();
        self.restore(files)
    }

    /// A file that a plan cannot put back, since it would undo what may be a person's edit.
    pub fn edited_since<'a>(&self, generated: &'a Generated) -> Option<&'a str> {
        let differs = |file: &&GeneratedFile| {
            let path = clean(self.files.base_dir().join(&file.path));
            path.exists() && !file.is_at(&path)
        };
        generated.files.iter().filter(|file| file.may_be_edited).find(differs).map(|file| file.path.as_str())
    }

    /// Puts back what a plan generated.
    pub fn restore_planned(&mut self, generated: &Generated) -> Result<Restored, WorkspaceError> {
        self.restore(&generated.files)
    }

    fn restore<'a>(&mut self, files: impl IntoIterator<Item = &'a GeneratedFile>) -> Result<Restored, WorkspaceError> {
        let mut restored = Restored::default();
        for file in files {
            let Some(path) = self.place_for(file) else { continue };
            if self.is_in_place() {
                if file.is_at(&path) {
                    continue;
                }
                if path.symlink_metadata().is_ok() {
                    restored.moved_aside.push(self.move_aside(&path, &file.path)?);
                }
                restored.written.push(file.path.clone());
            }
            let stamp = file.write(&path).and_then(|()| Stamp::at(&path)).map_err(WorkspaceError::writing(&path))?;
            self.restored.insert(path, stamp);
        }
        Ok(restored)
    }

    fn move_aside(&self, path: &Path, name: &str) -> Result<PathBuf, WorkspaceError> {
        let folder = create_home_in(self.files.base_dir())?.join(REPLACED);
        let mut places = (1_u64..).map(|number| folder.join(number.to_string()).join(name.replace("../", "")));
        let aside = places.find(|place| place.symlink_metadata().is_err()).unwrap_or_default();
        let created = aside.parent().map_or(Ok(()), fs::create_dir_all);
        created.and_then(|()| fs::rename(path, &aside)).map_err(WorkspaceError::writing(&aside))?;
        Ok(aside)
    }

    fn is_in_place(&self) -> bool {
        matches!(self.source, Source::InPlace)
    }

    /// Whether a file has been made, changed or removed since the last call, or else since the workspace was made.
    pub fn has_changed_again(&mut self) -> bool {
        let now = self.changed().map(|(path, metadata)| (path, Stamp::of(&metadata))).collect();
        let has_changed = now != *self.last_seen.as_ref().unwrap_or(&self.restored);
        self.last_seen = Some(now);
        has_changed
    }

    /// Whether this run has made or changed a file.
    pub fn has_new_files(&self) -> bool {
        self.changed().any(|(path, metadata)| self.is_new(&path, &metadata))
    }

    /// In a stack's own folder a person may be writing too, so only files whose names occur in `plan` count there.
    pub fn collect(&self, plan: &[&[u8]]) -> Result<Collected, WorkspaceError> {
        let mut changed: Vec<_> = self.changed().collect();
        if self.is_in_place() {
            let names = changed.iter().map(|(path, _)| path.file_name().unwrap_or_default().as_encoded_bytes());
            let mentioned = mentioned(names, plan);
            changed = changed.into_iter().enumerate().filter(|it| mentioned.contains(&it.0)).map(|it| it.1).collect();
        }
        changed.sort_by_cached_key(|(path, it)| Reverse((self.is_new(path, it), it.modified().ok())));
        let mut collected = Collected::default();
        let mut room = MAX_GENERATED_BYTES;
        for (full, metadata) in changed {
            let path = relative_path(&full, self.files.base_dir());
            if metadata.len() <= room && collected.kept.files.len() < MAX_GENERATED_FILES {
                room -= metadata.len();
                let may_be_edited = self.is_in_place() && self.placed.contains_key(&full);
                match GeneratedFile::read(&full, &metadata, path, self.source_digest(&full), may_be_edited) {
                    // An apply that is going on may have just removed it.
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    file => collected.kept.files.push(file.map_err(WorkspaceError::reading(&full))?),
                }
            } else if self.is_new(&full, &metadata) {
                collected.lost.push(path);
            }
        }
        collected.kept.files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(collected)
    }

    /// Every file and link in the watched folders, but Stackwire's own.
    fn present(&self) -> impl Iterator<Item = (PathBuf, Metadata)> {
        let providers = self.files.base_dir().join(ProviderCache::INSTALLED);
        let is_in_place = self.is_in_place();
        let is_watched = move |entry: &walkdir::DirEntry| {
            let is_walked_alone = self.watched.iter().any(|folder| folder == entry.path());
            let is_skipped = is_in_place && (entry.file_name() == HOME || entry.file_name() == ".git");
            entry.depth() == 0 || !(is_walked_alone || is_skipped || entry.path() == providers)
        };
        let entries =
            self.watched.iter().flat_map(move |it| WalkDir::new(it).into_iter().filter_entry(is_watched.clone()));
        let files = entries.flatten().filter(|entry| entry.file_type().is_file() || entry.file_type().is_symlink());
        files.filter_map(|entry| Some((entry.metadata().ok()?, entry.into_path())).map(|(it, path)| (path, it)))
    }

    fn changed(&self) -> impl Iterator<Item = (PathBuf, Metadata)> {
        self.present().filter(|(path, metadata)| self.placed.get(path) != Some(&Stamp::of(metadata)))
    }

    fn is_new(&self, path: &Path, metadata: &Metadata) -> bool {
        self.restored.get(path) != Some(&Stamp::of(metadata))
    }

    /// Empty if there is no source file at that path.
    fn source_digest(&self, path: &Path) -> Vec<u8> {
        let content = match &self.source {
            Source::Upload(files) => files.get(path).cloned(),
            Source::Copy { top, original_top } if self.placed.contains_key(path) => {
                path.strip_prefix(top).ok().and_then(|within| fs::read(original_top.join(within)).ok()).map(Bytes::from)
            }
            Source::Copy { .. } => None,
            Source::InPlace => fs::read(path).ok().map(Bytes::from),
        };
        content.map(|content| disk::digest(&content)).unwrap_or_default()
    }

    /// Where a file goes, unless that is outside the workspace or the source now has a folder or a file in its way.
    fn place_for(&self, file: &GeneratedFile) -> Option<PathBuf> {
        let path = clean(self.files.base_dir().join(&file.path));
        let above = path.ancestors().skip(1).find(|folder| folder.symlink_metadata().is_ok())?.canonicalize().ok()?;
        let is_inside = self.is_in_place() || above.starts_with(&self.folder.path);
        let is_folder = path.symlink_metadata().is_ok_and(|present| present.is_dir());
        (is_inside && above.is_dir() && !is_folder).then_some(path)
    }
}

/// The positions of the words that occur in any of the texts.
fn mentioned(words: impl IntoIterator<Item: AsRef<[u8]>>, texts: &[&[u8]]) -> HashSet<usize> {
    let Ok(words) = AhoCorasick::new(words) else { return HashSet::new() };
    texts.iter().flat_map(|text| words.find_overlapping_iter(text)).map(|found| found.pattern().as_usize()).collect()
}

pub fn mentions_any(texts: &[&[u8]], words: &[&str]) -> bool {
    !mentioned(words, texts).is_empty()
}
