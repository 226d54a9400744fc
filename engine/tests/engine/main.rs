//! The engine against the in-memory cloud, in process and on a paused clock.

mod model;
mod patience;
mod regressions;
mod rig;
mod store;
