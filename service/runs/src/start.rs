//! Checks a request for runs as far as can be done up front, and puts them in the queue.

use std::mem::take;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use prost::Message;
use sha2::{Digest, Sha256};
use stackwire_execution::{Check, Checked, CheckedStart, SelectedDeployment, SplitInputs, StartCheck, check_adoptions};
use stackwire_proto::terraform1::stacks::PlanMode;
use stackwire_proto::v1::configuration::Source;
use stackwire_proto::v1::run_status::{Phase, WaitReason};
use stackwire_proto::v1::{self, *};
use stackwire_rpcapi::encoding::Key;
use stackwire_store::{DeploymentKey, NewRun, NewRuns, RunFilter, RunRecord, Store, StoredConfiguration};
use stackwire_worker::ChunkBuilder;
use tokio::task::spawn_blocking;

use crate::access::{self, About};
use crate::admission::{Placement, permission_for};
use crate::catalog::{check_name, decode_upload, describe_holder, describe_run, spec_of};
use crate::checks::{mismatch, required};
use crate::details::{Details, Grants, Place};
use crate::dispatch::LocalRunContext;
use crate::requests::Call;
use crate::saved_plans::{SavedPlans, follow_saved_plans};
use crate::{Error, InvalidRequest, Refusal, Service, binding};

const MAX_NOTES_BYTES: usize = 16 << 10;

const LONGEST_TRACEPARENT: usize = 128;

impl Service {
    pub async fn start_runs(&self, mut request: StartRunsRequest) -> Result<StartRunsResponse, Error> {
        let id = take(&mut request.request_id);
        let inputs = take(&mut request.inputs);
        // A repeated call comes from a span of its own.
        let traceparent = take(&mut request.traceparent).chars().take(LONGEST_TRACEPARENT).collect();
        let call = self.call("StartRuns", id, &request, &inputs)?;
        self.once(&call, self.start(&call, StartRunsRequest { inputs, traceparent, ..request })).await
    }

    async fn start(&self, call: &Call, mut request: StartRunsRequest) -> Result<StartRunsResponse, Error> {
        request.started_by = self.caller().shown_as(&request.started_by);
        check_adoptions(&request)?;
        request.targeting.take_if(|it| *it == Default::default());
        stackwire_execution::check_targeting(&request)?;
        check_options(&request)?;
        request.origin = binding::accept(request.origin.take())?;
        let store = self.store_after_recovery().await?;
        self.follow_earlier_run(&mut request).await?;
        let (plans, saved_plans) = follow_saved_plans(self, &mut request).await?;
        for name in &request.deployments {
            self.require(permission_for(&request), access::Place::Deployment(&request.stack, name)).await?;
        }
        self.require(permission_for(&request), access::Place::SomewhereIn(&request.stack)).await?;
        check_name("stack", &request.stack)?;
        request.configuration = Some(required(request.configuration.take())?);
        self.binding(&request.stack).await?.check(request.origin.as_ref()).await?;

        let with_components = store.deployments_holding(Some(request.stack.clone()), Key::COMPONENT_PREFIXES).await?;
        let readable = with_components.into_iter().filter(|key| self.may_read(&key.stack, &key.name));
        let check = StartCheck {
            request: request.clone(),
            saved_plans,
            with_components: readable.map(|key| key.name).collect(),
            stores_inputs: self.0.options.is_server(),
        };
        let settings = self.settings().await?;
        let is_trusted = self.may_use_this_machine(&settings, self.place_to_check(&settings, &request.stack));
        let Checked::Start(mut checked) = self.check(Check::Start(Box::new(check)), is_trusted).await? else {
            return Err(mismatch());
        };
        let (deployments, diagnostics) = (&checked.selection.deployments, take(&mut checked.selection.diagnostics));
        if !request.adoptions.is_empty() && deployments.len() > 1 {
            return Err(InvalidRequest::AdoptionInSeveralDeployments.into());
        }
        if checked.selection.has_errors {
            return Ok(StartRunsResponse { diagnostics, ..Default::default() });
        }
        deployments.iter().try_for_each(|deployment| check_name("deployment", &deployment.name))?;
        let mut placements = Vec::new();
        for deployment in deployments {
            let mode = plans.get(&deployment.name).map_or(deployment.mode, |plan| plan.mode).try_into();
            let run = (deployment, mode.unwrap_or_default());
            placements.push(self.place_run(&settings, &request, run, &checked.selection.variable_sets).await?);
        }
        let answer = move |runs: &Vec<RunRecord>| {
            // They were encoded a moment ago, so they decode.
            let runs = runs.iter().filter_map(|run| describe_run(run.clone()).ok()).collect();
            StartRunsResponse { runs, diagnostics, omitted: None }
        };
        let (new, pinned) = self.prepare_runs(request, *checked, &plans, placements).await?;
        for run in &new.runs {
            let about = About(run.deployment.stack.clone(), run.deployment.name.clone(), run.id.clone());
            call.note(self.audit_entry(audit_entry::Action::Start, about, &kind_in_words(run)));
        }
        let (store, receipt) = (store.clone(), call.receipt(answer.clone()));
        Ok(answer(&self.admit(pinned, async move { store.create_runs(new, receipt).await }).await?))
    }

