//! One history: edits, faults and rounds in turn, and then rounds without faults until nothing is left to do.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use stackwire_engine::{Mode, Plan};
use stackwire_hooks::{Action, Operation as Change};
use stackwire_test_provider::{Effect, Fault, Operation};
use tokio_util::sync::CancellationToken;

use super::design::{self, Unit};
use super::edits::Editor;
use super::files::files;
use super::promises::{self, Verdict, ensure, name_of};
use crate::rig::Rig;

/// Far more than the longest chain of unknown keys needs.
const MOST_ROUNDS: usize = 20;

const FAULTS: [(Operation, Effect); 14] = [
    (Operation::Create, Effect::Error),
    (Operation::Create, Effect::Partial),
    (Operation::Create, Effect::Crash),
    (Operation::Create, Effect::Inconsistent),
    (Operation::Create, Effect::Unknown),
    (Operation::Update, Effect::Error),
    (Operation::Update, Effect::Partial),
    (Operation::Update, Effect::Crash),
    (Operation::Update, Effect::Null),
    (Operation::Delete, Effect::Error),
    (Operation::Delete, Effect::Error),
    (Operation::Delete, Effect::Partial),
    (Operation::Delete, Effect::Crash),
    (Operation::Plan, Effect::Error),
];

pub struct History {
    random: Rng,
    editor: Editor,
    design: Vec<Unit>,
    rig: Rig,
    /// The ids of the objects that a plan has said to forget.
    forgotten: BTreeSet<String>,
    story: Arc<Mutex<String>>,
}

/// How a round went.
struct Round {
    /// The plan was complete, and it and its apply succeeded.
    is_last: bool,
    changed_cloud: bool,
    is_stuck_on_a_departure: bool,
}

impl History {
    /// Writes what happens to `story`, which outlives a panic.
    pub fn new(seed: u64, story: Arc<Mutex<String>>) -> Self {
        // The engine draws deposed keys and the ids of notes from the thread's generator.
        fastrand::seed(seed);
        let mut random = Rng::with_seed(seed);
        let (mut editor, rig) = (Editor::new(random.fork()), Rig::new());
        *rig.store.jitter.lock() = Some(random.fork());
        History { design: editor.design(), editor, random, rig, forgotten: BTreeSet::new(), story }
    }

    pub async fn run(&mut self) -> Verdict {
        self.tell(format!("start with{}", design::outline(&self.design, 1)));
        self.rig.configure(&files(&self.design));
        let mut is_settled = self.random.u8(..4) > 0;
        if is_settled {
            self.converge(Mode::Normal).await?;
        }
        for _ in 0..self.random.u8(2..=4) {
            let is_harmless = self.edit();
            let has_drifted = self.random.u8(..8) == 0 && self.drift();
            let mode = match self.random.u8(..16) {
                0 => Mode::Destroy,
                1 => Mode::RefreshOnly,
                _ => Mode::Normal,
            };
            let has_faults = self.random.u8(..3) > 0;
            let round = self.round(mode, has_faults).await?;
            let must_not_change = match mode {
                Mode::Normal => is_settled && is_harmless && !has_drifted,
                _ => mode == Mode::RefreshOnly,
            };
            ensure(!(must_not_change && round.changed_cloud), || "the cloud was changed for no reason".into())?;
            is_settled = round.is_last && mode == Mode::Normal;
        }
        if self.random.u8(..4) > 0 {
            self.converge(Mode::Normal).await?;
            let plan = self.rig.plan(Mode::Normal).await.ok_or("the last plan failed")?;
            let mut objects = plan.components.values().flat_map(|component| &component.objects);
            let is_empty = objects.all(|object| promises::due(object) == Some(Action::NoOp));
            ensure(is_empty && self.rig.is_complete(&plan), || "the last plan is not empty".into())?;
            if self.random.bool() {
                return Ok(());
            }
        }
        self.converge(Mode::Destroy).await?;
        let state = self.rig.store.state.lock();
        ensure(state.components.is_empty(), || format!("a destroy has left {:?}", state.components.keys()))
    }

    pub fn files(&self) -> String {
        files(&self.design)
    }

    fn tell(&self, line: impl AsRef<str>) {
        self.story.lock().extend([line.as_ref(), "\n"]);
    }

    /// Says whether all the edits are harmless.
    fn edit(&mut self) -> bool {
        let mut are_harmless = true;
        for _ in 0..self.random.u8(1..=4) {
            let edit = self.editor.edit_stack(&mut self.design, 0);
            self.tell(format!("edit: {}", edit.description));
            are_harmless &= edit.is_harmless;
        }
        self.rig.configure(&files(&self.design));
        are_harmless
    }

