//! Passes outputs between the stacks of one store.
//!
//! Invariant: a published value changes only as an approved plan showed, or as a restored state holds.
//! Invariant: it is stored in one commit with the outputs that it was made from.

mod parked;
mod plan;
mod restore;
mod upstream;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use stackwire_config::deployment::{Deployments, Publication};
use stackwire_engine::Values;
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::value::Value;
use stackwire_model::{DeploymentKey, PublishWrite, Published, PublishedValue};
use stackwire_proto::v1::OutputUser;
use stackwire_rpcapi::secrets::Secrets;
use stackwire_rpcapi::state::{StoredOutputs, pack_value, unpack_value};

pub(crate) use self::parked::ParkedLinks;
pub(crate) use self::plan::{PlannedOutputs, PublishPlan};
pub use self::restore::{Restored, restored};
pub(crate) use self::upstream::Upstream;
use crate::{Error, StackRecords};

/// Works out what one deployment publishes.
pub(super) struct Publisher<'a> {
    pub(super) records: &'a dyn StackRecords,
    pub(super) deployment: &'a DeploymentKey,
    pub(super) files: &'a Deployments,
    /// The outputs that the stack declares. One that a deployment's state lacks is unknown.
    pub(super) declared: Vec<Arc<str>>,
    pub(super) upstream: &'a Upstream,
    /// The request accepts the hazard `used-output`.
    pub(super) may_withdraw_used_values: bool,
}

impl Publisher<'_> {
    async fn published(&self) -> Result<Published, Error> {
        Ok(self.records.published(&self.deployment.stack).await?)
    }

    /// The part of that which a run of the deployment can change, and `more`.
    async fn own_published(&self, more: Vec<String>) -> Result<Published, Error> {
        let own = self.files.publications().iter().filter(|(_, block)| block.is_published_by(&self.deployment.name));
        let names = BTreeSet::from_iter(own.map(|(name, _)| name.to_string()).chain(more));
        Ok(self.records.published_by(self.deployment, Vec::from_iter(names)).await?)
    }

    /// The value of a block, from the deployment's own outputs and from what the others have stored.
    async fn evaluate(&self, block: &Publication, own: &Values, diagnostics: &mut Diagnostics) -> Result<Value, Error> {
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
                StoredOutputs::read(&self.records.outputs(&key).await?.entries)?.values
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
    fn record(&self, published: &Published, write: &PublishWrite, outputs: &mut StoredOutputs) -> Result<(), Error> {
        let unchanged = published.values.iter().filter(|(name, _)| !write.changes.contains_key(*name));
        let changed = write.changes.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        let own = unchanged.chain(changed).filter(|(_, value)| value.sources.iter().eq([&self.deployment.name]));
        let values = own.map(|(name, published)| Ok((name.as_str().into(), unpack_value(&published.value)?)));
        outputs.set_published(&self.deployment.to_string(), values.collect::<Result<_, Error>>()?);
        Ok(())
    }
}

fn sources_of(block: &Publication) -> BTreeSet<String> {
    block.reads.keys().map(ToString::to_string).collect()
}

fn to_publish(value: &Value, sources: BTreeSet<String>) -> Result<PublishedValue, Error> {
    Ok(PublishedValue { value: pack_value(value)?, sources })
}

fn digest(value: &[u8]) -> Bytes {
    Bytes::copy_from_slice(&Sha256::digest(value))
}

/// The users of each value that a stack publishes now.
pub async fn users(
    records: &dyn StackRecords,
    stack: &str,
    published: &Published,
) -> Result<BTreeMap<String, Vec<OutputUser>>, Error> {
    let mut all: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (user, used) in records.users(stack).await? {
        if let Some(now) = published.values.get(&used.name) {
            let outdated = digest(&now.value) != used.digest;
            all.entry(used.name).or_default().push(OutputUser { stack: user.stack, deployment: user.name, outdated });
        }
    }
    Ok(all)
}

/// The secrets in a published value that no mark hides, as its sources have recorded them.
pub async fn hidden_in(records: &dyn StackRecords, stack: &str, name: &str) -> Result<Vec<String>, Error> {
    let Some(published) = records.published(stack).await?.values.remove(name) else { return Ok(Vec::new()) };
    let theirs = Secrets::default();
    for name in published.sources {
        let source = DeploymentKey { stack: stack.to_owned(), name };
        theirs.add_texts(&StoredOutputs::read(&records.outputs(&source).await?.entries)?.hidden);
    }
    Ok(theirs.found_in(&unpack_value(&published.value)?).into_iter().collect())
}
