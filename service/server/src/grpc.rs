//! The calls of `Runs`. Each checks its caller's role here, and nowhere else.

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use prost::Message;
use stackwire_proto::v1::runs_server::{Runs, RunsServer};
use stackwire_proto::v1::*;
use stackwire_runs::{Error, Service};
use stackwire_workspace::MAX_UPLOAD_BYTES;
use tonic::body::Body;
use tonic::{Request, Response, Status, Streaming};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use crate::metrics::METRICS;
use crate::{Role, status_of};

const MAX_IMPORT_BYTES: usize = 1 << 30;
const MAX_MESSAGE_BYTES: usize = 64 << 20;

type Answer<T> = Result<Response<T>, Status>;
type Parts<T> = BoxStream<'static, Result<T, Status>>;

pub(crate) fn runs_server(service: Service) -> RunsServer<Grpc> {
    RunsServer::new(Grpc(service)).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

/// Answers a client in this process, with all the checks of `role`.
pub fn in_process(
    service: Service,
    role: Role,
) -> BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status> {
    let with_role = runs_server(service).map_request(move |mut request: http::Request<Body>| {
        request.extensions_mut().insert(role);
        request
    });
    BoxCloneSyncService::new(with_role.map_err(|never| -> Status { match never {} }))
}

pub(crate) struct Grpc(Service);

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
        return Err(Status::permission_denied("a folder on the server cannot be named; upload the files"));
    }
    Ok(())
}

fn answer<T>(result: Result<T, Error>) -> Answer<T> {
    result.map(Response::new).map_err(status_of)
}

fn streamed<T: Send + 'static>(parts: Result<Vec<T>, Error>) -> Answer<Parts<T>> {
    answer(parts.map(|parts| stream::iter(parts).map(Ok).boxed()))
}

/// Joins the messages of an import into one.
async fn receive_import(mut parts: Streaming<ImportStateRequest>) -> Result<ImportStateRequest, Status> {
    let mut whole = ImportStateRequest::default();
    let mut bytes = 0;
    while let Some(part) = parts.message().await? {
        bytes += part.encoded_len();
        if bytes > MAX_IMPORT_BYTES {
            return Err(Status::invalid_argument(format!("an import holds at most {} MiB", MAX_IMPORT_BYTES >> 20)));
        }
        whole.target = whole.target.or(part.target);
        whole.configuration = whole.configuration.or(part.configuration);
        whole.raw.extend(part.raw);
        whole.deployment_files.extend(part.deployment_files);
        if part.last {
            return Ok(whole);
        }
    }
    Err(Status::invalid_argument("the import ended before a message with `last` set"))
}

#[tonic::async_trait]
impl Runs for Grpc {
    type WatchRunStream = Parts<WatchRunResponse>;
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

    async fn start_runs(&self, request: Request<StartRunsRequest>) -> Answer<StartRunsResponse> {
        let service = self.0.clone();
        let request = with_configuration(request, |request| &request.configuration)?;
        // On a task of its own, so that a caller who leaves cannot cut it off half way.
        let started = tokio::spawn(async move { service.start_runs(request).await }).await;
        answer(started.unwrap_or_else(|error| Err(error.into())))
    }

    async fn approve_run(&self, request: Request<ApproveRunRequest>) -> Answer<Run> {
        answer(self.0.approve_run(for_operators(request)?).await)
    }

    async fn cancel_run(&self, request: Request<CancelRunRequest>) -> Answer<Run> {
        answer(self.0.cancel_run(for_operators(request)?).await)
    }

    async fn get_run(&self, request: Request<GetRunRequest>) -> Answer<Run> {
        answer(self.0.get_run(&for_viewers(request, |_| false)?.run).await)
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
}
