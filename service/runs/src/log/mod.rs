//! Reads a run's numbered log back for watchers.
//!
//! Invariant: watchers see only what they read from the store, so an event is stored before it is shown.
//! Invariant: a stored chunk is an encoded `WatchRunResponse`, and its public form holds no sensitive value.

mod form;
mod piece;
mod tail;

pub(super) use form::Form;
pub(super) use piece::Piece;
pub(super) use tail::Tails;
