//! A stream as text: a line for each thing that it is about, with what was said of that thing in order.
//! So the order in which concurrent work happened to finish does not show.

use std::collections::BTreeMap;
use std::fmt::Write;

use stackwire::proto::terraform1::Diagnostic;
use stackwire::proto::terraform1::stacks::applied_change::change_description::Description as Applied;
use stackwire::proto::terraform1::stacks::planned_change::change_description::Description as Planned;
use stackwire::proto::terraform1::stacks::stack_change_progress::Event as Progress;
use stackwire::proto::terraform1::stacks::*;
use stackwire_hcl::codec::json;
use stackwire_hcl::value::Marks;
use stackwire_rpcapi::encoding::values::read_described;

use crate::agent::{ApplyEvents, PlanEvents};

pub fn of_plan(events: &PlanEvents) -> String {
    use plan_stack_changes::event::Event;

    let mut transcript = Transcript::default();
    for event in events.iter().flat_map(|event| &event.event) {
        match event {
            Event::PlannedChange(change) => change.descriptions.iter().for_each(|it| transcript.planned(it)),
            Event::Progress(progress) => transcript.progress(progress),
            Event::Diagnostic(diagnostic) => transcript.diagnostic(diagnostic),
        }
    }
    transcript.text()
}

pub fn of_apply(events: &ApplyEvents) -> String {
    use apply_stack_changes::event::Event;

    let mut transcript = Transcript::default();
    for event in events.iter().flat_map(|event| &event.event) {
        match event {
            Event::AppliedChange(change) => transcript.applied(change),
            Event::Progress(progress) => transcript.progress(progress),
            Event::Diagnostic(diagnostic) => transcript.diagnostic(diagnostic),
        }
    }
    transcript.text()
}

#[derive(Default)]
struct Transcript(BTreeMap<String, Vec<String>>);

impl Transcript {
    fn say(&mut self, subject: impl Into<String>, said: impl Into<String>) {
        self.0.entry(subject.into()).or_default().push(said.into());
    }

    fn text(&self) -> String {
        self.0.iter().fold(String::new(), |mut text, (subject, said)| {
            writeln!(text, "{subject}: {}", said.join(", ")).unwrap();
            text
        })
    }

    fn diagnostic(&mut self, diagnostic: &Diagnostic) {
        let place = diagnostic.subject.as_ref().map(|range| {
            format!(" at {}:{}", range.source_addr.rsplit("//").next().unwrap(), range.start.unwrap_or_default().line)
        });
        let subject = format!("{}{}", diagnostic.severity().as_str_name(), place.unwrap_or_default());
        self.say(subject, format!("{}: {}", diagnostic.summary, diagnostic.detail));
    }

