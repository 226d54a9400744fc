//! The protections among a server's settings, and its policies.
//!
//! Invariant: an update changes only the protections, and only those that the admin has seen.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use stackwire_proto::v1::{GetSettingsRequest, Settings, UpdateSettingsRequest, settings};

use crate::call::{ApiError, ApiResult, Caller, JsonBody, reply};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Protection {
    deployments: String,
    approvers: u32,
    forbid_destroy: bool,
    require_approval: bool,
}

pub async fn list(caller: Caller) -> ApiResult {
    reply(&describe(caller.client()?.get_settings(GetSettingsRequest {}).await?))
}

#[derive(Deserialize)]
pub struct Update {
    version: u64,
    protections: Vec<Protection>,
}

pub async fn update(caller: Caller, JsonBody(Update { version, protections }): JsonBody<Update>) -> ApiResult {
    let client = caller.client()?;
    let current = client.get_settings(GetSettingsRequest {}).await?;
    // The service takes the version 0 for any, but here it is that of settings which were never changed.
    if current.version != version {
        return Err(ApiError::conflict("somebody has changed the settings meanwhile; go back, and look at them again"));
    }
    let protections = protections.into_iter().map(|it| {
        let Protection { deployments, approvers, forbid_destroy, require_approval } = it;
        settings::Protection { deployments, approvers, forbid_destroy, require_approval }
    });
    let settings = Some(Settings { protections: protections.collect(), ..current });
    reply(&describe(client.update_settings(UpdateSettingsRequest { settings, ..Default::default() }).await?))
}

fn describe(Settings { version, protections, policies, .. }: Settings) -> Json {
    let protections = protections.into_iter().map(|it| {
        let settings::Protection { deployments, approvers, forbid_destroy, require_approval } = it;
        Protection { deployments, approvers, forbid_destroy, require_approval }
    });
    let policies =
        policies.iter().map(|it| json!({"name": it.name, "deployments": it.deployments, "command": it.command}));
    json!({"version": version, "protections": Vec::from_iter(protections), "policies": Json::from_iter(policies)})
}
