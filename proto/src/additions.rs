//! Small methods on the generated messages.

use crate::terraform1::stacks::stack_change_progress;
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

impl stack_change_progress::Event {
    /// Whether only Stackwire has this kind of event, and so sends it only to clients that ask for `extended_progress`.
    pub fn is_extension(&self) -> bool {
        matches!(
            self,
            Self::StillWorking(_)
                | Self::Retrying(_)
                | Self::WaitingForLimit(_)
                | Self::EphemeralResourceStatus(_)
                | Self::StackInstances(_)
                | Self::ExpansionUnknown(_)
        )
    }
}
