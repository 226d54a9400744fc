//! Turns the view of a run into text. Nothing here reads events or writes to a terminal.

pub mod diagnostic;
pub mod diff;
pub mod lines;
pub mod live;
pub mod plan;
pub mod provenance;
pub mod table;
pub mod words;
