//! Takes one run through its rounds of plan, approval and apply.
//!
//! Invariant: nothing is applied that was not planned from the current state, shown in the log and approved.

mod apply;
mod approval;
mod descriptions;
mod files;
mod identity;
mod outputs;
mod parked;
mod plan;
mod secrets;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_model::DeploymentKey;
use stackwire_proto::terraform1::stacks::PlanMode;
use stackwire_proto::v1::event::Event;
use stackwire_proto::v1::run_status::{EndReason, Phase};
use stackwire_proto::v1::{Input, RunStatus, StartRunsRequest, hazard};
use stackwire_rpcapi::diagnostics::describe_unloaded;
use stackwire_rpcapi::operation;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::identity::IssuedTokens;
use self::plan::Planned;
use crate::masking::Masker;
use crate::project::stop_check;
use crate::publish::{Publisher, Upstream};
use crate::workspace::{RunWorkspace, prepare};
use crate::{Host, Machine, Project, Stop, Turns};

pub(crate) use self::plan::for_engine;

/// More than any real chain of deferrals needs.
const MAX_ROUNDS: u32 = 100;

/// A claimed run.
pub struct Job {
    pub id: String,
    pub deployment: DeploymentKey,
    pub spec: StartRunsRequest,
    /// If it is past round 0, the run was parked. It has since been approved if it needed that, and has its turn.
    pub status: RunStatus,
    /// A configuration in a folder of this machine. Without one, the run unpacks its upload.
    pub project: Option<Arc<Project>>,
    /// The inputs that could not be stored in `spec`.
    pub inputs: Arc<[Input]>,
    /// It stops with [`Stop::Parked`] where it would wait for approval or for its turn.
    pub parks: bool,
    pub machine: Machine,
    /// Stops it, though an apply finishes the changes that it has begun.
    pub cancel: CancellationToken,
    /// Also has providers interrupt those. Cancelling this cancels `cancel`.
    pub interrupt: CancellationToken,
    pub turns: Arc<dyn Turns>,
}

pub struct Outcome {
    /// The latest status, with the totals of what has been applied since. Only a parked run's may not be logged yet.
    pub status: RunStatus,
    pub result: Result<(), Stop>,
    /// More sentences for its final status.
    pub remarks: Vec<String>,
}

struct Execution<'a> {
    host: &'a dyn Host,
    id: String,
    deployment: DeploymentKey,
    spec: StartRunsRequest,
    /// All of them, stored or not.
    inputs: Vec<Input>,
    status: RunStatus,
    parks: bool,
    cancel: CancellationToken,
    interrupt: CancellationToken,
    turns: Arc<dyn Turns>,
    workspace: RunWorkspace,
    /// The deployment's generated files, as the store has them.
    generated: Mutex<Bytes>,
    /// A digest of each plan so far that deferred something.
    earlier_plans: Vec<u64>,
    /// [`crate::saved_plan::StoredPlan::created`] of the latest round.
    created: Vec<String>,
    masker: Masker,
    /// The secrets among the latest inputs that no mark hides.
    hidden: Mutex<BTreeSet<String>>,
    identity_tokens: IssuedTokens,
}

/// Evaluates on the caller's thread. The caller logs the run's final status.
pub async fn execute(job: Job, host: &dyn Host) -> Outcome {
    let prepared = async {
        if job.cancel.is_cancelled() {
            return Err(host.cancellation());
        }
        host.check_origin().await?;
        let generated = host.generated_files().await?;
        prepare(&job, host, !generated.is_empty()).await.map(|prepared| (prepared, generated))
    };
    let ((mut project, workspace), generated) = match prepared.await {
        Ok(prepared) => prepared,
        Err(stop) => return Outcome { status: job.status, result: Err(stop), remarks: Vec::new() },
    };
    let Job { id, deployment, spec, status, inputs, parks, cancel, interrupt, turns, machine, .. } = job;
    project.deployments.stop = stop_check(&cancel);
    let inputs = [&spec.inputs[..], &inputs].concat();
    let generated = Mutex::new(generated);
    let (earlier_plans, created, masker, hidden) = Default::default();
    let identity_tokens = IssuedTokens::new(machine.home);
    let mut execution = Execution {
        host,
        id,
        deployment,
        spec,
        inputs,
        status,
        parks,
        cancel,
        interrupt,
        turns,
        workspace,
        generated,
        earlier_plans,
        created,
        masker,
        hidden,
        identity_tokens,
    };
    let mut result = execution.rounds(&project).await;
    execution.masker.mask_status(&mut execution.status);
    if let Err(Stop::Failed(reasons) | Stop::Ended(_, reasons)) = &mut result {
        execution.masker.mask_sentences(reasons);
    }
    let remarks = Vec::from_iter(execution.say_where_files_are().await);
    execution.workspace.close().await;
    Outcome { status: execution.status, result, remarks }
}

