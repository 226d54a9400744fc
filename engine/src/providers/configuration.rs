//! One instance of a `provider` block.

use std::sync::{Arc, Weak};

use stackwire_addrs::ProviderAddr;
use stackwire_hcl::diagnostic::Diagnostic;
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
    /// What starting has said. It counts only once something turns out to need the provider.
    unreported: parking_lot::Mutex<Vec<Diagnostic>>,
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
            unreported: Default::default(),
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
            unreported: Default::default(),
        })
    }

    /// The configured process. One that has crashed is replaced, so that a crash fails only its own calls.
    pub async fn connect(self: &Arc<Self>, run: &Run) -> Outcome<Call> {
        let call = self.connect_quietly(run).await;
        self.report(run);
        call
    }

    pub fn report(&self, run: &Run) {
        // Under the lock, so that nobody goes on with a failure that is not reported yet.
        let mut unreported = self.unreported.lock();
        if !unreported.is_empty() {
            trace::about_nothing(|| unreported.drain(..).for_each(|diagnostic| run.report(diagnostic)));
        }
    }

    /// Whether calls reach a real process, and not a stand-in that defers.
    pub fn is_plugin(&self) -> bool {
        self.settings.is_some() && !self.provider.is_built_in()
    }

    /// For a call whose answer may never be needed.
    pub async fn connect_quietly(self: &Arc<Self>, run: &Run) -> Outcome<Call> {
        // The call begins under the lock, so that a released process gets no more calls once it is idle.
        if let Some(process) = self.ready.lock().upgrade().filter(|process| !process.provider.has_ended()) {
            return Ok(process.begin_call());
        }
        let mut current = self.current.lock().await;
        current.take_if(|started| started.as_ref().is_ok_and(|process| process.provider.has_ended()));
        let started = match &*current {
            Some(started) => started,
            None => current.insert(Box::pin(self.start(run)).await),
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

    /// Lets the process end, unless a call or a lease has it.
    pub(super) fn release_if_unused(&self) {
        let mut ready = self.ready.lock();
        let is_unused =
            |started: &mut Outcome<Arc<Process>>| started.as_ref().is_ok_and(|it| Arc::strong_count(it) == 1);
        if self.current.try_lock().is_ok_and(|mut current| current.take_if(is_unused).is_some()) {
            *ready = Weak::new();
        }
    }

    async fn start(self: &Arc<Self>, run: &Run) -> Outcome<Arc<Process>> {
        run.proceed()?;
        let note = |found: Vec<Diagnostic>| {
            let has_errors = found.iter().any(Diagnostic::is_error);
            self.unreported.lock().extend(found);
            if has_errors { Err(Failed) } else { Ok(()) }
        };
        let fail = |error| note(vec![error]).err().unwrap_or(Failed);
        let Some(Settings { value, body, span }) = &self.settings else {
            let unconfigured = run.providers.unconfigured(&self.provider).await.map_err(fail)?;
            return Ok(Process::new(Arc::new(DeferringProvider(unconfigured)), Default::default()));
        };
        let call = run.providers.exclusive(self).await.map_err(|error| fail(error.or_at(span)))?.begin_call();
        let check = |found: Vec<_>| note(found.into_iter().map(|it| body.place(it).or_at(span)).collect());
        check(call.validate_provider(value).await)?;
        check(run.unless_stopped(call.configure(value)).await?)?;
        Ok(call.process().clone())
    }
}
