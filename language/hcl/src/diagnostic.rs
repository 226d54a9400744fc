//! Errors and warnings for users, each with its place in the source.
//!
//! Invariant: a diagnostic is self-contained; showing it needs nothing else.

use std::collections::HashSet;
use std::fmt;
use std::ops::Deref;

use crate::source::Span;
use crate::value::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Diagnostic {
    pub severity: Severity,
    /// A few words, without a full stop. Those of the parsers and the evaluator never quote their input.
    pub summary: String,
    /// Whole sentences.
    pub detail: String,
    /// What is wrong.
    pub subject: Option<Span>,
    /// The construct around the subject, if it helps to show it too.
    pub context: Option<Span>,
    /// The attribute that it is about, if that is known.
    pub path: Option<Path>,
}

impl Diagnostic {
    pub fn new(severity: Severity, summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { severity, summary: summary.into(), detail: detail.into(), subject: None, context: None, path: None }
    }

    pub fn error(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self::new(Severity::Error, summary, detail)
    }

    pub fn warning(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self::new(Severity::Warning, summary, detail)
    }

    /// Sets the subject.
    #[must_use]
    pub fn at(mut self, subject: &Span) -> Self {
        self.subject = Some(subject.clone());
        self
    }

    /// Sets the subject, unless there is one already.
    #[must_use]
    pub fn or_at(self, subject: &Span) -> Self {
        if self.subject.is_some() { self } else { self.at(subject) }
    }

    /// Sets the context.
    #[must_use]
    pub fn within(mut self, context: &Span) -> Self {
        self.context = Some(context.clone());
        self
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(subject) = &self.subject {
            write!(f, "{subject}: ")?;
        }
        f.write_str(&self.summary)?;
        if !self.detail.is_empty() {
            write!(f, ": {}", self.detail)?;
        }
        Ok(())
    }
}

impl std::error::Error for Diagnostic {}

/// Diagnostics in the order in which they were found. Reads like a slice.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diagnostics {
    items: Vec<Diagnostic>,
    errors: usize,
}

impl Diagnostics {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn push(&mut self, diagnostic: Diagnostic) {
        self.errors += usize::from(diagnostic.is_error());
        self.items.push(diagnostic);
    }

    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    /// Comparing this before and after a step tells whether the step failed.
    pub fn error_count(&self) -> usize {
        self.errors
    }

    /// Keeps the error of a result, and hands back its value.
    pub fn report<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|diagnostic| self.push(diagnostic)).ok()
    }

    /// Drops every repetition of an earlier diagnostic.
    pub fn deduplicate(&mut self) {
        let mut seen = HashSet::new();
        *self = self.items.iter().filter(|&item| seen.insert(item)).cloned().collect();
    }
}

impl Deref for Diagnostics {
    type Target = [Diagnostic];

    fn deref(&self) -> &[Diagnostic] {
        &self.items
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, diagnostics: I) {
        diagnostics.into_iter().for_each(|diagnostic| self.push(diagnostic));
    }
}

impl FromIterator<Diagnostic> for Diagnostics {
    fn from_iter<I: IntoIterator<Item = Diagnostic>>(diagnostics: I) -> Self {
        let mut all = Self::new();
        all.extend(diagnostics);
        all
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::from_iter([diagnostic])
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

impl<'a> IntoIterator for &'a Diagnostics {
    type Item = &'a Diagnostic;
    type IntoIter = std::slice::Iter<'a, Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.iter()
    }
}

/// Prints one diagnostic a line.
impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, diagnostic) in self.items.iter().enumerate() {
            write!(f, "{}{diagnostic}", if index == 0 { "" } else { "\n" })?;
        }
        Ok(())
    }
}

impl std::error::Error for Diagnostics {}

/// The candidate that `name` is most likely a misspelling of.
pub fn suggest<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    /// Edit distance is quadratic, and nobody types a longer name by hand.
    const LONGEST_NAME: usize = 200;
    if name.len() > LONGEST_NAME {
        return None;
    }
    let tolerance = if name.len() < 4 { 1 } else { 2 };
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len().abs_diff(name.len()) <= tolerance)
        .map(|candidate| (strsim::osa_distance(name, candidate.as_ref()), candidate))
        .filter(|(distance, _)| (1..=tolerance).contains(distance))
        .min_by(|(a, first), (b, second)| (a, first.as_ref()).cmp(&(b, second.as_ref())))
        .map(|(_, candidate)| candidate)
}

/// A sentence to append to a detail, with its leading space; empty if nothing is alike.
pub fn did_you_mean<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> String {
    suggest(name, candidates).map_or_else(String::new, |likely| format!(" Did you mean `{}`?", likely.as_ref()))
}

/// Suggests names for the first few mistakes of a list, since each suggestion looks at every candidate.
#[derive(Default)]
pub struct Hints {
    given: usize,
}

impl Hints {
    /// As [`did_you_mean`].
    pub fn next<S: AsRef<str>>(&mut self, name: &str, candidates: impl IntoIterator<Item = S>) -> String {
        const MAX_HINTS: usize = 20;
        self.given += 1;
        if self.given <= MAX_HINTS { did_you_mean(name, candidates) } else { String::new() }
    }
}
