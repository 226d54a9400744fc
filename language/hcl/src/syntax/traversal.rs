//! References whose every step is written out, such as `aws_subnet.a["eu"].id`.

use std::sync::Arc;

use crate::source::Span;
use crate::value::Value;

/// A name, followed by attribute accesses and literal indices.
#[derive(Clone, Debug)]
pub struct Traversal {
    pub root: Arc<str>,
    pub steps: Vec<TraversalStep>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum TraversalStep {
    Attribute {
        name: Arc<str>,
        span: Span,
    },
    /// `[0]`, `["a"]` or the legacy `.0`. The key can also be a bool or null.
    Index {
        key: Value,
        span: Span,
    },
}

impl Traversal {
    /// The name in a step, if the step is there and is an attribute access.
    pub fn attribute(&self, step: usize) -> Option<&Arc<str>> {
        match self.steps.get(step)? {
            TraversalStep::Attribute { name, .. } => Some(name),
            TraversalStep::Index { .. } => None,
        }
    }

    /// The key in a step, if the step is there and is an index.
    pub fn index(&self, step: usize) -> Option<&Value> {
        match self.steps.get(step)? {
            TraversalStep::Index { key, .. } => Some(key),
            TraversalStep::Attribute { .. } => None,
        }
    }

    /// The span of the root and the first `steps` steps.
    pub fn head_span(&self, steps: usize) -> Span {
        let whole = self.span.range();
        let end = match self.steps[..steps.min(self.steps.len())].last() {
            Some(last) => last.span().range().end,
            None if self.span.text().starts_with(&*self.root) => whole.start + self.root.len(),
            None => whole.end,
        };
        self.span.file().span(whole.start..end)
    }
}

impl TraversalStep {
    pub fn span(&self) -> &Span {
        match self {
            Self::Attribute { span, .. } | Self::Index { span, .. } => span,
        }
    }
}
