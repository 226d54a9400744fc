//! Passes outputs between the stacks of one store.

use std::collections::BTreeMap;
use std::sync::Arc;

use stackwire_config::deployment::{Deployments, Surroundings};
use stackwire_lang::diagnostic::Diagnostics;
use stackwire_lang::value::Value;
use stackwire_store::{DeploymentKey, Store};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::log::persistently;
use super::{state, status_of};

/// What deployment files can read outside themselves, as of one moment.
pub(super) struct Outside {
    upstream: BTreeMap<Arc<str>, Value>,
}

impl Outside {
    pub(super) async fn read(
        store: &Store,
        deployments: &Deployments,
        give_up: &CancellationToken,
    ) -> Result<Self, Status> {
        let mut upstream = BTreeMap::new();
        for stack in deployments.upstream_stacks() {
            let published = persistently(give_up, || store.published(stack)).await.map_err(status_of)?;
            if !published.is_empty() {
                upstream.insert(stack.clone(), state::unpack_published(published)?);
            }
        }
        Ok(Self { upstream })
    }

    /// The same, but the outputs of a stack that has published none are unknown rather than an error.
    pub(super) fn excusing_missing(&self, deployments: &Deployments) -> Self {
        let unknown = deployments.upstream_stacks().map(|stack| (stack.clone(), Value::DYNAMIC));
        Self { upstream: unknown.chain(self.upstream.clone()).collect() }
    }

    pub(super) fn surroundings(&self) -> Surroundings<'_> {
        Surroundings { environment: &|name| std::env::var(name).ok(), upstream: &self.upstream }
    }
}

/// Brings what a stack has published into line with the state of its deployments.
pub(super) async fn publish(
    store: &Store,
    stack: &str,
    deployments: &Deployments,
    give_up: &CancellationToken,
) -> Result<Diagnostics, Status> {
    let outside = Outside::read(store, deployments, give_up).await?;
    let mut outputs = read_outputs(store, stack, deployments, give_up).await?;
    loop {
        let mut diagnostics = Diagnostics::new();
        let values = deployments.publish(&outputs, &outside.surroundings(), &mut diagnostics).into_iter();
        let values = values.map(|(name, value)| Ok((name.to_string(), state::pack_published(value)?)));
        let values = values.collect::<Result<Vec<_>, Status>>()?;
        if values != persistently(give_up, || store.published(stack)).await.map_err(status_of)? {
            persistently(give_up, || store.publish(stack, values.clone())).await.map_err(status_of)?;
        }
        // Another deployment may have ended meanwhile, and have published before this did.
        let now = read_outputs(store, stack, deployments, give_up).await?;
        if now == outputs {
            return Ok(diagnostics);
        }
        outputs = now;
    }
}

async fn read_outputs(
    store: &Store,
    stack: &str,
    deployments: &Deployments,
    give_up: &CancellationToken,
) -> Result<BTreeMap<Arc<str>, Value>, Status> {
    let mut all = BTreeMap::new();
    for name in deployments.publishing_deployments() {
        let key = DeploymentKey { stack: stack.to_owned(), name: name.to_string() };
        let outputs = state::outputs(persistently(give_up, || store.read_state(&key, None)).await.map_err(status_of)?)?;
        if !outputs.is_empty() {
            all.insert(name.clone(), Value::object(outputs));
        }
    }
    Ok(all)
}
