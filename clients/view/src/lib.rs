//! Folds the events of a run into a picture of it. Whatever draws a run reads this and nothing else.
//!
//! This crate is internal to Stackwire: its API may change in any release.
//!
//! Invariant: an event costs constant time, apart from one ordered-set update, however large the run is.
//! Invariant: any sequence of events is accepted. A log may be cut, joined late, or come from another engine.
//! Invariant: outcomes, steps and waits are only folded. `without_outcomes` has what a stream that lacks them needs.
//! Invariant: no clock is read. Times are offsets from the first event, so a replay gives the same view.

mod change;
mod component;
#[cfg(test)]
mod data_tests;
pub mod diff;
mod object;
mod order;
mod outcome;
mod planned;
mod progress;
mod round;
mod terraform_json;
#[cfg(test)]
mod tests;
mod without_outcomes;

use std::time::{Duration, SystemTime};

pub use stackwire_proto::data::Schema;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{Decision, Diagnostic, Event, RunStatus, event};

pub use self::change::{Action, Change, Drift, Invocation, OutputChange, StoredChange, deferral_text};
pub use self::component::{Component, ComponentId, ComponentStatus, Expansion};
pub use self::object::{Object, ObjectId, Operation, Verb, WaitReason, object_label};
pub use self::order::natural_order;
pub use self::outcome::{Outcome, OutcomeKind};
pub use self::round::{Round, Stage};
pub use self::terraform_json::terraform_json;

#[derive(Debug, Default)]
pub struct RunView {
    /// The latest status.
    pub status: RunStatus,
    /// Every round before the current one.
    pub earlier_rounds: Vec<Round>,
    pub round: Round,
    pub diagnostics: Vec<Diagnostic>,
    /// Who has approved, rejected or cancelled the run. Oldest first.
    pub decisions: Vec<Decision>,
    /// When the latest event happened.
    pub elapsed: Duration,
    origin: Option<SystemTime>,
    keeps_unchanged: bool,
}

/// What an event changed, for a reader that reports changes one by one. It refers to the current round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update<'e> {
    /// The run's phase, its round, or why it waits.
    Phase,
    /// The last of [`RunView::diagnostics`] is new.
    Diagnostic,
    /// The instances of the component or embedded stack at this address.
    Expanded(&'e str),
    Component(ComponentId),
    /// The last operation of this object has begun.
    Began(ObjectId),
    Ended(ObjectId),
    /// Its change has had its outcome.
    Outcome(ObjectId),
    /// It is still going, or has a new [`WaitReason`].
    Continues(ObjectId),
    /// A line from a provisioner or an action, with its name.
    Output {
        object: ObjectId,
        from: &'e str,
        line: &'e str,
    },
}

impl RunView {
    /// A view that holds the values of unchanged objects too, which a large state makes costly.
    pub fn with_unchanged_objects() -> Self {
        Self { keeps_unchanged: true, ..Self::default() }
    }

    pub fn fold<'e>(&mut self, event: &'e Event) -> Option<Update<'e>> {
        if let Some(time) = event.time.and_then(|time| SystemTime::try_from(time).ok()) {
            let offset = time.duration_since(*self.origin.get_or_insert(time)).unwrap_or_default();
            self.elapsed = self.elapsed.max(offset);
        }
        match event.event.as_ref()? {
            event::Event::Status(status) => return self.set_status(status),
            event::Event::Progress(progress) => return self.round.progress(progress.event.as_ref()?, self.elapsed),
            event::Event::Diagnostic(diagnostic) => {
                self.diagnostics.push(diagnostic.clone());
                return Some(Update::Diagnostic);
            }
            event::Event::PlannedChange(change) => {
                self.round.planned(change.description.as_ref()?, self.keeps_unchanged)
            }
            event::Event::AppliedChange(change) => self.round.applied(change.description.as_ref()?),
            event::Event::StoredChange(change) => self.round.stored_changes.push(StoredChange::new(change)),
            event::Event::Graph(graph) => self.round.graph = graph.clone(),
            event::Event::Schema(schema) => self.round.schemas.add(schema),
            event::Event::Decision(decision) => self.decisions.push(decision.clone()),
        }
        None
    }

    pub fn has_ended(&self) -> bool {
        self.status.phase().is_final()
    }

    fn set_status(&mut self, status: &RunStatus) -> Option<Update<'static>> {
        let [now, before] = [status, &self.status].map(|it| (it.phase, it.round, it.wait_reason));
        self.status = status.clone();
        if status.round != self.round.number {
            let next = self.round.next(status.round);
            let ended = std::mem::replace(&mut self.round, next);
            if ended.number > 0 {
                self.earlier_rounds.push(ended);
            }
        }
        self.round.hazards.clone_from(&status.hazards);
        if status.phase() == Phase::Applying {
            self.round.begin_apply();
        }
        if now != before { Some(Update::Phase) } else { None }
    }
}

/// `count` with `noun`, in the plural where that is due.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
