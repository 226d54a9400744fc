//! Commits a run's events and changes to state. Whatever gathers during one commit goes into the next.
//!
//! Invariant: a change is acknowledged only once it is on disk.
//! Invariant: the result of a change is not given up while there is hope of storing it. The note of a change that
//! was refused is, since that change never starts.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use stackwire_store::{Claim, Commit, DeploymentKey, Error, Lease, LogChunk, StateChange, StateWrite, Store};
use tokio::sync::{Notify, oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::chunk::{ChunkBuilder, join};
use crate::proto::v1::event;
use crate::runs::state::{is_note_key, late_results};

/// How long events that nobody waits for may gather.
const LINGER: Duration = Duration::from_millis(10);
/// The size at which gathered events are committed, and hold back their producer.
const CHUNK_BYTES: usize = 256 << 10;
const RETRY_DELAY: Duration = Duration::from_millis(250);

/// Told whether all that came before it is stored.
type Waiter = Box<dyn FnOnce(Result<(), String>) + Send>;

/// Why a run must stop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::runs) enum Trouble {
    /// The store refused a commit. Later ones may work.
    Refused(String),
    /// Another process has taken the run, having found this one dead.
    Fenced,
}

impl Trouble {
    pub(in crate::runs) fn message(&self) -> String {
        match self {
            Self::Refused(reason) => reason.clone(),
            Self::Fenced => Error::Fenced.to_string(),
        }
    }
}

pub(in crate::runs) struct Log {
    shared: Arc<Shared>,
    _committer: AbortOnDropHandle<()>,
}

struct Shared {
    pending: Mutex<Pending>,
    /// There is something to commit.
    work: Notify,
    /// Someone waits for it.
    urgent: Notify,
    taken: Notify,
    trouble: watch::Sender<Option<Trouble>>,
}

struct Pending {
    events: ChunkBuilder,
    batch: Batch,
}

/// All of a commit but its events.
#[derive(Default)]
struct Batch {
    status: Option<Bytes>,
    plan: Option<Bytes>,
    ends: bool,
    changes: BTreeMap<String, Option<Bytes>>,
    waiters: Vec<Waiter>,
    /// The version of state that `changes` start from, and what to call the next.
    version: Option<(u64, String)>,
}

impl Log {
    /// An outage of the store is waited out, until `give_up`.
    pub(in crate::runs) fn open(store: Store, claim: &Claim, give_up: CancellationToken) -> Self {
        let events = ChunkBuilder::after(&claim.run.id, claim.run.last_sequence);
        let shared = Arc::new(Shared {
            pending: Mutex::new(Pending { events, batch: Batch::default() }),
            work: Notify::new(),
            urgent: Notify::new(),
            taken: Notify::new(),
            trouble: watch::Sender::new(None),
        });
        let committer = Committer {
            shared: shared.clone(),
            store,
            give_up,
            lease: claim.lease.clone(),
            deployment: claim.run.deployment.clone(),
            open_notes: HashMap::new(),
            events: None,
            batch: Batch::default(),
        };
        Self { shared, _committer: AbortOnDropHandle::new(tokio::spawn(committer.run())) }
    }

    fn add(&self, change: impl FnOnce(&mut Pending)) {
        let mut pending = self.shared.pending.lock();
        change(&mut pending);
        let is_urgent = !pending.batch.waiters.is_empty() || pending.events.len() >= CHUNK_BYTES;
        drop(pending);
        self.shared.work.notify_one();
        if is_urgent {
            self.shared.urgent.notify_one();
        }
    }

    /// A final status ends the run.
    pub(in crate::runs) fn push(&self, event: event::Event) {
        self.add(|pending| {
            if let event::Event::Status(status) = &event {
                pending.batch.status = Some(status.encode_to_vec().into());
                pending.batch.ends = status.phase().is_final();
            }
            pending.events.push(event);
        });
    }

    pub(in crate::runs) fn save_plan(&self, plan: Bytes) {
        self.add(|pending| pending.batch.plan = Some(plan));
    }

    /// Says which version later changes start from. Changes recorded before must have been flushed.
    pub(in crate::runs) fn begin_version(&self, base: u64, summary: String) {
        self.shared.pending.lock().batch.version = Some((base, summary));
    }

    /// Stores changes to state in one commit with the events that describe them.
    pub(in crate::runs) fn record(
        &self,
        changes: Vec<StateChange>,
        events: impl Iterator<Item = event::Event>,
        done: impl FnOnce(Result<(), String>) + Send + 'static,
    ) {
        self.add(|pending| {
            events.for_each(|event| pending.events.push(event));
            pending.batch.changes.extend(changes);
            pending.batch.waiters.push(Box::new(done));
        });
    }

    /// Waits until all so far is stored, or an attempt to store it has failed.
    pub(in crate::runs) async fn flush(&self) -> Result<(), String> {
        let (done, wait) = oneshot::channel();
        self.record(Vec::new(), std::iter::empty(), |result| drop(done.send(result)));
        wait.await.unwrap_or_else(|_| Err("the run's log was closed".to_owned()))
    }

