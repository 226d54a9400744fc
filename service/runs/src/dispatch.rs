//! Claims queued runs while this machine has a free slot, and has them executed.
//!
//! Invariant: every run that this process has claimed is executing, is parked, or is ended as interrupted.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stackwire_execution::Project;
use stackwire_proto::v1::{CancelRunRequest, Decision, Input};
use stackwire_store::{Backlog, Claim, ClaimFilter, Error, Lease, RunFilter, RunRecord, Store, Topic};
use stackwire_worker::protocol::{self, Ending};
use stackwire_worker::{InProcess, Stops};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Service;
use crate::approval::{Approving, record};
use crate::catalog::latest_status;
use crate::claimed::{LocalCoordinator, hand_out};
use crate::pools::{PoolLoad, Silences};
use crate::requests::Call;
use crate::rollout::wake_parked_runs;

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
    pub pools: BTreeMap<String, PoolLoad>,
}

/// What a run needs that is not in the store.
#[derive(Clone, Default)]
pub(crate) struct LocalRunContext {
    /// A configuration in a folder of this machine.
    pub(crate) project: Option<Arc<Project>>,
    pub(crate) inputs: Arc<[Input]>,
}

pub(super) struct Dispatcher {
    /// A run holds a permit while it plans or applies, and not while it waits for others.
    pub(super) run_slots: Arc<Semaphore>,
    /// The unfinished runs that only this process can hand out.
    pinned: Mutex<HashMap<String, LocalRunContext>>,
    pub(super) executing: Mutex<HashMap<Lease, CancellationToken>>,
    /// Held from the making of a claim until the run is in `executing`.
    pub(super) claiming: tokio::sync::Mutex<()>,
    /// Set when the store may count a run as ours that nothing here executes.
    pub(super) needs_rescan: AtomicBool,
    /// No more runs are started or claimed, and none waits for a person.
    pub(super) draining: CancellationToken,
    stops: Stops,
    tasks: TaskTracker,
}

impl Dispatcher {
    pub(super) fn new(max_runs: usize) -> Self {
        Self {
            run_slots: Arc::new(Semaphore::new(max_runs.min(Semaphore::MAX_PERMITS))),
            pinned: Mutex::default(),
            executing: Mutex::default(),
            claiming: tokio::sync::Mutex::default(),
            needs_rescan: AtomicBool::new(false),
            draining: CancellationToken::new(),
            stops: Stops::default(),
            tasks: TaskTracker::new(),
        }
    }

    pub(super) fn unpin(&self, run: &str) {
        self.pinned.lock().remove(run);
    }

    fn context_of(&self, run: &str) -> LocalRunContext {
        self.pinned.lock().get(run).cloned().unwrap_or_default()
    }

    pub(super) fn cancel(&self, run: &str) {
        self.executing.lock().iter().filter(|(lease, _)| lease.run == run).for_each(|(_, token)| token.cancel());
    }

    pub(super) async fn drain(&self, grace: Duration) {
        self.draining.cancel();
        self.tasks.close();
        let _ = tokio::time::timeout(grace, self.tasks.wait()).await;
        self.stops.shutdown.cancel();
        let _ = tokio::time::timeout(STORE_SHUTDOWN_TIMEOUT, self.tasks.wait()).await;
        self.stops.give_up.cancel();
        self.tasks.wait().await;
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
    /// Keeps what pinned runs need while `create` makes them claimable. A caller who leaves cannot cut it off half way.
    pub(super) async fn admit<T: Send + 'static>(
        &self,
        pinned: Vec<(String, LocalRunContext)>,
        create: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, crate::Error> {
        let service = self.clone();
        let admitted = tokio::spawn(async move {
            let dispatcher = &service.0.dispatcher;
            let _claiming = dispatcher.claiming.lock().await;
            if dispatcher.draining.is_cancelled() {
                return Err(crate::Error::Stopping);
            }
            let created = create.await;
            // During an outage, the runs may have been created all the same.
            if matches!(created, Ok(_) | Err(Error::Unavailable(_))) {
                dispatcher.pinned.lock().extend(pinned);
            }
            Ok(created?)
        });
        admitted.await?
    }

    pub async fn load_now(&self) -> Load {
        let of_store = async {
            let store = self.store().await.ok()?;
            Some((store.backlog().await.ok()?, self.pool_loads(store).await.ok()?))
        };
        let (backlog, pools) = tokio::time::timeout(BACKLOG_TIMEOUT, of_store).await.ok().flatten().unzip();
        let dispatcher = &self.0.dispatcher;
        let limit = self.0.options.max_runs;
        let held = dispatcher.executing.lock().len();
        // The search for a run to claim holds a permit too.
        let working = limit.saturating_sub(dispatcher.run_slots.available_permits()).min(held);
        Load { backlog, held, working, limit, pools: pools.unwrap_or_default() }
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
        let (is_server, mut silences) = (self.0.options.is_server(), Silences::default());
        while !dispatcher.draining.is_cancelled() {
            if is_server && let Err(error) = wake_parked_runs(store).await {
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
                    if is_server && let Err(error) = self.expire_workers(store, &mut silences).await {
                        tracing::warn!(%error, "cannot look for lost workers");
                    }
                }
            }
        }
    }

