//! Fits a request to the saved plans that it names.

use std::collections::{BTreeMap, BTreeSet};

use stackwire_execution::SavedPlanCheck;
use stackwire_proto::terraform1::stacks::PlanMode;
use stackwire_proto::v1::configuration::Source;
use stackwire_proto::v1::{Configuration, Permission, StartRunsRequest};
use stackwire_store::DeploymentKey;

use crate::catalog::{decode_upload, details_of, spec_of};
use crate::retry::retry_while_unavailable;
use crate::{Error, InvalidRequest, Service};

pub(crate) struct SavedPlan {
    /// The run that saved it.
    pub(crate) run: String,
    /// The principals that have started that run.
    pub(crate) starters: Vec<String>,
    pub(crate) mode: i32,
    pub(crate) targeting: Option<stackwire_proto::v1::Targeting>,
}

/// By deployment.
pub(crate) type SavedPlans = BTreeMap<String, SavedPlan>;

/// Fills in what the saved plans decide, and refuses a request that says otherwise. Also gives what is left to check.
pub(crate) async fn follow_saved_plans(
    service: &Service,
    request: &mut StartRunsRequest,
) -> Result<(SavedPlans, BTreeMap<String, SavedPlanCheck>), Error> {
    if request.saved_plans.is_empty() {
        return Ok(Default::default());
    }
    let (store, stop_retrying) = (service.store().await?, &service.0.dispatcher.draining);
    let mut planners = Vec::new();
    for id in &request.saved_plans {
        let planner = store.run(id).await?;
        service.require_of_run(Permission::Apply, &planner).await?;
        planners.push(planner);
    }
    if let Some(first) = planners.first() {
        let planned = spec_of(first)?;
        if request.stack.is_empty() {
            request.stack.clone_from(&first.deployment.stack);
        }
        if request.message.is_empty() {
            request.message = planned.message;
        }
        request.origin = request.origin.take().or(planned.origin);
        request.revision = request.revision.take().or(planned.revision);
        request.labels = planned.labels.into_iter().chain(std::mem::take(&mut request.labels)).collect();
    }
    let deployments = store.deployments(Some(request.stack.clone())).await?;
    let (mut plans, mut checks) = (SavedPlans::new(), BTreeMap::new());
    for planner in &planners {
        let (DeploymentKey { stack, name }, mode) = (&planner.deployment, spec_of(planner)?.mode);
        let is_other_mode = request.mode() != PlanMode::Normal && request.mode != mode;
        if request.stack != *stack || is_other_mode || plans.contains_key(name) {
            let mode = PlanMode::try_from(mode).unwrap_or_default().as_str_name();
            let deployment = planner.deployment.clone();
            return Err(InvalidRequest::PlanDoesNotFit { run: planner.id.clone(), deployment, mode }.into());
        }
        let deployment = deployments.iter().find(|record| record.key.name == *name);
        let version = deployment.map_or(0, |record| record.state_version);
        let saved = retry_while_unavailable(stop_retrying, || store.plan(&planner.id)).await?;
        // What a parked run keeps is for its own approval alone.
        let check = SavedPlanCheck::new(&planner.id, saved.filter(|_| planner.plan_only), version)?;
        let (starters, targeting) = (details_of(planner)?.starters, spec_of(planner)?.targeting);
        plans.insert(name.clone(), SavedPlan { run: planner.id.clone(), starters, mode, targeting });
        checks.insert(name.clone(), check);
    }
    if !request.deployments.is_empty() && !BTreeSet::from_iter(&request.deployments).into_iter().eq(plans.keys()) {
        return Err(InvalidRequest::PlansForOtherDeployments.into());
    }
    // Only a destroy may name a deployment that has left the configuration.
    if plans.values().all(|plan| plan.mode == i32::from(PlanMode::Destroy)) {
        request.set_mode(PlanMode::Destroy);
    }
    // A plan that was made from other files than the first one's refuses them.
    if request.configuration.is_none()
        && let Some(first) = planners.first()
    {
        let upload = decode_upload(store.configuration(&first.id).await?)?;
        request.configuration = Some(Configuration { source: Some(Source::Upload(upload)) });
    }
    Ok((plans, checks))
}
