//! `stackwire deployments`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use clap::{Args, Subcommand};
use stackwire_config::deployment::Deployments;
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_proto::v1::{
    DeleteDeploymentRequest, Deployment, GetServerRequest, Permission, RenameDeploymentRequest, Stack, StateTarget,
};

use super::state::ConfirmArgs;
use crate::context::Context;
use crate::draw::table::table;
use crate::draw::words;
use crate::failure::{Failure, Outcome};
use crate::terminal::text::{PLAIN, Text};

#[derive(Args)]
#[command(after_help = "Examples:
  stackwire deployments list
  stackwire deployments rename staging stg
  stackwire destroy preview && stackwire deployments rm preview")]
pub struct DeploymentsArgs {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the deployments that the stack declares, and those that have state
    List,
    /// Give a deployment's state, history and runs another name
    #[command(allow_missing_positional = true)]
    Rename {
        #[arg(required_unless_present = "deployment")]
        from: Option<String>,
        to: String,
        /// The same as FROM
        #[arg(short, long, value_name = "NAME", conflicts_with = "from")]
        deployment: Option<String>,
        #[command(flatten)]
        confirm: ConfirmArgs,
    },
    /// Remove a deployment that holds no objects, with its history and runs
    Rm {
        #[arg(required_unless_present = "deployment")]
        name: Option<String>,
        /// The same as NAME
        #[arg(short, long, value_name = "NAME", conflicts_with = "name")]
        deployment: Option<String>,
        #[command(flatten)]
        confirm: ConfirmArgs,
    },
}

pub async fn run(context: &mut Context, args: DeploymentsArgs) -> Outcome {
    let client = context.client().await?;
    match args.command {
        Command::List => list(context).await?,
        Command::Rename { from, to, deployment, confirm } => {
            let from = from.or(deployment).unwrap_or_default();
            let call = async |target| {
                let request =
                    RenameDeploymentRequest { target: Some(target), new_name: to.clone(), ..Default::default() };
                Ok(client.rename_deployment(request).await.map(drop)?)
            };
            let change = format!("deployment `{from}` to `{to}`");
            if check_then_do(context, from, ["Rename", "Renamed"], &change, confirm, call).await?
                && declared(context).await?.is_some_and(|names| !names.contains(&to))
            {
                let next =
                    format!("No `deployment` block is labelled `{to}` yet. Change the label before the next run.");
                context.terminal.err(&Text::line(PLAIN, next));
            }
        }
        Command::Rm { name, deployment, confirm } => {
            let name = name.or(deployment).unwrap_or_default();
            let call = async |target| {
                Ok(client
                    .delete_deployment(DeleteDeploymentRequest { target: Some(target), ..Default::default() })
                    .await
                    .map(drop)?)
            };
            let change = format!("deployment `{name}`, with its history and runs");
            check_then_do(context, name, ["Remove", "Removed"], &change, confirm, call).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Says whether it was done.
async fn check_then_do(
    context: &mut Context,
    deployment: String,
    [verb, done]: [&str; 2],
    change: &str,
    confirm: ConfirmArgs,
    call: impl AsyncFn(StateTarget) -> Result<(), Failure>,
) -> Result<bool, Failure> {
    let target = context.state_target(deployment).await?;
    call(StateTarget { dry_run: true, ..target.clone() }).await?;
    if confirm.dry_run {
        let verdict = format!("This would {} {change}. Nothing was changed.", verb.to_lowercase());
        context.terminal.err(&Text::line(PLAIN, verdict));
        return Ok(false);
    }
    confirm.ask_if_interactive(context, &format!("{verb} {change}? No real object is touched.")).await?;
    call(target).await?;
    context.terminal.err(&Text::line(PLAIN, format!("{done} {change}.")));
    Ok(true)
}

/// The deployments that the working directory declares and the caller may read, since any other would seem to be empty.
/// Absent if it holds no stack, or its files have errors.
pub async fn declared(context: &mut Context) -> Result<Option<Vec<String>>, Failure> {
    if !context.checkout().await?.is_stack_folder() {
        return Ok(None);
    }
    let mut diagnostics = Diagnostics::new();
    let deployments = Deployments::load(&context.directory()?, &mut diagnostics);
    if diagnostics.has_errors() {
        return Ok(None);
    }
    let (client, stack) = (context.client().await?, context.stack().await?);
    let may_read = async |deployment: &str| {
        let place = GetServerRequest { stack: stack.clone(), deployment: deployment.to_owned() };
        client.get_server_for(place).await.map(|server| server.allowed().any(|it| it == Permission::Read))
    };
    let (reads_all, mut names) = (may_read("").await?, Vec::new());
    for name in deployments.names() {
        if reads_all || may_read(name).await? {
            names.push(name.to_string());
        }
    }
    Ok(Some(names))
}

async fn list(context: &mut Context) -> Result<(), Failure> {
    let checkout = context.checkout().await?;
    let stack = Stack { name: checkout.stack().to_owned(), ..checkout.listed().await?.unwrap_or_default() };
    let declared = declared(context).await?;
    let new = declared.iter().flatten().map(|name| Deployment { name: name.clone(), ..Deployment::default() });
    let all: BTreeMap<_, _> = new.chain(stack.deployments).map(|it| (it.name.clone(), it)).collect();
    let stack = Stack { deployments: all.into_values().collect(), ..stack };
    if context.options.json {
        return context.print_json("Stack", &stack);
    }
    let row = |deployment: &Deployment| {
        let is_declared = declared.as_ref().map(|names| if names.contains(&deployment.name) { "yes" } else { "no" });
        let state = match (deployment.state_version, deployment.holds_objects) {
            (0, _) => "none".to_owned(),
            (version, true) => format!("version {version}"),
            (version, false) => format!("version {version}, no objects"),
        };
        let run = deployment
            .latest_run
            .as_ref()
            .map(|run| format!("{}, {}, {}", words::kind(run), run.phase().in_words(), words::time(run.create_time)));
        [deployment.name.clone(), is_declared.unwrap_or_default().to_owned(), state, run.unwrap_or_default()]
    };
    match &stack.deployments.iter().map(row).collect::<Vec<_>>()[..] {
        [] => context.terminal.err(&Text::line(PLAIN, format!("Stack `{}` has no deployments.", stack.name))),
        rows => context.terminal.out(&table(["DEPLOYMENT", "DECLARED", "STATE", "LATEST RUN"], rows)),
    }
    Ok(())
}