    async fn claim_one(&self, store: &Store, permit: Option<OwnedSemaphorePermit>) -> Result<bool, Error> {
        let dispatcher = &self.0.dispatcher;
        let takes_any_run = self.0.options.is_server();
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
        self.count_claim(&claim);
        let (lease, stops) = (claim.lease.clone(), dispatcher.stops.another());
        let context = dispatcher.context_of(&lease.run);
        dispatcher.executing.lock().insert(lease.clone(), stops.interrupt.clone());
        let executing = Executing { service: self.clone(), lease, is_let_go: false };
        dispatcher.tasks.spawn(async move {
            let (mut executing, began) = (executing, Instant::now());
            let ending = executing.service.execute(claim, context, stops, permit).await;
            executing.is_let_go = ending != Ending::NotStored;
            let observer = &executing.service.0.options.observer;
            observer.run_took(began.elapsed());
            if ending == Ending::Lost {
                observer.run_lost();
            }
        });
        Ok(true)
    }

    async fn execute(
        &self,
        claim: Claim,
        context: LocalRunContext,
        stops: Stops,
        slot: Option<OwnedSemaphorePermit>,
    ) -> Ending {
        let (options, dispatcher) = (&self.0.options, &self.0.dispatcher);
        let Ok(handed) = hand_out(&claim, &context) else { return Ending::NotStored };
        let coordinator = Arc::new(LocalCoordinator::new(self, Some(claim.lease)));
        match &options.server {
            // Ending a cancelled run evaluates nothing.
            Some(server) if !claim.run.cancel_requested => server.launcher.execute(handed, coordinator, stops).await,
            _ => {
                let (slots, draining) = (dispatcher.run_slots.clone(), dispatcher.draining.clone());
                let here = InProcess { project: context.project, slots, slot: slot.into(), draining };
                stackwire_worker::execute(handed, options.machine.clone(), coordinator, stops, Some(here)).await
            }
        }
    }

    fn count_claim(&self, claim: &Claim) {
        if has_not_begun(&claim.run) {
            self.0.options.observer.run_claimed(claim.run.created);
        }
    }

    /// Gives the claim that `take` makes, if any, with the inputs that only this process has.
    pub(super) async fn claim_for_worker(
        &self,
        take: impl Future<Output = Result<Option<Claim>, Error>>,
    ) -> Result<Option<protocol::Claim>, crate::Error> {
        let dispatcher = &self.0.dispatcher;
        let _claiming = dispatcher.claiming.lock().await;
        if dispatcher.draining.is_cancelled() {
            return Err(crate::Error::Stopping);
        }
        let Some(claim) = take.await? else { return Ok(None) };
        self.count_claim(&claim);
        hand_out(&claim, &dispatcher.context_of(&claim.run.id)).map(Some)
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
            if store.run(run).await.is_ok_and(|run| !run.is_executing && has_not_begun(&run)) {
                let cancel =
                    Decision::from(&CancelRunRequest { cancelled_by: OWN_PROCESS.into(), ..Default::default() });
                record(store, run, &Call::without_id(), cancel, Approving::default()).await?;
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
}

fn has_not_begun(run: &RunRecord) -> bool {
    latest_status(run).is_ok_and(|status| status.round == 0)
}
