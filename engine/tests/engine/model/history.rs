//! One history: edits, faults and rounds in turn, and then rounds without faults until nothing is left to do.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use stackwire_addrs::{ComponentInstanceAddr, ObjectAddr};
use stackwire_engine::{Mode, Plan, PlannedObject, Refresh};
use stackwire_hooks::{Action, Operation as Change};
use stackwire_test_provider::{Cloud, Effect, Fault, Operation};

use super::design::{self, Fate, Id, Link, Place, Repetition, Unit};
use super::edits::Editor;
use super::files::files;
use super::invariants::{self, Verdict, ensure, name_of};
use super::outcomes::{self, Applied};
use crate::fixture::Fixture;
use crate::store;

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

use super::partial;

pub struct History {
    random: Rng,
    refreshes: Rng,
    /// A change may have gone through although it failed. A run then reads every object, until one has succeeded.
    has_failed_change: bool,
    editor: Editor,
    design: Vec<Unit>,
    renames: partial::Renames,
    fixture: Fixture,
    /// The ids of the objects that a plan has said to forget.
    forgotten: BTreeSet<String>,
    story: Arc<Mutex<String>>,
}

/// How a round went.
struct Round {
    /// The plan was complete, and it and its apply succeeded.
    is_last: bool,
    changed_cloud: bool,
    /// If the apply failed, the resources that it was to change.
    unfinished: Vec<Id>,
}

impl History {
    /// Writes what happens to `story`, which outlives a panic.
    pub fn new(seed: u64, story: Arc<Mutex<String>>) -> Self {
        // The engine draws deposed keys and the ids of pending operations from the thread's generator.
        fastrand::seed(seed);
        let mut random = Rng::with_seed(seed);
        let mut editor = Editor::new(random.fork());
        let fixture = Fixture::new();
        *fixture.store.jitter.lock() = Some(random.fork());
        History {
            design: editor.design(),
            editor,
            random,
            refreshes: Rng::with_seed(!seed),
            has_failed_change: false,
            renames: Default::default(),
            fixture,
            forgotten: BTreeSet::new(),
            story,
        }
    }

    pub async fn run(&mut self) -> Verdict {
        self.tell(format!("start with{}", design::outline(&self.design, 1)));
        self.fixture.configure(&self.files());
        let mut is_settled = self.random.u8(..4) > 0;
        if is_settled {
            self.converge(Mode::Normal).await?;
        }
        let mut unfinished = Vec::new();
        let mut has_ever_drifted = false;
        let mut earlier = self.design.clone();
        for _ in 0..self.random.u8(2..=5) {
            let before = self.design.clone();
            let defers_a_user = self.random.u8(..4) == 0;
            let is_harmless = self.edit(&unfinished, &mut earlier, defers_a_user);
            let has_drifted = self.random.u8(..8) == 0 && self.drift();
            let mode = match self.random.u8(..16) {
                0 => Mode::Destroy,
                1 => Mode::RefreshOnly,
                _ => Mode::Normal,
            };
            self.import_is_refused_unless_forgotten().await?;
            let was_partial = self.random.u8(..3) == 0 && self.partial_round(mode).await?;
            if defers_a_user {
                self.defer_a_user();
            }
            let has_faults = self.random.u8(..3) > 0;
            has_ever_drifted |= has_drifted;
            // Such a plan relies on what is stored, so drift is beyond it.
            if !has_ever_drifted && self.refreshes.bool() && !self.has_failed_change {
                self.tell("refresh: changed");
                self.fixture.refresh = Refresh::Changed;
            }
            let round = self.round(mode, has_faults).await?;
            self.fixture.refresh = Refresh::All;
            let must_not_change = match mode {
                Mode::Normal => is_settled && is_harmless && !has_drifted && !was_partial,
                _ => mode == Mode::RefreshOnly,
            };
            ensure(!(must_not_change && round.changed_cloud), || "the cloud was changed for no reason".into())?;
            is_settled = round.is_last && mode == Mode::Normal;
            self.has_failed_change &= !is_settled;
            (unfinished, earlier) = (round.unfinished, before);
        }
        if self.random.u8(..4) > 0 {
            self.converge(Mode::Normal).await?;
            let plan = self.fixture.plan(Mode::Normal).await.ok_or("the last plan failed")?;
            let mut objects = plan.components.values().flat_map(|component| &component.objects);
            let is_empty = objects.all(|object| invariants::due(object) == Some(Action::NoOp));
            ensure(is_empty && self.fixture.is_complete(&plan), || "the last plan is not empty".into())?;
            if self.random.bool() {
                return Ok(());
            }
        }
        self.converge(Mode::Destroy).await?;
        let state = self.fixture.store.state.lock();
        ensure(state.components.is_empty(), || format!("a destroy has left {:?}", state.components.keys()))
    }

