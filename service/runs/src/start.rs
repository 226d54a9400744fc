//! Checks a request for runs as far as can be done up front, and puts them in the queue.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use prost::Message;
use sha2::{Digest, Sha256};
use stackwire_execution::{Project, SelectedDeployment, Selection, check_adoptions, check_saved_plan};
use stackwire_proto::terraform1::stacks::PlanMode;
use stackwire_proto::v1::configuration::Source;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{self, *};
use stackwire_rpcapi::state;
use stackwire_store::{DeploymentKey, NewRun, NewRuns, RunFilter, RunRecord, Store, StoredConfiguration};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::catalog::{check_name, decode_upload, describe_holder, describe_run, spec_of};
use crate::claimed::LocalRunContext;
use crate::log::ChunkBuilder;
use crate::retry::retry_while_unavailable;
use crate::rollout::{Member, Rollout};
use crate::{Error, InvalidRequest, Service, binding};

const LONGEST_STARTED_BY: usize = 200;

struct SavedPlan {
    /// The run that saved it.
    run: String,
    mode: i32,
}

/// By deployment.
type SavedPlans = BTreeMap<String, SavedPlan>;

/// A request whose configuration has been loaded.
struct LoadedRequest {
    /// Without its configuration.
    request: StartRunsRequest,
    source: Source,
    project: Arc<Project>,
    plans: SavedPlans,
}

impl Service {
    pub async fn validate(&self, request: ValidateRequest) -> Result<ValidateResponse, Error> {
        let project = match Project::load(source_of(request.configuration)?, &self.0.options.machine).await? {
            Ok(project) => Arc::new(project),
            Err(diagnostics) => return Ok(ValidateResponse { diagnostics }),
        };
        let diagnostics = project.validate().await;
        project.close().await;
        Ok(ValidateResponse { diagnostics })
    }

    pub async fn start_runs(&self, mut request: StartRunsRequest) -> Result<StartRunsResponse, Error> {
        check_adoptions(&request)?;
        check_options(&request)?;
        request.origin = binding::accept(request.origin.take())?;
        let mut plans = SavedPlans::new();
        if !request.saved_plans.is_empty() {
            plans = follow_saved_plans(self.store_after_recovery().await?, &mut request, &self.0.dispatcher.draining)
                .await?;
        }
        check_name("stack", &request.stack)?;
        let source = source_of(request.configuration.take())?;
        let project = match Project::load(source.clone(), &self.0.options.machine).await? {
            Ok(project) => Arc::new(project),
            Err(diagnostics) => return Ok(StartRunsResponse { runs: Vec::new(), diagnostics }),
        };
        let started = self.start_loaded(LoadedRequest { request, source, project: project.clone(), plans }).await;
        project.close().await;
        started
    }

    async fn start_loaded(&self, loaded: LoadedRequest) -> Result<StartRunsResponse, Error> {
        let store = self.store_after_recovery().await?;
        self.binding(&loaded.request.stack).await?.check(loaded.request.origin.as_ref()).await?;
        let undeclared = undeclared_deployments(store, &loaded).await?;
        let select = move || {
            let planned = loaded.plans.keys().cloned().collect();
            (loaded.project.select(&loaded.request, &planned, undeclared), loaded)
        };
        let (Selection { deployments, diagnostics, has_errors }, loaded) = spawn_blocking(select).await?;
        if !loaded.request.adoptions.is_empty() && deployments.len() > 1 {
            return Err(InvalidRequest::AdoptionInSeveralDeployments.into());
        }
        let mut runs = Vec::new();
        if !has_errors {
            deployments.iter().try_for_each(|deployment| check_name("deployment", &deployment.name))?;
            for id in self.enqueue(store, loaded, &deployments).await? {
                runs.push(describe_run(store.run(&id).await?)?);
            }
        }
        Ok(StartRunsResponse { runs, diagnostics })
    }

    /// Gives the ids of the new runs.
    async fn enqueue(
        &self,
        store: &Store,
        loaded: LoadedRequest,
        deployments: &[SelectedDeployment],
    ) -> Result<Vec<String>, Error> {
        let LoadedRequest { mut request, source, project, plans } = loaded;
        let inputs = self.take_unstorable_inputs(&mut request, &project);
        let (configuration, project_in_place) = match source {
            Source::Directory(_) => (None, Some(project)),
            Source::Upload(upload) => (Some(spawn_blocking(move || for_storing(&upload)).await?), None),
        };
        let unfinished = unfinished_runs(store, &request.stack).await?;

        let mut runs = Vec::new();
        let mut pinned = Vec::new();
        for (deployment, rollout) in deployments.iter().zip(join_rollouts(deployments, request.plan_only)) {
            let context = LocalRunContext { project: project_in_place.clone(), inputs: inputs.clone(), rollout };
            let is_pinned = !context.is_empty() || !self.0.options.takes_any_run;
            let holder = unfinished.iter().rfind(|run| run.deployment.name == deployment.name);
            let run = new_run(&spec_for(deployment, &request, &plans), &deployment.name, holder, is_pinned);
            if is_pinned {
                pinned.push((run.id.clone(), context));
            }
            runs.push(run);
        }
        let ids = runs.iter().map(|run| run.id.clone()).collect();
        let create = store.create_runs(NewRuns { runs, configuration, queue: request.queue });
        self.0.dispatcher.admit(pinned, create).await?;
        Ok(ids)
    }

    /// Leaves the inputs in the request if they can be stored, which lets any server take its runs.
    fn take_unstorable_inputs(&self, request: &mut StartRunsRequest, project: &Project) -> Arc<[Input]> {
        let inputs = std::mem::take(&mut request.inputs);
        if self.0.options.takes_any_run
            && let Some(storable) = project.storable_inputs(&inputs)
        {
            request.inputs = storable;
            return Arc::default();
        }
        inputs.into()
    }
}

