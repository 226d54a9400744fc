//! Destroys the removed component instances, and holds back the deletes that have to follow them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use stackwire_addrs::{Address, ComponentInstanceAddr, StackCallAddr};
use stackwire_config::stack::ComponentModule;
use stackwire_hooks::Action;
use tracing::Instrument;

use super::Applying;
use super::component::Unfinished;
use crate::apply::InstancePlan;
use crate::graph::Flags;
use crate::module::Walk;
use crate::run::{Failed, Outcome, Run};
use crate::stack::driver::{ComponentCall, Precedence, spawned};
use crate::stack::removal_order::{OrderedInstance, dependents_first};
use crate::stack::removal_schedule::{Disposition, Instance, Schedule, deleting_dependencies};
use crate::{Plan, PlannedObject, Values, trace};

/// A component instance that is to be destroyed or forgotten.
pub(super) struct PendingRemoval {
    pub work: Arc<InstancePlan>,
    /// Once a block has claimed it: a walk that has its providers, unless those could not be had.
    pub claim: Option<(Precedence, Outcome<Arc<Walk>>)>,
}

/// What the instances that stay have to wait for, as things stand.
#[derive(Default)]
pub(super) struct WaitingForRemovals {
    pub paused: BTreeSet<ComponentInstanceAddr>,
    pub deleting_late: BTreeSet<ComponentInstanceAddr>,
    /// They would delete what a removed instance may need, whose destroy has failed. Each comes with that instance.
    pub skipped: BTreeMap<ComponentInstanceAddr, ComponentInstanceAddr>,
}

enum Removal {
    Instance(PendingRemoval),
    Deletes(Unfinished),
}

fn addresses(instances: Vec<&Instance>) -> BTreeSet<ComponentInstanceAddr> {
    instances.into_iter().map(|instance| instance.addr.clone()).collect()
}

pub(super) fn has_unknown_keys(plan: &Plan, addr: &ComponentInstanceAddr) -> bool {
    let stack = &addr.component.stack;
    let mut calls = (stack.steps().iter().enumerate())
        .map(|(depth, step)| StackCallAddr { stack: stack.truncated(depth), name: step.name.clone() });
    plan.unknown_components.contains(&addr.component) || calls.any(|call| plan.unknown_stacks.contains(&call))
}

fn disposition(plan: &Plan, work: &InstancePlan) -> Disposition {
    let has_objects = work.managed_objects().any(|object| object.prior.is_some());
    if work.is_being_removed() {
        Disposition::Removed {
            deletes: has_objects && work.summary.action == Action::Delete,
            complete: work.summary.complete,
        }
    } else if has_objects && has_unknown_keys(plan, &work.summary.addr) {
        Disposition::Undecided
    } else {
        let changes = work.managed_objects().any(PlannedObject::has_work);
        Disposition::Kept { changes, deletes: work.objects.iter().any(PlannedObject::is_deleted) }
    }
}

/// Empty if no instance that stays deletes anything, since none is held back then.
pub(super) fn instances_to_schedule(plan: &Plan, works: &[InstancePlan]) -> Vec<Instance> {
    if works.iter().all(|work| work.is_being_removed() || !work.objects.iter().any(PlannedObject::is_deleted)) {
        return Vec::new();
    }
    let instance = |work: &InstancePlan| Instance {
        addr: work.summary.addr.clone(),
        ordering: work.ordering(None),
        disposition: disposition(plan, work),
    };
    works.iter().map(instance).collect()
}

impl WaitingForRemovals {
    pub fn at_start(instances: &[Instance]) -> Self {
        if !instances.iter().any(Instance::may_be_destroyed) {
            return WaitingForRemovals::default();
        }
        WaitingForRemovals {
            paused: addresses(Schedule::new(instances).paused),
            ..WaitingForRemovals::after(instances, &BTreeMap::new())
        }
    }

    /// `ended` has the flags of the removed instances whose destroy has ended.
    pub fn after(instances: &[Instance], ended: &BTreeMap<ComponentInstanceAddr, Flags>) -> Self {
        let remains = |it: &Instance| it.may_be_destroyed() && !ended.contains_key(&it.addr);
        let has_failed = |it: &Instance| {
            it.may_be_destroyed() && ended.get(&it.addr).is_some_and(|flags| flags.intersects(Flags::FAILED))
        };
        let mut skipped = BTreeMap::new();
        for failed in instances.iter().filter(|it| has_failed(it)) {
            for held in deleting_dependencies(instances, |it| it.addr == failed.addr) {
                skipped.entry(held.addr.clone()).or_insert_with(|| failed.addr.clone());
            }
        }
        WaitingForRemovals {
            paused: BTreeSet::new(),
            deleting_late: addresses(deleting_dependencies(instances, remains)),
            skipped,
        }
    }
}

impl Applying {
    pub(super) fn work_if_removed(&self, addr: &ComponentInstanceAddr) -> Option<Arc<InstancePlan>> {
        self.pending_removals.lock().get(addr).map(|pending| pending.work.clone())
    }