    pub fn files(&self) -> String {
        self.renames.apply_to(files(&self.design), &self.design)
    }

    fn tell(&self, line: impl AsRef<str>) {
        self.story.lock().extend([line.as_ref(), "\n"]);
    }

    /// Says whether all the edits are harmless. `unfinished` are the resources that a failed apply was to change, and
    /// `earlier` is the design before the edits which that apply was for.
    fn edit(&mut self, unfinished: &[Id], earlier: &mut [Unit], replaces: bool) -> bool {
        let mut edits = Vec::new();
        for &id in unfinished {
            if self.random.bool() {
                edits.extend(self.editor.edit_resource(&mut self.design, earlier, id));
            }
        }
        for _ in 0..self.random.u8(u8::from(edits.is_empty())..=3) {
            edits.push(self.editor.edit_stack(&mut self.design, 0));
        }
        if replaces {
            edits.extend(self.editor.replace_a_dependency(&mut self.design));
        }
        if self.random.u8(..3) == 0 {
            let world = self.fixture.cloud.world();
            let stored = self.fixture.stored_ids();
            let free_object = |name: &str| {
                let mut named = stored.iter().filter(|id| name_of(id) == name);
                let id = named.next()?;
                if named.next().is_some() {
                    return None;
                }
                world.clone().delete(id).ok().map(|()| id.clone())
            };
            edits.extend(self.editor.change_component(&mut self.design, free_object));
            for id in design::resources(&mut self.design).filter_map(|it| it.origin.as_ref()?.import.as_ref()) {
                detach(&self.fixture.cloud, id);
            }
        }
        if self.random.u8(..3) == 0
            && let Some(id) = self.renames.rename_one(&self.design, &mut self.random)
        {
            self.tell(format!("edit: u{id} is renamed in stackwire.hcl"));
        }
        edits.iter().for_each(|edit| self.tell(format!("edit: {}", edit.description)));
        self.drop_stale_imports();
        self.fixture.configure(&self.files());
        edits.iter().all(|edit| edit.is_harmless)
    }

    /// A user takes out an `import` block that has done its work, or that no longer fits. Says whether there was one.
    fn drop_stale_imports(&mut self) -> bool {
        let forgetting = design::resources(&mut self.design).filter(|it| it.fate == Fate::Forgotten);
        let forgetting: Vec<_> = forgetting.map(|it| it.id).collect();
        let state = self.fixture.store.state.lock();
        let existing = self.fixture.cloud.ids();
        let mut has_dropped = false;
        for resource in design::resources(&mut self.design) {
            let fits = resource.fate == Fate::Declared
                && resource.places == [Place::Root]
                && matches!(resource.repetition, Repetition::Single);
            let Some(origin) = &mut resource.origin else { continue };
            let is_free = |id: &String| {
                let mut holders = store::objects(&state).filter(|(held, ..)| held == id);
                holders.all(|(_, component, addr)| resource_at(component, addr) == Some(origin.resource))
            };
            let is_due = origin.import.as_ref().is_some_and(|id| existing.contains(id) && is_free(id));
            if !(fits && is_due && forgetting.contains(&origin.resource)) {
                has_dropped |= origin.import.take().is_some();
            }
        }
        has_dropped
    }

