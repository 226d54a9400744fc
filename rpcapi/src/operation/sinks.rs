//! Implements the engine's callback traits, each by adding to an operation's one queue of events.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use stackwire_addrs::Address;
use stackwire_engine::{Journal, JournalError, PlanItem, PlanSink, Reporter, StateChange};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::value::Value;
use stackwire_hooks::{self as hooks, Hooks};
use stackwire_proto::terraform1::stacks::{AppliedChange, PlannedChange};

use super::Event;
use super::events::Outbox;
use crate::encoding::{PlanWriter, StateWriter};
use crate::progress;
use crate::secrets::{Secrets, Wanted, text_of};
use stackwire_hcl::value::Marks;

/// Passes on progress and diagnostics.
pub(super) struct EventSender<C> {
    outbox: Outbox<Event<C>>,
    extended_progress: bool,
    secrets: Option<Arc<Secrets>>,
    has_failed: AtomicBool,
}

impl<C> EventSender<C> {
    pub fn new(outbox: Outbox<Event<C>>, extended_progress: bool, secrets: Option<Arc<Secrets>>) -> Self {
        EventSender { outbox, extended_progress, secrets, has_failed: AtomicBool::new(false) }
    }

    pub fn push(&self, change: C) {
        self.outbox.push(Event::Change(change));
    }

    fn progress(&self, event: hooks::Event<'_>) -> Event<C> {
        Event::Progress(progress::describe(event, self.extended_progress))
    }

    fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::SeqCst)
    }

    pub fn end(&self) {
        self.outbox.end();
    }
}

impl<C: Send> Hooks for EventSender<C> {
    fn on(&self, event: hooks::Event<'_>) {
        self.outbox.push(self.progress(event));
    }

    fn is_extended(&self) -> bool {
        self.extended_progress
    }
}

impl<C: Send> Reporter for EventSender<C> {
    fn report(&self, diagnostic: Diagnostic, about: Option<Arc<Address>>) {
        self.has_failed.fetch_or(diagnostic.is_error(), Ordering::SeqCst);
        self.outbox.push(Event::Diagnostic(diagnostic, about));
    }

    fn note_secrets(&self, value: &Value) {
        self.secrets.iter().for_each(|secrets| secrets.add(value));
    }

    fn mark_secrets(&self, value: Value) -> Value {
        let Some(secrets) = &self.secrets else { return value };
        value.transform(|_, part| {
            let holds_secret = |text: &str| !secrets.find(text, Wanted::default()).is_empty();
            let is_secret = !part.marks().is_empty() || text_of(&part).is_some_and(|text| holds_secret(&text));
            if is_secret { part.with_marks(Marks::SENSITIVE) } else { part }
        })
    }
}

/// Leaves encoding to the reader's side of the queue, so that even one component's plan uses two cores.
pub(super) struct PlanStream {
    encoder: Arc<Encoder>,
    sender: Arc<EventSender<PlannedChange>>,
}

struct Encoder {
    writer: PlanWriter,
    has_lost_an_item: AtomicBool,
}

impl PlanStream {
    pub fn new(writer: PlanWriter, sender: Arc<EventSender<PlannedChange>>) -> Self {
        PlanStream { encoder: Arc::new(Encoder { writer, has_lost_an_item: AtomicBool::new(false) }), sender }
    }

    pub fn seal(&self, succeeded: bool) {
        let encoder = self.encoder.clone();
        let succeeded = succeeded && !self.sender.has_failed();
        let seal = move || encoder.writer.seal(succeeded && !encoder.has_lost_an_item.load(Ordering::SeqCst));
        drop(self.sender.outbox.push_lazily(Box::new(move || Event::Change(seal()))));
    }
}

impl Encoder {
    fn encode(&self, item: &PlanItem) -> Event<PlannedChange> {
        self.writer.write(item).map(Event::Change).unwrap_or_else(|problem| {
            self.has_lost_an_item.store(true, Ordering::SeqCst);
            Event::Diagnostic(lost_item(problem), None)
        })
    }
}

fn lost_item(problem: impl Display) -> Diagnostic {
    Diagnostic::error("Cannot save the plan", format!("A part of it is lost: {problem}."))
}

#[async_trait]
impl PlanSink for PlanStream {
    async fn room(&self) {
        self.sender.outbox.room().await;
    }

    async fn add(&self, item: PlanItem) {
        let encoder = self.encoder.clone();
        let sent = self.sender.outbox.push_lazily(Box::new(move || encoder.encode(&item))).await;
        // A reader that fails does so for every item, so one error is enough.
        if let Err(problem) = sent
            && !self.sender.has_failed()
        {
            self.sender.report(lost_item(problem), None);
        }
    }
}

pub(super) struct StateStream {
    pub writer: StateWriter,
    pub sender: Arc<EventSender<AppliedChange>>,
    /// Gives an output that is only a preview as unknown. Terraform stores the preview.
    pub hides_previews: bool,
}

#[async_trait]
impl Journal for StateStream {
    async fn record(&self, mut changes: Vec<StateChange>, progress: &[hooks::Event<'_>]) -> Result<(), JournalError> {
        for change in &mut changes {
            if let StateChange::Output { value: Some(value), is_preview: true, .. } = change
                && self.hides_previews
            {
                *value = Value::unknown(value.ty().clone()).with_marks(value.deep_marks());
            }
        }
        let deliver = |change: Option<AppliedChange>| {
            let progress = progress.iter().map(|event| self.sender.progress(*event));
            self.sender.outbox.deliver(change.map(Event::Change).into_iter().chain(progress).collect())
        };
        let delivered = match changes.is_empty() {
            true => deliver(None),
            false => (self.writer.write_and_send(changes, |patch| deliver(Some(patch))))
                .map_err(|problem| JournalError(problem.to_string()))?,
        };
        delivered.await.map_err(|problem| JournalError(problem.to_string()))
    }
}
