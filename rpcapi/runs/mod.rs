//! The `stackwire.v1.Runs` service: deployments, rounds, approval and state, around the engine and on a store.
//!
//! Invariant: whatever one call needs from another goes through the store, so any process on that store can answer
//! it. Only a run's ephemeral inputs, and the folder that it uses in place, stay with the process that started it.

mod access;
mod binding;
mod catalog;
mod deployments;
mod dispatch;
mod execution;
mod graph;
mod grpc;
mod inputs;
mod locked_providers;
mod log;
mod project;
mod publish;
mod rollout;
mod saved_plan;
mod start;
mod state;
mod workspace;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use prost::Message;
use stackwire_store::{Location, Retention, Store};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tonic::Status;

pub use self::access::Role;
use self::dispatch::Dispatcher;
use self::log::Tails;
pub use self::project::describe_unloaded;
pub(crate) use self::workspace::MAX_UPLOAD_FILES;
pub use self::workspace::create_home_in;
use crate::client::LocalOptions;

pub const DEFAULT_MAX_RUNS: usize = 8;
/// The folder, beside a stack or a server, for what Stackwire keeps there.
pub(crate) const HOME: &str = ".stackwire";
/// The size that messages of a stream keep to, well below the 4 MiB that gRPC clients take by default.
const BATCH_BYTES: usize = 1 << 20;

/// For a call to give up with, so that it does not wait for a store that is not available.
static AT_ONCE: LazyLock<CancellationToken> = LazyLock::new(|| {
    let token = CancellationToken::new();
    token.cancel();
    token
});

pub struct Options {
    /// Holds the folders that uploads are unpacked in.
    pub home: PathBuf,
    pub store: Location,
    pub plugin_dirs: Vec<PathBuf>,
    /// How many runs plan or apply at once.
    pub max_runs: usize,
    /// Whether it also takes queued runs that other processes started.
    pub takes_any_run: bool,
}

impl Options {
    pub fn local(options: LocalOptions) -> Result<Self, Status> {
        let directory = std::path::absolute(&options.directory)?;
        let directory = directory.canonicalize().unwrap_or(directory);
        let home = directory.join(HOME);
        let store = match &options.store {
            Some(text) => Location::parse(text, &directory).map_err(status_of)?,
            None => Location::folder(&home),
        };
        let plugin_dirs = options.plugin_dirs.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
        Ok(Self { home, store, plugin_dirs, max_runs: DEFAULT_MAX_RUNS, takes_any_run: false })
    }
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Service(Arc<Shared>);

struct Shared {
    options: Options,
    store: OnceCell<Store>,
    dispatcher: Dispatcher,
    tails: Tails,
    /// Cancelled once this process has ended its runs.
    drained: CancellationToken,
}

impl Service {
    pub fn new(options: Options) -> Self {
        let dispatcher = Dispatcher::new(options.max_runs);
        let (store, tails, drained) = Default::default();
        Self(Arc::new(Shared { options, store, dispatcher, tails, drained }))
    }

    /// The store, which the first call opens.
    pub(crate) async fn store(&self) -> Result<&Store, Status> {
        let open = || async {
            let options = &self.0.options;
            if options.store == Location::folder(&options.home) {
                workspace::create_home(&options.home)?;
            }
            let store = Store::open(&options.store, Retention::default()).await.map_err(status_of)?;
            self.start_dispatching(store.clone());
            Ok(store)
        };
        self.0.store.get_or_try_init(open).await
    }

    pub(crate) fn store_location(&self) -> &Location {
        &self.0.options.store
    }

    /// Takes no more runs, gives those under way some time to end, and then cancels them and waits.
    pub async fn drain(&self, grace: Duration) {
        self.0.dispatcher.drain(grace).await;
        self.0.drained.cancel();
    }

    pub async fn close(&self) {
        self.drain(Duration::ZERO).await;
        if let Some(store) = self.0.store.get() {
            store.close().await;
        }
    }
}

fn status_of(error: stackwire_store::Error) -> Status {
    use stackwire_store::Error::*;
    let message = error.to_string();
    match error {
        Held(run) => Status::aborted(format!("{message} ({})", catalog::describe_holder(&run))),
        Stale { .. } | Fenced | PublishedMeanwhile => Status::aborted(message),
        DeploymentExists(_) => Status::already_exists(message),
        NoSuchRun(_) | NoSuchVersion(_) | NoSuchDeployment(_) => Status::not_found(message),
        UnknownScheme(_) | InvalidUrl(_) => Status::invalid_argument(message),
        Damaged { .. } => Status::data_loss(message),
        File { .. } | NewerSchema { .. } | HardLink(_) | ReadOnly(_) => Status::failed_precondition(message),
        Full => Status::resource_exhausted(message),
        Unavailable(_) => Status::unavailable(message),
        LogGap { .. } | Database(_) => Status::internal(message),
    }
}

/// Runs work that reads files or takes long, off the threads that serve calls.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Status> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Status::internal(error.to_string()))
}

/// Splits items into the contents of messages of a modest size.
pub(crate) fn in_batches<T: Message>(items: Vec<T>) -> Vec<Vec<T>> {
    let (mut batches, mut bytes) = (Vec::<Vec<T>>::new(), 0);
    for item in items {
        let length = item.encoded_len();
        bytes += length;
        match batches.last_mut() {
            Some(batch) if bytes <= BATCH_BYTES => batch.push(item),
            _ => {
                batches.push(vec![item]);
                bytes = length;
            }
        }
    }
    batches
}