    /// Tries an import without the `removed` block that goes with it.
    async fn import_is_refused_unless_forgotten(&mut self) -> Verdict {
        self.drop_stale_imports();
        let mut mistaken = self.design.clone();
        let stored = self.fixture.stored_ids();
        let declared = design::components(&mut mistaken).into_iter().filter(|home| home.path.is_some());
        let mut resources: Vec<_> = declared.flat_map(|home| home.module).collect();
        let mut origins = resources.iter().filter_map(|it| it.origin.clone());
        let origin = origins.find(|origin| origin.import.as_ref().is_some_and(|id| stored.contains(id)));
        let mut verdict = Ok(());
        if let Some(old) = origin.and_then(|origin| resources.iter_mut().find(|it| it.id == origin.resource)) {
            old.fate = Fate::Destroyed;
            self.fixture.configure(&self.renames.apply_to(files(&mistaken), &mistaken));
            verdict = ensure(self.fixture.plan(Mode::Normal).await.is_none(), || "a held object is imported".into());
        }
        self.fixture.configure(&self.files());
        verdict
    }

    /// Has the provider defer, in the next plan, the change of an object that needs another.
    fn defer_a_user(&mut self) {
        let objects = self.fixture.cloud.world().objects;
        let users = objects.iter().filter(|(id, it)| !id.contains("anchor") && !it["needs"][0].is_null());
        if let Some((id, _)) = self.random.choice(Vec::from_iter(users)) {
            self.inject(Operation::Plan, Effect::Defer, name_of(id));
        }
    }

    /// Changes or deletes an object behind the engine's back, if there is one.
    fn drift(&mut self) -> bool {
        let Some(id) = self.random.choice(self.fixture.cloud.ids()) else { return false };
        let was_deleted = self.fixture.cloud.with(|world| {
            world.objects.get_mut(&id).unwrap()["value"] = "drifted".into();
            world.delete(&id).is_ok()
        });
        self.fixture.cloud.take_log();
        self.tell(format!("drift: {id} is {}", if was_deleted { "deleted" } else { "changed" }));
        true
    }

    /// A round with targets, exclusions or a replacement. Says whether there was one.
    async fn partial_round(&mut self, mode: Mode) -> Verdict<bool> {
        let before = self.fixture.cloud.world();
        // Nothing reads a left-out object, so nothing could know that it has gone.
        if self.fixture.stored_ids().iter().any(|id| !before.objects.contains_key(id)) {
            return Ok(false);
        }
        (self.fixture.stop, self.fixture.graceful_stop) = Default::default();
        let Some(whole) = self.fixture.plan(mode).await else { return Ok(false) };
        let replaces = mode == Mode::Normal && self.random.u8(..4) == 0;
        let replaced = partial::some_replacement(&whole, &before, &mut self.random).filter(|_| replaces);
        if replaced.is_none() || self.random.bool() {
            self.fixture.targeting = partial::some_targeting(&whole, &mut self.random);
        }
        self.fixture.replace = Vec::from_iter(replaced.iter().map(|(address, _)| address.clone()));
        let targeting = self.fixture.targeting.clone();
        let list = |all: &[stackwire_addrs::Pattern]| Vec::from_iter(all.iter().map(ToString::to_string)).join(" ");
        let targets = list(targeting.targets.as_deref().unwrap_or_default());
        self.tell(format!(
            "target: {targets}; exclude: {}; replace: {}",
            list(&targeting.excludes),
            list(&self.fixture.replace)
        ));
        if let Some(plan) = self.fixture.plan(mode).await {
            let is_complete = self.fixture.is_complete(&plan);
            let has_faults = self.random.u8(..4) == 0;
            self.round(mode, has_faults).await?;
            let (after, state) = (self.fixture.cloud.world(), self.fixture.store.state.lock());
            if !has_faults {
                partial::left_out_is_unchanged((&whole, &plan, &targeting), (&before, &after), &state)?;
            }
            if let Some((address, id)) = replaced.filter(|_| is_complete && !has_faults) {
                ensure(!after.objects.contains_key(&id), || format!("{address} has not been replaced"))?;
            }
        } else {
            let said = self.fixture.events.diagnostics();
            let excuses = [
                "Nothing to ",
                "A left-out object needs",
                "The object already has an owner",
                "A replacement would wait",
            ];
            ensure(said.iter().any(|it| excuses.iter().any(|excuse| it.starts_with(excuse))), || {
                format!("the plan failed: {said:?}")
            })?;
        }
        (self.fixture.targeting, self.fixture.replace) = Default::default();
        Ok(true)
    }

