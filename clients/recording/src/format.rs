//! The lines of a recording: a header, entries, and a closing line.
//!
//! Invariant: a reader skips fields and entries that it does not know, so adding either needs no new version.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub(super) const NAME: &str = "stackwire-recording";
pub(super) const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub format: String,
    pub version: u32,
    /// Whether sensitive values are in it.
    #[serde(default)]
    pub sensitive: bool,
    /// The `stackwire.v1.Run`. A session has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<Json>,
}

/// Each line has `at` and one thing that happened then, except the last, which has only `complete`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Entry {
    /// What `at` counts from, as RFC 3339 writes it. Without it, that is the run's `createTime`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<String>,
    /// Seconds since the recording began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<f64>,
    /// A `stackwire.v1.Event` without its run, its sequence number and its time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<Json>,
    /// Which call the rest is about. Calls are numbered from 1 as they begin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<usize>,
    /// The call begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<RequestFacts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<Json>,
    /// The call ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<CallStatus>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub complete: bool,
}

/// All that is kept of a request. It holds no value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct RequestFacts {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub mode: String,
    /// The names of the variables that it sets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<String>,
    /// How many entries of state, or pieces of a plan, it hands over.
    pub pieces: usize,
}

/// A gRPC status.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct CallStatus {
    pub code: i32,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Entry {
    pub fn closing() -> Self {
        Self { complete: true, ..Self::default() }
    }
}
