//! `stackwire stacks`.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use stackwire_proto::v1::{ListStacksRequest, RebindStackRequest, RebindStackResponse, Stack};

use super::state::ConfirmArgs;
use crate::context::{Context, require_stack};
use crate::draw::table::table;
use crate::failure::{Failure, Outcome};
use crate::terminal::text::{PLAIN, Text};

#[derive(Args)]
#[command(after_help = "Examples:
  stackwire stacks list
  stackwire --stack billing stacks rebind")]
pub struct StacksArgs {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the stacks in the store, with their origins
    List,
    /// Make this folder the stack's origin, and this store the folder's, after either has moved
    Rebind {
        #[command(flatten)]
        confirm: ConfirmArgs,
    },
}

pub async fn run(context: &mut Context, args: StacksArgs) -> Outcome {
    match args.command {
        Command::List => list(context).await?,
        Command::Rebind { confirm } => rebind(context, confirm).await?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn list(context: &mut Context) -> Result<(), Failure> {
    let stack = context.options.stack.clone().unwrap_or_default();
    let client = context.client().await?;
    let response = client.list_stacks(ListStacksRequest { stack, ..Default::default() }).await?;
    if context.options.json {
        return context.print_json("ListStacksResponse", &response);
    }
    let row = |Stack { name, deployments, origin }: Stack| {
        let deployments: Vec<_> = deployments.into_iter().map(|deployment| deployment.name).collect();
        [name, deployments.join(", "), origin.map(|origin| origin.to_string()).unwrap_or_default()]
    };
    match &response.stacks.into_iter().map(row).collect::<Vec<_>>()[..] {
        [] => context.terminal.err(&Text::line(PLAIN, format!("The store {} has no stacks.", client.address()))),
        rows => context.terminal.out(&table(["STACK", "DEPLOYMENTS", "ORIGIN"], rows)),
    }
    Ok(())
}

async fn rebind(context: &mut Context, confirm: ConfirmArgs) -> Result<(), Failure> {
    require_stack(&context.directory()?)?;
    context.selection.rebinds = true;
    let checkout = context.checkout().await?;
    let stack = checkout.stack().to_owned();
    let origin = checkout.origin();
    let store = checkout.store_address().to_owned();
    let listed = checkout.listed().await?;
    let to = origin.as_ref().map_or("this folder".to_owned(), ToString::to_string);
    let mut change = match (&listed, checkout.other_store()) {
        (Some(Stack { origin: Some(bound), .. }), _) => {
            format!("stack `{stack}` in {store}, with all its objects, from {bound} to {to}")
        }
        (Some(_), _) => format!("stack `{stack}` in {store}, with all its objects, to {to}"),
        (None, Some(_)) => format!("this folder to {store}, where stack `{stack}` has no state"),
        (None, None) => {
            return Err(Failure::new(format!("{store} has no state of a stack `{stack}`"))
                .hint("`stackwire stacks list` lists its stacks, and `--stack` names one"));
        }
    };
    if let Some(other) = checkout.other_store() {
        change += &format!(", and no longer to the state that it had in {other}");
    }
    let origin = listed.as_ref().and(origin);
    let mut response = RebindStackResponse { previous_origin: listed.and_then(|it| it.origin), origin: origin.clone() };
    if confirm.dry_run {
        context.terminal.err(&Text::line(PLAIN, format!("This would rebind {change}. Nothing was changed.")));
    } else {
        confirm.ask_if_interactive(context, &format!("Rebind {change}?")).await?;
        if origin.is_some() {
            response = context
                .client()
                .await?
                .rebind_stack(RebindStackRequest { stack, origin, ..Default::default() })
                .await?;
        }
        context.checkout().await?.after_rebind().await?;
        context.terminal.err(&Text::line(PLAIN, format!("Rebound {change}.")));
    }
    if context.options.json {
        context.print_json("RebindStackResponse", &response)?;
    }
    Ok(())
}
