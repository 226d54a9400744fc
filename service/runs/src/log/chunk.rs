//! Numbers, redacts and encodes events for the store.

use std::time::SystemTime;

use bytes::{Bytes, BytesMut};
use stackwire_proto::EncodedEvents;
use stackwire_proto::data::{redact_applied, redact_planned, redact_stored};
use stackwire_proto::v1::{Event, event};
use stackwire_store::LogChunk;

/// Events that are not stored yet.
pub(crate) struct ChunkBuilder {
    /// Reused, so that the run's id is not copied for each event.
    envelope: Event,
    first: u64,
    public: BytesMut,
    private: Option<BytesMut>,
}

impl ChunkBuilder {
    /// Continues a log whose latest event is `last`.
    pub(crate) fn after(run: &str, last: u64) -> Self {
        let envelope = Event { run: run.to_owned(), sequence: last, ..Event::default() };
        Self { envelope, first: last + 1, public: BytesMut::new(), private: None }
    }

    pub(crate) fn push(&mut self, event: event::Event) {
        self.envelope.sequence += 1;
        self.envelope.time = Some(SystemTime::now().into());
        self.envelope.event = Some(event);
        let start = self.public.len();
        EncodedEvents::append(&self.envelope, &mut self.public);

        let redacted = self.redacted();
        if redacted.is_some() && self.private.is_none() {
            self.private = Some(BytesMut::from(&self.public[..start]));
        }
        if let Some(private) = &mut self.private {
            private.extend_from_slice(&self.public[start..]);
        }
        if let Some(redacted) = redacted {
            self.public.truncate(start);
            self.envelope.event = Some(redacted);
            EncodedEvents::append(&self.envelope, &mut self.public);
        }
    }

    /// The latest event without its sensitive values, if it has any.
    fn redacted(&self) -> Option<event::Event> {
        fn changed<T: Clone>(original: &T, redact: fn(&mut T) -> bool) -> Option<T> {
            let mut copy = original.clone();
            if redact(&mut copy) { Some(copy) } else { None }
        }
        use event::Event::*;
        match self.envelope.event.as_ref()? {
            PlannedChange(change) => changed(change, redact_planned).map(PlannedChange),
            AppliedChange(change) => changed(change, redact_applied).map(AppliedChange),
            StoredChange(change) => changed(change, redact_stored).map(StoredChange),
            Status(_) | Progress(_) | Diagnostic(_) | Graph(_) => None,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.public.len()
    }

    /// Takes what has been pushed since the last call.
    pub(crate) fn take(&mut self) -> LogChunk {
        let last = self.envelope.sequence;
        let first = std::mem::replace(&mut self.first, last + 1);
        LogChunk {
            first,
            last,
            public: self.public.split().freeze(),
            private: self.private.take().map(BytesMut::freeze),
        }
    }
}

/// Joins two chunks that follow each other.
pub(super) fn join(earlier: &LogChunk, later: &LogChunk) -> LogChunk {
    let both = |a: &Bytes, b: &Bytes| Bytes::from([&a[..], &b[..]].concat());
    let has_secrets = earlier.private.is_some() || later.private.is_some();
    let private = if has_secrets { Some(both(bytes_of(earlier, true), bytes_of(later, true))) } else { None };
    LogChunk { first: earlier.first, last: later.last, public: both(&earlier.public, &later.public), private }
}

pub(super) fn bytes_of(chunk: &LogChunk, show_sensitive: bool) -> &Bytes {
    match &chunk.private {
        Some(private) if show_sensitive => private,
        _ => &chunk.public,
    }
}
