//! Serves a recording to an agent as if it were the engine.
//!
//! Each call gets the answer of the next recorded call of its method, whatever it asks. Calls that only open or
//! close something succeed even when none was recorded, so the recording of a run can be served too.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use prost_reflect::{DynamicMessage, Value};
use stackwire_proto::terraform1::setup::handshake;
use stackwire_proto::terraform1::stacks::{AppliedChange, PlannedChange, apply_stack_changes, plan_stack_changes};
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{Event, event};
use tonic::service::Routes;
use tonic::{Code, Status};

use super::relay;
use crate::format::CallStatus;
use crate::pace::Pace;
use crate::session::{APPLY, Call, PLAN, VALIDATE};
use crate::{Recording, json, time_of, without_extensions};

const HANDSHAKE: &str = "terraform1.setup.Setup/Handshake";

/// `speed` is as for [`Recording::play`].
pub fn routes(recording: Recording, speed: f64) -> Routes {
    let mut server = ReplayServer { recording, answers: HashMap::new(), handles: 0 };
    server.rewind(false);
    let server = Arc::new(Mutex::new(server));
    relay::routes(move |method, mut requests| {
        let server = Arc::clone(&server);
        Box::pin(async_stream::try_stream! {
            let mut request = Bytes::new();
            while let Some(next) = requests.message().await? {
                request = next;
            }
            let answer = server.lock().answer(&method, request);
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

struct ReplayServer {
    recording: Recording,
    /// The calls that have not been served yet, by method.
    answers: HashMap<String, VecDeque<Call>>,
    handles: i64,
}

impl ReplayServer {
    fn rewind(&mut self, extended_progress: bool) {
        let calls = match self.recording.run {
            Some(_) => calls_of_run(&self.recording.events, extended_progress),
            None => self.recording.calls.clone(),
        };
        self.answers.clear();
        for call in calls {
            self.answers.entry(call.method.clone()).or_default().push_back(call);
        }
    }

    fn answer(&mut self, method: &str, request: Bytes) -> Result<Call, Status> {
        if method == HANDSHAKE {
            let capabilities = handshake::Request::decode(request).ok().and_then(|request| request.capabilities);
            self.rewind(capabilities.is_some_and(|capabilities| capabilities.extended_progress));
        }
        if let Some(call) = self.answers.get_mut(method).and_then(VecDeque::pop_front) {
            return Ok(call);
        }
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
        let mut call = Call::new(method.to_owned(), Default::default());
        call.replies.push((call.began, reply.encode_to_vec().into()));
        call.end = Some((call.began, CallStatus::default()));
        Ok(call)
    }
}

/// The plans and applies by which an agent would have seen this run.
fn calls_of_run(events: &[Event], extended_progress: bool) -> Vec<Call> {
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
                    Phase::Planning => calls.push(Call::new(PLAN.to_owned(), at)),
                    Phase::Applying => calls.push(Call::new(APPLY.to_owned(), at)),
                    _ => {}
                }
            }
            (Some(event), Some(call)) => {
                let event = if extended_progress { Some(event.clone()) } else { without_extensions(event.clone()) };
                call.replies.extend(event.and_then(|event| reply(&call.method, event)).map(|reply| (at, reply)))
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
            applying(Applying::AppliedChange(AppliedChange { raw: Vec::new(), descriptions: vec![change] }))
        }
        _ => None,
    }
}
