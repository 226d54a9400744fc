//! Reads and parses the files of a folder.
//!
//! Invariant: a file that should be read but cannot be is an error. Skipping it would destroy what it declares.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::source::SourceFile;
use stackwire_hcl::syntax::{self, Body};
use stackwire_sources::Location;

use super::Loader;

/// The folder's canonical path, and the sorted names of its entries that are not folders.
pub(super) fn list(folder: &Location) -> io::Result<(PathBuf, Vec<String>)> {
    let path = fs::canonicalize(folder.path())?;
    let mut names = Vec::new();
    for entry in fs::read_dir(&path)? {
        let entry = entry?;
        let kind = entry.file_type()?;
        if !(kind.is_dir() || kind.is_symlink() && entry.path().is_dir()) {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    names.sort();
    Ok((path, names))
}

pub(super) fn reason(problem: &io::Error) -> String {
    match problem.kind() {
        io::ErrorKind::NotFound => "it does not exist".to_owned(),
        _ => problem.to_string(),
    }
}

fn read(file: &Location) -> Result<Arc<SourceFile>, Diagnostic> {
    let name = file.to_string();
    let path = file.path();
    let unreadable =
        |reason: &str| Diagnostic::error("Cannot read file", format!("`{name}` cannot be read: {reason}."));
    let metadata = fs::metadata(&path).map_err(|problem| unreadable(&reason(&problem)))?;
    if !metadata.is_file() {
        return Err(unreadable("it is not a regular file"));
    }
    SourceFile::check_size(&name, metadata.len())?;
    let bytes = fs::read(&path).map_err(|problem| unreadable(&reason(&problem)))?;
    SourceFile::from_bytes(name, bytes)
}

impl Loader<'_> {
    /// The body of a file, unless it has mistakes: decoding half of a file would only add misleading errors.
    pub fn parse(&mut self, folder: &Location, name: &str, diagnostics: &mut Diagnostics) -> Option<Body> {
        let errors = diagnostics.error_count();
        self.paths_read.push(folder.child(name).path());
        let file = diagnostics.report(read(&folder.child(name)))?;
        let body = syntax::parse_by_name(&file, diagnostics);
        self.files.insert(file.name().to_owned(), file);
        if diagnostics.error_count() == errors { Some(body) } else { None }
    }
}
