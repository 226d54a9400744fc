//! Ends a run that cannot end itself, and gives an outcome to whatever its log has left without one.
//!
//! Invariant: the start and the result of each step are stored with the state, so the log alone says what was done.

use std::collections::BTreeMap;

use prost::Message;
use stackwire_proto::terraform1::stacks::planned_change::action_invocation_instance::ActionTrigger;
use stackwire_proto::terraform1::stacks::planned_change::change_description::Description;
use stackwire_proto::terraform1::stacks::planned_change::{ActionInvocationInstance, ResourceInstance};
use stackwire_proto::terraform1::stacks::stack_change_progress::action_invocation_status as action_status;
use stackwire_proto::terraform1::stacks::stack_change_progress::outcome::Kind;
use stackwire_proto::terraform1::stacks::stack_change_progress::resource_instance_status::Status;
use stackwire_proto::terraform1::stacks::stack_change_progress::{
    ActionOutcome, ComponentOutcome, Event as Progress, Outcome, ResourceActionTrigger, ResourceOutcome, StepDone,
};
use stackwire_proto::terraform1::stacks::step::Kind as Step;
use stackwire_proto::terraform1::stacks::{Deferred, ResourceInstanceObjectInStackAddr, StackChangeProgress};
use stackwire_proto::v1::run_status::{EndReason, Phase};
use stackwire_proto::v1::{RunStatus, Totals, event};
use stackwire_rpcapi::diagnostics::describe_error;
use stackwire_rpcapi::encoding::parts;
use stackwire_store::{Claim, Commit, Error, Store};
use stackwire_worker::ChunkBuilder;
use stackwire_worker::protocol::Abandonment;

use crate::catalog::{decisions_of, latest_status};
use crate::log::Piece;

/// Why a run that cannot end itself is ended.
#[derive(Clone)]
pub(crate) enum Cause {
    ProcessDied,
    /// It has this name.
    WorkerLost(String),
    Abandoned(Abandonment),
}

/// Gives the final phase.
pub(crate) async fn end_from_log(store: &Store, claim: Claim, cause: Cause) -> Result<Phase, Error> {
    let before = latest_status(&claim.run).unwrap_or_default();
    let mut events = ChunkBuilder::after(&claim.run.id, claim.run.last_sequence, &before);
    let decisions = decisions_of(&claim.run).unwrap_or_default().into_iter();
    decisions.skip(claim.run.logged_decisions as usize).for_each(|it| events.push(event::Event::Decision(it)));
    let (reason, sentence) = match cause {
        Cause::ProcessDied => {
            (EndReason::ProcessDied, "The process that held this run died, or lost the store.".into())
        }
        Cause::WorkerLost(name) => {
            (EndReason::ProcessDied, format!("Worker `{name}` died, or lost its server or its token."))
        }
        Cause::Abandoned(Abandonment::StoreFailed(why)) => {
            (EndReason::StoreFailed, format!("The run stopped, since it cannot be recorded: {why}."))
        }
        Cause::Abandoned(Abandonment::WorkerFailed(sentence)) => {
            events.push(event::Event::Diagnostic(describe_error("The run has crashed", &sentence)));
            (EndReason::WorkerFailed, sentence)
        }
    };
    let mut reasons = vec![sentence];
    let mut round = read_last_round(store, &claim).await?;
    let mut applied = before.applied;
    for outcome in round.missing_outcomes() {
        round.done += Totals::done_by(&outcome);
        events.push(event::Event::Progress(StackChangeProgress { event: Some(outcome) }));
    }
    if before.phase() == Phase::Applying {
        *applied.get_or_insert_default() += round.done;
        reasons.push(
            "State holds each change that ended, and a pending operation for each call that a provider had not answered.".to_owned(),
        );
    }
    let status = RunStatus { applied, ..before.ended(reason, reasons) };
    let (phase, encoded) = (status.phase(), status.encode_to_vec());
    events.push(event::Event::Status(status));
    tracing::info!(run = claim.run.id, "a run was interrupted");
    let commit = Commit { log: Some(events.take()), statuses: vec![encoded.into()], ends: true, ..Commit::default() };
    store.commit(&claim.lease, commit).await.map(|()| phase)
}

/// A damaged log gives what can be read of it, since the run has to end all the same.
async fn read_last_round(store: &Store, claim: &Claim) -> Result<Round, Error> {
    let mut round = Round::default();
    let mut next = 1;
    while next <= claim.run.last_sequence {
        let pieces = Piece::all_of(&store.read_log(&claim.run.id, next, false).await?.chunks).unwrap_or_default();
        let Some(last) = pieces.last().map(|piece| piece.last) else { break };
        let events = pieces.iter().flat_map(|piece| Vec::from_iter(piece.from(next).events().flatten()));
        events.filter_map(|event| event.event).for_each(|event| round.fold(event));
        next = last + 1;
    }
    Ok(round)
}

