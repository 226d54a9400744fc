//! The plain data that goes in and out of the engine, and the seams through which it leaves.

mod plan;
mod sinks;
mod state;

pub use plan::*;
pub use sinks::*;
pub use state::*;