fn source_of(configuration: Option<Configuration>) -> Result<Source, InvalidRequest> {
    configuration.and_then(|configuration| configuration.source).ok_or(InvalidRequest::Missing("configuration"))
}

fn check_options(request: &StartRunsRequest) -> Result<(), InvalidRequest> {
    if request.accept().count() < request.accept.len() {
        return Err(InvalidRequest::UnknownHazard);
    }
    let mode = PlanMode::try_from(request.mode).map_err(|_| InvalidRequest::UnknownMode)?;
    let adopts = !request.adoptions.is_empty();
    if request.save_plan && !request.plan_only {
        Err(InvalidRequest::SavePlanWithApply)
    } else if !request.saved_plans.is_empty() && (request.plan_only || adopts) {
        Err(InvalidRequest::SavedPlanNotApplied)
    } else if mode == PlanMode::Destroy && adopts {
        Err(InvalidRequest::AdoptionInDestroy)
    } else {
        Ok(())
    }
}

/// Fills in what the saved plans decide, and refuses a request that says otherwise.
async fn follow_saved_plans(
    store: &Store,
    request: &mut StartRunsRequest,
    stop_retrying: &CancellationToken,
) -> Result<SavedPlans, Error> {
    let mut planners = Vec::new();
    for id in &request.saved_plans {
        planners.push(store.run(id).await?);
    }
    if request.stack.is_empty()
        && let Some(first) = planners.first()
    {
        request.stack.clone_from(&first.deployment.stack);
    }
    if let (None, Some(first)) = (&request.origin, planners.first()) {
        request.origin = spec_of(first)?.origin;
    }
    let deployments = store.deployments(Some(request.stack.clone())).await?;
    let mut plans = SavedPlans::new();
    for planner in &planners {
        let (DeploymentKey { stack, name }, mode) = (&planner.deployment, spec_of(planner)?.mode);
        let is_other_mode = request.mode() != PlanMode::Normal && request.mode != mode;
        if request.stack != *stack
            || is_other_mode
            || plans.insert(name.clone(), SavedPlan { run: planner.id.clone(), mode }).is_some()
        {
            let mode = PlanMode::try_from(mode).unwrap_or_default().as_str_name();
            let deployment = planner.deployment.clone();
            return Err(InvalidRequest::PlanDoesNotFit { run: planner.id.clone(), deployment, mode }.into());
        }
        let deployment = deployments.iter().find(|record| record.key.name == *name);
        let version = deployment.map_or(0, |record| record.state_version);
        let saved = retry_while_unavailable(stop_retrying, || store.plan(&planner.id)).await?;
        check_saved_plan(&planner.id, saved, version)?;
    }
    if !request.deployments.is_empty() && !BTreeSet::from_iter(&request.deployments).into_iter().eq(plans.keys()) {
        return Err(InvalidRequest::PlansForOtherDeployments.into());
    }
    // Only a destroy may name a deployment that has left the configuration.
    if plans.values().all(|plan| plan.mode == i32::from(PlanMode::Destroy)) {
        request.set_mode(PlanMode::Destroy);
    }
    // A plan that was made from other files than the first one's refuses them when it is applied.
    if request.configuration.is_none()
        && let Some(first) = planners.first()
    {
        let upload = decode_upload(store.configuration(&first.id).await?)?;
        request.configuration = Some(Configuration { source: Some(Source::Upload(upload)) });
    }
    Ok(plans)
}

/// The deployments that have something to destroy, but have left the configuration.
async fn undeclared_deployments(store: &Store, loaded: &LoadedRequest) -> Result<BTreeSet<String>, Error> {
    let mut names = BTreeSet::new();
    for record in store.deployments(Some(loaded.request.stack.clone())).await? {
        if !loaded.project.declares(&record.key.name)
            && state::has_components(&store.read_state(&record.key, None).await?.entries)
        {
            names.insert(record.key.name);
        }
    }
    Ok(names)
}

async fn unfinished_runs(store: &Store, stack: &str) -> Result<Vec<RunRecord>, Error> {
    let filter =
        RunFilter { stack: Some(stack.to_owned()), unfinished_only: true, limit: u32::MAX, ..RunFilter::default() };
    Ok(store.runs(filter).await?)
}

/// Each deployment's place in the rollout of its group, if it has one.
fn join_rollouts(deployments: &[SelectedDeployment], plan_only: bool) -> Vec<Option<Arc<Member>>> {
    let mut rollouts = BTreeMap::new();
    let join = |deployment: &SelectedDeployment| match &deployment.group {
        Some(group) if !plan_only => {
            let new_rollout = || Rollout::new(group.name.clone(), group.failure_tolerance);
            Some(Arc::new(rollouts.entry(group.name.clone()).or_insert_with(new_rollout).join()))
        }
        _ => None,
    };
    deployments.iter().map(join).collect()
}

/// The request as one deployment's run stores it.
fn spec_for(deployment: &SelectedDeployment, request: &StartRunsRequest, plans: &SavedPlans) -> StartRunsRequest {
    let plan = plans.get(&deployment.name);
    let started_by = &request.started_by;
    StartRunsRequest {
        deployments: vec![deployment.name.clone()],
        mode: plan.map_or(deployment.mode.into(), |plan| plan.mode),
        saved_plans: plan.iter().map(|plan| plan.run.clone()).collect(),
        started_by: started_by[..started_by.floor_char_boundary(LONGEST_STARTED_BY)].to_owned(),
        ..request.clone()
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
