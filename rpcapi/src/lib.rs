//! The one way into the engine, its plans and state as bytes, and the services of `terraform rpcapi`.
//!
//! This crate is internal to Stackwire: its API may change in any release.

pub mod diagnostics;
pub mod encoding;
pub mod migration;
pub mod operation;
mod progress;
pub mod secrets;
pub mod state;
pub mod terraform1;
pub mod threads;
