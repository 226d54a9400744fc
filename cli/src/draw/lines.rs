//! The lines that report the progress of a run. Each stays on the screen or in the log.

use std::time::Duration;

use stackwire_proto::data::Data;
use stackwire_proto::terraform1::stacks::PlanMode;
use stackwire_proto::terraform1::stacks::step::Kind as Step;
use stackwire_proto::v1::Run;
use stackwire_proto::v1::run_status::Phase;
use stackwire_view::diff::{Diff, entry_lines};
use stackwire_view::{
    Action, Component, ComponentStatus, Expansion, Object, OutcomeKind, Round, RunView, Stage, Update, Verb,
    WaitReason, natural_order,
};

use super::diff::{self, Marks};
use super::plan;
use super::words::{self, counted, duration};
use crate::terminal::text::{BOLD, DIM, GREEN, PLAIN, RED, Text, YELLOW};

const MAX_UNFINISHED: usize = 20;

/// The line for one update, if it is worth one. A live display shows what is under way, so with `live` only what
/// has ended gets a line.
pub fn progress(prefix: &str, view: &RunView, update: Update<'_>, live: bool) -> Option<Text> {
    let round = &view.round;
    let (subject, (style, message)) = match update {
        Update::Phase | Update::Diagnostic => return None,
        Update::Expanded(address) => {
            (address.to_owned(), (DIM, expansion(address, &round.expansions.get(address)?.1)?))
        }
        Update::Component(id) if live && round[id].is_working() => return None,
        Update::Component(id) => (round[id].address.clone(), component(&round[id], round.stage)?),
        Update::Began(id) => {
            let verb =
                round[id].running().map(|operation| operation.verb).filter(|&verb| !live && is_reported(verb))?;
            (round[id].label(), (PLAIN, verb.words().0.to_owned()))
        }
        Update::Ended(id) => (round[id].label(), ended(&round[id])?),
        Update::Outcome(id) => (round[id].label(), without_call(&round[id])?),
        Update::Continues(id)
            if live && !matches!(round[id].wait_reason.as_deref(), Some(WaitReason::Retry { .. })) =>
        {
            return None;
        }
        Update::Continues(id) => (round[id].label(), (YELLOW, continues(&round[id], view.elapsed)?)),
        Update::Output { object, from, line } => {
            let from = if from.is_empty() { String::new() } else { format!(" ({from})") };
            let subject = format!("{prefix}{}{from}: ", round[object].label());
            let mut text = Text::new();
            for line in line.lines() {
                text.push(DIM, &subject).plain(line).end();
            }
            return Some(text);
        }
    };
    let mut text = Text::new();
    text.plain(prefix).plain(subject).plain(": ").push(style, message).end();
    Some(text)
}

fn is_reported(verb: Verb) -> bool {
    !matches!(verb, Verb::Refresh | Verb::Plan | Verb::Wait)
}

fn expansion(address: &str, expansion: &Expansion) -> Option<String> {
    match expansion {
        Expansion::Unknown(_) => Some("its instances are not known yet".to_owned()),
        Expansion::Instances(instances) if instances.is_empty() || instances == &[address] => None,
        Expansion::Instances(instances) => Some(counted(instances.len(), "instance")),
    }
}

/// Shown only once the plan is made, because Terraform first reports an unknown `for_each` as empty.
pub fn empty_expansions(prefix: &str, round: &Round) -> Text {
    let mut text = Text::new();
    for (address, _) in round.expansions.iter().filter(|(_, (_, each))| *each == Expansion::Instances(Vec::new())) {
        text.plain(prefix).plain(address).plain(": ").push(DIM, "no instances").end();
    }
    text
}

fn component(component: &Component, stage: Stage) -> Option<(anstyle::Style, String)> {
    let took = component.ended.zip(component.began).map(|(ended, began)| ended.saturating_sub(began));
    let took = took.map(|took| format!(" in {}", duration(took))).unwrap_or_default();
    let with = |totals: Option<String>| totals.map(|totals| format!(", {totals}")).unwrap_or_default();
    let planned = component.planned.as_ref();
    let applied = component.applied.as_ref();
    Some(match component.status() {
        ComponentStatus::Pending | ComponentStatus::Cancelled | ComponentStatus::Unknown | ComponentStatus::LeftOut => {
            return None;
        }
        ComponentStatus::Skipped => (YELLOW, component.outcome.as_ref()?.words()),
        ComponentStatus::Planning => (PLAIN, "planning".to_owned()),
        ComponentStatus::Planned => (PLAIN, format!("planned{took}{}", with(planned.map(words::planned)))),
        ComponentStatus::Deferred if stage == Stage::Plan => {
            (YELLOW, format!("incomplete{}", with(planned.map(words::planned))))
        }
        ComponentStatus::Applying | ComponentStatus::Applied | ComponentStatus::Deferred if is_idle(component) => {
            return None;
        }
        ComponentStatus::Deferred => (YELLOW, format!("applied in part{took}{}", with(applied.map(words::applied)))),
        ComponentStatus::Applying => (PLAIN, "applying".to_owned()),
        ComponentStatus::Applied => (GREEN.bold(), format!("applied{took}{}", with(applied.map(words::applied)))),
        ComponentStatus::Failed => (RED.bold(), "FAILED".to_owned()),
    })
}

