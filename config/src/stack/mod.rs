//! Stacks: their declarations and references.

mod check;
mod decode;
mod model;
mod reference;

pub(crate) use decode::decode;
pub use model::*;
pub use reference::{Reference, Site};
