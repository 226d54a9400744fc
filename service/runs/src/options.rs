//! How a process takes part in a store's runs.

use std::path::{self, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use stackwire_execution::Machine;
use stackwire_proto::v1::run_status::Phase;
use stackwire_store::Location;
use stackwire_workspace::HOME;

use crate::Error;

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
    /// How many runs plan or apply at once.
    pub max_runs: usize,
    /// Whether it also takes queued runs that other processes started.
    pub takes_any_run: bool,
    pub observer: Arc<dyn RunObserver>,
}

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
        Ok(Self { machine, store, max_runs: DEFAULT_MAX_RUNS, takes_any_run: false, observer: Arc::new(()) })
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
