//! Which runs and events a request asks for.

use bytes::BytesMut;
use prost::Message;

use crate::EncodedEvents;
use crate::v1::{ListRunsRequest, Run, RunStatus, WatchRunRequest, WatchRunResponse};

impl ListRunsRequest {
    /// Whether a run passes all its filters.
    pub fn admits(&self, run: &Run) -> bool {
        let commit = run.revision.as_ref().map_or("", |revision| &revision.commit);
        (self.stack.is_empty() || self.stack == run.stack)
            && (self.deployment.is_empty() || self.deployment == run.deployment)
            && (self.phases.is_empty() || self.phases.contains(&run.phase().into()))
            && (self.kind == 0 || self.kind == i32::from(run.kind()))
            && self.labels.iter().all(|(name, value)| run.labels.get(name) == Some(value))
            && commit.starts_with(&self.commit)
    }
}

/// Takes out of a log what a watcher has asked to be spared.
pub struct EventFilter {
    /// 0 once that round has begun.
    from_round: u32,
    left_out: Vec<i32>,
}

/// The little of an event that the filter decodes.
#[derive(Message)]
struct Envelope {
    #[prost(message, optional, tag = "4")]
    status: Option<RunStatus>,
    #[prost(uint32, tag = "12")]
    round: u32,
}

impl EventFilter {
    pub fn new(request: &WatchRunRequest) -> Self {
        Self { from_round: request.from_round, left_out: request.leave_out.clone() }
    }

    /// Nothing if no event is left.
    pub fn apply(&mut self, batch: WatchRunResponse) -> Option<WatchRunResponse> {
        if self.from_round == 0 && self.left_out.is_empty() {
            return Some(batch);
        }
        let mut kept = BytesMut::new();
        for event in batch.encoded_events() {
            let Envelope { status, round } = Envelope::decode(&event[..]).unwrap_or_default();
            // In a log of format 1, only a status says its round.
            if round.max(status.as_ref().map_or(0, |status| status.round)) >= self.from_round {
                self.from_round = 0;
            }
            let is_wanted = match status {
                Some(status) => self.from_round == 0 || status.phase().is_final(),
                None => self.from_round == 0 && !self.left_out.contains(&EncodedEvents::kind_of(&event).into()),
            };
            if is_wanted {
                EncodedEvents::append_encoded(&event, &mut kept);
            }
        }
        if kept.is_empty() { None } else { Some(EncodedEvents(kept.freeze()).into_response()) }
    }
}
