//! All the progress that the engine reports.
//!
//! Invariant: hooks only inform. Nothing that they do changes a plan, an apply or the state.
//! Invariant: a block's expansion is reported before anything about its instances, and every status
//! that begins also ends.
//! Invariant: every planned change and every component instance gets exactly one outcome. `docs/stream.md` has the rules.
//!
//! This crate is internal to Stackwire: its API may change in any release.

mod change;
mod event;
mod outcome;

pub use change::{Action, ActionTrigger, ChangeCounts, DeferredReason, Import, Operation, TriggerEvent};
pub use event::{
    ActionRef, ActionStatus, Block, ComponentStatus, EphemeralStatus, Event, ObjectRef, ProviderCall,
    ProvisionerStatus, ResourceStatus,
};
pub use outcome::{ChangeOutcome, Step, Wait, WaitKind};

/// Receives progress from many threads at once. It must return quickly, and never wait.
pub trait Hooks: Send + Sync {
    fn on(&self, event: Event<'_>);

    /// If not, the engine reports as Terraform does: with its totals and reasons, and with no steps or outcomes.
    fn is_extended(&self) -> bool {
        true
    }
}

/// Ignores all progress.
pub struct NoHooks;

impl Hooks for NoHooks {
    fn on(&self, _event: Event<'_>) {}
}
