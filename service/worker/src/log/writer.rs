//! Commits a run's events and changes to state. Whatever gathers during one commit goes into the next.
//!
//! Invariant: a change is acknowledged only once it is on disk.
//! Invariant: a result that cannot be stored is kept and tried again. A pending operation that cannot be stored is
//! dropped, since its change never starts.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use stackwire_execution::{LogEntry, Stored};
use stackwire_model::{Commit, LateResult, LogChunk, Park, StateChange, StateWrite};
use stackwire_proto::v1::{Decision, RunStatus, event};
use stackwire_rpcapi::state::{is_pending_operation, late_results};
use tokio::sync::{Notify, oneshot, watch};
use tokio_util::task::AbortOnDropHandle;

use super::chunk::{ChunkBuilder, join};
use crate::link::Link;
use crate::protocol::{Claim, Fault, Request};

/// How long events that nobody waits for may gather.
const COMMIT_DELAY: Duration = Duration::from_millis(10);
/// The size at which gathered events are committed, and hold back their producer.
const CHUNK_BYTES: usize = 256 << 10;

pub(crate) struct Log {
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
    failure: watch::Sender<Option<Fault>>,
}

struct Pending {
    events: ChunkBuilder,
    batch: Batch,
    status: RunStatus,
    /// How many of the run's decisions the log has.
    decisions: usize,
    /// The run has ended or is parked, so nothing more can be added.
    is_closed: bool,
}

impl Pending {
    /// A final status ends the run.
    fn push(&mut self, entry: LogEntry) {
        if let event::Event::Status(status) = &entry.event {
            self.batch.statuses.push(status.encode_to_vec().into());
            self.batch.ends = status.phase().is_final();
            self.is_closed |= self.batch.ends;
            self.status.clone_from(status);
        }
        self.events.push(entry);
    }
}

/// All of a commit but its events.
#[derive(Default)]
struct Batch {
    statuses: Vec<Bytes>,
    logged_decisions: Option<u64>,
    plan: Option<Bytes>,
    planned_from: Option<u64>,
    park: Option<Park>,
    ends: bool,
    changes: BTreeMap<String, Option<Bytes>>,
    waiters: Vec<Stored>,
    /// The version of state that `changes` start from, and what to call the next.
    version: Option<(u64, String)>,
}

