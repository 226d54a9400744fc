//! `stackwire plan`, `apply` and `destroy`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, ValueEnum};
use stackwire_local::revision;
use stackwire_proto::terraform1::stacks::PlanMode;
use stackwire_proto::v1::run_status::EndReason;
use stackwire_proto::v1::{Event, StartRunsRequest, StartRunsResponse, event, hazard};
use stackwire_web::Source;

use super::deployments::declared;
use super::inputs::Inputs;
use super::plan_file::PlanFile;
use super::show_plan::{self, FormatArgs};
use crate::context::{Context, caller};
use crate::draw::diagnostic::is_error;
use crate::draw::plan::Format;
use crate::draw::table::table;
use crate::draw::{lines, words};
use crate::failure::{CHANGES, Failure, Outcome, exit_code};
use crate::files::{self, Document};
use crate::follow::{self, FollowedRun, NonInteractive};
use crate::signals::{stop_on_request, stop_on_signal};
use crate::terminal::text::{PLAIN, Text};
use crate::ui::Page;

/// How long a stop waits to learn which runs it has to cancel.
const START_GRACE_PERIOD: Duration = Duration::from_millis(500);

#[derive(Args, Default)]
pub struct DeploymentArgs {
    /// Only these deployments [default: all]
    #[arg(value_name = "DEPLOYMENT")]
    pub deployments: Vec<String>,
    /// The same as DEPLOYMENT; can be repeated
    #[arg(short = 'd', long = "deployment", value_name = "NAME")]
    pub flagged: Vec<String>,
}

impl DeploymentArgs {
    pub fn names(&self) -> Vec<String> {
        [&self.deployments[..], &self.flagged].concat()
    }
}

/// What every run takes.
#[derive(Args, Default)]
pub struct RunArgs {
    #[command(flatten)]
    pub deployments: DeploymentArgs,
    /// Work only on this stack, component, module, resource or instance, and on what it needs; can be repeated
    #[arg(long = "target", value_name = "ADDRESS")]
    pub targets: Vec<String>,
    /// Leave this as it is, and delete nothing that it needs; can be repeated
    #[arg(long = "exclude", value_name = "ADDRESS")]
    pub excludes: Vec<String>,
    #[command(flatten)]
    pub inputs: Inputs,
    /// Provider calls at once for each component instance [default: 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub parallelism: Option<u32>,
    /// Wait in line if an apply holds a deployment
    #[arg(long)]
    pub queue: bool,
    /// Say why, for `runs list` and `runs show`
    #[arg(short, long, value_name = "TEXT")]
    pub message: Option<String>,
    /// Record a label with the run; can be repeated
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = parse_label)]
    pub labels: Vec<(String, String)>,
    /// Also show the run on a web page, where it can be approved. The page stays up until Ctrl-C
    #[arg(long)]
    pub ui: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Refresh {
    /// Every object. Only this finds drift
    All,
    /// Those that show a change against the state, and what depends on them
    Changed,
}

pub fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("it needs a name, `=` and a value")?;
    Ok((name.to_owned(), value.to_owned()))
}

#[derive(Args)]
#[command(after_help = "Examples:
  stackwire plan
  stackwire plan production --var-file production.tfvars --out next.plan
  stackwire plan --refresh-only --detailed-exitcode
  stackwire plan production --format terraform-json | conftest test -")]
pub struct PlanArgs {
    #[command(flatten)]
    run: RunArgs,
    /// Plan to destroy everything
    #[arg(long, conflicts_with = "refresh_only")]
    destroy: bool,
    /// Plan only to bring state up to date with the real objects
    #[arg(long)]
    refresh_only: bool,
    /// Replace the objects at this address; can be repeated
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = ["destroy", "refresh_only"])]
    replace: Vec<String>,
    /// Which stored objects to read
    #[arg(long, value_name = "WHICH", default_value = "all", conflicts_with_all = ["destroy", "refresh_only"])]
    refresh: Refresh,
    /// Keep the plan in the store, and write a file that names it for `apply --plan`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Exit with 2 if there are changes
    #[arg(long)]
    detailed_exitcode: bool,
    #[command(flatten)]
    format: FormatArgs,
}

