//! `stackwire state`.

mod diff;
mod edit;
mod file;
mod import;
mod read;
mod tfstate;

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use stackwire_proto::v1::edit_state_request::{ClearNote, Edit, Move, Remove};

pub use self::edit::ConfirmArgs;
use super::inputs::Inputs;
use crate::context::Context;
use crate::failure::{Failure, Outcome};

#[derive(Args)]
#[command(after_help = "Every edit shows what it will do, asks, and keeps the version before.

Examples:
  stackwire state list component.db
  stackwire state show 'component.app[\"eu\"].aws_instance.web'
  stackwire state diff 4 5
  stackwire state mv component.db component.database
  stackwire state mv -d staging component.db component.db --to-deployment production
  stackwire state export --version 4 -o before.json && stackwire state import before.json
  stackwire state export --format tfstate --component component.db -o terraform.tfstate
  stackwire state resolve component.db.aws_db_instance.main --id db-1234")]
pub struct StateArgs {
    /// Needed if the stack has several
    #[arg(short, long, value_name = "NAME", global = true)]
    deployment: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the objects in state
    List {
        /// Only those at or inside these addresses
        #[arg(value_name = "ADDRESS")]
        addresses: Vec<String>,
        #[command(flatten)]
        version: Version,
    },
    /// Show the attributes of objects
    Show {
        /// Only those at or inside these addresses
        #[arg(value_name = "ADDRESS")]
        addresses: Vec<String>,
        #[command(flatten)]
        version: Version,
        /// Show sensitive values too
        #[arg(long)]
        show_sensitive: bool,
    },
    /// Forget objects, leaving the real ones as they are
    Rm {
        /// A stack, component, module, resource or instance
        #[arg(value_name = "ADDRESS", required = true)]
        addresses: Vec<String>,
        #[command(flatten)]
        confirm: ConfirmArgs,
    },
    /// Give a stack, component, module, resource or instance another address
    Mv {
        from: String,
        to: String,
        /// Move it into this deployment's state
        #[arg(long, value_name = "NAME")]
        to_deployment: Option<String>,
        /// Move it into this stack of the same store
        #[arg(long, value_name = "NAME")]
        to_stack: Option<String>,
        #[command(flatten)]
        confirm: ConfirmArgs,
    },
    /// List the kept versions of the state
    History,
    /// Compare two versions from `state history`. Version 0 is the empty state
    Diff {
        from: u64,
        to: u64,
        /// Show sensitive values too
        #[arg(long)]
        show_sensitive: bool,
    },
    /// Write out the state, or one component as a classic state, sensitive values included
    Export(ExportArgs),
    /// Replace the state with what `state export` wrote
    Import(import::ImportArgs),
    /// Resolve a create that was interrupted. With no address, list those that need it
    Resolve {
        /// With `--clear`, also several, or a resource, module, component or stack for all that is inside it
        #[arg(value_name = "ADDRESS", requires = "finding")]
        addresses: Vec<String>,
        /// The object exists: adopt it by the id that its provider imports it by
        #[arg(long, group = "finding", requires = "addresses")]
        id: Option<String>,
        /// No object was left behind, or its result came late: clear the pending operation
        #[arg(long, group = "finding", requires = "addresses")]
        clear: bool,
        #[command(flatten)]
        inputs: Inputs,
        #[command(flatten)]
        confirm: ConfirmArgs,
    },
}

#[derive(Args)]
struct ExportArgs {
    /// Write this file, private to you, instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Encrypt it with the key in STACKWIRE_KEY_FILE, STACKWIRE_KEY or STACKWIRE_KEY_COMMAND
    #[arg(long)]
    encrypt: bool,
    /// What to write
    #[arg(long, value_enum, default_value_t = Format::Raw)]
    format: Format,
    /// With `--format tfstate`: the component instance that becomes the root module
    #[arg(long, value_name = "ADDRESS")]
    component: Option<String>,
    /// With `--format tfstate`: also write its inputs to this file, private to you; JSON if it ends in `.json`
    #[arg(long, value_name = "FILE")]
    var_file_out: Option<PathBuf>,
    #[command(flatten)]
    version: Version,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// The whole state in Terraform's raw form, which `state import` reads
    Raw,
    /// One component instance as a classic state, which Terraform reads
    Tfstate,
}

#[derive(Args)]
struct Version {
    /// Read this version from `state history` instead of the current one
    #[arg(id = "state-version", long = "version", value_name = "N", default_value_t = 0, hide_default_value = true)]
    number: u64,
}

/// The state that a command is about.
struct Target {
    stack: String,
    /// Empty for the stack's only one.
    deployment: String,
}

pub async fn run(context: &mut Context, args: StateArgs) -> Outcome {
    let target = Target::new(context, args.deployment).await?;
    match args.command {
        Command::List { addresses, version } => read::list(context, target, addresses, version.number).await,
        Command::Show { addresses, version, show_sensitive } => {
            read::show(context, target, addresses, version.number, show_sensitive).await
        }
        Command::History => read::history(context, target).await,
        Command::Diff { from, to, show_sensitive } => diff::run(context, target, [from, to], show_sensitive).await,
        Command::Export(args) => match args.format {
            Format::Tfstate => tfstate::export(context, target, args).await,
            Format::Raw if args.component.is_some() || args.var_file_out.is_some() => {
                Err(Failure::new("`--component` and `--var-file-out` need `--format tfstate`"))
            }
            Format::Raw => {
                read::export(context, target, args.version.number, args.output.as_deref(), args.encrypt).await
            }
        },
        Command::Import(args) => import::run(context, target, args).await,
        Command::Rm { addresses, confirm } => {
            edit::edit(context, target, Edit::Remove(Remove { addresses }), confirm).await
        }
        Command::Mv { from, to, to_deployment, to_stack, confirm } => {
            let (to_stack, to_deployment) = (to_stack.unwrap_or_default(), to_deployment.unwrap_or_default());
            edit::move_entries(context, target, Move { from, to, to_stack, to_deployment }, confirm).await
        }
        Command::Resolve { mut addresses, id, inputs, confirm, .. } => match (addresses.pop(), id) {
            (None, _) => read::pending_creates(context, target).await,
            (Some(address), None) => {
                let clear = ClearNote { address, more_addresses: addresses };
                edit::edit(context, target, Edit::ClearNote(clear), confirm).await
            }
            (Some(address), Some(id)) if addresses.is_empty() => {
                edit::adopt(context, target, address, id, inputs, confirm).await
            }
            (Some(_), Some(_)) => Err(Failure::new("`--id` adopts one object, so it takes one address")),
        },
    }
}

impl Target {
    async fn new(context: &mut Context, deployment: Option<String>) -> Result<Self, Failure> {
        Ok(Self { stack: context.stack().await?, deployment: deployment.unwrap_or_default() })
    }
}
