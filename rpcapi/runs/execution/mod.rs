//! Takes one claimed run through its rounds of plan, approval and apply.
//!
//! Invariant: nothing is applied that was not planned from the current state, shown in the log and approved.
//! Invariant: the log ends with exactly one final status, after all changes to state are stored.

mod apply;
mod approval;
mod hazards;
mod outputs;
mod plan;
mod review;
mod stored_changes;
mod tally;

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use stackwire_lang::diagnostic::{Diagnostic, Diagnostics};
use stackwire_store::{Claim, DeploymentKey, Lease, RunRecord, Store, Topic};
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;
use tracing::field::Empty;
use tracing::{Instrument, Span};

pub(super) use self::plan::{adoptions, reuses_variables};
use super::binding::Binding;
use super::catalog::{latest_status, spec_of};
use super::log::{Log, Trouble, persistently};
use super::project::{Project, missing_configuration};
use super::publish::{Publisher, Upstream};
use super::rollout::{Member, Stage};
use super::workspace::Workspace;
use super::{Service, blocking, status_of};
use crate::metrics::METRICS;
use crate::operation;
use crate::proto::terraform1::stacks::PlanMode;
use crate::proto::v1::event::Event;
use crate::proto::v1::run_status::Phase;
use crate::proto::v1::{Input, RunStatus, StartRunsRequest, Upload, hazard};

/// More than any real chain of deferrals needs.
const MAX_ROUNDS: u32 = 100;
/// How often to try again to store a run's end.
const END_RETRY_DELAY: Duration = Duration::from_secs(1);

/// What a run needs that is not in the store.
#[derive(Default)]
pub(super) struct Belongings {
    /// A configuration that is used in place.
    pub(super) project: Option<Arc<Project>>,
    pub(super) inputs: Arc<[Input]>,
    pub(super) rollout: Option<Arc<Member>>,
}

impl Belongings {
    pub(super) fn is_empty(&self) -> bool {
        self.project.is_none() && self.inputs.is_empty() && self.rollout.is_none()
    }
}

/// Why a run ends early, in sentences.
enum Stop {
    Failed(Vec<String>),
    Cancelled(String),
}

impl Stop {
    fn failed(reason: impl Into<String>) -> Self {
        Self::Failed(vec![reason.into()])
    }
}

impl From<Status> for Stop {
    fn from(status: Status) -> Self {
        Self::failed(format!("The run cannot go on: {}.", status.message().trim_end_matches('.')))
    }
}

struct Execution {
    service: Service,
    store: Store,
    id: String,
    lease: Lease,
    deployment: DeploymentKey,
    spec: StartRunsRequest,
    belongings: Belongings,
    log: Log,
    status: RunStatus,
    cancel: CancellationToken,
    /// The run as the store has it, for its approvals.
    record: watch::Receiver<RunRecord>,
    room: Option<OwnedSemaphorePermit>,
}

/// Says whether the run has ended in the store.
pub(super) async fn execute(
    service: Service,
    store: Store,
    claim: Claim,
    belongings: Belongings,
    cancel: CancellationToken,
    room: Option<OwnedSemaphorePermit>,
) -> bool {
    let (id, deployment) = (claim.run.id.clone(), claim.run.deployment.clone());
    let (stack, name) = (&deployment.stack, &deployment.name);
    let span = tracing::info_span!("run", id, stack, deployment = name, outcome = Empty, otel.status_code = Empty);
    let (Ok(spec), Ok(status)) = (spec_of(&claim.run), latest_status(&claim.run)) else { return false };
    if claim.run.cancel_requested {
        cancel.cancel();
    }
    let log = Log::open(store.clone(), &claim, service.0.dispatcher.out_of_patience.clone());
    let lease = claim.lease;
    let (updates, record) = watch::channel(claim.run);
    let _supervisor =
        AbortOnDropHandle::new(tokio::spawn(supervise(store.clone(), updates, log.trouble(), cancel.clone())));
    let mut execution =
        Execution { service, store, id, lease, deployment, spec, belongings, log, status, cancel, record, room };
    let work = async {
        let outcome = execution.run().await;
        execution.end(outcome).await
    };
    work.instrument(span).await
}

