//! `stackwire runs`.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use futures::TryStreamExt;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{
    ApproveRunRequest, CancelRunRequest, GetRunRequest, ListRunsRequest, ListRunsResponse, Run, WatchRunRequest,
};
use stackwire_view::RunView;

use crate::context::Context;
use crate::draw::table::table;
use crate::draw::{plan, words};
use crate::failure::{Failure, Outcome};
use crate::terminal::text::{BOLD, PLAIN, Text};

#[derive(Args)]
#[command(after_help = "Examples:
  stackwire runs list --deployment production
  stackwire runs show RUN
  stackwire runs approve RUN --round 1")]
pub struct RunsArgs {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the runs in the store, newest first; `--stack` keeps those of one stack
    List {
        /// Only the runs of this deployment
        #[arg(short, long, value_name = "NAME")]
        deployment: Option<String>,
        /// How many to list at most
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: u32,
    },
    /// Show where a run stands, its latest plan and its diagnostics
    Show { run: String },
    /// Let a run that awaits approval apply its plan
    Approve {
        run: String,
        /// Refuse unless this is the round that waits, as `runs show` named it
        #[arg(long, value_name = "N")]
        round: Option<u32>,
        /// Approve the rounds that follow too
        #[arg(long)]
        all_rounds: bool,
    },
    /// Stop a run. Changes under way end and are recorded
    Cancel { run: String },
}

pub async fn run(context: &mut Context, args: RunsArgs) -> Outcome {
    let client = context.client().await?;
    match args.command {
        Command::List { deployment, limit } => list(context, deployment.unwrap_or_default(), limit).await?,
        Command::Show { run } => show(context, client.get_run(GetRunRequest { run }).await?).await?,
        Command::Approve { run, round, all_rounds } => {
            let request = ApproveRunRequest { run, round: round.unwrap_or_default(), all_rounds };
            confirm(context, "Approved", &client.approve_run(request).await?)?;
        }
        Command::Cancel { run } => {
            let run = client.cancel_run(CancelRunRequest { run }).await?;
            confirm(context, if run.cancel_requested { "Cancelling" } else { "Nothing to cancel in" }, &run)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn confirm(context: &mut Context, done: &str, run: &Run) -> Result<(), Failure> {
    if context.options.json {
        return context.print_json("Run", run);
    }
    context.terminal.err(&Text::line(PLAIN, format!("{done} run {0}. To follow it: stackwire watch {0}", run.id)));
    Ok(())
}

async fn list(context: &mut Context, deployment: String, limit: u32) -> Result<(), Failure> {
    let client = context.client().await?;
    let stack = context.options.stack.clone().unwrap_or_default();
    let mut request = ListRunsRequest { stack, deployment, page_size: limit.min(1_000), page_token: String::new() };
    let mut runs = Vec::new();
    while runs.len() < limit as usize {
        let page = client.list_runs(request.clone()).await?;
        runs.extend(page.runs);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            break;
        }
    }
    runs.truncate(limit as usize);
    if context.options.json {
        return context.print_json("ListRunsResponse", &ListRunsResponse { runs, next_page_token: String::new() });
    }
    if runs.is_empty() {
        context.terminal.err(&Text::line(PLAIN, "There are no runs."));
        return Ok(());
    }
    let row = |run: Run| {
        let kind = words::kind(&run);
        let phase = words::phase(run.phase());
        let changes = run.status.as_ref().map(words::changes).unwrap_or_default();
        [run.id, run.stack, run.deployment, kind, phase, words::time(run.create_time), changes]
    };
    let rows: Vec<_> = runs.into_iter().map(row).collect();
    context.terminal.out(&table(["RUN", "STACK", "DEPLOYMENT", "KIND", "STATUS", "STARTED", "CHANGES"], &rows));
    Ok(())
}

async fn show(context: &mut Context, run: Run) -> Result<(), Failure> {
    if context.options.json {
        return context.print_json("Run", &run);
    }
    let mut events = context.client().await?.watch(WatchRunRequest { run: run.id.clone(), ..Default::default() });
    let mut view = RunView::default();
    let mut latest_plan = Text::new();
    let mut seen = 0;
    while seen < run.last_sequence
        && let Some(event) = events.try_next().await?
    {
        view.fold(&event);
        seen = event.sequence;
        if event.status().is_some_and(|status| status.phase() == Phase::Planned) {
            latest_plan = plan::plan("", &view.round, &view.status);
        }
    }
    let status = run.status.clone().unwrap_or_default();
    let facts = [
        ("Run", run.id.clone()),
        ("Stack", run.stack.clone()),
        ("Deployment", run.deployment.clone()),
        ("Kind", words::kind(&run)),
        ("Started", format!("{} by {}", words::time(run.create_time), run.started_by)),
        ("Ended", words::time(run.end_time)),
        ("Status", format!("{}, round {}", words::phase(run.phase()), status.round)),
        ("Changes", words::changes(&status)),
    ];
    let mut text = Text::new();
    for (name, fact) in facts.iter().filter(|(_, fact)| !fact.is_empty()) {
        text.cell(BOLD, name, 12).plain(fact).end();
    }
    status.reasons.iter().for_each(|reason| _ = text.paragraph(12, reason));
    context.terminal.out(text.end().append(&latest_plan));
    context.print_diagnostics(&view.diagnostics);
    Ok(())
}
