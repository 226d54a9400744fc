//! Finds the files that match a pattern of `*`, `**`, `?`, `[a-z]` and `{a,b}`.
//!
//! Invariant: only directories that the pattern can reach are read, and a cycle of links is not followed round.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::functions::{CallError, Outcome};
use crate::limits::Budget;

/// What lies between two slashes of a pattern.
enum Segment<'a> {
    Literal(&'a str),
    Wildcard(Regex),
    AnyDirectories,
}

/// The matching regular files, by their paths relative to `root`.
pub(super) fn find_files(root: &Path, pattern: &str) -> Outcome<BTreeSet<String>> {
    let invalid = || CallError::at(1, "the pattern has a malformed `[...]` or `{...}`, or ends in `\\`").safe_to_show();
    let mut segments: Vec<Segment> =
        pattern.split('/').map(parse_segment).collect::<Option<_>>().ok_or_else(invalid)?;
    if let Some(Segment::AnyDirectories) = segments.last() {
        segments.extend(parse_segment("*"));
    }
    let mut search = Search { root, budget: Budget::default() };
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
    reached.retain(|path| root.join(path).is_file());
    Ok(reached)
}

fn join(directory: &str, name: &str) -> String {
    if directory.is_empty() { name.to_owned() } else { format!("{directory}/{name}") }
}

struct Search<'a> {
    root: &'a Path,
    budget: Budget,
}

impl Search<'_> {
    /// The entries of a directory; none if it is no directory. One that cannot be read is an error, not empty:
    /// a file that went missing from a `for_each` would have its resource destroyed.
    fn names_in(&mut self, directory: &str) -> Outcome<Vec<String>> {
        let name_of = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        let entries = fs::read_dir(self.root.join(directory));
        let names: Vec<String> = match entries.and_then(|all| all.map(|entry| entry.map(name_of)).collect()) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Vec::new(),
            other => other.map_err(|error| CallError::new(format!("cannot list {directory:?}: {error}")))?,
        };
        self.budget.spend(names.len(), names.iter().map(|name| directory.len() + name.len()).sum())?;
        Ok(names)
    }

    /// Adds `path` and every directory below it to `found`.
    fn descend(&mut self, path: String, ancestors: &mut Vec<PathBuf>, found: &mut BTreeSet<String>) -> Outcome<()> {
        let real = Some(self.root.join(&path)).filter(|full| full.is_dir()).and_then(|full| full.canonicalize().ok());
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
