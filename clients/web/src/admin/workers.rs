//! The workers on other machines, and their pools' tokens.

use serde::Deserialize;
use serde_json::{Value as Json, json};
use stackwire_proto::v1::{CreateWorkerTokenRequest, ListWorkersRequest, RevokeWorkerTokensRequest};

use crate::call::{ApiResult, Caller, JsonBody, reply};
use crate::responses::since_epoch;

pub async fn list(caller: Caller) -> ApiResult {
    let workers = caller.client()?.list_workers(ListWorkersRequest {}).await?.workers;
    reply(&Json::from_iter(workers.iter().map(|worker| {
        json!({
            "name": worker.name,
            "pool": worker.pool,
            "maxRuns": worker.max_runs,
            "runs": worker.runs,
            "seen": worker.renew_time.map(since_epoch),
        })
    })))
}

#[derive(Deserialize)]
pub struct Pool {
    pool: String,
}

pub async fn create_token(caller: Caller, JsonBody(Pool { pool }): JsonBody<Pool>) -> ApiResult {
    reply(&json!({"token": caller.client()?.create_worker_token(CreateWorkerTokenRequest { pool }).await?.token}))
}

pub async fn revoke_tokens(caller: Caller, JsonBody(Pool { pool }): JsonBody<Pool>) -> ApiResult {
    let request = RevokeWorkerTokensRequest { pool, ..Default::default() };
    reply(&json!({"revoked": caller.client()?.revoke_worker_tokens(request).await?.revoked}))
}
