//! An agent's calls to an rpcapi server, and how they read as the events of a run.

use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use stackwire_proto::terraform1::diagnostic::Severity;
use stackwire_proto::terraform1::stacks::{
    apply_stack_changes, open_stack_configuration, plan_stack_changes, validate_stack_configuration,
};
use stackwire_proto::terraform1::{self};
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{Diagnostic, Event, RunStatus, Totals, event};
use stackwire_view::{Action, RunView};

use super::Ending;
use super::format::{CallStatus, RequestFacts};

pub(super) const PLAN: &str = "terraform1.stacks.Stacks/PlanStackChanges";
pub(super) const APPLY: &str = "terraform1.stacks.Stacks/ApplyStackChanges";
pub(super) const VALIDATE: &str = "terraform1.stacks.Stacks/ValidateStackConfiguration";
const OPEN: &str = "terraform1.stacks.Stacks/OpenStackConfiguration";

/// Times count from the start of the recording.
#[derive(Clone, Debug)]
pub(super) struct Call {
    pub method: String,
    pub began: Duration,
    pub request: Option<RequestFacts>,
    pub replies: Vec<(Duration, Bytes)>,
    /// Nothing if the recording is cut off before it.
    pub end: Option<(Duration, CallStatus)>,
}

impl Call {
    pub fn new(method: String, began: Duration) -> Self {
        Self { method, began, request: None, replies: Vec::new(), end: None }
    }
}

/// Supplies the statuses that `Runs` would have put between the calls.
pub(super) fn events(calls: &[Call], ending: Ending) -> Vec<Event> {
    let mut session = SessionEvents::default();
    for call in calls {
        session.add_call(call);
    }
    if ending == Ending::Complete {
        session.enter(if session.failed { Phase::Failed } else { Phase::Succeeded });
    }
    session.events
}

#[derive(Default)]
struct SessionEvents {
    events: Vec<Event>,
    view: RunView,
    status: RunStatus,
    now: Duration,
    /// Something has gone wrong since the last plan began.
    failed: bool,
}

impl SessionEvents {
    fn add_call(&mut self, call: &Call) {
        self.now = self.now.max(call.began);
        match call.method.as_str() {
            PLAN => {
                self.failed = false;
                self.status =
                    RunStatus { round: self.status.round + 1, applied: self.status.applied, ..Default::default() };
                self.status.plan_only = true;
                self.enter(Phase::Planning);
            }
            APPLY => {
                self.status.round = self.status.round.max(1);
                self.status.plan_only = false;
                self.enter(Phase::Applying);
            }
            _ => {}
        }
        for (at, reply) in &call.replies {
            self.now = self.now.max(*at);
            contents(&call.method, reply.clone()).into_iter().flatten().for_each(|event| self.push(event));
        }
        let Some((at, status)) = &call.end else { return };
        self.now = self.now.max(*at);
        if status.code != 0 {
            let summary = format!("{} ended with {:?}", call.method, tonic::Code::from(status.code));
            let severity = Severity::Error.into();
            let detail = status.message.clone();
            self.push(diagnostic(terraform1::Diagnostic { severity, summary, detail, ..Default::default() }));
        }
        let round = &self.view.round;
        if call.method == PLAN && !self.failed {
            let planned: Totals = round.components.iter().filter_map(|component| component.planned).sum();
            self.status.planned = Some(planned);
            self.status.has_changes = planned != Totals::default()
                || round.output_changes.values().any(|output| output.action != Action::Keep);
            self.enter(Phase::Planned);
        } else if call.method == APPLY {
            let applied = round.components.iter().filter_map(|component| component.applied);
            self.status.applied = Some(applied.chain(self.status.applied).sum());
        }
    }

    fn enter(&mut self, phase: Phase) {
        self.status.set_phase(phase);
        self.push(event::Event::Status(self.status.clone()));
    }

    fn push(&mut self, event: event::Event) {
        if let event::Event::Diagnostic(Diagnostic { diagnostic: Some(diagnostic), .. }) = &event {
            self.failed |= diagnostic.severity() == Severity::Error;
        }
        let time = std::time::UNIX_EPOCH.checked_add(self.now).map(Into::into);
        let (round, stage) = self.events.last().map(|last| (last.round, last.stage)).unwrap_or_default();
        let sequence = self.events.len() as u64 + 1;
        let mut event = Event { sequence, time, event: Some(event), round, stage, run: String::new() };
        event.enter(&self.status);
        self.view.fold(&event);
        self.events.push(event);
    }
}

/// The events in one reply.
fn contents(method: &str, reply: Bytes) -> Option<Vec<event::Event>> {
    use apply_stack_changes::event::Event as Applying;
    use plan_stack_changes::event::Event as Planning;

    let diagnostics = |all: Vec<terraform1::Diagnostic>| all.into_iter().map(diagnostic).collect();
    Some(match method {
        PLAN => match plan_stack_changes::Event::decode(reply).ok()?.event? {
            Planning::PlannedChange(change) => {
                change.descriptions.into_iter().map(event::Event::PlannedChange).collect()
            }
            Planning::Diagnostic(found) => vec![diagnostic(found)],
            Planning::Progress(progress) => vec![event::Event::Progress(progress)],
        },
        APPLY => match apply_stack_changes::Event::decode(reply).ok()?.event? {
            Applying::AppliedChange(change) => {
                change.descriptions.into_iter().map(event::Event::AppliedChange).collect()
            }
            Applying::Diagnostic(found) => vec![diagnostic(found)],
            Applying::Progress(progress) => vec![event::Event::Progress(progress)],
        },
        VALIDATE => diagnostics(validate_stack_configuration::Response::decode(reply).ok()?.diagnostics),
        OPEN => diagnostics(open_stack_configuration::Response::decode(reply).ok()?.diagnostics),
        _ => return None,
    })
}

fn diagnostic(diagnostic: terraform1::Diagnostic) -> event::Event {
    event::Event::Diagnostic(Diagnostic { diagnostic: Some(diagnostic), snippet: None })
}
