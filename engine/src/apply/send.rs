//! Sends one create, update or delete: with its limits, pending operation, retries and timeout.
//!
//! Invariant: once the pending operation is recorded, there is always an [`ApplyResult`].
//! Invariant: a call that was made is awaited to its end.

use std::pin::pin;

use stackwire_hcl::value::Value;
use stackwire_hooks::{Operation, ProviderCall, Step};
use stackwire_providers::{self as providers, ApplyOutcome, ApplyReply, ApplyRequest};
use tokio::time::{sleep, timeout};

use super::Applier;
use crate::operations::{Attempts, LimitPermit};
use crate::providers::Call;
use crate::resource::ResourceContext;
use crate::run::{Failed, Outcome};
use crate::slots::Permit;
use crate::{PendingOperation, StateChange, trace};

pub(super) struct ApplyCall<'a> {
    /// Of the planned object.
    pub index: usize,
    pub operation: Operation,
    pub request: ApplyRequest<'a>,
    /// What a limit's key sees as `self`.
    pub value: &'a Value,
    /// Recorded together with the pending operation.
    pub changes_before: Vec<StateChange>,
}

pub(super) struct ApplyResult {
    /// What the provider says exists now.
    pub object: Option<providers::Object>,
    pub legacy_type_system: bool,
    /// What the provider says of the change, however long it took.
    pub outcome: Outcome,
    /// A change that outlasts its timeout fails, but its result is recorded like any other.
    pub in_time: Outcome,
    /// To be recorded with the result. Absent if the result is unknown, so that the pending operation stays.
    pub clear_pending: Option<StateChange>,
    /// The provider has died, or its answer was lost.
    pub is_unknown: bool,
}

/// What a change holds before its call.
pub(super) struct Held {
    /// Of `--parallelism`. The call gives it up.
    pub permit: Option<Permit>,
    /// They last until the change has ended, with its provisioners.
    limits: Vec<LimitPermit>,
}

impl Held {
    pub fn new(permit: Permit) -> Self {
        Held { permit: Some(permit), limits: Vec::new() }
    }
}

/// The permits for one provider call.
struct CallPermits {
    call: Call,
    _permit: Permit,
}

impl Applier<'_> {
    /// Begins the status `Applying`, which the caller ends if there is an answer.
    pub(super) async fn send(
        &self,
        resource: &ResourceContext<'_>,
        mut apply_call: ApplyCall<'_>,
        held: &mut Held,
    ) -> Outcome<ApplyResult> {
        let permits = self.acquire_permits(resource, &apply_call, held).await?;
        let changes_before = std::mem::take(&mut apply_call.changes_before);
        let clear_pending = self.record_pending_operation(resource, &apply_call, changes_before).await?;
        let (reply, in_time) = self.call_with_retries(resource, &apply_call, permits, held).await;
        Ok(ApplyResult::from_reply(resource, reply, in_time, clear_pending))
    }

    /// Records `changes` and the pending operation together. Returns the change that clears the pending operation.
    async fn record_pending_operation(
        &self,
        resource: &ResourceContext<'_>,
        &ApplyCall { index, operation, .. }: &ApplyCall<'_>,
        mut changes: Vec<StateChange>,
    ) -> Outcome<Option<StateChange>> {
        let component = &self.walk.component;
        let mut clear = None;
        // The built-in provider changes nothing outside the state, so its interrupted calls leave nothing behind.
        if !resource.slot.provider.is_built_in() {
            let pending = PendingOperation { object: resource.addr.clone(), id: fastrand::u32(..), operation };
            changes.push(StateChange::OperationStarted { component: component.clone(), pending: pending.clone() });
            clear = Some(StateChange::OperationCleared { component: component.clone(), pending });
        }
        let deposes = operation == Operation::Create && self.plan.progress(index).deposed_as.is_some();
        let waited_for = trace::waited_for();
        let mut events = vec![resource.applying(operation.into(), waited_for.as_ref())];
        if deposes {
            events.push(self.plan.step_event(index, Step::Depose));
        }
        self.recorder.record_with(changes, events).await?;
        if deposes {
            self.plan.mark_done(index, Step::Depose);
        }
        self.plan.progress(index).is_in_flight = true;
        Ok(clear)
    }

    /// Records what has come of a call, and the steps that this completes.
    pub(super) async fn record_answer(
        &self,
        index: usize,
        changes: Vec<StateChange>,
        steps: &[Step],
        is_unknown: bool,
    ) -> Outcome {
        self.plan.record(self.recorder, changes, &Vec::from_iter(steps.iter().map(|&step| (index, step)))).await?;
        self.plan.progress(index).is_in_flight = is_unknown;
        Ok(())
    }

    /// Returns the last reply, and whether it came in time.
    async fn call_with_retries(
        &self,
        resource: &ResourceContext<'_>,
        apply_call: &ApplyCall<'_>,
        mut permits: CallPermits,
        held: &mut Held,
    ) -> (ApplyReply, Outcome) {
        let run = &self.walk.run;
        let mut attempts = Attempts::new(&resource.policy);
        loop {
            if self.recorder.ready().is_err() {
                return (ApplyReply { outcome: ApplyOutcome::NotSent, diagnostics: Vec::new() }, Ok(()));
            }
            let (reply, in_time) = call_with_timeout(resource, permits, apply_call.operation, apply_call.request).await;
            if in_time.is_err() || !is_safe_to_retry(apply_call.operation, &reply.outcome) {
                return (reply, in_time);
            }
            let Some(delay) = attempts.next(run, resource.object_ref(), &reply.diagnostics) else {
                return (reply, in_time);
            };
            held.limits.clear();
            let next_permits = async {
                run.unless_stopped(sleep(delay)).await?;
                self.acquire_permits(resource, apply_call, held).await
            };
            match Box::pin(next_permits).await {
                Ok(next) => permits = next,
                Err(Failed) => return (reply, in_time),
            }
        }
    }

    /// Does nothing if they are held already. `value` is what their keys see as `self`.
    pub(super) async fn acquire_limits(
        &self,
        resource: &ResourceContext<'_>,
        index: usize,
        value: &Value,
        held: &mut Held,
    ) -> Outcome {
        if resource.policy.has_limits() && held.limits.is_empty() {
            let run = &self.walk.run;
            // A change that waits for a `limit` must not hold a provider permit meanwhile.
            held.permit = None;
            let acquired = run.limits.acquire(run, &resource.policy, resource.object_ref(), value);
            held.limits = Box::pin(self.unless_left_out(index, acquired)).await?;
        }
        Ok(())
    }

    async fn acquire_permits(
        &self,
        resource: &ResourceContext<'_>,
        &ApplyCall { index, value, .. }: &ApplyCall<'_>,
        held: &mut Held,
    ) -> Outcome<CallPermits> {
        self.acquire_limits(resource, index, value, held).await?;
        let permit = match held.permit.take() {
            Some(permit) => permit,
            None => resource.walk.permit().await?,
        };
        let call = resource.connect().await?;
        self.recorder.ready()?;
        self.begin(index).map(|()| CallPermits { call, _permit: permit })
    }
}

