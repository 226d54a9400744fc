//! Which block answers for each component instance. One that owns objects needs exactly one.
//!
//! A claim is tentative while the block's `for_each` is unknown. It then yields to others, and destroys nothing.

use std::collections::BTreeMap;
use std::fmt::Display;

use stackwire_addrs::{ComponentInstanceAddr, ResourceMode, StackInstance};
use stackwire_lang::diagnostic::Diagnostic;
use stackwire_lang::source::Span;

use super::Planning;
use super::component::{Departure, Stage};
use crate::PlanItem;
use crate::run::{Failed, Outcome};
use crate::stack::driver::Tour;
use crate::stack::frame::Frame;

#[derive(Default)]
pub(super) struct Claims {
    /// Whether each claim is tentative.
    components: BTreeMap<ComponentInstanceAddr, bool>,
    stacks: BTreeMap<StackInstance, Claim>,
}

#[derive(Clone)]
struct Claim {
    tentative: bool,
    removed_at: Option<Span>,
}

impl Planning {
    fn conflict(&self, addr: &dyn Display, place: Option<Span>) -> Failed {
        let detail = format!(
            "{addr} is named by a `removed` block, but it is still declared, or another `removed` block names it too."
        );
        self.run.fail(Diagnostic {
            subject: place,
            ..Diagnostic::error("Cannot remove an instance that is claimed", detail)
        })
    }

    /// Whether the instance was still free.
    pub(super) fn claim_component(&self, addr: &ComponentInstanceAddr, tentative: bool) -> bool {
        self.claims.lock().components.insert(addr.clone(), tentative).is_none()
    }

    pub(super) fn claim_stack(&self, frame: &Frame) -> Outcome {
        let caller = &frame.caller;
        let claim = Claim { tentative: caller.tentative, removed_at: caller.removal_forgets.and(caller.place.clone()) };
        match self.claims.lock().stacks.insert(frame.addr.clone(), claim.clone()) {
            Some(other) if !other.tentative && !claim.tentative => {
                Err(self.conflict(&frame.addr, claim.removed_at.or(other.removed_at)))
            }
            _ => Ok(()),
        }
    }

    /// Settles the claims of `removed` blocks, and returns the departures that are to be planned.
    pub(super) fn claim_departures(&self, mut departures: Vec<Departure>) -> Vec<Departure> {
        departures.sort_by(|one, other| (one.tentative, &one.addr).cmp(&(other.tentative, &other.addr)));
        let mut claims = self.claims.lock();
        departures.retain(|departure| {
            let Stage::Removed { place, .. } = &departure.stage else { return true };
            let addr = &departure.addr;
            if let Some(&tentative) = claims.components.get(addr) {
                if !tentative && !departure.tentative {
                    self.conflict(addr, Some(place.clone()));
                }
                return false;
            }
            // A parent can remove a component of an embedded stack only while that stack is there.
            if !claims.stacks.contains_key(&addr.component.stack) {
                if !departure.tentative && !self.state_of(addr).objects.is_empty() {
                    let detail =
                        format!("{addr} lies in a stack that is no longer declared. Remove that whole stack instead.");
                    self.run.report(Diagnostic::error("Invalid removed block", detail).at(place));
                }
                return false;
            }
            claims.components.insert(addr.clone(), departure.tentative);
            self.exists(addr)
        });
        departures
    }

    pub(super) fn exists(&self, addr: &ComponentInstanceAddr) -> bool {
        let state = self.state_of(addr);
        state.record.is_some() || !state.objects.is_empty()
    }

    pub(super) async fn plan_unclaimed(&self, tour: &Tour) {
        let is_claimed = |addr: &ComponentInstanceAddr| self.claims.lock().components.contains_key(addr);
        for adoption in self.request.adoptions.iter().filter(|adoption| !is_claimed(&adoption.component)) {
            let detail = format!("The configuration does not declare {}.", adoption.component);
            self.run.report(Diagnostic::error("Import target is not declared", detail));
        }
        for addr in tour.existing.iter().filter(|addr| !is_claimed(addr)) {
            if self.state_of(addr).objects.is_empty() {
                self.sink.add(PlanItem::DroppedComponent(addr.clone())).await;
            } else {
                self.run.report(Diagnostic::error("Unclaimed component instance", self.how_to_remove(addr)));
            }
        }
    }

    fn how_to_remove(&self, addr: &ComponentInstanceAddr) -> String {
        let (stack, objects) = (&addr.component.stack, &self.state_of(addr).objects);
        let claims = self.claims.lock();
        let gone =
            (1..=stack.steps().len()).map(|depth| stack.truncated(depth)).find(|it| !claims.stacks.contains_key(it));
        let block = match gone {
            Some(stack) => {
                format!("  from   = {stack}\n  source = \"THE STACK'S SOURCE\"\n  inputs = {{ THE STACK'S INPUTS }}\n")
            }
            None => {
                let slots: std::collections::BTreeSet<_> =
                    objects.values().map(|object| &object.meta.provider).collect();
                let entry = |slot: &&stackwire_addrs::ProviderConfigAddr| {
                    let (name, alias) = (slot.provider.type_name(), slot.alias.as_ref().map(|it| format!(".{it}")));
                    format!("    {name}{} = provider.{name}.NAME\n", alias.unwrap_or_default())
                };
                let providers: String = slots.iter().map(entry).collect();
                format!("  from   = {addr}\n  source = \"THE COMPONENT'S SOURCE\"\n  providers = {{\n{providers}  }}\n")
            }
        };
        let count = objects.keys().filter(|object| object.instance.resource.mode == ResourceMode::Managed).count();
        format!(
            "The state has {addr}, with {count} managed object(s), but no block claims it. Declare it again, or add this \
             block to destroy it:\n\nremoved {{\n{block}}}\n\nWith `lifecycle {{ destroy = false }}` in the block, the \
             objects are forgotten instead."
        )
    }
}
