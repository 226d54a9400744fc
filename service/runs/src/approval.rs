//! Passes on approvals, rejections and cancels.
//!
//! Invariant: an approval is taken only if some live process has the ephemeral values that its run needs.
//! Invariant: each decision is logged once: with it if no process executes the run, and otherwise by that process.

use std::mem::take;
use std::time::Duration;

use prost::Message;
use stackwire_execution::{Check, Checked};
use stackwire_proto::decisions::decide;
use stackwire_proto::v1::audit_entry::Action;
use stackwire_proto::v1::event::Event;
use stackwire_proto::v1::input::Source;
use stackwire_proto::v1::{
    ApproveRunRequest, CancelRunRequest, Decision, Input, Permission, RejectRunRequest, Run, decision,
};
use stackwire_store::{self as store, Approval, Decided, LoggedDecisions, RunRecord, Store};
use stackwire_worker::protocol::GroupTurn;
use stackwire_worker::{ChunkBuilder, Wait};

use crate::catalog::{describe_run, details_of, latest_status};
use crate::checks::mismatch;
use crate::details::Decisions;
use crate::dispatch::LocalRunContext;
use crate::protection::Guard;
use crate::requests::Call;
use crate::rollout::turn_of;
use crate::{Error, InvalidRequest, Place, Refusal, Service};

/// How long a cancel waits for the store before it stops a run of this process by itself.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);

impl Service {
    pub async fn approve_run(&self, mut request: ApproveRunRequest) -> Result<Run, Error> {
        let id = take(&mut request.request_id);
        let inputs = take(&mut request.inputs);
        let call = self.call("ApproveRun", id, &request, &inputs)?;
        Ok(self.as_seen(self.once(&call, self.approve(&call, request, inputs)).await?))
    }

    async fn approve(&self, call: &Call, request: ApproveRunRequest, inputs: Vec<Input>) -> Result<Run, Error> {
        let store = self.store_after_recovery().await?;
        let run = store.run(&request.run).await?;
        self.require_of_run(Permission::Approve, &run).await?;
        let described = describe_run(run.clone())?;
        // From here on it names its round, so it cannot slip into the next one.
        let Some(decision) = decide(&described, self.signed(&request))? else { return Ok(described) };
        let guard = Guard::of(&self.settings().await?, &run.deployment);
        match guard.count(&run, decision.clone()) {
            Err(Error::Denied(problem)) => return Err(self.deny((&run).into(), problem).await),
            Ok(None) => return Ok(described),
            counted => _ = counted?,
        }
        let inputs = self.inputs_given_again(&run, inputs).await?;
        if !inputs.is_empty() {
            // They decide what the apply runs with.
            self.require_of_run(Permission::Apply, &run).await?;
        }
        self.note_decision(call, &run, &decision, !inputs.is_empty());
        let waits = match turn_of(store, &run).await? {
            GroupTurn::Now if run.remote_only || !self.0.options.serves(&run.pool) => Wait::Pool(run.pool.clone()),
            GroupTurn::Now if self.0.dispatcher.run_slots.available_permits() == 0 => Wait::Room,
            GroupTurn::Now => Wait::Nothing,
            _ => Wait::Turn,
        };
        let approve = record(store, &run.id, call, decision, Approving { guard, waits, pins: !inputs.is_empty() });
        if inputs.is_empty() {
            return describe_run(approve.await?);
        }
        let context = LocalRunContext { project: None, inputs: inputs.into() };
        describe_run(self.admit(vec![(run.id, context)], approve).await?)
    }

    /// Those of an approval's inputs that take the place of the run's. None if the run can do without them.
    async fn inputs_given_again(&self, run: &RunRecord, inputs: Vec<Input>) -> Result<Vec<Input>, Error> {
        let awaited = details_of(run)?.ephemeral_inputs;
        if awaited.is_empty() && inputs.iter().all(|input| matches!(input.source, Some(Source::Environment(_)))) {
            return Ok(Vec::new());
        }
        let Checked::Approval { inputs, missing } = self.check(Check::Approval { awaited, inputs }, false).await?
        else {
            return Err(mismatch());
        };
        // What happens to be in an approver's environment must not displace the values that the run was planned with.
        let is_ambient = inputs.iter().all(|input| matches!(input.source, Some(Source::Environment(_))));
        if (is_ambient && run.has_holder) || (inputs.is_empty() && missing.is_empty()) {
            Ok(Vec::new())
        } else if !self.0.options.is_server() {
            Err(Refusal::InputsNeedServer { run: run.id.clone() }.into())
        } else if missing.is_empty() {
            Ok(inputs)
        } else {
            Err(Refusal::NeedsInputs { run: run.id.clone(), names: missing }.into())
        }
    }

    pub async fn reject_run(&self, mut request: RejectRunRequest) -> Result<Run, Error> {
        if request.round == 0 {
            return Err(InvalidRequest::Missing("round").into());
        }
        let call = self.call("RejectRun", take(&mut request.request_id), &request, &[])?;
        Ok(self.as_seen(self.once(&call, self.stop(&call, &request.run, self.signed(&request))).await?))
    }

