//! What heads every panel of a run, and the overview.

use serde_json::{Value as Json, json};
use stackwire_proto::v1::{PolicyResult, Run, decision};
use stackwire_view::diff::{Diff, entry_lines};
use stackwire_view::{Action, Object, Round, Stage};

use super::selection::{Filter, State};
use super::{Window, diagnostics, graph, millis, objects, plan, since_epoch, sum, totals};
use crate::log::RoundSnapshot;

/// The length of each list in the heading and on the overview.
const LISTED: usize = 6;

pub fn summary(snapshot: &RoundSnapshot<'_>) -> Json {
    let RoundSnapshot { view, round, layout, .. } = snapshot;
    let rounds = view.earlier_rounds.iter().chain([&view.round]).filter(|round| round.number > 0);
    let errors = snapshot.diagnostics.iter().filter(|each| diagnostics::is_error(each)).count();
    let labels = |is_kept: fn(&Object) -> bool| {
        Json::from_iter(round.objects.iter().filter(|object| is_kept(object)).take(LISTED).map(Object::label))
    };
    let hazards = round.hazards.iter().map(|it| json!({"kind": it.kind().flag_value(), "message": it.message}));
    let run = run_as_it_stands(snapshot);
    json!({
        "run": super::run(&run),
        "sequence": snapshot.sequence,
        "now": millis(snapshot.now),
        "rounds": Json::from_iter(rounds.map(round_totals)),
        "round": round_totals(round),
        "isOver": snapshot.is_over,
        "counts": Filter::counts(snapshot, round.objects.iter()),
        "doomed": labels(Object::will_be_destroyed),
        "lost": labels(Object::is_left_destroyed),
        "hazards": Json::from_iter(hazards),
        "policies": Json::from_iter(layout.status.policies.iter().map(policy)),
        "requiredApprovers": layout.status.required_approvers,
        "outputChanges": run.needs_answer().then(|| plan::outputs(snapshot, Window::head(LISTED))),
        "basis": {
            "stateVersion": layout.status.state_version,
            "unchanged": round.components.iter().map(|component| component.unchanged).sum::<usize>(),
            "unread": layout.status.unread_count,
            "lastRead": layout.status.last_read_time.map(since_epoch),
            "leftOut": layout.status.left_out_count,
        },
        "errors": errors,
        "warnings": snapshot.diagnostics.len() - errors,
        "otherDiagnostics": view.diagnostics.len() - snapshot.diagnostics.len(),
    })
}

fn policy(result: &PolicyResult) -> Json {
    json!({"name": result.name, "verdict": result.verdict().as_str_name(), "reasons": result.reasons})
}

/// With the status and the decisions that the log has at this moment.
fn run_as_it_stands(RoundSnapshot { run, view, .. }: &RoundSnapshot<'_>) -> Run {
    Run {
        status: Some(view.status.clone()),
        decisions: view.decisions.clone(),
        cancel_requested: view.decisions.iter().any(|it| it.kind() == decision::Kind::Cancel),
        ..Run::clone(run)
    }
}

fn round_totals(round: &Round) -> Json {
    let components = || round.components.iter();
    json!({
        "number": round.number,
        "stage": round.stage,
        "planned": sum(components().filter_map(|component| component.planned)).map(totals),
        "applied": sum(components().filter_map(|component| component.applied)).map(totals),
        "steps": components().map(|component| component.steps).sum::<usize>(),
        "done": components().map(|component| component.steps_done).sum::<usize>(),
    })
}

pub fn overview(snapshot: &RoundSnapshot<'_>) -> Json {
    let round = snapshot.round;
    let row = |object| objects::row(snapshot, object);
    let of_kind = |filter: Filter| {
        let is_kept = move |object: &&_| filter.keeps(object, State::of(snapshot, object));
        Json::from_iter(
            round
                .running()
                .chain(round.objects.iter().filter(|object| object.running().is_none()))
                .filter(is_kept)
                .take(LISTED)
                .map(row),
        )
    };
    let errors = snapshot.diagnostics.iter().filter(|each| diagnostics::is_error(each));
    let is_kept = |name: &String| round.output_changes.get(name).is_none_or(|change| change.action != Action::Destroy);
    let outputs = round.outputs.iter().filter(|(name, _)| round.stage == Stage::Apply && is_kept(name));
    json!({
        "graph": graph::graph(snapshot),
        "running": of_kind(Filter::Running),
        "held": of_kind(Filter::Held),
        "failed": of_kind(Filter::Failed),
        "unknown": of_kind(Filter::Unknown),
        "deferred": of_kind(Filter::Deferred),
        "errors": Json::from_iter(errors.take(LISTED / 2).map(|each| diagnostics::describe(snapshot, each))),
        "outputs": entry_lines(&Vec::from_iter(outputs.map(|(name, data)| (name.clone(), Diff::whole(data))))),
    })
}
