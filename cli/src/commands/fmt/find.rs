//! Finds the files that `stackwire fmt` formats.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use stackwire_common::paths::{clean, relative_path};
use stackwire_common::text::has_extension;
use stackwire_config::Footprint;
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_sources::Bundle;
use walkdir::WalkDir;

use super::cannot;

const EXTENSIONS: [&str; 5] = [".tf", ".tfvars", ".tfcomponent.hcl", ".tfdeploy.hcl", ".tfstack.hcl"];
const SETTINGS: &str = "stackwire.hcl";
/// Refused even when a path names them.
const MANAGED_FOLDERS: [&str; 3] = [".stackwire", ".terraform", ".git"];

pub struct Found {
    /// Relative to the working directory.
    pub name: String,
    /// With no links, so that writing to it keeps them.
    pub real_path: PathBuf,
}

/// Each file once, however many paths and links lead to it.
pub fn files(directory: &Path, paths: &[PathBuf], diagnostics: &mut Diagnostics) -> Vec<Found> {
    let mut finder = Finder { directory, found: Vec::new(), diagnostics };
    paths.iter().for_each(|path| finder.argument(path));
    let mut seen = HashSet::new();
    finder.found.retain(|file| seen.insert(file.real_path.clone()));
    finder.found
}

struct Finder<'a> {
    directory: &'a Path,
    found: Vec<Found>,
    diagnostics: &'a mut Diagnostics,
}

impl Finder<'_> {
    fn argument(&mut self, path: &Path) {
        let name = clean(path).to_string_lossy().into_owned();
        let real_path = match fs::canonicalize(path) {
            Ok(real_path) => real_path,
            Err(error) => return self.diagnostics.push(cannot("read", &name, error)),
        };
        let refusal = if relative_path(&real_path, self.directory).split('/').any(|it| MANAGED_FOLDERS.contains(&it)) {
            format!("nothing in `{}` is formatted", MANAGED_FOLDERS.join("`, `"))
        } else if real_path.is_dir() {
            return self.stack(&real_path);
        } else if !is_ours(path) {
            format!("its name is not `{SETTINGS}`, and does not end in one of `{}`", EXTENSIONS.join("`, `"))
        } else if !real_path.is_file() {
            "it is not a regular file".to_owned()
        } else {
            return self.found.push(Found { name, real_path });
        };
        self.diagnostics.push(cannot("format", &name, refusal));
    }

    /// Any folder will do: one that is not a stack has no modules to add.
    fn stack(&mut self, root: &Path) {
        self.walk(root, root, usize::MAX);
        // With no installed modules in the bundle, only local ones are found.
        let bundle = Bundle::only(root.to_owned());
        let footprint = bundle.working_folder().map(|folder| Footprint::discover(&bundle, folder));
        let mut folders = footprint.unwrap_or_default().folders;
        folders.retain(|folder| folder.is_dir());
        folders.sort();
        // What lies below a module may be another project, as with `source = "../.."`.
        folders.iter().for_each(|folder| self.walk(root, folder, 1));
        self.diagnostics.deduplicate();
    }

    fn walk(&mut self, root: &Path, folder: &Path, depth: usize) {
        let entries = WalkDir::new(folder).min_depth(1).max_depth(depth).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(|entry| !is_hidden(&entry.file_name().to_string_lossy())) {
            let path = match entry {
                Ok(entry) if is_ours(entry.path()) => entry.into_path(),
                Ok(_) => continue,
                Err(error) => {
                    let name = relative_path(error.path().unwrap_or(folder), self.directory);
                    self.diagnostics.extend(error.io_error().map(|cause| cannot("read", &name, cause)));
                    continue;
                }
            };
            let name = relative_path(&path, self.directory);
            match fs::canonicalize(&path) {
                Ok(real_path) if !real_path.is_file() || relative_path(&real_path, root).split('/').any(is_hidden) => {}
                Ok(real_path) => self.found.push(Found { name, real_path }),
                Err(error) => self.diagnostics.push(cannot("read", &name, error)),
            }
        }
    }
}

fn is_ours(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.eq_ignore_ascii_case(SETTINGS) || has_extension(&name, &EXTENSIONS)
}

fn is_hidden(name: &str) -> bool {
    name.starts_with('.') && name != ".."
}
