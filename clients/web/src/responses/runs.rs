//! A run as a list or a heading shows it.

use prost_types::Timestamp;
use serde_json::{Value as Json, json};
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{Decision, Run, RunStatus, Targeting};

use super::totals;

pub fn run(run: &Run) -> Json {
    let revision = run.revision.as_ref();
    json!({
        "id": run.id,
        "stack": run.stack,
        "deployment": run.deployment,
        "mode": run.mode().as_str_name(),
        "planOnly": run.plan_only,
        "isPartial": run.targeting.as_ref().is_some_and(Targeting::leaves_something_out),
        "startedBy": run.started_by,
        "message": run.message,
        "labels": run.labels,
        "revision": revision.map(|it| json!({"commit": it.commit, "branch": it.branch, "isDirty": it.dirty})),
        "autoApprove": run.auto_approve,
        "savedPlan": run.saved_plan,
        "decisions": Json::from_iter(run.decisions.iter().map(decision)),
        "needsAnswer": run.needs_answer(),
        "created": run.create_time.map(since_epoch),
        "ended": run.end_time.map(since_epoch),
        "status": status(run.status.as_ref().unwrap_or(&RunStatus::default())),
    })
}

fn status(status: &RunStatus) -> Json {
    json!({
        "phase": status.phase().as_str_name(),
        "round": status.round,
        "reasons": status.reasons,
        "planned": status.planned.map(totals),
        "applied": status.applied.map(totals),
        // A plan goes back into the queue only once it is approved.
        "awaitsTurn": status.phase() == Phase::Queued && status.planned.is_some(),
        "blockingRun": status.blocking_run,
        "endReason": status.end_reason().as_str_name(),
        "hazardKinds": std::collections::BTreeSet::from_iter(status.hazards.iter().map(|it| it.kind().flag_value())),
    })
}

fn decision(decision: &Decision) -> Json {
    json!({
        "kind": decision.kind().as_str_name(),
        "round": decision.round,
        "by": decision.by,
        "approvalsMissing": decision.approvals_missing,
        "isGraceful": decision.graceful,
    })
}

/// In milliseconds.
pub fn since_epoch(time: Timestamp) -> f64 {
    time.seconds as f64 * 1e3 + f64::from(time.nanos) / 1e6
}
