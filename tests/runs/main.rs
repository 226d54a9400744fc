//! Runs and deployments as users see them: the real program and its server, with this executable as the provider.

#[path = "../support/mod.rs"]
pub mod support;

mod access;
mod common;
mod deployments;
mod hazards;
mod linked;
mod linked_model;
mod recordings;
mod relay;
mod remote;
mod secrets;
mod store;
mod telemetry;
mod watching;

fn main() {
    support::main([
        access::all(),
        deployments::all(),
        hazards::all(),
        linked::all(),
        linked_model::all(),
        recordings::all(),
        remote::all(),
        secrets::all(),
        store::all(),
        telemetry::all(),
        watching::all(),
    ]);
}