    fn progress(&mut self, progress: &StackChangeProgress) {
        match progress.event.as_ref().unwrap() {
            Progress::ComponentInstances(it) => self.say(&it.component_addr, expansion(&it.instance_addrs)),
            Progress::StackInstances(it) => self.say(&it.stack_addr, expansion(&it.instance_addrs)),
            Progress::ExpansionUnknown(it) => self.say(&it.addr, "instances unknown"),
            Progress::ComponentInstanceStatus(it) => self.say(component(&it.addr), it.status().as_str_name()),
            Progress::ComponentInstanceChanges(it) => {
                let counts = [it.add, it.change, it.remove, it.r#move, it.defer];
                self.say(component(&it.addr), format!("add/change/remove/move/defer {counts:?}"));
            }
            Progress::ResourceInstanceStatus(it) => self.say(object(&it.addr), it.status().as_str_name()),
            Progress::EphemeralResourceStatus(it) => self.say(object(&it.addr), it.status().as_str_name()),
            Progress::ResourceInstancePlannedChange(it) => self.say(object(&it.addr), actions(&it.actions)),
            Progress::DeferredResourceInstancePlannedChange(it) => {
                self.say(object(&it.change.as_ref().unwrap().addr), it.deferred.unwrap().reason().as_str_name());
            }
            // It depends on how busy the machine is.
            Progress::StillWorking(_) => {}
            other => self.say("other", format!("{other:?}")),
        }
    }

    fn planned(&mut self, description: &planned_change::ChangeDescription) {
        let new = |values: &Option<DynamicValueChange>| value(&values.as_ref().unwrap().new);
        let (subject, said) = match description.description.as_ref().unwrap() {
            Planned::ComponentInstancePlanned(it) => {
                (component(&it.addr), format!("{} complete={}", actions(&it.actions), it.plan_complete))
            }
            Planned::ResourceInstancePlanned(it) => {
                let from = it.moved.iter().flat_map(|moved| &moved.prev_addr);
                let from: String = from.map(|from| format!(" from {}", from.resource_instance_addr)).collect();
                (object(&it.addr), format!("{}{from}", actions(&it.actions)))
            }
            Planned::ResourceInstanceDeferred(it) => {
                (object(&it.resource_instance.as_ref().unwrap().addr), "deferred".into())
            }
            Planned::InputVariablePlanned(it) => {
                let again = if it.required_during_apply { " required again" } else { "" };
                (format!("var.{}", it.name), format!("{} {}{again}", actions(&it.actions), new(&it.values)))
            }
            Planned::OutputValuePlanned(it) => {
                (format!("output.{}", it.name), format!("{} {}", actions(&it.actions), new(&it.values)))
            }
            Planned::PlanApplyable(applyable) => ("applyable".into(), applyable.to_string()),
            other => ("other".into(), format!("{other:?}")),
        };
        self.say(format!("plan {subject}"), said);
    }

    fn applied(&mut self, change: &AppliedChange) {
        for raw in change.raw.iter().filter(|raw| raw.key.starts_with("opnT")) {
            let (key, _) = raw.key.rsplit_once(',').unwrap();
            self.say(state_key(key), if raw.value.is_some() { "noted" } else { "cleared" });
        }
        for description in &change.descriptions {
            let said = match description.description.as_ref().unwrap() {
                Applied::Deleted(_) => "deleted".into(),
                Applied::Moved(_) => "moved".into(),
                Applied::ResourceInstance(_) | Applied::ComponentInstance(_) => "stored".into(),
                Applied::OutputValue(it) => value(&it.new_value),
                Applied::InputVariable(it) => value(&it.new_value),
            };
            self.say(state_key(&description.key), said);
        }
    }
}

/// Puts an object's notes on its own line, and hides its deposed key.
fn state_key(key: &str) -> String {
    match key[4..].rsplit_once(',') {
        Some((object, generation)) => format!("state {object}{}", if generation == "cur" { "" } else { " deposed" }),
        None => format!("state {}", &key[4..]),
    }
}

fn expansion(instances: &[String]) -> String {
    format!("instances [{}]", instances.join(" "))
}

fn component(addr: &Option<ComponentInstanceInStackAddr>) -> String {
    addr.as_ref().unwrap().component_instance_addr.clone()
}

fn object(addr: &Option<ResourceInstanceObjectInStackAddr>) -> String {
    let addr = addr.as_ref().unwrap();
    let deposed = if addr.deposed_key.is_empty() { "" } else { " deposed" };
    format!("{} {}{deposed}", addr.component_instance_addr, addr.resource_instance_addr)
}

fn actions(actions: &[i32]) -> String {
    let names: Vec<_> = actions.iter().map(|action| ChangeType::try_from(*action).unwrap().as_str_name()).collect();
    names.join("+").to_lowercase()
}

pub fn value(value: &Option<DynamicValue>) -> String {
    let (value, marks) = read_described(value.as_ref().unwrap()).unwrap().unmark_deep();
    let text = json::encode(&value, value.ty()).map_or("unknown".into(), |json| String::from_utf8(json).unwrap());
    if marks == Marks::SENSITIVE { format!("sensitive {text}") } else { text }
}
