//! Destroys the component instances that go, and holds back the deletes that have to follow them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use stackwire_addrs::{ComponentInstanceAddr, StackCallAddr};
use stackwire_config::stack::ComponentModule;
use stackwire_hooks::Action;
use tracing::Instrument;

use super::Applying;
use super::component::{Unfinished, Work};
use crate::graph::Flags;
use crate::module::Walk;
use crate::run::{Failed, Outcome};
use crate::stack::driver::{Precedence, Site, spawned};
use crate::stack::removal_order::{Member, dependents_first};
use crate::stack::removal_schedule::{Course, Instance, Schedule, deleting_dependencies};
use crate::{Plan, PlannedObject, Values};

/// A component instance that is to go.
pub(super) struct Departure {
    pub work: Arc<Work>,
    /// Once a block has claimed it: a walk that has its providers, unless those could not be had.
    pub claim: Option<(Precedence, Outcome<Arc<Walk>>)>,
}

/// What the instances that stay have to wait for, as things stand.
#[derive(Default)]
pub(super) struct Holds {
    pub paused: BTreeSet<ComponentInstanceAddr>,
    pub deleting_late: BTreeSet<ComponentInstanceAddr>,
    /// They would delete what a removed instance may need, whose destroy has failed.
    pub skipped: BTreeSet<ComponentInstanceAddr>,
}

enum Removal {
    Instance(Departure),
    Deletes(Unfinished),
}

fn addresses(instances: Vec<&Instance>) -> BTreeSet<ComponentInstanceAddr> {
    instances.into_iter().map(|instance| instance.addr.clone()).collect()
}

fn has_unknown_keys(plan: &Plan, addr: &ComponentInstanceAddr) -> bool {
    let stack = &addr.component.stack;
    let mut calls = (stack.steps().iter().enumerate())
        .map(|(depth, step)| StackCallAddr { stack: stack.truncated(depth), name: step.name.clone() });
    plan.unknown_components.contains(&addr.component) || calls.any(|call| plan.unknown_stacks.contains(&call))
}

fn course(plan: &Plan, work: &Work) -> Course {
    let has_objects = work.managed_objects().any(|object| object.prior.is_some());
    if work.is_leaving() {
        Course::Goes { deletes: has_objects && work.summary.action == Action::Delete, complete: work.summary.complete }
    } else if has_objects && has_unknown_keys(plan, &work.summary.addr) {
        Course::Undecided
    } else {
        let changes = work.managed_objects().any(PlannedObject::has_work);
        Course::Stays { changes, deletes: work.objects.iter().any(PlannedObject::is_deleted) }
    }
}

/// Empty if no instance that stays deletes anything, since none is held back then.
pub(super) fn instances_to_schedule(plan: &Plan, works: &[Work]) -> Vec<Instance> {
    if works.iter().all(|work| work.is_leaving() || !work.objects.iter().any(PlannedObject::is_deleted)) {
        return Vec::new();
    }
    let instance = |work: &Work| Instance {
        addr: work.summary.addr.clone(),
        member: work.member(None),
        course: course(plan, work),
    };
    works.iter().map(instance).collect()
}

impl Holds {
    pub fn at_start(instances: &[Instance]) -> Self {
        if !instances.iter().any(Instance::may_be_destroyed) {
            return Holds::default();
        }
        Holds { paused: addresses(Schedule::new(instances).paused), ..Holds::after(instances, &BTreeMap::new()) }
    }

    /// `ended` has the flags of the removed instances that have had their turn.
    pub fn after(instances: &[Instance], ended: &BTreeMap<ComponentInstanceAddr, Flags>) -> Self {
        let remains = |it: &Instance| it.may_be_destroyed() && !ended.contains_key(&it.addr);
        let has_failed =
            |it: &Instance| it.may_be_destroyed() && ended.get(&it.addr).is_some_and(|flags| flags.has(Flags::FAILED));
        Holds {
            paused: BTreeSet::new(),
            deleting_late: addresses(deleting_dependencies(instances, remains)),
            skipped: addresses(deleting_dependencies(instances, has_failed)),
        }
    }
}

impl Applying {
    pub(super) fn departing(&self, addr: &ComponentInstanceAddr) -> Option<Arc<Work>> {
        self.departures.lock().get(addr).map(|departure| departure.work.clone())
    }

