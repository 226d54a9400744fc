//! The operations of one stage of a round in the order that they began, and the chain that decided its length.
//!
//! A log says which components need which, but not which resources do. So the critical path is inferred: from the
//! work that ended last, back each time to the last work that ended before it and that it can have waited for.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value as Json, json};
use stackwire_view::{Object, Operation, Stage, Verb};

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
    object: &'s Object,
    block: &'s str,
    /// Never empty.
    operations: &'s [Operation],
    began: Duration,
    ended: Duration,
    is_critical: bool,
}

pub fn timeline(snapshot: &RoundSnapshot<'_>, options: &Options) -> Json {
    let apply_began = if options.of_plan { None } else { snapshot.layout.apply_began };
    let stage = if apply_began.is_some() { Stage::Apply } else { Stage::Plan };
    let mut all = works(snapshot, stage);
    all.sort_by_key(|work| (work.ended, work.began));
    let began = apply_began.unwrap_or(snapshot.layout.began);
    let ended = all.last().map_or(began, |work| work.ended);
    mark_critical_path(snapshot, &mut all);
    let critical = all.iter().filter(|work| work.is_critical).count();
    all.retain(|work| work.is_critical || !options.only_critical);
    all.sort_by_key(|work| work.began);

    let mut shown = options.window.show(&all, |work| {
        let mut row = objects::identity(snapshot, work.object);
        row["operations"] = work.operations.iter().map(|each| objects::operation(snapshot, each)).collect();
        row["isCritical"] = work.is_critical.into();
        row
    });
    shown["span"] = json!({"stage": stage, "began": millis(began), "ended": millis(ended), "critical": critical});
    shown
}

fn works<'s>(snapshot: &RoundSnapshot<'s>, stage: Stage) -> Vec<Work<'s>> {
    let is_of_plan = |operation: &Operation| snapshot.layout.apply_began.is_none_or(|began| operation.began < began);
    let is_preparation = |operation: &Operation| matches!(operation.verb, Verb::Refresh | Verb::Plan | Verb::Wait);
    let mut all = Vec::new();
    for group in &snapshot.layout.groups {
        for object in group.objects(snapshot.round) {
            let (plan, apply) = object.operations.split_at(object.operations.partition_point(is_of_plan));
            for operations in
                if stage == Stage::Plan { plan } else { apply }.split_inclusive(|each| !is_preparation(each))
            {
                let began = operations[0].began;
                let ended = end_of(snapshot, &operations[operations.len() - 1]);
                all.push(Work { object, block: &group.block, operations, began, ended, is_critical: false });
            }
        }
    }
    all
}

/// `all` is in the order of ending, so one pass from the back finds the whole chain.
fn mark_critical_path(snapshot: &RoundSnapshot<'_>, all: &mut [Work<'_>]) {
    let order = BlockOrder::new(snapshot);
    let mut next = all.len().checked_sub(1);
    while let Some(index) = next {
        all[index].is_critical = true;
        let work = &all[index];
        // Any change that shares its limit, in any component, can be the one whose end let it start.
        let wait_ended = work.operations.iter().find(|each| each.verb == Verb::Wait).and_then(|wait| wait.ended);
        let mut blocks = None;
        next = all[..index].iter().rposition(|other| match wait_ended {
            Some(wait_ended) => other.ended <= wait_ended,
            None if other.ended > work.began => false,
            None if other.object.component == work.object.component || order.is_unknown => true,
            None => blocks.get_or_insert_with(|| order.ahead_of(work)).contains(other.block),
        });
    }
}

/// Which component blocks go before which.
#[derive(Default)]
struct BlockOrder<'s> {
    requires: HashMap<&'s str, Vec<&'s str>>,
    required_by: HashMap<&'s str, Vec<&'s str>>,
    /// The log of another engine has no graph.
    is_unknown: bool,
}

impl<'s> BlockOrder<'s> {
    fn new(snapshot: &RoundSnapshot<'s>) -> Self {
        let components = &snapshot.view.graph.components;
        let mut order = Self { is_unknown: components.is_empty(), ..Self::default() };
        for component in components {
            for required in &component.requires {
                order.requires.entry(&component.address).or_default().push(required);
                order.required_by.entry(required).or_default().push(&component.address);
            }
        }
        order
    }

    /// The blocks that it needs and, for a destroy, also those that need it.
    fn ahead_of(&self, work: &Work<'s>) -> HashSet<&'s str> {
        let destroys = work.operations.iter().any(|operation| operation.verb == Verb::Destroy);
        let mut found = HashSet::new();
        let mut directions = vec![&self.requires];
        if destroys {
            directions.push(&self.required_by);
        }
        for edges in directions {
            let mut queue = vec![work.block];
            while let Some(block) = queue.pop() {
                queue.extend(edges.get(block).into_iter().flatten().filter(|&&next| found.insert(next)));
            }
        }
        found
    }
}