    async fn converge(&mut self, mode: Mode) -> Verdict {
        for _ in 0..MOST_ROUNDS {
            let round = self.round(mode, false).await?;
            if round.is_last {
                return Ok(());
            }
            // In such a stack, only the keys can say what is to be forgotten and what its own `removed` blocks destroy.
            if !round.changed_cloud && design::ungate_forgotten(&mut self.design, false) {
                self.tell("edit: the keys in the stacks that are to be forgotten are written out");
                self.fixture.configure(&self.files());
            }
        }
        Err("the stack does not converge".into())
    }

    async fn round(&mut self, mode: Mode, has_faults: bool) -> Verdict<Round> {
        self.tell(format!("round: {mode:?}"));
        (self.fixture.stop, self.fixture.graceful_stop) = Default::default();
        if has_faults && self.random.u8(..5) == 0 {
            let on = self.random.choice([Operation::Read, Operation::Plan]).unwrap();
            let effect = if self.random.u8(..4) == 0 { Effect::Error } else { Effect::Defer };
            let id = self.random.choice(self.fixture.cloud.ids());
            id.iter().for_each(|id| self.inject(on, effect, name_of(id)));
        }
        let plan = self.fixture.plan(mode).await;
        self.fixture.cloud.clear_faults();
        let is_complete = plan.as_ref().is_some_and(|plan| self.fixture.is_complete(plan));
        outcomes::of_plan(&self.fixture.events.stream.lock(), plan.is_some())?;
        let planned = outcomes::planned_totals(&self.fixture.events.stream.lock());
        let before = self.fixture.store.state.lock().clone();
        let succeeded = match &plan {
            Some(plan) => self.apply(plan, has_faults).await?,
            None => false,
        };
        let log = self.fixture.cloud.take_log();
        let diagnostics = self.fixture.events.diagnostics();
        log.iter().for_each(|change| self.tell(format!("  cloud: {change}")));
        diagnostics.iter().for_each(|diagnostic| self.tell(format!("  said: {}", diagnostic.replace('\n', " "))));

        if let Some(plan) = &plan {
            let is_graceful = self.fixture.graceful_stop.is_cancelled();
            let was_stopped = is_graceful
                || self.fixture.stop.is_cancelled()
                || self.fixture.events.contains_text("the store is gone");
            let stream = &self.fixture.events.stream.lock();
            if is_graceful {
                outcomes::nothing_was_cut_off(stream)?;
            }
            let after = &self.fixture.store.state.lock();
            Applied {
                plan,
                planned,
                stream,
                before: &before,
                after,
                cloud_log: &log,
                has_succeeded: succeeded,
                was_stopped,
            }
            .check()?;
        }
        let unended = self.fixture.events.unended_statuses();
        let misuse = self.fixture.cloud.with(|it| it.misuse.clone());
        ensure(unended.is_empty(), || format!("statuses have not ended: {unended:?}"))?;
        ensure(misuse.is_empty(), || format!("the provider was misused: {misuse:?}"))?;
        invariants::nothing_was_refused(&diagnostics)?;
        let has_way_out = plan.is_none() && self.follow_advice();
        ensure(succeeded || has_faults || has_way_out, || "the round failed without a fault".into())?;
        self.resolve_notes()?;
        if self.drop_stale_imports() || has_way_out {
            self.fixture.configure(&self.files());
        }
        let is_last = succeeded && is_complete && self.fixture.targeting.is_everything();
        if is_last && mode != Mode::RefreshOnly {
            self.check_result(mode)?;
        }
        let failed_plan = if succeeded { None } else { plan.as_ref() };
        let failed = failed_plan.into_iter().flat_map(|plan| plan.components.values());
        let changing =
            failed.flat_map(|it| &it.objects).filter(|it| invariants::due(it).is_some_and(|it| it != Action::NoOp));
        let unfinished: BTreeSet<_> = changing.filter_map(|it| resource_at(&it.component, &it.addr)).collect();
        Ok(Round { is_last, changed_cloud: !log.is_empty(), unfinished: Vec::from_iter(unfinished) })
    }

