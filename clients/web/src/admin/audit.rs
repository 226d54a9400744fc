//! The audit log.

use serde::Deserialize;
use serde_json::{Value as Json, json};
use stackwire_proto::v1::audit_entry::Action;
use stackwire_proto::v1::{AuditEntry, ListAuditRequest};

use crate::call::{ApiError, ApiResult, Caller, JsonBody, reply};
use crate::responses::since_epoch;

/// An empty field keeps all entries.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Query {
    who: String,
    action: String,
    stack: String,
    page: String,
}

pub async fn list(caller: Caller, JsonBody(Query { who, action, stack, page }): JsonBody<Query>) -> ApiResult {
    let mut request = ListAuditRequest { who, stack, page_token: page, ..Default::default() };
    if !action.is_empty() {
        request
            .push_actions(Action::from_str_name(&action).ok_or_else(|| ApiError::invalid("there is no such action"))?);
    }
    let listed = caller.client()?.list_audit(request).await?;
    reply(&json!({"entries": Json::from_iter(listed.entries.iter().map(entry)), "nextPage": listed.next_page_token}))
}

fn entry(entry: &AuditEntry) -> Json {
    json!({
        "number": entry.number,
        "time": entry.time.map(since_epoch),
        "who": entry.who,
        "action": entry.action().as_str_name(),
        "call": entry.call,
        "stack": entry.stack,
        "deployment": entry.deployment,
        "run": entry.run,
        "detail": entry.detail,
    })
}
