//! A plain fold of the events about steps and outcomes, as a client would make it.

use std::collections::BTreeMap;

use stackwire_addrs::{ComponentInstanceAddr, DeposedKey, ObjectAddr};
use stackwire_hooks::{ChangeCounts, ChangeOutcome, Event, Step, Wait};

pub type Object = (ComponentInstanceAddr, ObjectAddr);

#[derive(Clone, Debug)]
pub struct Ending {
    pub outcome: ChangeOutcome,
    pub done: Vec<Step>,
    pub left_tainted: bool,
    pub left_deposed: Option<DeposedKey>,
}

/// Of one plan, or of one apply. Every list holds all that was said, so that a repetition shows.
#[derive(Default)]
pub struct Stream {
    pub announced: Vec<String>,
    pub components: BTreeMap<ComponentInstanceAddr, Vec<ChangeOutcome>>,
    pub roll_ups: BTreeMap<ComponentInstanceAddr, ChangeCounts>,
    pub steps: BTreeMap<Object, Vec<Step>>,
    pub changes: BTreeMap<Object, Vec<Ending>>,
    pub actions: Vec<(String, ChangeOutcome)>,
    /// Each operation that waited for another: its object, and that wait.
    pub waits: Vec<(String, Wait)>,
}

impl Stream {
    pub fn fold(&mut self, event: Event<'_>) {
        match event {
            Event::ComponentInstances { instances, .. } => {
                self.announced.extend(instances.iter().map(|it| it.to_string()))
            }
            Event::ExpansionUnknown { instances, .. } => {
                self.announced.extend(instances.iter().map(|it| it.to_string()))
            }
            Event::RemovedInstance { addr } => self.announced.push(addr.to_string()),
            Event::ComponentChanges { component, counts } => _ = self.roll_ups.insert(component.clone(), counts),
            Event::ComponentOutcome { component, outcome } => {
                self.components.entry(component.clone()).or_default().push(outcome.clone());
            }
            Event::StepDone { component, object, step, .. } => {
                self.steps.entry((component.clone(), object.clone())).or_default().push(step);
            }
            Event::ResourceOutcome { component, object, outcome, done, left_tainted, left_deposed } => {
                let ending = Ending { outcome: outcome.clone(), done: done.to_vec(), left_tainted, left_deposed };
                self.changes.entry((component.clone(), object.clone())).or_default().push(ending);
            }
            Event::ActionOutcome { action, outcome } => {
                self.actions.push((action.instance.to_string(), outcome.clone()))
            }
            Event::ResourceStatus { object, waited_for: Some(wait), .. } => {
                self.waits.push((format!("{}.{}", object.component, object.instance), wait.clone()));
            }
            _ => {}
        }
    }

    pub fn totals(&self) -> ChangeCounts {
        let mut totals = ChangeCounts::default();
        self.steps.values().flatten().for_each(|&step| totals.count_step(step));
        totals
    }

    /// A line for each outcome, sorted.
    pub fn lines(&self) -> Vec<String> {
        let words = |outcome: &ChangeOutcome| match outcome {
            ChangeOutcome::Skipped(blocker) => format!("Skipped by {blocker}"),
            other => format!("{other:?}"),
        };
        let mut lines = Vec::new();
        for (component, outcomes) in &self.components {
            lines.extend(outcomes.iter().map(|outcome| format!("{component}: {}", words(outcome))));
        }
        for ((_, object), endings) in &self.changes {
            for Ending { outcome, done, left_tainted, left_deposed } in endings {
                let tainted = if *left_tainted { ", tainted" } else { "" };
                let deposed = if left_deposed.is_some() { ", deposed" } else { "" };
                lines.push(format!("{}: {} after {done:?}{tainted}{deposed}", object.instance, words(outcome)));
            }
        }
        lines.extend(self.actions.iter().map(|(action, outcome)| format!("{action}: {}", words(outcome))));
        lines.sort();
        lines
    }
}
