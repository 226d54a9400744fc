//! What everything in one phase shares.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use jiff::Timestamp;
use parking_lot::Mutex;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::functions::{self, Environment};
use stackwire_hcl::source::Span;
use stackwire_hcl::value::Value;
use stackwire_hooks::Event;

use crate::Session;
use crate::operations::Limits;
use crate::providers::Pool;

pub(crate) const MAX_INSTANCES: usize = 1_000_000;

/// Says that work failed, and that the reason has been reported.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Failed;

pub(crate) type Outcome<T = ()> = Result<T, Failed>;

pub(crate) struct Run {
    pub session: Session,
    pub providers: Arc<Pool>,
    pub limits: Limits,
    pub environment: Environment,
    pub applying: bool,
    reported: Mutex<HashSet<(String, String, Option<Span>)>>,
    failed: AtomicBool,
    instances: AtomicUsize,
}

impl Run {
    pub fn new(session: Session, phase: functions::Phase, timestamp: Option<Timestamp>, applying: bool) -> Arc<Self> {
        // A token of its own lets the run stop itself, without stopping whatever else shares the caller's.
        let session = Session { stop: session.stop.child_token(), ..session };
        Arc::new(Run {
            providers: Pool::new(&session.providers, session.files.base_dir()),
            limits: Limits::default(),
            environment: Environment { files: session.files.clone(), phase, plan_timestamp: timestamp },
            applying,
            reported: Mutex::default(),
            failed: AtomicBool::new(false),
            instances: AtomicUsize::new(0),
            session,
        })
    }

    /// Runs a phase to its end, passing a stop on to providers and leaving none running. Says whether it succeeded.
    pub async fn supervise(&self, work: impl Future<Output = ()>) -> bool {
        let stopping = async {
            self.session.stop.cancelled().await;
            self.providers.keep_stopping().await
        };
        tokio::select! {
            biased;
            () = work => {}
            never = stopping => match never {},
        }
        self.providers.close().await;
        if self.session.stop.is_cancelled() {
            let detail = match self.applying {
                true => "The apply was asked to stop. What had been changed by then is in the state.",
                false => "The run was asked to stop.",
            };
            self.fail(Diagnostic::error("Stopped", detail));
        }
        !self.has_failed()
    }

    pub fn hook(&self, event: Event<'_>) {
        self.session.hooks.on(event);
    }

    /// Passes a value through, and tells the reporter of its marked parts.
    pub fn noted(&self, value: Value) -> Value {
        if !value.deep_marks().is_empty() {
            self.session.reporter.note_secrets(&value);
        }
        value
    }

    /// Passes a diagnostic on, unless an earlier step or another instance has already said the same.
    pub fn report(&self, diagnostic: Diagnostic) {
        self.failed.fetch_or(diagnostic.is_error(), Ordering::Relaxed);
        let key = (diagnostic.summary.clone(), diagnostic.detail.clone(), diagnostic.subject.clone());
        if self.reported.lock().insert(key) {
            self.session.reporter.report(diagnostic);
        }
    }

    pub fn fail(&self, error: Diagnostic) -> Failed {
        self.report(error);
        Failed
    }

    /// Reports them all, and fails if any is an error.
    pub fn check(&self, diagnostics: impl IntoIterator<Item = Diagnostic>) -> Outcome {
        let mut outcome = Ok(());
        for diagnostic in diagnostics {
            if diagnostic.is_error() {
                outcome = Err(Failed);
            }
            self.report(diagnostic);
        }
        outcome
    }

    pub fn has_failed(&self) -> bool {
        self.failed.load(Ordering::Relaxed)
    }

    /// Fails once the run has been asked to stop.
    pub fn proceed(&self) -> Outcome {
        if self.session.stop.is_cancelled() { Err(Failed) } else { Ok(()) }
    }

    /// Waits for something that is safe to abandon when the run stops.
    pub async fn unless_stopped<T>(&self, wait: impl Future<Output = T>) -> Outcome<T> {
        let result = self.session.stop.run_until_cancelled(wait).await;
        self.proceed().and(result.ok_or(Failed))
    }

    /// Counts instances against the limit, before any memory is spent on them.
    pub fn reserve_instances(&self, count: usize) -> Result<(), Diagnostic> {
        let add = |total: usize| total.checked_add(count).filter(|&total| total <= MAX_INSTANCES);
        self.instances.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).map(drop).map_err(|_| {
            Diagnostic::error("Too many instances", "This would take the plan past the limit of 1,000,000 instances.")
        })
    }
}
