//! A component instance within one round.

use std::time::Duration;

use serde::Serialize;
use stackwire_proto::v1::Totals;

use super::{Action, ObjectId, Outcome, OutcomeKind, Stage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct ComponentId(pub(super) usize);

/// What the `for_each` of a component or an embedded stack came to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expansion {
    /// With the instances that the state has.
    Unknown(Vec<String>),
    Instances(Vec<String>),
}

/// Where a component instance stands in the current stage. The most urgent come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ComponentStatus {
    Failed,
    Unknown,
    Planning,
    Applying,
    Pending,
    Skipped,
    Cancelled,
    Deferred,
    Planned,
    Applied,
    LeftOut,
}

#[derive(Debug, Default)]
pub struct Component {
    pub address: String,
    /// The address of its block in the component graph.
    pub block: String,
    /// The stage that it is at work on, if it is.
    pub(super) working: Option<Stage>,
    /// Of the current stage.
    pub outcome: Option<Outcome>,
    /// What the plan does to the component instance as a whole.
    pub action: Option<Action>,
    pub objects: Vec<ObjectId>,
    /// When it began and ended its work in the current stage.
    pub began: Option<Duration>,
    pub ended: Option<Duration>,
    /// The totals of its plan, and of its apply so far.
    pub planned: Option<Totals>,
    pub applied: Option<Totals>,
    /// How many more objects its plan has only counted.
    pub unchanged: usize,
    /// Steps of the current stage: objects to plan, then creates, updates, deletes and reads to make.
    pub steps: usize,
    pub steps_done: usize,
    pub steps_failed: usize,
    pub(super) steps_to_apply: usize,
}

impl Component {
    pub fn status(&self) -> ComponentStatus {
        match (self.outcome.as_ref().map(|outcome| outcome.kind), self.working) {
            (Some(OutcomeKind::Planned), _) => ComponentStatus::Planned,
            (Some(OutcomeKind::Applied), _) => ComponentStatus::Applied,
            (Some(OutcomeKind::Failed), _) => ComponentStatus::Failed,
            (Some(OutcomeKind::Skipped), _) => ComponentStatus::Skipped,
            (Some(OutcomeKind::Cancelled), _) => ComponentStatus::Cancelled,
            (Some(OutcomeKind::Deferred), _) => ComponentStatus::Deferred,
            (Some(OutcomeKind::LeftOut), _) => ComponentStatus::LeftOut,
            (Some(OutcomeKind::Unknown | OutcomeKind::Invalid), _) => ComponentStatus::Unknown,
            (None, Some(Stage::Plan)) => ComponentStatus::Planning,
            (None, Some(Stage::Apply)) => ComponentStatus::Applying,
            (None, None) => ComponentStatus::Pending,
        }
    }

    /// Whether its plan leaves something for a later round.
    pub fn is_deferred(&self) -> bool {
        self.planned.is_some_and(|totals| totals.defer > 0)
    }

    pub fn is_working(&self) -> bool {
        self.working.is_some()
    }

    pub(super) fn begin(&mut self, stage: Stage, now: Duration) {
        self.working = Some(stage);
        (self.outcome, self.ended) = (None, None);
        self.began.get_or_insert(now);
    }

    pub(super) fn end(&mut self, outcome: Outcome, now: Duration) {
        self.working = None;
        (self.outcome, self.ended) = (Some(outcome), Some(now));
    }

    pub(super) fn begin_apply(&mut self) {
        if self.status() != ComponentStatus::Deferred || self.steps_to_apply > 0 {
            (self.outcome, self.ended) = (None, None);
        }
        (self.working, self.began) = (None, None);
        (self.steps, self.steps_done, self.steps_failed) = (self.steps_to_apply, 0, 0);
    }
}
