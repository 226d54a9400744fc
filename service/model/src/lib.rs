//! The plain data that a run's execution and the store exchange.
//!
//! This crate is internal to Stackwire: its API may change in any release.

mod commit;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use self::commit::*;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeploymentKey {
    pub stack: String,
    pub name: String,
}

/// `STACK/NAME`.
impl fmt::Display for DeploymentKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.stack, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub version: u64,
    /// In the order of their keys.
    pub entries: Vec<(String, Bytes)>,
}

/// A key of state with its new value, or `None` to delete it.
pub type StateChange = (String, Option<Bytes>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StateWrite {
    /// The version that the changes were worked out from. They go into the version after it, which a run
    /// may add to over many commits.
    pub base: u64,
    pub summary: String,
    /// For a run, its server fills this in.
    pub author: String,
    /// No key appears twice.
    pub changes: Vec<StateChange>,
    /// Stored with them, or not at all.
    pub publish: Option<PublishWrite>,
}

/// Changes to what a deployment's stack publishes. One without any still moves [`Published::version`] on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PublishWrite {
    /// The write fails unless this is still the version.
    pub expected_version: Option<u64>,
    /// By name. `None` withdraws the value.
    pub changes: BTreeMap<String, Option<PublishedValue>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublishedValue {
    pub value: Bytes,
    /// The deployments of the stack that it was made from.
    pub sources: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Published {
    pub version: u64,
    pub values: BTreeMap<String, PublishedValue>,
}

/// A published value that a deployment is applied with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Use {
    pub stack: String,
    pub name: String,
    pub digest: Bytes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum UsesWrite {
    /// Before an apply, whose objects may come to hold either the old values or these.
    Add(Vec<Use>),
    Replace(Vec<Use>),
}
