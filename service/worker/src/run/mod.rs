//! Executes a claimed run, until it is parked or has ended.
//!
//! Invariant: the log ends with exactly one final status, after all changes to state are stored.

mod host;
mod turns;
mod waiting;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use stackwire_execution::{Host, Job, Machine, Outcome, Stop};
use stackwire_model::Park;
use stackwire_proto::v1::RunStatus;
use stackwire_proto::v1::event::Event;
use stackwire_proto::v1::run_status::{EndReason, Phase, WaitReason};
use stackwire_rpcapi::threads;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::field::Empty;
use tracing::{Instrument, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use self::turns::SharedTurns;
pub use self::waiting::{InProcess, Wait};
use crate::link::Link;
use crate::log::Log;
use crate::protocol::{Abandonment, Claim, Control, Ending, Fault, Request};
use crate::{Coordinator, Stops};

/// How long to wait before asking again for something that was refused.
pub(crate) const REFUSAL_DELAY: Duration = Duration::from_secs(1);

struct ClaimedRun {
    claim: Claim,
    link: Arc<Link>,
    log: Log,
    stops: Stops,
    /// A graceful cancel cancels only this.
    cancel: CancellationToken,
    control: watch::Sender<Control>,
    in_process: Option<InProcess>,
}

/// Without `in_process`, the run is parked where it would wait.
pub async fn execute(
    claim: Claim,
    machine: Machine,
    coordinator: Arc<dyn Coordinator>,
    stops: Stops,
    in_process: Option<InProcess>,
) -> Ending {
    let (id, stack, deployment) = (&claim.lease.run, &claim.deployment.stack, &claim.deployment.name);
    let span = tracing::info_span!("run", id, stack, deployment, outcome = Empty, otel.status_code = Empty);
    let headers = HashMap::from([("traceparent".to_owned(), claim.spec.traceparent.clone())]);
    // This fails only if no spans are sent.
    _ = span.set_parent(TraceContextPropagator::new().extract_with_context(&Default::default(), &headers));
    let link = Arc::new(Link::new(coordinator, stops.give_up.clone()));
    let log = Log::open(link.clone(), &claim);
    let (cancel, control) = (stops.interrupt.child_token(), watch::Sender::default());
    let run = Arc::new(ClaimedRun { claim, link, log, stops, cancel, control, in_process });
    run.obey(run.claim.control.clone());
    let _supervisor = AbortOnDropHandle::new(tokio::spawn(run.clone().supervise()));
    run.execute(machine).instrument(span).await
}

impl ClaimedRun {
    fn obey(&self, control: Control) {
        self.log.add_decisions(control.decisions.clone());
        let is_graceful = control.decisions.last().is_some_and(|decision| decision.graceful);
        let must_stop = control.cancel_requested;
        self.control.send_replace(control);
        if must_stop {
            if is_graceful { &self.cancel } else { &self.stops.interrupt }.cancel();
        }
    }

    /// Follows people's decisions, and stops the run once it can no longer be recorded.
    async fn supervise(self: Arc<Self>) {
        let mut failure = self.log.failure();
        let follow = async {
            loop {
                let decisions = self.control.borrow().decisions.len();
                match self.link.ask(Request::Control { decisions }).await {
                    Ok(control) => self.obey(control),
                    Err(Fault::Fenced) => return,
                    Err(fault) => {
                        tracing::warn!(run = self.claim.lease.run, %fault, "cannot look for approvals");
                        tokio::time::sleep(REFUSAL_DELAY).await;
                    }
                }
            }
        };
        tokio::select! {
            () = follow => {}
            _ = failure.wait_for(Option::is_some) => {}
        }
        self.stops.interrupt.cancel();
    }

    async fn execute(self: Arc<Self>, machine: Machine) -> Ending {
        let mut status = self.claim.status.clone();
        let ephemeral = self.claim.ephemeral_names.join("`, `");
        let has_lost_inputs = self.claim.inputs.is_empty() && !ephemeral.is_empty();
        let loss = format!("The server that held the ephemeral `{ephemeral}` has stopped.");
        let mut remarks = Vec::new();
        let parked = match self.may_go_on().await {
            Err(stop) => Err(stop),
            Ok(false) => self.park(None, None, false).await,
            Ok(true) if has_lost_inputs && status.round == 0 => Err(Stop::Ended(EndReason::ServerStopped, vec![loss])),
            Ok(true) if has_lost_inputs => {
                status = status
                    .waiting(WaitReason::InputsLost, vec![format!("{loss} Approve the run with the values again.")]);
                self.park(Some(status.clone()), None, true).await
            }
            Ok(true) => {
                let (job, host) = (self.job(machine), self.clone());
                let executed = threads::spawn(async move { stackwire_execution::execute(job, &*host).await });
                let result;
                Outcome { status, result, remarks } = match executed.await {
                    Ok(outcome) => outcome,
                    Err(_) => return self.abandon_after_panic().await,
                };
                let Err(Stop::Parked(plan)) = result else { return self.end(status, result, remarks).await };
                if status.phase() != Phase::AwaitingApproval {
                    status = Wait::Turn.status_after(&status);
                } else if !ephemeral.is_empty() {
                    status.reasons.push(format!(
                        "Only this server's memory holds the ephemeral `{ephemeral}`. If it stops, the approval must give \
                         the values again."
                    ));
                }
                self.park(Some(status.clone()), Some(plan), false).await
            }
        };
        match parked {
            Ok(()) => Ending::LetGo,
            failed => self.end(status, failed, remarks).await,
        }
    }

    fn job(&self, machine: Machine) -> Job {
        Job {
            id: self.claim.lease.run.clone(),
            deployment: self.claim.deployment.clone(),
            spec: self.claim.spec.clone(),
            status: self.claim.status.clone(),
            project: self.in_process.as_ref().and_then(|it| it.project.clone()),
            inputs: self.claim.inputs.as_slice().into(),
            parks: self.in_process.is_none(),
            machine,
            cancel: self.cancel.clone(),
            interrupt: self.stops.interrupt.clone(),
            turns: Arc::new(SharedTurns::new(self.link.clone())),
        }
    }

    /// Whether a run that was parked has all that it waited for. Fails if it must end instead.
    async fn may_go_on(&self) -> Result<bool, Stop> {
        let status = &self.claim.status;
        if self.cancel.is_cancelled() {
            return Err(self.cancellation());
        }
        let is_approved =
            status.phase() != Phase::AwaitingApproval || self.control.borrow().approved_round >= status.round;
        Ok(status.round == 0 || (self.has_turn().await? && is_approved))
    }

    /// `status` and `plan` are given if they are new.
    async fn park(&self, status: Option<RunStatus>, plan: Option<Bytes>, withdraws_approval: bool) -> Result<(), Stop> {
        // A refusal of an earlier commit has left the log in no state to wait in.
        self.final_result(Ok(())).await?;
        self.log.park(Park { withdraws_approval }, status, plan);
        Span::current().record("outcome", "PARKED");
        self.flush().await
    }

    async fn end(&self, status: RunStatus, result: Result<(), Stop>, remarks: Vec<String>) -> Ending {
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
        self.in_process.iter().for_each(InProcess::give_up_slot);
        tracing::info!(phase = phase.as_str_name(), "entering a phase");
        self.log.push(Event::Status(status));
        Span::current().record("outcome", phase.as_str_name());
        if phase == Phase::Failed {
            Span::current().record("otel.status_code", "error");
        }
        self.store_end().await
    }

    /// A run whose log could not be written has failed for that reason, whatever else happened.
    async fn final_result(&self, result: Result<(), Stop>) -> Result<(), Stop> {
        let flushed = if result.is_ok() { Ok(()) } else { self.flush().await };
        match &*self.log.failure().borrow() {
            Some(fault) => Err(Stop::unrecorded(fault)),
            None => flushed.and(result),
        }
    }

    /// Tries until the run has ended in the store, is taken away, or this process stops.
    async fn store_end(&self) -> Ending {
        while self.log.flush().await.is_err() {
            let fault = self.log.failure().borrow().clone();
            let ending = match fault {
                Some(Fault::Fenced) => Ending::Lost,
                Some(Fault::Refused(reason)) => abandon(&self.link, Abandonment::StoreFailed(reason)).await,
                _ => Ending::NotStored,
            };
            if ending != Ending::NotStored || self.stops.shutdown.is_cancelled() {
                return ending;
            }
            tokio::time::sleep(REFUSAL_DELAY).await;
        }
        Ending::LetGo
    }

    async fn abandon_after_panic(&self) -> Ending {
        self.stops.interrupt.cancel();
        _ = self.log.flush().await;
        let cause = "It met a bug in Stackwire. Please report that, with what the program printed.";
        abandon(&self.link, Abandonment::WorkerFailed(cause.to_owned())).await
    }
}

pub(crate) async fn abandon(link: &Link, why: Abandonment) -> Ending {
    match link.ask(Request::Abandon(why)).await {
        Ok(()) | Err(Fault::Fenced) => Ending::LetGo,
        Err(fault) => {
            tracing::error!(%fault, "cannot end a run");
            Ending::NotStored
        }
    }
}
