//! The engine against the in-memory cloud, in process and on a paused clock.

mod model;
mod ordering;
mod owners;
mod patience;
mod regressions;
mod removals;
mod rig;
mod store;
