//! The stacks whose published values a deployment was applied with, and the deployments that use its own.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value as Json, json};
use stackwire_client::{Client, Error, ErrorKind};
use stackwire_proto::v1::{
    GetPublishedOutputsRequest, GetServerRequest, ListStacksRequest, OutputUser, Permission, PublishedOutput,
};

use super::Place;
use crate::call::{ApiResult, Caller, JsonBody, reply};

/// How many stacks are asked at once. Only a publisher knows its users, so each has to be.
const AT_ONCE: usize = 8;

pub async fn links(caller: Caller, JsonBody(place): JsonBody<Place>) -> ApiResult {
    let client = caller.client()?;
    let stacks = client.list_stacks(ListStacksRequest::default()).await?.stacks;
    let asked: Vec<_> = stacks.into_iter().map(|stack| published(client, stack.name)).collect();
    let all: Vec<_> = stream::iter(asked).buffered(AT_ONCE).try_collect().await?;
    let (mut upstream, mut downstream) = (Vec::new(), Vec::new());
    for (stack, outputs) in &all {
        for output in outputs {
            let is_ours = output.deployments.is_empty() || output.deployments.contains(&place.deployment);
            for user in &output.users {
                if user.stack == place.stack && user.deployment == place.deployment {
                    let only = if let [only] = &output.deployments[..] { only } else { "" };
                    upstream.push(link(stack, only, output, user));
                }
                if *stack == place.stack && is_ours {
                    downstream.push(link(&user.stack, &user.deployment, output, user));
                }
            }
        }
    }
    reply(&json!({"upstream": upstream, "downstream": downstream}))
}

async fn published(client: &Client, stack: String) -> Result<(String, Vec<PublishedOutput>), Error> {
    // Being refused would put an entry in the audit log each time.
    let rights = client.get_server_for(GetServerRequest { stack: stack.clone(), ..Default::default() }).await?;
    if !rights.allowed().any(|it| it == Permission::Read) {
        return Ok((stack, Vec::new()));
    }
    let request = GetPublishedOutputsRequest { stack: stack.clone(), show_sensitive: false };
    match client.get_published_outputs(request).await {
        Ok(published) => Ok((stack, published.outputs)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok((stack, Vec::new())),
        Err(error) => Err(error),
    }
}

fn link(stack: &str, deployment: &str, output: &PublishedOutput, user: &OutputUser) -> Json {
    let name = output.output.as_ref().map(|it| &it.name);
    json!({"stack": stack, "deployment": deployment, "output": name, "isOutdated": user.outdated})
}
