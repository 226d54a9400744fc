//! Finds the hazards of a plan: what no blanket approval covers.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use stackwire_addrs::Pattern;
use stackwire_addrs::{ComponentAddr, ComponentInstanceAddr, ConfigResource, ResourceInstance};
use stackwire_config::Config;
use stackwire_engine::State;
use stackwire_hooks::Operation;
use stackwire_proto::terraform1::stacks::{ChangeType, planned_change};
use stackwire_proto::v1::hazard::Kind;
use stackwire_proto::v1::{Hazard, OutputUser};

/// How many of each kind are listed.
const MAX_LISTED: usize = 20;

#[derive(Default)]
pub(crate) struct Hazards {
    /// By their subjects.
    found: BTreeMap<Kind, BTreeMap<String, Hazard>>,
}

impl Hazards {
    fn add(&mut self, kind: Kind, subject: &str, message: String) -> &mut Hazard {
        let hazard = Hazard { kind: kind.into(), subject: subject.to_owned(), message, users: Vec::new() };
        self.found.entry(kind).or_default().entry(subject.to_owned()).insert_entry(hazard).into_mut()
    }

    pub(crate) fn protected_object(&mut self, address: &str) {
        let message = format!(
            "{address} was last applied with `prevent_destroy`. Its block has gone, and the plan deletes it. If it has a \
             new name, add a `moved` block. To lift the protection, first apply its block without `prevent_destroy`."
        );
        self.add(Kind::ProtectedObject, address, message);
    }

    pub(crate) fn used_output(&mut self, name: &str, users: &[OutputUser]) {
        let message = format!(
            "The plan withdraws the published output `{name}`, which is used by {}. Without it, their next plans can \
             fail or destroy objects.",
            OutputUser::list(users)
        );
        self.add(Kind::UsedOutput, name, message).users = users.to_vec();
    }

    pub(crate) fn renamed_deployment(&mut self, old: &str, new: &str) {
        let message = format!(
            "The plan builds deployment `{new}` from nothing, while `{old}` holds objects and is no longer declared. If \
             only its label has changed, run `stackwire deployments rename {old} {new}` instead."
        );
        self.add(Kind::RenamedDeployment, old, message);
    }

    pub(crate) fn unpromoted(&mut self, earlier: &str, own: &str) {
        let message = format!(
            "Deployment `{own}` comes after `{earlier}`, where this configuration has not been applied with success. Apply \
             it there first and then start this run again, or name both in one command."
        );
        self.add(Kind::Unpromoted, earlier, message);
    }

    pub(crate) fn list(self) -> Vec<Hazard> {
        let mut list = Vec::new();
        for (kind, found) in self.found {
            let more = found.len().saturating_sub(MAX_LISTED);
            list.extend(found.into_values().take(MAX_LISTED));
            if more > 0 {
                let message = format!("The same holds for {more} more.");
                list.push(Hazard { kind: kind.into(), message, ..Hazard::default() });
            }
        }
        list
    }
}

/// The creates that were interrupted, and what a plan does with the resources that they were for.
pub(crate) struct InterruptedCreates {
    interrupted: Vec<Interrupted>,
    /// Those of the interrupted creates, which spares parsing the address of every other object.
    types: HashSet<Arc<str>>,
    /// For each instance that the plan has, whether it creates an object there.
    planned: HashMap<(ComponentInstanceAddr, ResourceInstance), bool>,
    /// The instances that have no object yet and get one, by their block.
    new: HashMap<ConfigResource, BTreeSet<(ComponentInstanceAddr, ResourceInstance)>>,
}

struct Interrupted {
    /// As `state resolve` takes it.
    address: String,
    component: ComponentInstanceAddr,
    /// After the configuration's moves.
    instance: ResourceInstance,
    has_component_block: bool,
}

impl InterruptedCreates {
    pub(crate) fn new(state: &State, config: &Config) -> Self {
        let mut interrupted = Vec::new();
        for (component, stored) in &state.components {
            let creates = stored.pending_operations.iter().filter(|operation| operation.operation == Operation::Create);
            let instances: BTreeSet<_> = creates.map(|operation| &operation.object.instance).collect();
            for pending in instances {
                let address = Pattern::of_instance(component, pending);
                let relocated = config.operations.moves.destination(&address).ok().flatten().map(|(it, _)| it);
                let relocated = relocated.and_then(|it| it.component().zip(it.instance()));
                let (component, pending) = relocated.as_ref().map_or((component, pending), |(own, it)| (own, it));
                let block = config.root.component_at(&component.component);
                let moved = block.and_then(|block| block.module.tree.apply_moves([pending]).moved.remove(pending));
                interrupted.push(Interrupted {
                    address: address.to_string(),
                    component: component.clone(),
                    instance: moved.unwrap_or_else(|| pending.clone()),
                    has_component_block: block.is_some(),
                });
            }
        }
        let types = interrupted.iter().map(|operation| operation.instance.resource.type_name.clone()).collect();
        Self { interrupted, types, planned: HashMap::new(), new: HashMap::new() }
    }

    pub(crate) fn add(&mut self, resource: &planned_change::ResourceInstance, is_deferred: bool) {
        let Some(addr) = resource.addr.as_ref().filter(|addr| addr.deposed_key.is_empty()) else { return };
        if !self.types.contains(&*resource.resource_type) {
            return;
        }
        let (Ok(component), Ok(instance)) = (addr.component_instance_addr.parse(), addr.resource_instance_addr.parse())
        else {
            return;
        };
        let key: (ComponentInstanceAddr, ResourceInstance) = (component, instance);
        let creates = !is_deferred && resource.actions().any(|action| action == ChangeType::Create);
        if creates && resource.actions.len() == 1 {
            self.new.entry(key.1.config()).or_default().insert(key.clone());
        }
        self.planned.insert(key, creates);
    }

    pub(crate) fn report(&self, hazards: &mut Hazards) {
        for Interrupted { address, component, instance, has_component_block } in &self.interrupted {
            let own = (component.clone(), instance.clone());
            let again =
                match self.planned.get(&own) {
                    Some(true) => Some(&own),
                    Some(false) => None,
                    // Its key or its component's has changed, so any new instance of the resource may be the same object.
                    None => self.new.get(&instance.config()).into_iter().flatten().find(|(other, _)| {
                        !has_component_block || is_same_block(&other.component, &component.component)
                    }),
                };
            if let Some(now) = again.map(|(component, instance)| format!("{component}.{instance}")) {
                let renamed = if now == *address { String::new() } else { format!(", as {now}") };
                let message = format!(
                    "An earlier create of {address} was interrupted, so the object may exist. The plan creates it \
                     again{renamed}. Settle that first with `stackwire state resolve`."
                );
                hazards.add(Kind::InterruptedCreate, address, message);
            }
        }
    }
}

fn is_same_block(one: &ComponentAddr, other: &ComponentAddr) -> bool {
    let calls = |addr: &ComponentAddr| addr.stack.steps().iter().map(|step| step.name.clone()).collect::<Vec<_>>();
    one.name == other.name && calls(one) == calls(other)
}
