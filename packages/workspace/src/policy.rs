//! What file functions see in each kind of workspace.
//!
//! Invariant: a file that exists where the stack came from is found, or is an error. It is never just absent.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::{Glob, GlobSet};
use stackwire_common::paths::{MAX_PATH_BYTES, clean, relative_path};
use stackwire_hcl::functions::{FilePolicy, Files, LeftOutKind, names_in};
use stackwire_hcl::value::Value;
use stackwire_proto::v1::Upload;
use stackwire_proto::v1::left_out::Kind;

use crate::HOME;

/// Stackwire's own folder differs from one run and machine to the next, so no wildcard matches it.
fn visible_names(folder: &Path) -> io::Result<Vec<String>> {
    Ok(names_in(folder)?.into_iter().filter(|name| name != HOME).collect())
}

/// A stack's own folder, or a copy of it on the same machine.
#[derive(Debug)]
pub(crate) struct LocalFiles {
    pub(crate) stack: PathBuf,
    /// What lies above this folder is not in the copy, and is reached from `original`.
    pub(crate) top: PathBuf,
    pub(crate) original: PathBuf,
}

impl FilePolicy for LocalFiles {
    fn locate(&self, path: &str) -> Result<PathBuf, String> {
        let in_copy = clean(self.stack.join(path));
        Ok(if in_copy.starts_with(&self.top) { in_copy } else { self.original.join(path) })
    }

    fn list(&self, folder: &str) -> Result<io::Result<Vec<String>>, String> {
        Ok(visible_names(&self.locate(folder)?))
    }
}

/// Those of a stack in its own folder.
pub fn local_files(stack: &Path) -> Files {
    let policy = LocalFiles { stack: stack.to_owned(), top: "/".into(), original: stack.to_owned() };
    Files::new(stack).with_policy(Arc::new(policy))
}

/// For expressions that are evaluated without the stack's files.
pub fn no_files() -> Files {
    #[derive(Debug)]
    struct NoFiles;

    impl FilePolicy for NoFiles {
        fn locate(&self, path: &str) -> Result<PathBuf, String> {
            Err(format!("`{path}` is not available, since only deployment files were sent"))
        }

        fn list(&self, folder: &str) -> Result<io::Result<Vec<String>>, String> {
            self.locate(folder).map(|_| Ok(Vec::new()))
        }
    }
    Files::new("/dev/null").with_policy(Arc::new(NoFiles))
}

/// An unpacked upload. Its paths are real ones.
#[derive(Debug)]
pub(crate) struct UploadedFiles {
    stack: PathBuf,
    /// The whole workspace.
    root: PathBuf,
    /// Other places that may be read.
    readable: Vec<PathBuf>,
    /// What the upload says of each path. `None` is a folder that was looked through.
    known: HashMap<PathBuf, Option<(Kind, String)>>,
    left_out_names: HashMap<PathBuf, Vec<String>>,
    /// What is left out and may be needed, each with the reason.
    needed: BTreeMap<PathBuf, String>,
}

impl UploadedFiles {
    /// The upload's paths start at `top`.
    pub(crate) fn new(upload: &Upload, root: &Path, top: &Path, readable: &[PathBuf]) -> Self {
        let mut known: HashMap<_, _> = upload.whole_folders.iter().map(|path| (clean(top.join(path)), None)).collect();
        if known.is_empty() {
            known.insert(top.to_owned(), None);
        }
        let mut left_out_names: HashMap<_, Vec<_>> = HashMap::new();
        let mut needed = BTreeMap::new();
        for left_out in &upload.left_out {
            let path = clean(top.join(&left_out.path));
            if left_out.may_be_needed {
                needed.insert(path.clone(), left_out.reason.clone());
            }
            if let (Some(folder), Some(name)) = (path.parent(), path.file_name()) {
                left_out_names.entry(folder.to_owned()).or_default().push(name.to_string_lossy().into_owned());
            }
            known.insert(path, Some((left_out.kind(), left_out.reason.clone())));
        }
        let stack = clean(top.join(&upload.stack_path));
        Self { stack, root: root.to_owned(), readable: readable.to_vec(), known, left_out_names, needed }
    }

