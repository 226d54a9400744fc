//! Which block claims each component instance. One that owns objects needs exactly one.
//!
//! A claim is tentative while the block's `for_each` is unknown. It then yields to others, and destroys nothing
//! unless the instance is removed in any case.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;

use stackwire_addrs::{Address, ComponentInstanceAddr, ResourceMode, StackInstance};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::source::Span;
use stackwire_hooks::ChangeOutcome;

use super::Planning;
use super::component::{PendingRemoval, Stage};
use crate::run::{Failed, Outcome};
use crate::stack::driver::{ComponentCall, StackWalk};
use crate::stack::frame::Frame;
use crate::{Mode, PlanItem, trace};

use super::left_out::Partial;
use crate::targeting::undeclared;
use stackwire_addrs::{InstanceKey, PartName, Pattern};

#[derive(Default)]
pub(super) struct Claims {
    /// Whether each claim is tentative.
    components: BTreeMap<ComponentInstanceAddr, bool>,
    stacks: BTreeMap<StackInstance, Claim>,
    /// The instances that a tentative claim would forget, each with `true`, or would destroy, each with `false`.
    tentative_removals: BTreeSet<(ComponentInstanceAddr, bool)>,
}

/// What has become of the claim of a `component` block.
#[derive(PartialEq)]
pub(super) enum ClaimResult {
    First,
    /// It takes the place of a tentative claim, under which planning has begun.
    ReplacesTentative,
    AlreadyClaimed,
}

#[derive(Clone)]
struct Claim {
    tentative: bool,
    removed_at: Option<Span>,
}

impl Planning {
    fn conflict(&self, addr: &dyn Display, place: Option<Span>) -> Failed {
        let detail = format!(
            "{addr} is named by a `removed` block, but it is still declared, or another `removed` block names it too. If \
             only some deployments have lost it, give the block a `for_each` that leaves out what is declared, such as \
             `setsubtract([\"KEY\"], var.NAME)`."
        );
        self.run.fail(Diagnostic {
            subject: place,
            ..Diagnostic::error("Cannot remove an instance that is claimed", detail)
        })
    }

