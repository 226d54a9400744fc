//! Expands a stack into component instances, and plans and applies them.
//!
//! Invariant: no object that a provider has returned is left out of the journal, whatever else fails.
//! Invariant: no ephemeral value reaches a plan, the journal or a hook.
//!
//! This crate is internal to Stackwire: its API may change in any release.

mod model;
pub mod provisioners;

pub use model::*;