#[derive(Args)]
#[command(after_help = "Examples:
  stackwire apply
  stackwire apply staging --var replicas=3 --auto-approve
  stackwire apply --plan next.plan")]
pub struct ApplyArgs {
    #[command(flatten)]
    run: RunArgs,
    /// Apply the plan that `plan --out` saved, without asking. Only ephemeral variables can be set again
    #[arg(long, value_name = "FILE", conflicts_with_all = ["refresh_only", "targets", "excludes", "replace"])]
    plan: Option<PathBuf>,
    /// Replace the objects at this address; can be repeated
    #[arg(long, value_name = "ADDRESS", conflicts_with = "refresh_only")]
    replace: Vec<String>,
    /// Only bring state up to date with the real objects
    #[arg(long)]
    refresh_only: bool,
    /// Which stored objects to read
    #[arg(long, value_name = "WHICH", default_value = "all", conflicts_with_all = ["plan", "refresh_only"])]
    refresh: Refresh,
    /// Start the runs on a server, print their ids and return
    #[arg(long, conflicts_with = "ui")]
    no_wait: bool,
    #[command(flatten)]
    approval: Approval,
}

#[derive(Args)]
struct Approval {
    /// Do not ask before each round, unless it has a hazard
    #[arg(long)]
    auto_approve: bool,
    /// Ask before each round that changes something, even if a rule or a saved plan would approve it
    #[arg(long, conflicts_with = "auto_approve")]
    require_approval: bool,
    /// Do not stop for this kind of hazard; can be repeated
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    accept: Vec<HazardKind>,
}

#[derive(Clone, Copy, ValueEnum)]
enum HazardKind {
    /// Create again an object whose create was interrupted
    InterruptedCreate = hazard::Kind::InterruptedCreate as isize,
    /// Delete an object that was applied with prevent_destroy, and whose block has gone
    ProtectedObject = hazard::Kind::ProtectedObject as isize,
    /// Withdraw a published value that another deployment was applied with
    UsedOutput = hazard::Kind::UsedOutput as isize,
    /// Build a deployment from nothing while another, no longer declared, holds objects
    RenamedDeployment = hazard::Kind::RenamedDeployment as isize,
    /// Apply a configuration that has not succeeded in the deployments that this one comes after
    Unpromoted = hazard::Kind::Unpromoted as isize,
}

impl Approval {
    fn add_to(&self, request: StartRunsRequest) -> StartRunsRequest {
        let accept = self.accept.iter().map(|kind| *kind as i32).collect();
        StartRunsRequest { auto_approve: self.auto_approve, require_approval: self.require_approval, accept, ..request }
    }
}

#[derive(Args)]
#[command(after_help = "Examples:
  stackwire destroy
  stackwire destroy preview --auto-approve")]
pub struct DestroyArgs {
    #[command(flatten)]
    run: RunArgs,
    /// Destroy every deployment. With several, `--auto-approve` needs this or their names
    #[arg(long, conflicts_with_all = ["deployments", "flagged"])]
    all: bool,
    #[command(flatten)]
    approval: Approval,
}

#[derive(Args)]
#[command(
    after_help = "It writes no state. `stackwire status` shows the result, and `stackwire apply --refresh-only` stores it.

Examples:
  stackwire drift
  stackwire drift production --format markdown"
)]
pub struct DriftArgs {
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    format: FormatArgs,
}

