//! Runs and deployments as users see them: the real program and its server, with this executable as the provider.

#[macro_use]
extern crate stackwire_test_macros;

#[path = "../support/harness.rs"]
mod harness;

#[path = "../support/mod.rs"]
pub mod support;

mod access;
mod agents;
mod common;
mod deployments;
mod encryption;
mod hazards;
mod identity;
mod isolation;
mod limits;
mod linked;
mod linked_model;
mod long_texts;
mod masking;
mod masking_model;
mod misbehaving;
mod protection;
mod provenance;
mod recordings;
mod relay;
mod remote;
mod replays;
mod replies;
mod retries;
mod roles;
mod seals;
mod secrets;
mod sign_in;
mod store;
mod telemetry;
mod tokens;
mod waiting;
mod watching;
mod workers;
mod workspaces;

use tokio::runtime::Builder;

fn main() {
    harness::main(
        Builder::new_multi_thread,
        linked_model::one_test_per_seed().into_iter().chain(masking_model::one_test_per_seed()).collect(),
    );
}
