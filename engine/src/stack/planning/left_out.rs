//! The component instances and root outputs that a plan leaves as they are.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use stackwire_addrs::{ComponentInstanceAddr, ResourceMode};
use stackwire_config::stack::ComponentModule;
use stackwire_hcl::value::Value;
use stackwire_hooks::{Action, ChangeOutcome};

use super::Planning;
use super::needs::{Needs, needed_by, reversed_user};
use crate::graph::Flags;
use crate::module::Providers;
use crate::ownership::{Owner, types_in_question};
use crate::stack::compiled_config::CompiledConfig;
use crate::stack::driver::{ComponentCall, component_value};
use crate::stack::scope::StackScope;
use crate::targeting::Need;
use crate::{Mode, PlanItem, PlannedComponent, PlannedObject, PlannedOutput, Targeting, Values, targeting};

/// What a plan with targets or exclusions keeps track of.
pub(super) struct Partial {
    /// With all that the targets of a destroy bring.
    pub targeting: Targeting,
    pub needs: Needs,
    /// The instances that are left out whole, each with its provider configurations, as far as those are known.
    instances: Mutex<BTreeMap<ComponentInstanceAddr, Providers>>,
    /// Those that a `removed` block names, and that stay.
    pub unremoved: Mutex<BTreeSet<ComponentInstanceAddr>>,
    withheld: Mutex<BTreeSet<String>>,
    pub planned_outputs: Mutex<BTreeSet<Arc<str>>>,
}

impl Partial {
    pub fn new(targeting: Targeting, needs: Needs) -> Self {
        let (instances, unremoved, withheld, planned_outputs) = Default::default();
        Partial { targeting, needs, instances, unremoved, withheld, planned_outputs }
    }

    /// Whether an output that follows things with these flags is left as it is stored.
    pub fn keeps_output(&self, flags: Flags, mode: Mode) -> bool {
        self.targeting.keeps_output(flags) || (mode == Mode::Destroy && flags.intersects(Flags::LEFT_OUT))
    }
}

impl Planning {
    pub(super) fn need_of(&self, addr: &ComponentInstanceAddr) -> Option<&Need> {
        self.partial.get()?.needs.of.get(addr)
    }

    /// Whether the instance is left out, or is to be destroyed although a left-out one needs it.
    pub(super) fn leaves_out(&self, call: &ComponentCall, is_destroyed: bool) -> bool {
        let Some(partial) = self.partial.get() else { return false };
        // A destroy may take single objects out of an instance. A `removed` block is about all of them.
        let is_whole = call.targeting.targets.is_none() || self.request.mode != Mode::Destroy;
        let need = self.need_of(&call.addr).filter(|_| is_destroyed && is_whole && !call.targeting.is_nothing());
        if let Some(need) = need {
            partial.withheld.lock().insert(format!("{} is not destroyed, because {} needs it.", call.addr, need.user));
        }
        need.is_some() || call.targeting.is_nothing() || self.would_reverse(partial, call)
    }

    fn would_reverse(&self, partial: &Partial, call: &ComponentCall) -> bool {
        let frame = &call.scope.frame;
        let record = self.state_of(&call.addr).record.as_ref();
        let has_new_dependency = record.is_some_and(|it| !call.upstream.components.is_subset(&it.dependencies));
        if !has_new_dependency || frame.is_being_removed() || !partial.needs.of.contains_key(&call.addr) {
            return false;
        }
        let user =
            reversed_user(&frame.stack_walk.compiled_config, &self.request.state, &partial.needs.left_out, &call.addr);
        let sentence = |user: &ComponentInstanceAddr| {
            format!("{} is not changed, because it now comes after {user}, which still needs it.", call.addr)
        };
        user.inspect(|user| _ = partial.withheld.lock().insert(sentence(user))).is_some()
    }

