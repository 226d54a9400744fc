//! HCL syntax, values and types, evaluation and functions.
//!
//! This crate is internal to Stackwire: its API may change in any release.

pub mod codec;
pub mod convert;
pub mod diagnostic;
pub mod eval;
pub mod functions;
pub mod limits;
pub mod memo;
pub mod number;
pub mod source;
pub mod syntax;
pub mod types;
pub mod value;
