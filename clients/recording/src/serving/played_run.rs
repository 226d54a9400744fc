//! A recorded run that goes on as a live one would: it waits where that waited, and stops when it is told to.
//!
//! Invariant: until a client departs from the recording, the log is the recorded one, event for event.

use std::collections::VecDeque;
use std::time::SystemTime;

use stackwire_proto::decisions::decide;
use stackwire_proto::v1::decision::Kind;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{Decision, Event, Run, event};
use tokio::sync::watch;
use tonic::Status;

use super::Departure;
use super::strict::not_recorded;
use crate::pace::Pace;
use crate::time_of;

pub(super) struct PlayedRun {
    pub run: Run,
    pub log: Vec<Event>,
    /// The recorded decisions that no client has made yet.
    awaited: VecDeque<Decision>,
    strict: Option<Departure>,
    /// The recording has run out before the run's end.
    pub is_cut_off: bool,
}

fn call_for(decision @ Decision { round, .. }: &Decision) -> String {
    match decision.kind() {
        Kind::Approve if decision.all_rounds => format!("ApproveRun of round {round} with all_rounds"),
        Kind::Approve => format!("ApproveRun of round {round}"),
        Kind::Reject => format!("RejectRun of round {round}"),
        Kind::Cancel | Kind::Unspecified => format!("CancelRun in round {round}"),
    }
}

/// A recording of format 1 may have no decisions. The status that follows a wait then says what was decided.
fn decisions_in(events: &[Event]) -> VecDeque<Decision> {
    let mut decisions = VecDeque::new();
    let mut is_waiting = false;
    let bare = |kind: Kind, round| Decision { kind: kind.into(), round, ..Decision::default() };
    for event in events {
        let decided = match &event.event {
            Some(event::Event::Decision(decision)) => Some(decision.clone()),
            Some(event::Event::Status(status)) => match status.phase() {
                Phase::Applying | Phase::Queued if is_waiting => Some(bare(Kind::Approve, status.round)),
                Phase::Cancelled if is_waiting => Some(bare(Kind::Cancel, status.round)),
                _ => None,
            },
            _ => continue,
        };
        decisions.extend(decided);
        is_waiting = event.status().is_some_and(|status| status.phase() == Phase::AwaitingApproval);
    }
    decisions
}

impl PlayedRun {
    pub fn new(run: Run, recorded: &[Event], strict: Option<Departure>) -> Self {
        Self { run, log: Vec::new(), awaited: decisions_in(recorded), strict, is_cut_off: false }
    }

    pub fn next_call(&self) -> Option<String> {
        self.awaited.front().map(call_for)
    }

    pub fn push(&mut self, event: Event) {
        self.run.last_sequence = event.sequence;
        if let Some(status) = event.status() {
            self.run.status = Some(status.clone());
            self.run.end_time = event.time.filter(|_| status.phase().is_final());
        }
        self.log.push(event);
        let has_all_rounds = self.run.decisions.iter().any(|decision| decision.all_rounds);
        if has_all_rounds && self.strict.is_none() && self.run.needs_answer() {
            _ = self.decide(Decision { kind: Kind::Approve.into(), ..Decision::default() });
        }
    }

    pub fn decide(&mut self, asked: Decision) -> Result<(), Status> {
        let call = call_for(&asked);
        let expected = self.next_call().unwrap_or_else(|| "no further decision".to_owned());
        let decision = match (decide(&self.run, asked), &self.strict) {
            (Ok(Some(decision)), _) => decision,
            (Ok(None), _) => return Ok(()),
            (Err(_), Some(departure)) if self.run.needs_answer() => return Err(departure.note(&expected, &call)),
            (Err(refusal), _) => return Err(refusal.into()),
        };
        let is_recorded = match &self.strict {
            Some(_) => call_for(&decision) == expected,
            None => self.run.needs_answer() && self.awaited.front().is_some_and(|next| next.kind == decision.kind),
        };
        match &self.strict {
            _ if is_recorded => _ = self.awaited.pop_front(),
            Some(departure) => return Err(departure.note(&expected, &call_for(&decision))),
            None if decision.kind() == Kind::Approve => {
                return Err(not_recorded(format!("the recording holds no apply of round {}", decision.round)));
            }
            None => self.end_by(&decision),
        }
        self.run.cancel_requested |= decision.kind() != Kind::Approve;
        self.run.decisions.push(decision);
        Ok(())
    }

    fn end_by(&mut self, decision: &Decision) {
        let status = self.run.status.clone().unwrap_or_default();
        let status = status.ended(decision.end_reason().unwrap_or_default(), vec![decision.sentence()]);
        for content in [event::Event::Decision(decision.clone()), event::Event::Status(status)] {
            let last = self.log.last().cloned().unwrap_or_default();
            self.push(Event { sequence: last.sequence + 1, event: Some(content), ..last });
        }
    }

    /// Whether the next event has to wait for the client.
    fn holds_back(&self, next: &Event) -> bool {
        let is_cancel = matches!(&next.event, Some(event::Event::Decision(it)) if it.kind() == Kind::Cancel);
        self.run.needs_answer() || (self.strict.is_some() && is_cancel && !self.run.cancel_requested)
    }
}

/// Adds the events at their recorded pace, but for the time that the run waited for a decision.
pub(super) async fn play(played: watch::Sender<PlayedRun>, events: Vec<Event>, speed: f64) {
    let mut origin = played.borrow().log.last().map_or(SystemTime::UNIX_EPOCH, time_of);
    let mut pace = Pace::start(speed);
    for event in events {
        if played.borrow().holds_back(&event) {
            _ = played.subscribe().wait_for(|played| !played.holds_back(&event)).await;
            origin = time_of(&event);
            pace = Pace::start(speed);
        }
        pace.until(time_of(&event).duration_since(origin).unwrap_or_default()).await;
        let is_added = played.send_if_modified(|played| {
            let goes_on = !played.run.phase().is_final();
            if goes_on {
                played.push(event);
            }
            goes_on
        });
        if !is_added {
            return;
        }
    }
    played.send_modify(|played| played.is_cut_off = !played.run.phase().is_final());
}
