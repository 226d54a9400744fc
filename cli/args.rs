//! The command line.

use clap::{Parser, Subcommand};

const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (matches Terraform 1.15.5)");

/// Plans and applies Terraform Stacks on your own machines, and streams what it is doing.
#[derive(Parser)]
#[command(name = "stackwire", version = VERSION)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Stand in for `terraform rpcapi`, as a server for an agent that keeps state itself
    Rpcapi,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}