/// Keeps the record fresh, and stops the run when someone cancels it or it can no longer be recorded.
async fn supervise(
    store: Store,
    record: watch::Sender<RunRecord>,
    mut trouble: watch::Receiver<Option<Trouble>>,
    cancel: CancellationToken,
) {
    let id = record.borrow().id.clone();
    let mut control = store.subscribe(Topic::Control(id.clone()));
    let follow = async {
        loop {
            match persistently(&cancel, || store.run(&id)).await {
                Ok(run) if run.cancel_requested || run.ended.is_some() => return,
                Ok(run) => drop(record.send_replace(run)),
                Err(error) => tracing::warn!(run = id, %error, "cannot look for approvals"),
            }
            control.changed().await;
        }
    };
    tokio::select! {
        () = follow => {}
        _ = trouble.changed() => {}
    }
    cancel.cancel();
}

impl Execution {
    async fn run(&mut self) -> Result<(), Stop> {
        self.check_cancelled()?;
        self.binding().check(self.spec.origin.as_ref()).await?;
        let project = self.project().await?;
        let mut outlines = HashSet::new();
        loop {
            self.status =
                RunStatus { round: self.status.round + 1, planned: None, has_changes: false, ..self.status.clone() };
            self.status.deferrals.clear();
            self.status.hazards.clear();
            let span = tracing::info_span!("round", number = self.status.round);
            if self.round(&project, &mut outlines).instrument(span).await? {
                return Ok(());
            }
        }
    }

    /// Says whether it was the last. `outlines` holds those of the rounds before.
    async fn round(&mut self, project: &Project, outlines: &mut HashSet<u64>) -> Result<bool, Stop> {
        let plan = self.plan(project).await?;
        if self.spec.plan_only {
            self.save(plan).await?;
            return Ok(true);
        }
        let (is_complete, waiting) = (plan.tally.is_complete(), plan.tally.explain_deferrals());
        let no_progress = |why: &str| Stop::Failed([why.to_owned()].into_iter().chain(waiting.clone()).collect());
        if !is_complete && !outlines.insert(plan.tally.outline()) {
            return Err(no_progress(
                "This round's plan is the same as an earlier one's, so the run makes no progress.",
            ));
        }
        let approval = self.approval(project, &plan).await?;
        self.check_links(project, &plan).await?;
        let has_changed_state = self.apply(project, plan, approval).await?;
        // Refreshing creates nothing, so another round would find the same.
        if is_complete || self.spec.mode() == PlanMode::RefreshOnly {
            Ok(true)
        } else if !has_changed_state {
            Err(no_progress("This round changed nothing, so another would make no progress."))
        } else if self.status.round == MAX_ROUNDS {
            Err(no_progress(&format!(
                "The run makes no progress: changes are still deferred after {MAX_ROUNDS} rounds."
            )))
        } else {
            Ok(false)
        }
    }

    async fn project(&mut self) -> Result<Arc<Project>, Stop> {
        if let Some(project) = self.belongings.project.take() {
            return Ok(project);
        }
        let stored = persistently(&self.cancel, || self.store.configuration(&self.id)).await.map_err(status_of)?;
        let upload = Upload::decode(stored.ok_or_else(missing_configuration)?);
        let upload = upload.map_err(|error| Status::data_loss(error.to_string()))?;
        let (service, key) = (self.service.clone(), self.deployment.clone());
        let loaded = blocking(move || {
            let options = &service.0.options;
            Workspace::for_run(&options.home, &key, &upload).map(|it| Project::unpacked(it, &options.plugin_dirs))
        });
        loaded.await??.map(Arc::new).map_err(|diagnostics| {
            diagnostics.into_iter().for_each(|diagnostic| self.log.push(Event::Diagnostic(diagnostic)));
            Stop::failed("The configuration has errors.")
        })
    }