    /// Changes or deletes an object behind the engine's back, if there is one.
    fn drift(&mut self) -> bool {
        let Some(id) = self.random.choice(self.rig.cloud.ids()) else { return false };
        let was_deleted = self.rig.cloud.with(|world| {
            world.objects.get_mut(&id).unwrap()["value"] = "drifted".into();
            world.delete(&id).is_ok()
        });
        self.rig.cloud.take_log();
        self.tell(format!("drift: {id} is {}", if was_deleted { "deleted" } else { "changed" }));
        true
    }

    async fn converge(&mut self, mode: Mode) -> Verdict {
        for _ in 0..MOST_ROUNDS {
            let round = self.round(mode, false).await?;
            if round.is_last {
                return Ok(());
            }
            // Keys stay unknown for good if they come from something that is to go and was never created. As in
            // Terraform, nothing is deleted under them, so the user has to write them out.
            if round.is_stuck_on_a_departure && design::ungate(&mut self.design) {
                self.tell("edit: the keys of all units are written out");
                self.rig.configure(&files(&self.design));
            }
        }
        Err("the stack does not converge".into())
    }

    async fn round(&mut self, mode: Mode, has_faults: bool) -> Verdict<Round> {
        self.tell(format!("round: {mode:?}"));
        self.rig.stop = CancellationToken::new();
        if has_faults && self.random.u8(..5) == 0 {
            let on = self.random.choice([Operation::Read, Operation::Plan]).unwrap();
            let effect = if self.random.u8(..4) == 0 { Effect::Error } else { Effect::Defer };
            let id = self.random.choice(self.rig.cloud.ids());
            id.iter().for_each(|id| self.inject(on, effect, name_of(id)));
        }
        let plan = self.rig.plan(mode).await;
        self.rig.cloud.clear_faults();
        let is_complete = plan.as_ref().is_some_and(|plan| self.rig.is_complete(plan));
        let succeeded = match &plan {
            Some(plan) => self.apply(plan, has_faults).await?,
            None => false,
        };
        let (log, diagnostics) = (self.rig.cloud.take_log(), self.rig.heard.diagnostics());
        log.iter().for_each(|change| self.tell(format!("  cloud: {change}")));
        diagnostics.iter().for_each(|diagnostic| self.tell(format!("  said: {}", diagnostic.replace('\n', " "))));

        let (unended, misuse) = (self.rig.heard.unended_statuses(), self.rig.cloud.with(|it| it.misuse.clone()));
        ensure(unended.is_empty(), || format!("statuses have not ended: {unended:?}"))?;
        ensure(misuse.is_empty(), || format!("the provider was misused: {misuse:?}"))?;
        let was_refused = self.rig.heard.said("is still needed by");
        ensure(succeeded || has_faults || was_refused, || "the round failed without a fault".into())?;
        plan.iter().try_for_each(|plan| promises::nothing_was_refused(&diagnostics, plan))?;
        self.resolve_notes()?;
        if !has_faults && log.is_empty() && self.rig.heard.said(promises::NO_ORDER) {
            self.untangle(&diagnostics);
        }
        let is_last = succeeded && is_complete;
        if is_last && mode != Mode::RefreshOnly {
            self.check_result(mode)?;
        }
        Ok(Round {
            is_last,
            changed_cloud: !log.is_empty(),
            is_stuck_on_a_departure: plan.iter().any(promises::is_stuck_on_a_departure),
        })
    }

    async fn apply(&mut self, plan: &Plan, has_faults: bool) -> Verdict<bool> {
        let mut changes = Vec::new();
        for object in plan.components.values().flat_map(|component| &component.objects) {
            let Some(change) = object.change.as_ref().filter(|it| it.action != Action::NoOp) else { continue };
            let waits = if change.deferred.is_some() { ", deferred" } else { "" };
            self.tell(format!("  plan: {:?} {}.{}{waits}", change.action, object.component, object.addr));
            let name = [&change.after, &change.before].iter().find_map(|value| value.get("name")?.as_str());
            changes.extend(name.zip(promises::due(object)));
        }
        promises::removals_are_as_asked(plan, &self.design)?;
        self.hand_over_forgotten(plan);
        let stop_after = if has_faults { self.plant_faults(&changes) } else { None };

        let (cloud, forgotten, verdict) =
            (self.rig.cloud.clone(), self.forgotten.clone(), Arc::new(Mutex::new(Ok(()))));
        let first_breach = verdict.clone();
        *self.rig.store.watcher.lock() = Some(Box::new(move |state| {
            let mut verdict = first_breach.lock();
            if verdict.is_ok() {
                *verdict = cloud.with(|world| promises::nothing_is_lost(state, world, &forgotten).map(drop));
            }
        }));
        let stopping = async {
            if let Some(delay) = stop_after {
                tokio::time::sleep(delay).await;
                self.rig.stop.cancel();
            }
        };
        let (succeeded, ()) = tokio::join!(self.rig.apply(plan.clone()), stopping);
        *self.rig.store.records_left.lock() = None;
        self.rig.cloud.clear_faults();
        // What is still in the state has not been forgotten after all.
        self.rig.stored_ids().iter().for_each(|id| _ = self.forgotten.remove(id));
        verdict.lock().clone().map(|()| succeeded)
    }

