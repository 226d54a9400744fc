//! What an apply does for a planned change, how that ends, and what it waited for.

use std::sync::Arc;

use stackwire_addrs::Address;

use crate::{DeferredReason, Operation};

/// One thing that an apply does to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Create,
    Update,
    Delete,
    Forget,
    Move,
    Import,
    Read,
    /// The state takes on drift, in a plan that only refreshes.
    Refresh,
    /// The old object of a `create_before_destroy` replacement is put under a deposed key.
    Depose,
    /// It is current again, because the create made nothing.
    Restore,
    /// The provisioners of a new object have succeeded.
    Provision,
}

impl From<Operation> for Step {
    fn from(operation: Operation) -> Self {
        match operation {
            Operation::Create => Step::Create,
            Operation::Update => Step::Update,
            Operation::Delete => Step::Delete,
        }
    }
}

/// How a planned change or a component instance has ended. The steps that were done before that stay done.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChangeOutcome {
    /// Only of a component instance, in a plan.
    Planned,
    Applied,
    Failed,
    /// With what failed.
    Skipped(Arc<Address>),
    Cancelled,
    Deferred(DeferredReason),
    /// It began, and its result was lost.
    Unknown,
    /// The run's targets or exclusions keep it as it is.
    LeftOut,
}

/// The operation whose end let another begin: the latest one of this object or action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub addr: Arc<Address>,
    pub kind: WaitKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitKind {
    Dependency,
    /// It freed one of the component instance's provider calls.
    Parallelism,
    /// It freed a turn under a `limit`.
    Limit,
}