/// What has no outcome yet.
#[derive(Default)]
struct Round {
    is_applying: bool,
    /// Those of the plan, which the apply has to end again.
    all_components: Vec<String>,
    /// Each with whether it has begun.
    components: BTreeMap<String, bool>,
    /// The outcomes of those that the plan defers, and for which it has no step.
    wholly_deferred: BTreeMap<String, Outcome>,
    resources: BTreeMap<ObjectKey, Change>,
    actions: BTreeMap<ActionKey, ActionOutcome>,
    done: Totals,
}

type ObjectKey = [String; 3];
type ActionKey = Vec<u8>;

struct Change {
    /// As it would be given now.
    outcome: ResourceOutcome,
    steps_left: Vec<i32>,
    awaits_provisioners: bool,
}

fn key_of(addr: &ResourceInstanceObjectInStackAddr) -> ObjectKey {
    [&addr.component_instance_addr, &addr.resource_instance_addr, &addr.deposed_key].map(String::clone)
}

/// A trigger names one entry of one resource instance's `action_trigger` blocks, and so one invocation.
fn action_key(trigger: &ResourceActionTrigger) -> ActionKey {
    trigger.encode_to_vec()
}

fn outcome(kind: Kind) -> Option<Outcome> {
    Some(Outcome { kind: kind.into(), ..Outcome::default() })
}

fn outcome_if_not_begun(deferred: Option<Deferred>) -> Option<Outcome> {
    match deferred {
        Some(Deferred { reason }) => Some(Outcome { kind: Kind::Deferred.into(), reason, blocked_by: None }),
        None => outcome(Kind::Cancelled),
    }
}

impl Round {
    fn fold(&mut self, event: event::Event) {
        match event {
            event::Event::Status(status) if status.phase() == Phase::Planning => *self = Round::default(),
            event::Event::Status(status) if status.phase() == Phase::Applying => {
                self.is_applying = true;
                self.components = self.all_components.drain(..).map(|addr| (addr, false)).collect();
                for ([component, ..], _) in self.resources.iter().filter(|(_, change)| !change.steps_left.is_empty()) {
                    self.wholly_deferred.remove(component);
                }
            }
            event::Event::PlannedChange(change) => match change.description {
                Some(Description::ResourceInstancePlanned(resource)) => self.plan_resource(Some(resource), None),
                Some(Description::ResourceInstanceDeferred(it)) => {
                    self.plan_resource(it.resource_instance, it.deferred)
                }
                Some(Description::ActionInvocationPlanned(action)) => self.plan_action(Some(action), None),
                Some(Description::ActionInvocationDeferred(it)) => self.plan_action(it.action_invocation, it.deferred),
                _ => {}
            },
            event::Event::Progress(StackChangeProgress { event: Some(progress) }) => {
                self.done += Totals::done_by(&progress);
                self.progress(progress);
            }
            _ => {}
        }
    }

    fn plan_resource(&mut self, resource: Option<ResourceInstance>, deferred: Option<Deferred>) {
        let Some(ResourceInstance { addr: Some(addr), steps, action_reason, .. }) = resource else { return };
        if steps.is_empty() && deferred.is_none() {
            return;
        }
        let key = key_of(&addr);
        let outcome = ResourceOutcome {
            outcome: outcome_if_not_begun(deferred),
            done: Vec::new(),
            left_tainted: action_reason.ends_with("BecauseTainted"),
            left_deposed_key: addr.deposed_key.clone(),
            addr: Some(addr),
        };
        self.resources.insert(key, Change { outcome, steps_left: steps, awaits_provisioners: false });
    }

    fn plan_action(&mut self, action: Option<ActionInvocationInstance>, deferred: Option<Deferred>) {
        let Some(ActionInvocationInstance { addr, action_trigger, .. }) = action else { return };
        let Some(ActionTrigger::ResourceActionTrigger(planned)) = action_trigger else { return };
        // The wire has this message twice, with the same numbers.
        let trigger = ResourceActionTrigger::decode(&*planned.encode_to_vec()).unwrap_or_default();
        let key = action_key(&trigger);
        self.actions
            .insert(key, ActionOutcome { addr, trigger: Some(trigger), outcome: outcome_if_not_begun(deferred) });
    }

