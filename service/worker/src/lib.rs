//! Executes claimed runs and checks: in this process, in a process of their own, or on another machine.
//!
//! This crate is internal to Stackwire: its API may change in any release.
//!
//! Invariant: all that a run needs from the store goes through one [`Coordinator`], so it is the same in each place.

mod check;
mod link;
mod log;
pub mod pieces;
pub mod pool;
pub mod process;
pub mod protocol;
mod run;

pub use stackwire_execution::Machine;

pub use self::check::check;
pub use self::link::{Coordinator, Stops};
pub use self::log::ChunkBuilder;
pub use self::run::{InProcess, Wait, execute};
