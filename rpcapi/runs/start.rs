//! Checks a request for runs as far as can be done up front, and puts them in the queue.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use prost::Message;
use sha2::{Digest, Sha256};
use stackwire_lang::diagnostic::{Diagnostic, Diagnostics, Severity, did_you_mean};
use stackwire_lang::eval::Assignment;
use stackwire_store::{DeploymentKey, NewRun, NewRuns, RunFilter, RunRecord, Store, StoredConfiguration};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::catalog::{check_name, describe_holder, describe_run, spec_of};
use super::execution::{Belongings, adoptions, reuses_variables};
use super::log::ChunkBuilder;
use super::project::{Project, Rejection, missing_configuration};
use super::rollout::Rollout;
use super::saved_plan::StoredPlan;
use super::workspace::Workspace;
use super::{Service, binding, blocking, inputs, state, status_of};
use crate::operation;
use crate::proto::terraform1::stacks::PlanMode;
use crate::proto::v1::configuration::Source;
use crate::proto::v1::run_status::Phase;
use crate::proto::v1::{self, *};

const LONGEST_STARTED_BY: usize = 200;

/// The run that saved a plan and its mode, by deployment.
type SavedPlans = BTreeMap<String, (String, i32)>;

impl Service {
    async fn load(&self, source: Source) -> Result<Result<Project, Rejection>, Status> {
        let service = self.clone();
        blocking(move || {
            let options = &service.0.options;
            Ok(match source {
                Source::Directory(folder) => Project::in_place(folder.as_ref(), &options.plugin_dirs),
                Source::Upload(upload) => {
                    Project::unpacked(Workspace::temporary(&options.home, &upload)?, &options.plugin_dirs)
                }
            })
        })
        .await?
    }

    pub(super) async fn validate(&self, request: ValidateRequest) -> Result<ValidateResponse, Status> {
        let source = request.configuration.and_then(|configuration| configuration.source);
        let project = match self.load(source.ok_or_else(missing_configuration)?).await? {
            Ok(project) => project,
            Err(diagnostics) => return Ok(ValidateResponse { diagnostics }),
        };
        let mut diagnostics = project.warnings.clone();
        let root = &project.stack.config.root;
        for name in project.deployments.names() {
            let of_deployment = project.deployments.inputs(name, None, &mut diagnostics);
            let is_settled = are_inputs_settled(&project, name, &of_deployment);
            let values = inputs::resolve(&root.variables, of_deployment, &[], &mut diagnostics);
            // A run can still be given the value. Without deployment files, that is the only way.
            if is_settled && project.deployments.get(name).is_some_and(|it| it.span.is_some() && !it.destroy) {
                let mut missing = Diagnostics::new();
                inputs::require(&root.variables, &values, name, &mut missing);
                diagnostics.extend(missing.into_iter().map(|it| Diagnostic { severity: Severity::Warning, ..it }));
            }
        }
        project.deployments.check_published(&root.outputs, &mut diagnostics);
        diagnostics.extend(project.stack.validate(operation::Options::default()).await);
        Ok(ValidateResponse { diagnostics: project.describe_all(diagnostics) })
    }