    fn announce(&mut self, addrs: impl IntoIterator<Item = String>) {
        for addr in addrs.into_iter().filter(|_| !self.is_applying) {
            self.components.entry(addr).or_default();
        }
    }

    fn progress(&mut self, progress: Progress) -> Option<()> {
        match progress {
            Progress::ComponentInstances(it) => self.announce(it.instance_addrs),
            Progress::ExpansionUnknown(it) => self.announce(it.existing_addrs.into_iter().chain([it.placeholder_addr])),
            Progress::RemovedInstance(it) => self.announce([it.addr?.text]),
            Progress::ComponentInstanceStatus(it) => {
                *self.components.get_mut(&it.addr?.component_instance_addr)? = true
            }
            Progress::ComponentOutcome(it) => {
                let addr = it.addr?.component_instance_addr;
                self.components.remove(&addr);
                if let Some(outcome) = it.outcome.filter(|outcome| outcome.kind() == Kind::Deferred) {
                    self.wholly_deferred.insert(addr.clone(), outcome);
                }
                self.all_components.push(addr);
            }
            Progress::ResourceInstanceStatus(it) if self.is_applying => {
                let kind = match it.status() {
                    Status::Applying => Kind::Unknown,
                    Status::Errored => Kind::Failed,
                    _ => return None,
                };
                let mut key = key_of(&it.addr?);
                // The old object of a replacement is deleted under a key that the plan does not have.
                if !self.resources.contains_key(&key) {
                    key[2].clear();
                }
                self.resources.get_mut(&key)?.outcome.outcome = outcome(kind);
            }
            Progress::StepDone(it) => self.resources.get_mut(&key_of(it.addr.as_ref()?))?.take_step(&it),
            Progress::ResourceOutcome(it) => drop(self.resources.remove(&key_of(&it.addr?))),
            Progress::ActionInvocationStatus(it) => {
                let kind = match it.status() {
                    action_status::Status::Running => Kind::Unknown,
                    action_status::Status::Completed => Kind::Applied,
                    _ => return None,
                };
                let action_status::ActionTrigger::ResourceActionTrigger(trigger) = it.action_trigger? else {
                    return None;
                };
                self.actions.get_mut(&action_key(&trigger))?.outcome = outcome(kind);
            }
            Progress::ActionOutcome(it) => drop(self.actions.remove(&action_key(&it.trigger?))),
            _ => {}
        }
        None
    }

    fn missing_outcomes(&mut self) -> Vec<Progress> {
        let mut missing = Vec::new();
        if self.is_applying {
            let resources = std::mem::take(&mut self.resources).into_values();
            missing.extend(resources.map(|change| Progress::ResourceOutcome(change.outcome)));
            missing.extend(std::mem::take(&mut self.actions).into_values().map(Progress::ActionOutcome));
        }
        // The announced instances of stacks are among these, and are no component's address.
        for (text, &has_begun) in &self.components {
            let Ok(addr) = text.parse() else { continue };
            let cut_off = outcome(if has_begun { Kind::Unknown } else { Kind::Cancelled });
            let outcome = self.wholly_deferred.remove(text).or(cut_off);
            missing.push(Progress::ComponentOutcome(ComponentOutcome { addr: parts::component(&addr), outcome }));
        }
        missing
    }
}

impl Change {
    fn take_step(&mut self, done: &StepDone) {
        let so_far = &mut self.outcome;
        so_far.done.push(done.step);
        let is_creating_first = so_far.done.contains(&Step::Depose.into());
        match done.step() {
            Step::Create | Step::Provision => {
                (so_far.left_tainted, self.awaits_provisioners) = (done.unfinished, done.unfinished)
            }
            Step::Depose => (so_far.left_tainted, so_far.left_deposed_key) = (false, done.deposed_key.clone()),
            Step::Restore => so_far.left_deposed_key.clear(),
            Step::Delete | Step::Forget => {
                so_far.left_tainted &= is_creating_first;
                so_far.left_deposed_key.clear();
            }
            _ => {}
        }
        let stands_for =
            |step: &i32| *step == done.step || (done.step() == Step::Forget && *step == Step::Delete as i32);
        self.steps_left.retain(|step| !stands_for(step));
        let is_deferred = so_far.outcome.as_ref().is_some_and(|it| it.kind() == Kind::Deferred);
        // These leave the create that they belong to in flight.
        let is_in_flight = self.awaits_provisioners || matches!(done.step(), Step::Depose | Step::Restore);
        if !is_deferred && !is_in_flight {
            so_far.outcome = outcome(if self.steps_left.is_empty() { Kind::Applied } else { Kind::Cancelled });
        }
    }
}
