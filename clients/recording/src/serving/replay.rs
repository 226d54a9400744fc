//! Serves a recording to an agent as if it were the engine.
//!
//! Each call gets the answer of the next recorded call of its method. Calls that only open or close something succeed
//! even when none was recorded, so the recording of a run can be served too.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use prost_reflect::{DynamicMessage, Value};
use prost_types::Any;
use stackwire_proto::terraform1::setup::{ServerCapabilities, handshake};
use stackwire_proto::terraform1::stacks::applied_change::RawChange;
use stackwire_proto::terraform1::stacks::applied_change::change_description::Description;
use stackwire_proto::terraform1::stacks::{
    AppliedChange, PlannedChange, StackChangeProgress, apply_stack_changes, plan_stack_changes,
};
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{Event, event};
use tonic::service::Routes;
use tonic::{Code, Status};

use super::{Departure, relay};
use crate::format::{CallStatus, RequestFacts};
use crate::pace::Pace;
use crate::session::{APPLY, Call, PLAN, VALIDATE};
use crate::{Recording, json, time_of};

const HANDSHAKE: &str = "terraform1.setup.Setup/Handshake";

pub struct RpcapiReplay(Arc<Mutex<ReplayServer>>);

impl RpcapiReplay {
    /// With `strict`, calls have to be the recorded ones.
    pub fn new(recording: Recording, strict: Option<Departure>) -> Self {
        let mut server = ReplayServer { recording, strict, calls: VecDeque::new(), is_extended: false, handles: 0 };
        server.rewind();
        Self(Arc::new(Mutex::new(server)))
    }

    /// `speed` is as for [`Recording::play`].
    pub fn routes(&self, speed: f64) -> Routes {
        let server = self.0.clone();
        relay::routes(move |method, mut requests| {
            let server = Arc::clone(&server);
            Box::pin(async_stream::try_stream! {
                let mut request = Bytes::new();
                let mut facts = RequestFacts::for_method(&method);
                while let Some(next) = requests.message().await? {
                    facts.iter_mut().for_each(|facts| facts.add(&method, &next));
                    request = next;
                }
                let answer = server.lock().answer(&method, request, facts);
                let call = answer?;
                let pace = Pace::start(speed);
                for (at, reply) in call.replies {
                    pace.until(at.saturating_sub(call.began)).await;
                    yield reply;
                }
                let (_, status) = call.end.ok_or_else(|| Status::data_loss("the recording is cut off here"))?;
                if status.code != 0 {
                    Err(Status::new(Code::from(status.code), status.message))?;
                }
            })
        })
    }

    /// For a strict replay whose agent is done: its first difference, if it has one.
    pub fn verdict(&self) -> Result<(), Status> {
        let server = self.0.lock();
        let missing = server.calls.iter().find(|call| server.is_checked(&call.method)).map(|call| call.method.clone());
        server.strict.as_ref().map_or(Ok(()), |departure| departure.verdict(missing))
    }
}

struct ReplayServer {
    recording: Recording,
    strict: Option<Departure>,
    /// Those that have not been served yet.
    calls: VecDeque<Call>,
    /// The agent has asked for extended progress.
    is_extended: bool,
    handles: i64,
}

impl ReplayServer {
    fn rewind(&mut self) {
        self.calls = match self.recording.run {
            Some(_) => calls_of_run(&self.recording.events).into(),
            None => self.recording.calls.clone().into(),
        };
    }

    /// A run says nothing of an agent's other calls.
    fn is_checked(&self, method: &str) -> bool {
        if self.recording.run.is_some() { [PLAN, APPLY].contains(&method) } else { method.starts_with("terraform1.") }
    }

    fn check(&self, method: &str, facts: Option<RequestFacts>) -> Result<(), Status> {
        let Some(departure) = self.strict.as_ref().filter(|_| self.is_checked(method)) else { return Ok(()) };
        departure.check()?;
        let Some(next) = self.calls.iter().find(|call| self.is_checked(&call.method)) else {
            return Err(departure.note("no further call", method));
        };
        match (&next.request, facts) {
            _ if next.method != method => Err(departure.note(&next.method, method)),
            (Some(recorded), Some(facts)) if self.recording.run.is_some() && recorded.mode == facts.mode => Ok(()),
            (Some(recorded), Some(facts)) if *recorded != facts => {
                Err(departure.note(&format!("{method} with {recorded}"), &format!("one with {facts}")))
            }
            _ => Ok(()),
        }
    }

    fn answer(&mut self, method: &str, request: Bytes, facts: Option<RequestFacts>) -> Result<Call, Status> {
        if method == HANDSHAKE {
            let capabilities = handshake::Request::decode(request).ok().and_then(|request| request.capabilities);
            self.is_extended = capabilities.is_some_and(|capabilities| capabilities.extended_progress);
            if self.strict.is_none() {
                self.rewind();
            }
        }
        self.check(method, facts)?;
        let recorded = self.calls.iter().position(|call| call.method == method).and_then(|at| self.calls.remove(at));
        let mut call = recorded.map_or_else(|| self.made_up(method), Ok)?;
        if !self.is_extended {
            let replies = std::mem::take(&mut call.replies).into_iter();
            call.replies = replies.filter_map(|(at, reply)| Some((at, as_terraform(method, reply)?))).collect();
        }
        Ok(call)
    }

