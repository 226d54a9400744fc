//! How a process takes part in a store's runs.

use std::path::{self, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::future::BoxFuture;
use stackwire_execution::Machine;
use stackwire_proto::v1::RunStatus;
use stackwire_proto::v1::run_status::Phase;
use stackwire_store::{DEFAULT_POOL, Location};
use stackwire_worker::process::Launcher;
use stackwire_workspace::HOME;

use crate::{Error, Routes, Service};

pub const DEFAULT_MAX_RUNS: usize = 8;

/// How to run stacks in this process.
#[derive(Clone)]
#[non_exhaustive]
pub struct LocalOptions {
    /// The folder that holds `.stackwire/`, and that a relative `store` starts from.
    pub directory: PathBuf,
    /// Where state is kept instead of in `.stackwire/`: a folder, a SQLite file or a URL.
    pub store: Option<String>,
    /// Unpacked provider mirrors.
    pub plugin_dirs: Vec<PathBuf>,
}

impl LocalOptions {
    /// State in the folder's `.stackwire/`, and no mirrors.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self { directory: directory.into(), store: None, plugin_dirs: Vec::new() }
    }
}

pub struct Options {
    pub machine: Machine,
    pub store: Location,
    /// How many runs plan or apply at once on this machine.
    pub max_runs: usize,
    /// Without this, the process executes the runs that it starts, and no others.
    pub server: Option<ServerOptions>,
    pub observer: Arc<dyn RunObserver>,
}

/// A server hands out any queued run, and evaluates nothing itself.
pub struct ServerOptions {
    pub launcher: Launcher,
    pub routes: Routes,
    /// How long a worker on another machine may be silent before it loses its runs.
    pub worker_lease: Duration,
    /// The URL under which it issues identity tokens, if it does.
    pub issuer: Option<String>,
    pub plan_as_json: PlanAsJson,
}

/// What a policy reads: the plan at the end of a run's log, which has this status.
pub type PlanAsJson = fn(Service, String, RunStatus) -> BoxFuture<'static, Result<String, String>>;

impl Options {
    /// For a process that executes only the runs that it starts itself.
    pub fn local(options: LocalOptions) -> Result<Self, Error> {
        let directory = path::absolute(&options.directory).map_err(Error::WorkingDirectory)?;
        let directory = directory.canonicalize().unwrap_or(directory);
        let home = directory.join(HOME);
        let store = match &options.store {
            Some(text) => Location::parse(text, &directory)?,
            None => Location::folder(&home),
        };
        let plugin_dirs = options.plugin_dirs.iter().map(path::absolute).collect::<Result<_, _>>();
        let plugin_dirs = plugin_dirs.map_err(Error::WorkingDirectory)?;
        // Whoever can call a service in this process can read its files anyway.
        let machine = Machine { home, plugin_dirs, readable: vec!["/".into()] };
        Ok(Self { machine, store, max_runs: DEFAULT_MAX_RUNS, server: None, observer: Arc::new(()) })
    }

    pub(crate) fn is_server(&self) -> bool {
        self.server.is_some()
    }

    /// `deployment` may be empty, and so may `stack`.
    pub(crate) fn pool_of(&self, stack: &str, deployment: &str, only_plans: bool) -> &str {
        self.server.as_ref().map_or(DEFAULT_POOL, |server| server.routes.pool_of(stack, deployment, only_plans))
    }

    /// Whether this machine may run the code of a pool's runs.
    pub(crate) fn serves(&self, pool: &str) -> bool {
        pool == DEFAULT_POOL && self.max_runs > 0
    }
}

/// Told what becomes of this process's runs, for metrics.
pub trait RunObserver: Send + Sync {
    fn run_claimed(&self, _created: SystemTime) {}

    /// How long a run took from a claim until it was parked or ended.
    fn run_took(&self, _duration: Duration) {}

    fn run_ended(&self, _phase: Phase) {}

    /// Another process has taken the run from this one.
    fn run_lost(&self) {}
}

impl RunObserver for () {}