    pub(super) async fn start_runs(&self, mut request: StartRunsRequest) -> Result<StartRunsResponse, Status> {
        check_request(&request)?;
        request.origin = binding::accept(request.origin.take())?;
        let mut plans = SavedPlans::new();
        if !request.saved_plans.is_empty() {
            plans = follow_saved_plans(self.settled_store().await?, &mut request, &self.0.dispatcher.draining).await?;
        }
        check_name("stack", &request.stack)?;
        let source = request.configuration.take().and_then(|configuration| configuration.source);
        let source = source.ok_or_else(missing_configuration)?;
        let project = match self.load(source.clone()).await? {
            Ok(project) => Arc::new(project),
            Err(diagnostics) => return Ok(StartRunsResponse { runs: Vec::new(), diagnostics }),
        };

        let store = self.settled_store().await?;
        self.binding(&request.stack).await?.check(request.origin.as_ref()).await?;
        let mut diagnostics = project.warnings.clone();
        let names = choose(store, &project, &request, &plans, &mut diagnostics).await?;
        for name in &names {
            check_inputs(&project, name, &request, &mut diagnostics);
        }
        if request.mode() != PlanMode::Destroy {
            project.deployments.check_published(&project.stack.config.root.outputs, &mut diagnostics);
        }
        if !request.adoptions.is_empty() && names.len() > 1 {
            return Err(Status::invalid_argument("name the one deployment that is to adopt the objects"));
        }
        let mut runs = Vec::new();
        if !diagnostics.has_errors() {
            for id in self.enqueue(store, &project, source, &names, &plans, request).await? {
                runs.push(describe_run(store.run(&id).await.map_err(status_of)?)?);
            }
        }
        Ok(StartRunsResponse { runs, diagnostics: project.describe_all(diagnostics) })
    }

    /// Gives the ids of the new runs.
    async fn enqueue(
        &self,
        store: &Store,
        project: &Arc<Project>,
        source: Source,
        names: &[String],
        plans: &SavedPlans,
        mut request: StartRunsRequest,
    ) -> Result<Vec<String>, Status> {
        let mut inputs: Arc<[Input]> = std::mem::take(&mut request.inputs).into();
        // Inputs in the store let any server take the run.
        if self.0.options.takes_any_run
            && let Some(storable) = inputs::storable(&project.stack.config.root.variables, &inputs)
        {
            (request.inputs, inputs) = (storable, Arc::default());
        }
        request.deployments.clear();
        request.started_by.truncate(request.started_by.floor_char_boundary(LONGEST_STARTED_BY));
        let configuration = match source {
            Source::Directory(_) => None,
            Source::Upload(upload) => Some(blocking(move || for_storing(&upload)).await?),
        };
        let filter = RunFilter {
            stack: Some(request.stack.clone()),
            unfinished_only: true,
            limit: u32::MAX,
            ..RunFilter::default()
        };
        let unfinished = store.runs(filter).await.map_err(status_of)?;

        let (mut rollouts, mut runs, mut pinned) = (BTreeMap::new(), Vec::new(), Vec::new());
        for name in names {
            let mut rollout = None;
            if let Some((group_name, group)) = project.deployments.group_of(name)
                && let (Some(tolerance), false) = (group.failure_tolerance, request.plan_only)
            {
                let shared = rollouts.entry(group_name).or_insert_with(|| Rollout::new(group_name.clone(), tolerance));
                rollout = Some(Arc::new(shared.join()));
            }
            let belongings = Belongings {
                project: configuration.is_none().then(|| project.clone()),
                inputs: inputs.clone(),
                rollout,
            };
            let (saved_plans, mode) = match plans.get(name) {
                Some((planner, mode)) => (vec![planner.clone()], *mode),
                None => (Vec::new(), mode_of(project, name, &request).into()),
            };
            let spec = StartRunsRequest { deployments: vec![name.clone()], mode, saved_plans, ..request.clone() };
            let holder = unfinished.iter().rfind(|run| run.deployment.name == *name);
            let run = new_run(&spec, name, holder, !belongings.is_empty() || !self.0.options.takes_any_run);
            if run.pinned {
                pinned.push((run.id.clone(), belongings));
            }
            runs.push(run);
        }
        let ids = runs.iter().map(|run| run.id.clone()).collect();
        self.0
            .dispatcher
            .admit(pinned, store.create_runs(NewRuns { runs, configuration, queue: request.queue }))
            .await?;
        Ok(ids)
    }
}