/// Gives the runs only if all went well.
async fn plan_only(
    context: &mut Context,
    request: StartRunsRequest,
    with_page: bool,
    format: FormatArgs,
) -> Result<Option<Vec<FollowedRun>>, Failure> {
    context.prints_plans_later = format.format.is_some_and(|format| format != Format::Text);
    let Some(runs) = execute(context, StartRunsRequest { plan_only: true, ..request }, with_page).await? else {
        return Ok(None);
    };
    if context.prints_plans_later {
        show_plan::print(context, runs.iter().map(|followed| followed.run.id.clone()).collect(), format).await?;
    }
    Ok(Some(runs).filter(|runs| runs.iter().all(FollowedRun::succeeded)))
}

pub async fn drift(context: &mut Context, args: DriftArgs) -> Outcome {
    args.format.check(context)?;
    let request = request(context, &args.run, PlanMode::RefreshOnly).await?;
    let Some(runs) = plan_only(context, request, args.run.ui, args.format).await? else { return Ok(ExitCode::FAILURE) };
    let count: u32 = runs.iter().filter_map(|followed| followed.view.status.planned).map(|totals| totals.drift).sum();
    if !context.options.json {
        let verdict = if count == 0 {
            "No drift.".to_owned()
        } else {
            format!("Drift in {}.", crate::draw::words::counted(count as usize, "object"))
        };
        context.terminal.err(&Text::line(PLAIN, verdict));
    }
    Ok(if count > 0 { CHANGES.into() } else { ExitCode::SUCCESS })
}

/// Adds the choices that only a normal plan has.
fn choosing(mut request: StartRunsRequest, replace: &[String], refresh: Refresh) -> StartRunsRequest {
    request.targeting.get_or_insert_default().replace = replace.to_vec();
    if refresh == Refresh::Changed {
        request.set_refresh(stackwire_proto::v1::start_runs_request::Refresh::Changed);
    }
    request
}

pub async fn plan(context: &mut Context, args: PlanArgs) -> Outcome {
    // Planning can take long, so a place that cannot be written is refused first.
    args.out.as_deref().map(files::check_writable).transpose()?;
    args.format.check(context)?;
    let mode = if args.destroy { PlanMode::Destroy } else { mode(args.refresh_only) };
    let request = request(context, &args.run, mode).await?;
    let stack = request.stack.clone();
    let request = choosing(StartRunsRequest { save_plan: args.out.is_some(), ..request }, &args.replace, args.refresh);
    let Some(runs) = plan_only(context, request, args.run.ui, args.format).await? else { return Ok(ExitCode::FAILURE) };
    if let Some(path) = &args.out {
        let runs = runs.iter().map(|followed| (followed.run.deployment.clone(), followed.run.id.clone())).collect();
        PlanFile { stack, runs, order: args.run.deployments.names() }.write(path)?;
        context.terminal.err(&Text::line(PLAIN, format!("To apply it: stackwire apply --plan {}", path.display())));
    }
    let has_changes =
        |followed: &FollowedRun| followed.view.status.has_changes || !followed.view.status.deferrals.is_empty();
    Ok(if args.detailed_exitcode && runs.iter().any(has_changes) { CHANGES.into() } else { ExitCode::SUCCESS })
}

pub async fn apply(context: &mut Context, args: ApplyArgs) -> Outcome {
    if args.no_wait && context.options.server.is_none() {
        return Err(Failure::new("`--no-wait` needs a server, since a local run ends with its command")
            .hint("name one with `--server`"));
    }
    let request = match &args.plan {
        Some(path) => saved_plans(context, &args.run, path).await?,
        None => choosing(request(context, &args.run, mode(args.refresh_only)).await?, &args.replace, args.refresh),
    };
    if args.no_wait {
        return start_only(context, args.approval.add_to(request)).await;
    }
    Ok(exit_code(execute(context, args.approval.add_to(request), args.run.ui).await?.is_some()))
}