    pub(super) fn claim_component(&self, call: &ComponentCall) -> ClaimResult {
        let mut claims = self.claims.lock();
        let frame = &call.scope.frame;
        if call.tentative && frame.is_being_removed() {
            claims.tentative_removals.insert((call.addr.clone(), frame.caller.removal_forgets == Some(true)));
        }
        let claimed = match claims.components.get(&call.addr) {
            None => ClaimResult::First,
            Some(true) if !call.tentative && self.request.mode == Mode::Destroy => ClaimResult::ReplacesTentative,
            Some(_) => return ClaimResult::AlreadyClaimed,
        };
        claims.components.insert(call.addr.clone(), call.tentative);
        claimed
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

    /// Settles the claims of `removed` blocks, and returns the removals that are to be planned.
    pub(super) fn claim_removals(&self, mut pending_removals: Vec<PendingRemoval>) -> Vec<PendingRemoval> {
        pending_removals.sort_by(|one, other| (one.precedence(), &one.addr).cmp(&(other.precedence(), &other.addr)));
        let mut claims = self.claims.lock();
        let tentative = pending_removals.iter().filter(|pending| pending.tentative);
        claims.tentative_removals.extend(tentative.map(|pending| (pending.addr.clone(), pending.forget)));
        let refreshed = pending_removals.iter().filter(|pending| matches!(pending.stage, Stage::Refreshed(_)));
        let refreshed: BTreeSet<_> = refreshed.map(|pending| pending.addr.clone()).collect();
        pending_removals.retain_mut(|pending| {
            let addr = &pending.addr;
            // Only the keys can say whether it is to be destroyed or forgotten.
            if pending.tentative && claims.tentative_removals.contains(&(addr.clone(), !pending.forget)) {
                pending.is_certain = false;
            }
            let Stage::Removed { place, has_begun, .. } = &mut pending.stage else {
                return claims.components.get(addr) == Some(&pending.tentative);
            };
            match claims.components.get(addr) {
                None => {}
                Some(true) if !pending.tentative && refreshed.contains(addr) => *has_begun = true,
                Some(false) if !pending.tentative => {
                    self.conflict(addr, Some(place.clone()));
                    return false;
                }
                Some(_) => return false,
            }
            // A parent can remove a component of an embedded stack only while that stack is there.
            if !claims.stacks.contains_key(&addr.component.stack) {
                if !pending.tentative && !self.state_of(addr).objects.is_empty() {
                    let detail =
                        format!("{addr} lies in a stack that is no longer declared. Remove that whole stack instead.");
                    self.run.report(Diagnostic::error("Invalid removed block", detail).at(&*place));
                }
                return false;
            }
            claims.components.insert(addr.clone(), pending.tentative);
            *has_begun || self.exists(addr)
        });
        pending_removals
    }

    pub(super) fn exists(&self, addr: &ComponentInstanceAddr) -> bool {
        let state = self.state_of(addr);
        state.record.is_some() || !state.objects.is_empty()
    }

    pub(super) async fn plan_unclaimed(&self, stack_walk: &StackWalk) {
        let is_claimed = |addr: &ComponentInstanceAddr| self.claims.lock().components.contains_key(addr);
        for adoption in self.request.adoptions.iter().filter(|adoption| !is_claimed(&adoption.component)) {
            let detail = format!("The configuration does not declare {}.", adoption.component);
            self.run.report(Diagnostic::error("Import target is not declared", detail));
        }
        for addr in stack_walk.existing.iter().filter(|addr| !is_claimed(addr)) {
            let stays =
                |it: &Partial| it.unremoved.lock().contains(addr) || it.targeting.inside(&addr.into()).is_nothing();
            if self.partial.get().is_some_and(stays) {
                self.run.announce_removed(addr);
                self.leave_out(addr, Default::default()).await;
            } else if self.state_of(addr).objects.is_empty() {
                self.sink.add(PlanItem::DroppedComponent(addr.clone())).await;
                self.run.announce_removed(addr);
                self.run.end_component(addr, &ChangeOutcome::Planned);
            } else {
                self.run.announce_removed(addr);
                let error = Diagnostic::error("Unclaimed component instance", self.how_to_remove(addr));
                let subject = Arc::new(Address::Component(addr.clone()));
                trace::about(Some(subject), async { self.run.report(error) }).await;
                self.run.end_component(addr, &ChangeOutcome::Failed);
            }
        }
    }

    /// The blocks that it suggests do no harm in a deployment that has no such instance, or that still declares it.
    fn how_to_remove(&self, addr: &ComponentInstanceAddr) -> String {
        let stack = &addr.component.stack;
        let objects = &self.state_of(addr).objects;
        let claims = self.claims.lock();
        let gone =
            (1..=stack.steps().len()).map(|depth| stack.truncated(depth)).find(|it| !claims.stacks.contains_key(it));
        let mut old = gone.as_ref().map_or_else(|| Pattern::from(addr), Pattern::from);
        let arguments = match gone {
            Some(_) => "  source = \"THE STACK'S SOURCE\"\n  inputs = { THE STACK'S INPUTS }\n".to_owned(),
            None => {
                let slots: BTreeSet<_> = objects.values().map(|object| &object.meta.provider).collect();
                let entry = |slot: &&stackwire_addrs::ProviderConfigAddr| {
                    let name = slot.provider.type_name();
                    let alias = slot.alias.as_ref().map(|it| format!(".{it}"));
                    format!("    {name}{} = provider.{name}.NAME\n", alias.unwrap_or_default())
                };
                let providers: String = slots.iter().map(entry).collect();
                format!("  source = \"THE COMPONENT'S SOURCE\"\n  providers = {{\n{providers}  }}\n")
            }
        };
        let is_block_declared = undeclared(&self.run.session.config.root, &old).is_none();
        let own = old.0.pop().map(|part| (part.name, part.key));
        let (name, key) = own.unwrap_or((PartName::Component(addr.component.name.clone()), InstanceKey::None));
        let place = if old.is_empty() { String::new() } else { format!(" to the stack that {old} embeds") };
        old.0.iter_mut().filter(|part| !part.has_any_key()).for_each(|part| part.key = InstanceKey::Wildcard);
        let moved = old.join(name.clone().with(if is_block_declared { key.clone() } else { InstanceKey::None }));
        let (from, advice) = match &key {
            InstanceKey::None => (format!("  from   = {name}\n"), String::new()),
            _ => {
                let quoted = key.to_string();
                let keys = if is_block_declared {
                    format!("setsubtract({quoted}, THE KEYS THAT ARE DECLARED)")
                } else {
                    format!("toset({quoted})")
                };
                let advice = " Its `for_each` has to list the keys that any deployment has lost, and none that the \
                              deployment at hand still declares.";
                (format!("  for_each = {keys}\n  from   = {name}[each.key]\n"), advice.to_owned())
            }
        };
        let rename = match is_block_declared {
            true => {
                "If it has a new key only here, use `stackwire state mv`. If it has one in every deployment, add \
                     this block to `stackwire.hcl`"
            }
            false => "If it has a new name, add this block to `stackwire.hcl`",
        };
        let count = objects.keys().filter(|object| object.instance.resource.mode == ResourceMode::Managed).count();
        format!(
            "The state has {addr}, with {count} managed object(s), but no block claims it. {rename}:\n\nmoved \
             {{\n  from = {moved}\n  to   = THE NEW ADDRESS\n}}\n\nOtherwise declare it again, or destroy it by adding this block{place}:\n\nremoved \
             {{\n{from}{arguments}}}\n\nWith `lifecycle {{ destroy = false }}` in the block, the objects are forgotten \
             instead.{advice}"
        )
    }
}
