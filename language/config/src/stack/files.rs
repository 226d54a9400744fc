//! Recognises stack configuration files, and folders that hold them, by file name.

use std::fs;
use std::path::Path;

use stackwire_common::text::has_extension;
use stackwire_sources::Location;

pub(super) const CURRENT: [&str; 2] = [".tfcomponent.hcl", ".tfcomponent.json"];
pub(super) const OUTDATED: [&str; 2] = [".tfstack.hcl", ".tfstack.json"];
/// Starts the name of an editor's lock on a file that it has open.
const EDITORS_LOCK: &str = ".#";

pub(super) fn has_suffix(folder: &Location, name: &str, suffixes: [&str; 2]) -> bool {
    !name.starts_with(EDITORS_LOCK) && suffixes.iter().any(|suffix| folder.stem(name, suffix).is_some())
}

/// Why a folder is not a stack. The engine, like Terraform, would treat it as a stack that declares nothing.
#[derive(Debug)]
pub enum NoStack {
    Unreadable(std::io::Error),
    Module,
    Empty,
}

pub fn find_stack_files(folder: &Path) -> Result<(), NoStack> {
    let entries = fs::read_dir(folder).map_err(NoStack::Unreadable)?.flatten();
    let files = entries.filter(|entry| !entry.path().is_dir());
    let names: Vec<_> = files.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    let has =
        |extensions: &[&str]| names.iter().any(|it| !it.starts_with(EDITORS_LOCK) && has_extension(it, extensions));
    // Loading explains the outdated suffix itself.
    if has(&CURRENT) || has(&OUTDATED) {
        Ok(())
    } else if has(&[".tf"]) {
        Err(NoStack::Module)
    } else {
        Err(NoStack::Empty)
    }
}

impl NoStack {
    /// `folder` is the subject of the sentence.
    pub fn describe(&self, folder: &str) -> String {
        match self {
            Self::Unreadable(error) => format!("cannot read {folder}: {error}"),
            Self::Module | Self::Empty => format!("{folder} has no `*.tfcomponent.hcl` files"),
        }
    }
}
