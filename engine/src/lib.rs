//! Expansion, plan and apply.
//!
//! This crate is internal to Stackwire: its API may change in any release.
