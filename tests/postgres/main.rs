//! Several servers on one PostgreSQL: the real program, with this executable as its provider.
//!
//! `.ci/checks/postgres` starts the database and runs these, one at a time.

#[macro_use]
extern crate stackwire_test_macros;

#[path = "../support/harness.rs"]
mod harness;

mod backups;
mod cluster;
mod connecting;
mod fleet;
mod leases;
mod sharing;
#[path = "../support/mod.rs"]
pub mod support;
mod workers;

use tokio::runtime::Builder;

fn main() {
    harness::main(Builder::new_multi_thread, Vec::new());
}
