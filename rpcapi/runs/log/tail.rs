//! Feeds watchers. Those who keep up with a run share one read of each new chunk; the others read the store.
//!
//! Invariant: nothing waits for a watcher, and a watcher holds at most one page of the log.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_stream::try_stream;
use bytes::Bytes;
use futures::Stream;
use parking_lot::Mutex;
use stackwire_store::{LogChunk, Store, Topic};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

use super::{events_of, persistently};
use crate::metrics::METRICS;
use crate::proto::v1::{WatchRunRequest, WatchRunResponse};
use crate::runs::{BATCH_BYTES, status_of};

/// How much of the end of a log is kept in memory.
const WINDOW_BYTES: usize = 4 << 20;
/// The more watchers a run has, the less often they are woken, so that waking them takes a bounded share of time.
const PAUSE_PER_WATCHER: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(in crate::runs) struct Tails {
    tails: Mutex<HashMap<String, Weak<Tail>>>,
}

/// The end of one run's log. It is followed for as long as someone holds it.
pub(in crate::runs) struct Tail {
    window: watch::Sender<Window>,
    _feeder: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Window {
    /// The latest events, in their public and their private form. The final one is number `last`.
    events: VecDeque<(Bytes, Bytes)>,
    bytes: usize,
    last: u64,
    /// Why no event follows `last`.
    end: Option<Result<(), Status>>,
}

enum Next {
    Send(Vec<Bytes>),
    ReadStore,
    Wait,
    End(Result<(), Status>),
}

impl Tails {
    fn tail(&self, store: &Store, run: &str) -> Arc<Tail> {
        let mut tails = self.tails.lock();
        let is_sound = |tail: &Arc<Tail>| !matches!(tail.window.borrow().end, Some(Err(_)));
        if let Some(tail) = tails.get(run).and_then(Weak::upgrade).filter(is_sound) {
            return tail;
        }
        tails.retain(|_, tail| tail.strong_count() > 0);
        let window = watch::Sender::new(Window::default());
        let feeder = tokio::spawn(feed(store.clone(), run.to_owned(), window.clone()));
        let tail = Arc::new(Tail { window, _feeder: AbortOnDropHandle::new(feeder) });
        tails.insert(run.to_owned(), Arc::downgrade(&tail));
        tail
    }

    /// Fails the present watchers of a run whose log cannot be ended.
    pub(in crate::runs) fn fail(&self, run: &str, status: Status) {
        if let Some(tail) = self.tails.lock().get(run).and_then(Weak::upgrade) {
            tail.window.send_modify(|window| _ = window.end.get_or_insert(Err(status)));
        }
    }

    pub(in crate::runs) fn watch(
        &self,
        store: Store,
        request: WatchRunRequest,
        closed: CancellationToken,
    ) -> impl Stream<Item = Result<WatchRunResponse, Status>> + use<> {
        let tail = self.tail(&store, &request.run);
        try_stream! {
            let _counted = METRICS.watcher();
            let mut window = tail.window.subscribe();
            let mut next = request.from_sequence.max(1);
            loop {
                let step = window.borrow_and_update().after(next, request.show_sensitive);
                let encoded = match step {
                    Next::Send(encoded) => encoded,
                    Next::ReadStore => read_stored(&store, &request, next, &closed).await?,
                    Next::End(end) => break end?,
                    Next::Wait => {
                        if closed.run_until_cancelled(window.changed()).await.is_none() {
                            Err(Status::unavailable("the server is stopping"))?;
                        }
                        continue;
                    }
                };
                next += encoded.len() as u64;
                yield WatchRunResponse { encoded };
            }
        }
    }
}

impl Window {
    fn after(&self, next: u64, show_sensitive: bool) -> Next {
        if next > self.last {
            return self.end.clone().map_or(Next::Wait, Next::End);
        }
        let behind = usize::try_from(self.last - next + 1).unwrap_or(usize::MAX);
        let Some(start) = self.events.len().checked_sub(behind) else { return Next::ReadStore };
        let events = self.events.range(start..).map(|(public, private)| if show_sensitive { private } else { public });
        Next::Send(one_batch(events))
    }

    fn append(&mut self, chunk: &LogChunk) -> Result<(), Status> {
        for (public, private) in events_of(chunk, false)?.encoded.into_iter().zip(events_of(chunk, true)?.encoded) {
            self.bytes += private.len();
            self.events.push_back((public, private));
        }
        self.last = chunk.last;
        while self.bytes > WINDOW_BYTES
            && let Some((_, private)) = self.events.pop_front()
        {
            self.bytes -= private.len();
        }
        Ok(())
    }
}

/// The first events that fit in a message, and at least one.
fn one_batch<'a>(events: impl Iterator<Item = &'a Bytes>) -> Vec<Bytes> {
    let mut bytes = 0;
    let fits = |event: &&Bytes| {
        bytes += event.len();
        bytes == event.len() || bytes <= BATCH_BYTES
    };
    events.take_while(fits).cloned().collect()
}

async fn read_stored(
    store: &Store,
    request: &WatchRunRequest,
    next: u64,
    closed: &CancellationToken,
) -> Result<Vec<Bytes>, Status> {
    let page = persistently(closed, || store.read_log(&request.run, next)).await.map_err(status_of)?;
    let first = page.chunks.first().map(|chunk| chunk.first).filter(|first| *first <= next);
    let first = first.ok_or_else(|| Status::data_loss(format!("event {next} is missing from the store")))?;
    let mut events = Vec::new();
    for chunk in &page.chunks {
        events.extend(events_of(chunk, request.show_sensitive)?.encoded);
    }
    Ok(one_batch(events.iter().skip((next - first) as usize)))
}

async fn feed(store: Store, run: String, window: watch::Sender<Window>) {
    let end = follow(&store, &run, &window).await;
    window.send_modify(|window| window.end = Some(end));
}

async fn follow(store: &Store, run: &str, window: &watch::Sender<Window>) -> Result<(), Status> {
    let (mut growth, never) = (store.subscribe(Topic::Log(run.to_owned())), CancellationToken::new());
    let mut page = persistently(&never, || store.read_log(run, u64::MAX)).await.map_err(status_of)?;
    let mut last = page.last_sequence;
    window.send_modify(|window| window.last = last);
    loop {
        if last == page.last_sequence {
            if page.ended {
                return Ok(());
            }
            let pause = PAUSE_PER_WATCHER.saturating_mul(window.receiver_count().try_into().unwrap_or(u32::MAX));
            if pause >= Duration::from_millis(1) {
                tokio::time::sleep(pause.min(LONGEST_PAUSE)).await;
            }
            growth.changed().await;
        }
        page = persistently(&never, || store.read_log(run, last + 1)).await.map_err(status_of)?;
        let mut appended = Ok(());
        window.send_if_modified(|window| {
            appended = page.chunks.iter().try_for_each(|chunk| window.append(chunk));
            !page.chunks.is_empty()
        });
        appended?;
        last = page.chunks.last().map_or(page.last_sequence, |chunk| chunk.last);
    }
}
