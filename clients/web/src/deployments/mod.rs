//! The routes about deployments: how each stands, what its state holds, and which stacks it is linked to.

mod links;
mod standing;
mod start;
mod state;

use std::sync::Arc;

use axum::Router;
use axum::routing::post;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use stackwire_client::Client;
use stackwire_proto::v1::{Deployment, ListStacksRequest, Stack};

use super::Site;
use super::call::{ApiError, ApiResult, Caller, JsonBody, reply};

pub(super) fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/ui/api/deployments", post(list))
        .route("/ui/api/deployment", post(describe))
        .route("/ui/api/deployment/start", post(start::start))
        .route("/ui/api/deployment/links", post(links::links))
        .route("/ui/api/deployment/outputs", post(state::outputs))
        .route("/ui/api/deployment/objects", post(state::objects))
        .route("/ui/api/deployment/versions", post(state::versions))
        .route("/ui/api/deployment/difference", post(state::difference))
}

/// Names a deployment or, in a list, leaves either name open.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Place {
    pub stack: String,
    pub deployment: String,
}

impl Place {
    async fn stacks(&self, client: &Client) -> Result<Vec<Stack>, ApiError> {
        let Self { stack, deployment } = self.clone();
        Ok(client.list_stacks(ListStacksRequest { stack, deployment, with_status: true }).await?.stacks)
    }

    async fn find(&self, client: &Client) -> Result<Deployment, ApiError> {
        let Self { stack, deployment } = self;
        let found = self.stacks(client).await?.into_iter().find(|it| it.name == *stack);
        let found = found.and_then(|it| it.deployments.into_iter().find(|it| it.name == *deployment));
        found.ok_or_else(|| {
            ApiError::not_found(format!(
                "nothing is deployed as {stack} / {deployment}, or your role does not cover it"
            ))
        })
    }
}

async fn list(caller: Caller, JsonBody(place): JsonBody<Place>) -> ApiResult {
    let stacks = place.stacks(caller.client()?).await?;
    let all = stacks.iter().flat_map(|stack| stack.deployments.iter().map(|it| standing::brief(&stack.name, it)));
    reply(&json!({"stacks": stacks.len(), "deployments": Json::from_iter(all)}))
}

async fn describe(caller: Caller, JsonBody(place): JsonBody<Place>) -> ApiResult {
    reply(&standing::in_full(&place.stack, &place.find(caller.client()?).await?))
}
