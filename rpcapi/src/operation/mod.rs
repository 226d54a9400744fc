//! The one way to validate, plan, apply and inspect a stack, under the `terraform1` services and under `Runs`.
//!
//! Invariant: an operation runs in a task of its own, so a reader that leaves stops it gracefully and never drops
//! a provider call.
//! Invariant: an operation that did not finish its work has reported an error, so its end is never taken for success.

mod events;
mod open;
mod sinks;
mod stack;

use std::num::NonZeroUsize;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

pub use events::{Batch, Events, Receipt};
use futures::FutureExt;
use sinks::{EventSender, PlanStream, StateStream};
pub(crate) use stack::plugin;
pub use stack::{NotInstalled, Stack};
use stackwire_addrs::{Address, Pattern};
use stackwire_engine::{self as engine, Adoption, Inputs, Mode, Reporter, Session, Turns};
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::syntax::Expr;
use stackwire_proto::terraform1::stacks::{AppliedChange, PlanMode, PlannedChange, StackChangeProgress};
use stackwire_provisioners::BuiltinProvisioners;
use tokio_util::sync::CancellationToken;

use crate::encoding::{LongTexts, PlanError, PlanWriter, RawPlan, RawState, SavedPlan};
use crate::secrets::Secrets;

/// What an operation streams. `C` is its kind of change.
#[derive(Clone, Debug)]
pub enum Event<C> {
    Change(C),
    Progress(StackChangeProgress),
    /// With the instance that it is about, if any.
    Diagnostic(Diagnostic, Option<Arc<Address>>),
}

/// Who reads the events, and so which of Stackwire's additions they get.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Audience {
    /// Only what Terraform could have sent.
    Terraform,
    /// Also the added events and fields, drift, and true totals and reasons.
    ExtendedProgress,
    /// Also unknown for an output that is only a preview. Unchanged objects are only counted.
    #[default]
    Stackwire,
}

impl Audience {
    pub fn is_extended(self) -> bool {
        self >= Audience::ExtendedProgress
    }
}

#[derive(Clone, Default)]
pub struct Options {
    /// Stops the operation in order. Go on reading its events: they record what was still in flight.
    pub stop: CancellationToken,
    /// See [`Session::graceful_stop`].
    pub graceful_stop: CancellationToken,
    pub turns: Option<Arc<dyn Turns>>,
    /// How many provider calls a component instance may have in flight, if not the usual number.
    pub parallelism: Option<NonZeroUsize>,
    pub audience: Audience,
    /// Gets each secret that the engine comes across, before any event that could hold it.
    pub secrets: Option<Arc<Secrets>>,
    /// Gets the long strings of objects, for which their descriptions then have placeholders.
    pub long_texts: Option<Arc<LongTexts>>,
}

#[derive(Clone, Debug, Default)]
pub struct PlanRequest {
    pub mode: PlanMode,
    pub state: RawState,
    pub inputs: Inputs,
    pub adoptions: Vec<Adoption>,
    pub targeting: engine::Targeting,
    pub replace: Vec<Pattern>,
    /// See [`engine::PlanRequest::created`].
    pub created: Option<Vec<Pattern>>,
    pub refresh: engine::Refresh,
    pub raw: RawPlan,
}

#[derive(Debug)]
pub struct ApplyRequest {
    pub plan: SavedPlan,
    /// Those that the plan says are required again.
    pub inputs: Inputs,
    pub known_description_keys: Vec<String>,
}

impl Stack {
    pub async fn validate(&self, options: Options) -> Diagnostics {
        let events = self.start::<(), _>(options, |session, _| engine::validate(session).map(drop));
        collect_events(events).await.1
    }

    /// The last change says whether the plan can be applied.
    pub fn plan(&self, request: PlanRequest, options: Options) -> Events<Event<PlannedChange>> {
        let PlanRequest { mode, state, inputs, adoptions, targeting, replace, created, refresh, raw } = request;
        let mode = match mode {
            PlanMode::Normal => Mode::Normal,
            PlanMode::RefreshOnly => Mode::RefreshOnly,
            PlanMode::Destroy => Mode::Destroy,
        };
        let writer = PlanWriter::new(self.provenance.clone(), &state, options.audience.is_extended(), raw)
            .with_long_texts(options.long_texts.clone());
        let is_our_run = options.audience == Audience::Stackwire;
        let request = engine::PlanRequest {
            mode,
            state: state.state,
            inputs,
            adoptions,
            targeting,
            replace,
            created,
            refresh,
            counts_unchanged: is_our_run,
            withholds_tainted: is_our_run,
        };
        self.start(options, |session, sender| async move {
            let stream = Arc::new(PlanStream::new(writer, sender));
            stream.seal(engine::plan(session, request, stream.clone()).await);
        })
    }