    /// Offers the providers of one block for destroying the instance.
    pub(super) async fn claim(
        &self,
        call: &ComponentCall,
        work: &InstancePlan,
        module: &ComponentModule,
        precedence: Precedence,
    ) {
        let walk = self.walk_for(call, work, module, Ok(Values::new())).await;
        if walk.is_err()
            && let Some(blocker) = self.run.as_blocker(|| Address::Component(call.addr.clone()))
        {
            let _ = work.blocker.set(call.upstream.blocker.clone().unwrap_or(blocker));
        }
        if let Some(pending) = self.pending_removals.lock().get_mut(&call.addr)
            && pending.claim.as_ref().is_none_or(|(other, _)| precedence <= *other)
        {
            pending.claim = Some((precedence, walk));
        }
    }

    /// Destroys the instances that need not wait for a paused one. Returns the flags of each.
    pub(super) async fn remove_early(self: &Arc<Self>) -> BTreeMap<ComponentInstanceAddr, Flags> {
        let mut removals = Vec::new();
        let mut others = self.kept.lock().clone();
        for (addr, pending) in std::mem::take(&mut *self.pending_removals.lock()) {
            removals.push((addr, Removal::Instance(pending)));
        }
        for work in self.waiting.lock().values() {
            others.push(work.ordering(Some(Flags::PAUSED.when(work.managed_objects().any(PlannedObject::has_work)))));
        }
        others.extend(self.unfinished.lock().iter().map(|it| it.work.ordering(Some(Flags::PAUSED))));
        let ended = Mutex::new(BTreeMap::new());
        in_order(&self.run, removals, others, |addr, removal, dependents| {
            let ended = &ended;
            async move {
                let Removal::Instance(pending) = removal else { return dependents };
                if dependents.intersects(Flags::PAUSED) || pending.claim.is_none() || !pending.work.summary.complete {
                    self.pending_removals.lock().insert(addr, pending);
                    return Flags::PAUSED;
                }
                let work = pending.work.clone();
                let flags = self.remove(Removal::Instance(pending), dependents).await;
                self.kept.lock().push(work.ordering(Some(flags)));
                ended.lock().insert(addr, flags);
                flags
            }
        })
        .await;
        ended.into_inner()
    }

    /// Destroys the remaining instances, and makes the deletes that have waited for them.
    pub(super) async fn remove_rest(self: &Arc<Self>) {
        let pending_removals = std::mem::take(&mut *self.pending_removals.lock());
        let mut removals: Vec<_> =
            pending_removals.into_iter().map(|(addr, it)| (addr, Removal::Instance(it))).collect();
        let unfinished = std::mem::take(&mut *self.unfinished.lock());
        removals.extend(unfinished.into_iter().map(|it| (it.work.summary.addr.clone(), Removal::Deletes(it))));
        let others = std::mem::take(&mut *self.kept.lock());
        in_order(&self.run, removals, others, |_, removal, dependents| self.remove(removal, dependents)).await;
    }

    async fn remove(self: &Arc<Self>, removal: Removal, dependents: Flags) -> Flags {
        let this = self.clone();
        let span = tracing::info_span!("component", addr = %removal.work().summary.addr);
        if let Some(blocker) = trace::blocker() {
            let _ = removal.work().blocker.set(blocker);
        }
        let remove = async move {
            this.run.work_on(|| Address::Component(removal.work().summary.addr.clone()));
            match removal {
                Removal::Deletes(unfinished) => this.finish_deletes(unfinished, dependents).await,
                Removal::Instance(PendingRemoval { work, claim }) => {
                    this.run.announce_removed(&work.summary.addr);
                    let walk = match claim {
                        Some((_, walk)) if !dependents.intersects(Flags::FAILED) => walk,
                        _ => Err(Failed),
                    };
                    this.apply_component(&work, walk, Flags::empty()).await.1
                }
            }
        };
        spawned(&self.run, remove.instrument(span)).await.unwrap_or(Flags::FAILED)
    }
}

impl Removal {
    fn work(&self) -> &InstancePlan {
        match self {
            Removal::Instance(pending) => &pending.work,
            Removal::Deletes(unfinished) => &unfinished.work,
        }
    }
}

async fn in_order<F: Future<Output = Flags>>(
    run: &Run,
    removals: Vec<(ComponentInstanceAddr, Removal)>,
    others: Vec<OrderedInstance>,
    remove: impl Fn(ComponentInstanceAddr, Removal, Flags) -> F,
) {
    let ordering = |(_, it): &(_, Removal)| OrderedInstance {
        deletes_late: matches!(it, Removal::Deletes(_)),
        ..it.work().ordering(None)
    };
    let members: Vec<_> = removals.iter().map(ordering).chain(others).collect();
    let removals: Vec<_> = removals.into_iter().map(|removal| Mutex::new(Some(removal))).collect();
    dependents_first(run, &members, |position, flags| {
        let removal = removals[position].lock().take().map(|(addr, removal)| remove(addr, removal, flags));
        async move {
            match removal {
                Some(removal) => removal.await,
                None => flags,
            }
        }
    })
    .await;
}
