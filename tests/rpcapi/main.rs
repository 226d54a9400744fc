//! `stackwire rpcapi` as an agent sees it: the real program, over gRPC, with this executable as its provider.

#[macro_use]
extern crate stackwire_test_macros;

#[path = "../support/harness.rs"]
mod harness;

mod agent;
mod changes;
mod requests;
mod serving;
mod stopping;
mod transcript;

use tokio::runtime::Builder;

fn main() {
    harness::main(Builder::new_current_thread, Vec::new());
}