    /// The engine goes on only as receipts are confirmed: a provider is called once the batch with the pending
    /// operation is confirmed, and a change's dependents start once the batch with its result is.
    pub fn apply(&self, request: ApplyRequest, options: Options) -> Events<Event<AppliedChange>> {
        let ApplyRequest { plan, inputs, known_description_keys } = request;
        let hides_previews = options.audience == Audience::Stackwire;
        let long_texts = options.long_texts.clone();
        let checked = plan.into_parts(&self.provenance);
        self.start(options, |session, sender| async move {
            match checked {
                Ok((plan, mut writer)) => {
                    writer.long_texts = long_texts;
                    writer.discard(known_description_keys).into_iter().for_each(|change| sender.push(change));
                    engine::apply(session, plan, inputs, Arc::new(StateStream { writer, sender, hides_previews }))
                        .await;
                }
                Err(problem) => sender.report(refusal(&problem), None),
            }
        })
    }

    /// The error that [`Self::apply`] would give for a plan that was made from something else.
    pub fn check_plan(&self, plan: &SavedPlan) -> Result<(), Diagnostic> {
        plan.check(&self.provenance).map_err(|problem| refusal(&problem))
    }

    /// See [`engine::inspect`].
    pub async fn inspect(
        &self,
        state: &RawState,
        inputs: Inputs,
        (within, exprs): (Pattern, Vec<Expr>),
        options: Options,
    ) -> (Option<engine::Inspected>, Diagnostics) {
        let state = state.state.clone();
        let events = self.start(options, |session, sender| async move {
            sender.push(engine::inspect(session, state, inputs, &within, &exprs).await);
        });
        collect_events(events).await
    }

    fn start<C, F>(&self, options: Options, work: impl FnOnce(Session, Arc<EventSender<C>>) -> F) -> Events<Event<C>>
    where
        C: Send + 'static,
        F: Future<Output = ()> + Send + 'static,
    {
        let stop = options.stop.child_token();
        let (outbox, events) = events::queue(stop.clone());
        let sender = Arc::new(EventSender::new(outbox, options.audience.is_extended(), options.secrets));
        let session = Session {
            config: self.config.clone(),
            providers: self.providers.iter().map(|(addr, factory)| (addr.clone(), factory.clone() as _)).collect(),
            provisioners: Arc::new(BuiltinProvisioners),
            hooks: sender.clone(),
            reporter: sender.clone(),
            stop,
            graceful_stop: options.graceful_stop,
            turns: options.turns,
            parallelism: options.parallelism.unwrap_or(engine::DEFAULT_PARALLELISM),
            files: self.files.clone(),
            config_dir: self.config_dir.clone(),
        };
        let work = work(session, sender.clone());
        let stack = self.clone();
        let task = async move {
            if AssertUnwindSafe(work).catch_unwind().await.is_err() {
                let detail = "The operation ended early because of a bug in Stackwire. Please report it, with what \
                              the program printed.";
                sender.report(Diagnostic::error("Internal error", detail), None);
            }
            stack.release().await;
            sender.end();
        };
        crate::threads::spawn(task);
        events
    }
}

fn refusal(problem: &PlanError) -> Diagnostic {
    Diagnostic::error("Cannot apply this plan", format!("Nothing was changed: {problem}. Make a new plan."))
}

/// The last change and all the diagnostics of an operation that is not streamed.
async fn collect_events<C: Send + 'static>(mut events: Events<Event<C>>) -> (Option<C>, Diagnostics) {
    let mut last = None;
    let mut diagnostics = Diagnostics::new();
    while let Some(batch) = events.next_batch().await {
        for event in batch.events {
            match event {
                Event::Change(change) => last = Some(change),
                Event::Diagnostic(diagnostic, _) => diagnostics.push(diagnostic),
                Event::Progress(_) => {}
            }
        }
        batch.receipt.confirm();
    }
    (last, diagnostics)
}
