//! The `state` commands that change it.
//!
//! Invariant: an edit is made only to the version of the state for which it was shown.

use std::process::ExitCode;

use clap::Args;
use stackwire_client as client;
use stackwire_proto::terraform1::stacks::PlanMode;
use stackwire_proto::v1::edit_state_request::Edit;
use stackwire_proto::v1::state_change::Action;
use stackwire_proto::v1::{Adoption, EditStateRequest, EditStateResponse, StartRunsRequest, StateChange, StateTarget};

use super::Target;
use crate::commands::deployments::declared;
use crate::commands::inputs::Inputs;
use crate::commands::run::{self, RunArgs};
use crate::context::Context;
use crate::draw::words::counted;
use crate::failure::{Failure, Outcome, exit_code};
use crate::terminal::prompt;
use crate::terminal::text::{CYAN, GREEN, PLAIN, RED, Text, YELLOW};
use stackwire_proto::v1::edit_state_request::Move;

#[derive(Args, Clone, Copy)]
pub struct ConfirmArgs {
    /// Only show what would change
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask
    #[arg(long)]
    auto_approve: bool,
}

impl ConfirmArgs {
    /// For a change that loses no object, so that a script may make it without `--auto-approve`.
    pub async fn ask_if_interactive(self, context: &mut Context, question: &str) -> Result<(), Failure> {
        if prompt::can_ask() { self.ask(context, question).await } else { Ok(()) }
    }

    pub async fn ask(self, context: &mut Context, question: &str) -> Result<(), Failure> {
        if self.auto_approve {
            return Ok(());
        }
        if !prompt::can_ask() {
            return Err(
                Failure::new("this needs approval, and there is no terminal to ask on").hint("pass `--auto-approve`")
            );
        }
        prompt::ask(&mut context.terminal, question).await;
        if prompt::answer().await { Ok(()) } else { Err(Failure::new("not approved, so nothing was changed")) }
    }
}

pub async fn edit(context: &mut Context, target: Target, edit: Edit, confirm: ConfirmArgs) -> Outcome {
    let client = context.client().await?;
    let call = async |target| {
        client
            .edit_state(EditStateRequest { target: Some(target), edit: Some(edit.clone()), ..Default::default() })
            .await
    };
    show_then_do(context, target, confirm, call).await
}

/// A move can start a deployment's state, so only the files can tell that its name is misspelt.
pub async fn move_entries(context: &mut Context, target: Target, moved: Move, confirm: ConfirmArgs) -> Outcome {
    let name = &moved.to_deployment;
    if !name.is_empty() && ["", &target.stack].contains(&&*moved.to_stack) {
        let stored = context.checkout().await?.listed().await?.unwrap_or_default().deployments;
        if declared(context).await?.is_some_and(|all| !all.contains(name)) && stored.iter().all(|it| it.name != *name) {
            return Err(
                Failure::new(format!("stack `{}` has no deployment `{name}`", target.stack)).hint("declare it first")
            );
        }
    }
    edit(context, target, Edit::Move(moved), confirm).await
}

/// Only the provider can read the object, so this takes a run, which changes nothing real.
pub async fn adopt(
    context: &mut Context,
    target: Target,
    address: String,
    id: String,
    inputs: Inputs,
    confirm: ConfirmArgs,
) -> Outcome {
    let deployments = Some(target.deployment).filter(|name| !name.is_empty()).into_iter().collect();
    let deployments = run::DeploymentArgs { deployments, flagged: Vec::new() };
    let request =
        run::request(context, &RunArgs { deployments, inputs, ..RunArgs::default() }, PlanMode::RefreshOnly).await?;
    let ConfirmArgs { dry_run: plan_only, auto_approve } = confirm;
    let request = StartRunsRequest { adoptions: vec![Adoption { address, id }], plan_only, auto_approve, ..request };
    Ok(exit_code(run::execute(context, request, false).await?.is_some()))
}

pub async fn show_then_do(
    context: &mut Context,
    target: Target,
    confirm: ConfirmArgs,
    call: impl AsyncFn(StateTarget) -> Result<EditStateResponse, client::Error>,
) -> Outcome {
    let target = StateTarget { dry_run: true, ..context.state_target(target.deployment).await? };
    let mut response = call(target.clone()).await?;
    let shown = changes(&response.changes);
    if context.options.json {
        context.terminal.err(&shown)
    } else {
        context.terminal.out(&shown)
    }

    let verdict = if response.changes.is_empty() {
        "There is nothing to change.".to_owned()
    } else if confirm.dry_run {
        "Nothing was changed.".to_owned()
    } else {
        let changes = counted(response.changes.len(), "change");
        confirm.ask(context, &format!("Make {changes} to the state? No real object is touched.")).await?;
        let before = response.previous_version;
        response = call(StateTarget { dry_run: false, expected_version: Some(before), ..target }).await?;
        let kept = if before > 0 { format!(" Version {before} is kept.") } else { String::new() };
        format!("The state is now at version {}.{kept}", response.version)
    };
    context.terminal.err(&Text::line(PLAIN, verdict));
    if context.options.json {
        context.print_json("EditStateResponse", &response)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn changes(changes: &[StateChange]) -> Text {
    let mut text = Text::new();
    for change in changes {
        let (style, verb) = match change.action() {
            Action::Add => (GREEN, "add"),
            Action::Remove => (RED, "forget"),
            Action::Move => (CYAN, "move"),
            Action::Replace | Action::Unspecified => (YELLOW, "replace"),
        };
        text.cell(style, verb, 8).plain(&change.subject);
        if !change.destination.is_empty() {
            text.push(style, " -> ").plain(&change.destination);
        }
        text.end();
    }
    text
}
