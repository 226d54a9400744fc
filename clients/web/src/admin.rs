//! The routes of the admin's views.

use std::sync::Arc;

use axum::Router;
use axum::routing::post;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use stackwire_proto::v1::{CreateWorkerTokenRequest, ListWorkersRequest, RevokeWorkerTokensRequest};

use super::Site;
use super::call::{ApiResult, Caller, JsonBody, reply};
use super::responses::since_epoch;

pub(super) fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/ui/api/workers", post(workers))
        .route("/ui/api/workers/create-token", post(create_worker_token))
        .route("/ui/api/workers/revoke-tokens", post(revoke_worker_tokens))
}

async fn workers(caller: Caller) -> ApiResult {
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
struct Pool {
    pool: String,
}

async fn create_worker_token(caller: Caller, JsonBody(Pool { pool }): JsonBody<Pool>) -> ApiResult {
    reply(&json!({"token": caller.client()?.create_worker_token(CreateWorkerTokenRequest { pool }).await?.token}))
}

async fn revoke_worker_tokens(caller: Caller, JsonBody(Pool { pool }): JsonBody<Pool>) -> ApiResult {
    let request = RevokeWorkerTokensRequest { pool, ..Default::default() };
    reply(&json!({"revoked": caller.client()?.revoke_worker_tokens(request).await?.revoked}))
}
