//! What follows from a deployment's kept runs: what is deployed there, and which configurations it has proven.

use stackwire_proto::terraform1::stacks::PlanMode;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{DeploymentStatus, Run, Targeting};
use stackwire_rpcapi::encoding::Key;
use stackwire_rpcapi::state;
use stackwire_store::{DeploymentKey, RunFilter, RunRecord, Store};

use crate::Error;
use crate::catalog::{describe_run, details_of, latest_status, spec_of};

/// Newest first. Retention bounds how many there are.
async fn kept_runs(store: &Store, key: &DeploymentKey) -> Result<Vec<RunRecord>, Error> {
    let (stack, deployment) = (Some(key.stack.clone()), Some(key.name.clone()));
    Ok(store.runs(RunFilter { stack, deployment, limit: u32::MAX, ..RunFilter::default() }).await?)
}

pub(crate) async fn status_of(store: &Store, key: &DeploymentKey) -> Result<DeploymentStatus, Error> {
    let runs = kept_runs(store, key).await?.into_iter().map(describe_run).collect::<Result<Vec<_>, _>>()?;
    let pending = store.read_part_of_state(key, None, Key::PENDING_PREFIXES).await?;
    let is_whole = |run: &&Run| {
        run.phase() == Phase::Succeeded && !run.targeting.as_ref().is_some_and(Targeting::leaves_something_out)
    };
    let has_begun = |run: &&Run| {
        let has_applied = run.phase() == Phase::Applying || run.status.as_ref().is_some_and(|it| it.applied.is_some());
        !run.plan_only && run.mode() != PlanMode::RefreshOnly && has_applied
    };
    let is_check = |run: &&Run| run.plan_only && run.mode() == PlanMode::RefreshOnly;
    // Any apply of everything reads each object, and stores what it finds.
    let finds_drift = runs.iter().filter(is_whole).filter(|run| !run.plan_only || is_check(run));
    let drift_check = finds_drift.max_by_key(|run| run.end_time.map(|it| (it.seconds, it.nanos)));
    let mut status = DeploymentStatus {
        last_apply: runs.iter().find(has_begun).cloned(),
        last_success: runs.iter().filter(has_begun).find(is_whole).cloned(),
        unfinished: runs.iter().rev().filter(|run| !run.plan_only && !run.phase().is_final()).cloned().collect(),
        unresolved_creates: Vec::new(),
        drift_check: drift_check.filter(is_check).cloned(),
    };
    // Those of an apply that is going on have not been interrupted.
    if status.unfinished.iter().all(|run| run.phase() != Phase::Applying) {
        status.unresolved_creates = state::pending_creates(pending.entries)?;
    }
    Ok(status)
}

/// The deployments that a run comes after, and in which no kept run has applied its configuration with success.
pub(crate) async fn unpromoted(store: &Store, run: &RunRecord) -> Result<Vec<String>, Error> {
    let own = details_of(run)?;
    let part_of = |run: &RunRecord| {
        spec_of(run).map(|spec| Targeting { replace: Vec::new(), ..spec.targeting.unwrap_or_default() })
    };
    let wanted = part_of(run)?;
    let mut unproven = Vec::new();
    for name in own.after {
        let mut is_proven = false;
        for other in
            &kept_runs(store, &DeploymentKey { stack: run.deployment.stack.clone(), name: name.clone() }).await?
        {
            let (status, details) = (latest_status(other)?, details_of(other)?);
            let targeting = part_of(other)?;
            is_proven |= status.phase() == Phase::Succeeded
                && !status.plan_only
                && status.mode() == PlanMode::Normal
                && (&details.configuration_digest, &details.providers_digest)
                    == (&own.configuration_digest, &own.providers_digest)
                && (targeting == wanted || !targeting.leaves_something_out());
        }
        if !is_proven {
            unproven.push(name);
        }
    }
    Ok(unproven)
}