    /// Waits while the store is behind, which bounds what is held in memory.
    pub(in crate::runs) async fn room(&self) {
        while self.shared.pending.lock().events.len() >= CHUNK_BYTES {
            self.shared.taken.notified().await;
        }
    }

    /// Holds the first refusal, or the fencing, from then on.
    pub(in crate::runs) fn trouble(&self) -> watch::Receiver<Option<Trouble>> {
        self.shared.trouble.subscribe()
    }
}

struct Committer {
    shared: Arc<Shared>,
    store: Store,
    give_up: CancellationToken,
    lease: Lease,
    deployment: DeploymentKey,
    /// The notes that this run has stored, and not yet replaced by results.
    open_notes: HashMap<String, Bytes>,
    /// What has been taken from `shared`, and is not stored yet.
    events: Option<LogChunk>,
    batch: Batch,
}

impl Committer {
    async fn run(mut self) {
        loop {
            self.shared.work.notified().await;
            let _ = tokio::time::timeout(LINGER, self.shared.urgent.notified()).await;
            self.take_pending();
            let result = match self.commit(true).await {
                Ok(()) => Ok(()),
                Err(error) => Err(self.salvage(error).await),
            };
            for waiter in self.batch.waiters.drain(..) {
                waiter(result.clone());
            }
        }
    }

    fn take_pending(&mut self) {
        let mut pending = self.shared.pending.lock();
        let (events, mut batch) = (pending.events.take(), std::mem::take(&mut pending.batch));
        drop(pending);
        self.shared.taken.notify_one();

        if events.first <= events.last {
            self.events = Some(self.events.take().map_or(events.clone(), |earlier| join(&earlier, &events)));
        }
        let unsaved = &mut self.batch;
        unsaved.status = batch.status.or(unsaved.status.take());
        unsaved.plan = batch.plan.or(unsaved.plan.take());
        unsaved.version = batch.version.or(unsaved.version.take());
        unsaved.ends |= batch.ends;
        unsaved.changes.append(&mut batch.changes);
        unsaved.waiters.append(&mut batch.waiters);
    }

    fn changes(&self) -> Vec<StateChange> {
        self.batch.changes.iter().map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// Commits the changes to state, and the rest too if `whole`.
    async fn commit(&mut self, whole: bool) -> Result<(), Error> {
        let version = self.batch.version.clone().filter(|_| !self.batch.changes.is_empty());
        let state = version.map(|(base, summary)| StateWrite { base, summary, changes: self.changes(), publish: None });
        let mut commit = Commit { state, ..Commit::default() };
        if whole {
            let Batch { status, plan, ends, .. } = &self.batch;
            commit =
                Commit { log: self.events.clone(), status: status.clone(), plan: plan.clone(), ends: *ends, ..commit };
        }
        if commit.log.is_none() && commit.state.is_none() && commit.plan.is_none() {
            return Ok(());
        }
        persistently(&self.give_up, || self.store.commit(&self.lease, commit.clone())).await?;
        for (key, value) in std::mem::take(&mut self.batch.changes) {
            match value {
                Some(note) if is_note_key(&key) => self.open_notes.insert(key, note),
                _ => self.open_notes.remove(&key),
            };
        }
        if whole {
            (self.events, self.batch.status, self.batch.plan) = (None, None, None);
        }
        Ok(())
    }

    /// Stops the run, and stores the results of changes by whatever way is left. Gives what to tell the waiters.
    async fn salvage(&mut self, error: Error) -> String {
        tracing::error!(run = self.lease.run, %error, "cannot record the run");
        let trouble = if let Error::Fenced = error { Trouble::Fenced } else { Trouble::Refused(error.to_string()) };
        self.shared.trouble.send_modify(|current| {
            if current.is_none() || trouble == Trouble::Fenced {
                *current = Some(trouble.clone());
            }
        });
        self.batch.plan = None;
        self.batch.changes.retain(|key, value| value.is_none() || !is_note_key(key));
        if trouble == Trouble::Fenced {
            self.events = None;
            self.keep_late_results().await;
        } else if let Err(error) = self.commit(false).await {
            tracing::error!(run = self.lease.run, %error, "cannot store the results of changes yet");
        }
        trouble.message()
    }

    async fn keep_late_results(&mut self) {
        let results = late_results(&self.batch.changes, &self.open_notes);
        if results.is_empty() {
            return;
        }
        match persistently(&self.give_up, || self.store.keep_late_results(&self.deployment, results.clone())).await {
            Ok(()) => self.batch.changes.clear(),
            Err(error) => tracing::error!(run = self.lease.run, %error, "cannot keep the results of changes"),
        }
    }
}

/// Makes a call, and repeats it while the store is not available, until `give_up`.
pub(in crate::runs) async fn persistently<T, F>(give_up: &CancellationToken, call: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    loop {
        match call().await {
            Err(Error::Unavailable(reason)) if !give_up.is_cancelled() => {
                tracing::warn!(reason, "waiting for the store")
            }
            result => return result,
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}
