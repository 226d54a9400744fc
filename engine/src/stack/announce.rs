//! Reports the instances of components and stacks, and how each component instance begins and ends.
//!
//! Invariant: in an extended plan, a component instance is announced before anything else is said of it, and one that
//! is announced gets exactly one outcome.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use stackwire_addrs::{Address, ComponentAddr, ComponentInstanceAddr, StackCallAddr, StackInstance};
use stackwire_hooks::{Block, ChangeCounts, ChangeOutcome, ComponentStatus, Event};

use super::expand::Instances;
use super::frame::Frame;
use crate::graph::Flags;
use crate::run::Run;

/// The component instances that have been announced, each with whether it has had its outcome.
#[derive(Default)]
pub(crate) struct Announced(Mutex<BTreeMap<ComponentInstanceAddr, bool>>);

impl Announced {
    /// Says whether it is new.
    fn add(&self, addr: &ComponentInstanceAddr) -> bool {
        let mut all = self.0.lock();
        !all.contains_key(addr) && all.insert(addr.clone(), false).is_none()
    }
}

impl Run {
    /// Announces an instance that no expansion has.
    pub(super) fn announce_removed(&self, component: &ComponentInstanceAddr) {
        if self.is_extended && self.announced.add(component) {
            self.hook(Event::RemovedInstance { addr: &Address::Component(component.clone()) });
        }
    }

    pub(super) fn begin_component(&self, component: &ComponentInstanceAddr, status: ComponentStatus) {
        self.hook(Event::ComponentStatus { component, status: ComponentStatus::Pending });
        self.hook(Event::ComponentStatus { component, status });
    }

    /// For an instance that has begun. Its outcome follows.
    pub(super) fn roll_up(&self, component: &ComponentInstanceAddr, counts: ChangeCounts, status: ComponentStatus) {
        self.hook(Event::ComponentChanges { component, counts });
        self.hook(Event::ComponentStatus { component, status });
    }

    /// Of the outcomes that an instance is offered, the first stands.
    pub(super) fn end_component(&self, component: &ComponentInstanceAddr, outcome: &ChangeOutcome) {
        if self.is_extended && self.announced.0.lock().insert(component.clone(), true) != Some(true) {
            self.hook(Event::ComponentOutcome { component, outcome });
        }
    }

    /// Gives an outcome to each instance that a plan has announced and not come to.
    pub(super) fn end_announced(&self) {
        let all = self.announced.0.lock().clone();
        for (component, _) in all.iter().filter(|(_, has_outcome)| !**has_outcome) {
            self.end_component(component, &self.outcome_of_skip(None));
        }
    }
}

impl Frame {
    /// Whether a removal walks this stack or instance although the state has nothing of it.
    fn is_only_named(&self, has_wildcard: bool, exists: bool) -> bool {
        !exists && (self.caller.removal_forgets.is_some() || (has_wildcard && self.stack_walk.driver.destroys_all()))
    }

    pub fn has_nothing_to_remove(&self, addr: &ComponentInstanceAddr) -> bool {
        // Terraform plans to destroy the placeholder of an unknown `for_each`.
        self.is_only_named(
            addr.has_wildcard() && self.stack_walk.run.is_extended,
            self.stack_walk.existing.contains(addr),
        )
    }

    pub fn announce_components(
        &self,
        component: &ComponentAddr,
        all: &Instances,
        mut instances: Vec<ComponentInstanceAddr>,
        flags: Flags,
    ) {
        let run = &self.stack_walk.run;
        if !self.stack_walk.driver.reports_instances() {
            return;
        }
        if !run.is_extended {
            return run.hook(Event::ComponentInstances { component, instances: &instances[..all.declared()] });
        }
        instances.retain(|addr| !self.has_nothing_to_remove(addr));
        instances.iter().for_each(|addr| _ = run.announced.add(addr));
        if all.is_undecided {
            self.announce_unknown(Block::Component(component), instances.into_iter().map(Address::Component), flags);
        } else if !instances.is_empty() || !self.is_only_named(self.addr.has_wildcard(), false) {
            run.hook(Event::ComponentInstances { component, instances: &instances });
        }
    }

    pub fn announce_stacks(
        &self,
        call: &StackCallAddr,
        all: &Instances,
        mut instances: Vec<StackInstance>,
        flags: Flags,
    ) {
        if !self.stack_walk.driver.reports_instances() || !self.stack_walk.run.is_extended {
            return;
        }
        instances.retain(|addr| !self.is_only_named(addr.has_wildcard(), self.holds_instances(addr)));
        if all.is_undecided {
            self.announce_unknown(Block::Stack(call), instances.into_iter().map(Address::Stack), flags);
        } else if !instances.is_empty() || !self.is_only_named(self.addr.has_wildcard(), false) {
            self.stack_walk.run.hook(Event::StackInstances { call, instances: &instances });
        }
    }

    pub fn announce_removed_stack(&self, addr: &StackInstance) {
        if self.stack_walk.driver.reports_instances() && self.holds_instances(addr) {
            self.stack_walk.run.hook(Event::RemovedInstance { addr: &Address::Stack(addr.clone()) });
        }
    }

    fn holds_instances(&self, stack: &StackInstance) -> bool {
        !stack.has_wildcard() && self.stack_walk.existing_under(stack).next().is_some()
    }

    fn announce_unknown(&self, block: Block<'_>, instances: impl Iterator<Item = Address>, flags: Flags) {
        let run = &self.stack_walk.run;
        // What an apply cannot evaluate for such a reason, its plan may well have known.
        if !(run.applying && flags.intersects(Flags::FAILED | Flags::INVALID | Flags::PAUSED)) {
            run.hook(Event::ExpansionUnknown { block, instances: &Vec::from_iter(instances) });
        }
    }
}
