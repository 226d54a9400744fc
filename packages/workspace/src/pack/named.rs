//! The further paths that `upload` in `stackwire.hcl` names.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use stackwire_common::paths::{clean, relative_path};

use super::rules::fixed_exclusion;
use crate::Layout;
use crate::layout::WILDCARDS;

pub(super) struct Named {
    stack: PathBuf,
    patterns: Vec<Pattern>,
}

struct Pattern {
    glob: GlobMatcher,
    /// The path before its first wildcard.
    start: PathBuf,
    /// How many levels below `start` it matches. 0 for a plain path.
    depth: usize,
    /// It ends in a plain name or in a kind such as `*.tfvars`, so what it matches is meant even if that holds secrets.
    is_specific: bool,
}

impl Named {
    pub(super) fn new(layout: &Layout) -> Self {
        let pattern = |(written, start): (&String, PathBuf)| {
            let written = clean(written).to_string_lossy().into_owned();
            let glob = GlobBuilder::new(&written).literal_separator(true).build().ok()?.compile_matcher();
            let levels = clean(layout.stack.join(&written)).iter().count().saturating_sub(start.iter().count());
            let depth = if written.contains("**") { usize::MAX } else { levels };
            let name = written.rsplit('/').next().unwrap_or_default();
            let is_specific = !name.contains(WILDCARDS) || fixed_exclusion(name.as_ref()).is_some();
            Some(Pattern { glob, start, depth, is_specific })
        };
        let patterns = layout.upload.iter().zip(layout.named_paths()).filter_map(pattern).collect();
        Self { stack: layout.stack.clone(), patterns }
    }

    fn matching(&self, path: &Path) -> impl Iterator<Item = &Pattern> {
        let below = self.patterns.iter().filter(move |pattern| path.starts_with(&pattern.start));
        below.filter(move |pattern| pattern.depth == 0 && pattern.start == path || self.is_match(pattern, path))
    }

    fn is_match(&self, pattern: &Pattern, path: &Path) -> bool {
        pattern.glob.is_match(relative_path(path, &self.stack))
    }

    pub(super) fn matches(&self, path: &Path) -> bool {
        self.matching(path).next().is_some()
    }

    pub(super) fn matches_specifically(&self, path: &Path) -> bool {
        self.matching(path).any(|pattern| pattern.is_specific)
    }

    /// Whether a wildcard can match an entry of the folder, or one further down.
    pub(super) fn searches(&self, folder: &Path) -> bool {
        let levels_below = |start: &Path| folder.strip_prefix(start).map(|below| below.iter().count());
        self.patterns.iter().any(|pattern| levels_below(&pattern.start).is_ok_and(|levels| levels < pattern.depth))
    }
}