    /// Gives its stored outputs.
    pub(super) async fn leave_out_declared(&self, call: &ComponentCall, module: &ComponentModule) -> (Value, Flags) {
        let quiet = ComponentCall { scope: StackScope { is_left_out: true, ..call.scope.clone() }, ..call.clone() };
        let providers = if self.exists(&call.addr) { self.providers(&quiet, module).await.ok() } else { None };
        let outputs = self.leave_out(&call.addr, providers.unwrap_or_default()).await;
        call.note_missing(module, if self.exists(&call.addr) { Some(&outputs) } else { None }, |_| true);
        (component_value(module, &outputs), Flags::LEFT_OUT)
    }

    pub(super) async fn leave_out(&self, addr: &ComponentInstanceAddr, providers: Providers) -> Values {
        let state = self.state_of(addr);
        self.partial.get().iter().for_each(|it| _ = it.instances.lock().insert(addr.clone(), providers.clone()));
        // The blocks of `stackwire.hcl` move an object all the same, or its old component would delete it.
        for (object, origin) in self.origins.get(addr).into_iter().flatten() {
            let blank = crate::plan::as_stored(&self.run, addr, object, &state.objects[object]).await;
            let moved = PlannedObject { is_left_out: true, origin: Some(origin.clone().into()), ..blank };
            self.sink.add(PlanItem::Object(moved)).await;
        }
        let record = state.record.clone().unwrap_or_default();
        let component = PlannedComponent {
            addr: addr.clone(),
            action: Action::NoOp,
            complete: true,
            is_partial: true,
            outputs: record.outputs.clone(),
            inputs: Values::new(),
            requires: record.dependencies,
            prior: None,
            resolved_operations: Vec::new(),
        };
        self.sink.add(PlanItem::Component(component)).await;
        self.run.end_component(addr, &ChangeOutcome::LeftOut);
        record.outputs
    }

    /// Once all else is planned.
    pub(super) async fn finish_partial(&self, partial: &Partial, config: &CompiledConfig) {
        let state = &self.request.state;
        let planned = std::mem::take(&mut *partial.planned_outputs.lock());
        for (name, value) in state.outputs.iter().filter(|(name, _)| !planned.contains(*name)) {
            let (before, after) = (Some(value.clone()), Some(value.clone()));
            self.sink
                .add(PlanItem::Output(PlannedOutput { name: name.clone(), action: Action::NoOp, before, after }))
                .await;
        }
        let withheld = std::mem::take(&mut *partial.withheld.lock());
        if !withheld.is_empty() {
            self.run.report(targeting::withheld(withheld));
        }
        let instances = std::mem::take(&mut *partial.instances.lock());
        let deleting: BTreeSet<_> =
            self.planned.lock().iter().filter(|it| it.deletes()).map(|it| it.addr.clone()).collect();
        let is_unforeseen =
            |addr: &&_| !partial.needs.left_out.contains(*addr) && !partial.needs.of.contains_key(*addr);
        for user in instances.keys().filter(is_unforeseen) {
            if let Some(needed) = needed_by(config, state, user).into_iter().find(|it| deleting.contains(it)) {
                self.run.report(targeting::still_needed(&user.to_string(), &needed.to_string()));
            }
        }
        self.add_left_out_owners(instances).await;
    }

    /// A left-out address may hold an object that the plan deletes or imports at another.
    async fn add_left_out_owners(&self, instances: BTreeMap<ComponentInstanceAddr, Providers>) {
        let types = types_in_question(&self.owners.lock());
        for (component, providers) in instances {
            for (addr, stored) in &self.state_of(&component).objects {
                let resource = &addr.instance.resource;
                if resource.mode == ResourceMode::Managed
                    && types.contains(&resource.type_name)
                    && let Some(object) = crate::resource::decode_stored(&self.run, addr, stored).await
                {
                    let settings = providers.get(&stored.meta.provider).map(|it| it.fingerprint.clone());
                    self.owners.lock().push(Owner::of_left_out(
                        &component,
                        addr,
                        &object,
                        settings.unwrap_or_default(),
                    ));
                }
            }
        }
    }
}
