//! What the settings demand of a deployment's plans before they are applied.
//!
//! [`Judged`] is a stored format, so its tags never change.
//!
//! Invariant: the settings count as they are when a round is approved and when it begins to apply.

use std::collections::BTreeSet;

use prost::Message;
use stackwire_proto::v1::policy_result::Verdict;
use stackwire_proto::v1::settings::Policy;
use stackwire_proto::v1::{Decision, PolicyResult, RunStatus, Settings, Totals, decision};
use stackwire_store::{DeploymentKey, RunRecord};

use crate::access::{Place, Scope};
use crate::catalog::{decisions_of, details_of};
use crate::{Damage, Error};

/// The name under which a protection refuses a plan.
pub(crate) const PROTECTION: &str = "protection";

/// What policies have said of one round's plan.
#[derive(Message)]
pub(crate) struct Judged {
    #[prost(uint32, tag = "1")]
    pub(crate) round: u32,
    #[prost(message, repeated, tag = "2")]
    pub(crate) results: Vec<PolicyResult>,
    /// The one that gave each result, as it was then.
    #[prost(message, repeated, tag = "3")]
    pub(crate) policies: Vec<Policy>,
}

/// All the protections and policies of one deployment.
#[derive(Clone, Default)]
pub(crate) struct Guard {
    approvers: u32,
    pub(crate) forbids_destroy: bool,
    requires_approval: bool,
    pub(crate) policies: Vec<Policy>,
}

impl Guard {
    pub(crate) fn of(settings: &Settings, key: &DeploymentKey) -> Self {
        let applies = |deployments| Scope::all([deployments]).any(|scope| scope.covers(Place::of(key)));
        let policies = settings.policies.iter().filter(|it| applies(&it.deployments)).cloned().collect();
        let all = settings.protections.iter().filter(|it| applies(&it.deployments));
        all.fold(Self { policies, ..Self::default() }, |guard, it| Self {
            approvers: guard.approvers.max(it.approvers),
            forbids_destroy: guard.forbids_destroy || it.forbid_destroy,
            requires_approval: guard.requires_approval || it.require_approval || it.approvers > 0,
            ..guard
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.forbids_destroy && !self.requires_approval && self.policies.is_empty()
    }

    /// The status with what this says of its plan. Nothing until each policy has seen that.
    pub(crate) fn review(&self, run: &RunRecord, status: &RunStatus) -> Result<Option<RunStatus>, Error> {
        let judged = Judged::decode(run.review.clone()).map_err(Damage::Access)?;
        let result_of = |policy: &Policy| {
            let position =
                judged.policies.iter().position(|it| it.name == policy.name && it.command == policy.command)?;
            judged.results.get(position).filter(|_| judged.round == status.round).cloned()
        };
        let Some(mut policies) = self.policies.iter().map(result_of).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let Totals { remove, forget, .. } = status.planned.unwrap_or_default();
        if self.forbids_destroy && (remove > 0 || forget > 0) {
            let (verb, count) = if remove > 0 { ("destroys", remove) } else { ("forgets", forget) };
            let reasons = vec![format!("No object may be destroyed or forgotten here, and the plan {verb} {count}.")];
            policies.insert(0, PolicyResult { name: PROTECTION.to_owned(), verdict: Verdict::Refuse.into(), reasons });
        }
        let (protected, required_approvers) = (self.requires_approval, self.approvers);
        Ok(Some(RunStatus { policies, protected, required_approvers, ..status.clone() }))
    }

    /// Whether a round has all that this demands.
    pub(crate) fn allows(&self, run: &RunRecord, status: &RunStatus) -> Result<bool, Error> {
        let Some(reviewed) = self.review(run, status)? else { return Ok(false) };
        let needs_person = self.requires_approval || !reviewed.holding_policies().is_empty();
        Ok(reviewed.policies_that(&[Verdict::Refuse]).is_empty()
            && (!needs_person || run.approved_round >= status.round)
            && approvers_of(run, status.round)?.len() >= self.approvers as usize)
    }

    /// An approval with its count of those that are still missing. Nothing if it is a repeat.
    pub(crate) fn count(&self, run: &RunRecord, approval: Decision) -> Result<Option<Decision>, Error> {
        let mut approvers = approvers_of(run, approval.round)?;
        let is_starter = details_of(run)?.starters.contains(&approval.principal);
        let is_new = !is_starter && approvers.insert(approval.principal.clone());
        match self.approvers.saturating_sub(approvers.len() as u32) {
            1.. if is_starter => Err(Error::Denied(format!(
                "`{}` is protected, so whoever has started run {} or saved its plan cannot approve it",
                run.deployment, run.id
            ))),
            1.. if !is_new => Ok(None),
            approvals_missing => Ok(Some(Decision { approvals_missing, ..approval })),
        }
    }
}

/// Those who have approved a round, and have not started the run.
fn approvers_of(run: &RunRecord, round: u32) -> Result<BTreeSet<String>, Error> {
    let starters = details_of(run)?.starters;
    let all = decisions_of(run)?.into_iter().filter(|it| it.kind() == decision::Kind::Approve && it.round == round);
    Ok(all.map(|it| it.principal).filter(|it| !starters.contains(it)).collect())
}
