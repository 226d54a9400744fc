//! Serves the recording of a run as `stackwire.v1.Runs`.

use std::any::type_name;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use axum::Router;
use bytes::BytesMut;
use futures::StreamExt;
use parking_lot::Mutex;
use prost::Message;
use stackwire_proto::data::{Data, Kind};
use stackwire_proto::plan::{PlanReader, describe};
use stackwire_proto::refusal::{Refusal, status};
use stackwire_proto::terraform1::stacks::PlanMode;
use stackwire_proto::terraform1::stacks::applied_change::change_description::Description;
use stackwire_proto::v1::runs_server::Runs;
use stackwire_proto::v1::*;
use stackwire_proto::{BATCH_BYTES, EncodedEvents, EventFilter};
use stackwire_server::{
    Answer, MAX_UPLOAD_BYTES, Parts, RepliesInMemory, ServeError, Tokens, longest_wait, routes_without_store,
};
use tokio::sync::watch;
use tonic::{Code, Request, Response, Status, Streaming};

use super::Departure;
use super::played_run::{PlayedRun, play};
use super::strict::not_recorded;
use crate::{Recording, redact};

#[derive(Clone)]
pub struct RunsReplay(Arc<Shared>);

struct Shared {
    played: watch::Sender<PlayedRun>,
    /// The recorded events, until the run is started.
    unplayed: Mutex<Option<Vec<Event>>>,
    speed: f64,
    strict: Option<Departure>,
    /// The first stream that comes to this event is cut off before it.
    drop_at: Mutex<Option<u64>>,
    /// Each with its request, by that one's id.
    answers: Mutex<HashMap<String, (Vec<u8>, Run)>>,
    replies: RepliesInMemory,
}

impl RunsReplay {
    /// Nothing for an agent's session. With `strict`, calls have to be the recorded ones.
    pub fn new(recording: &Recording, speed: f64, strict: Option<Departure>, drop_at: Option<u64>) -> Option<Self> {
        let played = PlayedRun::new(recording.run.clone()?, &recording.events, strict.clone());
        Some(Self(Arc::new(Shared {
            played: watch::Sender::new(played),
            unplayed: Mutex::new(Some(recording.events.clone())),
            speed,
            strict,
            drop_at: Mutex::new(drop_at),
            answers: Mutex::default(),
            replies: RepliesInMemory::default(),
        })))
    }

    pub fn routes(&self, tokens: Arc<Tokens>) -> Result<Router, ServeError> {
        routes_without_store(self.clone(), self.0.replies.clone(), tokens)
    }

    /// For a strict replay whose client is done: its first difference, if it has one.
    pub fn verdict(&self) -> Result<(), Status> {
        let is_started = self.0.unplayed.lock().is_none();
        let missing = if is_started { self.0.played.borrow().next_call() } else { Some("StartRuns".to_owned()) };
        self.0.strict.as_ref().map_or(Ok(()), |departure| departure.verdict(missing))
    }

    fn run(&self) -> Run {
        self.0.played.borrow().run.clone()
    }

    /// Gives the run as it stands at its first event, unless it has been started before.
    fn start(&self) -> Option<Run> {
        let mut unplayed = self.0.unplayed.lock();
        let mut events = unplayed.take()?.into_iter();
        self.0.played.send_modify(|played| events.next().into_iter().for_each(|first| played.push(first)));
        let run = self.run();
        tokio::spawn(play(self.0.played.clone(), events.collect(), self.0.speed));
        Some(run)
    }

    fn check(&self) -> Result<(), Status> {
        self.0.strict.as_ref().map_or(Ok(()), Departure::check)
    }

    /// A client that only watches finds the run started by somebody else.
    fn find(&self, id: &str) -> Result<(), Status> {
        self.check()?;
        if id != self.0.played.borrow().run.id {
            return Err(Refusal::new(ErrorReason::RunNotFound, format!("there is no run `{id}`")).into());
        }
        match &self.0.strict {
            Some(departure) if self.0.unplayed.lock().is_some() => {
                Err(departure.note("StartRuns", "a call about the run"))
            }
            _ => {
                self.start();
                Ok(())
            }
        }
    }

