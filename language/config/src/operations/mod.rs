//! `stackwire.hcl`: the stack's name, what to upload, what has moved, the order of promotion, and how to treat a slow or flaky cloud.

mod decode;
mod moves;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use globset::GlobMatcher;
use regex::Regex;
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::Expr;

pub use self::moves::{Moved, Moves};

/// The content of `stackwire.hcl`.
#[derive(Clone, Debug, Default)]
pub struct Operations {
    pub allow_local_exec: bool,
    /// Further paths and globs to upload, from the stack's folder.
    pub upload: Vec<String>,
    /// In source order.
    pub rules: Vec<Arc<OperationRule>>,
    pub moves: Moves,
    /// For a deployment, those in which a configuration has to succeed first.
    pub promotions: BTreeMap<Arc<str>, Promotion>,
}

impl Operations {
    /// The rules for a resource type. All of them apply.
    pub fn rules_for<'a>(&'a self, type_name: &'a str) -> impl Iterator<Item = &'a Arc<OperationRule>> {
        self.rules.iter().filter(move |rule| rule.glob.is_match(type_name))
    }
}

/// A `deployment` block.
#[derive(Clone, Debug)]
pub struct Promotion {
    pub after: Vec<String>,
    pub span: Span,
}

/// An `operations` block.
#[derive(Debug)]
pub struct OperationRule {
    pub glob: GlobMatcher,
    /// For one create, update or delete.
    pub timeout: Option<Duration>,
    /// For how long a read that finds nothing is repeated.
    pub settle: Option<Duration>,
    pub limits: Vec<Limit>,
    pub retries: Vec<Retry>,
    pub span: Span,
}

/// A `limit` block, identified by its span.
#[derive(Debug)]
pub struct Limit {
    /// Refers to nothing but `self`. Without one, all matching changes share the limit.
    pub key: Option<Expr>,
    /// At least 1.
    pub max: usize,
    pub span: Span,
}

/// A `retry` block.
#[derive(Debug)]
pub struct Retry {
    /// Not empty.
    pub on: Vec<Regex>,
    /// The total number of attempts, including the first. At least 1.
    pub attempts: u32,
    /// The first delay.
    pub backoff: Duration,
    pub span: Span,
}

impl Retry {
    pub fn matches(&self, error: &str) -> bool {
        self.on.iter().any(|pattern| pattern.is_match(error))
    }
}
