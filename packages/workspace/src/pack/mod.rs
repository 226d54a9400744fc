//! Gathers the files that a server needs to run the stack in a folder, and lists what it leaves out.
//!
//! Invariant: an upload is stored, so it leaves out state, tokens and files of variable values, unless they are named.
//! Invariant: a link is followed only to something that would be uploaded anyway, or that the stack is read from.

mod named;
mod rules;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use stackwire_common::git::repository_of;
use stackwire_common::paths::relative_path;
use stackwire_common::text::has_extension;
use stackwire_proto::v1::left_out::Kind;
use stackwire_proto::v1::{File, LeftOut, Upload};
use stackwire_sources::{Bundle, Locks, StackLock};

use self::named::Named;
use self::rules::{Rules, fixed_exclusion};
use crate::{HOME, Layout, MAX_UPLOAD_FILES, disk};

/// A folder that is left out has its entries listed up to this many, so that `fileset` can tell that none matches.
const MAX_LISTED_IN_FOLDER: usize = 500;
const CONFIGURATION_EXTENSIONS: [&str; 4] = [".tf", ".tf.json", ".tfcomponent.hcl", ".tfcomponent.json"];
const MAX_LEFT_OUT: usize = 20_000;

#[derive(Debug, thiserror::Error)]
pub enum PackError {
    #[error("cannot read `{}`: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("the path `{}` is not valid UTF-8", .0.display())]
    NotUtf8(PathBuf),
    #[error("cannot follow `{}`: {source}", path.display())]
    Rule { path: PathBuf, source: ignore::Error },
    #[error(
        "cannot upload the stack: it reads `{path}`, but {reason}\nChange that rule, or add the file to `upload` in \
         `stackwire.hcl`."
    )]
    IgnoredConfiguration { path: String, reason: String },
    #[error(
        "cannot upload `{}`: an upload holds at most {} MiB in {MAX_UPLOAD_FILES} files\nList what the stack does not \
         need in `.terraformignore`.",
        path.display(),
        max_bytes >> 20
    )]
    TooLarge { path: PathBuf, max_bytes: u64 },
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> PackError {
    move |source| PackError::Read { path: path.to_owned(), source }
}

pub fn path_as_text(path: &Path) -> Result<&str, PackError> {
    path.to_str().ok_or_else(|| PackError::NotUtf8(path.to_owned()))
}

/// `stack` must be a canonical path.
pub fn pack(stack: &Path, max_bytes: u64) -> Result<Upload, PackError> {
    let layout = Layout::discover(stack);
    let mut named_paths: Vec<_> = layout.named_paths().collect();
    named_paths.sort();
    let repository = repository_of(stack).map(Path::to_owned);
    let top = layout.common_folder(layout.folders.iter().chain(&named_paths).chain(&repository));
    let mut walk = Walk {
        layout: &layout,
        top,
        linkable: layout.common_folder(layout.folders.iter()),
        installed: stack.join(Bundle::INSTALLED),
        rules: Rules::new(stack, top)?,
        named: Named::new(&layout),
        max_bytes,
        bytes: 0,
        upload: Upload::default(),
        visited: HashSet::new(),
        above: Vec::new(),
    };
    layout.config_files.iter().try_for_each(|file| walk.refuse_if_ignored(file))?;
    for folder in &layout.folders {
        walk.mark_whole(folder)?;
        walk.folder(folder, None)?;
    }
    named_paths.iter().try_for_each(|path| walk.named_path(path))?;
    let stack_path = walk.relative(stack)?;
    let mut upload = Upload { stack_path, ..walk.upload };
    upload.files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(upload)
}

struct Walk<'a> {
    layout: &'a Layout,
    /// The folder that the upload's paths start at.
    top: &'a Path,
    /// A link may lead to anything in this folder that is not left out.
    linkable: &'a Path,
    installed: PathBuf,
    rules: Rules,
    named: Named,
    max_bytes: u64,
    bytes: u64,
    upload: Upload,
    visited: HashSet<PathBuf>,
    /// The real paths of the folders being walked, so that a link to one of them is not followed for ever.
    above: Vec<PathBuf>,
}

