//! The engine's plans and state as bytes: the raw forms that clients store, and the descriptions that they show.
//!
//! Invariant: raw state is Terraform's own, so either program can take over from the other.
//! Invariant: no ephemeral value is encoded.

pub(crate) mod describe;
mod long_texts;
mod names;
pub mod parts;
mod plan;
mod raw;
pub(crate) mod schema;
mod state;
pub mod values;

pub use long_texts::LongTexts;
pub use plan::{PlanError, PlanReader, PlanWriter, Provenance, RawPlan, SavedPlan};
pub(crate) use raw::SharedAny;
pub use raw::encode_entry;
use stackwire_addrs::ParseError;
use stackwire_hcl::value::PathError;
pub use state::{DependencySets, Entry, Key, RawState, StateError, StateReader, StateWriter, is_plain, raw_change};

/// What is wrong with some raw data.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(String);

impl Malformed {
    fn new(problem: impl Into<String>) -> Self {
        Malformed(problem.into())
    }
}

macro_rules! malformed_from {
    ($($cause:ty),*) => {$(
        impl From<$cause> for Malformed {
            fn from(cause: $cause) -> Self {
                Malformed(cause.to_string())
            }
        }
    )*};
}

malformed_from!(ParseError, PathError, prost::DecodeError, prost::UnknownEnumValue);