    /// Does what the error of a plan that allows no order says. Says whether that has changed the design.
    fn follow_advice(&mut self) -> bool {
        let is_endless = self.fixture.events.contains_text("would wait for ever");
        let is_cycle = self.fixture.events.contains_text("allow no order");
        let mut has_changed = false;
        for resource in design::resources(&mut self.design) {
            if is_cycle {
                has_changed |= !std::mem::replace(&mut resource.creates_first, true);
            }
            if is_endless {
                has_changed |= std::mem::take(&mut resource.gated);
            }
            for link in resource.links.values_mut().filter(|link| is_endless && **link == Link::Keys) {
                (*link, has_changed) = (Link::All, true);
            }
        }
        if has_changed {
            self.tell("edit: as the error advises");
        }
        has_changed
    }

    async fn apply(&mut self, plan: &Plan, has_faults: bool) -> Verdict<bool> {
        let mut changes = Vec::new();
        for object in plan.components.values().flat_map(|component| &component.objects) {
            let Some(change) = object.change.as_ref().filter(|it| it.action != Action::NoOp) else { continue };
            let waits = if change.deferred.is_some() { ", deferred" } else { "" };
            self.tell(format!("  plan: {:?} {}.{}{waits}", change.action, object.component, object.addr));
            let name = [&change.after, &change.before].iter().find_map(|value| value.get("name")?.as_str());
            changes.extend(name.zip(invariants::due(object)));
        }
        invariants::removals_are_as_asked(plan, &self.design)?;
        self.hand_over_forgotten(plan);
        let stop_after = if has_faults { self.plant_faults(&changes) } else { None };

        let cloud = self.fixture.cloud.clone();
        let forgotten = self.forgotten.clone();
        let verdict = Arc::new(Mutex::new(Ok(())));
        let first_breach = verdict.clone();
        let kept_names = design::kept_names(&mut self.design);
        *self.fixture.store.watcher.lock() = Some(Box::new(move |state| {
            let mut verdict = first_breach.lock();
            if verdict.is_ok() {
                *verdict =
                    cloud.with(|world| invariants::nothing_is_lost(state, world, &forgotten, &kept_names).map(drop));
            }
        }));
        let stopping = async {
            if let Some((delay, is_graceful)) = stop_after {
                tokio::time::sleep(delay).await;
                if is_graceful { &self.fixture.graceful_stop } else { &self.fixture.stop }.cancel();
            }
        };
        let (succeeded, ()) = tokio::join!(self.fixture.apply(plan.clone()), stopping);
        *self.fixture.store.records_left.lock() = None;
        self.fixture.cloud.clear_faults();
        // What is still in the state has not been forgotten after all.
        self.fixture.stored_ids().iter().for_each(|id| _ = self.forgotten.remove(id));
        // Nor has what was imported and then replaced.
        let existing = self.fixture.cloud.ids();
        self.forgotten.retain(|id| existing.contains(id));
        verdict.lock().clone().map(|()| succeeded)
    }