/// Whether its apply only stores what the plan refreshed.
fn is_idle(component: &Component) -> bool {
    component.steps == 0 && component.planned.is_none_or(|totals| totals.defer > 0 || totals == Default::default())
}

fn ended(object: &Object) -> Option<(anstyle::Style, String)> {
    let operation = object.operations.last()?;
    let (doing, done) = operation.verb.words();
    let took = duration(operation.ended?.saturating_sub(operation.began));
    if operation.failed {
        return Some((RED.bold(), format!("FAILED while {doing}, after {took}")));
    }
    if is_reported(operation.verb) { Some((GREEN, format!("{done} in {took}"))) } else { None }
}

/// An outcome that the end of no provider call has shown.
fn without_call(object: &Object) -> Option<(anstyle::Style, String)> {
    let outcome = object.outcome.as_ref()?;
    let message = match outcome.kind {
        OutcomeKind::Failed if !object.operations.iter().any(|it| it.failed) => {
            return Some((RED.bold(), "FAILED".to_owned()));
        }
        OutcomeKind::Applied if outcome.done.contains(&Step::Forget) => "forgotten",
        OutcomeKind::Applied if object.action != Some(Action::Keep) => return None,
        OutcomeKind::Applied if object.is_imported() => "imported",
        OutcomeKind::Applied if object.is_moved() => "moved",
        _ => return None,
    };
    Some((GREEN, message.to_owned()))
}

fn continues(object: &Object, now: Duration) -> Option<String> {
    let operation = object.running()?;
    let so_far = duration(now.saturating_sub(operation.began));
    Some(
        object
            .wait_reason
            .as_deref()
            .map_or_else(|| format!("still {}, {so_far}", operation.verb.words().0), words::wait_reason),
    )
}

/// Names the stack, the deployments and the store of runs that were started together.
pub fn state_heading(runs: &[Run], store: &str) -> Text {
    let stack = runs.first().map_or("", |run| &run.stack);
    let names: Vec<_> = runs.iter().map(|run| run.deployment.as_str()).collect();
    let noun = if names.len() == 1 { "deployment" } else { "deployments" };
    let mut text = Text::new();
    text.plain("Stack ").push(BOLD, stack).plain(format!(", {noun} ")).push(BOLD, names.join(", "));
    text.plain("; store ").push(BOLD, store).end();
    text
}

/// Says that a run has entered a phase that is not final.
pub fn phase(prefix: &str, run: &Run, view: &RunView) -> Text {
    let round = view.status.round;
    let goal = match run.mode() {
        PlanMode::Destroy => " to destroy",
        PlanMode::RefreshOnly => " to refresh",
        PlanMode::Normal => "",
    };
    let deployment = if run.deployment.is_empty() { String::new() } else { format!(" {}", run.deployment) };
    let id = if run.id.is_empty() { String::new() } else { format!(" (run {})", run.id) };
    let heading = match view.status.phase() {
        Phase::Queued if round > 0 => "Waiting to apply".to_owned(),
        Phase::Queued => format!("Queued{deployment}{id}"),
        Phase::Planning if round > 1 => format!("Round {round}: planning again"),
        Phase::Planning => format!("Planning{goal}{deployment}{id}"),
        Phase::AwaitingApproval => "Waiting for approval".to_owned(),
        Phase::Applying if round > 1 => format!("Round {round}: applying"),
        Phase::Applying => "Applying".to_owned(),
        _ => return Text::new(),
    };
    // A long plan has scrolled its hazards away by the time that someone is asked.
    let is_asked = view.status.phase() == Phase::AwaitingApproval;
    let mut text = if is_asked { plan::hazards(prefix, &view.status) } else { Text::new() };
    text.push(BOLD, format!("{prefix}{heading}")).end();
    reasons(&mut text, view);
    text
}