fn check_request(request: &StartRunsRequest) -> Result<(), Status> {
    adoptions(request)?;
    let has_saved_plan = !request.saved_plans.is_empty();
    let problem = match PlanMode::try_from(request.mode) {
        _ if request.accept().count() < request.accept.len() => {
            "this server does not know a kind of hazard in `accept`"
        }
        Err(_) => "this server does not know the requested mode",
        Ok(_) if request.save_plan && !request.plan_only => "only a run that just plans can save its plan",
        Ok(_) if has_saved_plan && (request.plan_only || !request.adoptions.is_empty()) => {
            "a saved plan can only be applied"
        }
        Ok(PlanMode::Destroy) if !request.adoptions.is_empty() => "a destroy cannot adopt objects",
        Ok(_) => return Ok(()),
    };
    Err(Status::invalid_argument(problem))
}

/// Fills in what the saved plans decide, and refuses a request that says otherwise.
async fn follow_saved_plans(
    store: &Store,
    request: &mut StartRunsRequest,
    give_up: &CancellationToken,
) -> Result<SavedPlans, Status> {
    let mut planners = Vec::new();
    for id in &request.saved_plans {
        planners.push(store.run(id).await.map_err(status_of)?);
    }
    if let Some(first) = planners.first().filter(|_| request.stack.is_empty()) {
        request.stack.clone_from(&first.deployment.stack);
    }
    if let (None, Some(first)) = (&request.origin, planners.first()) {
        request.origin = spec_of(first)?.origin;
    }
    let deployments = store.deployments(Some(request.stack.clone())).await.map_err(status_of)?;
    let mut plans = SavedPlans::new();
    for planner in &planners {
        let (DeploymentKey { stack, name }, mode) = (&planner.deployment, spec_of(planner)?.mode);
        let is_other_mode = request.mode() != PlanMode::Normal && request.mode != mode;
        if request.stack != *stack || is_other_mode || plans.insert(name.clone(), (planner.id.clone(), mode)).is_some()
        {
            let mode = PlanMode::try_from(mode).unwrap_or_default().as_str_name();
            return Err(Status::invalid_argument(format!(
                "the plan of run {} does not fit the request: it is for deployment `{name}` of stack `{stack}`, in \
                 mode {mode}",
                planner.id
            )));
        }
        let deployment = deployments.iter().find(|record| record.key.name == *name);
        let version = deployment.map_or(0, |record| record.state_version);
        StoredPlan::load(store, &planner.id, version, give_up).await?;
    }
    if !request.deployments.is_empty() && !BTreeSet::from_iter(&request.deployments).into_iter().eq(plans.keys()) {
        return Err(Status::invalid_argument("the saved plans are for other deployments than the request names"));
    }
    // Only a destroy may name a deployment that has left the configuration.
    if plans.values().all(|(_, mode)| *mode == i32::from(PlanMode::Destroy)) {
        request.set_mode(PlanMode::Destroy);
    }
    // A plan that was made from other files than the first one's refuses them when it is applied.
    if let Some(first) = planners.first().filter(|_| request.configuration.is_none()) {
        let stored = store.configuration(&first.id).await.map_err(status_of)?.ok_or_else(missing_configuration)?;
        let upload = Upload::decode(stored).map_err(|error| Status::data_loss(error.to_string()))?;
        request.configuration = Some(Configuration { source: Some(Source::Upload(upload)) });
    }
    Ok(plans)
}

