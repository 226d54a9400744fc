//! The `stackwire` command.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    stackwire_cli::main(env!("STACKWIRE_VERSION"))
}
