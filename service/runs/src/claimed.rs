//! Executes a run that this process has claimed, and stores its end.
//!
//! Invariant: the log ends with exactly one final status, after all changes to state are stored.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stackwire_execution::{Host, Job, Outcome, Project, Stop};
use stackwire_proto::v1::event::Event;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{Input, Origin, RunStatus};
use stackwire_store::{Claim, DeploymentKey, Lease, RunRecord, Store, Topic};
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use crate::catalog::{latest_status, spec_of};
use crate::log::{Log, LogFailure};
use crate::retry::retry_while_unavailable;
use crate::rollout::{Member, Stage};
use crate::{Error, Service};

/// How often to try again to store a run's end.
const END_RETRY_DELAY: Duration = Duration::from_secs(1);

/// What a run needs that is not in the store.
#[derive(Default)]
pub(crate) struct LocalRunContext {
    /// A configuration that is used in place.
    pub(crate) project: Option<Arc<Project>>,
    pub(crate) inputs: Arc<[Input]>,
    pub(crate) rollout: Option<Arc<Member>>,
}

impl LocalRunContext {
    pub(crate) fn is_empty(&self) -> bool {
        self.project.is_none() && self.inputs.is_empty() && self.rollout.is_none()
    }
}

pub(crate) struct ClaimedRun {
    pub(crate) service: Service,
    pub(crate) store: Store,
    pub(crate) lease: Lease,
    pub(crate) deployment: DeploymentKey,
    pub(crate) origin: Option<Origin>,
    pub(crate) rollout: Option<Arc<Member>>,
    pub(crate) log: Log,
    pub(crate) cancel: CancellationToken,
    /// The run as the store has it, for its approvals.
    pub(crate) record: watch::Receiver<RunRecord>,
    /// Held while the run plans or applies.
    pub(crate) run_slot: Mutex<Option<OwnedSemaphorePermit>>,
}

/// Says whether the run has ended in the store.
pub(crate) async fn execute(
    service: Service,
    store: Store,
    claim: Claim,
    context: LocalRunContext,
    cancel: CancellationToken,
    run_slot: Option<OwnedSemaphorePermit>,
) -> bool {
    let deployment = claim.run.deployment.clone();
    let DeploymentKey { stack, name } = &deployment;
    let id = &claim.run.id;
    let span = tracing::info_span!("run", id, stack, deployment = name, outcome = Empty, otel.status_code = Empty);
    let (Ok(spec), Ok(status)) = (spec_of(&claim.run), latest_status(&claim.run)) else { return false };
    if claim.run.cancel_requested {
        cancel.cancel();
    }
    let log = Log::open(store.clone(), &claim, service.0.dispatcher.shutdown_deadline.clone());
    let (updates, record) = watch::channel(claim.run);
    let _supervisor =
        AbortOnDropHandle::new(tokio::spawn(supervise(store.clone(), updates, log.failure(), cancel.clone())));

    let LocalRunContext { project, inputs, rollout } = context;
    let origin = spec.origin.clone();
    let machine = service.0.options.machine.clone();
    let job = Job { deployment: deployment.clone(), spec, status, project, inputs, machine, cancel: cancel.clone() };
    let run_slot = Mutex::new(run_slot);
    let run =
        ClaimedRun { service, store, lease: claim.lease, deployment, origin, rollout, log, cancel, record, run_slot };
    async { run.end(stackwire_execution::execute(job, &run).await).await }.instrument(span).await
}

/// Keeps the record fresh, and stops the run when someone cancels it or it can no longer be recorded.
async fn supervise(
    store: Store,
    record: watch::Sender<RunRecord>,
    mut failure: watch::Receiver<Option<LogFailure>>,
    cancel: CancellationToken,
) {
    let id = record.borrow().id.clone();
    let mut control = store.subscribe(Topic::Control(id.clone()));
    let follow = async {
        loop {
            match retry_while_unavailable(&cancel, || store.run(&id)).await {
                Ok(run) if run.cancel_requested || run.ended.is_some() => return,
                Ok(run) => drop(record.send_replace(run)),
                Err(error) => tracing::warn!(run = id, %error, "cannot look for approvals"),
            }
            control.changed().await;
        }
    };
    tokio::select! {
        () = follow => {}
        _ = failure.changed() => {}
    }
    cancel.cancel();
}

impl ClaimedRun {
    /// Says whether the run has ended in the store.
    async fn end(&self, outcome: Outcome) -> bool {
        let (phase, reasons) = match self.final_result(outcome.result).await {
            Ok(()) => (Phase::Succeeded, Vec::new()),
            Err(Stop::Failed(reasons)) => (Phase::Failed, reasons),
            Err(Stop::Cancelled(reason)) => (Phase::Cancelled, vec![reason]),
        };
        if let Some(rollout) = &self.rollout {
            rollout.end(match phase {
                Phase::Succeeded => Stage::Succeeded,
                Phase::Failed => Stage::Failed,
                _ => Stage::Cancelled,
            });
        }
        *self.run_slot.lock() = None;
        tracing::info!(phase = phase.as_str_name(), "entering a phase");
        self.log.push(Event::Status(RunStatus { phase: phase.into(), reasons, ..outcome.status }));
        Span::current().record("outcome", phase.as_str_name());
        if phase == Phase::Failed {
            Span::current().record("otel.status_code", "error");
        }
        self.store_end(phase).await
    }

    /// A run whose log could not be written has failed for that reason, whatever else happened.
    async fn final_result(&self, result: Result<(), Stop>) -> Result<(), Stop> {
        let flushed = if result.is_ok() { Ok(()) } else { self.flush().await };
        match &*self.log.failure().borrow() {
            Some(failure) => Err(Stop::unrecorded(failure.message())),
            None => flushed.and(result),
        }
    }

    /// Tries until the final status is stored, the run is taken away, or this process stops.
    async fn store_end(&self, phase: Phase) -> bool {
        let shared = &self.service.0;
        while let Err(reason) = self.log.flush().await {
            if *self.log.failure().borrow() == Some(LogFailure::Fenced) {
                shared.options.observer.run_lost();
                return true;
            }
            shared.tails.fail(&self.lease.run, Error::EndNotStored { run: self.lease.run.clone(), reason });
            if shared.dispatcher.is_stopping() {
                return false;
            }
            tokio::time::sleep(END_RETRY_DELAY).await;
        }
        shared.options.observer.run_ended(phase);
        true
    }
}
