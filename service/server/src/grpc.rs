//! The calls of `Runs`. Each checks its caller's role here, and nowhere else.

use std::time::Duration;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use stackwire_proto::plan::PlanReader;
use stackwire_proto::refusal::status;
use stackwire_proto::v1::runs_server::{Runs, RunsServer};
use stackwire_proto::v1::*;
use stackwire_rpcapi::state::normal_address;
use stackwire_runs::{Error, Service};
use stackwire_workspace::MAX_UPLOAD_BYTES;
use tonic::body::Body;
use tonic::codec::CompressionEncoding;
use tonic::{Code, Request, Response, Status, Streaming};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use crate::metrics::METRICS;
use crate::omission::read_omitted;
use crate::{Role, status_of};

/// `WaitRun` answers this long before the call's own deadline.
const REPLY_MARGIN: Duration = Duration::from_millis(250);
const VALUE_PREFIXES: [&str; 3] = ["output.", "publish_output.", "var."];
const MAX_MESSAGE_BYTES: usize = 64 << 20;

pub type Answer<T> = Result<Response<T>, Status>;
pub type Parts<T> = BoxStream<'static, Result<T, Status>>;

pub(crate) fn runs_server<R: Runs>(runs: R) -> RunsServer<R> {
    RunsServer::new(runs).accept_compressed(CompressionEncoding::Gzip).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

/// Answers a client in this process, with all the checks of `role`.
pub fn in_process(
    service: Service,
    role: Role,
) -> BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status> {
    let with_role = runs_server(Grpc(service)).map_request(move |mut request: http::Request<Body>| {
        request.extensions_mut().insert(role);
        request
    });
    BoxCloneSyncService::new(with_role.map_err(|never| -> Status { match never {} }))
}

pub(crate) struct Grpc(pub(crate) Service);

fn for_viewers<T>(request: Request<T>, show_sensitive: fn(&T) -> bool) -> Result<T, Status> {
    Role::of(&request)?.may_read(show_sensitive(request.get_ref()))?;
    Ok(request.into_inner())
}

fn for_operators<T>(request: Request<T>) -> Result<T, Status> {
    Role::of(&request)?.must_operate()?;
    Ok(request.into_inner())
}

fn with_configuration<T>(request: Request<T>, configuration: fn(&T) -> &Option<Configuration>) -> Result<T, Status> {
    check_configuration(Role::of(&request)?.must_operate()?, configuration(request.get_ref()))?;
    Ok(request.into_inner())
}

fn check_configuration(role: Role, configuration: &Option<Configuration>) -> Result<(), Status> {
    let source = configuration.as_ref().and_then(|configuration| configuration.source.as_ref());
    if role < Role::Owner && matches!(source, Some(configuration::Source::Directory(_))) {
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

#[tonic::async_trait]
impl Runs for Grpc {
    type WatchRunStream = Parts<WatchRunResponse>;
    type WatchRunsStream = Parts<WatchRunsResponse>;
    type ReadOmittedStream = Parts<ReadOmittedResponse>;
    type ReadStateStream = Parts<ReadStateResponse>;
    type ExportStateStream = Parts<ExportStateResponse>;

    async fn get_server(&self, request: Request<GetServerRequest>) -> Answer<Server> {
        let role = if Role::of(&request)? == Role::Viewer { server::Role::Viewer } else { server::Role::Operator };
        let version = env!("CARGO_PKG_VERSION").to_owned();
        let store_id = self.0.store_id().await.map_err(status_of)?.to_owned();
        Ok(Response::new(Server { version, role: role.into(), max_upload_bytes: MAX_UPLOAD_BYTES, store_id }))
    }

    async fn validate(&self, request: Request<ValidateRequest>) -> Answer<ValidateResponse> {
        answer(self.0.validate(with_configuration(request, |request| &request.configuration)?).await)
    }

    async fn evaluate(&self, request: Request<EvaluateRequest>) -> Answer<EvaluateResponse> {
        answer(self.0.evaluate(with_configuration(request, |request| &request.configuration)?).await)
    }

    async fn start_runs(&self, mut request: Request<StartRunsRequest>) -> Answer<StartRunsResponse> {
        if request.get_ref().traceparent.is_empty() {
            let header = request.metadata().get("traceparent").and_then(|it| it.to_str().ok());
            request.get_mut().traceparent = header.unwrap_or_default().to_owned();
        }
        answer(self.0.start_runs(with_configuration(request, |request| &request.configuration)?).await)
    }

    async fn approve_run(&self, request: Request<ApproveRunRequest>) -> Answer<Run> {
        answer(self.0.approve_run(for_operators(request)?).await)
    }

    async fn reject_run(&self, request: Request<RejectRunRequest>) -> Answer<Run> {
        answer(self.0.reject_run(for_operators(request)?).await)
    }

    async fn cancel_run(&self, request: Request<CancelRunRequest>) -> Answer<Run> {
        answer(self.0.cancel_run(for_operators(request)?).await)
    }

    async fn get_run(&self, request: Request<GetRunRequest>) -> Answer<Run> {
        answer(self.0.get_run(&for_viewers(request, |_| false)?.run).await)
    }

    async fn wait_run(&self, request: Request<WaitRunRequest>) -> Answer<Run> {
        let longest = longest_wait(&request);
        answer(self.0.wait_run(&for_viewers(request, |_| false)?.run, longest).await)
    }

    async fn get_plan(&self, request: Request<GetPlanRequest>) -> Answer<Plan> {
        let mut request = for_viewers(request, |request| request.show_sensitive)?;
        // A misspelt address would read as a plan that changes nothing there.
        let is_of_value = |address: &str| VALUE_PREFIXES.iter().any(|prefix| address.starts_with(prefix));
        for address in
            request.addresses.iter_mut().filter(|address| !is_of_value(address) && !address.contains(".action."))
        {
            *address = normal_address(address).map_err(|error| status_of(error.into()))?;
        }
        let mut reader = PlanReader::new(request.clone())?;
        let run = self.0.read_plan(&request.run, request.show_sensitive, &mut reader).await.map_err(status_of)?;
        reader.finish(&run).map(Response::new)
    }

    async fn watch_runs(&self, request: Request<WatchRunsRequest>) -> Answer<Self::WatchRunsStream> {
        streamed(self.0.watch_runs(for_viewers(request, |_| false)?).await)
    }

    async fn read_omitted(&self, request: Request<ReadOmittedRequest>) -> Answer<Self::ReadOmittedStream> {
        read_omitted(&self.0, request).await
    }

    async fn list_runs(&self, request: Request<ListRunsRequest>) -> Answer<ListRunsResponse> {
        answer(self.0.list_runs(for_viewers(request, |_| false)?).await)
    }

    async fn watch_run(&self, request: Request<WatchRunRequest>) -> Answer<Self::WatchRunStream> {
        let request = for_viewers(request, |request| request.show_sensitive)?;
        let batches = self.0.watch_run(request).await.map_err(status_of)?;
        let watcher = METRICS.watcher();
        let to_status = move |batch: Result<_, _>| {
            let _counted_while_open = &watcher;
            batch.map_err(status_of)
        };
        Ok(Response::new(batches.map(to_status).boxed()))
    }

    async fn update_retention(&self, request: Request<UpdateRetentionRequest>) -> Answer<Retention> {
        answer(self.0.update_retention(for_operators(request)?).await)
    }

    async fn list_stacks(&self, request: Request<ListStacksRequest>) -> Answer<ListStacksResponse> {
        answer(self.0.list_stacks(for_viewers(request, |_| false)?).await)
    }

    async fn rebind_stack(&self, request: Request<RebindStackRequest>) -> Answer<RebindStackResponse> {
        answer(self.0.rebind_stack(for_operators(request)?).await)
    }

    async fn rename_deployment(&self, request: Request<RenameDeploymentRequest>) -> Answer<RenameDeploymentResponse> {
        answer(self.0.rename_deployment(for_operators(request)?).await)
    }

    async fn delete_deployment(&self, request: Request<DeleteDeploymentRequest>) -> Answer<DeleteDeploymentResponse> {
        answer(self.0.delete_deployment(for_operators(request)?).await)
    }

    async fn get_outputs(&self, request: Request<GetOutputsRequest>) -> Answer<GetOutputsResponse> {
        answer(self.0.get_outputs(for_viewers(request, |request| request.show_sensitive)?).await)
    }

    async fn get_published_outputs(
        &self,
        request: Request<GetPublishedOutputsRequest>,
    ) -> Answer<GetPublishedOutputsResponse> {
        answer(self.0.get_published_outputs(for_viewers(request, |request| request.show_sensitive)?).await)
    }

    async fn read_state(&self, request: Request<ReadStateRequest>) -> Answer<Self::ReadStateStream> {
        streamed(self.0.read_state(for_viewers(request, |request| request.show_sensitive)?).await)
    }

    async fn list_state_versions(
        &self,
        request: Request<ListStateVersionsRequest>,
    ) -> Answer<ListStateVersionsResponse> {
        answer(self.0.list_state_versions(for_viewers(request, |_| false)?).await)
    }

    async fn export_state(&self, request: Request<ExportStateRequest>) -> Answer<Self::ExportStateStream> {
        streamed(self.0.export_state(for_operators(request)?).await)
    }

    async fn import_state(&self, request: Request<Streaming<ImportStateRequest>>) -> Answer<EditStateResponse> {
        let role = Role::of(&request)?.must_operate()?;
        let import = receive_import(request.into_inner()).await?;
        check_configuration(role, &import.configuration)?;
        answer(self.0.import_state(import).await)
    }

    async fn edit_state(&self, request: Request<EditStateRequest>) -> Answer<EditStateResponse> {
        answer(self.0.edit_state(for_operators(request)?).await)
    }

    async fn list_workers(&self, request: Request<ListWorkersRequest>) -> Answer<ListWorkersResponse> {
        for_viewers(request, |_| false)?;
        answer(self.0.list_workers().await)
    }

    async fn create_worker_token(
        &self,
        request: Request<CreateWorkerTokenRequest>,
    ) -> Answer<CreateWorkerTokenResponse> {
        answer(self.0.create_worker_token(for_operators(request)?).await)
    }

    async fn revoke_worker_tokens(
        &self,
        request: Request<RevokeWorkerTokensRequest>,
    ) -> Answer<RevokeWorkerTokensResponse> {
        answer(self.0.revoke_worker_tokens(for_operators(request)?).await)
    }
}
