//! Where diagnostics, plans and state go. Each is called from many threads at once.

use std::sync::Arc;

use async_trait::async_trait;
use stackwire_addrs::Address;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::value::Value;
use stackwire_hooks::Event;

use super::{PlanItem, StateChange};

/// Receives each diagnostic once, as soon as it is found. It must not wait.
pub trait Reporter: Send + Sync {
    /// `about` is the instance that was being worked on, if the hooks are extended.
    fn report(&self, diagnostic: Diagnostic, about: Option<Arc<Address>>);

    /// Receives each value that has a marked part, before anything is said of it or done with it.
    fn note_secrets(&self, _value: &Value) {}

    /// Marks as sensitive each part that holds a secret, for an inspection that shows what is made of the value.
    fn mark_secrets(&self, value: Value) -> Value {
        value
    }
}

/// Receives each item of a plan as soon as it is known. Waiting here slows the planning down.
#[async_trait]
pub trait PlanSink: Send + Sync {
    async fn add(&self, item: PlanItem);

    /// Waits until it has room for a component instance's items. Many that are half planned would crowd each other out of the CPU's caches.
    async fn room(&self) {}
}

/// Stores the state during an apply.
#[async_trait]
pub trait Journal: Send + Sync {
    /// Records all of the changes, in order, or none, and returns once they are safe. Many calls can be
    /// waiting at once. After a failure the engine starts no new change, but still offers every result.
    ///
    /// `progress` says what the changes are, and takes the place of calls to the hooks. It is to be kept with them, so
    /// that a log and a state agree after a crash.
    async fn record(&self, changes: Vec<StateChange>, progress: &[Event<'_>]) -> Result<(), JournalError>;
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct JournalError(pub String);
