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
