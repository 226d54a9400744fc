//! Reads a run's log from the store in the form that a reader has asked for.

use std::collections::HashMap;

use bytes::{Bytes, BytesMut};
use memchr::memmem;
use stackwire_proto::EncodedEvents;
use stackwire_proto::data::long_text;
use stackwire_store::{self as store, LogPage, Store};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Form {
    pub(crate) run: String,
    pub(crate) show_sensitive: bool,
    /// Long strings may stay placeholders.
    pub(crate) shorten_texts: bool,
}

impl Form {
    pub(crate) fn whole(run: &str, show_sensitive: bool) -> Self {
        Self { run: run.to_owned(), show_sensitive, shorten_texts: false }
    }

    pub(crate) async fn read(&self, store: &Store, from: u64) -> Result<LogPage, store::Error> {
        let mut page = store.read_log(&self.run, from, self.show_sensitive).await?;
        if self.shorten_texts {
            return Ok(page);
        }
        let has_placeholder = |events: &Bytes| memmem::find(events, long_text::START.as_bytes()).is_some();
        for index in 0..page.chunks.len() {
            let chunk = &mut page.chunks[index];
            let events = chunk.private.as_mut().unwrap_or(&mut chunk.public);
            if has_placeholder(events) && self.restore_texts(store, events).await? {
                // The next chunk may become as large.
                page.chunks.truncate(index + 1);
                break;
            }
        }
        Ok(page)
    }

    /// Says whether there were any. Damaged events are left for their reader to report.
    async fn restore_texts(&self, store: &Store, encoded: &mut Bytes) -> Result<bool, store::Error> {
        let events = EncodedEvents(encoded.clone()).into_response().events().collect::<Result<Vec<_>, _>>();
        let Ok(mut events) = events else { return Ok(false) };
        let mut texts = HashMap::new();
        for event in events.iter_mut().filter_map(|event| event.event.as_mut()) {
            for placeholder in long_text::placeholders(event) {
                if !texts.contains_key(&placeholder)
                    && let Some(text) = store.log_text(&self.run, placeholder.clone()).await?
                {
                    texts.insert(placeholder, text);
                }
            }
        }
        if texts.is_empty() {
            return Ok(false);
        }
        let mut whole = BytesMut::new();
        for mut event in events {
            event.event.iter_mut().for_each(|it| long_text::restore(it, &mut |name| texts.get(name).cloned()));
            EncodedEvents::append(&event, &mut whole);
        }
        *encoded = whole.freeze();
        Ok(true)
    }
}
