//! What `stackwire.hcl` asks of provider calls: concurrency limits, retries and timeouts.

mod limits;
mod retry;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use limits::{LimitPermit, Limits, limit_key};
pub use limits::{Line, Turn, Turns};
pub(crate) use retry::Attempts;
use stackwire_config::operations::{OperationRule, Operations};

/// The `operations` blocks that match one resource type.
#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    pub rules: Vec<Arc<OperationRule>>,
}

impl Policy {
    pub fn for_type(operations: &Operations, type_name: &str) -> Self {
        Policy { rules: operations.rules_for(type_name).cloned().collect() }
    }

    /// Every matching block applies, so the shortest timeout is the one that takes effect.
    pub fn timeout(&self) -> Option<Duration> {
        self.rules.iter().filter_map(|rule| rule.timeout).min()
    }

    pub fn settle(&self) -> Option<Duration> {
        self.rules.iter().filter_map(|rule| rule.settle).max()
    }

    pub fn has_limits(&self) -> bool {
        self.rules.iter().any(|rule| !rule.limits.is_empty())
    }
}
