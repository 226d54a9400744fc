//! Stack, module, deployment and stackwire.hcl files, decoded and statically checked.
//!
//! Invariant: nothing here knows providers or state. Expressions stay unevaluated, and whatever only a provider's
//! schema can read stays a body.
//!
//! This crate is internal to Stackwire: its API may change in any release.

mod common;
mod config;
mod decode;
pub mod deployment;
mod load;
pub mod module;
pub mod names;
pub mod operations;
mod references;
pub mod stack;

pub use common::{Condition, Deprecation, KeyedName, Local, LocalProvider, ProviderRequirement, Repetition, Variable};
pub use config::{Config, Footprint, RemoteSource, Requirements};
pub use references::Parsed;
