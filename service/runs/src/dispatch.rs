//! Claims queued runs while this process has a free slot, and ends the runs of processes that have died.
//!
//! Invariant: every run that this process has claimed is executing, is parked, or is ended as interrupted.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{CancelRunRequest, Decision};
use stackwire_store::{Backlog, ClaimFilter, Error, Lease, RunFilter, Store, Topic};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Service;
use super::approval::{Waits, record};
use super::catalog::latest_status;
use super::claimed::{self, LocalRunContext};
use super::interrupted::end_as_interrupted;
use super::requests::Call;
use super::rollout::wake_parked_runs;

/// Who cancels the queued runs that cannot outlive their process.
const OWN_PROCESS: &str = "its process, as that stopped";
/// How often to look for dead processes, and to try again after a failure.
const TICK: Duration = Duration::from_secs(1);
/// How long stopping waits for a store that is not available.
const STORE_SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(30);
/// Well within the 10 seconds that Prometheus waits by default.
const BACKLOG_TIMEOUT: Duration = Duration::from_secs(3);

/// How busy this process and its store are.
pub struct Load {
    /// Absent while the store does not answer.
    pub backlog: Option<Backlog>,
    /// The unfinished runs that this process has claimed, and those of them that plan or apply now.
    pub held: usize,
    pub working: usize,
    pub limit: usize,
}

pub(super) struct Dispatcher {
    /// A run holds a permit while it plans or applies, and not while it waits for others.
    pub(super) run_slots: Arc<Semaphore>,
    /// The queued and parked runs that only this process can execute.
    pinned: Mutex<HashMap<String, LocalRunContext>>,
    executing: Mutex<HashMap<Lease, CancellationToken>>,
    /// Held from the making of a claim until the run is in `executing`.
    claiming: tokio::sync::Mutex<()>,
    /// Set when the store may count a run as ours that nothing here executes.
    needs_rescan: AtomicBool,
    /// No more runs are started or claimed, and none waits for a person.
    pub(super) draining: CancellationToken,
    /// The parent of each run's token.
    stopping: CancellationToken,
    /// Cancelled once a shutdown has waited long enough for a store that does not answer.
    pub(super) shutdown_deadline: CancellationToken,
    tasks: TaskTracker,
}

