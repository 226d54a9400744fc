//! What is worked out when a run is started or decided later, and is kept beside its spec.
//!
//! These are stored formats, so their tags never change.

use prost::Message;
use stackwire_proto::v1::Decision;

#[derive(Message)]
pub(crate) struct Decisions {
    #[prost(message, repeated, tag = "1")]
    pub(crate) all: Vec<Decision>,
}

#[derive(Clone, Message)]
pub(crate) struct Details {
    #[prost(string, tag = "1")]
    pub(crate) configuration_digest: String,
    /// The variables whose values a server was given, and keeps only in memory.
    #[prost(string, repeated, tag = "2")]
    pub(crate) ephemeral_inputs: Vec<String>,
    #[prost(message, optional, tag = "3")]
    pub(crate) place: Option<Place>,
    /// Absent for a run that was queued under schema 1, which is not held to any.
    #[prost(message, optional, tag = "4")]
    pub(crate) grants: Option<Grants>,
}

/// A run's place in a rollout.
#[derive(Clone, Message)]
pub(crate) struct Place {
    #[prost(string, tag = "1")]
    pub(crate) group: String,
    #[prost(uint64, tag = "2")]
    pub(crate) failure_tolerance: u64,
    /// Lower ones take their turns first.
    #[prost(uint64, tag = "3")]
    pub(crate) position: u64,
}

/// What a run's configuration lets its worker do beyond its own deployment.
#[derive(Clone, Message)]
pub(crate) struct Grants {
    /// Its group's rules can approve a plan.
    #[prost(bool, tag = "1")]
    pub(crate) has_rules: bool,
    /// It reads what these stacks publish.
    #[prost(string, repeated, tag = "2")]
    pub(crate) upstream_stacks: Vec<String>,
    /// It reads the outputs of these deployments of its stack.
    #[prost(string, repeated, tag = "3")]
    pub(crate) sources: Vec<String>,
}
