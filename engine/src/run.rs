//! What everything in one phase shares.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use jiff::Timestamp;
use parking_lot::Mutex;
use stackwire_addrs::{Address, ComponentInstanceAddr, ObjectAddr};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::functions::{self, Environment, StopCheck};
use stackwire_hcl::source::Span;
use stackwire_hcl::value::Value;
use stackwire_hooks::{ChangeOutcome, DeferredReason, Event, WaitKind};

use crate::operations::Limits;
use crate::providers::Pool;
use crate::slots::Slots;
use crate::stack::Announced;
use crate::{Session, trace};

pub(crate) const MAX_INSTANCES: usize = 1_000_000;

/// Each kind of instance has [`MAX_INSTANCES`] to itself.
#[derive(Clone, Copy)]
pub(crate) enum Counted {
    /// Actions too.
    Resources,
    /// Modules, components and stacks.
    Containers,
}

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
    /// See [`stackwire_hooks::Hooks::is_extended`].
    pub is_extended: bool,
    pub announced: Announced,
    /// The journal has refused a record.
    pub has_lost_record: AtomicBool,
    reported: Mutex<HashSet<(String, String, Option<Span>)>>,
    failed: AtomicBool,
    /// By [`Counted`].
    instances: [AtomicUsize; 2],
    permits: Mutex<HashMap<ComponentInstanceAddr, Weak<Slots>>>,
}

impl Run {
    pub fn new(session: Session, phase: functions::Phase, timestamp: Option<Timestamp>, applying: bool) -> Arc<Self> {
        // A token of its own lets the run stop itself, without stopping whatever else shares the caller's.
        let session = Session { stop: session.stop.child_token(), ..session };
        let token = session.stop.clone();
        let stop = StopCheck::new(move || token.is_cancelled());
        Arc::new(Run {
            providers: Pool::new(&session),
            limits: Limits::default(),
            environment: Environment {
                files: session.files.clone(),
                phase,
                plan_timestamp: timestamp,
                stop,
                memo: Default::default(),
            },
            applying,
            is_extended: session.hooks.is_extended(),
            announced: Announced::default(),
            has_lost_record: AtomicBool::new(false),
            reported: Mutex::default(),
            failed: AtomicBool::new(false),
            instances: Default::default(),
            permits: Mutex::default(),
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
            () = trace::about(None, work) => {}
            never = stopping => match never {},
        }
        self.providers.close().await;
        if self.is_stopping() {
            let detail = match self.applying {
                true => "The apply was asked to stop. What had been changed by then is in the state.",
                false => "The run was asked to stop.",
            };
            self.fail(Diagnostic::error("Stopped", detail));
        }
        !self.has_failed()
    }

    pub fn hook(&self, event: Event<'_>) {
        if self.is_extended || event.is_terraforms() {
            self.session.hooks.on(event);
        }
    }

    /// Says what the current work is about, for its diagnostics and for whatever waits for it.
    pub fn work_on(&self, subject: impl FnOnce() -> Address) {
        if self.is_extended {
            trace::set_subject(subject());
        }
    }

    /// Whether it has been asked to stop, in either way.
    pub fn is_stopping(&self) -> bool {
        self.session.stop.is_cancelled() || self.session.graceful_stop.is_cancelled()
    }

    /// Whether nothing new starts any more.
    pub fn is_ending(&self) -> bool {
        self.is_stopping() || self.has_lost_record.load(Ordering::Relaxed)
    }

    /// Names what has failed, for all that it blocks. What fails once the run is ending blocks nothing that would have run.
    pub fn as_blocker(&self, failed: impl FnOnce() -> Address) -> Option<Arc<Address>> {
        if self.is_ending() { None } else { Some(Arc::new(failed())) }
    }

    /// Names the current work as what has failed, unless something before it or inside it is named already.
    pub fn block_dependents(&self, failed: impl FnOnce() -> Address) {
        trace::set_blocker(trace::blocker().or_else(|| self.as_blocker(failed)));
    }

    /// The outcome of the current work, which began and did not succeed.
    pub fn outcome_of_failure(&self) -> ChangeOutcome {
        if self.is_ending() && !trace::has_error() { ChangeOutcome::Cancelled } else { ChangeOutcome::Failed }
    }

    /// The outcome of work that was held back. If nothing has gone wrong, that was for something that is deferred.
    pub fn outcome_of_skip(&self, blocker: Option<Arc<Address>>) -> ChangeOutcome {
        match blocker {
            Some(blocker) if self.has_failed() => ChangeOutcome::Skipped(blocker),
            _ if self.is_ending() || self.has_failed() => ChangeOutcome::Cancelled,
            _ => ChangeOutcome::Deferred(DeferredReason::DeferredPrerequisite),
        }
    }

    /// Passes on the result of the work on an instance that has no change to apply, and reports a failure.
    pub fn end_instance<T>(
        &self,
        component: &ComponentInstanceAddr,
        object: &ObjectAddr,
        result: Outcome<T>,
    ) -> Outcome<T> {
        if result.is_err() && self.outcome_of_failure() == ChangeOutcome::Failed {
            let outcome = &ChangeOutcome::Failed;
            self.hook(Event::ResourceOutcome {
                component,
                object,
                outcome,
                done: &[],
                left_tainted: false,
                left_deposed: None,
            });
            self.block_dependents(|| Address::Object(component.clone(), object.clone()));
        }
        result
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
        if diagnostic.is_error() {
            self.failed.store(true, Ordering::Relaxed);
            trace::set_error();
        }
        let key = (diagnostic.summary.clone(), diagnostic.detail.clone(), diagnostic.subject.clone());
        if self.reported.lock().insert(key) {
            self.session.reporter.report(diagnostic, trace::subject());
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

    /// Fails once the run has been asked to stop at once.
    pub fn proceed(&self) -> Outcome {
        if self.session.stop.is_cancelled() { Err(Failed) } else { Ok(()) }
    }

    /// Waits for something that is safe to abandon when the run stops.
    pub async fn unless_stopped<T>(&self, wait: impl Future<Output = T>) -> Outcome<T> {
        let result = self.session.stop.run_until_cancelled(wait).await;
        self.proceed().and(result.ok_or(Failed))
    }

    /// What limits the provider calls of a component instance, whether its walk makes them or they are made ahead of that.
    pub fn permits_of(&self, component: &ComponentInstanceAddr) -> Arc<Slots> {
        let mut all = self.permits.lock();
        let known = all.entry(component.clone()).or_default();
        let permits =
            known.upgrade().unwrap_or_else(|| Slots::new(self.session.parallelism.get(), WaitKind::Parallelism));
        *known = Arc::downgrade(&permits);
        permits
    }

    /// Counts instances against the limit, before any memory is spent on them.
    pub fn reserve_instances(&self, kind: Counted, count: usize) -> Result<(), Diagnostic> {
        let add = |total: usize| total.checked_add(count).filter(|&total| total <= MAX_INSTANCES);
        self.instances[kind as usize].fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).map(drop).map_err(|_| {
            Diagnostic::error("Too many instances", "This would take the plan past the limit of 1,000,000 instances.")
        })
    }
}
