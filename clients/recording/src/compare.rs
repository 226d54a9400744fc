//! Compares the events of two runs.
//!
//! Events are sorted into groups, one for each kind of event about each address in each plan or apply. Order
//! counts only within a group, which is exactly the order that concurrency cannot change.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use prost::Message;
use serde_json::Value as Json;
use stackwire_proto::terraform1::stacks::stack_change_progress::Event as Progress;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{Event, RunStatus, event};

use super::{json, unchanged};

/// Fields that say what an event is about.
const NAME_FIELDS: [&str; 10] = [
    "text",
    "componentInstanceAddr",
    "componentAddr",
    "stackAddr",
    "addr",
    "name",
    "summary",
    "resourceInstanceAddr",
    "actionInvocationInstanceAddr",
    "deposedKey",
];
/// Fields in which those can be found.
const PARENT_FIELDS: [&str; 5] = ["addr", "change", "resourceInstance", "actionInvocation", "diagnostic"];

/// One thing in which two recordings differ.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// Where, for a person: the round, its stage, an address, a kind of event, and perhaps a field.
    pub subject: String,
    /// What the first recording has there, as JSON, if it has anything.
    pub left: Option<String>,
    /// What the second has.
    pub right: Option<String>,
}

impl Difference {
    /// Whether `pattern` names its place or one that encloses it. In a pattern, `*` stands for any text. It has to start and
    /// end where a name does, so `id` matches `….new.id` and not `….new.uuid`.
    pub fn is_at(&self, pattern: &str) -> bool {
        let subject = &self.subject;
        let is_break = |c: char| matches!(c, ' ' | '.' | '[' | ':' | ',');
        let mut starts =
            (0..subject.len()).filter(|&at| at == 0 || subject.get(..at).is_some_and(|it| it.ends_with(is_break)));
        let parts: Vec<_> = pattern.split('*').collect();
        let [first, middle @ .., last] = &parts[..] else {
            return !pattern.is_empty()
                && starts.any(|at| {
                    subject[at..]
                        .strip_prefix(pattern)
                        .is_some_and(|rest| rest.is_empty() || rest.starts_with(is_break))
                });
        };
        let after_first = starts.find_map(|at| subject[at..].strip_prefix(first));
        let rest = middle.iter().fold(after_first, |rest, part| Some(rest?.split_once(part)?.1));
        rest.is_some_and(|rest| {
            let mut ends = rest.match_indices(is_break).map(|(at, _)| at).chain([rest.len()]);
            ends.any(|end| rest[..end].ends_with(last))
        })
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [left, right] = [&self.left, &self.right].map(|side| side.as_deref().unwrap_or("nothing"));
        write!(f, "{}: {left} against {right}", self.subject)
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey {
    round: u32,
    applying: bool,
    about: String,
    kind: String,
}

pub(super) fn compare(left: &[Event], right: &[Event]) -> Vec<Difference> {
    // If only one has outcomes, the other is Terraform's or an earlier release's, and cannot hold the additions.
    let is_extended = has_outcomes(left) == has_outcomes(right);
    let counts_unchanged = unchanged::are_counted(left) || unchanged::are_counted(right);
    let [left, right] = [left, right].map(|events| groups(events, is_extended, counts_unchanged));
    let mut differences = Vec::new();
    for group in left.keys().chain(right.keys()).collect::<BTreeSet<_>>() {
        if left.get(group) == right.get(group) {
            continue;
        }
        let stage = if group.applying { "apply" } else { "plan" };
        let subject = format!("round {}, {stage}: {}{}", group.round, group.about, group.kind);
        let [left, right] =
            [&left, &right].map(|side| side.get(group).map(|events| summarize(&group.bodies(events, is_extended))));
        compare_json(subject, left.as_ref(), right.as_ref(), &mut differences);
    }
    differences
}

/// A group as one value: its only event, or its statuses, or else all its events.
fn summarize(events: &[Json]) -> Json {
    let statuses: Option<Vec<_>> =
        events.iter().map(|event| event.get("status").or(event.get("phase"))?.as_str()).collect();
    match (events, statuses) {
        (_, Some(statuses)) => {
            let providers: BTreeSet<_> = events.iter().filter_map(|event| event["providerAddr"].as_str()).collect();
            serde_json::json!({"statuses": statuses.join(" "), "providers": providers})
        }
        ([only], _) => only.clone(),
        _ => events.into(),
    }
}

fn compare_json(subject: String, left: Option<&Json>, right: Option<&Json>, found: &mut Vec<Difference>) {
    match (left, right) {
        _ if left == right => {}
        (Some(Json::Object(left)), Some(Json::Object(right))) => {
            for key in left.keys().chain(right.keys()).collect::<BTreeSet<_>>() {
                let subject = if key.starts_with('$') { subject.clone() } else { format!("{subject}.{key}") };
                compare_json(subject, left.get(key), right.get(key), found);
            }
        }
        (Some(Json::Array(left)), Some(Json::Array(right))) if left.len() == right.len() => {
            for (index, (left, right)) in left.iter().zip(right).enumerate() {
                compare_json(format!("{subject}[{index}]"), Some(left), Some(right), found);
            }
        }
        _ => found.push(Difference { subject, left: left.map(Json::to_string), right: right.map(Json::to_string) }),
    }
}

fn has_outcomes(events: &[Event]) -> bool {
    events.iter().any(|event| match &event.event {
        Some(event::Event::Progress(progress)) => matches!(progress.event, Some(Progress::ComponentOutcome(_))),
        _ => false,
    })
}

/// The events are kept as they are, since their JSON takes many times as much memory.
fn groups(events: &[Event], is_extended: bool, counts_unchanged: bool) -> BTreeMap<GroupKey, Vec<&event::Event>> {
    let mut groups: BTreeMap<GroupKey, Vec<_>> = BTreeMap::new();
    let mut round = 0;
    let mut applying = false;
    let is_dropped = if counts_unchanged { unchanged::find(events) } else { vec![false; events.len()] };
    for event in events.iter().zip(is_dropped).filter(|(_, it)| !it).filter_map(|(event, _)| event.event.as_ref()) {
        if let event::Event::Status(status) = event {
            applying = status.phase() == Phase::Applying || applying && status.round == round;
            round = status.round;
        }
        if let Some((kind, body)) = comparable(event, is_extended) {
            groups.entry(GroupKey { round, applying, about: about(&body), kind }).or_default().push(event);
        }
    }
    groups
}

fn comparable(event: &event::Event, is_extended: bool) -> Option<(String, Json)> {
    let (kind, mut body) = kind_and_body(repeatable(event.clone(), is_extended)?)?;
    normalize(&mut body);
    Some((kind, body))
}

impl GroupKey {
    fn bodies(&self, events: &[&event::Event], is_extended: bool) -> Vec<Json> {
        let mut bodies: Vec<_> = events.iter().filter_map(|it| Some(comparable(it, is_extended)?.1)).collect();
        // Several diagnostics with one summary, deposed objects of one instance and invocations of one action can each
        // come in any order.
        if self.kind == "diagnostic" || self.about.contains(" deposed ") || self.kind.starts_with("action") {
            bodies.sort_by_cached_key(Json::to_string);
        }
        bodies
    }
}

/// The part of an event that a second run of the same thing would repeat. Secrets are taken out, so that they
/// are not shown, and so that a recording with them equals one without.
fn repeatable(mut event: event::Event, is_extended: bool) -> Option<event::Event> {
    if !is_extended {
        event = crate::without_extensions(event)?;
    }
    match &mut event {
        event::Event::Status(status) if matches!(status.phase(), Phase::Queued | Phase::AwaitingApproval) => {
            return None;
        }
        event::Event::Status(status) => {
            *status = RunStatus { phase: status.phase, ..RunStatus::default() };
        }
        event::Event::Diagnostic(diagnostic) => diagnostic.snippet = None,
        event::Event::Graph(_) | event::Event::Schema(_) | event::Event::Decision(_) => return None,
        other => crate::redact(other),
    }
    without_timing(event)
}

/// What is left of an event without all that depends on how fast things went, and in which order.
pub(super) fn without_timing(mut event: event::Event) -> Option<event::Event> {
    match &mut event {
        event::Event::Progress(progress) => match progress.event.as_mut()? {
            Progress::StillWorking(_) | Progress::WaitingForLimit(_) | Progress::UnchangedObjects(_) => return None,
            Progress::ResourceInstanceStatus(status) => status.waited_for = None,
            Progress::ActionInvocationStatus(status) => status.waited_for = None,
            Progress::EphemeralResourceStatus(status) => status.waited_for = None,
            Progress::Retrying(retrying) => retrying.delay_ms = 0,
            Progress::ComponentInstances(expansion) => expansion.instance_addrs.sort(),
            Progress::StackInstances(expansion) => expansion.instance_addrs.sort(),
            _ => {}
        },
        // Of the instances that say the same, any may be the first.
        event::Event::Diagnostic(diagnostic) => diagnostic.diagnostic.iter_mut().for_each(|inner| inner.address = None),
        _ => {}
    }
    Some(event)
}

/// The name of the innermost `oneof` case, and what it holds.
fn kind_and_body(event: event::Event) -> Option<(String, Json)> {
    let encoded = Event { event: Some(event), ..Event::default() }.encode_to_vec();
    let Json::Object(outer) = json::to_recorded(json::descriptor(json::EVENT).ok()?, &encoded).ok()? else {
        return None;
    };
    let (kind, body) = outer.into_iter().next()?;
    let Json::Object(mut fields) = body else { return None };
    if ["status", "diagnostic", "storedChange"].contains(&kind.as_str()) {
        return Some((kind, fields.into()));
    }
    let key = fields.remove("key");
    let (kind, body) = fields.into_iter().next()?;
    // A deletion names its object by key alone.
    Some(if kind == "deleted" || kind == "moved" { (kind, serde_json::json!({"name": key})) } else { (kind, body) })
}

/// Blanks the deposed keys, which are random, and sorts the paths, which come in no order.
fn normalize(json: &mut Json) {
    let Json::Object(fields) = json else { return };
    for (name, value) in fields {
        match (name.as_str(), value) {
            ("$value", _) => {}
            ("deposedKey" | "leftDeposedKey", value) => *value = "deposed".into(),
            ("name", Json::String(key)) if key.starts_with("RSRC") && !key.ends_with(",cur") => {
                *key = format!("{} deposed", key.rsplit_once(',').map_or(key.as_str(), |(instance, _)| instance));
            }
            ("sensitive" | "replacePaths", Json::Array(paths)) => paths.sort_by_cached_key(Json::to_string),
            (_, value) => normalize(value),
        }
    }
}

/// Each name that an event gives for its subject, with a space after it.
fn about(body: &Json) -> String {
    let held = PARENT_FIELDS.iter().filter_map(|field| body.get(field)).map(about);
    let names = NAME_FIELDS.iter().filter(|&&field| field != "componentAddr" || body.get(NAME_FIELDS[0]).is_none());
    held.chain(names.filter_map(|field| Some(format!("{} ", body.get(field)?.as_str()?)))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names() {
        let subject = "round 1, apply: component.app lab_object.web[0] resourceInstance.newValue.uuid.part".to_owned();
        let difference = Difference { subject, left: None, right: None };
        for pattern in
            ["uuid", "*.uuid", "**.part", "lab_object.web", "lab_object.web[0]", "component.app*uuid", "round 1"]
        {
            assert!(difference.is_at(pattern), "{pattern}");
        }
        for pattern in ["", "id", "*.id", "lab_object.we", "component.db*uuid", "uuid*web"] {
            assert!(!difference.is_at(pattern), "{pattern}");
        }
    }
}