    fn once<R: Message>(
        &self,
        (request_id, request): (&str, &R),
        call: impl FnOnce() -> Result<Run, Status>,
    ) -> Result<Run, Status> {
        self.check()?;
        let mut answers = self.0.answers.lock();
        let request = [type_name::<R>().as_bytes(), &request.encode_to_vec()].concat();
        let run = match answers.get(request_id) {
            Some((earlier, run)) if *earlier == request => run.clone(),
            Some(_) => {
                let message = "the request id has been used for another request";
                return Err(Refusal::new(ErrorReason::RequestIdReused, message).into());
            }
            None => call()?,
        };
        if !request_id.is_empty() {
            answers.insert(request_id.to_owned(), (request, run.clone()));
        }
        Ok(run)
    }

    fn decide(&self, id: &str, request: (&str, &impl Message), decision: Decision) -> Answer<Run> {
        self.find(id)?;
        let decide = || {
            let mut answer = Ok(Run::default());
            self.0.played.send_modify(|played| answer = played.decide(decision).map(|()| played.run.clone()));
            answer
        };
        self.once(request, decide).map(Response::new)
    }

    fn start_as_asked(&self, request: &StartRunsRequest) -> Result<Run, Status> {
        let run = self.run();
        let facts = |mode: PlanMode, plan_only, require_approval, auto_approve| {
            let flags = [
                (plan_only, ", plan_only"),
                (require_approval, ", require_approval"),
                (auto_approve, ", auto_approve"),
            ];
            let flags: String = flags.iter().filter(|(is_set, _)| *is_set).map(|(_, name)| *name).collect();
            format!("StartRuns in mode {}{flags}", mode.as_str_name())
        };
        let expected = facts(run.mode(), run.plan_only, run.require_approval, run.auto_approve);
        let asked = facts(request.mode(), request.plan_only, request.require_approval, request.auto_approve);
        match &self.0.strict {
            Some(departure) if asked != expected => Err(departure.note(&expected, &asked)),
            Some(departure) => self.start().ok_or_else(|| departure.note("one StartRuns", "another")),
            None => self.start().ok_or_else(|| not_recorded("the recording's one run has been started".to_owned())),
        }
    }

    /// The events from number `next` on that fit in a message, and the number of the one after them.
    fn batch(&self, mut next: u64, show_sensitive: bool) -> (WatchRunResponse, u64) {
        let drop_at = *self.0.drop_at.lock();
        let first = next;
        let mut encoded = BytesMut::new();
        for event in self.0.played.borrow().log.iter().skip(next as usize - 1) {
            let is_full = encoded.len() + event.encoded_len() > BATCH_BYTES;
            if next > first && (is_full || drop_at == Some(next)) {
                break;
            }
            EncodedEvents::append(&shown(event, show_sensitive), &mut encoded);
            next += 1;
        }
        (EncodedEvents(encoded.freeze()).into_response(), next)
    }

    fn outputs(&self, show_sensitive: bool) -> Vec<Output> {
        let mut outputs = BTreeMap::new();
        let played = self.0.played.borrow();
        for event in &played.log {
            let Some(event::Event::AppliedChange(change)) = &event.event else { continue };
            match &change.description {
                Some(Description::OutputValue(output)) => {
                    let data = Data::decode_typed(output.new_value.as_ref(), None);
                    let type_json = match &data {
                        Data::Typed(Kind::Dynamic(ty), _) if show_sensitive || !data.has_sensitive() => ty.clone(),
                        _ => String::new(),
                    };
                    let (value, unknown) = describe(data, show_sensitive);
                    let value = if unknown.is_empty() { Some(value) } else { None };
                    let name = output.name.clone();
                    outputs
                        .insert(&change.key, Output { name, unknown: value.is_none(), value, type_json, stale: false });
                }
                _ => _ = outputs.remove(&change.key),
            }
        }
        outputs.into_values().collect()
    }
}

fn shown(event: &Event, show_sensitive: bool) -> Event {
    let mut event = event.clone();
    event.event.iter_mut().filter(|_| !show_sensitive).for_each(redact);
    event
}

fn cut_off() -> Status {
    status(Code::DataLoss, "the recording is cut off here")
}

