//! The command line as a user meets it: the real program, with this executable as its provider.

#[macro_use]
extern crate stackwire_test_macros;

#[path = "../support/harness.rs"]
mod harness;

mod classic;
mod crash;
mod drawing;
mod fmt;
mod formats;
mod growth;
mod identity;
mod inputs;
mod interrupted;
mod mistakes;
mod moves;
mod plans;
mod progress;
mod promotion;
mod pty;
mod released;
mod seeing;
mod site;
mod snapshot;
mod state;
mod stopping;
#[path = "../support/mod.rs"]
pub mod support;
mod surroundings;
mod targeting;
mod terminal;

use tokio::runtime::Builder;

fn main() {
    pty::launch_if_asked();
    harness::main(Builder::new_multi_thread, Vec::new());
}
