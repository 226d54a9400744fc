//! What other stacks have published, as a deployment reads it at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use stackwire_config::deployment::{DeploymentEnv, Deployments};
use stackwire_engine::Values;
use stackwire_hcl::value::Value;
use stackwire_model::Use;
use stackwire_rpcapi::state::unpack_value;

use super::digest;
use crate::{Error, StackRecords};

#[derive(Default)]
pub(crate) struct Upstream {
    /// An object for each stack that has published anything.
    pub(super) stacks: BTreeMap<Arc<str>, Value>,
    /// Each value that the deployment reads. The digest is empty for one that is not published.
    pub(super) reads: Vec<Use>,
}

impl Upstream {
    pub(crate) async fn read(records: &dyn StackRecords, files: &Deployments, deployment: &str) -> Result<Self, Error> {
        let mut upstream = Self::default();
        let mut all_reads = files.upstream_reads(deployment);
        for stack in files.upstream_stacks() {
            let published = records.published(stack).await?.values;
            if let Some(reads) = all_reads.remove(stack) {
                let present = published.iter().filter(|(name, _)| reads.contains(name));
                let present = present.map(|(name, published)| (name.clone(), digest(&published.value)));
                let absent = reads.names().filter(|name| !published.contains_key(&***name));
                for (name, digest) in present.chain(absent.map(|name| (name.to_string(), Bytes::new()))) {
                    upstream.reads.push(Use { stack: stack.to_string(), name, digest });
                }
            }
            if !published.is_empty() {
                let values = published.iter().map(|(name, it)| Ok((name.as_str().into(), unpack_value(&it.value)?)));
                upstream.stacks.insert(stack.clone(), Value::object(values.collect::<Result<Values, Error>>()?));
            }
        }
        Ok(upstream)
    }

    /// The same, but what is read and not published is unknown rather than an error.
    pub(crate) fn with_missing_as_unknown(&self, files: &Deployments) -> Self {
        let fill = |stack: &Arc<str>| {
            let Some(published) = self.stacks.get(stack) else { return Value::DYNAMIC };
            let read = self.reads.iter().filter(|read| read.stack == **stack);
            let unknown = read.map(|read| (read.name.as_str().into(), Value::DYNAMIC));
            let known = published.entries().map(|(name, value)| (name.clone(), value.clone()));
            Value::object(unknown.chain(known).collect::<Values>())
        };
        Self { stacks: files.upstream_stacks().map(|stack| (stack.clone(), fill(stack))).collect(), reads: Vec::new() }
    }

    /// Secrets come from the environment of the process that executes the run.
    pub(crate) fn surroundings(&self) -> DeploymentEnv<'_> {
        DeploymentEnv { environment: &|name| std::env::var(name).ok(), upstream: &self.stacks }
    }

    pub(crate) fn reads(&self) -> &[Use] {
        &self.reads
    }

    /// A value that the deployment has read here, and that is no longer published in `later`.
    pub(crate) fn first_missing_in(&self, later: &Self) -> Option<Use> {
        let remaining = later.uses();
        self.uses().into_iter().find(|used| !remaining.iter().any(|it| it.stack == used.stack && it.name == used.name))
    }

    /// The published values that the deployment is applied with.
    pub(crate) fn uses(&self) -> Vec<Use> {
        self.reads.iter().filter(|read| !read.digest.is_empty()).cloned().collect()
    }
}
