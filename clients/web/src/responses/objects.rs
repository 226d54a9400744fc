//! The objects of a round, as the rows of a list or in full.

use std::time::Duration;

use serde_json::{Value as Json, json};
use stackwire_view::{Component, Object, Operation, Outcome, OutcomeKind, WaitReason, deferral_text};

use super::selection::{Selection, State};
use super::{Window, diagnostics, graph, millis};
use crate::log::RoundSnapshot;

/// How many of an object's diagnostics its own pane shows.
const LISTED: usize = 10;

/// `open` is an object whose position in the list is wanted too.
pub fn list(snapshot: &RoundSnapshot<'_>, selection: &Selection, window: Window, open: Option<&Object>) -> Json {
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
    let mut shown = window.show(&entries, |entry| match entry {
        Entry::Heading(component) => graph::instance(snapshot, component),
        Entry::Object(object) => row(snapshot, object),
    });
    let position =
        |open: &Object| entries.iter().position(|it| matches!(it, Entry::Object(it) if std::ptr::eq(*it, open)));
    shown["open"] = json!(open.and_then(position));
    shown["counts"] = selection.counts(snapshot);
    shown
}

/// An address, with what the round has there for a link to lead to.
pub fn reference(snapshot: &RoundSnapshot<'_>, label: &str) -> Json {
    let object = snapshot.round.object(label).map(|_| "resource");
    json!({"label": label, "kind": object.or(snapshot.round.component(label).map(|_| "component"))})
}

pub fn blocker(snapshot: &RoundSnapshot<'_>, outcome: Option<&Outcome>) -> Json {
    json!(outcome.filter(|it| !it.blocked_by.is_empty()).map(|it| reference(snapshot, &it.blocked_by)))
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
        State::Deferred | State::Pending | State::NotApplied | State::Skipped | State::Cancelled | State::LeftOut => {
            None
        }
        _ => object.running().or(failure).or(object.operations.last()),
    };
    let has_failed = matches!(state, State::Failed | State::Unknown);
    let error = has_failed.then(|| diagnostics::about(snapshot, object).find(|it| diagnostics::is_error(it))).flatten();
    let mut row = identity(snapshot, object);
    row["state"] = json!(state);
    row["operation"] = json!(shown.map(|each| operation(snapshot, each)));
    row["outcome"] = json!(object.outcome.as_ref().filter(|it| it.kind != OutcomeKind::Applied).map(|it| it.words()));
    row["leftovers"] = json!(object.leftovers());
    row["isLost"] = json!(object.is_left_destroyed());
    row["blockedBy"] = blocker(snapshot, object.outcome.as_deref());
    row["error"] = json!(error.and_then(|error| error.diagnostic.as_ref()).map(|error| &error.summary));
    row["hold"] = json!(object.wait_reason.as_deref().map(wait_reason));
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

pub fn detail(snapshot: &RoundSnapshot<'_>, object: &Object) -> Json {
    let mut detail = row(snapshot, object);
    detail["provider"] = json!(&*object.provider);
    detail["operations"] = object.operations.iter().map(|each| operation(snapshot, each)).collect();
    detail["output"] = json!(object.output);
    detail["earlierOutput"] = json!(object.earlier_output);
    let about = diagnostics::about(snapshot, object).take(LISTED);
    detail["diagnostics"] = about.map(|each| diagnostics::describe(snapshot, each)).collect();
    detail["change"] = json!(object.change());
    detail["drift"] = json!(object.drift());
    detail
}
