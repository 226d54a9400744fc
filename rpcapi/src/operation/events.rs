//! The queue between a running operation and whoever delivers its events.
//!
//! Invariant: events arrive in the order in which they were sent, in batches of whatever is queued.
//! Invariant: a sender that waits goes on only when its batch is confirmed, so one commit or one write to a
//! socket releases many changes at once.
//! Invariant: lazy events are built by the reader in their order, and one at a time.

use std::sync::Arc;
use std::{mem, panic};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// With this many events queued, a sender of lazy events waits for the reader.
const BACKLOG: usize = 2048;
/// With this many, new work waits, so that what has begun can end without waiting.
const ROOM: usize = BACKLOG / 2;

/// Why an event was not delivered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Undelivered(Arc<str>);

impl Undelivered {
    fn reader_left() -> Self {
        Undelivered("the client has stopped listening".into())
    }
}

/// Tells the operation what became of a batch. Dropping it counts as a failure.
#[derive(Debug, Default)]
#[must_use = "an operation waits for its receipts"]
pub struct Receipt(Vec<oneshot::Sender<Result<(), Undelivered>>>);

impl Receipt {
    /// The batch is stored, or has gone out.
    pub fn confirm(self) {
        self.answer(Ok(()));
    }

    /// The batch is lost. An apply reports `reason`, and starts no new change.
    pub fn fail(self, reason: &str) {
        self.answer(Err(Undelivered(reason.into())));
    }

    fn answer(self, outcome: Result<(), Undelivered>) {
        for waiter in self.0 {
            // A sender that no longer waits needs no answer.
            let _ = waiter.send(outcome.clone());
        }
    }
}

/// One or more events.
#[derive(Debug)]
pub struct Batch<E> {
    pub events: Vec<E>,
    pub receipt: Receipt,
}

impl<E> Default for Batch<E> {
    fn default() -> Self {
        Batch { events: Vec::new(), receipt: Receipt::default() }
    }
}

enum Entry<E> {
    Made(E),
    Later(Box<dyn FnOnce() -> E + Send>),
}

impl<E> Batch<Entry<E>> {
    /// Leaves room for as many again, since growing copies them all.
    fn take(&mut self) -> Self {
        let events = Vec::with_capacity(self.events.len().min(BACKLOG));
        mem::replace(self, Batch { events, receipt: Receipt::default() })
    }

    fn make(self) -> Batch<E> {
        let make = |entry| match entry {
            Entry::Made(event) => event,
            Entry::Later(make) => make(),
        };
        Batch { events: self.events.into_iter().map(make).collect(), receipt: self.receipt }
    }
}

struct Queue<E> {
    /// Absent once the reader has left.
    pending: Mutex<Option<Batch<Entry<E>>>>,
    arrived: Notify,
    /// Those that wait for room do so in line, so that they do not all begin at once.
    line: tokio::sync::Mutex<()>,
    ended: CancellationToken,
}

/// A queue whose reader, by leaving, cancels `cancel`.
pub(super) fn queue<E>(cancel: CancellationToken) -> (Outbox<E>, Events<E>) {
    let pending = Mutex::new(Some(Batch::default()));
    let queue =
        Arc::new(Queue { pending, arrived: Notify::new(), line: Default::default(), ended: CancellationToken::new() });
    (Outbox(queue.clone()), Events { queue, making: None, cancel })
}

/// The events of one operation. Dropping this stops the operation gracefully, and loses what it still reports.
pub struct Events<E> {
    queue: Arc<Queue<E>>,
    making: Option<JoinHandle<Batch<E>>>,
    cancel: CancellationToken,
}

impl<E: Send + 'static> Events<E> {
    /// Everything sent since the last batch, or nothing once the operation has ended. Safe to use in `select!`.
    pub async fn next_batch(&mut self) -> Option<Batch<E>> {
        loop {
            if let Some(making) = &mut self.making {
                let made = making.await;
                self.making = None;
                // It is cancelled only when the whole runtime stops.
                return made.map_err(|error| error.try_into_panic().map(panic::resume_unwind)).ok();
            }
            let has_ended = self.queue.ended.is_cancelled();
            if self.queue.pending.lock().as_ref().is_some_and(|batch| !batch.events.is_empty()) {
                // In line behind the operation's own tasks, so that batches are large while it is busy.
                let queue = self.queue.clone();
                let take = move || queue.pending.lock().as_mut().map(Batch::take).unwrap_or_default();
                self.making = Some(crate::threads::spawn(async move { take().make() }));
            } else if has_ended {
                return None;
            } else {
                self.queue.arrived.notified().await;
            }
        }
    }

    /// Completes when the operation has ended and its providers have stopped, whether or not anyone still reads.
    pub fn ended(&self) -> impl Future<Output = ()> + use<E> {
        self.queue.ended.clone().cancelled_owned()
    }
}

impl<E> Drop for Events<E> {
    fn drop(&mut self) {
        self.cancel.cancel();
        self.queue.pending.lock().take();
    }
}

/// The sending end.
pub(super) struct Outbox<E>(Arc<Queue<E>>);