    /// Whoever takes a forgotten object over sees to it that it needs nothing of the stack.
    fn hand_over_forgotten(&mut self, plan: &Plan) {
        for (id, _) in promises::planned(plan).filter(|(_, object)| promises::due(object) == Some(Action::Forget)) {
            self.forgotten.insert(id.to_owned());
            self.rig.cloud.with(|world| world.objects.get_mut(id).map(|object| object["needs"].take()));
        }
    }

    /// Aims at the changes that are planned. Returns when to stop the apply, if at all.
    fn plant_faults(&mut self, changes: &[(&str, Action)]) -> Option<Duration> {
        match self.random.u8(..6) {
            0 => {
                let records = self.random.usize(..3 * changes.len() + 6);
                self.tell(format!("  fault: the store is gone after {records} records"));
                *self.rig.store.records_left.lock() = Some(records as u32);
            }
            1 => {
                let delay = Duration::from_millis(self.random.u64(..2000));
                self.tell(format!("  fault: a stop after {delay:?}"));
                if let Some((name, _)) = self.random.choice(changes) {
                    self.inject(Operation::Create, Effect::Hang, name);
                }
                return Some(delay);
            }
            _ => {
                for _ in 0..self.random.u8(1..=2) {
                    let &(name, action) = self.random.choice(changes)?;
                    let fits = |(on, _): &(Operation, Effect)| match on {
                        Operation::Create => action == Action::Create || action.is_replace(),
                        Operation::Update => action == Action::Update,
                        Operation::Delete => action == Action::Delete || action.is_replace(),
                        _ => true,
                    };
                    let (on, effect) = self.random.choice(Vec::from_iter(FAULTS.into_iter().filter(fits)))?;
                    self.inject(on, effect, name);
                }
            }
        }
        None
    }

    fn inject(&mut self, on: Operation, effect: Effect, name: &str) {
        self.tell(format!("  fault: {effect:?} in the {on:?} of {name}"));
        self.rig.cloud.inject(Fault::new(on, effect).named(name).after(Duration::from_millis(self.random.u64(..300))));
    }

    /// Does what the warning about an interrupted create asks: deletes the object by hand, and clears the note.
    fn resolve_notes(&mut self) -> Verdict {
        let mut state = self.rig.store.state.lock();
        for id in self.rig.cloud.with(|world| promises::nothing_is_lost(&state, world, &self.forgotten))? {
            self.tell(format!("  resolve: {id} is deleted by hand"));
            self.rig.cloud.with(|world| world.delete(&id))?;
        }
        self.rig.cloud.take_log();
        state.components.values_mut().for_each(|it| it.notes.retain(|note| note.operation != Change::Create));
        Ok(())
    }

    /// Where Terraform refuses to plan a cycle, the cloud refuses a delete. Either way the user has to step in.
    fn untangle(&self, diagnostics: &[String]) {
        for (id, user) in diagnostics.iter().filter_map(|diagnostic| promises::refusal(diagnostic)) {
            self.tell(format!("  resolve: {user} is made to let go of {id} by hand"));
            self.rig.cloud.with(|world| world.objects.get_mut(user).map(|object| object["needs"].take()));
        }
    }

    fn check_result(&self, mode: Mode) -> Verdict {
        let wanted = if mode == Mode::Destroy { Vec::new() } else { design::wanted(&self.design) };
        self.rig.cloud.with(|world| promises::cloud_is_as_wanted(world, &wanted, &self.forgotten))?;
        let stored = self.rig.stored_ids();
        ensure(stored.len() == wanted.len(), || format!("the state holds what the cloud does not: {stored:?}"))?;
        let state = self.rig.store.state.lock();
        ensure(state.components.values().all(|it| it.notes.is_empty()), || "a note is left".into())
    }
}
