//! Starts a run from the configuration of an earlier one.

use serde::Deserialize;
use stackwire_proto::terraform1::stacks::PlanMode;
use stackwire_proto::v1::StartRunsRequest;

use super::Place;
use crate::call::{ApiError, ApiResult, Caller, JsonBody, reply};
use crate::responses;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Kind {
    Plan,
    Drift,
    Apply,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Start {
    #[serde(flatten)]
    place: Place,
    kind: Kind,
    /// The run whose configuration the question has named.
    from: String,
    request_id: String,
}

pub async fn start(caller: Caller, JsonBody(Start { place, kind, from, request_id }): JsonBody<Start>) -> ApiResult {
    let request = StartRunsRequest {
        stack: place.stack,
        deployments: vec![place.deployment],
        configuration_of_run: from,
        mode: if kind == Kind::Drift { PlanMode::RefreshOnly } else { PlanMode::Normal }.into(),
        plan_only: kind != Kind::Apply,
        // Nobody has seen this plan yet, so no rule may approve it.
        require_approval: kind == Kind::Apply,
        request_id,
        ..Default::default()
    };
    let started = caller.client()?.start_runs(request).await?;
    let problems = started.diagnostics.iter().filter_map(|it| it.diagnostic.as_ref());
    let refusal =
        || ApiError::invalid(Vec::from_iter(problems.map(|it| format!("{}. {}", it.summary, it.detail))).join("\n"));
    reply(&responses::run(started.runs.first().ok_or_else(refusal)?))
}