impl Dispatcher {
    pub(super) fn new(max_runs: usize) -> Self {
        Self {
            run_slots: Arc::new(Semaphore::new(max_runs.clamp(1, Semaphore::MAX_PERMITS))),
            pinned: Mutex::default(),
            executing: Mutex::default(),
            claiming: tokio::sync::Mutex::default(),
            needs_rescan: AtomicBool::new(false),
            draining: CancellationToken::new(),
            stopping: CancellationToken::new(),
            shutdown_deadline: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }

    /// Keeps what pinned runs need while `create` makes them claimable.
    pub(super) async fn admit<T>(
        &self,
        pinned: Vec<(String, LocalRunContext)>,
        create: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, crate::Error> {
        let _claiming = self.claiming.lock().await;
        if self.draining.is_cancelled() {
            return Err(crate::Error::Stopping);
        }
        let created = create.await;
        // During an outage, the runs may have been created all the same.
        if matches!(created, Ok(_) | Err(Error::Unavailable(_))) {
            self.pinned.lock().extend(pinned);
        }
        Ok(created?)
    }

    /// Keeps what a run needs that is about to be parked.
    pub(super) fn pin(&self, run: String, context: LocalRunContext) {
        self.pinned.lock().insert(run, context);
    }

    pub(super) fn cancel(&self, run: &str) {
        self.executing.lock().iter().filter(|(lease, _)| lease.run == run).for_each(|(_, token)| token.cancel());
    }

    pub(super) async fn drain(&self, grace: Duration) {
        self.draining.cancel();
        self.tasks.close();
        let _ = tokio::time::timeout(grace, self.tasks.wait()).await;
        self.stopping.cancel();
        let _ = tokio::time::timeout(STORE_SHUTDOWN_TIMEOUT, self.tasks.wait()).await;
        self.shutdown_deadline.cancel();
        self.tasks.wait().await;
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }
}

/// Takes a run off the list however its task ends.
struct Executing {
    service: Service,
    lease: Lease,
    is_let_go: bool,
}

impl Drop for Executing {
    fn drop(&mut self) {
        let dispatcher = &self.service.0.dispatcher;
        dispatcher.executing.lock().remove(&self.lease);
        dispatcher.needs_rescan.fetch_or(!self.is_let_go, Ordering::SeqCst);
    }
}

impl Service {
    /// The store, with the runs of dead processes ended first, so that a caller need not wait for the next tick.
    pub(super) async fn store_after_recovery(&self) -> Result<&Store, crate::Error> {
        let store = self.store().await?;
        self.end_abandoned_runs(store).await;
        Ok(store)
    }

    pub async fn load_now(&self) -> Load {
        let backlog = async { self.store().await.ok()?.backlog().await.ok() };
        let backlog = tokio::time::timeout(BACKLOG_TIMEOUT, backlog).await.ok().flatten();
        let dispatcher = &self.0.dispatcher;
        let limit = self.0.options.max_runs;
        let held = dispatcher.executing.lock().len();
        // The search for a run to claim holds a permit too.
        Load { backlog, held, working: limit.saturating_sub(dispatcher.run_slots.available_permits()).min(held), limit }
    }

    pub(super) fn start_dispatching(&self, store: Store) {
        let service = self.clone();
        self.0.dispatcher.tasks.spawn(async move {
            service.dispatch(&store).await;
            if let Err(error) = service.cancel_pinned_runs(&store).await {
                tracing::warn!(%error, "cannot cancel queued runs");
            }
        });
    }

    async fn dispatch(&self, store: &Store) {
        let dispatcher = &self.0.dispatcher;
        let mut queue = store.subscribe(Topic::Queue);
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        while !dispatcher.draining.is_cancelled() {
            if self.0.options.takes_any_run
                && let Err(error) = wake_parked_runs(store).await
            {
                tracing::warn!(%error, "cannot look for runs whose turn has come");
            }
            let permit = dispatcher.run_slots.clone().try_acquire_owned().ok();
            let has_slot = permit.is_some();
            match self.claim_one(store, permit).await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) => tracing::warn!(%error, "cannot take runs from the queue"),
            }
            tokio::select! {
                () = dispatcher.draining.cancelled() => {}
                () = queue.changed() => {}
                _ = dispatcher.run_slots.acquire(), if !has_slot => {}
                _ = ticks.tick() => {
                    self.end_abandoned_runs(store).await;
                    self.forget_ended_runs(store).await;
                }
            }
        }
    }

    async fn claim_one(&self, store: &Store, permit: Option<OwnedSemaphorePermit>) -> Result<bool, Error> {
        let dispatcher = &self.0.dispatcher;
        let takes_any_run = self.0.options.takes_any_run;
        let _claiming = dispatcher.claiming.lock().await;
        let filter = match permit {
            _ if !takes_any_run && dispatcher.pinned.lock().is_empty() => return Ok(false),
            None => ClaimFilter::Cancelled,
            Some(_) if takes_any_run => ClaimFilter::Any,
            Some(_) => ClaimFilter::Pinned,
        };
        self.claim_and_execute(store, filter, permit).await
    }

