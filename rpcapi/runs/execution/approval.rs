//! Decides whether a round's plan may be applied, and waits for a person where it must.
//!
//! Invariant: a hazard passes only if a person approves this very round, or the request accepts its kind.

use std::collections::BTreeSet;
use std::future::pending;

use stackwire_lang::diagnostic::{Diagnostic, Diagnostics, Severity};

use super::plan::Planned;
use super::{Execution, Stop};
use crate::proto::v1::run_status::Phase;
use crate::runs::project::Project;

enum Verdict {
    Approved(&'static str),
    /// With the reasons.
    Ask(Vec<String>),
}

impl Execution {
    /// Gives a sentence that says what approved the plan, once it is this run's turn to apply.
    pub(super) async fn approval(&mut self, project: &Project, plan: &Planned) -> Result<String, Stop> {
        let approval = match self.verdict(project, plan) {
            Verdict::Approved(how) => how,
            Verdict::Ask(reasons) => {
                self.enter(Phase::AwaitingApproval, reasons);
                self.flush().await?;
                let (mut record, round) = (self.record.clone(), self.status.round);
                let approved = async move { record.wait_for(|run| run.approved_round >= round).await.is_ok() };
                if !self.wait_for(approved).await? {
                    return Err(self.cancelled());
                }
                "Approved by an operator."
            }
        };
        if let Some(rollout) = self.belongings.rollout.clone() {
            self.wait_for(rollout.turn()).await?;
        }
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
        } else if self.record.borrow().later_rounds_approved {
            Verdict::Approved("Approved with an earlier round.")
        } else {
            self.verdict_of_rules(project, plan)
        }
    }

    fn verdict_of_rules(&self, project: &Project, plan: &Planned) -> Verdict {
        let (facts, around) = (plan.tally.facts(self.status.round - 1), plan.upstream.surroundings());
        let mut diagnostics = Diagnostics::new();
        let objections = project.deployments.objections(&self.deployment.name, &facts, &around, &mut diagnostics);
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

    /// Waits for something outside the run, and lets another run have its room meanwhile.
    async fn wait_for<T>(&mut self, event: impl Future<Output = T>) -> Result<T, Stop> {
        let service = self.service.clone();
        let (dispatcher, rollout) = (&service.0.dispatcher, self.belongings.rollout.clone());
        self.room = None;
        let with_room = async { (event.await, dispatcher.room.clone().acquire_owned().await.ok()) };
        let rollout_stopped = async {
            match rollout {
                Some(rollout) => rollout.stopped().await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(self.cancelled()),
            () = dispatcher.draining.cancelled() => Err(self.cancelled()),
            reason = rollout_stopped => Err(Stop::Cancelled(reason)),
            (value, room) = with_room => {
                self.room = room;
                Ok(value)
            }
        }
    }
}
