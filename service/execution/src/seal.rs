//! The files that decided a plan, so that it is not applied with others.
//!
//! [`Seal`] is a stored format, so its tags never change.

use std::collections::BTreeMap;

use prost::Message;
use stackwire_hcl::functions::{FileRead, Files};
use stackwire_workspace::Generated;

use crate::Project;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Seal {
    /// [`Project::file_digests`].
    #[prost(btree_map = "string, bytes", tag = "1")]
    sources: BTreeMap<String, Vec<u8>>,
    #[prost(message, repeated, tag = "2")]
    reads: Vec<SealedRead>,
    /// The working folder, if the plan holds its path.
    #[prost(string, optional, tag = "3")]
    pub(crate) folder: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
struct SealedRead {
    #[prost(string, tag = "1")]
    path: String,
    /// Present for a listing.
    #[prost(string, optional, tag = "2")]
    pattern: Option<String>,
    #[prost(bool, tag = "3")]
    is_of_existence: bool,
    #[prost(bytes, tag = "4")]
    fingerprint: Vec<u8>,
    /// It depends on a generated file, so it can only be checked where those have been put back.
    #[prost(bool, tag = "5")]
    reads_generated: bool,
}

impl SealedRead {
    fn read(&self) -> FileRead {
        match self.pattern.clone() {
            Some(pattern) => FileRead::Listing { folder: self.path.clone(), pattern },
            None if self.is_of_existence => FileRead::Existence(self.path.clone()),
            None => FileRead::Content(self.path.clone()),
        }
    }

    /// A phrase for what differs, if anything does.
    fn change(&self, files: &Files) -> Option<String> {
        let path = &self.path;
        Some(match (files.fingerprint(&self.read()), &self.pattern) {
            (Ok(now), _) if now == self.fingerprint => return None,
            (Err(problem), _) => format!("it read `{path}`, which cannot be read now: {problem}"),
            (Ok(_), Some(pattern)) => format!("other files now match `{pattern}` in `{path}`"),
            (Ok(now), None) => describe_change(path, !self.fingerprint.is_empty(), !now.is_empty()),
        })
    }
}

fn describe_change(path: &str, existed: bool, exists: bool) -> String {
    let change = match (existed, exists) {
        (false, _) => "been added",
        (_, false) => "been removed",
        _ => "changed",
    };
    format!("`{path}` has {change} since it was made")
}

impl Seal {
    /// Blocks. `files` has recorded the plan's reads, and `generated` is what the workspace holds after the plan.
    pub(crate) fn new(sources: BTreeMap<String, Vec<u8>>, files: &Files, generated: &Generated) -> Self {
        let generated = generated.paths().collect();
        let seal = |(read, fingerprint): (FileRead, Vec<u8>)| {
            let (path, pattern) = match read.clone() {
                FileRead::Content(path) | FileRead::Existence(path) => (path, None),
                FileRead::Listing { folder, pattern } => (folder, Some(pattern)),
            };
            let reads_generated = files.depends_on(&read, &generated);
            // A provider may have written the file after it was read. The apply will see what the plan left.
            let refreshed = if reads_generated { files.fingerprint(&read).ok() } else { None };
            let is_of_existence = matches!(read, FileRead::Existence(_));
            SealedRead {
                path,
                pattern,
                is_of_existence,
                fingerprint: refreshed.unwrap_or(fingerprint),
                reads_generated,
            }
        };
        Self { sources, reads: files.reads().into_iter().map(seal).collect(), folder: None }
    }

    /// Says which of the configuration's files differs, if one does.
    pub(crate) fn changed_source(&self, project: &Project) -> Option<String> {
        let now = project.file_digests();
        let name = self.sources.keys().chain(now.keys()).find(|name| self.sources.get(*name) != now.get(*name))?;
        Some(describe_change(name.trim_start_matches("./"), self.sources.contains_key(name), now.contains_key(name)))
    }

    /// Blocks. Says which file function would give another result, if one would.
    pub(crate) fn changed_read(&self, files: &Files, has_generated: bool) -> Option<String> {
        self.reads.iter().filter(|read| has_generated || !read.reads_generated).find_map(|read| read.change(files))
    }
}