/// Says how a run ended, and what it left undone.
pub fn ending(prefix: &str, run: &Run, view: &RunView) -> Text {
    let mut text = Text::new();
    let began_to_apply = view.round.stage == Stage::Apply || !view.earlier_rounds.is_empty();
    let took = duration(view.elapsed);
    let (style, verdict) = match view.status.phase() {
        Phase::Succeeded if !began_to_apply => (PLAIN, None),
        Phase::Succeeded if run.mode() == PlanMode::Destroy => (GREEN, Some("Destroy complete")),
        Phase::Succeeded => (GREEN, Some("Apply complete")),
        Phase::Cancelled => (YELLOW, Some("Cancelled")),
        Phase::Interrupted => (RED, Some("Interrupted")),
        _ => (RED, Some("Failed")),
    };
    if let Some(verdict) = verdict {
        let rounds = if view.status.round > 1 { format!(" and {} rounds", view.status.round) } else { String::new() };
        let is_incomplete = view.status.phase() != Phase::Succeeded;
        let done = match view.status.applied.unwrap_or_default() {
            _ if !began_to_apply => "nothing was changed".to_owned(),
            // A change that failed may still have touched its object.
            totals if is_incomplete && totals == Default::default() => "no changes completed".to_owned(),
            totals => words::applied(&totals),
        };
        text.push(style.bold(), format!("{prefix}{verdict}")).plain(format!(" after {took}{rounds}: {done}.")).end();
    }
    reasons(&mut text, view);
    if view.round.stage == Stage::Apply && view.status.phase() != Phase::Succeeded {
        text.append(&unfinished(&view.round));
    }
    text
}

/// What an apply has not done as planned, the worst first.
pub fn unfinished(round: &Round) -> Text {
    let mut lines = Vec::new();
    for component in round.sorted_components() {
        if let Some(outcome) = component.outcome.as_ref().filter(|it| it.is_bad() && component.began.is_none()) {
            lines.push((
                true,
                format!("{}: {}, with {}", component.address, outcome.words(), counted(component.steps, "change")),
            ));
            continue;
        }
        let mut objects: Vec<_> = component.objects.iter().map(|&id| &round[id]).collect();
        objects.sort_by(|one, other| natural_order(&one.address, &other.address));
        for (object, outcome) in objects.into_iter().filter_map(|it| Some((it, it.outcome.as_ref()?))) {
            let leftovers = object.leftovers();
            let is_harmless =
                matches!(outcome.kind, OutcomeKind::Skipped | OutcomeKind::Cancelled) && leftovers.is_empty();
            if outcome.is_bad() {
                lines.push((
                    is_harmless,
                    format!("{}: {}", object.label(), [vec![outcome.words()], leftovers].concat().join("; ")),
                ));
            }
        }
    }
    lines.sort_by_key(|(is_harmless, _)| *is_harmless);
    let mut text = Text::new();
    lines.iter().take(MAX_UNFINISHED).for_each(|(_, line)| _ = text.spaces(2).plain(line).end());
    if lines.len() > MAX_UNFINISHED {
        text.plain(format!(
            "  and {} more: `stackwire watch RUN --json` has every outcome",
            lines.len() - MAX_UNFINISHED
        ))
        .end();
    }
    text
}

fn reasons(text: &mut Text, view: &RunView) {
    for reason in &view.status.reasons {
        text.paragraph(2, reason);
    }
}

/// The stack's outputs as the last round leaves them.
pub fn final_outputs(prefix: &str, view: &RunView) -> Text {
    let kept = view.round.output_changes.iter().filter(|(_, change)| change.action != Action::Destroy);
    let values = kept.map(|(name, change)| (name, view.round.outputs.get(name).unwrap_or(&change.new)));
    let body = outputs(values.filter(|(_, data)| !data.is_null()), 2);
    let mut text = Text::new();
    if !body.is_empty() && !view.status.plan_only {
        text.end().push(BOLD, format!("{prefix}Outputs:")).end().append(&body);
    }
    text
}

pub fn outputs<'a>(outputs: impl Iterator<Item = (&'a String, &'a Data)>, indent: usize) -> Text {
    let entries: Vec<_> = outputs.map(|(name, data)| (name.clone(), Diff::whole(data))).collect();
    let mut text = Text::new();
    diff::draw(&mut text, &entry_lines(&entries), indent, Marks::None);
    text
}
