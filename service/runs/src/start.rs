//! Checks a request for runs as far as can be done up front, and puts them in the queue.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use prost::Message;
use sha2::{Digest, Sha256};
use stackwire_execution::{Project, SelectedDeployment, Selection, SplitInputs, check_adoptions};
use stackwire_proto::decisions::shortened_name;
use stackwire_proto::terraform1::stacks::PlanMode;
use stackwire_proto::v1::configuration::Source;
use stackwire_proto::v1::run_status::{Phase, WaitReason};
use stackwire_proto::v1::{self, *};
use stackwire_rpcapi::state;
use stackwire_store::{DeploymentKey, NewRun, NewRuns, Receipt, RunFilter, RunRecord, Store, StoredConfiguration};
use tokio::task::spawn_blocking;

use crate::catalog::{check_name, describe_holder, describe_run};
use crate::claimed::LocalRunContext;
use crate::details::{Details, Place};
use crate::log::ChunkBuilder;
use crate::requests::Call;
use crate::saved_plans::{SavedPlans, follow_saved_plans};
use crate::{Error, InvalidRequest, Service, binding};

const MAX_NOTES_BYTES: usize = 16 << 10;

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
            Err(diagnostics) => return Ok(ValidateResponse { diagnostics, omitted: None }),
        };
        let diagnostics = project.validate().await;
        project.close().await;
        Ok(ValidateResponse { diagnostics, omitted: None })
    }

    pub async fn start_runs(&self, mut request: StartRunsRequest) -> Result<StartRunsResponse, Error> {
        let id = take(&mut request.request_id);
        let inputs = take(&mut request.inputs);
        let call = Call::new("StartRuns", id, &request, &inputs)?;
        self.once(&call, self.start(&call, StartRunsRequest { inputs, ..request })).await
    }

    async fn start(&self, call: &Call, mut request: StartRunsRequest) -> Result<StartRunsResponse, Error> {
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
            Err(diagnostics) => return Ok(StartRunsResponse { diagnostics, ..Default::default() }),
        };
        let started = self.start_loaded(call, LoadedRequest { request, source, project: project.clone(), plans }).await;
        project.close().await;
        started
    }

    async fn start_loaded(&self, call: &Call, loaded: LoadedRequest) -> Result<StartRunsResponse, Error> {
        let store = self.store_after_recovery().await?;
        self.binding(&loaded.request.stack).await?.check(loaded.request.origin.as_ref()).await?;
        let undeclared = undeclared_deployments(store, &loaded).await?;
        let select = move || {
            loaded.plans.values().try_for_each(|plan| plan.check.check_files(&loaded.project))?;
            let planned = loaded.plans.keys().cloned().collect();
            Ok::<_, Error>((loaded.project.select(&loaded.request, &planned, undeclared), loaded))
        };
        let (Selection { deployments, diagnostics, has_errors }, loaded) = spawn_blocking(select).await??;
        if !loaded.request.adoptions.is_empty() && deployments.len() > 1 {
            return Err(InvalidRequest::AdoptionInSeveralDeployments.into());
        }
        if has_errors {
            return Ok(StartRunsResponse { diagnostics, ..Default::default() });
        }
        deployments.iter().try_for_each(|deployment| check_name("deployment", &deployment.name))?;
        let answer = move |runs: &Vec<RunRecord>| {
            // They were encoded a moment ago, so they decode.
            let runs = runs.iter().filter_map(|run| describe_run(run.clone()).ok()).collect();
            StartRunsResponse { runs, diagnostics, omitted: None }
        };
        let runs = self.enqueue(store, loaded, &deployments, call.receipt(answer.clone())).await?;
        Ok(answer(&runs))
    }

    async fn enqueue(
        &self,
        store: &Store,
        loaded: LoadedRequest,
        deployments: &[SelectedDeployment],
        receipt: Option<Receipt<Vec<RunRecord>>>,
    ) -> Result<Vec<RunRecord>, Error> {
        let LoadedRequest { mut request, source, project, plans } = loaded;
        let inputs = take(&mut request.inputs);
        let (loaded, is_server) = (project.clone(), self.0.options.takes_any_run);
        let describe = move || {
            // Stored inputs let any server take a run. No other process takes a local one.
            let local = || Ok(SplitInputs { ephemeral: inputs.clone(), ..SplitInputs::default() });
            (if is_server { loaded.split_inputs(&inputs) } else { local() }, loaded.digest())
        };
        let (inputs, configuration_digest) = spawn_blocking(describe).await?;
        let SplitInputs { storable, ephemeral, ephemeral_names } = inputs?;
        request.inputs = storable;
        let (configuration, local_project) = match source {
            Source::Directory(_) => (None, Some(project)),
            Source::Upload(upload) => (Some(spawn_blocking(move || for_storing(&upload)).await?), None),
        };
        let context = LocalRunContext { project: local_project, inputs: ephemeral.into() };
        let is_pinned = !context.is_empty() || !is_server;
        let details = Details { configuration_digest, ephemeral_inputs: ephemeral_names, place: None };
        let holders = if request.queue { holders(store, &request.stack).await? } else { Vec::new() };

        let mut runs = Vec::new();
        let mut pinned = Vec::new();
        let rollout_id = uuid::Uuid::new_v4().simple();
        for (deployment, position) in deployments.iter().zip(0..) {
            let group = deployment.group.as_ref().filter(|_| !request.plan_only);
            let place =
                group.map(|it| Place { group: it.name.to_string(), failure_tolerance: it.failure_tolerance, position });
            let holder = holders.iter().rfind(|run| run.deployment.name == deployment.name);
            let run = NewRun {
                pinned: is_pinned,
                rollout: group.map(|group| format!("{rollout_id}/{}", group.name)),
                details: Details { place, ..details.clone() }.encode_to_vec().into(),
                ..new_run(&spec_for(deployment, &request, &plans), &deployment.name, holder)
            };
            if is_pinned {
                pinned.push((run.id.clone(), context.clone()));
            }
            runs.push(run);
        }
        let create = store.create_runs(NewRuns { runs, configuration, queue: request.queue }, receipt);
        self.0.dispatcher.admit(pinned, create).await
    }
}

