//! Recognises stack configuration files, and folders that hold them, by file name.

use std::fs;
use std::path::Path;

pub(super) const CURRENT: &str = ".tfcomponent";
pub(super) const OUTDATED: &str = ".tfstack";

/// Whether a file's name ends in the suffix, and then in `.hcl` or `.json`.
pub(super) fn has_suffix(name: &str, suffix: &str) -> bool {
    // `.#NAME` is the lock of an editor that has the file open.
    let stem = name.strip_suffix(".hcl").or(name.strip_suffix(".json"));
    !name.starts_with(".#") && stem.is_some_and(|stem| stem.ends_with(suffix))
}

/// Why a folder is not a stack. The engine, like Terraform, would treat it as a stack that declares nothing.
#[derive(Debug)]
pub enum NoStack {
    Unreadable(std::io::Error),
    /// This file would count if its extension were in lower case.
    Capitals(String),
    Module,
    Empty,
}

pub fn find_stack_files(folder: &Path) -> Result<(), NoStack> {
    let entries = fs::read_dir(folder).map_err(NoStack::Unreadable)?.flatten();
    let files = entries.filter(|entry| !entry.path().is_dir());
    let mut names: Vec<_> = files.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    // Loading explains the outdated suffix itself.
    let is_stack_file = |name: &str| has_suffix(name, CURRENT) || has_suffix(name, OUTDATED);
    if names.iter().any(|name| is_stack_file(name)) {
        Ok(())
    } else if let Some(name) = names.iter().find(|name| is_stack_file(&name.to_lowercase())) {
        Err(NoStack::Capitals(name.clone()))
    } else if names.iter().any(|name| name.ends_with(".tf")) {
        Err(NoStack::Module)
    } else {
        Err(NoStack::Empty)
    }
}

impl NoStack {
    /// `folder` is the subject of the sentence.
    pub fn describe(&self, folder: &str) -> String {
        let lacks = format!("{folder} has no `*.tfcomponent.hcl` files");
        match self {
            Self::Unreadable(error) => format!("cannot read {folder}: {error}"),
            Self::Capitals(name) => format!("{lacks}: `{name}` is not read, since its extension has capital letters"),
            Self::Module | Self::Empty => lacks,
        }
    }
}