pub async fn destroy(context: &mut Context, args: DestroyArgs) -> Outcome {
    let request = request(context, &args.run, PlanMode::Destroy).await?;
    // `destroy $NAME` with the variable unset must not destroy every deployment.
    if args.approval.auto_approve
        && args.run.deployments.names().is_empty()
        && !args.all
        && let Some(names) = declared(context).await?.filter(|names| names.len() > 1)
    {
        return Err(Failure::new(format!("this would destroy {} without asking", names.join(", ")))
            .hint("name the deployments to destroy, or pass `--all`"));
    }
    Ok(exit_code(execute(context, args.approval.add_to(request), args.run.ui).await?.is_some()))
}

fn mode(refresh_only: bool) -> PlanMode {
    if refresh_only { PlanMode::RefreshOnly } else { PlanMode::Normal }
}

/// A run of the configuration in the working directory.
pub async fn request(context: &mut Context, args: &RunArgs, mode: PlanMode) -> Result<StartRunsRequest, Failure> {
    let bare = bare_request(args)?;
    Ok(StartRunsRequest {
        configuration: Some(context.configuration().await?),
        stack: context.stack().await?,
        origin: context.checkout().await?.origin(),
        revision: revision(&context.directory()?).await,
        deployments: args.deployments.names(),
        targeting: Some(stackwire_proto::v1::Targeting {
            targets: args.targets.clone(),
            excludes: args.excludes.clone(),
            replace: Vec::new(),
        }),
        mode: mode.into(),
        ..bare
    })
}

fn bare_request(args: &RunArgs) -> Result<StartRunsRequest, Failure> {
    Ok(StartRunsRequest {
        inputs: args.inputs.read()?,
        parallelism: args.parallelism.unwrap_or_default(),
        queue: args.queue,
        message: args.message.clone().unwrap_or_default(),
        labels: args.labels.iter().cloned().collect(),
        started_by: caller(),
        traceparent: std::env::var("TRACEPARENT").unwrap_or_default(),
        ..Default::default()
    })
}

async fn saved_plans(context: &mut Context, args: &RunArgs, path: &Path) -> Result<StartRunsRequest, Failure> {
    let PlanFile { stack, mut runs, order } = PlanFile::read(path)?;
    let named = args.deployments.names();
    if let Some(missing) = named.iter().find(|deployment| !runs.contains_key(*deployment)) {
        return Err(Failure::new(format!("`{}` holds no plan for the deployment `{missing}`", path.display())));
    }
    runs.retain(|deployment, _| named.is_empty() || named.contains(deployment));
    // A request without saved plans would plan afresh.
    if runs.is_empty() {
        return Err(Failure::new(format!("`{}` holds no plan", path.display())));
    }
    if let Some(named) = context.selection.stack.replace(stack.clone()).filter(|named| *named != stack) {
        return Err(Failure::new(format!("`{}` holds a plan for the stack `{stack}`, not `{named}`", path.display())));
    }
    let deployments = if named.is_empty() { order } else { named };
    let mut request =
        StartRunsRequest { stack, deployments, saved_plans: runs.into_values().collect(), ..bare_request(args)? };
    // Outside a stack's folder, a server uses the files and the origin that it has kept with the plan.
    if context.options.server.is_none() || context.checkout().await?.is_stack_folder() {
        request.configuration = Some(context.configuration().await?);
        request.origin = context.checkout().await?.origin();
    }
    Ok(request)
}

async fn start_only(context: &mut Context, request: StartRunsRequest) -> Outcome {
    let request = StartRunsRequest { request_id: context.request_id(), ..request };
    context.checkout().await?.before_apply().await?;
    let started = context.client().await?.start_runs(request).await.map_err(Failure::from_start_runs);
    after_apply(context).await?;
    let started = started?;
    if context.options.json {
        context.print_json("StartRunsResponse", &started)?;
    } else {
        context.print_diagnostics(&started.diagnostics);
        for run in &started.runs {
            context.terminal.out_line(&run.id);
            let advice = format!("Started a run of {}. To follow it: stackwire watch {}", run.deployment, run.id);
            context.terminal.err(&Text::line(PLAIN, advice));
        }
    }
    Ok(exit_code(!started.runs.is_empty()))
}

