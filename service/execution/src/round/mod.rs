//! Takes one run through its rounds of plan, approval and apply.
//!
//! Invariant: nothing is applied that was not planned from the current state, shown in the log and approved.

mod apply;
mod approval;
mod outputs;
mod plan;

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::sync::Arc;

use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_model::DeploymentKey;
use stackwire_proto::terraform1::stacks::PlanMode;
use stackwire_proto::v1::event::Event;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{Input, RunStatus, StartRunsRequest, hazard};
use stackwire_rpcapi::operation;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::publish::{Publisher, Upstream};
use crate::{Host, Machine, Project, Stop};

/// More than any real chain of deferrals needs.
const MAX_ROUNDS: u32 = 100;

/// A claimed run.
pub struct Job {
    pub deployment: DeploymentKey,
    pub spec: StartRunsRequest,
    pub status: RunStatus,
    /// A configuration that is used in place. Without one, the run unpacks its upload.
    pub project: Option<Arc<Project>>,
    /// The inputs that could not be stored in `spec`.
    pub inputs: Arc<[Input]>,
    pub machine: Machine,
    pub cancel: CancellationToken,
}

pub struct Outcome {
    /// The latest status that was logged, with the totals of what has been applied since.
    pub status: RunStatus,
    pub result: Result<(), Stop>,
}

struct Execution<'a> {
    host: &'a dyn Host,
    deployment: DeploymentKey,
    spec: StartRunsRequest,
    inputs: Arc<[Input]>,
    status: RunStatus,
    cancel: CancellationToken,
}

/// The caller logs the run's final status.
pub async fn execute(job: Job, host: &dyn Host) -> Outcome {
    let Job { deployment, spec, status, project, inputs, machine, cancel } = job;
    let mut execution = Execution { host, deployment, spec, inputs, status, cancel };
    let result = execution.run(project, &machine).await;
    Outcome { status: execution.status, result }
}

impl Execution<'_> {
    async fn run(&mut self, project: Option<Arc<Project>>, machine: &Machine) -> Result<(), Stop> {
        self.check_cancelled()?;
        self.host.check_origin().await?;
        let project = match project {
            Some(project) => project,
            None => self.unpack(machine).await?,
        };
        let result = self.rounds(&project).await;
        project.close().await;
        result
    }

    async fn rounds(&mut self, project: &Project) -> Result<(), Stop> {
        let mut earlier_plans = HashSet::new();
        loop {
            self.status =
                RunStatus { round: self.status.round + 1, planned: None, has_changes: false, ..self.status.clone() };
            self.status.deferrals.clear();
            self.status.hazards.clear();
            let span = tracing::info_span!("round", number = self.status.round);
            if self.round(project, &mut earlier_plans).instrument(span).await? {
                return Ok(());
            }
        }
    }

    /// Says whether it was the last. `earlier_plans` holds a digest of each earlier round's plan.
    async fn round(&mut self, project: &Project, earlier_plans: &mut HashSet<u64>) -> Result<bool, Stop> {
        let plan = self.plan(project).await?;
        if self.spec.plan_only {
            self.save(plan).await?;
            return Ok(true);
        }
        let is_complete = plan.tally.is_complete();
        let waiting = plan.tally.explain_deferrals();
        let no_progress = |why: &str| Stop::Failed([why.to_owned()].into_iter().chain(waiting.clone()).collect());
        if !is_complete && !earlier_plans.insert(plan.tally.digest()) {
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

    async fn unpack(&self, machine: &Machine) -> Result<Arc<Project>, Stop> {
        let loaded = Project::load_for_run(self.host.upload().await?, &self.deployment, machine).await?;
        loaded.map(Arc::new).map_err(|diagnostics| {
            diagnostics.into_iter().for_each(|diagnostic| self.host.log(Event::Diagnostic(diagnostic)));
            Stop::failed("The configuration has errors.")
        })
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

    fn options(&self) -> operation::Options {
        let parallelism = NonZeroUsize::new(self.spec.parallelism as usize);
        operation::Options { stop: self.cancel.clone(), parallelism, audience: operation::Audience::Stackwire }
    }

    fn enter(&mut self, phase: Phase, reasons: Vec<String>) {
        tracing::info!(phase = phase.as_str_name(), "entering a phase");
        (self.status.phase, self.status.reasons) = (phase.into(), reasons);
        self.host.log(Event::Status(self.status.clone()));
    }

    fn report(&self, project: &Project, diagnostic: &Diagnostic) {
        self.host.log(Event::Diagnostic(project.describe(diagnostic)));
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
