//! Streams logs to watchers. The watchers of one form of a log share each read of the store, and its bytes.
//!
//! Invariant: nothing waits for a watcher, and a watcher holds at most one page of the log.
//! Invariant: however many watch one form, they make at most two reads of the store at once.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_stream::try_stream;
use futures::Stream;
use parking_lot::Mutex;
use stackwire_proto::v1::{WatchRunRequest, WatchRunResponse};
use stackwire_store::{LogPage, Store, Topic};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Form, Piece};
use crate::retry::retry_while_unavailable;
use crate::{Damage, Error};

/// How much of a log is kept in memory. The more watchers there are, the further they spread out.
const MIN_WINDOW_BYTES: usize = 4 << 20;
const WINDOW_BYTES_PER_WATCHER: usize = 256 << 10;
const MAX_WINDOW_BYTES: usize = 64 << 20;
/// The more watchers a run has, the less often they are woken, so that waking them takes a bounded share of time.
const PAUSE_PER_WATCHER: Duration = Duration::from_micros(250);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Tails {
    tails: Mutex<HashMap<Form, Weak<Tail>>>,
}

async fn read(form: &Form, store: &Store, from: u64, stop: &CancellationToken) -> Result<LogPage, Error> {
    Ok(retry_while_unavailable(stop, || form.read(store, from)).await?)
}

/// The end of one run's log. It is followed for as long as someone holds it.
pub(crate) struct Tail {
    window: watch::Sender<Window>,
    /// Held while a page from before the end is read, so that the next in line may find it in the window.
    catching_up: tokio::sync::Mutex<()>,
    _follower: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Window {
    /// The pieces that were read most recently, by the number of their last event.
    pieces: BTreeMap<u64, Piece>,
    /// Their keys, in the order of reading.
    order: VecDeque<u64>,
    bytes: usize,
    /// The number of the log's latest event.
    last: u64,
    /// Why no event follows `last`.
    end: Option<Result<(), Arc<Error>>>,
}

enum Next {
    Send(Piece),
    ReadStore,
    Wait,
    End(Result<(), Arc<Error>>),
}

impl Tails {
    fn tail(&self, store: &Store, form: &Form) -> Arc<Tail> {
        let mut tails = self.tails.lock();
        let is_healthy = |tail: &Arc<Tail>| !matches!(tail.window.borrow().end, Some(Err(_)));
        if let Some(tail) = tails.get(form).and_then(Weak::upgrade).filter(is_healthy) {
            return tail;
        }
        tails.retain(|_, tail| tail.strong_count() > 0);
        let window = watch::Sender::new(Window::default());
        let follower = tokio::spawn(feed(store.clone(), form.clone(), window.clone()));
        let tail =
            Arc::new(Tail { window, catching_up: Default::default(), _follower: AbortOnDropHandle::new(follower) });
        tails.insert(form.clone(), Arc::downgrade(&tail));
        tail
    }

    /// Fails the present watchers of a run whose log cannot be ended.
    pub(crate) fn fail(&self, run: &str, error: Error) {
        let error = Arc::new(error);
        for tail in self.tails.lock().iter().filter(|(form, _)| form.run == run).filter_map(|(_, it)| it.upgrade()) {
            tail.window.send_modify(|window| _ = window.end.get_or_insert(Err(error.clone())));
        }
    }

    pub(crate) fn watch(
        &self,
        store: Store,
        request: WatchRunRequest,
        closed: CancellationToken,
    ) -> impl Stream<Item = Result<WatchRunResponse, Error>> + use<> {
        let form =
            Form { run: request.run, show_sensitive: request.show_sensitive, shorten_texts: request.shorten_texts };
        let tail = self.tail(&store, &form);
        try_stream! {
            let mut window = tail.window.subscribe();
            let mut next = request.from_sequence.max(1);
            loop {
                let step = window.borrow_and_update().at(next);
                let pieces = match step {
                    Next::Send(piece) => vec![piece],
                    Next::ReadStore => tail.catch_up(&store, &form, next, &closed).await?,
                    Next::End(end) => break end?,
                    Next::Wait => {
                        if closed.run_until_cancelled(window.changed()).await.is_none() {
                            // The server has just ended its runs, and the last of their events may be on their way.
                            if store.run(&form.run).await?.ended.is_none() {
                                Err(Error::Stopping)?;
                            }
                            _ = window.changed().await;
                        }
                        continue;
                    }
                };
                for piece in pieces {
                    yield piece.from(next);
                    next = piece.last + 1;
                }
            }
        }
    }
}

impl Tail {
    /// Consecutive pieces, of which the first holds event `next`.
    async fn catch_up(
        &self,
        store: &Store,
        form: &Form,
        next: u64,
        closed: &CancellationToken,
    ) -> Result<Vec<Piece>, Error> {
        let _turn = self.catching_up.lock().await;
        if let Next::Send(piece) = self.window.borrow().at(next) {
            return Ok(vec![piece]);
        }
        let page = read(form, store, next, closed).await?;
        let mut pieces = Piece::all_of(&page.chunks)?;
        keep(&self.window, &pieces);
        pieces.retain(|piece| piece.last >= next);
        if pieces.first().is_none_or(|piece| piece.first > next) {
            return Err(Damage::MissingEvent(next).into());
        }
        Ok(pieces)
    }
}

impl Window {
    fn at(&self, next: u64) -> Next {
        match self.pieces.range(next..).next() {
            _ if next > self.last => self.end.clone().map_or(Next::Wait, Next::End),
            Some((_, piece)) if piece.first <= next => Next::Send(piece.clone()),
            _ => Next::ReadStore,
        }
    }

    fn insert(&mut self, piece: Piece, max_bytes: usize) {
        while self.bytes + piece.bytes() > max_bytes
            && let Some(oldest) = self.order.pop_front()
        {
            self.bytes -= self.pieces.remove(&oldest).map_or(0, |piece| piece.bytes());
        }
        self.bytes += piece.bytes();
        self.order.push_back(piece.last);
        self.bytes -= self.pieces.insert(piece.last, piece).map_or(0, |replaced| replaced.bytes());
    }
}

/// Puts pieces in the window, and wakes nobody.
fn keep(window: &watch::Sender<Window>, pieces: &[Piece]) {
    let wanted = window.receiver_count().saturating_mul(WINDOW_BYTES_PER_WATCHER);
    window.send_if_modified(|window| {
        for piece in pieces {
            window.insert(piece.clone(), wanted.clamp(MIN_WINDOW_BYTES, MAX_WINDOW_BYTES));
        }
        false
    });
}

async fn feed(store: Store, form: Form, window: watch::Sender<Window>) {
    let end = follow(&store, &form, &window).await;
    window.send_modify(|window| window.end = Some(end.map_err(Arc::new)));
}

async fn follow(store: &Store, form: &Form, window: &watch::Sender<Window>) -> Result<(), Error> {
    let mut log_changes = store.subscribe(Topic::Log(form.run.clone()));
    let never = CancellationToken::new();
    let mut page = read(form, store, u64::MAX, &never).await?;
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
            log_changes.changed().await;
        }
        page = read(form, store, last + 1, &never).await?;
        keep(window, &Piece::all_of(&page.chunks)?);
        last = page.chunks.last().map_or(page.last_sequence, |chunk| chunk.last);
        window.send_if_modified(|window| std::mem::replace(&mut window.last, last) != last);
    }
}
