//! A client of the services `stackwire.v1.Runs` and `Access`.
//!
//! `stackwire::client` exports its options and errors. The rest is internal, and may change in any release.

mod backoff;
mod error;
mod transport;
mod watch;

use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{TryStreamExt, future};
use stackwire_proto::v1::access_client::AccessClient;
use stackwire_proto::v1::*;
use stackwire_proto::{BATCH_BYTES, in_batches};
use tonic::Streaming;

use self::backoff::Backoff;
pub use self::error::{Error, ErrorKind};
use self::transport::Stub;
pub use self::transport::{Transport, transport};
pub use self::watch::Watched;

/// How to reach a `stackwire serve`.
#[derive(Clone)]
#[non_exhaustive]
pub struct RemoteOptions {
    /// `https://HOST:PORT`, or `http://` for a loopback address.
    pub url: String,
    pub token: String,
    /// Certificates in PEM form to trust instead of the system's.
    pub ca_certificate: Option<Vec<u8>>,
}

impl RemoteOptions {
    /// Trusts the system's certificates.
    pub fn new(url: impl Into<String>, token: impl Into<String>) -> Self {
        Self { url: url.into(), token: token.into(), ca_certificate: None }
    }
}

/// A handle on the service, cheap to clone. Its methods are the calls of `runs.proto`, which documents them, and need a Tokio runtime.
#[derive(Clone)]
pub struct Client {
    stub: Stub,
    access: AccessClient<Transport>,
    /// Whether a lost stream can be resumed.
    is_remote: bool,
    address: Arc<str>,
    on_retry: fn(&Error),
}

macro_rules! unary_calls {
    ($service:ident: $($name:ident($request:ty) -> $response:ty;)*) => {$(
        pub async fn $name(&self, request: $request) -> Result<$response, Error> {
            Ok(self.$service.clone().$name(request).await?.into_inner())
        }
    )*};
}

/// With a `request_id`, such a call is repeated until the server answers.
macro_rules! changing_calls {
    ($service:ident: $($name:ident($request:ty) -> $response:ty;)*) => {$(
        pub async fn $name(&self, request: $request) -> Result<$response, Error> {
            let mut backoff = Backoff::new(self.is_remote);
            let mut has_failed = false;
            while !request.request_id.is_empty() {
                match self.$service.clone().$name(request.clone()).await.map_err(Error::from) {
                    Ok(response) => return Ok(response.into_inner()),
                    Err(error) => {
                        backoff.after(error.clone()).await?;
                        if !std::mem::replace(&mut has_failed, true) {
                            (self.on_retry)(&error);
                        }
                    }
                }
            }
            Ok(self.$service.clone().$name(request).await?.into_inner())
        }
    )*};
}

impl Client {
    /// A client of a service in this process. `address` is that of its store.
    pub fn in_process(transport: Transport, address: String) -> Self {
        let (access, stub) = (AccessClient::new(transport.clone()), transport::stub(transport));
        Self { stub, access, is_remote: false, address: address.into(), on_retry: |_| () }
    }

    /// Connects to a server, and checks that it takes the token.
    pub async fn connect(options: RemoteOptions) -> Result<Self, Error> {
        let address = transport::without_credentials(&options.url);
        let client = Self { is_remote: true, ..Self::in_process(transport(&options)?, address) };
        client.get_server().await?;
        Ok(client)
    }

    /// Has it call this when it begins to repeat a call.
    pub fn on_retry(self, on_retry: fn(&Error)) -> Self {
        Self { on_retry, ..self }
    }

    /// The server's URL, or the store's path or URL, without credentials.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Says what the server is, and what this client may do.
    pub async fn get_server(&self) -> Result<Server, Error> {
        self.get_server_for(GetServerRequest::default()).await
    }

    /// The same, with what it may do in one stack or deployment.
    pub async fn get_server_for(&self, request: GetServerRequest) -> Result<Server, Error> {
        Ok(self.stub.clone().get_server(request).await?.into_inner())
    }

    changing_calls! {
        access:
        revoke_token(RevokeTokenRequest) -> RevokeTokenResponse;
        update_settings(UpdateSettingsRequest) -> Settings;
        rotate_signing_key(RotateSigningKeyRequest) -> RotateSigningKeyResponse;
    }

    unary_calls! {
        access:
        create_token(CreateTokenRequest) -> CreateTokenResponse;
        list_tokens(ListTokensRequest) -> ListTokensResponse;
        get_settings(GetSettingsRequest) -> Settings;
        list_audit(ListAuditRequest) -> ListAuditResponse;
    }

