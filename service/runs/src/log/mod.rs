//! A run's numbered log: written in groups together with state, and read back by watchers.
//!
//! Invariant: watchers see only what they read from the store, so an event is stored before it is shown.
//! Invariant: a stored chunk is an encoded `WatchRunResponse`, and its public form holds no sensitive value.

mod chunk;
mod piece;
mod tail;
mod writer;

pub(super) use chunk::ChunkBuilder;
pub(super) use piece::Piece;
pub(super) use tail::Tails;
pub(super) use writer::{Log, LogFailure};
