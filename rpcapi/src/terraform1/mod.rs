//! The services of `terraform rpcapi`.
//!
//! Invariant: a bad request gets a status, and the server keeps running.
//! Invariant: the server exits only after its operations have stopped and their events have been sent.

mod delivery;
mod dependencies;
mod handles;
mod inputs;
mod migration;
mod outline;
mod packages;
mod plugin_cache;
mod setup;
mod stacks;

use std::fmt::Display;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use prost::Message;
use prost_types::FileDescriptorSet;
use stackwire_hcl::limits::MAX_BYTES;
use stackwire_proto::terraform1::dependencies::dependencies_server::DependenciesServer;
use stackwire_proto::terraform1::packages::packages_server::PackagesServer;
use stackwire_proto::terraform1::setup::handshake;
use stackwire_proto::terraform1::setup::setup_server::SetupServer;
use stackwire_proto::terraform1::stacks::stacks_server::StacksServer;
use stackwire_transport::server::{Application, ServeError};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;
use tonic::{Request, Response, Status};

use self::handles::Handles;
use crate::operation::{Audience, Options};

/// How a go-plugin host starts this server. The protocol's version is the 1 of `terraform1`.
pub const APPLICATION: Application = Application {
    cookie: ("TERRAFORM_RPCAPI_COOKIE", "fba0991c9bcd453982f0d88e2da95940"),
    protocol_version: 1,
    descriptors,
};

/// How long idle clients get to hang up once nothing is left to send them.
const DISCONNECT_TIMEOUT: Duration = Duration::from_millis(500);

type Reply<T> = Result<Response<T>, Status>;

/// What the services share.
struct Server {
    /// Set by the handshake.
    client: OnceLock<handshake::Request>,
    handles: Handles,
    shutdown: CancellationToken,
    /// Stops the operations that are running. `Setup.Stop` replaces it, so that later ones can run.
    stop: Mutex<CancellationToken>,
    /// Operations, and the streams that carry their events.
    running: TaskTracker,
}

impl Server {
    fn options(&self) -> Options {
        let capabilities = self.client.get().and_then(|client| client.capabilities);
        let is_extended = capabilities.is_some_and(|capabilities| capabilities.extended_progress);
        let audience = if is_extended { Audience::ExtendedProgress } else { Audience::Terraform };
        Options { stop: self.stop.lock().clone(), audience, ..Options::default() }
    }
}

/// Serves a go-plugin host until it, or `shutdown`, says to end. Running operations then stop gracefully.
pub async fn serve(shutdown: CancellationToken) -> Result<(), ServeError> {
    // Starts the threads that evaluate, and builds the table of functions, while the client connects.
    tokio::spawn(async { _ = crate::threads::spawn(async { stackwire_hcl::functions::names().count() }).await });
    let server = Arc::new(Server {
        client: OnceLock::new(),
        handles: Handles::default(),
        stop: Mutex::new(shutdown.child_token()),
        shutdown: shutdown.clone(),
        running: TaskTracker::new(),
    });
    let running = server.running.clone();
    running.close();
    let stopped = async {
        shutdown.cancelled().await;
        running.wait().await;
        tokio::time::sleep(DISCONNECT_TIMEOUT).await;
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = stackwire_transport::server::serve(APPLICATION, routes(server), shutdown.clone()) => outcome,
        outcome = stopped => outcome,
    };
    shutdown.cancel();
    running.wait().await;
    outcome
}

fn routes(server: Arc<Server>) -> Routes {
    let setup = SetupServer::from_arc(server.clone());
    let dependencies = DependenciesServer::from_arc(server.clone()).max_decoding_message_size(MAX_BYTES);
    let packages = PackagesServer::from_arc(server.clone());
    let stacks = StacksServer::from_arc(server.clone()).max_decoding_message_size(MAX_BYTES);
    let after_handshake = move |request: Request<()>| match server.client.get() {
        Some(_) => Ok(request),
        None => Err(Status::unavailable("call Setup.Handshake first")),
    };
    let routes = Routes::new(setup)
        .add_service(InterceptedService::new(dependencies, after_handshake.clone()))
        .add_service(InterceptedService::new(packages, after_handshake.clone()))
        .add_service(InterceptedService::new(stacks, after_handshake));
    routes.into_axum_router().layer(tower::util::MapResponseLayer::new(delivery::attach_receipts)).into()
}

fn invalid(problem: impl Display) -> Status {
    Status::invalid_argument(problem.to_string())
}

fn internal(problem: impl Display) -> Status {
    Status::internal(problem.to_string())
}

/// Every message, and the services of `terraform1` alone.
fn descriptors() -> Option<FileDescriptorSet> {
    let mut descriptors = FileDescriptorSet::decode(stackwire_proto::DESCRIPTORS).ok()?;
    for file in descriptors.file.iter_mut().filter(|file| file.package().starts_with("stackwire.")) {
        file.service.clear();
    }
    Some(descriptors)
}
