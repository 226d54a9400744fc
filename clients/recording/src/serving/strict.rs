//! Remembers where a client of a strict replay has first departed from the recording.
//!
//! Invariant: after that, every call fails with the same words.

use stackwire_proto::refusal::Refusal;
use stackwire_proto::v1::ErrorReason;
use tokio::sync::watch;
use tonic::Status;

#[derive(Clone, Default)]
pub struct Departure(watch::Sender<Option<String>>);

impl Departure {
    /// Notes that the client has done `found` where the recording has `expected`.
    pub(super) fn note(&self, expected: &str, found: &str) -> Status {
        let difference = format!("the client departs from the recording: expected {expected}, but got {found}");
        self.0.send_if_modified(|first| first.is_none() && first.replace(difference.clone()).is_none());
        self.check().err().unwrap_or_else(|| not_recorded(difference))
    }

    pub(super) fn check(&self) -> Result<(), Status> {
        self.0.borrow().clone().map_or(Ok(()), |difference| Err(not_recorded(difference)))
    }

    pub async fn happened(&self) {
        _ = self.0.subscribe().wait_for(Option::is_some).await;
    }

    /// The first difference, once the client is done. `missing` is the next call that it was to make.
    pub(super) fn verdict(&self, missing: Option<String>) -> Result<(), Status> {
        missing.inspect(|expected| _ = self.note(expected, "no further call"));
        self.check()
    }
}

pub(super) fn not_recorded(message: String) -> Status {
    Refusal::new(ErrorReason::NotRecorded, message).into()
}
