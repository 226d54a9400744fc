//! The command line as a user meets it: the real program, with this executable as its provider.

mod crash;
mod drawing;
mod identity;
mod inputs;
mod interrupted;
mod mistakes;
mod plans;
mod progress;
mod pty;
mod released;
mod snapshot;
mod state;
mod stopping;
#[path = "../support/mod.rs"]
pub mod support;
mod terminal;

fn main() {
    pty::launch_if_asked();
    support::main([
        crash::all(),
        drawing::all(),
        identity::all(),
        inputs::all(),
        interrupted::all(),
        mistakes::all(),
        plans::all(),
        progress::all(),
        released::all(),
        state::all(),
        stopping::all(),
        terminal::all(),
    ]);
}