    /// Fills in what `configuration_of_run` stands for.
    async fn follow_earlier_run(&self, request: &mut StartRunsRequest) -> Result<(), Error> {
        if request.configuration_of_run.is_empty() {
            return Ok(());
        }
        let run = self.readable_run(&take(&mut request.configuration_of_run), false).await?;
        let (earlier, DeploymentKey { stack, name }) = (spec_of(&run)?, run.deployment);
        let is_elsewhere = !["", &stack].contains(&&*request.stack) || request.deployments.iter().any(|it| *it != name);
        if is_elsewhere || request.configuration.is_some() || !request.saved_plans.is_empty() {
            return Err(InvalidRequest::ConfigurationOfRunDoesNotFit.into());
        }
        let stored = self.store().await?.configuration(&run.id).await?;
        let upload = decode_upload(Some(stored.ok_or(Refusal::NotUploaded(run.id))?))?;
        request.configuration = Some(Configuration { source: Some(Source::Upload(upload)) });
        (request.stack, request.deployments) = (stack, vec![name]);
        request.inputs.splice(..0, earlier.inputs);
        request.origin = request.origin.take().or(earlier.origin);
        request.revision = request.revision.take().or(earlier.revision);
        Ok(())
    }

    /// Also gives what this process has to keep for the runs that are pinned to it.
    async fn prepare_runs(
        &self,
        mut request: StartRunsRequest,
        CheckedStart { selection, inputs, configuration_digest, providers_digest, project }: CheckedStart,
        plans: &SavedPlans,
        placements: Vec<Placement>,
    ) -> Result<(NewRuns, Vec<(String, LocalRunContext)>), Error> {
        let (store, options) = (self.store().await?, &self.0.options);
        let SplitInputs { storable, ephemeral, ephemeral_names } = inputs;
        request.inputs = storable;
        let configuration = match request.configuration.take().and_then(|it| it.source) {
            Some(Source::Upload(upload)) => Some(spawn_blocking(move || for_storing(&upload)).await?),
            _ => None,
        };
        let is_pinned = !ephemeral.is_empty() || !options.is_server();
        let context = LocalRunContext { project: project.map(Arc::new), inputs: ephemeral.into() };
        let details =
            Details { configuration_digest, providers_digest, ephemeral_inputs: ephemeral_names, ..Details::default() };
        let holders = if request.queue { holders(store, &request.stack).await? } else { Vec::new() };
        let workers = if options.is_server() { store.workers().await? } else { Vec::new() };

        let mut runs = Vec::new();
        let mut pinned = Vec::new();
        let rollout_id = uuid::Uuid::new_v4().simple();
        let is_normal = |it: &&SelectedDeployment| {
            plans.get(&it.name).map_or(it.mode, |plan| plan.mode) == i32::from(PlanMode::Normal)
        };
        let applied: Vec<_> = selection.deployments.iter().filter(is_normal).map(|it| it.name.clone()).collect();
        let promotes =
            selection.deployments.iter().filter(is_normal).flat_map(|it| &it.after).any(|it| applied.contains(it));
        for ((deployment, Placement { pool, remote_only }), position) in
            selection.deployments.into_iter().zip(placements).zip(0..)
        {
            let spec = spec_for(&deployment, &request, plans);
            let SelectedDeployment { name, group, has_rules, upstream_stacks, sources, mut after, .. } = deployment;
            after.retain(|_| {
                spec.mode() == PlanMode::Normal || (spec.mode() == PlanMode::RefreshOnly && !spec.plan_only)
            });
            let (awaited, after) =
                after.into_iter().partition(|it| spec.mode() == PlanMode::Normal && applied.contains(it));
            let (group, failure_tolerance) =
                group.map(|it| (it.name.to_string(), it.failure_tolerance)).unwrap_or_default();
            let takes_turns = !request.plan_only && (promotes || !group.is_empty());
            let rollout = Some(format!("{rollout_id}/{}", if promotes { "" } else { &group })).filter(|_| takes_turns);
            let place = Some(Place { group, failure_tolerance, position, after: awaited }).filter(|_| takes_turns);
            let grants = Some(Grants { has_rules, upstream_stacks, sources });

            let savers = plans.get(&name).into_iter().flat_map(|plan| plan.starters.clone());
            let starters = [self.caller().principal.clone()].into_iter().chain(savers).collect();
            let mut status = queued(&spec, &name);
            if remote_only || !options.serves(&pool) {
                let has_worker = workers.iter().any(|it| it.worker.pool == pool);
                let more = if has_worker { "" } else { ", which has none now" };
                status =
                    status.waiting(WaitReason::Worker, vec![format!("It waits for a worker of pool `{pool}`{more}.")]);
            }
            if let Some(holder) = holders.iter().rfind(|run| run.deployment.name == name) {
                status
                    .reasons
                    .insert(0, format!("The deployment is held by run {} ({}).", holder.id, describe_holder(holder)));
                status.set_wait_reason(WaitReason::DeploymentHeld);
                status.blocking_run.clone_from(&holder.id);
            }
            let run = NewRun {
                pinned: is_pinned,
                pool: Some(pool),
                remote_only,
                rollout,
                details: Details { place, grants, after, starters, ..details.clone() }.encode_to_vec().into(),
                ..new_run(&spec, status)
            };
            if is_pinned {
                pinned.push((run.id.clone(), context.clone()));
            }
            runs.push(run);
        }
        Ok((NewRuns { runs, configuration, queue: request.queue }, pinned))
    }
}

