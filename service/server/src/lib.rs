//! Serves `Runs`, `Access`, health, reflection, metrics and any further routes on one port.
//!
//! This crate is internal to Stackwire: its API may change in any release.
//!
//! Invariant: of the routes made here, only health, the probes, signing in and the issuer's keys answer without a token.

mod access;
mod discovery;
mod grpc;
mod issuers;
mod listener;
mod metrics;
mod omission;
mod plan_json;
mod routes;
mod scrape;
mod sign_in;
mod status;
mod token_files;
mod tokens;
mod workers;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
pub use http::HeaderValue as Origin;
use http::StatusCode;
use stackwire_common::limits::PLAIN_STACK_SIZE;
use stackwire_proto::v1::runs_server::SERVICE_NAME;
use stackwire_runs::{self as runs, LocalOptions, ServerOptions, Service};
pub use stackwire_runs::{Caller, DEFAULT_MAX_RUNS, Route, secure_url};
use stackwire_worker::process::{Launcher, Size, default_limit};
pub use stackwire_workspace::MAX_UPLOAD_BYTES;
use stackwire_workspace::clear_unused_folders;
use tokio::runtime::{Handle, Runtime};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

pub use self::discovery::parse_issuer;
pub use self::grpc::{Answer, Parts, in_process, longest_wait};
use self::grpc::{Grpc, access_server, runs_server};
use self::issuers::Issuers;
pub use self::listener::{Listener, Tls};
use self::metrics::{RunCounter, count_provider_calls};
pub use self::omission::RepliesInMemory;
use self::plan_json::plan_as_json;
pub use self::routes::{parse_origin, routes_without_store};
pub use self::status::{http_status, status_of};
use self::token_files::TokenFiles;
pub use self::tokens::{Session, Tokens};

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";
pub const DEFAULT_DRAIN: Duration = Duration::from_secs(20);
const THREADS_EXIT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot listen on `{address}`: {source}")]
    Listen { address: String, source: io::Error },
    #[error("`{0}` can be reached from other machines, so it needs a TLS certificate and key")]
    NeedsTls(String),
    #[error("cannot use `{}` for TLS: {problem}", path.display())]
    Tls { path: PathBuf, problem: String },
    #[error("cannot use `{}`: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("cannot use the token in `{}`: {problem}", path.display())]
    Token { path: PathBuf, problem: &'static str },
    #[error("cannot start threads: {0}")]
    Threads(io::Error),
    #[error(transparent)]
    Service(#[from] runs::Error),
    #[error("cannot describe the services: {0}")]
    Reflection(#[from] tonic_reflection::server::Error),
}

#[derive(Clone)]
pub struct ServeOptions {
    /// The store and the providers. The tokens are kept in `.stackwire/` of its directory.
    pub local: LocalOptions,
    pub listen: String,
    pub tls: Option<Tls>,
    /// How many runs plan or apply at once on this machine.
    pub local_workers: usize,
    pub run_memory: Size,
    pub routes: runs::Routes,
    pub worker_lease: Duration,
    /// How long runs under way may go on once the server is told to stop, before they are cancelled.
    pub drain: Duration,
    /// What the file functions of an upload may read outside it.
    pub readable: Vec<PathBuf>,
    /// Those of the pages that may call `Runs` over gRPC-Web.
    pub origins: Vec<Origin>,
    /// From [`parse_issuer`]. With it, the server issues identity tokens.
    pub issuer: Option<String>,
}

impl ServeOptions {
    pub fn new(local: LocalOptions) -> Self {
        let listen = DEFAULT_ADDRESS.to_owned();
        Self {
            local,
            listen,
            tls: None,
            local_workers: DEFAULT_MAX_RUNS,
            run_memory: default_limit(),
            routes: runs::Routes::default(),
            worker_lease: Duration::from_secs(30),
            drain: DEFAULT_DRAIN,
            readable: Vec::new(),
            origins: Vec::new(),
            issuer: None,
        }
    }
}

/// Blocks. For a process that executes uploads, whose file functions may read only `readable` outside them.
pub fn prepare_machine(local: LocalOptions, readable: Vec<PathBuf>) -> Result<runs::Options, ServeError> {
    let mut options = runs::Options::local(local)?;
    let real = |path: PathBuf| path.canonicalize().map_err(|source| ServeError::File { path, source });
    options.machine.readable = readable.into_iter().map(real).collect::<Result<_, _>>()?;
    clear_unused_folders(&options.machine.home);
    Ok(options)
}

pub struct Server {
    service: Service,
    tokens: Arc<Tokens>,
    listener: Listener,
    router: Router,
    health: HealthReporter,
    threads: ConnectionThreads,
    drain: Duration,
}

impl Server {
    /// Opens the store and the port. From now on it takes runs from the queue, and connections wait for `run`.
    pub async fn bind(options: ServeOptions) -> Result<Self, ServeError> {
        let listener = Listener::bind(&options.listen, options.tls.as_ref()).await?;
        let read_files = move || {
            let local = prepare_machine(options.local, options.readable)?;
            TokenFiles::load(&local.machine.home).map(|files| (local, files))
        };
        let (local, files) = spawn_blocking(read_files).await.map_err(runs::Error::from)??;
        let observer = Arc::new(RunCounter);
        let launcher =
            Launcher { machine: local.machine.clone(), memory: options.run_memory, observer: count_provider_calls };
        let ServeOptions { routes, worker_lease, issuer, .. } = options;
        let server = Some(ServerOptions { launcher, routes, worker_lease, issuer: issuer.clone(), plan_as_json });
        let service = Service::new(runs::Options { max_runs: options.local_workers, server, observer, ..local });
        service.store_id().await?;
        let issuers = Issuers::default();
        let tokens = Arc::new(Tokens::new(files, service.clone(), issuers.clone()));

        let (health, health_service) = tonic_health::server::health_reporter();
        health.set_service_status(SERVICE_NAME, ServingStatus::Serving).await;
        let grpc = || Grpc(service.clone());
        let runs = Routes::from(Router::new()).add_service(runs_server(grpc())).add_service(access_server(grpc()));
        let router = (Routes::from(Router::new().fallback(StatusCode::NOT_FOUND)).add_service(health_service))
            .add_service(workers::service(service.clone()))
            .into_axum_router()
            .merge(routes::routes(runs, Arc::new(service.clone()), tokens.clone(), options.origins)?)
            .merge(sign_in::routes(&service, issuers))
            .merge(issuer.map(|issuer| discovery::routes(&service, &issuer)).unwrap_or_default())
            .merge(scrape::routes(service.clone(), tokens.clone()));
        let threads = ConnectionThreads::start().map_err(ServeError::Threads)?;
        Ok(Self { service, tokens, listener, router, health, threads, drain: options.drain })
    }

    pub fn url(&self) -> String {
        self.listener.url()
    }

    pub fn tokens(&self) -> &Arc<Tokens> {
        &self.tokens
    }

    /// For further routes: [`in_process`] answers their calls with all the checks of a caller.
    pub fn service(&self) -> &Service {
        &self.service
    }

    /// Adds routes, which check tokens themselves.
    pub fn with_routes(self, routes: Router) -> Self {
        Self { router: self.router.merge(routes), ..self }
    }

    /// Serves until `stop` resolves. It then takes no more runs, and ends those under way while watchers are still served.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Self { service, listener, router, health, drain, threads, .. } = self;
        let drained = CancellationToken::new();
        let serving = threads.handle.spawn(listener.serve(router, drained.clone().cancelled_owned()));
        stop.await;
        for name in ["", SERVICE_NAME] {
            health.set_service_status(name, ServingStatus::NotServing).await;
        }
        service.drain(drain).await;
        drained.cancel();
        _ = serving.await;
        service.close().await;
        threads.join().await;
    }
}

/// The threads that serve connections. Runs' commits have others, so that they never queue behind many watchers.
struct ConnectionThreads {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl ConnectionThreads {
    fn start() -> io::Result<Self> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.enable_all().thread_name("connections").thread_stack_size(PLAIN_STACK_SIZE).build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    /// Detaching threads as they exit, as a drop does, can crash in glibc when their stacks are this large.
    async fn join(mut self) {
        let runtime = self.runtime.take();
        _ = spawn_blocking(move || runtime.map(|it| it.shutdown_timeout(THREADS_EXIT_TIMEOUT))).await;
    }
}

impl Drop for ConnectionThreads {
    fn drop(&mut self) {
        // A plain drop would block, which a task must not.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
