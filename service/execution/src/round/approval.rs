//! Decides whether a round's plan may be applied, and waits for a person where it must.
//!
//! Invariant: a hazard passes only if a person approves this very round, or the request accepts its kind.
//! Protection and policies are enforced by the server. They are followed here so that the run says why it waits.

use std::collections::BTreeSet;

use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics, Severity};
use stackwire_proto::v1::event::Event;
use stackwire_proto::v1::policy_result::Verdict as PolicyVerdict;
use stackwire_proto::v1::run_status::{EndReason, WaitReason};

use super::Execution;
use super::plan::Planned;
use crate::Stop;
use crate::project::Project;
use crate::review::Tally;

enum Verdict {
    Approved(&'static str),
    Ask(WaitReason, Vec<String>),
}

impl Execution<'_> {
    /// Gives the plan back with a sentence that says what approved it, unless a person did, once it is this run's turn to apply.
    pub(super) async fn approve(
        &mut self,
        project: &Project,
        mut plan: Planned,
        tally: &Tally,
    ) -> Result<(Planned, String), Stop> {
        let has_turn = self.host.has_turn().await?;
        let (approval, question) = match self.verdict(project, &plan, tally) {
            Verdict::Approved(how) if has_turn => return Ok((plan, how.to_owned())),
            Verdict::Approved(how) => (how.to_owned(), None),
            Verdict::Ask(why, reasons) => (String::new(), Some(self.status.waiting(why, reasons))),
        };
        self.seal(project, &mut plan.stored, self.parks).await?;
        if self.parks {
            // The caller logs this status in the commit that parks the run, so that no crash comes between them.
            if let Some(status) = question {
                self.status = status;
            }
            return Err(Stop::Parked(self.to_parked(plan, approval)?));
        }
        let unapproved_round = question.as_ref().map(|status| status.round);
        if let Some(status) = question {
            self.status = status;
            self.log(Event::Status(self.status.clone()));
            self.host.flush().await?;
        }
        self.host.wait_to_apply(unapproved_round).await?;
        self.check_seal(project, &plan.stored).await?;
        Ok((plan, approval))
    }

    pub(super) fn check_policies(&self) -> Result<(), Stop> {
        match &self.status.policies_that(&[PolicyVerdict::Refuse])[..] {
            [] => Ok(()),
            names => Err(Stop::Ended(EndReason::Refused, vec![format!("Refused by `{}`.", names.join("`, `"))])),
        }
    }

    /// An admin may have demanded more while the run has waited.
    pub(super) async fn check_protection(&self) -> Result<(), Stop> {
        if !self.status.has_changes || self.host.may_apply().await? {
            return Ok(());
        }
        let why = "The deployment's protection or policies have changed since this plan was made. Start the run again.";
        Err(Stop::Ended(EndReason::Refused, vec![why.to_owned()]))
    }

    /// Why the server's settings leave a plan with changes to people, with the strictest reason first.
    fn demands(&self) -> Vec<(WaitReason, String)> {
        let protected = "The deployment is protected, so the plan needs";
        let of_protection = match self.status.required_approvers {
            0 => self.status.protected.then(|| (WaitReason::Protected, format!("{protected} a person's approval."))),
            count => {
                let who = if count == 1 { "somebody".to_owned() } else { format!("{count} people") };
                Some((WaitReason::OtherApprovers, format!("{protected} the approval of {who} who did not start it.")))
            }
        };
        let held = |name| (WaitReason::Policy, format!("Policy `{name}` leaves the plan to a person."));
        of_protection.into_iter().chain(self.status.holding_policies().into_iter().map(held)).collect()
    }

    fn verdict(&self, project: &Project, plan: &Planned, tally: &Tally) -> Verdict {
        if let demands @ [(why, _), ..] = &self.demands()[..]
            && tally.has_changes()
        {
            return Verdict::Ask(*why, demands.iter().map(|(_, sentence)| sentence.clone()).collect());
        }
        let kinds = self.status.hazards.iter().filter(|hazard| !self.spec.accept.contains(&hazard.kind));
        let kinds: BTreeSet<_> = kinds.map(|hazard| hazard.kind().flag_value()).collect();
        if !kinds.is_empty() {
            let reason = |kind| {
                format!("The plan has a hazard, so it needs a person's approval of this round, or `--accept {kind}`.")
            };
            return Verdict::Ask(WaitReason::Hazard, kinds.into_iter().map(reason).collect());
        }
        if !tally.has_changes() {
            Verdict::Approved("The plan has no changes, so it needs no approval.")
        } else if self.spec.require_approval {
            Verdict::Ask(WaitReason::ApprovalRequired, vec!["The run requires the approval of each round.".to_owned()])
        } else if self.applies_saved_plan() {
            Verdict::Approved("Applying a saved plan.")
        } else if self.spec.auto_approve {
            Verdict::Approved("Approved in advance.")
        } else if self.host.are_later_rounds_approved() {
            Verdict::Approved("Approved with an earlier round.")
        } else {
            self.verdict_of_rules(project, plan, tally)
        }
    }

    fn verdict_of_rules(&self, project: &Project, plan: &Planned, tally: &Tally) -> Verdict {
        let facts = tally.facts(self.status.round - 1);
        let environment = plan.upstream.surroundings();
        let mut diagnostics = Diagnostics::new();
        let objections =
            project.deployments.failed_check_reasons(&self.deployment.name, &facts, &environment, &mut diagnostics);
        for diagnostic in diagnostics {
            self.report(project, &Diagnostic { severity: Severity::Warning, ..diagnostic });
        }
        match objections {
            Some(objections) if objections.is_empty() => {
                Verdict::Approved("Approved by the auto-approve checks of its group.")
            }
            Some(objections) => Verdict::Ask(WaitReason::RuleObjects, objections),
            None => Verdict::Ask(WaitReason::NotApproved, Vec::new()),
        }
    }
}
