//! Starts providers, and keeps track of those that run.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use stackwire_addrs::ProviderAddr;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_providers::schema::ProviderSchema;
use stackwire_providers::{BuiltinFactory, ProviderFactory};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::seats::Seats;
use super::{Configuration, Process};
use crate::Session;

/// A stop interrupts only the calls that have already arrived, so it is repeated for any that was on its way.
const STOP_AGAIN_AFTER: Duration = Duration::from_secs(2);

pub(crate) struct Pool {
    sources: BTreeMap<ProviderAddr, Source>,
    running: Mutex<Vec<Weak<Process>>>,
    seats: Seats,
    closing: TaskTracker,
    stop: CancellationToken,
}

struct Source {
    factory: Arc<dyn ProviderFactory>,
    /// Serves validation and functions, until a configuration takes it over.
    unconfigured: tokio::sync::Mutex<Option<Arc<Process>>>,
}

impl Pool {
    pub fn new(session: &Session) -> Arc<Self> {
        let mut factories = session.providers.clone();
        let work_dir = session.files.base_dir();
        factories.entry(ProviderAddr::built_in()).or_insert_with(|| Arc::new(BuiltinFactory::new(work_dir)));
        let source = |(addr, factory)| (addr, Source { factory, unconfigured: tokio::sync::Mutex::default() });
        let sources = factories.into_iter().map(source).collect();
        Arc::new(Pool {
            sources,
            running: Mutex::default(),
            seats: Seats::default(),
            closing: TaskTracker::new(),
            stop: session.stop.clone(),
        })
    }

    /// A provider that is not ready has nothing to finish, so a stop kills it.
    async fn unless_stopped<T>(&self, start: impl Future<Output = Result<T, Diagnostic>>) -> Result<T, Diagnostic> {
        tokio::select! {
            biased;
            started = start => started,
            () = self.stop.cancelled() => Err(Diagnostic::error("Stopped", "The run was asked to stop before a provider was ready.")),
        }
    }

    fn source(&self, addr: &ProviderAddr) -> Result<&Source, Diagnostic> {
        self.sources.get(addr).ok_or_else(|| {
            let detail = format!(
                "No version of `{}` has been selected. Name it in the stack's `required_providers`, then run \
                 `stackwire init`.",
                addr.short()
            );
            Diagnostic::error("Provider missing from the lock file", detail)
        })
    }

    /// The locked version; the built-in provider has none.
    pub fn version(&self, addr: &ProviderAddr) -> Result<Option<&str>, Diagnostic> {
        Ok(self.source(addr)?.factory.version())
    }

    pub async fn schema(&self, addr: &ProviderAddr) -> Result<Arc<ProviderSchema>, Diagnostic> {
        self.unless_stopped(self.source(addr)?.factory.schema()).await
    }

    /// A process that is shared, and must not be configured.
    pub async fn unconfigured(&self, addr: &ProviderAddr) -> Result<Arc<Process>, Diagnostic> {
        let source = self.source(addr)?;
        let mut shared = source.unconfigured.lock().await;
        match &*shared {
            Some(process) if !process.provider.has_ended() => Ok(process.clone()),
            _ => Ok(shared.insert(self.start(source).await?).clone()),
        }
    }

    /// A process of the configuration's own, for it to configure.
    pub(super) async fn exclusive(&self, configuration: &Arc<Configuration>) -> Result<Arc<Process>, Diagnostic> {
        let source = self.source(&configuration.provider)?;
        let seat = match configuration.provider.is_built_in() {
            true => None,
            false => Some(self.unless_stopped(async { Ok(self.seats.take().await) }).await?),
        };
        let is_free = |process: &mut Arc<Process>| Arc::strong_count(process) == 1 && !process.provider.has_ended();
        let free = source.unconfigured.lock().await.take_if(is_free);
        let process = match free {
            Some(process) => process,
            None => self.start(source).await?,
        };
        seat.into_iter().for_each(|seat| self.seats.add(configuration, &process, seat));
        Ok(process)
    }

    async fn start(&self, source: &Source) -> Result<Arc<Process>, Diagnostic> {
        let process = Process::new(self.unless_stopped(source.factory.start()).await?, self.closing.clone());
        self.running.lock().push(Arc::downgrade(&process));
        Ok(process)
    }

    fn running(&self) -> Vec<Arc<Process>> {
        self.running.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Asks every process to end its calls soon, until this future is dropped.
    pub async fn keep_stopping(&self) -> Infallible {
        loop {
            let running = self.running();
            let asked = join_all(running.iter().map(|process| process.provider.stop()));
            let _ = tokio::time::timeout(STOP_AGAIN_AFTER, asked).await;
            drop(running);
            tokio::time::sleep(STOP_AGAIN_AFTER).await;
        }
    }

    /// Returns when every process has ended.
    pub async fn close(&self) {
        let running = self.running();
        tokio::join!(
            join_all(running.iter().map(|process| process.provider.close())),
            join_all(self.sources.values().map(|source| source.factory.release())),
        );
        self.closing.close();
        self.closing.wait().await;
    }
}
