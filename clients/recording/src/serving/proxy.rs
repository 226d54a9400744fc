//! Stands between an agent and an rpcapi server, and records what the server answers.
//!
//! Invariant: messages pass through unchanged, and a failure to record never disturbs the session.
//! Invariant: of a request only its [`RequestFacts`] are recorded, since it holds credentials and ephemeral values.
//! Invariant: the file is complete whenever no call is open, since agents often end a server by killing it.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use futures::StreamExt;
use parking_lot::Mutex;
use prost::Message;
use stackwire_proto::data::{redact, redact_applied, redact_planned};
use stackwire_proto::terraform1::stacks::{
    AppliedChange, apply_stack_changes, inspect_expression_result, migrate_terraform_state, plan_stack_changes,
};
use stackwire_transport::{Channel, RawCodec};
use tokio::sync::oneshot;
use tokio_util::task::task_tracker::{TaskTracker, TaskTrackerToken};
use tonic::service::Routes;
use tonic::{Request, Status, Streaming};

use super::relay;
use crate::format::{CallStatus, Entry, RequestFacts};
use crate::session::{APPLY, PLAN};
use crate::write::{header, line};
use crate::{Secrets, json};

#[derive(Clone)]
pub struct Proxy {
    log: Arc<Mutex<Log>>,
    calls: TaskTracker,
}

impl Proxy {
    pub fn new(mut file: File, secrets: Secrets) -> io::Result<Self> {
        file.write_all(&line(&header(None, secrets))?)?;
        let mut log = Log { file, secrets, start: Instant::now(), calls: 0, open: 0, closing_at: None, error: None };
        log.close_if_idle()?;
        Ok(Self { log: Arc::new(Mutex::new(log)), calls: TaskTracker::new() })
    }

    /// Passes every call on to `server`.
    pub fn routes(&self, server: Channel) -> Routes {
        let proxy = self.clone();
        relay::routes(move |method, requests| {
            let mut call = OpenCall::begin(&proxy, method);
            let server = server.clone();
            Box::pin(async_stream::stream! {
                let status = match forward(server, &call, requests).await {
                    Ok(mut replies) => loop {
                        match replies.message().await {
                            Ok(Some(reply)) => {
                                call.reply(&reply);
                                yield Ok(reply);
                            }
                            Ok(None) => break None,
                            Err(status) => break Some(status),
                        }
                    },
                    Err(status) => Some(status),
                };
                call.status = status.clone().unwrap_or_else(|| Status::ok(""));
                drop(call);
                if let Some(status) = status {
                    yield Err(status);
                }
            })
        })
    }

    /// Waits until no call is open.
    pub async fn drained(&self) {
        self.calls.close();
        self.calls.wait().await;
    }

    /// The first thing that went wrong with the file.
    pub fn finish(self) -> io::Result<()> {
        self.log.lock().error.take().map_or(Ok(()), Err)
    }
}

async fn forward(server: Channel, call: &OpenCall, mut requests: Streaming<Bytes>) -> Result<Streaming<Bytes>, Status> {
    let (method, number, log) = (call.method.clone(), call.number, call.proxy.log.clone());
    let path = format!("/{method}").try_into().map_err(|_| Status::unimplemented("no such method"))?;
    let mut client = tonic::client::Grpc::new(server).max_decoding_message_size(usize::MAX);
    client.ready().await.map_err(|error| Status::unavailable(format!("the recorded server is gone: {error}")))?;
    // An upload that breaks off must not reach the server as one that ended: half a state would be taken as whole.
    let (broke, broken) = oneshot::channel();
    let requests = async_stream::stream! {
        let mut facts = RequestFacts::for_method(&method);
        loop {
            match requests.message().await {
                Ok(Some(request)) => {
                    facts.iter_mut().for_each(|facts| facts.add(&method, &request));
                    yield request;
                }
                Ok(None) if facts.is_none() => return,
                Ok(None) => return log.lock().write(Ok(Entry { call: Some(number), request: facts, ..Entry::default() })),
                Err(status) => break drop(broke.send(status)),
            }
        }
        std::future::pending::<()>().await;
    };
    tokio::select! {
        response = client.streaming(Request::new(requests.boxed()), path, RawCodec) => Ok(response?.into_inner()),
        Ok(status) = broken => Err(status),
    }
}

struct Log {
    file: File,
    secrets: Secrets,
    start: Instant,
    calls: usize,
    open: usize,
    /// Where the closing line starts, while the file ends with one.
    closing_at: Option<u64>,
    error: Option<io::Error>,
}