fn source_of(configuration: Option<Configuration>) -> Result<Source, InvalidRequest> {
    configuration.and_then(|configuration| configuration.source).ok_or(InvalidRequest::Missing("configuration"))
}

fn check_options(request: &StartRunsRequest) -> Result<(), InvalidRequest> {
    if request.accept().count() < request.accept.len() {
        return Err(InvalidRequest::UnknownHazard);
    }
    let labels = request.labels.iter().map(|(name, value)| name.len() + value.len() + 1).sum::<usize>();
    if labels + request.message.len() + request.revision.as_ref().map_or(0, Message::encoded_len) > MAX_NOTES_BYTES {
        return Err(InvalidRequest::NotesTooLong { max_bytes: MAX_NOTES_BYTES });
    }
    let mode = PlanMode::try_from(request.mode).map_err(|_| InvalidRequest::UnknownMode)?;
    let adopts = !request.adoptions.is_empty();
    if request.require_approval && request.auto_approve {
        Err(InvalidRequest::ApprovalRequiredAndGiven)
    } else if request.save_plan && !request.plan_only {
        Err(InvalidRequest::SavePlanWithApply)
    } else if !request.saved_plans.is_empty() && (request.plan_only || adopts) {
        Err(InvalidRequest::SavedPlanNotApplied)
    } else if mode == PlanMode::Destroy && adopts {
        Err(InvalidRequest::AdoptionInDestroy)
    } else {
        Ok(())
    }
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

/// The unfinished runs of a stack that can apply, newest first.
async fn holders(store: &Store, stack: &str) -> Result<Vec<RunRecord>, Error> {
    let filter =
        RunFilter { stack: Some(stack.to_owned()), unfinished_only: true, limit: u32::MAX, ..RunFilter::default() };
    Ok(store.runs(filter).await?.into_iter().filter(|run| !run.plan_only).collect())
}

/// The request as one deployment's run stores it.
fn spec_for(deployment: &SelectedDeployment, request: &StartRunsRequest, plans: &SavedPlans) -> StartRunsRequest {
    let plan = plans.get(&deployment.name);
    StartRunsRequest {
        deployments: vec![deployment.name.clone()],
        mode: plan.map_or(deployment.mode.into(), |plan| plan.mode),
        saved_plans: plan.iter().map(|plan| plan.run.clone()).collect(),
        started_by: shortened_name(&request.started_by).to_owned(),
        ..request.clone()
    }
}

fn for_storing(upload: &Upload) -> StoredConfiguration {
    let content = upload.encode_to_vec();
    StoredConfiguration { digest: BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&content)), content: content.into() }
}

fn new_run(spec: &StartRunsRequest, deployment: &str, holder: Option<&RunRecord>) -> NewRun {
    // The first twelve digits of a UUID are all random.
    let id = format!("run-{}", &uuid::Uuid::new_v4().simple().to_string()[..12]);
    let waiting = |run: &RunRecord| format!("The deployment is held by run {} ({}).", run.id, describe_holder(run));
    let status = RunStatus {
        phase: Phase::Queued.into(),
        reasons: holder.map(waiting).into_iter().collect(),
        wait_reason: if holder.is_some() { WaitReason::DeploymentHeld } else { WaitReason::Room }.into(),
        blocking_run: holder.map(|run| run.id.clone()).unwrap_or_default(),
        deployment: deployment.to_owned(),
        mode: spec.mode,
        plan_only: spec.plan_only,
        ..RunStatus::default()
    };
    let mut log = ChunkBuilder::after(&id, 0, &RunStatus::default());
    log.push(v1::event::Event::Status(status.clone()));
    let deployment = DeploymentKey { stack: spec.stack.clone(), name: deployment.to_owned() };
    NewRun {
        id,
        deployment,
        plan_only: spec.plan_only,
        spec: spec.encode_to_vec().into(),
        status: status.encode_to_vec().into(),
        log: log.take(),
        ..NewRun::default()
    }
}
