//! The routes that say who the caller is, and what the page should offer them. The service still checks each call.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::post;
use serde_json::json;
use stackwire_proto::v1::{GetServerRequest, Permission, RevokeTokenRequest};

use super::Site;
use super::call::{ApiResult, Caller, JsonBody, Shared, reply};
use super::deployments::Place;

pub(super) fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/ui/api/session", post(session))
        .route("/ui/api/allowed", post(allowed))
        .route("/ui/api/sign-out", post(sign_out))
}

async fn session(State(site): Shared, caller: Caller) -> ApiResult {
    if let Some(replay) = site.source.replay() {
        return reply(&json!({"name": "recording", "grants": [], "isAdmin": false, "replay": replay}));
    }
    let server = caller.client()?.get_server().await?;
    let is_admin = server.allowed().any(|it| it == Permission::Administer);
    reply(&json!({"name": server.name, "grants": server.grants, "isAdmin": is_admin, "replay": null}))
}

/// A token that was pasted in has other uses, and stays.
async fn sign_out(caller: Caller) -> ApiResult {
    if caller.1.caller.is_person() {
        caller.client()?.revoke_token(RevokeTokenRequest::default()).await?;
    }
    reply(&json!({}))
}

async fn allowed(caller: Caller, JsonBody(Place { stack, deployment }): JsonBody<Place>) -> ApiResult {
    let server = caller.client()?.get_server_for(GetServerRequest { stack, deployment }).await?;
    let may = |permission| server.allowed().any(|it| it == permission);
    reply(&json!({"plan": may(Permission::Plan), "apply": may(Permission::Apply), "approve": may(Permission::Approve)}))
}
