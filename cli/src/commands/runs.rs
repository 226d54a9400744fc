//! `stackwire runs`.

use std::path::Path;
use std::process::ExitCode;

use clap::{Args, Subcommand};
use futures::TryStreamExt;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{
    ApproveRunRequest, CancelRunRequest, GetRunRequest, ListRunsRequest, ListRunsResponse, RejectRunRequest, Retention,
    Run, UpdateRetentionRequest, WatchRunRequest, decision, run,
};
use stackwire_store::DEFAULT_POOL;
use stackwire_view::{RunView, Stage};

use super::inputs::Inputs;
use super::plan_file::PlanFile;
use super::run::parse_label;
use super::show_plan::{self, FormatArgs};
use crate::context::{Context, caller};
use crate::draw::table::table;
use crate::draw::{lines, plan, provenance, words};
use crate::failure::{Failure, Outcome};
use crate::files::Document;
use crate::terminal::text::{BOLD, PLAIN, Text};

/// How much of a commit or a digest a list shows.
const SHORT_DIGEST: usize = 8;

#[derive(Args)]
#[command(after_help = "Examples:
  stackwire runs list --deployment production
  stackwire runs show RUN
  stackwire runs show next.plan
  stackwire runs show RUN --plan --format markdown
  stackwire runs approve RUN --round 1
  stackwire runs retention --applies 1000")]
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
        /// Only those in this phase, such as awaiting-approval or failed; can be repeated
        #[arg(long = "phase", value_name = "PHASE", value_parser = parse_phase)]
        phases: Vec<Phase>,
        /// Only those of this kind: plan, apply, destroy or refresh
        #[arg(long, value_name = "KIND", value_parser = parse_kind)]
        kind: Option<run::Kind>,
        /// Only those with this label; can be repeated
        #[arg(long = "label", value_name = "NAME=VALUE", value_parser = parse_label)]
        labels: Vec<(String, String)>,
        /// Only those whose commit starts so
        #[arg(long, value_name = "COMMIT")]
        commit: Option<String>,
        /// How many to list at most
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: u32,
    },
    /// Show where a run stands, its latest plan and its diagnostics
    Show {
        /// A run's id, or a file that `plan --out` wrote
        run: String,
        /// Print only its latest plan
        #[arg(long)]
        plan: bool,
        #[command(flatten)]
        format: FormatArgs,
    },
    /// Let a run that awaits approval apply its plan
    Approve {
        run: String,
        /// Refuse unless this is the round that waits, as `runs show` named it
        #[arg(long, value_name = "N")]
        round: Option<u32>,
        /// Approve the rounds that follow too
        #[arg(long)]
        all_rounds: bool,
        // Only for ephemeral variables, once the server that was given them has stopped.
        #[command(flatten)]
        inputs: Inputs,
    },
    /// Refuse the plan of a round that awaits approval. It never stops an apply
    Reject {
        run: String,
        /// The round whose plan is refused
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        round: u32,
        /// Say why, for the run's log
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Stop a run. Providers are asked to interrupt the calls in flight, and what they return is recorded
    Cancel {
        run: String,
        /// Let those calls finish, and the other half of each replacement that has begun
        #[arg(long)]
        graceful: bool,
    },
    /// Show or set how much the store keeps of each deployment
    Retention(RetentionArgs),
}

#[derive(Args)]
struct RetentionArgs {
    /// How many applies, destroys and refreshes
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    applies: Option<u32>,
    /// How many saved plans that can still be applied
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    saved_plans: Option<u32>,
    /// How many other runs that only planned
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    plans: Option<u32>,
    /// How many MiB of logs and plans, for each of those three kinds
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    mebibytes: Option<u32>,
    /// How many versions of state; at least 2 are kept
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    state_versions: Option<u32>,
}

fn constant(text: &str) -> String {
    text.to_uppercase().replace(['-', ' '], "_")
}

fn parse_phase(text: &str) -> Result<Phase, &'static str> {
    Phase::from_str_name(&constant(text)).ok_or(
        "expected queued, planning, planned, awaiting-approval, applying, succeeded, failed, cancelled or interrupted",
    )
}

