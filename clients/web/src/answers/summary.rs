//! What heads every panel of a run, and the overview.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use stackwire_view::diff::Diff;
use stackwire_view::{Action, Round, Stage};

use super::objects::{self, Filter, State};
use super::{diagnostics, graph, millis, sum, totals};
use crate::log::Scene;

/// The length of each list on the overview.
const LISTED: usize = 6;

pub fn summary(scene: &Scene<'_>) -> Json {
    let Scene { view, round, .. } = scene;
    let mut counts: BTreeMap<_, _> = Filter::ALL.into_iter().map(|filter| (filter, 0_usize)).collect();
    for object in &round.objects {
        let state = State::of(scene, object);
        counts.iter_mut().for_each(|(filter, count)| *count += usize::from(filter.keeps(object, state)));
    }
    let rounds = view.earlier_rounds.iter().chain([&view.round]).filter(|round| round.number > 0);
    let errors = view.diagnostics.iter().filter(|each| diagnostics::is_error(each)).count();
    let doomed = || round.objects.iter().filter(|object| objects::is_doomed(object));
    json!({
        "run": super::run(scene.run),
        "status": super::status(&view.status),
        "sequence": scene.sequence,
        "now": millis(scene.now),
        "rounds": Json::from_iter(rounds.map(roll_up)),
        "round": roll_up(round),
        "isOver": scene.is_over,
        "counts": counts,
        "doomed": Json::from_iter(doomed().take(LISTED).map(|object| object.label())),
        "hazards": Json::from_iter(round.hazards.iter().map(|it| json!({"kind": it.kind().flag_value(), "message": it.message}))),
        "errors": errors,
        "warnings": view.diagnostics.len() - errors,
    })
}

fn roll_up(round: &Round) -> Json {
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

pub fn overview(scene: &Scene<'_>) -> Json {
    let round = scene.round;
    let row = |object| objects::row(scene, object);
    let of_kind = |filter: Filter| {
        let is_kept = move |object: &&_| filter.keeps(object, State::of(scene, object));
        Json::from_iter(
            round
                .running()
                .chain(round.objects.iter().filter(|object| object.running().is_none()))
                .filter(is_kept)
                .take(LISTED)
                .map(row),
        )
    };
    let errors = scene.view.diagnostics.iter().filter(|each| diagnostics::is_error(each));
    let is_kept = |name: &String| round.output_changes.get(name).is_none_or(|change| change.action != Action::Destroy);
    let outputs = round.outputs.iter().filter(|(name, _)| round.stage == Stage::Apply && is_kept(name));
    json!({
        "graph": graph::graph(scene),
        "running": of_kind(Filter::Running),
        "held": of_kind(Filter::Held),
        "failed": of_kind(Filter::Failed),
        "deferred": of_kind(Filter::Deferred),
        "errors": Json::from_iter(errors.take(LISTED / 2).map(|each| diagnostics::describe(&each))),
        "outputs": outputs.map(|(name, data)| (name, Diff::whole(data))).collect::<Vec<_>>(),
    })
}
