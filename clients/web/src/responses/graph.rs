//! The component blocks of a round, each with what it needs, what it expanded to and how its instances stand.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use stackwire_view::{Component, ComponentStatus, Expansion};

use super::{millis, objects, sum, totals};
use crate::log::RoundSnapshot;

/// How many instances a block lists. The most urgent come first.
const LISTED: usize = 5;

#[derive(Default)]
struct Block<'s> {
    requires: &'s [String],
    instances: Vec<&'s Component>,
}

pub fn graph(snapshot: &RoundSnapshot<'_>) -> Json {
    let mut blocks = BTreeMap::<&str, Block<'_>>::new();
    for component in &snapshot.round.graph.components {
        blocks.entry(&component.address).or_default().requires = &component.requires;
    }
    for component in snapshot.layout.groups.iter().map(|group| group.component(snapshot.round)) {
        blocks.entry(&component.block).or_default().instances.push(component);
    }
    // By block, of a component or an embedded stack. An unknown `for_each` outweighs an empty one elsewhere.
    let mut gaps = BTreeMap::new();
    for (block, expansion) in snapshot.round.expansions.values() {
        match expansion {
            Expansion::Unknown(_) => drop(gaps.insert(block.as_str(), "unknown")),
            Expansion::Instances(all) if all.is_empty() => drop(gaps.entry(block.as_str()).or_insert("empty")),
            Expansion::Instances(_) => {}
        }
    }
    for address in gaps.keys().filter(|address| address.rsplit('.').nth(1) == Some("component")) {
        blocks.entry(address).or_default();
    }
    let gap_of = |address: &str| {
        let enclosing = address.match_indices('.').map(|(end, _)| &address[..end]);
        enclosing.chain([address]).find_map(|address| gaps.get(address))
    };
    Json::from_iter(blocks.into_iter().map(|(address, Block { requires, mut instances })| {
        let most_urgent = instances.iter().map(|instance| status(snapshot, instance)).min();
        if instances.len() > LISTED {
            instances.sort_by_key(|instance| status(snapshot, instance));
        }
        json!({
            "address": address,
            "requires": requires,
            "gap": gap_of(address),
            "status": most_urgent,
            "planned": sum(instances.iter().filter_map(|instance| instance.planned)).map(totals),
            "applied": sum(instances.iter().filter_map(|instance| instance.applied)).map(totals),
            "steps": instances.iter().map(|instance| instance.steps).sum::<usize>(),
            "done": instances.iter().map(|instance| instance.steps_done).sum::<usize>(),
            "instanceCount": instances.len(),
            "instances": Json::from_iter(instances.iter().take(LISTED).map(|each| instance(snapshot, each))),
        })
    }))
}

/// One that was at work when its round ended has no outcome.
fn status(snapshot: &RoundSnapshot<'_>, component: &Component) -> ComponentStatus {
    if snapshot.is_over && component.is_working() { ComponentStatus::Unknown } else { component.status() }
}

pub fn instance(snapshot: &RoundSnapshot<'_>, component: &Component) -> Json {
    let elapsed = component.began.map(|began| component.ended.unwrap_or(snapshot.now).saturating_sub(began));
    json!({
        "kind": "component",
        "address": component.address,
        "status": status(snapshot, component),
        "blockedBy": objects::blocker(snapshot, component.outcome.as_ref()),
        "unchanged": component.unchanged,
        "action": component.action,
        "planned": component.planned.map(totals),
        "applied": component.applied.map(totals),
        "steps": component.steps,
        "done": component.steps_done,
        "elapsed": elapsed.map(millis),
    })
}
