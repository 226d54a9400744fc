//! The `stackwire` command: a client of the `Runs` service, in this process or on a server.

mod args;
mod rpcapi;
mod signals;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use stackwire_lang::syntax::STACK_SIZE;
use tracing_subscriber::EnvFilter;

use self::args::{Cli, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = Cli::parse();
    if std::env::var_os("RUST_LOG").is_some() {
        tracing_subscriber::fmt().with_env_filter(EnvFilter::from_default_env()).with_writer(io::stderr).init();
    }
    match tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_SIZE).build() {
        Ok(runtime) => runtime.block_on(run(cli)),
        Err(error) => {
            eprintln!("error: cannot start: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(cli: Cli) -> ExitCode {
    match cli.command {
        Command::Rpcapi => rpcapi::run().await,
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "stackwire", &mut io::stdout());
            ExitCode::SUCCESS
        }
    }
}
