//! Gets an answer for each run that awaits approval, one question at a time.
//!
//! Invariant: a yes approves only the round that was asked about, and a question that is settled elsewhere is
//! withdrawn.

use stackwire_client::{Client, ErrorKind};
use stackwire_proto::v1::run_status::{Phase, WaitReason};
use stackwire_proto::v1::{ApproveRunRequest, Input, RejectRunRequest, input};

use super::{FollowedRun, Reporter};
use crate::context::caller;
use crate::draw::words;
use crate::failure::Failure;
use crate::terminal::prompt;
use crate::terminal::text::Text;

/// What to do about a plan that needs approval when there is no terminal to ask on.
#[derive(Clone, Copy)]
pub enum NonInteractive {
    Cancel {
        /// How many rounds the command line has approved. If one of those still waits, it needs a person.
        approved_rounds: u32,
    },
    /// Somebody can approve it from elsewhere.
    Wait,
}

pub struct Approver {
    client: Client,
    /// Those that the runs were started with. A server that has restarted needs the ephemeral ones again.
    inputs: Vec<Input>,
    non_interactive: NonInteractive,
    /// For each run, the last round that has been dealt with.
    settled: Vec<u32>,
    /// The run and round of the question on the screen.
    asking: Option<(usize, u32)>,
}

impl Approver {
    pub fn new(client: Client, runs: usize, inputs: Vec<Input>, non_interactive: NonInteractive) -> Self {
        Self { client, inputs, non_interactive, settled: vec![0; runs], asking: None }
    }

    pub fn is_asking(&self) -> bool {
        self.asking.is_some()
    }

    /// Withdraws a question that no longer stands, and deals with runs that have begun to wait.
    pub async fn review(&mut self, reporter: &mut Reporter<'_>) {
        if self.asking.is_some_and(|(index, round)| waiting_round(&reporter.runs[index]) != Some(round)) {
            self.asking = None;
            reporter.terminal.err_first(Text::new().plain("(settled elsewhere)").end());
        }
        for index in 0..reporter.runs.len() {
            let followed = &reporter.runs[index];
            let round = waiting_round(followed).filter(|&round| round > self.settled[index]);
            let (Some(round), None) = (round, self.asking) else { continue };
            let id = &followed.run.id;
            let has_hazards = !followed.view.status.hazards.is_empty();
            let why = followed.view.status.wait_reason();
            if prompt::can_ask() && why != WaitReason::OtherApprovers {
                let totals = words::planned(&followed.view.status.planned.unwrap_or_default());
                let despite = if has_hazards { "Despite the hazards above, apply" } else { "Apply" };
                let question = format!("{despite} this plan to {} ({totals})?", followed.run.deployment);
                reporter.reprint_plan(index);
                prompt::ask(reporter.terminal, &question).await;
                self.asking = Some((index, round));
                continue;
            }
            self.settled[index] = round;
            // No flag can stand in for these, so the run is left for people to answer.
            let is_demanded = matches!(why, WaitReason::OtherApprovers | WaitReason::Protected | WaitReason::Policy);
            if let (NonInteractive::Cancel { approved_rounds }, false) = (self.non_interactive, is_demanded) {
                let hint = match round <= approved_rounds {
                    true => "it cannot be approved in advance, for the reason given above",
                    false if has_hazards => "pass `--auto-approve`, and `--accept` for each kind of hazard",
                    false => "pass `--auto-approve`",
                };
                let refusal = format!("{}the plan needs approval, and there is no terminal to ask on", followed.prefix);
                reporter.terminal.err(&Failure::new(refusal).hint(hint).text());
                self.send(reporter, index, round, false).await;
            } else {
                reporter.terminal.err(
                    Text::new().paragraph(2, &format!("To go ahead: stackwire runs approve {id} --round {round}")),
                );
            }
        }
    }

    pub async fn answer(&mut self, reporter: &mut Reporter<'_>, yes: bool) {
        // A terminal that has gone has not answered, so the next review treats the run as unattended.
        if let Some((index, round)) = self.asking.take()
            && prompt::can_ask()
        {
            self.send(reporter, index, round, yes).await;
        }
    }

    async fn send(&mut self, reporter: &mut Reporter<'_>, index: usize, round: u32, yes: bool) {
        let run = reporter.runs[index].run.id.clone();
        let sent = if yes {
            let awaited = &reporter.runs[index].run.ephemeral_inputs;
            let is_awaited = |input: &&Input| match &input.source {
                Some(input::Source::Variable(variable)) => awaited.contains(&variable.name),
                _ => !awaited.is_empty(),
            };
            let inputs = self.inputs.iter().filter(is_awaited).cloned().collect();
            self.client
                .approve_run(ApproveRunRequest { run, round, inputs, approved_by: caller(), ..Default::default() })
                .await
        } else {
            // Unlike a cancel, this cannot stop an apply that somebody else has just approved.
            let reason = if prompt::can_ask() { "" } else { "it needs approval, and there is no terminal to ask on." }
                .to_owned();
            self.client
                .reject_run(RejectRunRequest { run, round, reason, rejected_by: caller(), ..Default::default() })
                .await
        };
        match sent {
            // Otherwise somebody else was first, which the run's events will show.
            Err(error) if error.kind() != ErrorKind::FailedPrecondition => {
                reporter.fail(&error.into());
                // With a terminal the question comes again; without one, nothing can be done for this run.
                reporter.runs[index].lost = !prompt::can_ask();
            }
            _ => self.settled[index] = round,
        }
    }
}

fn waiting_round(followed: &FollowedRun) -> Option<u32> {
    let status = &followed.view.status;
    if status.phase() == Phase::AwaitingApproval && !followed.lost { Some(status.round) } else { None }
}