    /// Fails if the path leads out of the workspace, to a place that is not allowed. Says whether it stays inside.
    fn confine(&self, path: &str) -> Result<(PathBuf, bool), String> {
        let full = clean(self.stack.join(path));
        if !full.starts_with(&self.root) && Path::new(path).is_relative() {
            return Err(self.not_uploaded(&full, "it is outside the uploaded folders"));
        }
        // A provider can make a link. For a path that does not exist, the folder that it would be in decides.
        let real = full.ancestors().find_map(|part| part.canonicalize().ok()).unwrap_or_default();
        if real.starts_with(&self.root) || self.readable.iter().any(|allowed| real.starts_with(allowed)) {
            return Ok((full, real.starts_with(&self.root)));
        }
        Err(format!(
            "`{path}` is outside the uploaded files. Put the file in the stack's folder, or have the server's owner \
             allow the path with `stackwire serve --allow-read`"
        ))
    }

    /// Fails unless all that exists at the path, or directly in it, is on disk or is listed as left out.
    fn require_known(&self, full: &Path) -> Result<(), String> {
        match full.ancestors().find_map(|path| self.known.get(path)) {
            None => Err(self.not_uploaded(full, "it is outside the uploaded folders")),
            Some(Some((Kind::Unspecified, reason))) => Err(self.not_uploaded(full, reason)),
            Some(_) => Ok(()),
        }
    }

    fn not_uploaded(&self, full: &Path, reason: &str) -> String {
        let path = relative_path(full, &self.stack);
        format!(
            "`{path}` was not uploaded, since {reason}. To include it, put `upload = [{path:?}]` in `stackwire.hcl`"
        )
    }
}

impl FilePolicy for UploadedFiles {
    fn locate(&self, path: &str) -> Result<PathBuf, String> {
        let (full, is_inside) = self.confine(path)?;
        if is_inside && !full.exists() {
            if let Some(Some((_, reason))) = self.known.get(&full) {
                return Err(self.not_uploaded(&full, reason));
            }
            self.require_known(&full)?;
        }
        Ok(full)
    }

    fn list(&self, folder: &str) -> Result<io::Result<Vec<String>>, String> {
        let (full, is_inside) = self.confine(folder)?;
        if is_inside && !full.is_file() {
            self.require_known(&full)?;
        }
        let left_out = self.left_out_names.get(&full).cloned().unwrap_or_default();
        Ok(match visible_names(&full) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(left_out),
            names => names.map(|names| [names, left_out].concat()),
        })
    }

    fn left_out(&self, path: &str) -> Option<LeftOutKind> {
        let full = clean(self.stack.join(path));
        let (kind, _) = self.known.get(&full)?.as_ref()?;
        let kind = if *kind == Kind::File { LeftOutKind::File } else { LeftOutKind::Folder };
        if full.exists() { None } else { Some(kind) }
    }

    fn missing_in(&self, folder: &str, arguments: &Value) -> Option<String> {
        let folder = clean(self.stack.join(folder));
        let after = self.needed.range::<PathBuf, _>((Bound::Excluded(&folder), Bound::Unbounded));
        let inside = after.take_while(|(path, _)| path.starts_with(&folder) && folder.starts_with(&self.root));
        let mut missing = inside.filter(|(path, _)| !path.exists()).peekable();
        missing.peek()?;

        // What another argument names is a file that the provider writes, or one that it is told to leave out.
        let (mut paths, mut patterns) = (Vec::new(), GlobSet::builder());
        arguments.walk(|_, part| {
            if let Some(text) = part.as_str().filter(|text| text.len() <= MAX_PATH_BYTES) {
                paths.push(clean(self.stack.join(text)));
                let pattern = text.trim_end_matches("/**").trim_end_matches("/*").trim_end_matches('/');
                _ = Glob::new(pattern).map(|glob| patterns.add(glob));
            }
            true
        });
        let patterns = patterns.build().unwrap_or_default();
        let is_named = |path: &Path| {
            let mut within = path.strip_prefix(&folder).into_iter().flat_map(Path::ancestors);
            within.any(|part| part != "" && (patterns.is_match(part) || paths.contains(&folder.join(part))))
        };
        missing.find(|(path, _)| !is_named(path)).map(|(path, reason)| self.not_uploaded(path, reason))
    }
}
