//! Decides whether a round's plan may be applied, and waits for a person where it must.
//!
//! Invariant: only a person's approval of this very round lets an interrupted create be made again.

use std::future::pending;

use stackwire_lang::diagnostic::{Diagnostic, Diagnostics, Severity};

use super::plan::Planned;
use super::{Execution, Stop};
use crate::proto::v1::run_status::Phase;
use crate::runs::project::Project;
use crate::runs::publish::Outside;

/// How many interrupted creates are named in a status.
const MOST_NAMED: usize = 20;

enum Verdict {
    Approved(&'static str),
    /// With the reasons.
    Ask(Vec<String>),
}

impl Execution {
    /// Gives a sentence that says what approved the plan, once it is this run's turn to apply.
    pub(super) async fn approval(&mut self, project: &Project, plan: &Planned) -> Result<String, Stop> {
        let approval = match self.verdict(project, plan).await? {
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
            self.turn = Some(self.wait_for(rollout.turn()).await?.map_err(Stop::Cancelled)?);
        }
        Ok(approval.to_owned())
    }

    async fn verdict(&self, project: &Project, plan: &Planned) -> Result<Verdict, Stop> {
        let repeated = plan.tally.repeated_creates();
        if !repeated.is_empty() {
            let reasons = repeated.iter().take(MOST_NAMED).map(|address| {
                format!(
                    "An earlier create of {address} was interrupted, so the object may exist. Settle that with \
                     `stackwire state resolve`, or approve creating it again."
                )
            });
            let more = repeated.len().checked_sub(MOST_NAMED).filter(|more| *more > 0);
            return Ok(Verdict::Ask(reasons.chain(more.map(|more| format!("So were {more} more."))).collect()));
        }
        Ok(match () {
            () if !plan.tally.has_changes() => Verdict::Approved("The plan has no changes, so it needs no approval."),
            () if self.applies_saved_plan() => Verdict::Approved("Applying a saved plan."),
            () if self.spec.auto_approve => Verdict::Approved("Approved in advance."),
            () if self.record.borrow().later_rounds_approved => Verdict::Approved("Approved with an earlier round."),
            () => self.verdict_of_rules(project, plan).await?,
        })
    }

    async fn verdict_of_rules(&self, project: &Project, plan: &Planned) -> Result<Verdict, Stop> {
        let (outside, mut diagnostics) =
            (Outside::read(&self.store, &project.deployments, &self.cancel).await?, Diagnostics::new());
        let facts = plan.tally.facts(self.status.round - 1);
        let objections =
            project.deployments.objections(&self.deployment.name, &facts, &outside.surroundings(), &mut diagnostics);
        for diagnostic in diagnostics {
            self.report(project, &Diagnostic { severity: Severity::Warning, ..diagnostic });
        }
        Ok(match objections {
            Some(objections) if objections.is_empty() => {
                Verdict::Approved("Approved by the auto-approve checks of its group.")
            }
            objections => Verdict::Ask(objections.unwrap_or_default()),
        })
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
