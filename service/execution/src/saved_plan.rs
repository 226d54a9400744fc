//! A plan as a run keeps it for another to apply. Its descriptions are in that run's log.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use prost_types::Any;
use serde::{Deserialize, Serialize};
use stackwire_model::Use;
use stackwire_proto::serde_protobuf;
use stackwire_workspace::Generated;

use crate::publish::{PublishPlan, Upstream};
use crate::seal::Seal;
use crate::{Error, Project};

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum UnusablePlan {
    #[error("is damaged")]
    Damaged(#[from] prost::DecodeError),
    #[error("was saved by another version of Stackwire")]
    OtherFormat,
    #[error("is stale: it was made from version {made_from} of the state, which is now at {current}")]
    Stale { made_from: u64, current: u64 },
    #[error("is stale: {0}")]
    OtherFiles(String),
}

/// What is left to check of a saved plan once a request's configuration is loaded.
#[derive(Serialize, Deserialize)]
pub struct SavedPlanCheck {
    run: String,
    /// At most one.
    #[serde(with = "serde_protobuf::each")]
    seals: Vec<Seal>,
}

impl SavedPlanCheck {
    /// Fails unless `run` has saved a plan that can be applied to this version of the state.
    pub fn new(run: &str, saved: Option<Bytes>, state_version: u64) -> Result<Self, Error> {
        Ok(Self { run: run.to_owned(), seals: Vec::from_iter(StoredPlan::load(run, saved, state_version)?.seal) })
    }

    /// Blocks. Fails if the plan was made from other files. Its run checks again, with the generated ones.
    pub(crate) fn check_files(&self, project: &Project) -> Result<(), Error> {
        let changed =
            |seal: &Seal| seal.changed_source(project).or_else(|| seal.changed_read(project.stack.files(), false));
        match self.seals.iter().find_map(changed) {
            Some(change) => {
                Err(Error::UnusablePlan { run: self.run.clone(), source: UnusablePlan::OtherFiles(change) })
            }
            None => Ok(()),
        }
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct StoredPlan {
    #[prost(uint32, tag = "1")]
    format_version: u32,
    /// The version of state that it was made from.
    #[prost(uint64, tag = "2")]
    state_version: u64,
    #[prost(message, repeated, tag = "3")]
    pub(super) raw: Vec<Any>,
    /// The names of the ephemeral variables that were given a value.
    #[prost(string, repeated, tag = "4")]
    pub(super) ephemeral_inputs: Vec<String>,
    /// Absent in a plan of a release that did not plan what it publishes.
    #[prost(message, optional, tag = "5")]
    links: Option<Links>,
    /// Absent in a plan of a release that did not seal it.
    #[prost(message, optional, tag = "6")]
    pub(super) seal: Option<Seal>,
    /// All the generated files that its workspace held when it was made.
    #[prost(message, optional, tag = "7")]
    pub(super) generated: Option<Generated>,
    /// The secrets that were known when it was made, but for ephemeral ones.
    #[prost(string, repeated, tag = "8")]
    pub(super) secrets: Vec<String>,
    /// Those in its inputs or its objects that no mark hides, and that its apply therefore records in the state.
    #[prost(string, repeated, tag = "9")]
    pub(super) hidden: Vec<String>,
    /// The instances that this round and those before make new objects for, if the run replaces any on request.
    #[prost(string, repeated, tag = "10")]
    pub(super) created: Vec<String>,
}

/// What a plan has to do with other stacks.
#[derive(Clone, PartialEq, Message)]
struct Links {
    /// A digest of each upstream value that it read, by `STACK/NAME`.
    #[prost(btree_map = "string, bytes", tag = "1")]
    upstream: BTreeMap<String, Vec<u8>>,
    /// A digest of each change to a published value, by its name.
    #[prost(btree_map = "string, bytes", tag = "2")]
    published: BTreeMap<String, Vec<u8>>,
}

impl Links {
    fn new(upstream: &Upstream, publish: &PublishPlan) -> Self {
        let read = |read: &Use| (format!("{}/{}", read.stack, read.name), read.digest.to_vec());
        let published = publish.digests().into_iter().map(|(name, digest)| (name, digest.to_vec())).collect();
        Self { upstream: upstream.reads().iter().map(read).collect(), published }
    }
}

impl StoredPlan {
    pub(super) fn new(raw: Vec<Any>, ephemeral_inputs: Vec<String>, state_version: u64) -> Self {
        Self { format_version: FORMAT_VERSION, state_version, raw, ephemeral_inputs, ..Self::default() }
    }

    pub(super) fn encoded(self, upstream: &Upstream, publish: &PublishPlan) -> Bytes {
        Self { links: Some(Links::new(upstream, publish)), ..self }.encode_to_vec().into()
    }

    /// Refuses the plan if an upstream value has changed since. A destroy can do without one that has gone.
    pub(super) fn check_upstream(&self, upstream: &Upstream, is_destroy: bool) -> Result<(), String> {
        let Some(saved) = &self.links else { return Ok(()) };
        let now = Links::new(upstream, &PublishPlan::default()).upstream;
        let digest = |of: &BTreeMap<String, Vec<u8>>, key: &String| of.get(key).cloned().unwrap_or_default();
        let has_changed = |key: &&String| {
            digest(&saved.upstream, key) != digest(&now, key) && !(is_destroy && digest(&now, key).is_empty())
        };
        match saved.upstream.keys().chain(now.keys()).find(has_changed).and_then(|key| key.split_once('/')) {
            Some((stack, name)) => Err(stale(&format!("its upstream stack `{stack}` has changed `{name}`"))),
            None => Ok(()),
        }
    }

    /// Refuses the plan if it would now publish anything that it did not show.
    pub(super) fn check_published(&self, publish: &PublishPlan) -> Result<(), String> {
        let Some(saved) = &self.links else { return Ok(()) };
        let now = Links::new(&Upstream::default(), publish).published;
        match now.iter().find(|(name, digest)| saved.published.get(*name) != Some(digest)) {
            Some((name, _)) => Err(stale(&format!("what it would publish as `{name}` has changed"))),
            None => Ok(()),
        }
    }

    /// The plan that a run saved, unless state has changed since.
    pub(super) fn load(run: &str, saved: Option<Bytes>, state_version: u64) -> Result<Self, Error> {
        let bytes = saved.ok_or_else(|| Error::NoSavedPlan { run: run.to_owned() })?;
        Self::read(bytes, state_version).map_err(|source| Error::UnusablePlan { run: run.to_owned(), source })
    }

    fn read(bytes: Bytes, state_version: u64) -> Result<Self, UnusablePlan> {
        let plan = Self::decode(bytes)?;
        plan.check(state_version).map(|()| plan)
    }

    pub(super) fn check(&self, state_version: u64) -> Result<(), UnusablePlan> {
        if self.format_version != FORMAT_VERSION {
            return Err(UnusablePlan::OtherFormat);
        }
        if self.state_version != state_version {
            return Err(UnusablePlan::Stale { made_from: self.state_version, current: state_version });
        }
        Ok(())
    }
}

fn stale(cause: &str) -> String {
    format!("The saved plan is stale: {cause} since it was made. Make a new plan.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_of_format_1_opens_and_a_later_one_is_refused() {
        let plan = StoredPlan::read(Bytes::from_static(b"\x08\x01\x10\x07\x1a\x06\x0a\x01t\x12\x01v"), 7).unwrap();
        assert_eq!(plan.raw, [Any { type_url: "t".to_owned(), value: b"v".to_vec() }]);
        assert!(matches!(StoredPlan::read(Bytes::from_static(b"\x08\x02\x10\x07"), 7), Err(UnusablePlan::OtherFormat)));
    }
}
