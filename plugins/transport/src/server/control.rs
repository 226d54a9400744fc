//! The services that every go-plugin server has: health, reflection, shutdown and standard output.

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};

use futures::stream::{self, BoxStream, StreamExt};
use proto::grpc_controller_server::{GrpcController, GrpcControllerServer};
use proto::grpc_stdio_server::{GrpcStdio, GrpcStdioServer};
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tonic::server::NamedService;
use tonic::service::Routes;
use tonic::{Request, Response, Status};
use tonic_health::ServingStatus;
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};
use tonic_reflection::server::Builder;
use tower::{Service, ServiceExt};

use super::Application;

mod proto {
    tonic::include_proto!("plugin");
}

/// The service name that go-plugin's hosts ask the health of.
const HEALTH_NAME: &str = "plugin";

pub(super) async fn add_services(application: Application, routes: Routes, shutdown: &CancellationToken) -> Routes {
    let health = HealthReporter::new();
    health.set_service_status(HEALTH_NAME, ServingStatus::Serving).await;
    let routes = routes
        .add_service(HealthServer::new(HealthService::from_health_reporter(health)))
        .add_service(GrpcControllerServer::new(Control(shutdown.clone())))
        .add_service(GrpcStdioServer::new(Control(shutdown.clone())));
    let routes = add_lazily(routes, move || reflection(application)?.build_v1().ok());
    add_lazily(routes, move || reflection(application)?.build_v1alpha().ok())
}

fn reflection(application: Application) -> Option<Builder<'static>> {
    Some(
        Builder::configure()
            .register_file_descriptor_set((application.descriptors)()?)
            .register_encoded_file_descriptor_set(include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin")))
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET),
    )
}

/// Builds a service at its first call, so that starting the server does not pay for it.
fn add_lazily<S>(routes: Routes, build: impl FnOnce() -> Option<S> + Send + 'static) -> Routes
where
    S: Service<http::Request<Body>, Response = http::Response<Body>, Error = Infallible, Future: Send>,
    S: NamedService + Clone + Send + Sync + 'static,
{
    let built = Arc::new(LazyLock::new(build));
    let service = tower::service_fn(move |request: axum::extract::Request| {
        let service = Option::clone(&built);
        async move {
            match service {
                Some(service) => service.oneshot(request.map(Body::new)).await,
                None => Ok(Status::internal("the server's own descriptors are damaged").into_http()),
            }
        }
    });
    routes.into_axum_router().route_service(&format!("/{}/{{*method}}", S::NAME), service).into()
}

struct Control(CancellationToken);

#[tonic::async_trait]
impl GrpcController for Control {
    async fn shutdown(&self, _: Request<proto::Empty>) -> Result<Response<proto::Empty>, Status> {
        self.0.cancel();
        Ok(Response::new(proto::Empty {}))
    }
}

#[tonic::async_trait]
impl GrpcStdio for Control {
    type StreamStdioStream = BoxStream<'static, Result<proto::StdioData, Status>>;

    /// Carries nothing: logs go to the real standard error, which the host reads too.
    async fn stream_stdio(&self, _: Request<()>) -> Result<Response<Self::StreamStdioStream>, Status> {
        Ok(Response::new(stream::pending().take_until(self.0.clone().cancelled_owned()).boxed()))
    }
}