impl Log {
    pub(crate) fn open(link: Arc<Link>, claim: &Claim) -> Self {
        let events = ChunkBuilder::after(&claim.lease.run, claim.last_sequence, &claim.status);
        let shared = Arc::new(Shared {
            pending: Mutex::new(Pending {
                events,
                batch: Batch::default(),
                status: claim.status.clone(),
                decisions: claim.logged_decisions as usize,
                is_closed: false,
            }),
            work: Notify::new(),
            urgent: Notify::new(),
            taken: Notify::new(),
            failure: watch::Sender::new(None),
        });
        let committer = Committer {
            shared: shared.clone(),
            link,
            run: claim.lease.run.clone(),
            pending_operations: HashMap::new(),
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

    pub(crate) fn push(&self, entry: impl Into<LogEntry>) {
        self.add(|pending| pending.push(entry.into()));
    }

    /// Logs those of a run's decisions that the log lacks.
    pub(crate) fn add_decisions(&self, all: Vec<Decision>) {
        self.add(|pending| {
            if !pending.is_closed && all.len() > pending.decisions {
                let known = std::mem::replace(&mut pending.decisions, all.len());
                pending.batch.logged_decisions = Some(all.len() as u64);
                all.into_iter().skip(known).for_each(|decision| pending.push(event::Event::Decision(decision).into()));
            }
        });
    }

    /// The latest that has been logged.
    pub(crate) fn status(&self) -> RunStatus {
        self.shared.pending.lock().status.clone()
    }

    /// Parks the run in one commit with its status and its plan, where those are new.
    pub(crate) fn park(&self, how: Park, status: Option<RunStatus>, plan: Option<Bytes>) {
        self.add(|pending| {
            status.into_iter().for_each(|status| pending.push(event::Event::Status(status).into()));
            (pending.batch.park, pending.batch.plan) = (Some(how), plan);
            pending.is_closed = true;
        });
    }

    pub(crate) fn plan_from(&self, version: u64) {
        self.add(|pending| pending.batch.planned_from = Some(version));
    }

    pub(crate) fn save_plan(&self, plan: Bytes) {
        self.add(|pending| pending.batch.plan = Some(plan));
    }

    /// Says which version later changes start from. Changes recorded before must have been flushed.
    pub(crate) fn begin_version(&self, base: u64, summary: String) {
        self.shared.pending.lock().batch.version = Some((base, summary));
    }

    /// Stores changes to state in one commit with the events that describe them.
    pub(crate) fn record(&self, changes: Vec<StateChange>, events: Vec<LogEntry>, stored: Stored) {
        self.add(|pending| {
            events.into_iter().for_each(|event| pending.events.push(event));
            pending.batch.changes.extend(changes);
            pending.batch.waiters.push(stored);
        });
    }

    /// Waits until all so far is stored, or an attempt to store it has failed.
    pub(crate) async fn flush(&self) -> Result<(), String> {
        let (done, wait) = oneshot::channel();
        self.record(Vec::new(), Vec::new(), Box::new(|result| drop(done.send(result))));
        wait.await.unwrap_or_else(|_| Err("the run's log was closed".to_owned()))
    }

    /// Waits while the store is behind, which bounds what is held in memory.
    pub(crate) async fn wait_for_capacity(&self) {
        while self.shared.pending.lock().events.len() >= CHUNK_BYTES {
            self.shared.taken.notified().await;
        }
    }

    /// Holds the latest reason why a commit has failed, from the first failure on.
    pub(crate) fn failure(&self) -> watch::Receiver<Option<Fault>> {
        self.shared.failure.subscribe()
    }
}

struct Committer {
    shared: Arc<Shared>,
    link: Arc<Link>,
    run: String,
    /// Those that this run has stored, and not yet replaced by results.
    pending_operations: HashMap<String, Bytes>,
    /// What has been taken from `shared`, and is not stored yet.
    events: Option<LogChunk>,
    batch: Batch,
}

impl Committer {
    async fn run(mut self) {
        loop {
            self.shared.work.notified().await;
            let _ = tokio::time::timeout(COMMIT_DELAY, self.shared.urgent.notified()).await;
            self.take_pending();
            let result = match self.commit(true).await {
                Ok(()) => Ok(()),
                Err(error) => Err(self.store_results_after_failure(error).await),
            };
            for waiter in self.batch.waiters.drain(..) {
                waiter(result.clone());
            }
        }
    }

    fn take_pending(&mut self) {
        let mut pending = self.shared.pending.lock();
        let events = pending.events.take();
        let mut batch = std::mem::take(&mut pending.batch);
        drop(pending);
        self.shared.taken.notify_one();

        if events.first <= events.last {
            self.events = Some(self.events.take().map_or(events.clone(), |earlier| join(&earlier, &events)));
        }
        let unsaved = &mut self.batch;
        unsaved.statuses.append(&mut batch.statuses);
        unsaved.logged_decisions = batch.logged_decisions.or(unsaved.logged_decisions);
        unsaved.plan = batch.plan.or(unsaved.plan.take());
        unsaved.version = batch.version.or(unsaved.version.take());
        unsaved.planned_from = batch.planned_from.or(unsaved.planned_from);
        unsaved.park = batch.park;
        unsaved.ends |= batch.ends;
        unsaved.changes.append(&mut batch.changes);
        unsaved.waiters.append(&mut batch.waiters);
    }

    fn changes(&self) -> Vec<StateChange> {
        self.batch.changes.iter().map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// Commits the changes to state, and the rest too if `whole`.
    async fn commit(&mut self, whole: bool) -> Result<(), Fault> {
        let version = if self.batch.changes.is_empty() { None } else { self.batch.version.clone() };
        let state =
            version.map(|(base, summary)| StateWrite { base, summary, changes: self.changes(), ..Default::default() });
        let mut commit = Commit { state, ..Commit::default() };
        if whole {
            let Batch { ref statuses, logged_decisions, ref plan, planned_from, park, ends, .. } = self.batch;
            let (log, statuses, plan) = (self.events.clone(), statuses.clone(), plan.clone());
            commit = Commit { log, statuses, logged_decisions, plan, planned_from, park, ends, ..commit };
        }
        // `planned_from` can wait for the next event.
        if commit.log.is_none() && commit.state.is_none() && commit.plan.is_none() && commit.park.is_none() {
            return Ok(());
        }
        self.link.commit(commit).await?;
        for (key, value) in std::mem::take(&mut self.batch.changes) {
            match value {
                Some(pending) if is_pending_operation(&key) => self.pending_operations.insert(key, pending),
                _ => self.pending_operations.remove(&key),
            };
        }
        if whole {
            (self.events, self.batch.plan, self.batch.planned_from) = (None, None, None);
            self.batch.statuses.clear();
        }
        Ok(())
    }

    /// Stops the run, and stores the results of changes without their events, or as late results. Gives what to tell the waiters.
    async fn store_results_after_failure(&mut self, fault: Fault) -> String {
        tracing::error!(run = self.run, %fault, "cannot record the run");
        self.shared.failure.send_replace(Some(fault.clone()));
        self.batch.plan = None;
        self.batch.changes.retain(|key, value| value.is_none() || !is_pending_operation(key));
        if fault == Fault::Fenced {
            self.events = None;
            if self.keep_late_results().await {
                self.batch.changes.clear();
            }
        } else if let Err(fault) = self.commit(false).await {
            tracing::error!(run = self.run, %fault, "cannot store the results of changes yet");
            if self.batch.ends && matches!(fault, Fault::Refused(_)) {
                self.keep_late_results().await;
            }
        }
        fault.to_string()
    }

    /// Says whether there were any, and they are kept.
    async fn keep_late_results(&mut self) -> bool {
        let results = late_results(&self.batch.changes, &self.pending_operations).into_iter();
        let results: Vec<_> = results.map(|it| LateResult { key: it.key, value: it.value, lasts: it.lasts }).collect();
        if results.is_empty() {
            return false;
        }
        let kept = self.link.ask::<()>(Request::KeepLateResults(results)).await;
        kept.inspect_err(|fault| tracing::error!(run = self.run, %fault, "cannot keep the results of changes")).is_ok()
    }
}
