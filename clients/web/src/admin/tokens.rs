//! Named tokens, and who is signed in.

use prost_types::Duration;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use stackwire_proto::v1::{CreateTokenRequest, ListTokensRequest, RevokeTokenRequest};

use crate::call::{ApiResult, Caller, JsonBody, reply};
use crate::responses::since_epoch;

const SECONDS_PER_DAY: i64 = 24 * 3600;

pub async fn list(caller: Caller) -> ApiResult {
    let tokens = caller.client()?.list_tokens(ListTokensRequest {}).await?.tokens;
    reply(&Json::from_iter(tokens.iter().map(|token| {
        json!({
            "name": token.name,
            "kind": token.kind().as_str_name(),
            "grants": token.grants,
            "created": token.create_time.map(since_epoch),
            "createdBy": token.created_by,
            "expires": token.expire_time.map(since_epoch),
        })
    })))
}

#[derive(Deserialize)]
pub struct NewToken {
    name: String,
    grants: Vec<String>,
    /// With 0 it never expires.
    days: u32,
}

pub async fn create(caller: Caller, JsonBody(NewToken { name, grants, days }): JsonBody<NewToken>) -> ApiResult {
    let lifetime = Some(Duration { seconds: i64::from(days) * SECONDS_PER_DAY, nanos: 0 });
    reply(&json!({"token": caller.client()?.create_token(CreateTokenRequest { name, grants, lifetime }).await?.secret}))
}

#[derive(Deserialize)]
pub struct Named {
    name: String,
}

pub async fn revoke(caller: Caller, JsonBody(Named { name }): JsonBody<Named>) -> ApiResult {
    let request = RevokeTokenRequest { name, ..Default::default() };
    reply(&json!({"revoked": caller.client()?.revoke_token(request).await?.revoked}))
}