    fn publisher<'a>(&'a self, project: &'a Project, upstream: &'a Upstream) -> Publisher<'a> {
        Publisher {
            store: &self.store,
            deployment: &self.deployment,
            files: &project.deployments,
            declared: project.stack.config.root.outputs.keys().cloned().collect(),
            upstream,
            may_withdraw_used_values: self.spec.accept().any(|kind| kind == hazard::Kind::UsedOutput),
            give_up: &self.service.0.dispatcher.out_of_patience,
        }
    }

    fn binding(&self) -> Binding<'_> {
        Binding { store: &self.store, stack: &self.deployment.stack, give_up: &self.cancel }
    }

    fn options(&self) -> operation::Options {
        let parallelism = NonZeroUsize::new(self.spec.parallelism as usize);
        operation::Options { stop: self.cancel.clone(), parallelism, audience: operation::Audience::Stackwire }
    }

    fn enter(&mut self, phase: Phase, reasons: Vec<String>) {
        tracing::info!(phase = phase.as_str_name(), "entering a phase");
        (self.status.phase, self.status.reasons) = (phase.into(), reasons);
        self.log.push(Event::Status(self.status.clone()));
    }

    fn report(&self, project: &Project, diagnostic: &Diagnostic) {
        self.log.push(Event::Diagnostic(project.describe(diagnostic)));
    }

    /// Reports the errors, if there are any. The warnings were given when the run was started.
    fn refuse_errors(&self, project: &Project, diagnostics: &Diagnostics, reason: &str) -> Result<(), Stop> {
        diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).for_each(|error| self.report(project, error));
        if diagnostics.has_errors() { Err(Stop::failed(reason)) } else { Ok(()) }
    }

    fn check_cancelled(&self) -> Result<(), Stop> {
        if self.cancel.is_cancelled() { Err(self.cancelled()) } else { Ok(()) }
    }

    fn cancelled(&self) -> Stop {
        let dispatcher = &self.service.0.dispatcher;
        let is_server_stopping = self.service.0.options.takes_any_run && dispatcher.draining.is_cancelled();
        Stop::Cancelled(
            if is_server_stopping { "The server is stopping." } else { "The run was cancelled." }.to_owned(),
        )
    }

    /// Waits until the log so far is stored.
    async fn flush(&self) -> Result<(), Stop> {
        self.log.flush().await.map_err(|reason| unrecorded(&reason))
    }

    async fn end(mut self, outcome: Result<(), Stop>) -> bool {
        let flushed = if outcome.is_ok() { Ok(()) } else { self.flush().await };
        let trouble = self.log.trouble().borrow().as_ref().map(|trouble| unrecorded(&trouble.message()));
        let (phase, reasons) = match trouble.map_or(flushed.and(outcome), Err) {
            Ok(()) => (Phase::Succeeded, Vec::new()),
            Err(Stop::Failed(reasons)) => (Phase::Failed, reasons),
            Err(Stop::Cancelled(reason)) => (Phase::Cancelled, vec![reason]),
        };
        if let Some(rollout) = &self.belongings.rollout {
            rollout.end(match phase {
                Phase::Succeeded => Stage::Succeeded,
                Phase::Failed => Stage::Failed,
                _ => Stage::Cancelled,
            });
        }
        self.room = None;
        self.enter(phase, reasons);
        let status_code = (phase == Phase::Failed).then_some("error");
        Span::current().record("outcome", phase.as_str_name()).record("otel.status_code", status_code);

        while let Err(reason) = self.log.flush().await {
            if *self.log.trouble().borrow() == Some(Trouble::Fenced) {
                METRICS.run_lost();
                return true;
            }
            let message = format!("run {} has stopped, and its end cannot be stored: {reason}", self.id);
            self.service.0.tails.fail(&self.id, Status::resource_exhausted(message));
            if self.service.0.dispatcher.is_stopping() {
                return false;
            }
            tokio::time::sleep(END_RETRY_DELAY).await;
        }
        METRICS.run_ended(phase);
        true
    }
}

fn unrecorded(reason: &str) -> Stop {
    Stop::failed(format!("The run stopped before its next change, since it cannot be recorded: {reason}."))
}
