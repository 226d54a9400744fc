//! The calls of `Runs` and `Access`. Each is passed to the service, acting for its caller.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use stackwire_proto::plan::PlanReader;
use stackwire_proto::refusal::status;
use stackwire_proto::v1::access_server::{Access, AccessServer};
use stackwire_proto::v1::runs_server::{Runs, RunsServer};
use stackwire_proto::v1::*;
use stackwire_rpcapi::state::normal_address;
use stackwire_runs::{Caller, Error, Place, Service};
use stackwire_workspace::MAX_UPLOAD_BYTES;
use tonic::body::Body;
use tonic::codec::CompressionEncoding;
use tonic::service::Routes;
use tonic::{Code, Request, Response, Status, Streaming};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use crate::access::{Admitted, method_of};
use crate::metrics::METRICS;
use crate::omission::read_omitted;
use crate::status_of;

/// `WaitRun` answers this long before the call's own deadline.
const REPLY_MARGIN: Duration = Duration::from_millis(250);
const VALUE_PREFIXES: [&str; 3] = ["output.", "publish_output.", "var."];
const MAX_MESSAGE_BYTES: usize = 64 << 20;

pub type Answer<T> = Result<Response<T>, Status>;
pub type Parts<T> = BoxStream<'static, Result<T, Status>>;

