//! Finds the files that match a pattern of `*`, `**`, `?`, `[a-z]` and `{a,b}`.
//!
//! Invariant: only directories that the pattern can reach are read, and a cycle of links is not followed round.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::PathBuf;

use regex::Regex;

use super::{Files, LeftOutKind, paths};
use crate::functions::{CallError, Outcome};
use crate::limits::Budget;

/// What lies between two slashes of a pattern.
enum Segment<'a> {
    Literal(&'a str),
    Wildcard(Regex),
    AnyDirectories,
}

/// The matching regular files, by their paths relative to `root`.
pub(super) fn find_files(files: &Files, root: &str, pattern: &str) -> Outcome<BTreeSet<String>> {
    let invalid = || CallError::at(1, "the pattern has a malformed `[...]` or `{...}`, or ends in `\\`").safe_to_show();
    let segments = parse(pattern).ok_or_else(invalid)?;
    let mut search = Search { files, root, budget: Budget::default() };
    let mut reached = BTreeSet::from([String::new()]);
    for segment in &segments {
        let mut next = BTreeSet::new();
        for path in reached {
            match segment {
                Segment::Literal(name) => drop(next.insert(join(&path, name))),
                Segment::Wildcard(regex) => {
                    let names = search.names_in(&path)?;
                    next.extend(names.iter().filter(|name| regex.is_match(name)).map(|name| join(&path, name)));
                }
                Segment::AnyDirectories => search.descend(path, &mut Vec::new(), &mut next)?,
            }
        }
        reached = next;
    }
    let mut found = BTreeSet::new();
    for path in reached {
        if search.left_out(&path) != Some(LeftOutKind::Folder) && search.locate(&path)?.is_file() {
            found.insert(path);
        }
    }
    Ok(found)
}

fn parse(pattern: &str) -> Option<Vec<Segment<'_>>> {
    let mut segments: Vec<Segment> = pattern.split('/').map(parse_segment).collect::<Option<_>>()?;
    if let Some(Segment::AnyDirectories) = segments.last() {
        segments.extend(parse_segment("*"));
    }
    Some(segments)
}

/// Whether a pattern matches any of the paths, which are relative to its root. Nothing is read.
pub(super) fn matches_any(pattern: &str, mut paths: impl Iterator<Item = String>) -> bool {
    let Some(segments) = parse(pattern) else { return false };
    paths.any(|path| {
        let names: Vec<_> = path.split('/').collect();
        // How many of the names the segments so far can have matched.
        let mut reached = BTreeSet::from([0]);
        for segment in &segments {
            let matches = |name: &&str| match segment {
                Segment::Literal(literal) => literal == name,
                Segment::Wildcard(regex) => regex.is_match(name),
                Segment::AnyDirectories => true,
            };
            reached = match (segment, reached.first()) {
                (Segment::AnyDirectories, Some(first)) => (*first..=names.len()).collect(),
                _ => reached.into_iter().filter(|at| names.get(*at).is_some_and(matches)).map(|at| at + 1).collect(),
            };
        }
        reached.contains(&names.len())
    })
}

fn join(directory: &str, name: &str) -> String {
    if directory.is_empty() { name.to_owned() } else { format!("{directory}/{name}") }
}

struct Search<'a> {
    files: &'a Files,
    root: &'a str,
    budget: Budget,
}

impl Search<'_> {
    fn in_root(&self, path: &str) -> String {
        paths::clean(&format!("{}/{path}", self.root))
    }

    fn left_out(&self, path: &str) -> Option<LeftOutKind> {
        self.files.left_out(&self.in_root(path))
    }

    fn locate(&self, path: &str) -> Outcome<PathBuf> {
        self.files.locate(&self.in_root(path)).map_err(CallError::file_refused)
    }

    /// The entries of a directory; none if it is no directory. One that cannot be read is an error, not empty:
    /// a file that went missing from a `for_each` would have its resource destroyed.
    fn names_in(&mut self, directory: &str) -> Outcome<Vec<String>> {
        let names = match self.files.list(&self.in_root(directory)).map_err(CallError::file_refused)? {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Vec::new(),
            other => other.map_err(|error| CallError::new(format!("cannot list {directory:?}: {error}")))?,
        };
        self.budget.spend(names.len(), names.iter().map(|name| directory.len() + name.len()).sum())?;
        Ok(names)
    }

    /// Adds `path` and every directory below it to `found`.
    fn descend(&mut self, path: String, ancestors: &mut Vec<PathBuf>, found: &mut BTreeSet<String>) -> Outcome<()> {
        let real = match self.left_out(&path) {
            Some(LeftOutKind::File) => None,
            Some(LeftOutKind::Folder) => Some(self.in_root(&path).into()),
            None => self.locate(&path)?.canonicalize().ok().filter(|real| real.is_dir()),
        };
        let Some(real) = real.filter(|real| !ancestors.contains(real) && !found.contains(&path)) else { return Ok(()) };
        ancestors.push(real);
        for name in self.names_in(&path)? {
            self.descend(join(&path, &name), ancestors, found)?;
        }
        ancestors.pop();
        found.insert(path);
        Ok(())
    }
}

fn parse_segment(text: &str) -> Option<Segment<'_>> {
    if text == "**" {
        return Some(Segment::AnyDirectories);
    }
    if !text.contains(['*', '?', '[', '{', '\\']) {
        return Some(Segment::Literal(text));
    }
    let mut regex = String::from("(?s)^");
    let mut open_braces = 0usize;
    let mut in_class = false;
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match (character, in_class) {
            ('\\', _) => regex.extend(characters.next()?.escape_unicode()),
            ('-' | ']', true) => regex.push(character),
            ('[', false) => regex.push_str(if characters.next_if_eq(&'^').is_some() { "[^" } else { "[" }),
            ('*', false) => regex.push_str(".*"),
            ('?', false) => regex.push('.'),
            ('{', false) => {
                open_braces += 1;
                regex.push_str("(?:");
            }
            (',', false) if open_braces > 0 => regex.push('|'),
            ('}', false) if open_braces > 0 => {
                open_braces -= 1;
                regex.push(')');
            }
            _ => regex.extend(character.escape_unicode()),
        }
        in_class = if in_class { character != ']' } else { character == '[' };
    }
    Regex::new(&(regex + "$")).ok().map(Segment::Wildcard)
}
