//! Deployments' state, run queue, locks and event logs.
//!
//! This crate is internal to Stackwire: its API may change in any release.
