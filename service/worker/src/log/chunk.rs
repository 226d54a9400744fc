//! Numbers and encodes events for the store.

use std::collections::HashSet;
use std::time::SystemTime;

use bytes::{Bytes, BytesMut};
use stackwire_execution::LogEntry;
use stackwire_model::LogChunk;
use stackwire_proto::EncodedEvents;
use stackwire_proto::v1::{Event, RunStatus, event};

/// Events that are not stored yet.
pub struct ChunkBuilder {
    /// Reused, so that the run's id is not copied for each event.
    envelope: Event,
    first: u64,
    public: BytesMut,
    private: Option<BytesMut>,
    long_texts: Vec<(String, Bytes)>,
    /// The placeholders of those, and of the ones in earlier chunks.
    known_texts: HashSet<String>,
}

impl ChunkBuilder {
    /// Continues a log whose latest event is `last`, and whose latest status is `status`.
    pub fn after(run: &str, last: u64, status: &RunStatus) -> Self {
        let mut envelope = Event { run: run.to_owned(), sequence: last, ..Event::default() };
        envelope.enter(status);
        Self {
            envelope,
            first: last + 1,
            public: BytesMut::new(),
            private: None,
            long_texts: Vec::new(),
            known_texts: HashSet::new(),
        }
    }

    pub fn push(&mut self, entry: impl Into<LogEntry>) {
        let LogEntry { event, public: redacted, long_texts } = entry.into();
        self.long_texts
            .extend(long_texts.into_iter().filter(|(placeholder, _)| self.known_texts.insert(placeholder.clone())));
        if let event::Event::Status(status) = &event {
            self.envelope.enter(status);
        }
        self.envelope.sequence += 1;
        self.envelope.time = Some(SystemTime::now().into());
        self.envelope.event = Some(event);
        if let Some(redacted) = redacted {
            EncodedEvents::append(&self.envelope, self.private.get_or_insert_with(|| self.public.clone()));
            self.envelope.event = Some(redacted);
            EncodedEvents::append(&self.envelope, &mut self.public);
        } else {
            let start = self.public.len();
            EncodedEvents::append(&self.envelope, &mut self.public);
            self.private.iter_mut().for_each(|private| private.extend_from_slice(&self.public[start..]));
        }
        self.envelope.event = None;
    }

    pub(super) fn len(&self) -> usize {
        self.public.len() + self.long_texts.iter().map(|(_, text)| text.len()).sum::<usize>()
    }

    /// Takes what has been pushed since the last call.
    pub fn take(&mut self) -> LogChunk {
        let last = self.envelope.sequence;
        let first = std::mem::replace(&mut self.first, last + 1);
        LogChunk {
            first,
            last,
            public: self.public.split().freeze(),
            private: self.private.take().map(BytesMut::freeze),
            long_texts: std::mem::take(&mut self.long_texts),
        }
    }
}

/// Joins two chunks that follow each other.
pub(super) fn join(earlier: &LogChunk, later: &LogChunk) -> LogChunk {
    let both = |a: &[u8], b: &[u8]| Bytes::from([a, b].concat());
    let has_secrets = earlier.private.is_some() || later.private.is_some();
    let private = if has_secrets { Some(both(earlier.fullest_form(), later.fullest_form())) } else { None };
    let long_texts = [&earlier.long_texts[..], &later.long_texts].concat();
    LogChunk {
        first: earlier.first,
        last: later.last,
        public: both(&earlier.public, &later.public),
        private,
        long_texts,
    }
}
