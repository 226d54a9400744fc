//! How each object of a round stands, as a row of a list or in full, and which of them a search keeps.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use stackwire_view::{Action, Component, Object, Operation, OutcomeKind, Stage, Verb, WaitReason, deferral_text};

use super::{Window, graph, millis};
use crate::log::RoundSnapshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Running,
    /// It waits for a limit, or is being retried.
    Held,
    Failed,
    /// It began, and its result was lost.
    Unknown,
    Deferred,
    Planned,
    Pending,
    Skipped,
    Cancelled,
    Done,
    Unchanged,
    LeftOut,
}

impl State {
    pub fn of(snapshot: &RoundSnapshot<'_>, object: &Object) -> Self {
        match (object.running(), &object.wait_reason) {
            (Some(_), _) if snapshot.is_over => return Self::Unknown,
            (Some(_), Some(WaitReason::Limit(_) | WaitReason::Retry { .. } | WaitReason::Settle(_))) => {
                return Self::Held;
            }
            (Some(_), _) => return Self::Running,
            (None, _) => {}
        }
        match object.outcome.as_ref().map(|outcome| outcome.kind) {
            Some(OutcomeKind::Applied | OutcomeKind::Planned) => Self::Done,
            Some(OutcomeKind::Failed) => Self::Failed,
            Some(OutcomeKind::Skipped) => Self::Skipped,
            Some(OutcomeKind::Cancelled) => Self::Cancelled,
            Some(OutcomeKind::Deferred) => Self::Deferred,
            Some(OutcomeKind::LeftOut) => Self::LeftOut,
            Some(OutcomeKind::Unknown | OutcomeKind::Invalid) => Self::Unknown,
            None if object.deferred.is_some() || object.is_undecided => Self::Deferred,
            None if object.has_change() && snapshot.round.stage == Stage::Plan => Self::Planned,
            None if object.has_change() => Self::Pending,
            // What has no planned change, such as an ephemeral resource, stands as its last operation has ended.
            None => match object.operations.last() {
                Some(last) if last.failed => Self::Failed,
                Some(last) if !matches!(last.verb, Verb::Refresh | Verb::Plan) => Self::Done,
                _ => Self::Unchanged,
            },
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Filter {
    #[default]
    All,
    Changes,
    Create,
    Update,
    Destroy,
    Running,
    Held,
    Failed,
    Deferred,
    Deposed,
    Tainted,
    Drifted,
}

impl Filter {
    pub const ALL: [Self; 12] = {
        use Filter::*;
        [All, Changes, Create, Update, Destroy, Running, Held, Failed, Deferred, Deposed, Tainted, Drifted]
    };

    pub fn keeps(self, object: &Object, state: State) -> bool {
        let action = if object.deferred.is_some() { None } else { object.action };
        match self {
            Self::All => true,
            Self::Changes => object.has_change() && object.deferred.is_none(),
            Self::Create => matches!(action, Some(Action::Create | Action::CreateAndForget)),
            Self::Update => action == Some(Action::Update),
            Self::Destroy => object.will_be_destroyed(),
            Self::Running => state == State::Running,
            Self::Held => state == State::Held,
            Self::Failed => matches!(state, State::Failed | State::Unknown),
            Self::Deferred => object.deferred.is_some() || state == State::Deferred,
            Self::Deposed => {
                !object.deposed_key.is_empty() || object.outcome.iter().any(|it| !it.left_deposed_key.is_empty())
            }
            Self::Tainted => object.is_tainted(),
            Self::Drifted => object.has_drifted(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// Words that must all be in an address, in any case.
    search: String,
    pub filter: Filter,
    /// The address of a component block or instance. Empty for all.
    component: String,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.filter == Filter::All && self.search.trim().is_empty()
    }

    pub fn finds(&self) -> impl Fn(&str) -> bool {
        let words: Vec<_> = self.search.split_whitespace().map(str::to_lowercase).collect();
        move |address| {
            words.is_empty() || {
                let address = address.to_lowercase();
                words.iter().all(|word| address.contains(word))
            }
        }
    }

    /// Each chosen component instance with its chosen objects, by address.
    pub fn of<'s>(&self, snapshot: &RoundSnapshot<'s>) -> Vec<(&'s Component, Vec<&'s Object>)> {
        let finds = self.finds();
        let keeps = |object: &&Object| self.filter.keeps(object, State::of(snapshot, object)) && finds(&object.address);
        let chosen = snapshot.layout.groups.iter().filter(|group| {
            let component = group.component(snapshot.round);
            ["", &component.block, &component.address].contains(&self.component.as_str())
        });
        chosen
            .map(|group| (group.component(snapshot.round), group.objects(snapshot.round).filter(keeps).collect()))
            .collect()
    }
}

pub fn list(snapshot: &RoundSnapshot<'_>, selection: &Selection, window: Window) -> Json {
    enum Entry<'s> {
        Heading(&'s Component),
        Object(&'s Object),
    }
    let mut entries = Vec::new();
    for (component, objects) in selection.of(snapshot) {
        if !objects.is_empty() || selection.is_everything() {
            entries.push(Entry::Heading(component));
            entries.extend(objects.into_iter().map(Entry::Object));
        }
    }
    window.show(&entries, |entry| match entry {
        Entry::Heading(component) => graph::instance(snapshot, component),
        Entry::Object(object) => row(snapshot, object),
    })
}

/// What names an object, and what the plan says of it.
pub fn identity(snapshot: &RoundSnapshot<'_>, object: &Object) -> Json {
    json!({
        "kind": "object",
        "label": object.label(),
        "component": snapshot.round[object.component].address,
        "address": object.address,
        "deposedKey": object.deposed_key,
        "action": object.action,
        "reason": object.reason(),
        "deferred": object.deferred.map(deferral_text),
        "isTainted": object.is_tainted(),
        "isMoved": object.is_moved(),
        "isImported": object.is_imported(),
        "isUndecided": object.is_undecided,
        "sharedWith": object.shared_with,
        "hasDrifted": object.has_drifted(),
    })
}

pub fn row(snapshot: &RoundSnapshot<'_>, object: &Object) -> Json {
    let state = State::of(snapshot, object);
    let failure = object.operations.iter().rfind(|operation| operation.failed);
    let shown = match state {
        State::Deferred | State::Pending | State::Skipped | State::Cancelled | State::LeftOut => None,
        _ => object.running().or(failure).or(object.operations.last()),
    };
    let mut row = identity(snapshot, object);
    row["state"] = json!(state);
    row["operation"] = json!(shown.map(|each| operation(snapshot, each)));
    row["outcome"] = json!(object.outcome.as_ref().filter(|it| it.kind != OutcomeKind::Applied).map(|it| it.words()));
    row["leftovers"] = json!(object.leftovers());
    row["hold"] = json!(object.wait_reason.as_ref().map(wait_reason));
    row["lastLine"] = json!(object.output.back());
    row
}

pub fn operation(snapshot: &RoundSnapshot<'_>, operation: &Operation) -> Json {
    let (doing, done) = operation.verb.words();
    json!({
        "verb": operation.verb,
        "word": if operation.ended.is_some() && !operation.failed { done } else { doing },
        "began": millis(operation.began),
        "elapsed": millis(end_of(snapshot, operation).saturating_sub(operation.began)),
        "isRunning": operation.ended.is_none(),
        "failed": operation.failed,
    })
}

pub fn end_of(snapshot: &RoundSnapshot<'_>, operation: &Operation) -> Duration {
    operation.ended.unwrap_or(snapshot.now)
}

fn wait_reason(wait_reason: &WaitReason) -> Json {
    match wait_reason {
        WaitReason::Limit(pattern) => json!({"kind": "limit", "pattern": pattern}),
        WaitReason::Provisioner(name) => json!({"kind": "provisioner", "name": name}),
        WaitReason::Settle(settle) => json!({"kind": "settle", "settle": millis(*settle)}),
        WaitReason::Retry { attempt, attempts, delay, error } => {
            json!({"kind": "retry", "attempt": attempt, "attempts": attempts, "delay": millis(*delay), "error": error})
        }
    }
}

pub fn detail(snapshot: &RoundSnapshot<'_>, label: &str) -> Option<Json> {
    let object =
        snapshot.round.objects.iter().find(|each| label.starts_with(&each.address) && each.label() == label)?;
    let mut detail = row(snapshot, object);
    detail["provider"] = json!(object.provider);
    detail["operations"] = object.operations.iter().map(|each| operation(snapshot, each)).collect();
    detail["output"] = json!(object.output);
    detail["change"] = json!(object.change());
    detail["drift"] = json!(object.drift());
    Some(detail)
}