fn kind_in_words(run: &NewRun) -> String {
    let spec = StartRunsRequest::decode(run.spec.clone()).unwrap_or_default();
    let kind = match (spec.mode(), spec.plan_only) {
        (PlanMode::Normal, true) => "plan",
        (PlanMode::Normal, false) => "apply",
        (PlanMode::Destroy, true) => "plan to destroy",
        (PlanMode::Destroy, false) => "destroy",
        (PlanMode::RefreshOnly, true) => "drift check",
        (PlanMode::RefreshOnly, false) => "refresh",
    };
    format!("{kind}{}", if spec.auto_approve { ", with auto-approve" } else { "" })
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
    } else if request.targeting.is_some() && (adopts || !request.saved_plans.is_empty()) {
        Err(InvalidRequest::TargetingIsFixed)
    } else if mode != PlanMode::Normal && request.targeting.as_ref().is_some_and(|it| !it.replace.is_empty()) {
        Err(InvalidRequest::ReplaceInOtherMode)
    } else if start_runs_request::Refresh::try_from(request.refresh).is_err()
        || (request.refresh() == start_runs_request::Refresh::Changed
            && (mode != PlanMode::Normal || !request.saved_plans.is_empty()))
    {
        Err(InvalidRequest::RefreshDoesNotFit)
    } else {
        Ok(())
    }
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
        mode: plan.map_or(deployment.mode, |plan| plan.mode),
        saved_plans: plan.iter().map(|plan| plan.run.clone()).collect(),
        targeting: plan.map_or(&request.targeting, |plan| &plan.targeting).clone(),
        ..request.clone()
    }
}

fn for_storing(upload: &Upload) -> StoredConfiguration {
    let content = upload.encode_to_vec();
    StoredConfiguration { digest: BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&content)), content: content.into() }
}

fn queued(spec: &StartRunsRequest, deployment: &str) -> RunStatus {
    RunStatus {
        phase: Phase::Queued.into(),
        wait_reason: WaitReason::Room.into(),
        deployment: deployment.to_owned(),
        mode: spec.mode,
        plan_only: spec.plan_only,
        ..RunStatus::default()
    }
}

fn new_run(spec: &StartRunsRequest, status: RunStatus) -> NewRun {
    // The first twelve digits of a UUID are all random.
    let id = format!("run-{}", &uuid::Uuid::new_v4().simple().to_string()[..12]);
    let mut log = ChunkBuilder::after(&id, 0, &RunStatus::default());
    log.push(v1::event::Event::Status(status.clone()));
    let deployment = DeploymentKey { stack: spec.stack.clone(), name: status.deployment.clone() };
    NewRun {
        id,
        deployment,
        plan_only: spec.plan_only,
        checks_drift: spec.plan_only && spec.mode() == PlanMode::RefreshOnly,
        spec: spec.encode_to_vec().into(),
        status: status.encode_to_vec().into(),
        log: log.take(),
        ..NewRun::default()
    }
}
