//! The plain data that goes in and out of the engine, and the traits that receive its results.

mod dependencies;
mod plan;
mod sinks;
mod state;

pub use dependencies::*;
pub use plan::*;
pub use sinks::*;
pub use state::*;
