//! Typed addresses, parsed and printed once.
//!
//! This crate is internal to Stackwire: its API may change in any release.
