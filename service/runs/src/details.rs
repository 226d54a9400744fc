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
    #[prost(bytes = "vec", tag = "5")]
    pub(crate) providers_digest: Vec<u8>,
    /// The deployments that it comes after, but for those that its own request applies first.
    #[prost(string, repeated, tag = "6")]
    pub(crate) after: Vec<String>,
    /// The principal that has started it, and then the one that has saved its plan.
    #[prost(string, repeated, tag = "7")]
    pub(crate) starters: Vec<String>,
}

/// A run's place in a rollout.
#[derive(Clone, Message)]
pub(crate) struct Place {
    /// Empty if it has none that limits failures.
    #[prost(string, tag = "1")]
    pub(crate) group: String,
    #[prost(uint64, tag = "2")]
    pub(crate) failure_tolerance: u64,
    /// Lower ones take their turns first.
    #[prost(uint64, tag = "3")]
    pub(crate) position: u64,
    /// The deployments of the rollout that have to succeed first.
    #[prost(string, repeated, tag = "4")]
    pub(crate) after: Vec<String>,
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