pub(crate) fn runs_server<R: Runs>(runs: R) -> RunsServer<R> {
    RunsServer::new(runs).accept_compressed(CompressionEncoding::Gzip).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

pub(crate) fn access_server(grpc: Grpc) -> AccessServer<Grpc> {
    AccessServer::new(grpc).accept_compressed(CompressionEncoding::Gzip)
}

/// Answers a client in this process, with all the checks of its caller.
pub fn in_process(
    service: Service,
    caller: Arc<Caller>,
) -> BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status> {
    let routes = Routes::new(runs_server(Grpc(service.clone()))).add_service(access_server(Grpc(service))).prepare();
    let admitted = routes.map_request(move |mut request: http::Request<Body>| {
        let admitted = Admitted { caller: caller.clone(), method: method_of(&request) };
        request.extensions_mut().insert(admitted);
        request
    });
    BoxCloneSyncService::new(admitted.map_err(|never| -> Status { match never {} }))
}

pub(crate) struct Grpc(pub(crate) Service);

impl Grpc {
    fn acting<T>(&self, request: Request<T>) -> Result<(Service, T), Status> {
        let Admitted { caller, method } = Admitted::of(&request)?;
        Ok((self.0.acting_for(caller.clone(), method), request.into_inner()))
    }
}

fn check_configuration(service: &Service, configuration: &Option<Configuration>) -> Result<(), Status> {
    let source = configuration.as_ref().and_then(|configuration| configuration.source.as_ref());
    if !service.caller().is_owner() && matches!(source, Some(configuration::Source::Directory(_))) {
        return Err(status(Code::PermissionDenied, "a folder on the server cannot be named; upload the files"));
    }
    Ok(())
}

fn answer<T>(result: Result<T, Error>) -> Answer<T> {
    result.map(Response::new).map_err(status_of)
}

/// How long a `WaitRun` may wait, so that it still answers in time.
pub fn longest_wait(request: &Request<WaitRunRequest>) -> Duration {
    let of_call = request.metadata().get("grpc-timeout").and_then(|header| {
        let text = header.to_str().ok()?;
        let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
        let nanoseconds = [1, 1_000, 1_000_000, 1_000_000_000, 60_000_000_000, 3_600_000_000_000];
        Duration::from_nanos(*nanoseconds.get("numSMH".find(unit)?)?).checked_mul(count.parse().ok()?)
    });
    request.get_ref().longest_wait().min(of_call.unwrap_or(Duration::MAX).saturating_sub(REPLY_MARGIN))
}

fn streamed<T>(parts: Result<impl Stream<Item = Result<T, Error>> + Send + 'static, Error>) -> Answer<Parts<T>> {
    answer(parts.map(|parts| parts.map(|part| part.map_err(status_of)).boxed()))
}

/// Joins the messages of an import into one.
async fn receive_import(mut parts: Streaming<ImportStateRequest>) -> Result<ImportStateRequest, Status> {
    let mut whole = ImportStateRequest::default();
    while let Some(part) = parts.message().await? {
        if !part.continuation.is_empty() {
            let latest = whole.raw.last_mut().and_then(|entry| entry.value.as_mut());
            let latest = latest.ok_or_else(|| status(Code::InvalidArgument, "a continuation follows no entry"))?;
            latest.value.extend_from_slice(&part.continuation);
        }
        if whole.target.is_none() {
            whole.target = part.target;
            whole.request_id = part.request_id;
        }
        whole.configuration = whole.configuration.or(part.configuration);
        whole.raw.extend(part.raw);
        whole.deployment_files.extend(part.deployment_files);
        if part.last {
            return Ok(whole);
        }
    }
    Err(status(Code::InvalidArgument, "the import ended before a message with `last` set"))
}

/// Implements a service. The calls in `passed` are the service's methods of the same names, and so are those in `streamed`.
macro_rules! calls {
    (
        impl $service:ident;
        passed { $($name:ident($request:ty) -> $response:ty;)* }
        streamed { $($stream:ident($stream_request:ty) -> $part:ty;)* }
        $($others:tt)*
    ) => {
        #[tonic::async_trait]
        impl $service for Grpc {
            $(async fn $name(&self, request: Request<$request>) -> Answer<$response> {
                let (service, request) = self.acting(request)?;
                answer(service.$name(request).await)
            })*
            $(async fn $stream(&self, request: Request<$stream_request>) -> Answer<Parts<$part>> {
                let (service, request) = self.acting(request)?;
                streamed(service.$stream(request).await)
            })*
            $($others)*
        }
    };
}

calls! {
    impl Access;
    passed {
        create_token(CreateTokenRequest) -> CreateTokenResponse;
        revoke_token(RevokeTokenRequest) -> RevokeTokenResponse;
        update_settings(UpdateSettingsRequest) -> Settings;
        rotate_signing_key(RotateSigningKeyRequest) -> RotateSigningKeyResponse;
        list_audit(ListAuditRequest) -> ListAuditResponse;
    }
    streamed {}

    async fn list_tokens(&self, request: Request<ListTokensRequest>) -> Answer<ListTokensResponse> {
        answer(self.acting(request)?.0.list_tokens().await)
    }

    async fn get_settings(&self, request: Request<GetSettingsRequest>) -> Answer<Settings> {
        answer(self.acting(request)?.0.get_settings().await)
    }
}

calls! {
    impl Runs;
    passed {
        approve_run(ApproveRunRequest) -> Run;
        reject_run(RejectRunRequest) -> Run;
        cancel_run(CancelRunRequest) -> Run;
        list_runs(ListRunsRequest) -> ListRunsResponse;
        update_retention(UpdateRetentionRequest) -> Retention;
        list_stacks(ListStacksRequest) -> ListStacksResponse;
        rebind_stack(RebindStackRequest) -> RebindStackResponse;
        rename_deployment(RenameDeploymentRequest) -> RenameDeploymentResponse;
        delete_deployment(DeleteDeploymentRequest) -> DeleteDeploymentResponse;
        get_outputs(GetOutputsRequest) -> GetOutputsResponse;
        get_published_outputs(GetPublishedOutputsRequest) -> GetPublishedOutputsResponse;
        list_state_versions(ListStateVersionsRequest) -> ListStateVersionsResponse;
        edit_state(EditStateRequest) -> EditStateResponse;
        create_worker_token(CreateWorkerTokenRequest) -> CreateWorkerTokenResponse;
        revoke_worker_tokens(RevokeWorkerTokensRequest) -> RevokeWorkerTokensResponse;
    }
    streamed {
        watch_runs(WatchRunsRequest) -> WatchRunsResponse;
        read_state(ReadStateRequest) -> ReadStateResponse;
        export_state(ExportStateRequest) -> ExportStateResponse;
    }

    type WatchRunStream = Parts<WatchRunResponse>;
    type WatchRunsStream = Parts<WatchRunsResponse>;
    type ReadOmittedStream = Parts<ReadOmittedResponse>;
    type ReadStateStream = Parts<ReadStateResponse>;
    type ExportStateStream = Parts<ExportStateResponse>;

    async fn get_server(&self, request: Request<GetServerRequest>) -> Answer<Server> {
        let (service, request) = self.acting(request)?;
        let caller = service.caller();
        let operates = caller.may(Permission::Apply, Place::Anywhere);
        Ok(Response::new(Server {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            role: if operates { server::Role::Operator } else { server::Role::Viewer }.into(),
            max_upload_bytes: MAX_UPLOAD_BYTES,
            store_id: service.store_id().await.map_err(status_of)?.to_owned(),
            name: caller.name.clone(),
            grants: caller.grants(),
            allowed: service.allowed(request).await.map_err(status_of)?,
            expire_time: caller.expires.map(Into::into),
        }))
    }

    async fn validate(&self, request: Request<ValidateRequest>) -> Answer<ValidateResponse> {
        let (service, request) = self.acting(request)?;
        check_configuration(&service, &request.configuration)?;
        answer(service.validate(request).await)
    }

    async fn evaluate(&self, request: Request<EvaluateRequest>) -> Answer<EvaluateResponse> {
        let (service, request) = self.acting(request)?;
        check_configuration(&service, &request.configuration)?;
        answer(service.evaluate(request).await)
    }

    async fn start_runs(&self, mut request: Request<StartRunsRequest>) -> Answer<StartRunsResponse> {
        if request.get_ref().traceparent.is_empty() {
            let header = request.metadata().get("traceparent").and_then(|it| it.to_str().ok());
            request.get_mut().traceparent = header.unwrap_or_default().to_owned();
        }
        let (service, request) = self.acting(request)?;
        check_configuration(&service, &request.configuration)?;
        answer(service.start_runs(request).await)
    }

    async fn get_run(&self, request: Request<GetRunRequest>) -> Answer<Run> {
        let (service, request) = self.acting(request)?;
        answer(service.get_run(&request.run).await)
    }

    async fn wait_run(&self, request: Request<WaitRunRequest>) -> Answer<Run> {
        let longest = longest_wait(&request);
        let (service, request) = self.acting(request)?;
        answer(service.wait_run(&request.run, longest).await)
    }

    async fn get_plan(&self, request: Request<GetPlanRequest>) -> Answer<Plan> {
        let (service, mut request) = self.acting(request)?;
        // A misspelt address would read as a plan that changes nothing there.
        let is_of_value = |address: &str| VALUE_PREFIXES.iter().any(|prefix| address.starts_with(prefix));
        for address in
            request.addresses.iter_mut().filter(|address| !is_of_value(address) && !address.contains(".action."))
        {
            *address = normal_address(address).map_err(|error| status_of(error.into()))?;
        }
        let mut reader = PlanReader::new(request.clone())?;
        let run = service.read_plan(&request.run, request.show_sensitive, &mut |page| reader.read(page)).await;
        reader.finish(&run.map_err(status_of)?).map(Response::new)
    }

    async fn read_omitted(&self, request: Request<ReadOmittedRequest>) -> Answer<Self::ReadOmittedStream> {
        read_omitted(&self.0, request).await
    }

    async fn watch_run(&self, request: Request<WatchRunRequest>) -> Answer<Self::WatchRunStream> {
        let (service, request) = self.acting(request)?;
        let batches = service.watch_run(request).await.map_err(status_of)?;
        let watcher = METRICS.watcher();
        let to_status = move |batch: Result<_, _>| {
            let _counted_while_open = &watcher;
            batch.map_err(status_of)
        };
        Ok(Response::new(batches.map(to_status).boxed()))
    }

    async fn import_state(&self, request: Request<Streaming<ImportStateRequest>>) -> Answer<EditStateResponse> {
        let (service, parts) = self.acting(request)?;
        let import = receive_import(parts).await?;
        check_configuration(&service, &import.configuration)?;
        answer(service.import_state(import).await)
    }

    async fn list_workers(&self, request: Request<ListWorkersRequest>) -> Answer<ListWorkersResponse> {
        answer(self.acting(request)?.0.list_workers().await)
    }
}
