//! `stackwire status`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use crate::draw::words::counted;
use clap::Args;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{Deployment, DeploymentStatus, ListStacksRequest, Run, Stack, Targeting, decision};

use super::deployments::declared;
use super::run::DeploymentArgs;
use crate::context::Context;
use crate::draw::{provenance, words};
use crate::failure::{Failure, Outcome};
use crate::terminal::text::{BOLD, PLAIN, Text, YELLOW};

#[derive(Args)]
#[command(after_help = "Examples:\n  stackwire status\n  stackwire status production --json")]
pub struct StatusArgs {
    #[command(flatten)]
    deployments: DeploymentArgs,
}

pub async fn run(context: &mut Context, args: StatusArgs) -> Outcome {
    let name = context.stack().await?;
    let listed = context
        .client()
        .await?
        .list_stacks(ListStacksRequest { stack: name.clone(), with_status: true, ..Default::default() })
        .await?;
    let stack = listed.stacks.into_iter().next().unwrap_or_default();
    let declared = declared(context).await?;
    if declared.is_none() && stack.name.is_empty() {
        return Err(Failure::new(format!("the store has no stack `{name}`"))
            .hint("`stackwire stacks list` shows those that it has"));
    }
    let new = declared.iter().flatten().map(|name| Deployment { name: name.clone(), ..Deployment::default() });
    let mut all: BTreeMap<_, _> = new.chain(stack.deployments).map(|it| (it.name.clone(), it)).collect();
    let wanted = args.deployments.names();
    if let Some(unknown) = wanted.iter().find(|it| !all.contains_key(*it)) {
        let known = all.keys().cloned().collect::<Vec<_>>().join(", ");
        return Err(Failure::new(format!("stack `{name}` has no deployment `{unknown}` that you may read"))
            .hint(format!("it has {known}")));
    }
    all.retain(|name, _| wanted.is_empty() || wanted.contains(name));
    let stack = Stack { name, deployments: all.into_values().collect(), origin: stack.origin };
    if context.options.json {
        context.print_json("Stack", &stack)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut text = Text::new();
    for deployment in &stack.deployments {
        let is_declared = declared.as_ref().is_none_or(|names| names.contains(&deployment.name));
        if !text.is_empty() {
            text.end();
        }
        text.push(BOLD, &deployment.name).plain(if is_declared { "" } else { " (no longer declared)" }).end();
        for (label, needs_attention, line) in facts(&deployment.status.clone().unwrap_or_default()) {
            text.spaces(2).cell(PLAIN, label, 13).push(if needs_attention { YELLOW } else { PLAIN }, line).end();
        }
    }
    context.terminal.out(&text);
    Ok(ExitCode::SUCCESS)
}

/// Each has a label, and says whether it needs attention.
fn facts(status: &DeploymentStatus) -> Vec<(&'static str, bool, String)> {
    let mut facts = Vec::new();
    let commit = |run: &Run| {
        run.revision.as_ref().map(|it| provenance::revision(&it.commit.chars().take(12).collect::<String>(), it))
    };
    match &status.last_apply {
        None => facts.push(("Last apply", false, "none".to_owned())),
        Some(run) => {
            facts.extend(commit(run).map(|commit| ("Commit", false, commit)));
            facts.push(("Last apply", !matches!(run.phase(), Phase::Succeeded | Phase::Applying), describe(run)));
            facts.push(("Approved", false, approval(run)));
            let kinds: std::collections::BTreeSet<_> =
                run.status.iter().flat_map(|it| &it.hazards).map(|it| it.kind().flag_value()).collect();
            facts.extend(kinds.into_iter().map(|kind| ("Despite", true, format!("the hazard {kind}"))));
        }
    }
    facts.extend(status.earlier_failure().map(|run| ("Not mended", true, describe(run))));
    facts.extend(status.failed_attempt.iter().map(|run| ("Failed since", true, describe(run))));
    if let Some(run) =
        status.last_success.as_ref().filter(|it| Some(&it.id) != status.last_apply.as_ref().map(|it| &it.id))
    {
        let commit = commit(run).map(|commit| format!(", commit {commit}")).unwrap_or_default();
        facts.push(("Last success", false, format!("{}{commit}", describe(run))));
    }
    for run in status.unfinished.iter().filter(|run| run.phase() != Phase::Applying) {
        let reasons =
            run.status.iter().flat_map(|status| &status.reasons).map(|it| format!(" {it}")).collect::<String>();
        facts.push((
            if run.phase() == Phase::Planning { "Running" } else { "Waiting" },
            true,
            format!("{}.{reasons}", describe(run)),
        ));
    }
    for address in &status.unresolved_creates {
        facts.push((
            "Unresolved",
            true,
            format!("the create of {address} was interrupted; see `stackwire state resolve`"),
        ));
    }
    for run in status.drift_check.iter().chain(&status.later_drift_check) {
        let count = run.status.as_ref().and_then(|status| status.planned).map_or(0, |totals| totals.drift);
        let part = if is_partial(run) { " in the part that was read" } else { "" };
        let found = match count {
            _ if run.phase() != Phase::Succeeded => format!("not known: the check {}", run.phase().in_words()),
            0 => format!("none{part}"),
            count => format!("{} drifted{part}", counted(count as usize, "object")),
        };
        facts.push((
            "Drift",
            count > 0 || run.phase() != Phase::Succeeded,
            format!("{found}, checked {} ({})", words::time(run.end_time), run.id),
        ));
    }
    facts
}

fn is_partial(run: &Run) -> bool {
    run.targeting.as_ref().is_some_and(Targeting::leaves_something_out)
}

fn describe(run: &Run) -> String {
    let part = if is_partial(run) { "partial " } else { "" };
    let by = if run.started_by.is_empty() { String::new() } else { format!(", started by {}", run.started_by) };
    let time = words::time(run.end_time.or(run.create_time));
    format!(
        "{part}{} {}, {time}{by} ({})",
        words::kind(run),
        if run.phase() == Phase::Applying { "under way".to_owned() } else { run.phase().in_words() },
        run.id
    )
}

fn approval(run: &Run) -> String {
    let mut names: Vec<_> =
        run.decisions.iter().filter(|it| it.kind() == decision::Kind::Approve).map(|it| &*it.by).collect();
    names.dedup();
    match () {
        () if !names.is_empty() => format!("by {}", names.join(", ")),
        () if run.auto_approve && !run.started_by.is_empty() => format!("in advance, by {}", run.started_by),
        () if run.auto_approve => "in advance".to_owned(),
        () if !run.saved_plan.is_empty() => format!("by applying the saved plan of {}", run.saved_plan),
        () if run.status.as_ref().is_some_and(|it| !it.has_changes && it.round == 1) => {
            "not needed: nothing changed".to_owned()
        }
        () => "by the rules of its group".to_owned(),
    }
}