    changing_calls! {
        stub:
        start_runs(StartRunsRequest) -> StartRunsResponse;
        approve_run(ApproveRunRequest) -> Run;
        reject_run(RejectRunRequest) -> Run;
        cancel_run(CancelRunRequest) -> Run;
        update_retention(UpdateRetentionRequest) -> Retention;
        rebind_stack(RebindStackRequest) -> RebindStackResponse;
        rename_deployment(RenameDeploymentRequest) -> RenameDeploymentResponse;
        delete_deployment(DeleteDeploymentRequest) -> DeleteDeploymentResponse;
        edit_state(EditStateRequest) -> EditStateResponse;
        revoke_worker_tokens(RevokeWorkerTokensRequest) -> RevokeWorkerTokensResponse;
    }

    unary_calls! {
        stub:
        validate(ValidateRequest) -> ValidateResponse;
        get_run(GetRunRequest) -> Run;
        wait_run(WaitRunRequest) -> Run;
        get_plan(GetPlanRequest) -> Plan;
        list_runs(ListRunsRequest) -> ListRunsResponse;
        list_stacks(ListStacksRequest) -> ListStacksResponse;
        get_outputs(GetOutputsRequest) -> GetOutputsResponse;
        evaluate(EvaluateRequest) -> EvaluateResponse;
        get_published_outputs(GetPublishedOutputsRequest) -> GetPublishedOutputsResponse;
        list_state_versions(ListStateVersionsRequest) -> ListStateVersionsResponse;
        list_workers(ListWorkersRequest) -> ListWorkersResponse;
        create_worker_token(CreateWorkerTokenRequest) -> CreateWorkerTokenResponse;
    }

    /// Streams the new statuses of all runs, and resumes as [`Self::watch`] does.
    pub fn watch_runs(&self, request: WatchRunsRequest) -> BoxStream<'static, Result<WatchRunsResponse, Error>> {
        Box::pin(watch::statuses(self.clone(), request))
    }

    /// Streams a run's events to its last, each once and in order. When the connection is lost it resumes by itself,
    /// and fails only after five minutes without one.
    pub fn watch(&self, request: WatchRunRequest) -> BoxStream<'static, Result<Event, Error>> {
        let event = |watched| future::ok(if let Watched::Event(event) = watched { Some(*event) } else { None });
        Box::pin(self.watch_with_connection(request).try_filter_map(event))
    }

    /// The same, and it says when it loses the connection and has it again.
    pub fn watch_with_connection(&self, request: WatchRunRequest) -> BoxStream<'static, Result<Watched, Error>> {
        Box::pin(watch::resuming(self.clone(), request))
    }

    /// Reads what a deployment's state holds, gathered into one message.
    pub async fn read_state(&self, request: ReadStateRequest) -> Result<ReadStateResponse, Error> {
        let parts = self.stub.clone().read_state(request).await?.into_inner();
        gather(parts, |whole, part| {
            whole.components.extend(part.components);
            whole.objects.extend(part.objects);
            whole.notes.extend(part.notes);
        })
        .await
    }

    /// Reads a deployment's raw state, gathered into one message.
    pub async fn export_state(&self, request: ExportStateRequest) -> Result<ExportStateResponse, Error> {
        let parts = self.stub.clone().export_state(request).await?.into_inner();
        gather(parts, |whole, part| whole.raw.extend(part.raw)).await
    }

    /// Replaces a deployment's state. The deployment files give the published values that the state does not hold.
    pub async fn import_state(&self, mut whole: ImportStateRequest) -> Result<EditStateResponse, Error> {
        let raw = std::mem::take(&mut whole.raw);
        let mut parts = vec![ImportStateRequest { last: false, ..whole }];
        for mut raw in in_batches(raw) {
            // An entry that is larger than a batch is alone in its own.
            let large =
                raw.last_mut().and_then(|entry| entry.value.as_mut()).filter(|any| any.value.len() > BATCH_BYTES);
            let rest = large.map(|any| any.value.split_off(BATCH_BYTES)).unwrap_or_default();
            parts.push(ImportStateRequest { raw, ..Default::default() });
            let continuing =
                |piece: &[u8]| ImportStateRequest { continuation: piece.to_vec().into(), ..Default::default() };
            parts.extend(rest.chunks(BATCH_BYTES).map(continuing));
        }
        parts.push(ImportStateRequest { last: true, ..Default::default() });
        Ok(self.stub.clone().import_state(stream::iter(parts)).await?.into_inner())
    }
}

async fn gather<T: Default>(mut parts: Streaming<T>, add: impl Fn(&mut T, T)) -> Result<T, Error> {
    let mut whole = parts.message().await?.unwrap_or_default();
    while let Some(part) = parts.message().await? {
        add(&mut whole, part);
    }
    Ok(whole)
}
