//! Stack, module, deployment and stackwire.hcl files, decoded and statically checked.
//!
//! This crate is internal to Stackwire: its API may change in any release.

pub mod deployment;