impl Log {
    /// After an error nothing more is written, so the file reads as cut off there.
    fn write(&mut self, entry: io::Result<Entry>) {
        if self.error.is_none() {
            self.error = entry.and_then(|entry| self.append(entry)).err();
        }
    }

    fn append(&mut self, entry: Entry) -> io::Result<()> {
        if let Some(position) = self.closing_at.take() {
            self.file.set_len(position)?;
            self.file.seek(io::SeekFrom::Start(position))?;
        }
        let at = self.start.elapsed().as_micros() as f64 / 1e6;
        self.file.write_all(&line(&Entry { at: Some(at), ..entry })?)?;
        self.close_if_idle()
    }

    fn close_if_idle(&mut self) -> io::Result<()> {
        if self.open == 0 {
            self.closing_at = Some(self.file.stream_position()?);
            self.file.write_all(&line(&Entry::closing())?)?;
        }
        Ok(())
    }
}

/// Records the end of its call when it is dropped, which is also how a cancelled call ends.
struct OpenCall {
    proxy: Proxy,
    method: String,
    number: usize,
    secrets: Secrets,
    status: Status,
    _open: TaskTrackerToken,
}

impl OpenCall {
    fn begin(proxy: &Proxy, method: String) -> Self {
        let mut log = proxy.log.lock();
        log.calls += 1;
        log.open += 1;
        let number = log.calls;
        log.write(Ok(Entry { call: Some(number), method: Some(method.clone()), ..Entry::default() }));
        Self {
            proxy: proxy.clone(),
            method,
            number,
            secrets: log.secrets,
            status: Status::cancelled("the agent left"),
            _open: proxy.calls.token(),
        }
    }

    fn reply(&self, reply: &Bytes) {
        let Some(method) = json::method(&self.method) else { return };
        let reply = match self.secrets {
            Secrets::Kept => Ok(reply.clone()),
            Secrets::LeftOut => without_secrets(&self.method, reply.clone()).map_err(json::JsonError::from),
        };
        let recorded = reply.and_then(|reply| json::to_recorded(method.output(), &reply));
        let entry = recorded.map(|reply| Entry { call: Some(self.number), reply: Some(reply), ..Entry::default() });
        self.proxy.log.lock().write(entry.map_err(io::Error::from));
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        let status = CallStatus { code: self.status.code().into(), message: self.status.message().to_owned() };
        let mut log = self.proxy.log.lock();
        log.open -= 1;
        log.write(Ok(Entry { call: Some(self.number), status: Some(status), ..Entry::default() }));
    }
}

/// Takes out sensitive values, and empties the raw plan and state. Their keys stay, so that an agent has something to store.
fn without_secrets(method: &str, reply: Bytes) -> Result<Bytes, prost::DecodeError> {
    fn edit<M: Message + Default>(reply: Bytes, change: impl FnOnce(&mut M)) -> Result<Bytes, prost::DecodeError> {
        let mut message = M::decode(reply)?;
        change(&mut message);
        Ok(message.encode_to_vec().into())
    }
    fn applied(change: &mut AppliedChange) {
        change.raw.iter_mut().flat_map(|entry| &mut entry.value).for_each(|any| any.value.clear());
        change.descriptions.iter_mut().for_each(|description| _ = redact_applied(description));
    }

    match method {
        PLAN => edit(reply, |reply: &mut plan_stack_changes::Event| {
            if let Some(plan_stack_changes::event::Event::PlannedChange(change)) = &mut reply.event {
                change.raw.iter_mut().for_each(|any| any.value.clear());
                change.descriptions.iter_mut().for_each(|description| _ = redact_planned(description));
            }
        }),
        APPLY => edit(reply, |reply: &mut apply_stack_changes::Event| {
            if let Some(apply_stack_changes::event::Event::AppliedChange(change)) = &mut reply.event {
                applied(change);
            }
        }),
        "terraform1.stacks.Stacks/MigrateTerraformState" => {
            edit(reply, |reply: &mut migrate_terraform_state::Event| {
                if let Some(migrate_terraform_state::event::Result::AppliedChange(change)) = &mut reply.result {
                    applied(change);
                }
            })
        }
        "terraform1.stacks.Stacks/InspectExpressionResult" => {
            edit(reply, |reply: &mut inspect_expression_result::Response| _ = reply.result.as_mut().map(redact))
        }
        _ => Ok(reply),
    }
}
