//! The component blocks of a round, each with what it needs, what it expanded to and how its instances stand.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use stackwire_view::{Component, ComponentStatus, Expansion};

use super::{millis, sum, totals};
use crate::log::{RoundSnapshot, block_of};

/// How many instances a block lists. The most urgent come first.
const LISTED: usize = 5;

#[derive(Default)]
struct Block<'s> {
    requires: &'s [String],
    instances: Vec<&'s Component>,
}

pub fn graph(snapshot: &RoundSnapshot<'_>) -> Json {
    let mut blocks = BTreeMap::<&str, Block<'_>>::new();
    for component in &snapshot.view.graph.components {
        blocks.entry(&component.address).or_default().requires = &component.requires;
    }
    for group in &snapshot.layout.groups {
        blocks.entry(&group.block).or_default().instances.push(group.component(snapshot.round));
    }
    // By block, of a component or an embedded stack. An unknown `for_each` outweighs an empty one elsewhere.
    let mut gaps = BTreeMap::new();
    for (address, expansion) in &snapshot.round.expansions {
        match expansion {
            Expansion::Unknown => drop(gaps.insert(block_of(address), "unknown")),
            Expansion::Instances(all) if all.is_empty() => drop(gaps.entry(block_of(address)).or_insert("empty")),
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
        let most_urgent = instances.iter().min_by_key(|instance| urgency(instance));
        let status = most_urgent.map(|instance| instance.status.as_str_name());
        if instances.len() > LISTED {
            instances.sort_by_key(|instance| urgency(instance));
        }
        json!({
            "address": address,
            "requires": requires,
            "gap": gap_of(address),
            "status": status,
            "planned": sum(instances.iter().filter_map(|instance| instance.planned)).map(totals),
            "steps": instances.iter().map(|instance| instance.steps).sum::<usize>(),
            "done": instances.iter().map(|instance| instance.steps_done).sum::<usize>(),
            "instanceCount": instances.len(),
            "instances": Json::from_iter(instances.iter().take(LISTED).map(|each| instance(snapshot, each))),
        })
    }))
}

fn urgency(component: &Component) -> u8 {
    match component.status {
        ComponentStatus::Errored => 0,
        ComponentStatus::Planning | ComponentStatus::Applying => 1,
        ComponentStatus::Invalid | ComponentStatus::Pending => 2,
        ComponentStatus::Deferred => 3,
        ComponentStatus::Planned | ComponentStatus::Applied => 4,
    }
}

pub fn instance(snapshot: &RoundSnapshot<'_>, component: &Component) -> Json {
    let elapsed = component.began.map(|began| component.ended.unwrap_or(snapshot.now).saturating_sub(began));
    json!({
        "kind": "component",
        "address": component.address,
        "status": component.status.as_str_name(),
        "action": component.action,
        "planned": component.planned.map(totals),
        "applied": component.applied.map(totals),
        "steps": component.steps,
        "done": component.steps_done,
        "elapsed": elapsed.map(millis),
    })
}
