//! Several servers on one PostgreSQL: the real program, with this executable as its provider.
//!
//! `.ci/checks/postgres` starts the database and runs these, one at a time.

mod cluster;
mod connecting;
mod fleet;
mod leases;
mod sharing;
#[path = "../support/mod.rs"]
pub mod support;

fn main() {
    support::main([connecting::all(), fleet::all(), leases::all(), sharing::all()]);
}
