//! The operations of one stage of a round in the order that they began, and the chain that decided its length.
//!
//! The critical path leads from the work that ended last, back each time to what the stream says that it waited for.

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value as Json, json};
use stackwire_view::{Object, ObjectId, Operation, Stage, Verb};

use super::objects::{self, end_of};
use super::{Window, millis};
use crate::log::RoundSnapshot;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    window: Window,
    /// The plan, even if the apply has begun.
    of_plan: bool,
    only_critical: bool,
}

/// A provider's call for one object, with what led up to it.
struct Work<'s> {
    id: ObjectId,
    object: &'s Object,
    /// The index of its first operation among the object's.
    first: usize,
    /// Never empty.
    operations: &'s [Operation],
    began: Duration,
    ended: Duration,
    is_critical: bool,
}

/// `open` is an object whose position in the list is wanted too.
pub fn timeline(snapshot: &RoundSnapshot<'_>, options: &Options, open: Option<&Object>) -> Json {
    let apply_began = if options.of_plan { None } else { snapshot.layout.apply_began };
    let stage = if apply_began.is_some() { Stage::Apply } else { Stage::Plan };
    let mut all = works(snapshot, stage);
    let last = if stage == Stage::Plan { snapshot.layout.last_planned } else { snapshot.layout.last_applied };
    all.sort_by_key(|work| (work.ended, work.object.running().is_some(), Some(work.id) == last, work.began));
    let began = apply_began.unwrap_or(snapshot.layout.began);
    let ended = all.last().map_or(began, |work| work.ended);
    mark_critical_path(&mut all);
    let critical = all.iter().filter(|work| work.is_critical).count();
    all.retain(|work| work.is_critical || !options.only_critical);
    all.sort_by_key(|work| work.began);

    let mut shown = options.window.show(&all, |work| {
        let mut row = objects::identity(snapshot, work.object);
        row["operations"] = work.operations.iter().map(|each| objects::operation(snapshot, each)).collect();
        row["isCritical"] = work.is_critical.into();
        row
    });
    shown["open"] = json!(open.and_then(|open| all.iter().position(|work| std::ptr::eq(work.object, open))));
    shown["span"] = json!({"stage": stage, "began": millis(began), "ended": millis(ended), "critical": critical});
    shown
}

fn works<'s>(snapshot: &RoundSnapshot<'s>, stage: Stage) -> Vec<Work<'s>> {
    let is_preparation = |operation: &Operation| matches!(operation.verb, Verb::Refresh | Verb::Plan | Verb::Wait);
    let mut all = Vec::new();
    for &id in snapshot.layout.groups.iter().flat_map(|group| &group.component(snapshot.round).objects) {
        let object = &snapshot.round[id];
        let (plan, apply) = object.operations.split_at(object.operations.partition_point(|it| it.stage == Stage::Plan));
        let (mut first, of_stage) = if stage == Stage::Plan { (0, plan) } else { (plan.len(), apply) };
        for operations in of_stage.split_inclusive(|each| !is_preparation(each)) {
            let began = operations[0].began;
            let ended = end_of(snapshot, &operations[operations.len() - 1]);
            all.push(Work { id, object, first, operations, began, ended, is_critical: false });
            first += operations.len();
        }
    }
    all
}

/// Starts from the work that ended last, which is the last of `all`.
fn mark_critical_path(all: &mut [Work<'_>]) {
    let mut holding = HashMap::new();
    for (position, work) in all.iter().enumerate() {
        holding.extend((0..work.operations.len()).map(|offset| ((work.id, work.first + offset), position)));
    }
    let mut next = all.len().checked_sub(1);
    while let Some(work) = next.map(|position| &mut all[position]).filter(|work| !work.is_critical) {
        work.is_critical = true;
        let own_previous = work.first.checked_sub(1).map(|index| (work.id, index));
        let awaited = work.operations.iter().rev().find_map(|operation| operation.waited_for).or(own_previous);
        next = awaited.and_then(|operation| holding.get(&operation).copied());
    }
}