impl<E> Outbox<E> {
    /// Queues an event and never waits.
    pub fn push(&self, event: E) {
        self.enqueue([Entry::Made(event)], usize::MAX);
    }

    /// Queues one or more events at once, for the same batch. The future completes when they are delivered.
    pub fn deliver(&self, events: Vec<E>) -> impl Future<Output = Result<(), Undelivered>> + use<E> {
        answer(self.enqueue(events.into_iter().map(Entry::Made), 0))
    }

    /// Queues a lazy event, which the reader builds. The future waits only if the reader has fallen behind.
    pub fn push_lazily(
        &self,
        make: Box<dyn FnOnce() -> E + Send>,
    ) -> impl Future<Output = Result<(), Undelivered>> + use<E> {
        answer(self.enqueue([Entry::Later(make)], BACKLOG))
    }

    /// Waits while the reader is behind.
    pub async fn room(&self) {
        let _turn = self.0.line.lock().await;
        // Whoever sends the next event hears of a reader that has failed.
        _ = answer(self.enqueue([], ROOM)).await;
    }

    /// Says that no more events follow.
    pub fn end(&self) {
        self.0.ended.cancel();
        self.0.arrived.notify_one();
    }

    fn enqueue(&self, events: impl IntoIterator<Item = Entry<E>>, backlog: usize) -> Queued {
        let mut pending = self.0.pending.lock();
        let Some(batch) = pending.as_mut() else { return Queued::Refused };
        let was_empty = batch.events.is_empty();
        batch.events.extend(events);
        let length = batch.events.len();
        let queued = if length > backlog {
            let (sender, receiver) = oneshot::channel();
            batch.receipt.0.push(sender);
            Queued::Awaiting(receiver)
        } else {
            Queued::Accepted
        };
        drop(pending);
        if was_empty && length > 0 {
            self.0.arrived.notify_one();
        }
        queued
    }
}

enum Queued {
    Accepted,
    Awaiting(oneshot::Receiver<Result<(), Undelivered>>),
    Refused,
}

async fn answer(queued: Queued) -> Result<(), Undelivered> {
    match queued {
        Queued::Accepted => Ok(()),
        Queued::Awaiting(receiver) => receiver.await.unwrap_or_else(|_| Err(Undelivered::reader_left())),
        Queued::Refused => Err(Undelivered::reader_left()),
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn one_receipt_answers_every_sender_of_its_batch_and_no_other() {
        let (outbox, mut events) = queue(CancellationToken::new());
        outbox.push(1);
        let mut second = pin!(outbox.deliver(vec![2]));
        let third = outbox.deliver(vec![3]);
        let batch = events.next_batch().await.unwrap();
        let fourth = outbox.deliver(vec![4]);
        assert_eq!(batch.events, [1, 2, 3]);
        assert_eq!(second.as_mut().now_or_never(), None);

        batch.receipt.confirm();
        assert_eq!((second.await, third.await), (Ok(()), Ok(())));
        outbox.end();
        events.next_batch().await.unwrap().receipt.fail("the disk is full");
        assert_eq!(fourth.await.unwrap_err().to_string(), "the disk is full");
        assert!(events.next_batch().await.is_none());
    }

    #[tokio::test]
    async fn a_paced_sender_waits_only_behind_a_backlog() {
        let (outbox, _events) = queue(CancellationToken::new());
        assert!((0..BACKLOG).all(|event| outbox.push_lazily(Box::new(move || event)).now_or_never() == Some(Ok(()))));
        assert_eq!(outbox.push_lazily(Box::new(|| BACKLOG)).now_or_never(), None);
    }

    #[tokio::test]
    async fn new_work_waits_for_a_reader_that_is_behind() {
        let (outbox, mut events) = queue(CancellationToken::new());
        outbox.room().await;
        (0..=ROOM).for_each(|event| outbox.push(event));
        let mut room = pin!(outbox.room());
        assert_eq!(room.as_mut().now_or_never(), None);
        events.next_batch().await.unwrap().receipt.confirm();
        room.await;
    }

    #[tokio::test]
    async fn a_batch_that_is_being_made_outlives_an_abandoned_read() {
        let (outbox, mut events) = queue(CancellationToken::new());
        let (open, gate) = std::sync::mpsc::channel();
        let (begin, begun) = oneshot::channel();
        drop(outbox.push_lazily(Box::new(move || {
            begin.send(()).unwrap();
            gate.recv().unwrap()
        })));
        assert!(events.next_batch().now_or_never().is_none());
        begun.await.unwrap();

        outbox.push(2);
        outbox.end();
        open.send(1).unwrap();
        assert_eq!(events.next_batch().await.unwrap().events, [1]);
        assert_eq!(events.next_batch().await.unwrap().events, [2]);
        assert!(events.next_batch().await.is_none());
    }

    #[tokio::test]
    async fn a_reader_that_leaves_cancels_the_operation_and_fails_its_senders() {
        let cancel = CancellationToken::new();
        let (outbox, events) = queue(cancel.clone());
        let waiting = outbox.deliver(vec![1]);
        drop(events);
        assert!(cancel.is_cancelled());
        assert!(waiting.await.is_err() && outbox.deliver(vec![2]).await.is_err());
    }
}
