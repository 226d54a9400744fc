//! Small methods on the generated messages.

use crate::v1::run_status::Phase;
use crate::v1::{Event, OutputUser, Run, RunStatus, event, hazard};

impl Phase {
    /// Whether a run in this phase has ended.
    pub fn is_final(self) -> bool {
        self >= Self::Succeeded
    }
}

impl Event {
    /// The status that this event reports, if it reports one.
    pub fn status(&self) -> Option<&RunStatus> {
        match &self.event {
            Some(event::Event::Status(status)) => Some(status),
            _ => None,
        }
    }

    /// Moves on to the round and the stage that this status begins. Every event until the next status has those.
    pub fn enter(&mut self, status: &RunStatus) {
        let stage = match status.phase() {
            _ if status.round == 0 => event::Stage::Unspecified,
            Phase::Applying => event::Stage::Apply,
            phase if phase.is_final() && status.round == self.round => self.stage(),
            _ => event::Stage::Plan,
        };
        self.round = status.round;
        self.set_stage(stage);
    }
}

impl Run {
    /// The phase of its latest status.
    pub fn phase(&self) -> Phase {
        self.status.as_ref().map_or(Phase::Unspecified, RunStatus::phase)
    }
}

impl OutputUser {
    /// Such as `shop/production, blog/staging`.
    pub fn list(users: &[Self]) -> String {
        users.iter().map(|user| format!("{}/{}", user.stack, user.deployment)).collect::<Vec<_>>().join(", ")
    }
}

impl hazard::Kind {
    /// As `--accept` takes it, such as `used-output`.
    pub fn flag_value(self) -> String {
        self.as_str_name().to_lowercase().replace('_', "-")
    }
}