/// Implements `Runs`, and refuses the calls in `without`, of which a recording knows nothing.
macro_rules! runs {
    (without { $($name:ident($request:ty) -> $response:ty;)* } $($served:tt)*) => {
        #[tonic::async_trait]
        impl Runs for RunsReplay {
            $($served)*
            $(async fn $name(&self, _: Request<$request>) -> Answer<$response> {
                Err(not_recorded(format!("a recording holds no answer to `{}`", stringify!($name))))
            })*
        }
    };
}

runs! {
    without {
        list_workers(ListWorkersRequest) -> ListWorkersResponse;
        create_worker_token(CreateWorkerTokenRequest) -> CreateWorkerTokenResponse;
        revoke_worker_tokens(RevokeWorkerTokensRequest) -> RevokeWorkerTokensResponse;
        update_retention(UpdateRetentionRequest) -> Retention;
        rebind_stack(RebindStackRequest) -> RebindStackResponse;
        rename_deployment(RenameDeploymentRequest) -> RenameDeploymentResponse;
        delete_deployment(DeleteDeploymentRequest) -> DeleteDeploymentResponse;
        evaluate(EvaluateRequest) -> EvaluateResponse;
        get_published_outputs(GetPublishedOutputsRequest) -> GetPublishedOutputsResponse;
        read_state(ReadStateRequest) -> Self::ReadStateStream;
        list_state_versions(ListStateVersionsRequest) -> ListStateVersionsResponse;
        export_state(ExportStateRequest) -> Self::ExportStateStream;
        import_state(Streaming<ImportStateRequest>) -> EditStateResponse;
        edit_state(EditStateRequest) -> EditStateResponse;
    }

    type WatchRunStream = Parts<WatchRunResponse>;
    type WatchRunsStream = Parts<WatchRunsResponse>;
    type ReadOmittedStream = Parts<ReadOmittedResponse>;
    type ReadStateStream = Parts<ReadStateResponse>;
    type ExportStateStream = Parts<ExportStateResponse>;

    async fn get_server(&self, _: Request<GetServerRequest>) -> Answer<Server> {
        Ok(Response::new(Server {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            role: server::Role::Operator.into(),
            max_upload_bytes: MAX_UPLOAD_BYTES,
            store_id: "replay".to_owned(),
            name: "replay".to_owned(),
            allowed: [Permission::Read, Permission::Plan, Permission::Approve, Permission::Apply].map(i32::from).into(),
            ..Server::default()
        }))
    }

    /// A run validates as part of its plan, so its diagnostics come with that.
    async fn validate(&self, _: Request<ValidateRequest>) -> Answer<ValidateResponse> {
        Ok(Response::new(ValidateResponse::default()))
    }

    async fn start_runs(&self, request: Request<StartRunsRequest>) -> Answer<StartRunsResponse> {
        let request = request.get_ref();
        let run = self.once((&request.request_id, request), || self.start_as_asked(request))?;
        Ok(Response::new(StartRunsResponse { runs: vec![run], ..Default::default() }))
    }

    async fn approve_run(&self, request: Request<ApproveRunRequest>) -> Answer<Run> {
        let request = request.get_ref();
        self.decide(&request.run, (&request.request_id, request), request.into())
    }

    async fn reject_run(&self, request: Request<RejectRunRequest>) -> Answer<Run> {
        let request = request.get_ref();
        if request.round == 0 {
            return Err(status(Code::InvalidArgument, "the request has no round"));
        }
        self.decide(&request.run, (&request.request_id, request), request.into())
    }

    async fn cancel_run(&self, request: Request<CancelRunRequest>) -> Answer<Run> {
        let request = request.get_ref();
        self.decide(&request.run, (&request.request_id, request), request.into())
    }

    async fn get_run(&self, request: Request<GetRunRequest>) -> Answer<Run> {
        self.find(&request.get_ref().run)?;
        Ok(Response::new(self.run()))
    }

    async fn wait_run(&self, request: Request<WaitRunRequest>) -> Answer<Run> {
        self.find(&request.get_ref().run)?;
        let mut played = self.0.played.subscribe();
        let is_due = |run: &Run| run.needs_answer() || run.phase().is_final();
        let due = async { _ = played.wait_for(|played| is_due(&played.run) || played.is_cut_off).await };
        let is_in_time = tokio::time::timeout(longest_wait(&request), due).await.is_ok();
        let run = self.run();
        if is_in_time && !is_due(&run) && self.0.played.borrow().is_cut_off { Err(cut_off()) } else { Ok(Response::new(run)) }
    }

    async fn get_plan(&self, request: Request<GetPlanRequest>) -> Answer<Plan> {
        let request = request.into_inner();
        self.find(&request.run)?;
        let run = self.run();
        let mut reader = PlanReader::new(request.clone())?;
        let mut next = 1;
        while next <= run.last_sequence {
            let batch;
            (batch, next) = self.batch(next, request.show_sensitive);
            reader.read(&batch).map_err(|error| status(Code::DataLoss, error))?;
        }
        reader.finish(&run).map(Response::new)
    }

    async fn list_runs(&self, request: Request<ListRunsRequest>) -> Answer<ListRunsResponse> {
        let runs = Some(self.run()).filter(|run| run.status.is_some() && request.get_ref().admits(run));
        Ok(Response::new(ListRunsResponse { runs: runs.into_iter().collect(), ..Default::default() }))
    }

    async fn watch_run(&self, request: Request<WatchRunRequest>) -> Answer<Self::WatchRunStream> {
        let request = request.into_inner();
        self.find(&request.run)?;
        let replay = self.clone();
        let batches = async_stream::try_stream! {
            let mut filter = EventFilter::new(&request);
            let mut played = replay.0.played.subscribe();
            let mut next = request.from_sequence.max(1);
            loop {
                let has_news = |it: &PlayedRun| it.run.last_sequence >= next || it.run.phase().is_final() || it.is_cut_off;
                let seen = played.wait_for(has_news).await.map(|it| (it.run.last_sequence, it.is_cut_off));
                match seen.unwrap_or_default() {
                    (last, _) if last >= next => {}
                    (_, true) => Err(cut_off())?,
                    (_, false) => break,
                }
                if replay.0.drop_at.lock().take_if(|at| *at == next).is_some() {
                    // Otherwise the error could overtake the events before it.
                    tokio::task::yield_now().await;
                    Err(status(Code::Unavailable, "`--drop-at` has cut the stream"))?;
                }
                let batch;
                (batch, next) = replay.batch(next, request.show_sensitive);
                if let Some(batch) = filter.apply(batch) {
                    yield batch;
                }
            }
        };
        Ok(Response::new(batches.boxed()))
    }

    async fn watch_runs(&self, request: Request<WatchRunsRequest>) -> Answer<Self::WatchRunsStream> {
        let token = &request.get_ref().resume_token;
        let mut played = self.0.played.subscribe();
        let seen = if token.is_empty() { Ok(played.borrow().log.len()) } else { token.parse() };
        let mut seen = seen.map_err(|_| status(Code::InvalidArgument, "the resume token is not one that this replay gave"))?;
        let statuses = async_stream::stream! {
            yield Ok(WatchRunsResponse { resume_token: seen.to_string(), ..Default::default() });
            while let Ok((event, stack)) = played.wait_for(|it| it.log.len() > seen).await.map(|it| (it.log[seen].clone(), it.run.stack.clone())) {
                seen += 1;
                if let Some(status) = event.status().cloned() {
                    let Event { run, time, .. } = event;
                    yield Ok(WatchRunsResponse { resume_token: seen.to_string(), run, stack, status: Some(status), time, omitted: None });
                }
            }
        };
        Ok(Response::new(statuses.boxed()))
    }

    async fn read_omitted(&self, request: Request<ReadOmittedRequest>) -> Answer<Self::ReadOmittedStream> {
        self.0.replies.read(request).await
    }

    async fn list_stacks(&self, _: Request<ListStacksRequest>) -> Answer<ListStacksResponse> {
        let run = self.run();
        let latest_run = Some(run.clone()).filter(|run| run.status.is_some());
        let deployments = vec![Deployment { name: run.deployment, latest_run, ..Default::default() }];
        let stacks = vec![Stack { name: run.stack, deployments, origin: None }];
        Ok(Response::new(ListStacksResponse { stacks, omitted: None }))
    }

    async fn get_outputs(&self, request: Request<GetOutputsRequest>) -> Answer<GetOutputsResponse> {
        self.check()?;
        Ok(Response::new(GetOutputsResponse { outputs: self.outputs(request.get_ref().show_sensitive), omitted: None }))
    }
}
