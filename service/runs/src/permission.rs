//! Decides what the holder of a claim may ask for. The server takes no worker's word for it.
//!
//! Invariant: a worker reads only its own run and deployment, and what its configuration names.
//! Invariant: it writes state only in a round that is approved and has its turn.
//!
//! Only the worker sees the plan, so it alone can say that a round has no changes or hazards, and that rules hold.

use prost::Message;
use stackwire_proto::v1::RunStatus;
use stackwire_proto::v1::run_status::Phase;
use stackwire_rpcapi::state::is_pending_operation;
use stackwire_store::{Commit, RunRecord};
use stackwire_worker::protocol::{GroupTurn, Request};

use crate::catalog::{details_of, latest_status, spec_of};
use crate::details::Grants;
use crate::protection::Guard;
use crate::rollout::turn_of;
use crate::{Error, Service};

fn require(holds: bool, otherwise: &'static str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::BeyondClaim(otherwise)) }
}

fn is_granted(run: &RunRecord, holds: impl FnOnce(&Grants) -> bool) -> Result<bool, Error> {
    Ok(details_of(run)?.grants.as_ref().is_none_or(holds))
}

pub(crate) async fn check(service: &Service, run: &RunRecord, request: &Request) -> Result<(), Error> {
    let own = &run.deployment;
    match request {
        Request::Published(stack) | Request::HiddenInPublished { stack, .. } => {
            let is_upstream = is_granted(run, |grants| grants.upstream_stacks.contains(stack))?;
            let is_own = *stack == own.stack && matches!(request, Request::Published(_));
            require(is_own || is_upstream, "read a stack that its configuration does not name")
        }
        Request::PublishedBy(key, _) => require(key == own, "read what another deployment publishes"),
        Request::Users(stack) => require(*stack == own.stack, "list the users of another stack"),
        Request::Outputs(key) => {
            let is_source = key.stack == own.stack && is_granted(run, |grants| grants.sources.contains(&key.name))?;
            require(key == own || is_source, "read the outputs of another deployment")
        }
        Request::SavedPlan(id) | Request::Events { run: id, .. } => {
            require(*id == run.id || spec_of(run)?.saved_plans.contains(id), "read another run")
        }
        Request::BindOrigin => require(!run.plan_only, "bind a stack in a run that only plans"),
        Request::KeepLateResults(_) => {
            let status = latest_status(run)?;
            require(status.phase() == Phase::Applying || status.applied.is_some(), "report changes without an apply")
        }
        Request::Commit(commit) => check_commit(service, run, commit).await,
        Request::IdentityToken { .. } => require(!latest_status(run)?.phase().is_final(), "get a token after its run"),
        Request::CheckOrigin
        | Request::Upload
        | Request::State
        | Request::ApplyUnderWay
        | Request::GeneratedFiles
        | Request::SensitiveAttributes
        | Request::AddSensitiveAttributes(_)
        | Request::DeploymentsWithObjects
        | Request::Unpromoted
        | Request::LastFullRead
        | Request::HasFailedChange
        | Request::Review(_)
        | Request::MayApply
        | Request::Abandon(_)
        | Request::Control { .. }
        | Request::GroupTurn { .. }
        | Request::IsTurnOf { .. } => Ok(()),
    }
}

async fn check_commit(service: &Service, run: &RunRecord, commit: &Commit) -> Result<(), Error> {
    require(commit.number.is_some(), "commit without a number")?;
    require(commit.log.as_ref().is_none_or(|chunk| chunk.first <= chunk.last), "log events backwards")?;
    let mut status = latest_status(run)?;
    let mut applying = if status.phase() == Phase::Applying { Some(status.clone()) } else { None };
    for encoded in &commit.statuses {
        let next = RunStatus::decode(encoded.clone()).map_err(|_| Error::BeyondClaim("store a damaged status"))?;
        let begins_round = next.round == status.round + 1 && (status.round == 0 || status.phase() == Phase::Applying);
        require(!status.phase().is_final() && (next.round == status.round || begins_round), "skip or repeat a round")?;
        if next.phase() == Phase::Applying {
            require(
                is_without_changes(run, &next) || is_approved(service, run, &next).await?,
                "apply without approval",
            )?;
            require(
                turn_of(service.store().await?, run).await? == GroupTurn::Now,
                "apply before its turn in its group",
            )?;
            applying = Some(next.clone());
        }
        require(
            next.applied.is_none() || status.applied.is_some() || applying.is_some(),
            "count changes without an apply",
        )?;
        status = next;
    }
    require(commit.ends == status.phase().is_final(), "end a run without a final status")?;
    require(commit.park.is_none() || status.phase() != Phase::Applying, "wait in the middle of an apply")?;
    require(commit.takes_ticket.is_none() || !run.plan_only, "wait for a limit in a run that only plans")?;
    if commit.state.is_none() && commit.uses.is_none() && commit.generated_files.is_none() {
        return Ok(());
    }
    let applying = applying.ok_or(Error::BeyondClaim("write state outside an apply"))?;
    if !applying.has_changes {
        let mut changes = commit.state.iter().flat_map(|state| &state.changes);
        let begins_change = changes.any(|(key, value)| value.is_some() && is_pending_operation(key));
        require(!begins_change || is_approved(service, run, &applying).await?, "apply without approval")?;
    }
    Ok(())
}

/// The operation that a run's identity token is for. Only an approval opens a guarded deployment's `apply`, since the worker's
/// word that a round has no changes must not.
pub(crate) async fn operation(service: &Service, run: &RunRecord, applies: bool) -> Result<&'static str, Error> {
    let status = latest_status(run)?;
    if !applies {
        return Ok("plan");
    }
    let is_planned = !matches!(status.phase(), Phase::Planning) && status.planned.is_some();
    let is_approved = is_planned && is_approved(service, run, &status).await?;
    require(is_approved || (is_planned && is_without_changes(run, &status)), "get a token to apply without approval")?;
    let is_open = is_approved || Guard::of(&service.settings().await?, &run.deployment).is_empty();
    Ok(if is_open { "apply" } else { "plan" })
}

pub(crate) async fn is_approved(service: &Service, run: &RunRecord, status: &RunStatus) -> Result<bool, Error> {
    if run.plan_only
        || status.round == 0
        || !Guard::of(&service.settings().await?, &run.deployment).allows(run, status)?
    {
        return Ok(false);
    }
    let spec = spec_of(run)?;
    let is_saved_plan = status.round == 1 && !spec.saved_plans.is_empty();
    let is_in_advance =
        spec.auto_approve || is_saved_plan || run.later_rounds_approved || is_granted(run, |grants| grants.has_rules)?;
    let accepts_hazards = status.hazards.iter().all(|hazard| spec.accept.contains(&hazard.kind));
    Ok(run.approved_round >= status.round || (is_in_advance && accepts_hazards && !spec.require_approval))
}

/// Such a round needs no approval. It stores only what a refresh has found.
fn is_without_changes(run: &RunRecord, status: &RunStatus) -> bool {
    !run.plan_only && status.round > 0 && !status.has_changes
}
