//! A component instance within one round.

use std::time::Duration;

use serde::Serialize;
pub use stackwire_proto::terraform1::stacks::stack_change_progress::component_instance_status::Status as ComponentStatus;
use stackwire_proto::v1::Totals;

use super::{Action, ObjectId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct ComponentId(pub(super) usize);

/// What the `for_each` of a component or an embedded stack came to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Expansion {
    Unknown,
    Instances(Vec<String>),
}

#[derive(Debug, Default)]
pub struct Component {
    pub address: String,
    pub status: ComponentStatus,
    /// What the plan does to the component instance as a whole.
    pub action: Option<Action>,
    pub objects: Vec<ObjectId>,
    /// When it began and ended its work in the current stage.
    pub began: Option<Duration>,
    pub ended: Option<Duration>,
    /// The totals of its plan, and of its apply.
    pub planned: Option<Totals>,
    pub applied: Option<Totals>,
    /// Steps of the current stage: objects to plan, then creates, updates, deletes and reads to make.
    pub steps: usize,
    pub steps_done: usize,
    pub steps_failed: usize,
    pub(super) steps_to_apply: usize,
}

impl Component {
    pub fn is_working(&self) -> bool {
        matches!(self.status, ComponentStatus::Planning | ComponentStatus::Applying)
    }

    pub(super) fn set_status(&mut self, status: ComponentStatus, now: Duration) {
        self.status = status;
        if self.is_working() {
            self.began.get_or_insert(now);
        }
        self.ended = if self.is_working() || status == ComponentStatus::Pending { None } else { Some(now) };
    }

    pub(super) fn begin_apply(&mut self) {
        if self.status != ComponentStatus::Deferred || self.steps_to_apply > 0 {
            (self.status, self.began, self.ended) = (ComponentStatus::Pending, None, None);
        }
        (self.steps, self.steps_done, self.steps_failed) = (self.steps_to_apply, 0, 0);
    }
}
