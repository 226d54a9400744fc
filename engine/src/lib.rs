//! Expands a stack into component instances, and plans and applies them.
//!
//! Invariant: no object that a provider has returned is left out of the journal, whatever else fails.
//! Invariant: no ephemeral value reaches a plan, the journal or a hook.
//!
//! This crate is internal to Stackwire: its API may change in any release.

mod apply;
mod graph;
mod model;
mod module;
mod operations;
mod ownership;
mod plan;
mod providers;
mod relocation;
mod request;
mod resource;
mod run;
mod slots;
mod stack;
mod targeting;
mod trace;
mod values;

pub use model::*;
pub use operations::{Line, Turn, Turns};
pub use ownership::is_same_object;
pub use relocation::{Collision, Origins, Relocated, Taken, link_components, relocate};
pub use request::{Adoption, DEFAULT_PARALLELISM, Input, Inputs, PlanRequest, Refresh, Session};
pub use stack::{
    ComponentDependencies, ComponentNode, Inspected, apply, component_dependencies, component_graph, inspect, plan,
    validate,
};
pub use targeting::Targeting;