    /// The caller holds `claiming`.
    async fn claim_and_execute(
        &self,
        store: &Store,
        filter: ClaimFilter,
        permit: Option<OwnedSemaphorePermit>,
    ) -> Result<bool, Error> {
        let dispatcher = &self.0.dispatcher;
        let Some(claim) = store.claim(filter).await? else { return Ok(false) };
        if latest_status(&claim.run).is_ok_and(|status| status.round == 0) {
            self.0.options.observer.run_claimed(claim.run.created);
        }
        let lease = claim.lease.clone();
        let cancel = dispatcher.stopping.child_token();
        let local_context = dispatcher.pinned.lock().remove(&lease.run).unwrap_or_default();
        dispatcher.executing.lock().insert(lease.clone(), cancel.clone());
        let work = claimed::execute(self.clone(), store.clone(), claim, local_context, cancel, permit);
        let executing = Executing { service: self.clone(), lease, is_let_go: false };
        dispatcher.tasks.spawn(async move {
            let mut executing = executing;
            let began = Instant::now();
            executing.is_let_go = work.await;
            executing.service.0.options.observer.run_took(began.elapsed());
        });
        Ok(true)
    }

    /// Ends the cancelled runs that no other process has.
    pub(super) async fn end_cancelled_runs(&self, store: &Store) -> Result<(), Error> {
        let _claiming = self.0.dispatcher.claiming.lock().await;
        while self.claim_and_execute(store, ClaimFilter::Cancelled, None).await? {}
        Ok(())
    }

    /// No other process could execute them. A parked one stays, since an approval can give its values again.
    async fn cancel_pinned_runs(&self, store: &Store) -> Result<(), Error> {
        let dispatcher = &self.0.dispatcher;
        let runs: Vec<String> = {
            let _claiming = dispatcher.claiming.lock().await;
            dispatcher.pinned.lock().keys().cloned().collect()
        };
        for run in &runs {
            if store.run(run).await.is_ok_and(|run| latest_status(&run).is_ok_and(|status| status.round == 0)) {
                let cancel =
                    Decision::from(&CancelRunRequest { cancelled_by: OWN_PROCESS.into(), ..Default::default() });
                record(store, run, &Call::without_id(), cancel, Waits::default(), false).await?;
            }
        }
        if runs.is_empty() { Ok(()) } else { self.end_cancelled_runs(store).await }
    }

    /// Drops the ephemeral values of runs that another server has taken and ended.
    async fn forget_ended_runs(&self, store: &Store) {
        let dispatcher = &self.0.dispatcher;
        let _claiming = dispatcher.claiming.lock().await;
        let filter = RunFilter { unfinished_only: true, limit: u32::MAX, ..RunFilter::default() };
        if !dispatcher.pinned.lock().is_empty()
            && let Ok(unfinished) = store.runs(filter).await
        {
            dispatcher.pinned.lock().retain(|id, _| unfinished.iter().any(|run| run.id == *id));
        }
    }

    async fn end_abandoned_runs(&self, store: &Store) {
        let dispatcher = &self.0.dispatcher;
        let _claiming = dispatcher.claiming.lock().await;
        let ended = async {
            let mut claims = store.claim_abandoned().await?;
            if dispatcher.needs_rescan.swap(false, Ordering::SeqCst) {
                // In this order, a run that ends meanwhile is either left out, or refuses the commit.
                let executing = dispatcher.executing.lock().clone();
                claims = store.claimed().await?;
                claims.retain(|claim| !executing.contains_key(&claim.lease));
            }
            for claim in claims {
                dispatcher.pinned.lock().remove(&claim.run.id);
                end_as_interrupted(store, claim).await?;
                self.0.options.observer.run_ended(Phase::Interrupted);
            }
            Ok::<_, Error>(())
        };
        // The flag stays set if the caller leaves half way.
        let mut guard = RescanGuard(Some(&dispatcher.needs_rescan));
        match ended.await {
            Ok(()) => guard.0 = None,
            Err(error) => tracing::warn!(%error, "cannot end the runs of dead processes"),
        }
    }
}

struct RescanGuard<'a>(Option<&'a AtomicBool>);

impl Drop for RescanGuard<'_> {
    fn drop(&mut self) {
        if let Some(flag) = self.0 {
            flag.store(true, Ordering::SeqCst);
        }
    }
}
