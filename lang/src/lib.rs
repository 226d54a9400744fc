//! HCL syntax, values and types, evaluation and functions.
//!
//! This crate is internal to Stackwire: its API may change in any release.