    fn hand_over_forgotten(&mut self, plan: &Plan) {
        // Also a deferred one, if another address imports it in this round.
        let is_forget = |it: &PlannedObject| it.change.as_ref().is_some_and(|change| change.action == Action::Forget);
        for (id, object) in invariants::planned(plan).filter(|(_, object)| is_forget(object)) {
            if invariants::due(object).is_none()
                && invariants::planned(plan).filter(|(other, _)| *other == id).count() < 2
            {
                continue;
            }
            self.forgotten.insert(id.to_owned());
            detach(&self.fixture.cloud, id);
        }
    }

    /// Aims at the changes that are planned. Returns when to stop the apply, if at all, and whether gracefully.
    fn plant_faults(&mut self, changes: &[(&str, Action)]) -> Option<(Duration, bool)> {
        match self.random.u8(..7) {
            0 => {
                let records = self.random.usize(..3 * changes.len() + 6);
                self.tell(format!("  fault: the store is gone after {records} records"));
                *self.fixture.store.records_left.lock() = Some(records as u32);
            }
            1 => {
                let delay = Duration::from_millis(self.random.u64(..2000));
                self.tell(format!("  fault: a stop after {delay:?}"));
                if let Some((name, _)) = self.random.choice(changes) {
                    self.inject(Operation::Create, Effect::Hang, name);
                }
                return Some((delay, false));
            }
            2 => {
                let delay = Duration::from_millis(self.random.u64(..1000));
                self.tell(format!("  fault: a graceful stop after {delay:?}"));
                for on in [Operation::Create, Operation::Update, Operation::Delete] {
                    self.fixture.cloud.inject(Fault::new(on, Effect::Delay).after(Duration::from_millis(300)));
                }
                return Some((delay, true));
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
        self.has_failed_change |=
            matches!((on, &effect), (Operation::Delete, Effect::Partial) | (Operation::Update, Effect::Null));
        self.fixture
            .cloud
            .inject(Fault::new(on, effect).named(name).after(Duration::from_millis(self.random.u64(..300))));
    }

    /// Does what the warning about an interrupted create asks: deletes the object and clears its pending operation.
    fn resolve_notes(&mut self) -> Verdict {
        let mut state = self.fixture.store.state.lock();
        let kept_names = design::kept_names(&mut self.design);
        for id in
            self.fixture.cloud.with(|world| invariants::nothing_is_lost(&state, world, &self.forgotten, &kept_names))?
        {
            self.tell(format!("  resolve: {id} is deleted by hand"));
            self.fixture.cloud.with(|world| world.delete(&id))?;
        }
        self.fixture.cloud.take_log();
        state
            .components
            .values_mut()
            .for_each(|it| it.pending_operations.retain(|pending| pending.operation != Change::Create));
        Ok(())
    }

    fn check_result(&self, mode: Mode) -> Verdict {
        let wanted = if mode == Mode::Destroy { Vec::new() } else { design::wanted(&self.design) };
        self.fixture.cloud.with(|world| invariants::cloud_is_as_wanted(world, &wanted, &self.forgotten))?;
        let stored = self.fixture.stored_ids();
        ensure(stored.len() == wanted.len(), || format!("the state holds what the cloud does not: {stored:?}"))?;
        let state = self.fixture.store.state.lock();
        ensure(state.components.values().all(|it| it.pending_operations.is_empty()), || {
            "a pending operation is left".into()
        })
    }
}

/// Whoever takes a forgotten object over sees to it that it needs nothing of the stack.
fn detach(cloud: &Cloud, id: &str) {
    cloud.with(|world| world.objects.get_mut(id).map(|object| object["needs"].take()));
}

/// Absent for an anchor.
fn resource_at(component: &ComponentInstanceAddr, addr: &ObjectAddr) -> Option<Id> {
    invariants::name_at(component, addr).rsplit_once("/r")?.1.split_once(':')?.0.parse().ok()
}
