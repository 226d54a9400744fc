//! Gathers the files that a server needs to run the stack in a folder.
//!
//! Invariant: an upload is stored, so it leaves out state, tokens and files of variable values.
//! Invariant: a link is followed only to a place inside the folders that are uploaded.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use stackwire_config::Config;
use stackwire_config::deployment::Deployments;
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_proto::v1::{File, Upload};
use stackwire_sources::Bundle;

use crate::{HOME, MAX_UPLOAD_FILES};

const SKIPPED_NAMES: [&str; 5] = [HOME, ".git", ".terraform", ".env", ".envrc"];
const SKIPPED_ENDINGS: [&str; 4] = [".tfvars", ".tfvars.json", ".tfstate", ".tfstate.backup"];
/// The file that a store keeps beside its database. It identifies a state folder, whatever the folder's name.
const STORE_MARKER_FILE: &str = "-holders";

#[derive(Debug, thiserror::Error)]
pub enum PackError {
    #[error("cannot read `{}`: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("the path `{}` is not valid UTF-8", .0.display())]
    NotUtf8(PathBuf),
    #[error("cannot upload `{}`: it is a link to a place outside `{}`", path.display(), root.display())]
    LinkLeadsOutside { path: PathBuf, root: PathBuf },
    #[error("cannot upload `{}`: an upload holds at most {} MiB in {MAX_UPLOAD_FILES} files", path.display(), max_bytes >> 20)]
    TooLarge { path: PathBuf, max_bytes: u64 },
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> PackError {
    move |source| PackError::Read { path: path.to_owned(), source }
}

pub fn path_as_text(path: &Path) -> Result<&str, PackError> {
    path.to_str().ok_or_else(|| PackError::NotUtf8(path.to_owned()))
}

/// Does blocking I/O. `stack` must be a canonical path.
pub fn pack(stack: &Path, max_bytes: u64) -> Result<Upload, PackError> {
    let mut folders = outside_folders(stack);
    folders.insert(stack.to_owned());
    let root = stack.ancestors().find(|root| folders.iter().all(|folder| folder.starts_with(root))).unwrap_or(stack);
    let deployments = Deployments::load(stack, &mut Diagnostics::new());
    let secrets = deployments.secret_files().filter_map(|path| path.canonicalize().ok()).collect();
    let mut walk = Walk { root, secrets, max_bytes, bytes: 0, files: Vec::new(), above: Vec::new() };
    // Sorted, a folder comes right before those inside it.
    let mut outermost: Vec<PathBuf> = folders.into_iter().collect();
    outermost.dedup_by(|inner, outer| inner.starts_with(outer));
    outermost.extend(Some(stack.join(Bundle::INSTALLED)).filter(|installed| installed.is_dir()));
    outermost.iter().try_for_each(|folder| walk.folder(folder))?;
    Ok(Upload { stack_path: walk.relative(stack)?, files: walk.files })
}

/// The folders that `../` sources lead to. If the configuration has errors, the server will say so.
fn outside_folders(stack: &Path) -> BTreeSet<PathBuf> {
    let config = Bundle::local(stack).ok().and_then(|bundle| Config::load(&bundle, bundle.working_folder()?).0);
    let names = config.iter().flat_map(|config| config.files.keys()).map(|name| name.trim_start_matches("./"));
    let folder_of = |name: &str| {
        let mut folder = stack.to_owned();
        for part in Path::new(name).parent()?.components() {
            if part == Component::ParentDir { _ = folder.pop() } else { folder.push(part) }
        }
        Some(folder)
    };
    names.filter(|name| name.starts_with("../")).filter_map(folder_of).collect()
}

struct Walk<'a> {
    root: &'a Path,
    /// The real paths of the files that `store` blocks read.
    secrets: BTreeSet<PathBuf>,
    max_bytes: u64,
    bytes: u64,
    files: Vec<File>,
    /// The real paths of the folders being walked, so that a link to one of them is not followed for ever.
    above: Vec<PathBuf>,
}

impl Walk<'_> {
    fn relative(&self, path: &Path) -> Result<String, PackError> {
        Ok(path_as_text(path.strip_prefix(self.root).unwrap_or(path))?.to_owned())
    }

    fn folder(&mut self, folder: &Path) -> Result<(), PackError> {
        let real = folder.canonicalize().map_err(unreadable(folder))?;
        if self.above.contains(&real) {
            return Ok(());
        }
        self.above.push(real);
        let names = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let names: BTreeSet<_> = names.map_err(unreadable(folder))?;
        let stores: Vec<&str> =
            names.iter().filter_map(|name| name.to_str()?.strip_suffix(STORE_MARKER_FILE)).collect();
        let stores: Vec<&str> = stores.into_iter().filter(|database| folder.join(database).is_file()).collect();
        for name in &names {
            let text = name.to_string_lossy();
            let is_of_store =
                |database: &&str| text.strip_prefix(database).is_some_and(|end| end.is_empty() || end.starts_with('-'));
            let is_skipped =
                SKIPPED_NAMES.contains(&&*text) || SKIPPED_ENDINGS.iter().any(|ending| text.ends_with(ending));
            if !is_skipped && !stores.iter().any(is_of_store) {
                self.entry(&folder.join(name))?;
            }
        }
        self.above.pop();
        Ok(())
    }

    fn entry(&mut self, path: &Path) -> Result<(), PackError> {
        // An editor's lock is a hidden link that leads nowhere.
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let real = match path.canonicalize() {
            Err(_) if is_hidden && path.is_symlink() => return Ok(()),
            real => real.map_err(unreadable(path))?,
        };
        if self.secrets.contains(&real) {
            return Ok(());
        }
        if path.is_symlink() && !real.starts_with(self.root) {
            return Err(PackError::LinkLeadsOutside { path: path.to_owned(), root: self.root.to_owned() });
        }
        let metadata = fs::metadata(path).map_err(unreadable(path))?;
        if metadata.is_dir() {
            return self.folder(path);
        }
        if metadata.is_file() {
            self.bytes += metadata.len();
            if self.bytes > self.max_bytes || self.files.len() == MAX_UPLOAD_FILES {
                return Err(PackError::TooLarge { path: path.to_owned(), max_bytes: self.max_bytes });
            }
            let content = fs::read(path).map_err(unreadable(path))?.into();
            let executable = metadata.permissions().mode() & 0o100 != 0;
            self.files.push(File { path: self.relative(path)?, content, executable });
        }
        Ok(())
    }
}
