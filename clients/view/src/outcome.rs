//! How a planned change or a component instance has ended, as the engine says it.

use stackwire_proto::terraform1::stacks::deferred::Reason;
use stackwire_proto::terraform1::stacks::stack_change_progress as wire;
pub use stackwire_proto::terraform1::stacks::stack_change_progress::outcome::Kind as OutcomeKind;
use stackwire_proto::terraform1::stacks::step::Kind as Step;

use super::{Action, Object, deferral_text, object_label};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub kind: OutcomeKind,
    /// The label of what has failed, for one that is skipped.
    pub blocked_by: String,
    pub reason: Reason,
    pub done: Vec<Step>,
    pub left_tainted: bool,
    pub left_deposed_key: String,
}

impl Outcome {
    pub(super) fn new(given: Option<&wire::Outcome>) -> Self {
        let Some(given) = given else { return Self::default() };
        let blocked_by = given.blocked_by.as_ref().map(|addr| object_label(&addr.text, &addr.deposed_key));
        Self {
            kind: given.kind(),
            blocked_by: blocked_by.unwrap_or_default(),
            reason: given.reason(),
            ..Self::default()
        }
    }

    pub(super) fn of_resource(given: &wire::ResourceOutcome) -> Self {
        Self {
            done: given.done().collect(),
            left_tainted: given.left_tainted,
            left_deposed_key: given.left_deposed_key.clone(),
            ..Self::new(given.outcome.as_ref())
        }
    }

    /// Whether something went otherwise than the plan said.
    pub fn is_bad(&self) -> bool {
        matches!(self.kind, OutcomeKind::Failed | OutcomeKind::Skipped | OutcomeKind::Cancelled | OutcomeKind::Unknown)
    }

    pub fn words(&self) -> String {
        match self.kind {
            OutcomeKind::Invalid => "ended".to_owned(),
            OutcomeKind::Planned => "planned".to_owned(),
            OutcomeKind::Applied => "applied".to_owned(),
            OutcomeKind::Failed => "failed".to_owned(),
            OutcomeKind::Skipped => format!("skipped, because {} failed", self.blocked_by),
            OutcomeKind::Cancelled => "cancelled".to_owned(),
            OutcomeKind::Deferred => format!("deferred, because {}", deferral_text(self.reason)),
            OutcomeKind::LeftOut => "left out".to_owned(),
            OutcomeKind::Unknown => "interrupted, so its result is not known".to_owned(),
        }
    }
}

impl Object {
    /// Whether its replacement has ended after the delete, with no create in the state.
    pub fn is_left_destroyed(&self) -> bool {
        let is_gone = |outcome: &Outcome| outcome.done.contains(&Step::Delete) && !outcome.done.contains(&Step::Create);
        self.action == Some(Action::DestroyThenCreate) && self.outcome.as_deref().is_some_and(is_gone)
    }

    /// What a change that has not been applied in full has left behind.
    pub fn leftovers(&self) -> Vec<String> {
        let Some(outcome) = &self.outcome else { return Vec::new() };
        let mut all = Vec::new();
        if self.is_left_destroyed() {
            let is_certain = outcome.kind != OutcomeKind::Unknown;
            all.push(format!(
                "it was DESTROYED, and {} created again",
                if is_certain { "not" } else { "may not have been" }
            ));
        }
        if outcome.left_tainted {
            all.push("it is left tainted".to_owned());
        }
        if !outcome.left_deposed_key.is_empty() && self.deposed_key.is_empty() {
            all.push(format!("the old object is left deposed as {}", outcome.left_deposed_key));
        }
        all
    }
}
