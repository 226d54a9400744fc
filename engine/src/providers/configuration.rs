//! One instance of a `provider` block.

use std::sync::{Arc, Weak};

use stackwire_addrs::ProviderAddr;
use stackwire_hcl::source::Span;
use stackwire_hcl::value::Value;
use stackwire_providers::CompiledBody;
use tokio::sync::Mutex;

use super::deferring::DeferringProvider;
use super::{Call, Process};
use crate::ownership::SettingsFingerprint;
use crate::run::{Failed, Outcome, Run};
use crate::trace;

pub(crate) struct Configuration {
    pub provider: ProviderAddr,
    pub fingerprint: SettingsFingerprint,
    /// Absent if it is not known yet which configuration is meant.
    settings: Option<Settings>,
    /// A failure to start or configure is remembered, so that it is tried and reported once.
    current: Mutex<Option<Outcome<Arc<Process>>>>,
    /// The same process, for the many calls that need not queue behind its start.
    ready: parking_lot::Mutex<Weak<Process>>,
}

pub(crate) struct Settings {
    /// Without marks. The provider decides for itself what to do about unknown values.
    pub value: Value,
    pub body: Arc<CompiledBody>,
    pub span: Span,
}

impl Configuration {
    pub fn new(provider: ProviderAddr, settings: Option<Settings>) -> Arc<Self> {
        let fingerprint =
            settings.as_ref().map(|settings| SettingsFingerprint::of(&settings.value)).unwrap_or_default();
        Arc::new(Configuration {
            provider,
            fingerprint,
            settings,
            current: Mutex::default(),
            ready: Default::default(),
        })
    }

    /// One whose settings could not be evaluated, which has been reported.
    pub fn failed(provider: ProviderAddr) -> Arc<Self> {
        Arc::new(Configuration {
            provider,
            fingerprint: SettingsFingerprint::default(),
            settings: None,
            current: Mutex::new(Some(Err(Failed))),
            ready: Default::default(),
        })
    }

    /// The configured process. One that has crashed is replaced, so that a crash fails only its own calls.
    pub async fn connect(&self, run: &Run) -> Outcome<Call> {
        // The call begins under the lock, so that a released process gets no more calls once it is idle.
        if let Some(process) = self.ready.lock().upgrade().filter(|process| !process.provider.has_ended()) {
            return Ok(process.begin_call());
        }
        let mut current = self.current.lock().await;
        current.take_if(|started| started.as_ref().is_ok_and(|process| process.provider.has_ended()));
        let started = match &*current {
            Some(started) => started,
            None => current.insert(Box::pin(trace::about(None, self.start(run))).await),
        };
        *self.ready.lock() = started.as_ref().map(Arc::downgrade).unwrap_or_default();
        started.clone().map(Process::begin_call)
    }

    /// Sends further calls to a fresh process. `only` restricts this to the case that it is the current one.
    pub async fn release_process(&self, only: Option<&Arc<Process>>) {
        let is_meant = |process: &Arc<Process>| only.is_none_or(|only| Arc::ptr_eq(only, process));
        let mut current = self.current.lock().await;
        if current.take_if(|started| started.as_ref().is_ok_and(is_meant)).is_some() {
            *self.ready.lock() = Weak::new();
        }
    }

    async fn start(&self, run: &Run) -> Outcome<Arc<Process>> {
        run.proceed()?;
        let Some(Settings { value, body, span }) = &self.settings else {
            let unconfigured = run.providers.unconfigured(&self.provider).await.map_err(|error| run.fail(error))?;
            return Ok(Process::new(Arc::new(DeferringProvider(unconfigured)), Default::default()));
        };
        let process = run.providers.exclusive(&self.provider).await.map_err(|error| run.fail(error.or_at(span)))?;
        let check = |found: Vec<_>| run.check(found.into_iter().map(|it| body.place(it).or_at(span)));
        check(process.provider.validate_provider(value).await)?;
        check(run.unless_stopped(process.provider.configure(value)).await?)?;
        Ok(process)
    }
}
