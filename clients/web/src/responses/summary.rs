//! What heads every panel of a run, and the overview.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use stackwire_view::diff::{Diff, entry_lines};
use stackwire_view::{Action, Round, Stage};

use super::objects::{self, Filter, State};
use super::{diagnostics, graph, millis, sum, totals};
use crate::log::RoundSnapshot;

/// The length of each list on the overview.
const LISTED: usize = 6;

pub fn summary(snapshot: &RoundSnapshot<'_>) -> Json {
    let RoundSnapshot { view, round, .. } = snapshot;
    let mut counts: BTreeMap<_, _> = Filter::ALL.into_iter().map(|filter| (filter, 0_usize)).collect();
    for object in &round.objects {
        let state = State::of(snapshot, object);
        counts.iter_mut().for_each(|(filter, count)| *count += usize::from(filter.keeps(object, state)));
    }
    let rounds = view.earlier_rounds.iter().chain([&view.round]).filter(|round| round.number > 0);
    let errors = view.diagnostics.iter().filter(|each| diagnostics::is_error(each)).count();
    let destroyed = || round.objects.iter().filter(|object| object.will_be_destroyed());
    json!({
        "run": super::run(snapshot.run),
        "status": super::status(&view.status),
        "sequence": snapshot.sequence,
        "now": millis(snapshot.now),
        "rounds": Json::from_iter(rounds.map(round_totals)),
        "round": round_totals(round),
        "isOver": snapshot.is_over,
        "counts": counts,
        "doomed": Json::from_iter(destroyed().take(LISTED).map(|object| object.label())),
        "hazards": Json::from_iter(round.hazards.iter().map(|it| json!({"kind": it.kind().flag_value(), "message": it.message}))),
        "errors": errors,
        "warnings": view.diagnostics.len() - errors,
    })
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
    let errors = snapshot.view.diagnostics.iter().filter(|each| diagnostics::is_error(each));
    let is_kept = |name: &String| round.output_changes.get(name).is_none_or(|change| change.action != Action::Destroy);
    let outputs = round.outputs.iter().filter(|(name, _)| round.stage == Stage::Apply && is_kept(name));
    json!({
        "graph": graph::graph(snapshot),
        "running": of_kind(Filter::Running),
        "held": of_kind(Filter::Held),
        "failed": of_kind(Filter::Failed),
        "deferred": of_kind(Filter::Deferred),
        "errors": Json::from_iter(errors.take(LISTED / 2).map(|each| diagnostics::describe(&each))),
        "outputs": entry_lines(&Vec::from_iter(outputs.map(|(name, data)| (name.clone(), Diff::whole(data))))),
    })
}