fn parse_kind(text: &str) -> Result<run::Kind, &'static str> {
    run::Kind::from_str_name(&constant(text)).ok_or("expected plan, apply, destroy or refresh")
}

pub async fn run(context: &mut Context, args: RunsArgs) -> Outcome {
    let client = context.client().await?;
    match args.command {
        Command::List { deployment, phases, kind, labels, commit, limit } => {
            let request = ListRunsRequest {
                stack: context.options.stack.clone().unwrap_or_default(),
                deployment: deployment.unwrap_or_default(),
                phases: phases.into_iter().map(Into::into).collect(),
                kind: kind.unwrap_or_default().into(),
                labels: labels.into_iter().collect(),
                commit: commit.unwrap_or_default(),
                page_size: limit,
                page_token: String::new(),
            };
            list(context, request).await?;
        }
        Command::Show { run, plan, format } => {
            format.check(context)?;
            let is_file = Path::new(&run).is_file() || !run.starts_with("run-") && run.contains(['.', '/']);
            let ids = if is_file { PlanFile::read(run.as_ref())?.runs.into_values().collect() } else { vec![run] };
            if plan && context.options.json {
                return Err(Failure::new("`--plan` has no `--json`").hint("use `--format terraform-json`"));
            }
            if plan || format.format.is_some() {
                show_plan::print(context, ids, format).await?;
                return Ok(ExitCode::SUCCESS);
            }
            for run in ids {
                show(context, client.get_run(GetRunRequest { run }).await?).await?;
            }
        }
        Command::Retention(args) => retention(context, args).await?,
        Command::Approve { run, round, all_rounds, inputs } => {
            let request = ApproveRunRequest {
                run,
                round: round.unwrap_or_default(),
                all_rounds,
                inputs: inputs.read()?,
                request_id: context.request_id(),
                approved_by: caller(),
            };
            let run = client.approve_run(request).await?;
            let done = match run.decisions.last().map_or(0, |it| it.approvals_missing) {
                _ if round.is_some_and(|round| run.status.as_ref().is_some_and(|it| it.round > round)) => {
                    "That round was approved before. A later one has begun in".to_owned()
                }
                0 => "Approved".to_owned(),
                missing => format!("Your approval counts. {missing} more must approve"),
            };
            confirm(context, &done, &run)?;
        }
        Command::Reject { run, round, reason } => {
            let reason = reason.unwrap_or_default();
            let request =
                RejectRunRequest { run, round, reason, request_id: context.request_id(), rejected_by: caller() };
            confirm(context, "Rejected", &client.reject_run(request).await?)?;
        }
        Command::Cancel { run, graceful } => {
            let request = CancelRunRequest { run, request_id: context.request_id(), cancelled_by: caller(), graceful };
            let run = client.cancel_run(request).await?;
            let words = match run.phase().is_final() {
                true => "Nothing to cancel in",
                false if graceful => "Starting no new change in",
                false => "Cancelling",
            };
            confirm(context, words, &run)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn retention(context: &mut Context, args: RetentionArgs) -> Result<(), Failure> {
    let bound = |given: Option<u32>| given.map_or(0, u64::from);
    let retention = Some(Retention {
        applies: bound(args.applies),
        saved_plans: bound(args.saved_plans),
        plans: bound(args.plans),
        bytes: bound(args.mebibytes) << 20,
        state_versions: bound(args.state_versions),
    });
    let kept =
        context.client().await?.update_retention(UpdateRetentionRequest { retention, ..Default::default() }).await?;
    if context.options.json {
        return context.print_json("Retention", &kept);
    }
    let bounds = [kept.applies, kept.saved_plans, kept.plans, kept.bytes >> 20, kept.state_versions];
    let headings = ["APPLIES", "SAVED PLANS", "PLANS", "MEBIBYTES", "STATE VERSIONS"];
    context.terminal.out(&table(headings, &[bounds.map(|bound| bound.to_string())]));
    Ok(())
}

fn confirm(context: &mut Context, done: &str, run: &Run) -> Result<(), Failure> {
    if context.options.json {
        return context.print_json("Run", run);
    }
    context.terminal.err(&Text::line(PLAIN, format!("{done} run {0}. To follow it: stackwire watch {0}", run.id)));
    Ok(())
}

async fn list(context: &mut Context, mut request: ListRunsRequest) -> Result<(), Failure> {
    let client = context.client().await?;
    let limit = request.page_size;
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
        return context.print_json("ListRunsResponse", &ListRunsResponse { runs, ..Default::default() });
    }
    if runs.is_empty() {
        context.terminal.err(&Text::line(PLAIN, "There are no runs."));
        return Ok(());
    }
    let row = |run: Run| {
        let kind = words::kind(&run);
        let phase = run.phase().in_words();
        let changes = run.status.as_ref().map(words::changes).unwrap_or_default();
        let short = |digest: &str| digest.chars().take(SHORT_DIGEST).collect::<String>();
        let revision = run.revision.as_ref().map(|it| provenance::revision(&short(&it.commit), it)).unwrap_or_default();
        let (state, configuration) = (provenance::state_versions(&run), short(&run.configuration_digest));
        let note =
            [run.message.lines().next().unwrap_or_default(), &provenance::labels(&run)].join(" ").trim().to_owned();
        let started = words::time(run.create_time);
        [run.id, run.stack, run.deployment, kind, phase, started, changes, state, configuration, revision, note]
    };
    let rows: Vec<_> = runs.into_iter().map(row).collect();
    let headings =
        ["RUN", "STACK", "DEPLOYMENT", "KIND", "STATUS", "STARTED", "CHANGES", "STATE", "CONFIG", "COMMIT", "MESSAGE"];
    context.terminal.out(&table(headings, &rows));
    Ok(())
}

async fn show(context: &mut Context, run: Run) -> Result<(), Failure> {
    if context.options.json {
        return context.print_json("Run", &run);
    }
    let request = WatchRunRequest { run: run.id.clone(), shorten_texts: true, ..Default::default() };
    let mut events = context.client().await?.watch(request);
    let mut view = RunView::default();
    let mut latest_plan = Text::new();
    let mut seen = 0;
    while seen < run.last_sequence
        && let Some(event) = events.try_next().await?
    {
        view.fold(&event);
        seen = event.sequence;
        if event.status().is_some_and(|status| status.phase() == Phase::Planned) {
            latest_plan = Text::new();
            plan::plan("", &view.round, &view.status, &mut |text| _ = latest_plan.append(text));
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
        ("Pool", if run.pool == DEFAULT_POOL && run.worker.is_empty() { String::new() } else { run.pool.clone() }),
        ("Worker", run.worker.clone()),
        ("Message", run.message.clone()),
        ("Labels", provenance::labels(&run)),
        ("Commit", run.revision.as_ref().map(|it| provenance::revision(&it.commit, it)).unwrap_or_default()),
        ("Config", run.configuration_digest.clone()),
        ("State", provenance::state_versions(&run)),
        ("Status", format!("{}, round {}", run.phase().in_words(), status.round)),
        ("Changes", words::changes(&status)),
    ];
    let mut text = Text::new();
    for (name, fact) in facts.iter().filter(|(_, fact)| !fact.is_empty()) {
        text.cell(BOLD, name, 12).plain(fact).end();
    }
    status.reasons.iter().for_each(|reason| _ = text.paragraph(12, reason));
    for decision in &run.decisions {
        let what = match decision.kind() {
            decision::Kind::Approve => "Approved",
            decision::Kind::Reject => "Rejected",
            decision::Kind::Cancel | decision::Kind::Unspecified => "Cancelled",
        };
        let fact = format!("{} by {}, in round {}", words::time(decision.time), decision.by, decision.round);
        text.cell(BOLD, what, 12).plain(fact).end();
    }
    if view.round.stage == Stage::Apply {
        text.append(&lines::unfinished(&view.round));
    }
    context.terminal.out(text.end().append(&latest_plan));
    context.print_diagnostics(&view.diagnostics);
    Ok(())
}
