//! The plugin client against real processes: this executable, run as the lab provider.

#[macro_use]
extern crate stackwire_test_macros;

#[path = "../../../support/harness.rs"]
mod harness;

mod calls;
mod processes;
mod rig;

use tokio::runtime::Builder;

fn main() {
    stackwire_test_provider::serve_if_launched();
    processes::act_as_engine_if_asked();
    harness::main(Builder::new_current_thread, Vec::new());
}
