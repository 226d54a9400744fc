//! The progress that the engine reports.
//!
//! This crate is internal to Stackwire: its API may change in any release.
