//! The command line. Each command's own arguments are in its module.

use std::env;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands::{
    audit, console, deployments, fmt, init, migrate, new, output, pack, record, replay, run, runs, serve, settings,
    stacks, state, status, store, tokens, watch, worker, workers,
};
use crate::context::Common;

/// Plans and applies Terraform Stacks on your own machines, and streams what it is doing.
#[derive(Parser)]
#[command(name = "stackwire", max_term_width = 120)]
#[command(after_help = "Data goes to stdout and messages to stderr. The exit code is 0, or 1 for an error.

Examples:
  stackwire -C examples/hello apply
  stackwire plan --var-file staging.tfvars
  stackwire --server https://stacks.example.com:7420 runs list")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

impl Cli {
    /// Reads the process's arguments. A long flag with one dash, as Terraform takes them, gets a tip.
    pub fn read(version: &'static str) -> Result<Self, clap::Error> {
        let matches = Self::command().version(version).try_get_matches();
        matches.and_then(|matches| Self::from_arg_matches(&matches)).map_err(|mut error| {
            // A slip of the hand must not lead to it.
            if let Some(ContextValue::Strings(mut names)) = error.remove(ContextKind::SuggestedSubcommand) {
                names.retain(|name| name != "destroy");
                if !names.is_empty() {
                    error.insert(ContextKind::SuggestedSubcommand, ContextValue::Strings(names));
                }
            }
            let unknown = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
            let is_long = |arg: &String| unknown.len() == 2 && arg.len() > 2 && arg.starts_with(&unknown);
            let long = env::args_os().filter_map(|arg| arg.into_string().ok()).find(is_long);
            if let Some(arg) = long
                && error.kind() == ErrorKind::UnknownArgument
            {
                // What follows `=` may be a secret.
                let flag = arg.split('=').next().unwrap_or_default();
                let tip = format!("a long flag takes two dashes, as in '-{flag}'");
                error.insert(ContextKind::InvalidArg, ContextValue::String(flag.to_owned()));
                error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
            }
            error
        })
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a small working stack
    New(new::NewArgs),
    /// Install modules and providers, and write .terraform.lock.hcl
    Init(init::InitArgs),
    /// Format the stack's files and its local modules, as `terraform fmt` does
    Fmt(fmt::FmtArgs),
    /// Check the configuration, without reading state
    #[command(after_help = "Examples:\n  stackwire validate\n  stackwire -C stacks/web validate --json")]
    Validate,
    /// Show what an apply would change
    Plan(run::PlanArgs),
    /// Plan, ask and apply, round after round until nothing is deferred
    Apply(run::ApplyArgs),
    /// Destroy everything that a deployment manages
    Destroy(run::DestroyArgs),
    /// Show what is deployed in each deployment, and what needs attention
    Status(status::StatusArgs),
    /// Look for objects that have changed outside the state, and exit with 2 if any has
    Drift(run::DriftArgs),
    /// Evaluate expressions against a deployment's state
    Console(console::ConsoleArgs),
    /// Show the stack's outputs
    Output(output::OutputArgs),
    /// Read and repair a deployment's state
    State(state::StateArgs),
    /// List the stacks in a store, or bind one to this folder
    Stacks(stacks::StacksArgs),
    /// List, rename and remove a stack's deployments
    Deployments(deployments::DeploymentsArgs),
    /// List, show, approve, reject and cancel runs, and say how many are kept
    Runs(runs::RunsArgs),
    /// Encrypt, back up and check a store
    Store(store::StoreArgs),
    /// Follow a run, whether it is going on or has ended
    Watch(watch::WatchArgs),
    /// Write a run, or an agent's session with an rpcapi server, to a file
    Record(record::RecordArgs),
    /// Draw, serve or compare a recording
    Replay(replay::ReplayArgs),
    /// Bring the objects of a classic Terraform state into a deployment
    Migrate(migrate::MigrateArgs),
    /// Write the upload that a server would be sent, or list it
    Pack(pack::PackArgs),
    /// Serve runs over gRPC, and the web page
    Serve(serve::ServeArgs),
    /// Execute the runs of a server's pool on this machine
    Worker(worker::WorkerArgs),
    /// List a server's workers, and make and revoke their tokens
    Workers(workers::WorkersArgs),
    /// Sign in to a server: in a browser, or as a job of GitHub Actions
    #[command(after_help = "Example:\n  stackwire login --server https://stacks.example.com")]
    Login,
    /// End that sign-in
    #[command(after_help = "Example:\n  stackwire logout --server https://stacks.example.com")]
    Logout,
    /// Make, list and revoke a server's tokens
    Tokens(tokens::TokensArgs),
    /// Show and set a server's protections, policies and rules for signing in
    Settings(settings::SettingsArgs),
    /// List who has done what on a server, and who was refused
    Audit(audit::AuditArgs),
    /// Replace `terraform rpcapi`, as a server for an agent that keeps state itself
    Rpcapi,
    /// Print a shell's completion script
    #[command(after_help = "Examples:\n  source <(stackwire completions bash)\n  stackwire completions fish | source")]
    Completions { shell: clap_complete::Shell },
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_is_well_formed_and_has_examples() {
        let cli = super::Cli::command();
        for command in cli.get_subcommands().filter(|command| command.get_name() != "rpcapi") {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains("Example"), "`{}` has no examples", command.get_name());
        }
        cli.debug_assert();
    }
}
