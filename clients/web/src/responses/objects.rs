//! How each object of a round stands, as a row of a list or in full, and which of them a search keeps.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use stackwire_view::{Action, Component, ComponentStatus, Object, Operation, Stage, Verb, WaitReason, deferral_text};

use super::{Window, graph, millis};
use crate::log::RoundSnapshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Running,
    /// It waits for a limit, or is being retried.
    Held,
    Failed,
    /// The round ended while it was running.
    Unfinished,
    Deferred,
    Planned,
    Pending,
    /// The round ended before its turn.
    Skipped,
    Done,
    Unchanged,
}

impl State {
    pub fn of(snapshot: &RoundSnapshot<'_>, object: &Object) -> Self {
        let last = object.operations.last();
        match (object.running(), &object.wait_reason) {
            (Some(_), _) if snapshot.is_over => return Self::Unfinished,
            (Some(_), Some(WaitReason::Limit(_) | WaitReason::Retry { .. })) => return Self::Held,
            (Some(_), _) => return Self::Running,
            _ if object.operations.iter().any(|operation| operation.failed) => return Self::Failed,
            _ if object.deferred.is_some() => return Self::Deferred,
            _ => {}
        }
        let last_verb = last.map(|operation| operation.verb);
        if !has_change(object) {
            let is_idle = last_verb.is_none_or(|verb| matches!(verb, Verb::Refresh | Verb::Plan));
            return if is_idle { Self::Unchanged } else { Self::Done };
        }
        let is_done = match object.action {
            _ if snapshot.round.stage == Stage::Plan => return Self::Planned,
            Some(Action::DestroyThenCreate) => last_verb == Some(Verb::Create),
            _ => last_verb.is_some_and(Verb::is_step),
        };
        match is_done || snapshot.round[object.component].status == ComponentStatus::Applied {
            true => Self::Done,
            false if snapshot.is_over => Self::Skipped,
            false => Self::Pending,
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
            Self::Changes => has_change(object) && object.deferred.is_none(),
            Self::Create => matches!(action, Some(Action::Create | Action::CreateAndForget)),
            Self::Update => action == Some(Action::Update),
            Self::Destroy => will_be_destroyed(object),
            Self::Running => state == State::Running,
            Self::Held => state == State::Held,
            Self::Failed => matches!(state, State::Failed | State::Unfinished),
            Self::Deferred => object.deferred.is_some(),
            Self::Deposed => !object.deposed_key.is_empty(),
            Self::Tainted => object.is_tainted(),
            Self::Drifted => object.has_drifted(),
        }
    }
}

pub fn has_change(object: &Object) -> bool {
    object.action.is_some_and(|action| action != Action::Keep) || object.is_moved() || object.is_imported()
}

pub fn will_be_destroyed(object: &Object) -> bool {
    object.deferred.is_none() && object.action.is_some_and(Action::destroys)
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
            ["", &group.block, &group.component(snapshot.round).address].contains(&self.component.as_str())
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
        "hasDrifted": object.has_drifted(),
    })
}

pub fn row(snapshot: &RoundSnapshot<'_>, object: &Object) -> Json {
    let state = State::of(snapshot, object);
    let failure = object.operations.iter().rfind(|operation| operation.failed);
    let shown = match state {
        State::Deferred | State::Pending | State::Skipped => None,
        _ => object.running().or(failure).or(object.operations.last()),
    };
    let mut row = identity(snapshot, object);
    row["state"] = json!(state);
    row["operation"] = json!(shown.map(|each| operation(snapshot, each)));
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
