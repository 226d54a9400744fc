//! The routes that say who the caller is, and what the page should offer them. The service still checks each call.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::post;
use serde_json::json;
use stackwire_proto::v1::server::Role;

use super::Site;
use super::call::{ApiResult, Caller, JsonBody, Shared, reply};
use super::deployments::Place;

pub(super) fn routes() -> Router<Arc<Site>> {
    Router::new().route("/ui/api/session", post(session)).route("/ui/api/allowed", post(allowed))
}

async fn session(State(site): Shared, caller: Caller) -> ApiResult {
    if let Some(replay) = site.source.replay() {
        return reply(&json!({"name": "recording", "grants": [], "isAdmin": false, "replay": replay}));
    }
    let is_admin = caller.client()?.get_server().await?.role() == Role::Operator;
    let name = if is_admin { "operator" } else { "viewer" };
    reply(&json!({"name": name, "grants": [], "isAdmin": is_admin, "replay": null}))
}

async fn allowed(caller: Caller, _: JsonBody<Place>) -> ApiResult {
    let operates = caller.client()?.get_server().await?.role() == Role::Operator;
    reply(&json!({"plan": false, "apply": false, "approve": operates, "cancel": operates}))
}