    fn made_up(&mut self, method: &str) -> Result<Call, Status> {
        let descriptor = json::method(method).ok_or_else(|| Status::unimplemented(format!("no method {method}")))?;
        let always_succeeds =
            ["Open", "Create", "Close", "Handshake", "Stop"].iter().any(|v| descriptor.name().starts_with(v));
        // A run validates as part of its plan, so its diagnostics come with that.
        if !always_succeeds && (method != VALIDATE || self.recording.run.is_none()) {
            return Err(Status::failed_precondition(format!("the recording holds no further call of {method}")));
        }
        let mut reply = DynamicMessage::new(descriptor.output());
        for field in descriptor.output().fields().filter(|field| field.name().ends_with("_handle")) {
            self.handles += 1;
            reply
                .try_set_field(&field, Value::I64(self.handles))
                .map_err(|error| Status::internal(error.to_string()))?;
        }
        let capabilities = Some(ServerCapabilities { extended_progress: true });
        let reply = if method == HANDSHAKE {
            handshake::Response { capabilities }.encode_to_vec()
        } else {
            reply.encode_to_vec()
        };
        let mut call = Call::new(method.to_owned(), Default::default());
        call.replies.push((call.began, reply.into()));
        call.end = Some((call.began, CallStatus::default()));
        Ok(call)
    }
}

/// What is left of a reply for an agent that has not asked for extended progress, if anything.
fn as_terraform(method: &str, reply: Bytes) -> Option<Bytes> {
    use apply_stack_changes::event::Event as Applying;
    use plan_stack_changes::event::Event as Planning;

    let progress = |mut progress: StackChangeProgress| {
        progress.event = Some(progress.event?.without_extensions()?);
        Some(progress)
    };
    let encoded = match method {
        HANDSHAKE => handshake::Response { capabilities: Some(ServerCapabilities::default()) }.encode_to_vec(),
        PLAN => {
            let event = match plan_stack_changes::Event::decode(reply).ok()?.event? {
                Planning::Progress(it) => Planning::Progress(progress(it)?),
                Planning::Diagnostic(it) => Planning::Diagnostic(it.without_extensions()),
                Planning::PlannedChange(PlannedChange { raw, descriptions }) => {
                    let descriptions = descriptions.into_iter().map(|it| it.without_extensions()).collect();
                    Planning::PlannedChange(PlannedChange { raw, descriptions })
                }
            };
            plan_stack_changes::Event { event: Some(event) }.encode_to_vec()
        }
        APPLY => {
            let event = match apply_stack_changes::Event::decode(reply).ok()?.event? {
                Applying::Progress(it) => Applying::Progress(progress(it)?),
                Applying::Diagnostic(it) => Applying::Diagnostic(it.without_extensions()),
                change @ Applying::AppliedChange(_) => change,
            };
            apply_stack_changes::Event { event: Some(event) }.encode_to_vec()
        }
        _ => return Some(reply),
    };
    Some(encoded.into())
}

/// The plans and applies by which an agent would have seen this run.
fn calls_of_run(events: &[Event]) -> Vec<Call> {
    let mut calls: Vec<Call> = Vec::new();
    let mut last_phase = Phase::Unspecified;
    for event in events {
        let at = time_of(event).duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let open = calls.last_mut().filter(|call| call.end.is_none());
        match (&event.event, open) {
            (Some(event::Event::Status(status)), open) if status.phase() != last_phase => {
                last_phase = status.phase();
                if let Some(call) = open {
                    call.end = Some((at, CallStatus::default()));
                }
                match last_phase {
                    Phase::Planning => {
                        let facts = RequestFacts { mode: status.mode().as_str_name().to_owned(), ..Default::default() };
                        calls.push(Call { request: Some(facts), ..Call::new(PLAN.to_owned(), at) });
                    }
                    Phase::Applying => calls.push(Call::new(APPLY.to_owned(), at)),
                    _ => {}
                }
            }
            (Some(event), Some(call)) => {
                call.replies.extend(reply(&call.method, event.clone()).map(|reply| (at, reply)))
            }
            _ => {}
        }
    }
    calls
}

fn reply(method: &str, event: event::Event) -> Option<Bytes> {
    use apply_stack_changes::event::Event as Applying;
    use plan_stack_changes::event::Event as Planning;

    let planning = |event| Some(plan_stack_changes::Event { event: Some(event) }.encode_to_vec().into());
    let applying = |event| Some(apply_stack_changes::Event { event: Some(event) }.encode_to_vec().into());
    match (method, event) {
        (PLAN, event::Event::Progress(progress)) => planning(Planning::Progress(progress)),
        (APPLY, event::Event::Progress(progress)) => applying(Applying::Progress(progress)),
        (PLAN, event::Event::Diagnostic(found)) => planning(Planning::Diagnostic(found.diagnostic?)),
        (APPLY, event::Event::Diagnostic(found)) => applying(Applying::Diagnostic(found.diagnostic?)),
        (PLAN, event::Event::PlannedChange(change)) => {
            planning(Planning::PlannedChange(PlannedChange { raw: Vec::new(), descriptions: vec![change] }))
        }
        (APPLY, event::Event::AppliedChange(change)) => {
            // An entry of raw state has the key of its description.
            let is_gone = matches!(change.description, Some(Description::Deleted(_) | Description::Moved(_)));
            let raw =
                vec![RawChange { key: change.key.clone(), value: if is_gone { None } else { Some(Any::default()) } }];
            applying(Applying::AppliedChange(AppliedChange { raw, descriptions: vec![change] }))
        }
        _ => None,
    }
}
