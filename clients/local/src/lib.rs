//! Joins a folder on this machine to `Runs`: starts the service in this process, packs the folder for a server, and
//! decides whose state the folder means.
//!
//! This crate is internal to Stackwire: its API may change in any release.

mod checkout;
mod connection;
mod error;
mod git;

pub use stackwire_runs::LocalOptions;

pub use self::checkout::{Checkout, StateSelection};
pub use self::connection::{Connection, client_of};
pub use self::error::Error;
pub use self::git::revision;
