//! Sends one create, update or delete: its turn, its note, its retries and its timeout.
//!
//! Invariant: once the note is recorded there is always an [`Answer`], and a call that was made is awaited to its end.

use std::pin::pin;

use stackwire_hcl::value::Value;
use stackwire_hooks::{Operation, ProviderCall, ResourceStatus};
use stackwire_providers::{self as providers, ApplyOutcome, ApplyReply, ApplyRequest};
use tokio::sync::{OwnedSemaphorePermit, SemaphorePermit};
use tokio::time::{sleep, timeout};

use super::Applier;
use crate::operations::Attempts;
use crate::providers::Call;
use crate::resource::Subject;
use crate::run::{Failed, Outcome};
use crate::{Note, StateChange};

pub(super) struct Order<'a> {
    pub operation: Operation,
    pub request: ApplyRequest<'a>,
    /// What a limit's key sees as `self`.
    pub value: &'a Value,
    /// Recorded with the note.
    pub preamble: Vec<StateChange>,
}

pub(super) struct Answer {
    /// What the provider says exists now.
    pub object: Option<providers::Object>,
    pub legacy_type_system: bool,
    /// What the provider says of the change, however long it took.
    pub outcome: Outcome,
    /// A change that outlasts its timeout fails, but its result is recorded like any other.
    pub in_time: Outcome,
    /// To be recorded with the result. Absent if nobody knows the result, so that the note stays.
    pub clear_note: Option<StateChange>,
}

/// Leave to make one call.
struct Slot<'w> {
    call: Call,
    _permit: SemaphorePermit<'w>,
    _turns: Vec<OwnedSemaphorePermit>,
}

impl Applier<'_> {
    /// Begins the status `Applying`, which the caller ends if there is an answer. `permit` is one that the caller
    /// already has.
    pub(super) async fn send<'w>(
        &self,
        subject: &Subject<'w>,
        order: Order<'_>,
        permit: Option<SemaphorePermit<'w>>,
    ) -> Outcome<Answer> {
        let Order { operation, request, value, mut preamble } = order;
        let (run, component) = (&self.walk.run, &self.walk.component);
        let mut slot = self.wait_for_slot(subject, value, permit).await?;
        // The built-in provider changes nothing outside the state, so its interrupted calls leave nothing behind.
        let note = (!subject.slot.provider.is_built_in()).then(|| Note {
            object: subject.addr.clone(),
            id: fastrand::u32(..),
            operation,
        });
        preamble.extend(note.clone().map(|note| StateChange::NoteAdded { component: component.clone(), note }));
        self.recorder.record(preamble).await?;
        subject.status(ResourceStatus::Applying);

        let mut attempts = Attempts::new(&subject.policy);
        let (reply, in_time) = loop {
            if self.recorder.ready().is_err() {
                break (ApplyReply { outcome: ApplyOutcome::NotSent, diagnostics: Vec::new() }, Ok(()));
            }
            let (reply, in_time) = call(subject, slot, operation, request).await;
            let may_repeat = match &reply.outcome {
                // Sending this create again would make a second object.
                ApplyOutcome::Returned { object, .. } => operation != Operation::Create || object.value.is_null(),
                ApplyOutcome::NotSent => true,
                ApplyOutcome::Unknown => false,
            };
            let delay =
                (may_repeat && in_time.is_ok()).then(|| attempts.next(run, subject.object_ref(), &reply.diagnostics));
            let Some(delay) = delay.flatten() else { break (reply, in_time) };
            let again = async {
                run.unless_stopped(sleep(delay)).await?;
                self.wait_for_slot(subject, value, None).await
            };
            match Box::pin(again).await {
                Ok(next) => slot = next,
                Err(Failed) => break (reply, in_time),
            }
        };

        let outcome = subject.check(reply.diagnostics);
        let clear_note = note.map(|note| StateChange::NoteCleared { component: component.clone(), note });
        let failed = Answer { object: None, legacy_type_system: false, outcome: Err(Failed), in_time, clear_note };
        Ok(match reply.outcome {
            ApplyOutcome::Returned { object, legacy_type_system } => {
                Answer { object: Some(object).filter(|it| !it.value.is_null()), legacy_type_system, outcome, ..failed }
            }
            ApplyOutcome::NotSent => failed,
            ApplyOutcome::Unknown => Answer { clear_note: None, ..failed },
        })
    }

    async fn wait_for_slot<'w>(
        &self,
        subject: &Subject<'w>,
        value: &Value,
        mut permit: Option<SemaphorePermit<'w>>,
    ) -> Outcome<Slot<'w>> {
        let run = &self.walk.run;
        let mut turns = Vec::new();
        if subject.policy.has_limits() {
            // Changes that wait for their turn must not keep others from the provider.
            permit = None;
            turns = Box::pin(run.limits.take_turn(run, &subject.policy, subject.object_ref(), value)).await?;
        }
        let permit = match permit {
            Some(permit) => permit,
            None => subject.walk.permit().await?,
        };
        let call = subject.connect().await?;
        self.recorder.ready().map(|()| Slot { call, _permit: permit, _turns: turns })
    }
}

/// The reply, and whether it came in time.
async fn call(
    subject: &Subject<'_>,
    slot: Slot<'_>,
    operation: Operation,
    request: ApplyRequest<'_>,
) -> (ApplyReply, Outcome) {
    let Slot { call, _permit, _turns } = slot;
    let process = call.process().clone();
    let kind = match operation {
        Operation::Create => ProviderCall::Create,
        Operation::Update => ProviderCall::Update,
        Operation::Delete => ProviderCall::Delete,
    };
    let mut reply = pin!(subject.watch(kind, process.provider.apply(request)));
    let Some(limit) = subject.policy.timeout() else { return (reply.await, Ok(())) };
    if let Ok(reply) = timeout(limit, &mut reply).await {
        return (reply, Ok(()));
    }
    let detail = format!(
        "The {} has taken longer than its `timeout` of {limit:?}. The provider is asked to stop once its other calls \
         have ended, and whatever it then returns is recorded.",
        operation.as_str()
    );
    let late = subject.fail("Operation timed out", detail);
    // A stop interrupts every call in the process, so new calls go to another, and this waits for the rest.
    let interrupt = async {
        subject.provider.let_go(Some(&process)).await;
        drop(call);
        process.idle().await;
        process.provider.stop().await;
        std::future::pending().await
    };
    tokio::select! {
        reply = &mut reply => (reply, Err(late)),
        never = interrupt => never,
    }
}
