//! What `stackwire.v1` needs beyond its generated code.

use bytes::Bytes;
use prost::{DecodeError, Message};

use super::v1::run_status::Phase;
use super::v1::{Event, Run, RunStatus, event};

/// Consecutive events of a run. They stay encoded, so that one copy serves any number of watchers.
#[derive(Clone, PartialEq, Message)]
pub struct WatchRunResponse {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub(crate) encoded: Vec<Bytes>,
}

impl WatchRunResponse {
    /// Decodes the events, in order.
    pub fn events(&self) -> impl Iterator<Item = Result<Event, DecodeError>> {
        self.encoded.iter().cloned().map(Event::decode)
    }
}

impl Phase {
    /// Whether a run in this phase has ended.
    pub fn is_final(self) -> bool {
        self >= Self::Succeeded
    }
}

impl Event {
    /// The status that this event reports, if it reports one.
    pub fn status(&self) -> Option<&RunStatus> {
        match &self.event {
            Some(event::Event::Status(status)) => Some(status),
            _ => None,
        }
    }
}

impl Run {
    /// The phase of its latest status.
    pub fn phase(&self) -> Phase {
        self.status.as_ref().map_or(Phase::Unspecified, RunStatus::phase)
    }
}