impl Execution<'_> {
    async fn rounds(&mut self, project: &Project) -> Result<(), Stop> {
        let mut is_resumed = self.status.round > 0;
        self.restore_applied_files(project).await?;
        loop {
            if !is_resumed {
                self.status = RunStatus {
                    round: self.status.round + 1,
                    planned: None,
                    has_changes: false,
                    deferrals: Vec::new(),
                    hazards: Vec::new(),
                    left_out: Vec::new(),
                    left_out_count: 0,
                    state_version: 0,
                    unchanged_count: 0,
                    unread_count: 0,
                    last_read_time: None,
                    policies: Vec::new(),
                    protected: false,
                    required_approvers: 0,
                    ..self.status.clone()
                };
            }
            let span = tracing::info_span!("round", number = self.status.round);
            if self.round(project, std::mem::take(&mut is_resumed)).instrument(span).await? {
                return Ok(());
            }
        }
    }

    /// Says whether it was the last.
    async fn round(&mut self, project: &Project, is_resumed: bool) -> Result<bool, Stop> {
        if is_resumed {
            let (plan, approval) = self.resume(project).await?;
            return self.apply_round(project, plan, approval).await;
        }
        let recording = project.with_files(project.stack.files().recording());
        let (plan, tally) = self.plan(&recording).await?;
        self.check_policies()?;
        if self.spec.plan_only {
            self.save(&recording, plan).await?;
            return Ok(true);
        }
        if !plan.is_complete {
            if self.earlier_plans.contains(&tally.digest()) {
                let why = "This round's plan is the same as an earlier one's, so the run makes no progress.";
                return Err(no_progress(why, plan.deferred));
            }
            self.earlier_plans.push(tally.digest());
        }
        let (plan, approval) = self.approve(&recording, plan, &tally).await?;
        self.apply_round(project, plan, approval).await
    }

    /// Says whether it was the last round.
    async fn apply_round(&mut self, project: &Project, mut plan: Planned, approval: String) -> Result<bool, Stop> {
        let (is_complete, deferred) = (plan.is_complete, std::mem::take(&mut plan.deferred));
        self.created = std::mem::take(&mut plan.stored.created);
        self.check_links(project, &plan).await?;
        self.check_protection().await?;
        self.get_identity_tokens(project, true).await?;
        let approval = self.host.approval_of(self.status.round).unwrap_or(approval);
        let has_changed_state = self.apply(project, plan, approval).await?;
        // Refreshing creates nothing, so another round would find the same.
        if is_complete || self.spec.mode() == PlanMode::RefreshOnly {
            Ok(true)
        } else if !has_changed_state {
            Err(no_progress("This round changed nothing, so another would make no progress.", deferred))
        } else if self.status.round == MAX_ROUNDS {
            let why = format!("The run makes no progress: changes are still deferred after {MAX_ROUNDS} rounds.");
            Err(no_progress(&why, deferred))
        } else {
            Ok(false)
        }
    }

    fn publisher<'a>(&'a self, project: &'a Project, upstream: &'a Upstream) -> Publisher<'a> {
        Publisher {
            records: self.host,
            deployment: &self.deployment,
            files: &project.deployments,
            declared: project.stack.config.root.outputs.keys().cloned().collect(),
            upstream,
            may_withdraw_used_values: self.spec.accept().any(|kind| kind == hazard::Kind::UsedOutput),
        }
    }

    /// What the run does with outputs and published values. A destroy of a part withdraws none, like a refresh.
    fn mode_for_outputs(&self) -> PlanMode {
        match self.spec.mode() {
            PlanMode::Destroy if self.spec.leaves_something_out() => PlanMode::RefreshOnly,
            mode => mode,
        }
    }

    fn options(&self) -> operation::Options {
        let parallelism = NonZeroUsize::new(self.spec.parallelism as usize);
        let (audience, secrets) = (operation::Audience::Stackwire, Some(self.masker.secrets.clone()));
        let long_texts = Some(self.masker.long_texts.clone());
        operation::Options {
            stop: self.cancel.clone(),
            parallelism,
            audience,
            secrets,
            long_texts,
            ..Default::default()
        }
    }

    fn log(&self, event: Event) {
        self.masker.pass(event, &mut |entry| self.host.log(entry));
    }

    fn enter(&mut self, phase: Phase, reasons: Vec<String>) {
        tracing::info!(phase = phase.as_str_name(), "entering a phase");
        self.status = self.status.then(phase, reasons);
        self.log(Event::Status(self.status.clone()));
    }

    fn report(&self, project: &Project, diagnostic: &Diagnostic) {
        self.log(Event::Diagnostic(project.describe(diagnostic)));
    }

    fn warn(&self, summary: &str, detail: String) {
        self.log(Event::Diagnostic(describe_unloaded(&Diagnostic::warning(summary, detail))));
    }

    /// Reports the errors, if there are any. The warnings were given when the run was started.
    fn refuse_errors(&self, project: &Project, diagnostics: &Diagnostics, reason: &str) -> Result<(), Stop> {
        diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).for_each(|error| self.report(project, error));
        if diagnostics.has_errors() { Err(Stop::failed(reason)) } else { Ok(()) }
    }

    fn check_cancelled(&self) -> Result<(), Stop> {
        if self.cancel.is_cancelled() { Err(self.host.cancellation()) } else { Ok(()) }
    }
}

fn no_progress(why: &str, deferred: Vec<String>) -> Stop {
    Stop::Ended(EndReason::NoProgress, [why.to_owned()].into_iter().chain(deferred).collect())
}
