//! Executes a run that this process has claimed, until it is parked or has ended.
//!
//! Invariant: the log ends with exactly one final status, after all changes to state are stored.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use stackwire_execution::{Host, HostError, Job, Outcome, Project, Stop};
use stackwire_proto::v1::event::Event;
use stackwire_proto::v1::run_status::{EndReason, Phase, WaitReason};
use stackwire_proto::v1::{Input, Origin, RunStatus};
use stackwire_store::{Claim, DeploymentKey, Lease, Park, RunRecord, Store, Topic};
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use crate::approval::Waits;
use crate::catalog::{decisions_of, details_of, is_approved, latest_status, spec_of};
use crate::log::{Log, LogFailure};
use crate::retry::retry_while_unavailable;
use crate::{Error, Service};

/// How often to try again to store a run's end.
const END_RETRY_DELAY: Duration = Duration::from_secs(1);

/// What a run needs that is not in the store.
#[derive(Clone, Default)]
pub(crate) struct LocalRunContext {
    /// A configuration in a folder of this machine.
    pub(crate) project: Option<Arc<Project>>,
    pub(crate) inputs: Arc<[Input]>,
}

impl LocalRunContext {
    pub(crate) fn is_empty(&self) -> bool {
        self.project.is_none() && self.inputs.is_empty()
    }
}

pub(crate) struct ClaimedRun {
    pub(crate) service: Service,
    pub(crate) store: Store,
    pub(crate) lease: Lease,
    pub(crate) deployment: DeploymentKey,
    pub(crate) origin: Option<Origin>,
    pub(crate) log: Arc<Log>,
    pub(crate) cancel: CancellationToken,
    /// The run as the store has it, for its approvals.
    pub(crate) record: watch::Receiver<RunRecord>,
    /// Held while the run plans or applies.
    pub(crate) run_slot: Mutex<Option<OwnedSemaphorePermit>>,
}

/// Says whether the store knows that this process has let go of the run.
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
    let stored = (spec_of(&claim.run), latest_status(&claim.run), details_of(&claim.run));
    let (Ok(spec), Ok(status), Ok(details)) = stored else { return false };
    if claim.run.cancel_requested {
        cancel.cancel();
    }
    let log = Arc::new(Log::open(store.clone(), &claim, &status, service.0.dispatcher.shutdown_deadline.clone()));
    log.add_decisions(decisions_of(&claim.run).unwrap_or_default());
    let (updates, record) = watch::channel(claim.run);
    let _supervisor =
        AbortOnDropHandle::new(tokio::spawn(supervise(store.clone(), updates, log.clone(), cancel.clone())));

    let job = Job {
        id: claim.lease.run.clone(),
        deployment: deployment.clone(),
        status,
        project: context.project.clone(),
        inputs: context.inputs.clone(),
        parks: service.0.options.takes_any_run && context.project.is_none(),
        machine: service.0.options.machine.clone(),
        cancel: cancel.clone(),
        spec,
    };
    let (origin, run_slot) = (job.spec.origin.clone(), Mutex::new(run_slot));
    let run = ClaimedRun { service, store, lease: claim.lease, deployment, origin, log, cancel, record, run_slot };
    run.execute(job, context, &details.ephemeral_inputs).instrument(span).await
}

/// Keeps the record fresh, logs its decisions, and stops the run when someone cancels it or it can no longer be recorded.
async fn supervise(store: Store, record: watch::Sender<RunRecord>, log: Arc<Log>, cancel: CancellationToken) {
    let id = record.borrow().id.clone();
    let mut control = store.subscribe(Topic::Control(id.clone()));
    let mut failure = log.failure();
    let follow = async {
        loop {
            match retry_while_unavailable(&cancel, || store.run(&id)).await {
                Ok(run) => {
                    let must_stop = run.cancel_requested || run.ended.is_some();
                    log.add_decisions(decisions_of(&run).unwrap_or_default());
                    record.send_replace(run);
                    if must_stop {
                        return;
                    }
                }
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
    /// `ephemeral` names the variables whose values `context` must hold.
    async fn execute(&self, job: Job, context: LocalRunContext, ephemeral: &[String]) -> bool {
        let mut status = job.status.clone();
        let may_go_on = if status.round == 0 { Ok(true) } else { self.may_resume().await };
        let has_lost_inputs = context.inputs.is_empty() && !ephemeral.is_empty();
        let mut remarks = Vec::new();
        let parked = match may_go_on {
            Err(stop) => Err(stop),
            Ok(false) => self.park(context, None, None, false).await,
            Ok(true) if has_lost_inputs => {
                let reason = format!(
                    "The server that held the ephemeral `{}` has stopped. Approve the run with the values again.",
                    ephemeral.join("`, `")
                );
                status = status.waiting(WaitReason::InputsLost, vec![reason]);
                self.park(context, Some(status.clone()), None, true).await
            }
            Ok(true) => {
                let result;
                Outcome { status, result, remarks } = stackwire_execution::execute(job, self).await;
                let Err(Stop::Parked(plan)) = result else { return self.end(status, result, remarks).await };
                if status.phase() != Phase::AwaitingApproval {
                    status = Waits { for_turn: true, for_room: false }.status_after(&status);
                } else if !ephemeral.is_empty() {
                    status.reasons.push(format!(
                        "Only this server's memory holds the ephemeral `{}`. If it stops, the approval must give the \
                         values again.",
                        ephemeral.join("`, `")
                    ));
                }
                self.park(context, Some(status.clone()), Some(plan), false).await
            }
        };
        match parked {
            Ok(()) => true,
            failed => self.end(status, failed, remarks).await,
        }
    }

    /// Whether a run that was parked has all that it waited for. Fails if it must end instead.
    async fn may_resume(&self) -> Result<bool, Stop> {
        if self.cancel.is_cancelled() {
            return Err(self.cancellation());
        }
        let is_approved = is_approved(&self.record.borrow()).map_err(HostError::from)?;
        Ok(self.has_turn().await? && is_approved)
    }

    /// `status` and `plan` are given if they are new.
    async fn park(
        &self,
        context: LocalRunContext,
        status: Option<RunStatus>,
        plan: Option<Bytes>,
        withdraws_approval: bool,
    ) -> Result<(), Stop> {
        *self.run_slot.lock() = None;
        // A refusal of an earlier commit has left the log in no state to wait in.
        self.final_result(Ok(())).await?;
        let pinned = !context.is_empty();
        if pinned {
            self.service.0.dispatcher.pin(self.lease.run.clone(), context);
        }
        self.log.park(Park { pinned, withdraws_approval }, status, plan);
        Span::current().record("outcome", "PARKED");
        self.flush().await
    }

    /// Says whether the run has ended in the store.
    async fn end(&self, status: RunStatus, result: Result<(), Stop>, remarks: Vec<String>) -> bool {
        let failure = if status.phase() == Phase::Applying { EndReason::ApplyFailed } else { EndReason::PlanFailed };
        let (reason, mut reasons) = match self.final_result(result).await {
            Ok(()) => (EndReason::Completed, Vec::new()),
            Err(Stop::Failed(reasons)) => (failure, reasons),
            Err(Stop::Ended(reason, reasons)) => (reason, reasons),
            Err(Stop::Parked(_)) => (failure, vec!["The run cannot wait.".to_owned()]),
        };
        reasons.extend(remarks);
        let status = status.ended(reason, reasons);
        let phase = status.phase();
        *self.run_slot.lock() = None;
        tracing::info!(phase = phase.as_str_name(), "entering a phase");
        self.log.push(Event::Status(status));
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
