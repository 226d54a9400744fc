//! Decides whether a round's plan may be applied, and waits for a person where it must.
//!
//! Invariant: a hazard passes only if a person approves this very round, or the request accepts its kind.

use std::collections::BTreeSet;

use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics, Severity};
use stackwire_proto::v1::run_status::Phase;

use super::Execution;
use super::plan::Planned;
use crate::Stop;
use crate::project::Project;

enum Verdict {
    Approved(&'static str),
    /// With the reasons.
    Ask(Vec<String>),
}

impl Execution<'_> {
    /// Gives a sentence that says what approved the plan, once it is this run's turn to apply.
    pub(super) async fn approval(&mut self, project: &Project, plan: &Planned) -> Result<String, Stop> {
        let approval = match self.verdict(project, plan) {
            Verdict::Approved(how) => how,
            Verdict::Ask(reasons) => {
                self.enter(Phase::AwaitingApproval, reasons);
                self.host.flush().await?;
                self.host.wait_for_approval(self.status.round).await?;
                "Approved by an operator."
            }
        };
        self.host.wait_for_turn().await?;
        Ok(approval.to_owned())
    }

    fn verdict(&self, project: &Project, plan: &Planned) -> Verdict {
        let kinds = self.status.hazards.iter().filter(|hazard| !self.spec.accept.contains(&hazard.kind));
        let kinds: BTreeSet<_> = kinds.map(|hazard| hazard.kind().flag_value()).collect();
        if !kinds.is_empty() {
            let reason = |kind| {
                format!("The plan has a hazard, so it needs a person's approval of this round, or `--accept {kind}`.")
            };
            return Verdict::Ask(kinds.into_iter().map(reason).collect());
        }
        if !plan.tally.has_changes() {
            Verdict::Approved("The plan has no changes, so it needs no approval.")
        } else if self.applies_saved_plan() {
            Verdict::Approved("Applying a saved plan.")
        } else if self.spec.auto_approve {
            Verdict::Approved("Approved in advance.")
        } else if self.host.are_later_rounds_approved() {
            Verdict::Approved("Approved with an earlier round.")
        } else {
            self.verdict_of_rules(project, plan)
        }
    }

    fn verdict_of_rules(&self, project: &Project, plan: &Planned) -> Verdict {
        let facts = plan.tally.facts(self.status.round - 1);
        let secret = |name: &str| self.host.secret(name);
        let environment = plan.upstream.surroundings(&secret);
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
            objections => Verdict::Ask(objections.unwrap_or_default()),
        }
    }
}
