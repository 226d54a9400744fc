//! Writes a run's numbered log, in groups and together with state.

mod chunk;
mod writer;

pub use chunk::ChunkBuilder;
pub(crate) use writer::Log;
