//! Passes outputs between the stacks of one store.
//!
//! Invariant: a published value changes only as an approved plan showed, or as a restored state holds.
//! Invariant: it is stored in one commit with the outputs that it was made from.

mod plan;
mod restore;
mod upstream;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use stackwire_config::deployment::{Deployments, Publication};
use stackwire_engine::Values;
use stackwire_lang::diagnostic::Diagnostics;
use stackwire_lang::value::Value;
use stackwire_store::{DeploymentKey, PublishWrite, Published, PublishedValue, Store};
use tokio_util::sync::CancellationToken;
use tonic::Status;

pub(super) use self::plan::{PlannedOutputs, PublishPlan};
pub(super) use self::restore::restored;
pub(super) use self::upstream::Upstream;
use super::catalog::check_name;
use super::log::persistently;
use super::state::{StoredOutputs, describe_output, pack_value, unpack_value};
use super::{AT_ONCE, Service, status_of};
use crate::proto::v1::{GetPublishedOutputsRequest, GetPublishedOutputsResponse, OutputUser, PublishedOutput};

/// Works out what one deployment publishes.
pub(super) struct Publisher<'a> {
    pub(super) store: &'a Store,
    pub(super) deployment: &'a DeploymentKey,
    pub(super) files: &'a Deployments,
    /// The outputs that the stack declares. One that a deployment's state lacks is unknown.
    pub(super) declared: Vec<Arc<str>>,
    pub(super) upstream: &'a Upstream,
    /// The request accepts the hazard `used-output`.
    pub(super) may_withdraw_used_values: bool,
    pub(super) give_up: &'a CancellationToken,
}

impl Publisher<'_> {
    async fn published(&self) -> Result<Published, Status> {
        persistently(self.give_up, || self.store.published(&self.deployment.stack)).await.map_err(status_of)
    }

    /// The value of a block, from the deployment's own outputs and from what the others have stored.
    async fn evaluate(
        &self,
        block: &Publication,
        own: &Values,
        diagnostics: &mut Diagnostics,
    ) -> Result<Value, Status> {
        let as_object = |known: Values| {
            let unknown = self.declared.iter().map(|name| (name.clone(), Value::DYNAMIC));
            Value::object(unknown.chain(known).collect::<Values>())
        };
        let mut outputs = BTreeMap::new();
        for name in block.reads.keys() {
            let key = DeploymentKey { stack: self.deployment.stack.clone(), name: name.to_string() };
            let values = if key == *self.deployment {
                own.clone()
            } else {
                let read = persistently(self.give_up, || self.store.read_part_of_state(&key, StoredOutputs::PREFIXES));
                StoredOutputs::read(&read.await.map_err(status_of)?.entries)?.values
            };
            if !values.is_empty() || key == *self.deployment {
                outputs.insert(name.clone(), as_object(values));
            }
        }
        Ok(self.files.published_value(block, &outputs, &self.upstream.surroundings(), diagnostics))
    }

    /// Whether a value was made from this deployment. A store of schema 1 did not record that, so its block decides.
    fn is_source_of(&self, name: &str, published: &PublishedValue) -> bool {
        let own = &self.deployment.name;
        if published.sources.is_empty() {
            return self.files.publications().get(name).is_some_and(|block| block.reads.contains_key(&**own));
        }
        published.sources.contains(own)
    }

    /// Keeps in the state the values that are made from it alone, as they stand after `write`.
    fn record(&self, published: &Published, write: &PublishWrite, outputs: &mut StoredOutputs) -> Result<(), Status> {
        let unchanged = published.values.iter().filter(|(name, _)| !write.changes.contains_key(*name));
        let changed = write.changes.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        let own = unchanged.chain(changed).filter(|(_, value)| value.sources.iter().eq([&self.deployment.name]));
        let values = own.map(|(name, published)| Ok((name.as_str().into(), unpack_value(&published.value)?)));
        outputs.set_published(self.deployment, values.collect::<Result<_, Status>>()?);
        Ok(())
    }
}

fn sources_of(block: &Publication) -> BTreeSet<String> {
    block.reads.keys().map(ToString::to_string).collect()
}

fn to_publish(value: &Value, sources: BTreeSet<String>) -> Result<PublishedValue, Status> {
    Ok(PublishedValue { value: pack_value(value)?, sources })
}

fn digest(value: &[u8]) -> Bytes {
    Bytes::copy_from_slice(&Sha256::digest(value))
}

/// The users of each value that a stack publishes now.
pub(super) async fn users(
    store: &Store,
    stack: &str,
    published: &Published,
    give_up: &CancellationToken,
) -> Result<BTreeMap<String, Vec<OutputUser>>, Status> {
    let mut all: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (user, used) in persistently(give_up, || store.users(stack)).await.map_err(status_of)? {
        if let Some(now) = published.values.get(&used.name) {
            let outdated = digest(&now.value) != used.digest;
            all.entry(used.name).or_default().push(OutputUser { stack: user.stack, deployment: user.name, outdated });
        }
    }
    Ok(all)
}

impl Service {
    pub(super) async fn get_published_outputs(
        &self,
        request: GetPublishedOutputsRequest,
    ) -> Result<GetPublishedOutputsResponse, Status> {
        check_name("stack", &request.stack)?;
        let store = self.store().await?;
        let published = store.published(&request.stack).await.map_err(status_of)?;
        let mut users = users(store, &request.stack, &published, &AT_ONCE).await?;
        let describe = |(name, PublishedValue { value, sources }): (String, PublishedValue)| {
            Ok(PublishedOutput {
                output: Some(describe_output(&name, &unpack_value(&value)?, request.show_sensitive)?),
                deployments: sources.into_iter().collect(),
                users: users.remove(&name).unwrap_or_default(),
            })
        };
        Ok(GetPublishedOutputsResponse {
            outputs: published.values.into_iter().map(describe).collect::<Result<_, Status>>()?,
        })
    }
}
