//! Passes on approvals, rejections and cancels.
//!
//! Invariant: an approval is taken only if some live process has the ephemeral values that its run needs.
//! Invariant: each decision is logged once: with it if no process executes the run, and otherwise by that process.

use std::mem::take;
use std::time::Duration;

use prost::Message;
use stackwire_execution::awaited_inputs;
use stackwire_proto::decisions::decide;
use stackwire_proto::v1::event::Event;
use stackwire_proto::v1::input::Source;
use stackwire_proto::v1::run_status::WaitReason;
use stackwire_proto::v1::{
    ApproveRunRequest, CancelRunRequest, Decision, Input, RejectRunRequest, Run, RunStatus, decision,
};
use stackwire_store::{self as store, Approval, Decided, LoggedDecisions, RunRecord, Store};
use tokio::task::spawn_blocking;

use crate::catalog::{describe_run, details_of, latest_status};
use crate::claimed::LocalRunContext;
use crate::details::Decisions;
use crate::log::ChunkBuilder;
use crate::requests::Call;
use crate::rollout::{Turn, turn_of};
use crate::{Error, InvalidRequest, Refusal, Service};

/// How long a cancel waits for the store before it stops a run of this process by itself.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);

/// What an approved run has to wait for, as far as the process that takes the approval can tell.
#[derive(Clone, Copy, Default)]
pub(crate) struct Waits {
    pub(crate) for_turn: bool,
    pub(crate) for_room: bool,
}

impl Waits {
    pub(crate) fn status_after(self, status: &RunStatus) -> RunStatus {
        let (reason, what) = match self {
            Self { for_turn: true, .. } => (WaitReason::GroupTurn, "its turn in its group"),
            Self { for_room: true, .. } => (WaitReason::Room, "room: other runs take all that there is"),
            Self { .. } => return status.waiting(WaitReason::Room, Vec::new()),
        };
        status.waiting(reason, vec![format!("The plan is approved, and waits for {what}.")])
    }
}

impl Service {
    pub async fn approve_run(&self, mut request: ApproveRunRequest) -> Result<Run, Error> {
        let id = take(&mut request.request_id);
        let inputs = take(&mut request.inputs);
        let call = Call::new("ApproveRun", id, &request, &inputs)?;
        self.once(&call, self.approve(&call, request, inputs)).await
    }

    async fn approve(&self, call: &Call, request: ApproveRunRequest, inputs: Vec<Input>) -> Result<Run, Error> {
        let store = self.store_after_recovery().await?;
        let run = store.run(&request.run).await?;
        let described = describe_run(run.clone())?;
        // From here on it names its round, so it cannot slip into the next one.
        let Some(decision) = decide(&described, Decision::from(&request))? else { return Ok(described) };
        let inputs = self.inputs_given_again(&run, inputs).await?;
        let waits = Waits {
            for_turn: turn_of(store, &run).await? != Turn::Now,
            for_room: self.0.dispatcher.run_slots.available_permits() == 0,
        };
        let approve = record(store, &run.id, call, decision, waits, !inputs.is_empty());
        if inputs.is_empty() {
            return describe_run(approve.await?);
        }
        let context = LocalRunContext { project: None, inputs: inputs.into() };
        describe_run(self.0.dispatcher.admit(vec![(run.id.clone(), context)], approve).await?)
    }

    /// Those of an approval's inputs that take the place of the run's. None if the run can do without them.
    async fn inputs_given_again(&self, run: &RunRecord, inputs: Vec<Input>) -> Result<Vec<Input>, Error> {
        let awaited = details_of(run)?.ephemeral_inputs;
        let (inputs, missing) = spawn_blocking(move || awaited_inputs(&awaited, &inputs)).await??;
        // What happens to be in an approver's environment must not displace the values that the run was planned with.
        let is_ambient = inputs.iter().all(|input| matches!(input.source, Some(Source::Environment(_))));
        if (is_ambient && run.has_holder) || (inputs.is_empty() && missing.is_empty()) {
            Ok(Vec::new())
        } else if !self.0.options.takes_any_run {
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
        let call = Call::new("RejectRun", take(&mut request.request_id), &request, &[])?;
        self.once(&call, self.stop(&call, &request.run, Decision::from(&request))).await
    }

    pub async fn cancel_run(&self, mut request: CancelRunRequest) -> Result<Run, Error> {
        let call = Call::new("CancelRun", take(&mut request.request_id), &request, &[])?;
        let mut stored = std::pin::pin!(self.once(&call, self.stop(&call, &request.run, Decision::from(&request))));
        let in_time = tokio::time::timeout(CANCEL_TIMEOUT, &mut stored).await;
        // A run of this process stops even if the store cannot be written.
        if matches!(in_time, Err(_) | Ok(Err(Error::Store(_)))) {
            self.0.dispatcher.cancel(&request.run);
        }
        match in_time {
            Ok(answer) => answer,
            Err(_) => stored.await,
        }
    }

    async fn stop(&self, call: &Call, id: &str, decision: Decision) -> Result<Run, Error> {
        let store = self.store_after_recovery().await?;
        let run = record(store, id, call, decision, Waits::default(), false).await?;
        // There may be no server left to end it.
        if run.parked && !self.0.options.takes_any_run {
            self.end_cancelled_runs(store).await?;
        }
        describe_run(run)
    }
}

/// `pins` pins a parked run to this process.
pub(crate) async fn record(
    store: &Store,
    id: &str,
    call: &Call,
    decision: Decision,
    waits: Waits,
    pins: bool,
) -> Result<RunRecord, store::Error> {
    let receipt = call.receipt(|run: &RunRecord| describe_run(run.clone()).unwrap_or_default());
    let decide = move |run: &RunRecord| {
        decided(run, decision, waits, pins).map_err(|error| store::Error::Undecided(Box::new(error)))
    };
    store.decide(id, receipt, decide).await
}

fn decided(run: &RunRecord, asked: Decision, waits: Waits, pins: bool) -> Result<Option<Decided>, Error> {
    let described = describe_run(run.clone())?;
    let Some(decision) = decide(&described, asked)? else { return Ok(None) };
    let mut approval = None;
    if decision.kind() == decision::Kind::Approve {
        approval = Some(Approval { round: decision.round, later_rounds: decision.all_rounds, pins });
    }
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
    Ok(Some(Decided { decisions: Decisions { all }.encode_to_vec().into(), approval, logged }))
}
