//! The engine's seams, each leading into an operation's one queue of events.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use stackwire_engine::{Journal, JournalError, PlanItem, PlanSink, Reporter, StateChange};
use stackwire_hooks::{self as hooks, Hooks};
use stackwire_lang::diagnostic::Diagnostic;

use super::Event;
use super::events::Outbox;
use crate::encoding::{PlanWriter, StateWriter};
use crate::progress;
use crate::proto::terraform1::stacks::{AppliedChange, PlannedChange};

/// Passes on progress and diagnostics.
pub(super) struct Relay<C> {
    outbox: Outbox<Event<C>>,
    extended_progress: bool,
    has_failed: AtomicBool,
}

impl<C> Relay<C> {
    pub fn new(outbox: Outbox<Event<C>>, extended_progress: bool) -> Self {
        Relay { outbox, extended_progress, has_failed: AtomicBool::new(false) }
    }

    pub fn push(&self, change: C) {
        self.outbox.push(Event::Change(change));
    }

    fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::SeqCst)
    }

    pub fn end(&self) {
        self.outbox.end();
    }
}

impl<C: Send> Hooks for Relay<C> {
    fn on(&self, event: hooks::Event<'_>) {
        if let Some(progress) = progress::describe(event, self.extended_progress) {
            self.outbox.push(Event::Progress(progress));
        }
    }
}

impl<C: Send> Reporter for Relay<C> {
    fn report(&self, diagnostic: Diagnostic) {
        self.has_failed.fetch_or(diagnostic.is_error(), Ordering::SeqCst);
        self.outbox.push(Event::Diagnostic(diagnostic));
    }
}

pub(super) struct Planner {
    pub writer: PlanWriter,
    pub relay: Arc<Relay<PlannedChange>>,
}

impl Planner {
    pub fn seal(&self, succeeded: bool) {
        self.relay.push(self.writer.seal(succeeded && !self.relay.has_failed()));
    }
}

#[async_trait]
impl PlanSink for Planner {
    async fn add(&self, item: PlanItem) {
        let sent = self.writer.write(&item, |change| self.relay.outbox.pace(Event::Change(change)));
        drop(item);
        let problem = match sent {
            Ok(sent) => sent.await.err().map(|problem| problem.to_string()),
            Err(problem) => Some(problem.to_string()),
        };
        // One such error says it all: a reader that fails does so for every item.
        if let Some(problem) = problem.filter(|_| !self.relay.has_failed()) {
            self.relay.report(Diagnostic::error("Cannot save the plan", format!("A part of it is lost: {problem}.")));
        }
    }
}

pub(super) struct Recorder {
    pub writer: StateWriter,
    pub relay: Arc<Relay<AppliedChange>>,
}

#[async_trait]
impl Journal for Recorder {
    async fn record(&self, changes: Vec<StateChange>) -> Result<(), JournalError> {
        if changes.is_empty() {
            return Ok(());
        }
        let change = self.writer.write(changes).map_err(|problem| JournalError(problem.to_string()))?;
        self.relay.outbox.deliver(Event::Change(change)).await.map_err(|problem| JournalError(problem.to_string()))
    }
}
