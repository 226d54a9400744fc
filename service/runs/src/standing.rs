//! What follows from a deployment's kept runs: what is deployed there, and which configurations it has proven.

use std::time::SystemTime;

use stackwire_proto::terraform1::stacks::PlanMode;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{DeploymentStatus, Run, RunStatus, Targeting};
use stackwire_rpcapi::encoding::Key;
use stackwire_rpcapi::state;
use stackwire_store::{DeploymentKey, RunFilter, RunRecord, Store};

use crate::catalog::{describe_run, details_of, latest_status, spec_of};
use crate::{Error, Service};

/// Newest first. Retention bounds how many there are.
async fn kept_runs(store: &Store, key: &DeploymentKey) -> Result<Vec<RunRecord>, Error> {
    let (stack, deployment) = (Some(key.stack.clone()), Some(key.name.clone()));
    Ok(store.runs(RunFilter { stack, deployment, limit: u32::MAX, ..RunFilter::default() }).await?)
}

fn is_whole(run: &Run) -> bool {
    run.phase() == Phase::Succeeded && !run.targeting.as_ref().is_some_and(Targeting::leaves_something_out)
}

fn has_read_all(run: &Run) -> bool {
    is_whole(run) && run.status.as_ref().is_some_and(|it| it.unread_count == 0)
}

/// Whether an apply that was to update or delete something has not succeeded, and none has read every object since.
pub(crate) async fn has_failed_change(store: &Store, key: &DeploymentKey) -> Result<bool, Error> {
    let ended = kept_runs(store, key).await?.into_iter().filter(|it| !it.plan_only && it.ended.is_some());
    for run in ended.map(describe_run) {
        let run = run?;
        if has_read_all(&run) {
            break;
        }
        let was_changing =
            |it: &RunStatus| it.applied.is_some() && it.planned.is_some_and(|totals| totals.change + totals.remove > 0);
        if run.phase() != Phase::Succeeded && run.status.as_ref().is_some_and(was_changing) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// When the latest kept run began that has read each object and stored what it found. An import undoes that.
pub(crate) async fn last_full_read(store: &Store, key: &DeploymentKey) -> Result<Option<SystemTime>, Error> {
    let is_from_elsewhere =
        |summary: &str| summary.starts_with("state import") || summary.contains(&format!(" to {key} "));
    let imported =
        store.state_versions(key).await?.into_iter().find(|it| is_from_elsewhere(&it.summary)).map(|it| it.time);
    for record in kept_runs(store, key).await?.into_iter().filter(|it| !it.plan_only && Some(it.created) > imported) {
        let mut began = record.created;
        // A saved plan has made the reads.
        for planner in spec_of(&record)?.saved_plans {
            began = store.run(&planner).await.map_or(SystemTime::UNIX_EPOCH, |it| it.created);
        }
        if began > SystemTime::UNIX_EPOCH && has_read_all(&describe_run(record)?) {
            return Ok(Some(began));
        }
    }
    Ok(None)
}

pub(crate) async fn status_of(
    service: &Service,
    store: &Store,
    key: &DeploymentKey,
) -> Result<DeploymentStatus, Error> {
    let describe = |run| describe_run(run).map(|run| service.as_seen(run));
    let runs = kept_runs(store, key).await?.into_iter().map(describe).collect::<Result<Vec<_>, _>>()?;
    let pending = store.read_part_of_state(key, None, Key::PENDING_PREFIXES).await?;
    let has_begun = |run: &&Run| {
        let has_applied = run.phase() == Phase::Applying || run.status.as_ref().is_some_and(|it| it.applied.is_some());
        !run.plan_only && run.mode() != PlanMode::RefreshOnly && has_applied
    };
    let ended = |run: &Run| run.end_time.map(|it| (it.seconds, it.nanos));
    let is_check = |run: &&Run| run.plan_only && run.mode() == PlanMode::RefreshOnly;
    let finds_drift = runs.iter().filter(|run| has_read_all(run) && (!run.plan_only || is_check(run)));
    let drift_check = finds_drift.max_by_key(|run| ended(run));
    let is_later = |run: &&Run| drift_check.is_none_or(|it| ended(run) > ended(it));
    let later_drift_check = runs.iter().filter(is_check).filter(|run| run.phase().is_final()).find(is_later).cloned();
    let mut since_success = runs.iter().filter(has_begun).take_while(|run| !is_whole(run));
    let mut attempts = runs.iter().take_while(|run| !has_begun(run)).filter(|run| !run.plan_only);
    let mut status = DeploymentStatus {
        later_drift_check,
        unmended_apply: since_success.find(|run| run.phase().is_final() && run.phase() != Phase::Succeeded).cloned(),
        failed_attempt: attempts
            .find(|run| run.mode() != PlanMode::RefreshOnly && run.phase() == Phase::Failed)
            .cloned(),
        last_apply: runs.iter().find(has_begun).cloned(),
        last_success: runs.iter().filter(has_begun).find(|run| is_whole(run)).cloned(),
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
    // A refresh brings nothing new if the deployment has had the configuration already.
    if spec_of(run)?.mode() == PlanMode::RefreshOnly && is_proven(store, run, &run.deployment.name).await? {
        return Ok(Vec::new());
    }
    let mut unproven = Vec::new();
    for name in details_of(run)?.after {
        if !is_proven(store, run, &name).await? {
            unproven.push(name);
        }
    }
    Ok(unproven)
}

async fn is_proven(store: &Store, run: &RunRecord, deployment: &str) -> Result<bool, Error> {
    let part_of = |run: &RunRecord| {
        spec_of(run).map(|spec| Targeting { replace: Vec::new(), ..spec.targeting.unwrap_or_default() })
    };
    let digests_of = |run: &RunRecord| details_of(run).map(|it| (it.configuration_digest, it.providers_digest));
    let (wanted, digests) = (part_of(run)?, digests_of(run)?);
    for other in
        &kept_runs(store, &DeploymentKey { stack: run.deployment.stack.clone(), name: deployment.to_owned() }).await?
    {
        let (status, part) = (latest_status(other)?, part_of(other)?);
        let has_applied = status.phase() == Phase::Succeeded && !status.plan_only && status.mode() == PlanMode::Normal;
        if has_applied && digests_of(other)? == digests && (part == wanted || !part.leaves_something_out()) {
            // One that changed nothing met no hazard, so it only passes on what has been proven before it.
            if status.has_changes || status.round > 1 || Box::pin(unpromoted(store, other)).await?.is_empty() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
