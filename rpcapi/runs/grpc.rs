//! The calls of `Runs`. Each checks its caller's role here, and nowhere else.

use futures::stream::{self, BoxStream};
use tonic::{Request, Response, Status, Streaming};

use super::workspace::MAX_UPLOAD_BYTES;
use super::{Role, Service};
use crate::proto::v1::runs_server::{Runs, RunsServer};
use crate::proto::v1::*;

const MAX_MESSAGE_BYTES: usize = 64 << 20;

type Answer<T> = Result<Response<T>, Status>;
type Parts<T> = BoxStream<'static, Result<T, Status>>;

impl Service {
    pub(crate) fn into_grpc(self) -> RunsServer<Grpc> {
        RunsServer::new(Grpc(self)).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }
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
    let role = Role::of(&request)?.must_operate()?;
    let source = configuration(request.get_ref()).as_ref().and_then(|configuration| configuration.source.as_ref());
    if role < Role::Owner && matches!(source, Some(configuration::Source::Directory(_))) {
        return Err(Status::permission_denied("a folder on the server cannot be named; upload the files"));
    }
    Ok(request.into_inner())
}

fn streamed<T: Send + 'static>(parts: Vec<T>) -> Answer<Parts<T>> {
    Ok(Response::new(Box::pin(stream::iter(parts.into_iter().map(Ok)))))
}

#[tonic::async_trait]
impl Runs for Grpc {
    type WatchRunStream = Parts<WatchRunResponse>;
    type ReadStateStream = Parts<ReadStateResponse>;
    type ExportStateStream = Parts<ExportStateResponse>;

    async fn get_server(&self, request: Request<GetServerRequest>) -> Answer<Server> {
        let role = if Role::of(&request)? == Role::Viewer { server::Role::Viewer } else { server::Role::Operator };
        let version = env!("CARGO_PKG_VERSION").to_owned();
        let store_id = self.0.store().await?.id().to_owned();
        Ok(Response::new(Server { version, role: role.into(), max_upload_bytes: MAX_UPLOAD_BYTES, store_id }))
    }

    async fn validate(&self, request: Request<ValidateRequest>) -> Answer<ValidateResponse> {
        self.0.validate(with_configuration(request, |request| &request.configuration)?).await.map(Response::new)
    }

    async fn start_runs(&self, request: Request<StartRunsRequest>) -> Answer<StartRunsResponse> {
        let (service, request) = (self.0.clone(), with_configuration(request, |request| &request.configuration)?);
        // On a task of its own, so that a caller who leaves cannot cut it off half way.
        let started = tokio::spawn(async move { service.start_runs(request).await }).await;
        started.map_err(|error| Status::internal(error.to_string()))?.map(Response::new)
    }

    async fn approve_run(&self, request: Request<ApproveRunRequest>) -> Answer<Run> {
        self.0.approve_run(for_operators(request)?).await.map(Response::new)
    }

    async fn cancel_run(&self, request: Request<CancelRunRequest>) -> Answer<Run> {
        self.0.cancel_run(for_operators(request)?).await.map(Response::new)
    }

    async fn get_run(&self, request: Request<GetRunRequest>) -> Answer<Run> {
        self.0.get_run(&for_viewers(request, |_| false)?.run).await.map(Response::new)
    }

    async fn list_runs(&self, request: Request<ListRunsRequest>) -> Answer<ListRunsResponse> {
        self.0.list_runs(for_viewers(request, |_| false)?).await.map(Response::new)
    }

    async fn watch_run(&self, request: Request<WatchRunRequest>) -> Answer<Self::WatchRunStream> {
        let request = for_viewers(request, |request| request.show_sensitive)?;
        let (shared, store) = (&self.0.0, self.0.store().await?.clone());
        Ok(Response::new(Box::pin(shared.tails.watch(store, request, shared.drained.clone()))))
    }

    async fn list_stacks(&self, request: Request<ListStacksRequest>) -> Answer<ListStacksResponse> {
        self.0.list_stacks(for_viewers(request, |_| false)?).await.map(Response::new)
    }

    async fn rebind_stack(&self, request: Request<RebindStackRequest>) -> Answer<RebindStackResponse> {
        self.0.rebind_stack(for_operators(request)?).await.map(Response::new)
    }

    async fn rename_deployment(&self, request: Request<RenameDeploymentRequest>) -> Answer<RenameDeploymentResponse> {
        self.0.rename_deployment(for_operators(request)?).await.map(Response::new)
    }

    async fn delete_deployment(&self, request: Request<DeleteDeploymentRequest>) -> Answer<DeleteDeploymentResponse> {
        self.0.delete_deployment(for_operators(request)?).await.map(Response::new)
    }

    async fn get_outputs(&self, request: Request<GetOutputsRequest>) -> Answer<GetOutputsResponse> {
        self.0.get_outputs(for_viewers(request, |request| request.show_sensitive)?).await.map(Response::new)
    }

    async fn get_published_outputs(
        &self,
        request: Request<GetPublishedOutputsRequest>,
    ) -> Answer<GetPublishedOutputsResponse> {
        self.0.get_published_outputs(for_viewers(request, |request| request.show_sensitive)?).await.map(Response::new)
    }

    async fn read_state(&self, request: Request<ReadStateRequest>) -> Answer<Self::ReadStateStream> {
        streamed(self.0.read_state(for_viewers(request, |request| request.show_sensitive)?).await?)
    }

    async fn list_state_versions(
        &self,
        request: Request<ListStateVersionsRequest>,
    ) -> Answer<ListStateVersionsResponse> {
        self.0.list_state_versions(for_viewers(request, |_| false)?).await.map(Response::new)
    }

    async fn export_state(&self, request: Request<ExportStateRequest>) -> Answer<Self::ExportStateStream> {
        streamed(self.0.export_state(for_operators(request)?).await?)
    }

    async fn import_state(&self, request: Request<Streaming<ImportStateRequest>>) -> Answer<EditStateResponse> {
        self.0.import_state(for_operators(request)?).await.map(Response::new)
    }

    async fn edit_state(&self, request: Request<EditStateRequest>) -> Answer<EditStateResponse> {
        self.0.edit_state(for_operators(request)?).await.map(Response::new)
    }
}