    /// Offers the providers of one block for destroying the instance.
    pub(super) async fn claim(&self, site: &Site, work: &Work, module: &ComponentModule, precedence: Precedence) {
        let walk = self.walk_for(site, work, module, Ok(Values::new())).await;
        if let Some(departure) = self.departures.lock().get_mut(&site.addr)
            && departure.claim.as_ref().is_none_or(|(other, _)| precedence <= *other)
        {
            departure.claim = Some((precedence, walk));
        }
    }

    /// Destroys the instances that need not wait for a paused one. Returns how each has fared.
    pub(super) async fn remove_early(self: &Arc<Self>) -> BTreeMap<ComponentInstanceAddr, Flags> {
        let (mut removals, mut others) = (Vec::new(), self.staying.lock().clone());
        for (addr, departure) in std::mem::take(&mut *self.departures.lock()) {
            removals.push((addr, Removal::Instance(departure)));
        }
        for work in self.waiting.lock().values() {
            others.push(work.member(Some(Flags::PAUSED.when(work.managed_objects().any(PlannedObject::has_work)))));
        }
        others.extend(self.unfinished.lock().iter().map(|it| it.work.member(Some(Flags::PAUSED))));
        let ended = Mutex::new(BTreeMap::new());
        in_order(removals, others, |addr, removal, dependents| {
            let ended = &ended;
            async move {
                let Removal::Instance(departure) = removal else { return dependents };
                if dependents.has(Flags::PAUSED) || departure.claim.is_none() || !departure.work.summary.complete {
                    self.departures.lock().insert(addr, departure);
                    return Flags::PAUSED;
                }
                let work = departure.work.clone();
                let flags = self.remove(Removal::Instance(departure), dependents).await;
                self.staying.lock().push(work.member(Some(flags)));
                ended.lock().insert(addr, flags);
                flags
            }
        })
        .await;
        ended.into_inner()
    }

    /// Destroys the remaining instances, and makes the deletes that have waited for them.
    pub(super) async fn remove_rest(self: &Arc<Self>) {
        let departures = std::mem::take(&mut *self.departures.lock());
        let mut removals: Vec<_> = departures.into_iter().map(|(addr, it)| (addr, Removal::Instance(it))).collect();
        let unfinished = std::mem::take(&mut *self.unfinished.lock());
        removals.extend(unfinished.into_iter().map(|it| (it.work.summary.addr.clone(), Removal::Deletes(it))));
        let others = std::mem::take(&mut *self.staying.lock());
        in_order(removals, others, |_, removal, dependents| self.remove(removal, dependents)).await;
    }

    async fn remove(self: &Arc<Self>, removal: Removal, dependents: Flags) -> Flags {
        let (this, span) = (self.clone(), tracing::info_span!("component", addr = %removal.work().summary.addr));
        let remove = async move {
            match removal {
                Removal::Deletes(unfinished) => this.finish_deletes(unfinished, dependents).await,
                Removal::Instance(Departure { work, claim }) => {
                    let walk = match claim {
                        Some((_, walk)) if !dependents.has(Flags::FAILED) => walk,
                        _ => Err(Failed),
                    };
                    this.apply_component(&work, walk, Flags::NONE).await.1
                }
            }
        };
        spawned(&self.run, remove.instrument(span)).await.unwrap_or(Flags::FAILED)
    }
}

impl Removal {
    fn work(&self) -> &Work {
        match self {
            Removal::Instance(departure) => &departure.work,
            Removal::Deletes(unfinished) => &unfinished.work,
        }
    }
}

async fn in_order<F: Future<Output = Flags>>(
    removals: Vec<(ComponentInstanceAddr, Removal)>,
    others: Vec<Member>,
    remove: impl Fn(ComponentInstanceAddr, Removal, Flags) -> F,
) {
    let member =
        |(_, it): &(_, Removal)| Member { deletes_late: matches!(it, Removal::Deletes(_)), ..it.work().member(None) };
    let members: Vec<_> = removals.iter().map(member).chain(others).collect();
    let removals: Vec<_> = removals.into_iter().map(|removal| Mutex::new(Some(removal))).collect();
    dependents_first(&members, |position, flags| {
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
