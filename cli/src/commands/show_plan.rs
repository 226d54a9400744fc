//! Prints the plans of runs from their logs, for `plan --format` and `runs show --plan`.

use clap::Args;
use futures::TryStreamExt;
use stackwire_client::Client;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{GetRunRequest, ReadStateRequest, Run, StateObject, WatchRunRequest};
use stackwire_view::{RunView, terraform_json};

use crate::context::Context;
use crate::draw::plan::{self, Format, Plan};
use crate::failure::Failure;

#[derive(Args, Clone, Copy)]
pub struct FormatArgs {
    /// How to print the plan [default: text]
    #[arg(long, value_name = "FORMAT")]
    pub format: Option<Format>,
    /// With `--format terraform-json`: leave sensitive values in it
    #[arg(long, requires = "format")]
    pub show_sensitive: bool,
}

impl FormatArgs {
    pub fn check(self, context: &Context) -> Result<(), Failure> {
        if self.format.is_some() && context.options.json {
            Err(Failure::new("`--format` and `--json` ask for different things")
                .hint("`--json` prints events; leave it out to get a plan"))
        } else if self.show_sensitive && self.format != Some(Format::TerraformJson) {
            Err(Failure::new("`--show-sensitive` needs `--format terraform-json`"))
        } else {
            Ok(())
        }
    }
}

/// Prints the latest plan of each run.
pub async fn print(context: &mut Context, runs: Vec<String>, args: FormatArgs) -> Result<(), Failure> {
    let client = context.client().await?;
    let format = args.format.unwrap_or_default();
    let mut plans = Vec::new();
    for run in runs {
        let run = client.get_run(GetRunRequest { run }).await?;
        let plan = latest_plan(&client, &run, args).await?.ok_or_else(|| {
            let hint = if run.phase().is_final() { "says why" } else { "says how far it is" };
            Failure::new(format!("run {} has no plan", run.id)).hint(format!("`stackwire runs show {}` {hint}", run.id))
        })?;
        plans.push((run, plan));
    }
    if format == Format::Markdown {
        context.terminal.out_line(plan::markdown(&plans).trim_end());
        return Ok(());
    }
    for (run, plan) in &plans {
        let prefix = if plans.len() > 1 { format!("[{}] ", run.deployment) } else { String::new() };
        match format {
            Format::TerraformJson => {
                let stored = stored_objects(&client, run, plan, args.show_sensitive).await?;
                context.terminal.out_line(&terraform_json(&plan.round, &plan.status, &stored, args.show_sensitive)?);
            }
            Format::Summary => plan::summary(&prefix, &plan.round, &plan.status, &mut |it| context.terminal.out(it)),
            Format::Text | Format::Markdown => {
                plan::plan(&prefix, &plan.round, &plan.status, &mut |it| context.terminal.out(it))
            }
        }
    }
    Ok(())
}

/// The objects of the state that a plan was made from, if it has only counted any.
async fn stored_objects(
    client: &Client,
    run: &Run,
    plan: &Plan,
    show_sensitive: bool,
) -> Result<Vec<StateObject>, Failure> {
    if plan.status.unchanged_count == 0 {
        return Ok(Vec::new());
    }
    let (stack, deployment, version) = (run.stack.clone(), run.deployment.clone(), plan.status.state_version);
    let request =
        ReadStateRequest { stack, deployment, version, include_values: true, show_sensitive, ..Default::default() };
    let why = "`terraform-json` takes the unchanged objects from the state that the plan was made from";
    Ok(client.read_state(request).await.map_err(|error| Failure::from(error).hint(why))?.objects)
}

/// Nothing if no plan of the run is whole.
async fn latest_plan(client: &Client, run: &Run, args: FormatArgs) -> Result<Option<Plan>, Failure> {
    let shorten_texts = args.format != Some(Format::TerraformJson);
    let request = WatchRunRequest {
        run: run.id.clone(),
        show_sensitive: args.show_sensitive,
        shorten_texts,
        ..Default::default()
    };
    let mut events = client.watch(request);
    let new_view = || {
        if args.format == Some(Format::TerraformJson) { RunView::with_unchanged_objects() } else { RunView::default() }
    };
    let mut view = new_view();
    let mut latest = None;
    let mut seen = 0;
    while seen < run.last_sequence
        && let Some(event) = events.try_next().await?
    {
        view.fold(&event);
        seen = event.sequence;
        if event.status().is_some_and(|status| status.phase() == Phase::Planned) {
            let RunView { round, status, .. } = std::mem::replace(&mut view, new_view());
            latest = Some(Plan { round, status });
        }
    }
    Ok(latest)
}
