//! Stacks: their declarations and references.

mod check;
mod decode;
mod files;
mod model;
mod reference;

pub use check::MISSING_PROVIDER;
pub(crate) use decode::decode;
pub use files::{NoStack, find_stack_files};
pub use model::*;
pub use reference::{Reference, ReferenceContext};
