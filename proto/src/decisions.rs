//! The rules for approving, rejecting and cancelling a run, which a server and a replay share.
//!
//! Invariant: a round gets one answer, which may take several approvals, and a run one cancel of each kind. Whatever repeats one of them decides nothing.

use std::time::{Duration, SystemTime};

use crate::refusal::Refusal;
use crate::v1::decision::Kind;
use crate::v1::run_status::{EndReason, Phase, WaitReason};
use crate::v1::{ApproveRunRequest, CancelRunRequest, Decision, ErrorReason, RejectRunRequest, Run, WaitRunRequest};

const LONGEST_NAME: usize = 200;
const LONGEST_REASON: usize = 4 << 10;
const DEFAULT_WAIT: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// As much of a caller's name as is kept.
pub fn shortened_name(name: &str) -> &str {
    &name[..name.floor_char_boundary(LONGEST_NAME)]
}

impl Decision {
    fn new(kind: Kind, round: u32, by: &str) -> Self {
        let by = if by.is_empty() { "an operator" } else { shortened_name(by) }.to_owned();
        Self { kind: kind.into(), round, by, time: Some(SystemTime::now().into()), ..Self::default() }
    }

    /// For the status that it leads to.
    pub fn sentence(&self) -> String {
        let Self { round, by, reason, .. } = self;
        match self.kind() {
            Kind::Approve => format!("Approved by {by}."),
            Kind::Reject if reason.is_empty() => format!("Round {round} was rejected by {by}."),
            Kind::Reject => format!("Round {round} was rejected by {by}: {reason}"),
            Kind::Cancel | Kind::Unspecified => "The run was cancelled.".to_owned(),
        }
    }

    /// Nothing for an approval.
    pub fn end_reason(&self) -> Option<EndReason> {
        match self.kind() {
            Kind::Reject => Some(EndReason::Rejected),
            Kind::Cancel => Some(EndReason::CancelRequested),
            Kind::Approve | Kind::Unspecified => None,
        }
    }
}

impl From<&ApproveRunRequest> for Decision {
    fn from(request: &ApproveRunRequest) -> Self {
        Self { all_rounds: request.all_rounds, ..Self::new(Kind::Approve, request.round, &request.approved_by) }
    }
}

impl From<&RejectRunRequest> for Decision {
    fn from(request: &RejectRunRequest) -> Self {
        let reason = request.reason[..request.reason.floor_char_boundary(LONGEST_REASON)].to_owned();
        Self { reason, ..Self::new(Kind::Reject, request.round, &request.rejected_by) }
    }
}

impl From<&CancelRunRequest> for Decision {
    fn from(request: &CancelRunRequest) -> Self {
        Self { graceful: request.graceful, ..Self::new(Kind::Cancel, 0, &request.cancelled_by) }
    }
}

impl WaitRunRequest {
    /// How long to wait at most.
    pub fn longest_wait(&self) -> Duration {
        self.timeout.map_or(DEFAULT_WAIT, |timeout| Duration::try_from(timeout).unwrap_or_default().min(LONGEST_WAIT))
    }
}

impl crate::v1::DeploymentStatus {
    /// The apply that is not mended, if a later one would otherwise hide it.
    pub fn earlier_failure(&self) -> Option<&Run> {
        self.unmended_apply.as_ref().filter(|it| self.last_apply.as_ref().is_some_and(|last| last.id != it.id))
    }
}

impl Run {
    fn round(&self) -> u32 {
        self.status.as_ref().map_or(0, |status| status.round)
    }

    /// Whether its round awaits approval, and nobody has approved, rejected or cancelled it yet.
    pub fn needs_answer(&self) -> bool {
        let Some(status) = &self.status else { return false };
        // An approval is taken back if the ephemeral values are lost, and must then be given again.
        let is_asked_again = status.wait_reason() == WaitReason::InputsLost;
        let is_answered = self.decisions.last().is_some_and(|it| it.round == status.round && it.approvals_missing == 0)
            && !is_asked_again;
        status.phase() == Phase::AwaitingApproval && !self.cancel_requested && !is_answered
    }
}

/// What to record for a caller's decision, with the round that it means. Nothing if it repeats an earlier one.
pub fn decide(run: &Run, asked: Decision) -> Result<Option<Decision>, Refusal> {
    let id = &run.id;
    let current = run.round();
    if asked.kind() == Kind::Cancel {
        let is_harder = !asked.graceful && run.decisions.last().is_some_and(|earlier| earlier.graceful);
        let is_due = !run.phase().is_final() && (!run.cancel_requested || is_harder);
        return Ok(if is_due { Some(Decision { round: current, ..asked }) } else { None });
    }
    let round = if asked.round == 0 { current } else { asked.round };
    let refusal = |reason, message| {
        Refusal::new(reason, message).with("run", id).with("round", current).with("phase", run.phase().as_str_name())
    };
    if round == current && run.needs_answer() {
        let has_hazards = run.status.as_ref().is_some_and(|status| !status.hazards.is_empty());
        let message = if asked.all_rounds && run.require_approval {
            format!("run {id} requires the approval of each round by itself")
        } else if asked.all_rounds && asked.round == 0 && has_hazards {
            format!(
                "round {round} of run {id} has a hazard, which `--all-rounds` does not cover; read it with `stackwire \
                 runs show {id}`, and approve it with `--round {round}`"
            )
        } else {
            return Ok(Some(Decision { round, ..asked }));
        };
        return Err(refusal(ErrorReason::RoundMustBeNamed, message));
    }
    let is_meant = |it: &&Decision| it.kind() != Kind::Cancel && (it.round == round || asked.round == 0);
    let message = match run.decisions.iter().rfind(is_meant) {
        Some(earlier) if earlier.kind == asked.kind && earlier.all_rounds >= asked.all_rounds => return Ok(None),
        Some(Decision { round, by, kind, approvals_missing: 0, .. }) => {
            let answer = if *kind == i32::from(Kind::Approve) { "approved" } else { "rejected" };
            format!("run {id} does not await approval of round {round}: {by} has {answer} it")
        }
        _ if run.needs_answer() => format!("run {id} awaits approval of round {current}, not of round {round}"),
        _ if run.cancel_requested => format!("run {id} does not await approval: it has been cancelled"),
        _ => format!("run {id} does not await approval: its status is {}", run.phase().in_words()),
    };
    Err(refusal(ErrorReason::RoundNotWaiting, message))
}