async fn after_apply(context: &mut Context) -> Result<(), Failure> {
    // If this fails, the checkout keeps assuming that the stack holds objects, which is safe.
    if let Err(error) = context.checkout().await?.after_apply().await {
        tracing::warn!(%error, "cannot record whether the stack holds objects");
    }
    Ok(())
}

/// Starts runs and follows them to their ends. Gives them only if all went well; anything else has been reported.
pub async fn execute(
    context: &mut Context,
    request: StartRunsRequest,
    with_page: bool,
) -> Result<Option<Vec<FollowedRun>>, Failure> {
    if request.plan_only {
        return start_and_follow(context, request, with_page).await;
    }
    context.checkout().await?.before_apply().await?;
    let outcome = start_and_follow(context, request, with_page).await;
    after_apply(context).await?;
    outcome
}

async fn start_and_follow(
    context: &mut Context,
    request: StartRunsRequest,
    with_page: bool,
) -> Result<Option<Vec<FollowedRun>>, Failure> {
    let client = context.client().await?;
    let stop = if context.options.server.is_some() { stop_on_request() } else { stop_on_signal() }?;
    let page = if with_page { Some(Page::open(Source::client(client.clone()), stop.clone()).await?) } else { None };
    let approved_rounds = if request.auto_approve { u32::MAX } else { u32::from(!request.saved_plans.is_empty()) };
    let non_interactive = match approved_rounds {
        _ if with_page => NonInteractive::Wait,
        0 | 1 if context.options.server.is_some() => NonInteractive::Wait,
        approved_rounds => NonInteractive::Cancel { approved_rounds },
    };
    let inputs = request.inputs.clone();
    let too_late = async {
        stop.cancelled().await;
        tokio::time::sleep(START_GRACE_PERIOD).await;
    };
    let started = tokio::select! {
        started = client.start_runs(StartRunsRequest { request_id: context.request_id(), ..request }) => started,
        () = too_late => {
            let hint = "`stackwire runs list` shows whether a run has started all the same";
            return Err(Failure::new("stopped while the configuration was being checked").hint(hint));
        }
    };
    let StartRunsResponse { runs, diagnostics, .. } = started.map_err(Failure::from_start_runs)?;
    let refused = diagnostics.iter().any(is_error);
    if context.options.json {
        for diagnostic in diagnostics {
            let event = Event { event: Some(event::Event::Diagnostic(diagnostic)), ..Event::default() };
            context.print_json("Event", &event)?;
        }
    } else {
        context.print_diagnostics(&diagnostics);
    }
    if !runs.is_empty() && !context.options.json {
        let heading = lines::state_heading(&runs, context.checkout().await?.store_address());
        context.terminal.err(&heading);
    }
    if let Some(page) = page
        && !runs.is_empty()
    {
        page.announce(&mut context.terminal, &runs);
        context.page = Some(page);
    }
    let runs = follow::follow_and_approve(context, runs, inputs, stop, non_interactive).await?;
    if runs.len() > 1 && !context.options.json {
        let mut table = Text::new();
        table.end().append(&summary(&runs));
        if context.prints_plans_later { context.terminal.err(&table) } else { context.terminal.out(&table) }
    }
    // A plan that a policy has refused is whole, and is still to be printed with the reasons.
    let is_whole = |it: &FollowedRun| {
        it.succeeded() || (context.prints_plans_later && it.view.status.end_reason() == EndReason::Refused)
    };
    if refused || !runs.iter().all(is_whole) {
        return Ok(None);
    }
    Ok(Some(runs))
}

fn summary(runs: &[FollowedRun]) -> Text {
    let row = |FollowedRun { run, view, .. }: &FollowedRun| {
        [run.deployment.clone(), view.status.phase().in_words(), words::changes(&view.status)]
    };
    table(["DEPLOYMENT", "STATUS", "CHANGES"], &runs.iter().map(row).collect::<Vec<_>>())
}