impl ApplyResult {
    fn from_reply(
        resource: &ResourceContext<'_>,
        reply: ApplyReply,
        in_time: Outcome,
        clear_pending: Option<StateChange>,
    ) -> Self {
        let outcome = resource.check(reply.diagnostics);
        let failed = ApplyResult {
            object: None,
            legacy_type_system: false,
            outcome: Err(Failed),
            in_time,
            clear_pending,
            is_unknown: false,
        };
        match reply.outcome {
            ApplyOutcome::Returned { object, legacy_type_system } => {
                let object = if object.value.is_null() { None } else { Some(object) };
                ApplyResult { object, legacy_type_system, outcome, ..failed }
            }
            ApplyOutcome::NotSent => failed,
            ApplyOutcome::Unknown => ApplyResult { clear_pending: None, is_unknown: true, ..failed },
        }
    }
}

fn is_safe_to_retry(operation: Operation, outcome: &ApplyOutcome) -> bool {
    match outcome {
        // If a create has returned an object, sending it again would make a second one.
        ApplyOutcome::Returned { object, .. } => operation != Operation::Create || object.value.is_null(),
        ApplyOutcome::NotSent => true,
        ApplyOutcome::Unknown => false,
    }
}

/// Returns the reply, and whether it came in time.
async fn call_with_timeout(
    resource: &ResourceContext<'_>,
    permits: CallPermits,
    operation: Operation,
    request: ApplyRequest<'_>,
) -> (ApplyReply, Outcome) {
    let CallPermits { call, _permit } = permits;
    let process = call.process().clone();
    let kind = match operation {
        Operation::Create => ProviderCall::Create,
        Operation::Update => ProviderCall::Update,
        Operation::Delete => ProviderCall::Delete,
    };
    let mut reply = pin!(resource.watch(kind, process.provider.apply(request)));
    let Some(limit) = resource.policy.timeout() else { return (reply.await, Ok(())) };
    if let Ok(reply) = timeout(limit, &mut reply).await {
        return (reply, Ok(()));
    }
    let detail = format!(
        "The {} has taken longer than its `timeout` of {limit:?}. The provider is asked to stop once its other calls \
         have ended, and whatever it then returns is recorded.",
        operation.as_str()
    );
    let late = resource.fail("Operation timed out", detail);
    // A stop interrupts every call in the process, so new calls go to another, and this waits for the rest.
    let interrupt = async {
        resource.provider.release_process(Some(&process)).await;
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
