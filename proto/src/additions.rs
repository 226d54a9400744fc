//! Small methods on the generated messages.

use crate::terraform1::stacks::PlanMode;
use crate::v1::policy_result::Verdict;
use crate::v1::run_status::{EndReason, Phase, WaitReason};
use crate::v1::{Event, Run, RunStatus, event, hazard, run};

impl Phase {
    /// Such as `awaiting approval`.
    pub fn in_words(self) -> String {
        self.as_str_name().to_lowercase().replace('_', " ")
    }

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

    /// What it is for.
    pub fn kind(&self) -> run::Kind {
        match self.mode() {
            _ if self.plan_only => run::Kind::Plan,
            PlanMode::Destroy => run::Kind::Destroy,
            PlanMode::RefreshOnly => run::Kind::Refresh,
            PlanMode::Normal => run::Kind::Apply,
        }
    }
}

impl RunStatus {
    /// The status that follows this one in its round, without this one's reasons.
    pub fn then(&self, phase: Phase, reasons: Vec<String>) -> Self {
        Self { phase: phase.into(), reasons, wait_reason: 0, blocking_run: String::new(), ..self.clone() }
    }

    /// The same for a wait, whose reason decides its phase.
    pub fn waiting(&self, reason: WaitReason, reasons: Vec<String>) -> Self {
        use WaitReason::*;
        let is_queued = matches!(reason, Room | DeploymentHeld | GroupTurn | Worker);
        let phase = if is_queued { Phase::Queued } else { Phase::AwaitingApproval };
        Self { wait_reason: reason.into(), ..self.then(phase, reasons) }
    }

    /// The policies that have one of these verdicts.
    pub fn policies_that(&self, verdicts: &[Verdict]) -> Vec<&str> {
        self.policies.iter().filter(|it| verdicts.contains(&it.verdict())).map(|it| it.name.as_str()).collect()
    }

    /// Those that leave the plan to a person.
    pub fn holding_policies(&self) -> Vec<&str> {
        self.policies_that(&[Verdict::Hold, Verdict::Error, Verdict::Unspecified])
    }

    /// The status that ends the run.
    pub fn ended(&self, reason: EndReason, reasons: Vec<String>) -> Self {
        use EndReason::*;
        let phase = match reason {
            Completed => Phase::Succeeded,
            Unspecified | PlanFailed | ApplyFailed | PlanStale | NoProgress | StoreFailed | WorkerFailed | Refused => {
                Phase::Failed
            }
            CancelRequested | Rejected | ServerStopped | GroupFailed => Phase::Cancelled,
            ProcessDied => Phase::Interrupted,
        };
        Self { end_reason: reason.into(), ..self.then(phase, reasons) }
    }
}

impl hazard::Kind {
    /// As `--accept` takes it, such as `used-output`.
    pub fn flag_value(self) -> String {
        self.as_str_name().to_lowercase().replace('_', "-")
    }
}

impl crate::v1::Targeting {
    pub fn leaves_something_out(&self) -> bool {
        !self.targets.is_empty() || !self.excludes.is_empty()
    }
}

impl crate::v1::StartRunsRequest {
    pub fn leaves_something_out(&self) -> bool {
        self.targeting.as_ref().is_some_and(crate::v1::Targeting::leaves_something_out)
    }
}