    pub async fn cancel_run(&self, mut request: CancelRunRequest) -> Result<Run, Error> {
        let call = self.call("CancelRun", take(&mut request.request_id), &request, &[])?;
        if !self.caller().may(Permission::Approve, Place::Server) {
            self.stoppable_run(&request.run).await?;
        }
        let mut stored = std::pin::pin!(self.once(&call, self.stop(&call, &request.run, self.signed(&request))));
        let in_time = tokio::time::timeout(CANCEL_TIMEOUT, &mut stored).await;
        // A run of this process stops even if the store cannot be written.
        if !request.graceful && matches!(in_time, Err(_) | Ok(Err(Error::Store(_)))) {
            self.0.dispatcher.cancel(&request.run);
        }
        Ok(self.as_seen(match in_time {
            Ok(answer) => answer?,
            Err(_) => stored.await?,
        }))
    }

    async fn stop(&self, call: &Call, id: &str, decision: Decision) -> Result<Run, Error> {
        let store = self.store_after_recovery().await?;
        let run = self.stoppable_run(id).await?;
        if decision.kind() == decision::Kind::Reject {
            self.require_of_run(Permission::Approve, &run).await?;
        }
        if let Some(decision) = decide(&describe_run(run.clone())?, decision.clone())? {
            self.note_decision(call, &run, &decision, false);
        }
        let run = record(store, id, call, decision, Approving::default()).await?;
        // There may be no server left to end it.
        if run.parked && !self.0.options.is_server() {
            self.end_cancelled_runs(store).await?;
        }
        describe_run(run)
    }

    /// Whoever has started a run can cancel it.
    async fn stoppable_run(&self, id: &str) -> Result<RunRecord, Error> {
        let run = self.store().await?.run(id).await?;
        let is_own = details_of(&run)?.starters.first() == Some(&self.caller().principal);
        self.require_of_run(if is_own { Permission::Plan } else { Permission::Approve }, &run).await?;
        Ok(run)
    }

    fn signed(&self, request: impl Into<Decision>) -> Decision {
        let asked = request.into();
        Decision { by: self.caller().shown_as(&asked.by), principal: self.caller().principal.clone(), ..asked }
    }

    fn note_decision(&self, call: &Call, run: &RunRecord, decision: &Decision, has_inputs: bool) {
        let action = match decision.kind() {
            decision::Kind::Approve => Action::Approve,
            decision::Kind::Reject => Action::Reject,
            decision::Kind::Cancel | decision::Kind::Unspecified => Action::Cancel,
        };
        let later = if decision.all_rounds { " and later ones" } else { "" };
        let inputs = if has_inputs { ", with ephemeral values" } else { "" };
        call.note(self.audit_entry(action, run.into(), &format!("round {}{later}{inputs}", decision.round)));
    }
}

/// What only an approval needs.
#[derive(Default)]
pub(crate) struct Approving {
    guard: Guard,
    waits: Wait,
    /// Pins a parked run to this process.
    pins: bool,
}

pub(crate) fn record(
    store: &Store,
    id: &str,
    call: &Call,
    decision: Decision,
    approving: Approving,
) -> impl Future<Output = Result<RunRecord, store::Error>> + use<> {
    let receipt = call.receipt(|run: &RunRecord| describe_run(run.clone()).unwrap_or_default());
    let decide = move |run: &RunRecord| {
        decided(run, decision, approving).map_err(|error| store::Error::Undecided(Box::new(error)))
    };
    let (store, id) = (store.clone(), id.to_owned());
    async move { store.decide(&id, receipt, decide).await }
}

fn decided(
    run: &RunRecord,
    asked: Decision,
    Approving { guard, waits, pins }: Approving,
) -> Result<Option<Decided>, Error> {
    let described = describe_run(run.clone())?;
    let Some(decision) = decide(&described, asked)? else { return Ok(None) };
    let stops = decision.kind() != decision::Kind::Approve;
    let Some(decision) = (if stops { Some(decision) } else { guard.count(run, decision)? }) else { return Ok(None) };
    let approval = Some(Approval { round: decision.round, later_rounds: decision.all_rounds, pins })
        .filter(|_| !stops && decision.approvals_missing == 0);
    let mut all = described.decisions;
    all.push(decision);

    let mut logged = None;
    if !run.is_executing {
        let before = latest_status(run)?;
        let status = approval.map(|_| waits.status_after(&before));
        let mut events = ChunkBuilder::after(&run.id, run.last_sequence, &before);
        all.iter().skip(run.logged_decisions as usize).for_each(|it| events.push(Event::Decision(it.clone())));
        status.iter().for_each(|status| events.push(Event::Status(status.clone())));
        let status = status.map(|status| status.encode_to_vec().into());
        logged = Some(LoggedDecisions { chunk: events.take(), decisions: all.len() as u64, status });
    }
    Ok(Some(Decided { decisions: Decisions { all }.encode_to_vec().into(), approval, stops, logged }))
}
