//! Runs and deployments as users see them: the real program and its server, with this executable as the provider.

#[path = "../support/mod.rs"]
pub mod support;

mod remote;

fn main() {
    support::main([remote::all()]);
}
