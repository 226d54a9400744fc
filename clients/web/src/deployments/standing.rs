//! How a deployment stands, and why it needs a person.
//!
//! Invariant: only a whole success mends a failed apply. No plan does, and no queued run hides one that waits.

use serde::Serialize;
use serde_json::{Value as Json, json};
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{Deployment, DeploymentStatus, Run};

use crate::responses::run;

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Need {
    Waiting,
    Failed,
    /// An apply was cut short, by a crash or a cancel, or a create is still unresolved.
    Interrupted,
    Drifted,
}

pub fn brief(stack: &str, deployment: &Deployment) -> Json {
    let none = DeploymentStatus::default();
    let status = deployment.status.as_ref().unwrap_or(&none);
    let waiting = status.unfinished.iter().find(|it| it.needs_answer());
    let working = || status.unfinished.iter().find(|it| it.phase() != Phase::Queued);
    json!({
        "stack": stack,
        "name": deployment.name,
        "stateVersion": deployment.state_version,
        "needs": needs(status),
        "lastApply": status.last_apply.as_ref().map(run),
        "failedAttempt": status.failed_attempt.as_ref().map(run),
        "earlierFailure": status.earlier_failure().map(run),
        "current": waiting.or_else(working).or(status.unfinished.first()).map(run),
        "unfinishedCount": status.unfinished.len(),
        "unresolvedCount": status.unresolved_creates.len(),
        "drifted": drifted(status),
    })
}

pub fn in_full(stack: &str, deployment: &Deployment) -> Json {
    let status = deployment.status.clone().unwrap_or_default();
    let mut described = brief(stack, deployment);
    described["lastSuccess"] = json!(status.last_success.as_ref().map(run));
    described["unfinished"] = status.unfinished.iter().map(run).collect();
    described["unresolvedCreates"] = json!(status.unresolved_creates);
    described["driftChecks"] = status.drift_check.iter().chain(&status.later_drift_check).map(run).collect();
    described
}

fn needs(status: &DeploymentStatus) -> Vec<Need> {
    let health = status.unmended_apply.as_ref().map(Run::phase);
    let is_cut_short = matches!(health, Some(Phase::Interrupted | Phase::Cancelled));
    let all = [
        (Need::Waiting, status.unfinished.iter().any(Run::needs_answer)),
        (Need::Failed, health == Some(Phase::Failed) || status.failed_attempt.is_some()),
        (Need::Interrupted, is_cut_short || !status.unresolved_creates.is_empty()),
        (Need::Drifted, drifted(status) > 0),
    ];
    all.into_iter().filter_map(|(need, holds)| holds.then_some(need)).collect()
}

/// A later check of only a part can add to what is known, but cannot clear the rest.
fn drifted(status: &DeploymentStatus) -> u32 {
    let checks = status.drift_check.iter().chain(&status.later_drift_check);
    checks.filter_map(|check| Some(check.status.as_ref()?.planned?.drift)).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use stackwire_proto::v1::{RunStatus, Totals};

    use super::*;

    fn run_in(phase: Phase, drift: u32) -> Run {
        let planned = Some(Totals { drift, ..Totals::default() });
        let status = Some(RunStatus { phase: phase.into(), planned, ..RunStatus::default() });
        Run { id: phase.in_words(), status, ..Run::default() }
    }

    #[test]
    fn nothing_later_hides_a_failed_apply_a_waiting_run_or_drift() {
        let status = DeploymentStatus {
            last_apply: Some(run_in(Phase::Succeeded, 0)),
            unmended_apply: Some(run_in(Phase::Failed, 0)),
            unfinished: vec![run_in(Phase::Queued, 0), run_in(Phase::AwaitingApproval, 0)],
            drift_check: Some(run_in(Phase::Succeeded, 2)),
            later_drift_check: Some(run_in(Phase::Failed, 0)),
            ..DeploymentStatus::default()
        };
        let latest_run = Some(Run { plan_only: true, ..run_in(Phase::Succeeded, 0) });
        let described = brief("shop", &Deployment { status: Some(status), latest_run, ..Deployment::default() });
        assert_eq!(described["needs"], json!(["waiting", "failed", "drifted"]));
        assert_eq!(described["current"]["status"]["phase"], "AWAITING_APPROVAL");
        assert_eq!(described["drifted"], 2);
        assert_eq!(described["earlierFailure"]["status"]["phase"], "FAILED");
    }
}