/// The deployments to run, in the order of their turns. One that has left the configuration is only ever destroyed, and only by name.
async fn choose(
    store: &Store,
    project: &Project,
    request: &StartRunsRequest,
    plans: &SavedPlans,
    diagnostics: &mut Diagnostics,
) -> Result<Vec<String>, Status> {
    let declared = &project.deployments;
    let mut orphans = BTreeSet::new();
    for record in store.deployments(Some(request.stack.clone())).await.map_err(status_of)? {
        if declared.get(&record.key.name).is_none()
            && state::has_components(&store.read_state(&record.key, None).await.map_err(status_of)?)
        {
            orphans.insert(record.key.name);
        }
    }
    let mut names = request.deployments.clone();
    if names.is_empty() {
        names.extend(declared.names_as_declared().into_iter().map(ToString::to_string));
        if !plans.is_empty() {
            names.retain(|name| plans.contains_key(name));
            names.extend(plans.keys().cloned());
        }
    }
    let mut seen = BTreeSet::new();
    names.retain(|name| seen.insert(name.clone()));
    for name in names.iter().filter(|name| declared.get(name).is_none()) {
        if request.mode() != PlanMode::Destroy || !orphans.remove(name) {
            let detail =
                format!("The configuration has no deployment `{name}`.{}", did_you_mean(name, declared.names()));
            diagnostics.push(Diagnostic::error("Unknown deployment", detail));
        }
    }
    if names.is_empty() {
        diagnostics.push(Diagnostic::error("No deployment", "The deployment files hold no `deployment` block."));
    }
    for name in orphans {
        let detail = format!(
            "Deployment `{name}` has state, but the configuration no longer declares it. Its objects are left as \
             they are. If its label has changed, run `stackwire deployments rename {name} NEW`. Otherwise declare it \
             again, or destroy it with `stackwire destroy {name}`."
        );
        diagnostics.push(Diagnostic::warning("Deployment is no longer in the configuration", detail));
    }
    if !diagnostics.has_errors() {
        names.iter().try_for_each(|name| check_name("deployment", name))?;
    }
    Ok(names)
}

fn mode_of(project: &Project, name: &str, request: &StartRunsRequest) -> PlanMode {
    let is_doomed = project.deployments.get(name).is_some_and(|deployment| deployment.destroy);
    if is_doomed && request.mode() == PlanMode::Normal { PlanMode::Destroy } else { request.mode() }
}

/// Inputs that come whole from a store or another stack are not known before the run.
fn are_inputs_settled(project: &Project, name: &str, of_deployment: &[Assignment]) -> bool {
    !of_deployment.is_empty() || project.deployments.get(name).is_some_and(|it| !it.has_inputs())
}

fn check_inputs(project: &Project, name: &str, request: &StartRunsRequest, diagnostics: &mut Diagnostics) {
    let variables = &project.stack.config.root.variables;
    let of_deployment = project.deployments.inputs(name, None, diagnostics);
    let is_settled = are_inputs_settled(project, name, &of_deployment);
    let values = inputs::resolve(variables, of_deployment, &request.inputs, diagnostics);
    if is_settled && !reuses_variables(request, mode_of(project, name, request)) {
        inputs::require(variables, &values, name, diagnostics);
    }
}

fn for_storing(upload: &Upload) -> StoredConfiguration {
    let content = upload.encode_to_vec();
    StoredConfiguration { digest: BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&content)), content: content.into() }
}

fn new_run(spec: &StartRunsRequest, deployment: &str, holder: Option<&RunRecord>, pinned: bool) -> NewRun {
    // The first twelve digits of a UUID are all random.
    let id = format!("run-{}", &uuid::Uuid::new_v4().simple().to_string()[..12]);
    let waiting = |run: &RunRecord| format!("The deployment is held by run {} ({}).", run.id, describe_holder(run));
    let status = RunStatus {
        phase: Phase::Queued.into(),
        reasons: holder.map(waiting).into_iter().collect(),
        deployment: deployment.to_owned(),
        mode: spec.mode,
        plan_only: spec.plan_only,
        ..RunStatus::default()
    };
    let mut log = ChunkBuilder::after(&id, 0);
    log.push(v1::event::Event::Status(status.clone()));
    let deployment = DeploymentKey { stack: spec.stack.clone(), name: deployment.to_owned() };
    NewRun {
        id,
        deployment,
        pinned,
        spec: spec.encode_to_vec().into(),
        status: status.encode_to_vec().into(),
        log: log.take(),
    }
}