impl Walk<'_> {
    fn relative(&self, path: &Path) -> Result<String, PackError> {
        Ok(path_as_text(path.strip_prefix(self.top).unwrap_or(path))?.to_owned())
    }

    fn mark_whole(&mut self, folder: &Path) -> Result<(), PackError> {
        self.upload.whole_folders.push(self.relative(folder)?);
        Ok(())
    }

    /// Without the file, the stack would load and plan to delete what it declares.
    fn refuse_if_ignored(&mut self, file: &Path) -> Result<(), PackError> {
        for path in file.ancestors().take_while(|path| *path != self.top) {
            if self.named.matches(path) || self.rules.holds_stack_rules(path)? {
                break;
            }
            if let Some(reason) = self.rules.ignores(path, path != file)? {
                return Err(PackError::IgnoredConfiguration { path: relative_path(file, &self.layout.stack), reason });
            }
        }
        Ok(())
    }

    fn named_path(&mut self, path: &Path) -> Result<(), PackError> {
        if self.visited.contains(path) {
            return Ok(());
        }
        if path.is_dir() || !path.exists() {
            self.mark_whole(path)?;
        }
        self.entry(path, Some("it is outside the uploaded folders"))
    }

    /// `excluded` says why the folder's entries are left out, unless they are named.
    fn folder(&mut self, folder: &Path, excluded: Option<&str>) -> Result<(), PackError> {
        self.visited.insert(folder.to_owned());
        self.above.push(folder.canonicalize().map_err(unreadable(folder))?);
        for (entry, is_of_store) in disk::entries(folder).map_err(unreadable(folder))? {
            let path = entry.path();
            if is_of_store {
                self.leave_out(&path, Kind::File, rules::OF_STORE);
            } else if entry.file_name() != HOME && !self.layout.folders.contains(&path) {
                self.entry(&path, excluded)?;
            }
        }
        self.above.pop();
        Ok(())
    }

    fn entry(&mut self, path: &Path, excluded: Option<&str>) -> Result<(), PackError> {
        // A link that leads nowhere is absent here too.
        let Ok(metadata) = fs::metadata(path) else {
            return path.symlink_metadata().map(drop).or_else(|error| match error.kind() {
                io::ErrorKind::NotFound => Ok(()),
                _ if excluded.is_some() => {
                    self.leave_out(path, Kind::Unspecified, "it cannot be read");
                    Ok(())
                }
                _ => Err(unreadable(path)(error)),
            });
        };
        self.visited.insert(path.to_owned());
        let real = if path.is_symlink() { Some(path.canonicalize().map_err(unreadable(path))?) } else { None };
        if real.as_ref().is_some_and(|real| self.above.contains(real)) {
            self.leave_out(path, Kind::Unspecified, "it is a link to a folder that holds it");
            return Ok(());
        }
        match self.exclusion(path, real.as_deref(), metadata.is_dir(), excluded)? {
            None if metadata.is_dir() => self.folder(path, None),
            None if metadata.is_file() => self.file(path, &metadata),
            Some(reason) if metadata.is_dir() => self.leave_out_folder(path, &reason),
            reason => {
                self.leave_out(path, Kind::File, reason.as_deref().unwrap_or("it is not a regular file"));
                Ok(())
            }
        }
    }

    /// Why a path is left out, if it is. `real` is where it leads, if it is a link.
    fn exclusion(
        &mut self,
        path: &Path,
        real: Option<&Path>,
        is_folder: bool,
        excluded: Option<&str>,
    ) -> Result<Option<String>, PackError> {
        let is_lock_file = (path.ends_with(Locks::FILE) || path.ends_with(StackLock::FILE))
            && path.parent() == Some(&self.layout.stack);
        if is_lock_file || self.layout.config_files.contains(path) || self.named.matches_specifically(path) {
            return Ok(None);
        }
        if path.starts_with(&self.installed) {
            return self.exclusion_in_package(path, real, is_folder, excluded);
        }
        if let Some(reason) = self.as_secret(path) {
            return Ok(Some(reason));
        }
        if !self.named.matches(path) {
            if let Some(reason) = excluded {
                return Ok(Some(reason.to_owned()));
            }
            if let Some(reason) = self.rules.ignores(path, is_folder)? {
                return Ok(Some(reason));
            }
        }
        real.map_or(Ok(None), |real| self.link_exclusion(real, is_folder))
    }

    fn exclusion_in_package(
        &mut self,
        path: &Path,
        real: Option<&Path>,
        is_folder: bool,
        excluded: Option<&str>,
    ) -> Result<Option<String>, PackError> {
        let [installed, package, ..] = &self.above[..] else { return Ok(None) };
        // A module with an absolute path is a link to a folder of the user's, which may hold secrets.
        let is_users_own = !package.starts_with(installed);
        if is_users_own && has_extension(&path.to_string_lossy(), &CONFIGURATION_EXTENSIONS) {
            return Ok(None);
        }
        if real.is_some_and(|real| !real.starts_with(package)) || path.ends_with(".git") {
            return Ok(Some("it is not part of its module".to_owned()));
        }
        if !is_users_own {
            return Ok(None);
        }
        let own = path.canonicalize().map_err(unreadable(path))?;
        match self.as_secret(path).or_else(|| self.as_secret(&own)).or(excluded.map(str::to_owned)) {
            None => self.rules.ignores(&own, is_folder),
            reason => Ok(reason),
        }
    }

    fn as_secret(&self, path: &Path) -> Option<String> {
        let secrets = &self.layout.secrets;
        let is_of_store_block = !secrets.is_empty() && path.canonicalize().is_ok_and(|real| secrets.contains(&real));
        fixed_exclusion(path).or_else(|| is_of_store_block.then(|| "a `store` block reads it".to_owned()))
    }

    fn link_exclusion(&mut self, real: &Path, is_folder: bool) -> Result<Option<String>, PackError> {
        let walked = self.above.first().filter(|folder| real.starts_with(folder));
        let within = if real.starts_with(self.linkable) { Some(self.linkable) } else { walked.map(PathBuf::as_path) };
        let Some(within) = within.map(Path::to_owned) else {
            return Ok(Some("it is a link to a place outside the uploaded folders".to_owned()));
        };
        for path in real.ancestors().take_while(|path| *path != within) {
            let is_secret = path.ends_with(HOME) || fixed_exclusion(path).is_some();
            if is_secret || self.rules.ignores(path, is_folder || path != real)?.is_some() {
                return Ok(Some("it is a link to something that is left out".to_owned()));
            }
        }
        Ok(None)
    }

    fn file(&mut self, path: &Path, metadata: &fs::Metadata) -> Result<(), PackError> {
        self.bytes += metadata.len();
        if self.bytes > self.max_bytes || self.upload.files.len() == MAX_UPLOAD_FILES {
            return Err(PackError::TooLarge { path: path.to_owned(), max_bytes: self.max_bytes });
        }
        let content = fs::read(path).map_err(unreadable(path))?.into();
        let mode = disk::mode_of(metadata);
        self.upload.files.push(File { path: self.relative(path)?, content, executable: mode & 0o100 != 0, mode });
        Ok(())
    }

    fn leave_out_folder(&mut self, folder: &Path, reason: &str) -> Result<(), PackError> {
        let is_fixed = fixed_exclusion(folder).is_some();
        let has_room = self.upload.left_out.len() < MAX_LEFT_OUT / 2;
        let is_searched = !is_fixed && !folder.is_symlink() && self.named.searches(folder);
        if is_searched || (!is_fixed && !folder.is_symlink() && has_room && is_small(folder)) {
            self.leave_out(folder, Kind::ListedFolder, reason);
            return self.folder(folder, Some(reason));
        }
        self.leave_out(folder, Kind::Unspecified, reason);
        Ok(())
    }

    fn leave_out(&mut self, path: &Path, kind: Kind, reason: &str) {
        let (path, kind, reason) = match path.parent() {
            Some(folder) if self.upload.left_out.len() >= MAX_LEFT_OUT => {
                (folder, Kind::Unspecified, "too many of its files are left out to list them")
            }
            _ => (path, kind, reason),
        };
        let may_be_needed = self.rules.may_be_needed(path, reason);
        let path = path.strip_prefix(self.top).unwrap_or(path).to_string_lossy().into_owned();
        if self.upload.left_out.last().is_none_or(|last| last.path != path) {
            self.upload.left_out.push(LeftOut { path, kind: kind.into(), reason: reason.to_owned(), may_be_needed });
        }
    }
}

/// Whether all that is in a folder can be read, and is little.
fn is_small(folder: &Path) -> bool {
    let mut entries = walkdir::WalkDir::new(folder).into_iter();
    entries.by_ref().take(MAX_LISTED_IN_FOLDER).all(|entry| entry.is_ok()) && entries.next().is_none()
}
