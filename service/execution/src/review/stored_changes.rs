//! Finds what a plan changes in the state beside objects and outputs, so that none of it is applied unseen.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use stackwire_addrs::{ComponentInstanceAddr, ResourceInstance};
use stackwire_config::stack::Stack;
use stackwire_engine::State;
use stackwire_proto::terraform1::stacks::planned_change::change_description::Description;
use stackwire_proto::terraform1::stacks::{ChangeType, PlanMode, planned_change};
use stackwire_proto::v1::StoredChange;
use stackwire_proto::v1::stored_change::Kind;
use stackwire_rpcapi::encoding::values::read_described;

use super::hazards::Hazards;

pub(crate) struct StoredChanges<'a> {
    root: &'a Stack,
    mode: PlanMode,
    /// A migrated state has objects and no variables. Storing their first values changes nothing that was in use.
    takes_first_variables: bool,
    /// The full addresses of the objects that were last applied with `prevent_destroy`.
    protected: HashSet<String>,
    /// The names of the resource blocks that set it, which spares parsing the address of every other object.
    protecting_names: HashSet<Arc<str>>,
    /// The component instances in the state that the plan has not come to.
    unplanned_components: BTreeSet<String>,
    found: Vec<StoredChange>,
    /// Those that need no mention if objects or outputs change too.
    implied: Vec<StoredChange>,
}

fn change(kind: Kind, name: &str, change: ChangeType) -> StoredChange {
    StoredChange { kind: kind.into(), name: name.to_owned(), change: change.into(), ..StoredChange::default() }
}

fn add_protecting_names(stack: &Stack, seen: &mut HashSet<*const Stack>, names: &mut HashSet<Arc<str>>) {
    if seen.insert(stack) {
        let nodes = stack.components.values().flat_map(|component| &component.module.tree.nodes);
        let blocks = nodes.flat_map(|node| &node.module.resources);
        names.extend(blocks.filter(|(_, block)| block.lifecycle.prevent_destroy).map(|(addr, _)| addr.name.clone()));
        stack.calls.values().for_each(|call| add_protecting_names(&call.stack, seen, names));
    }
}

impl<'a> StoredChanges<'a> {
    pub(crate) fn new(state: &State, moved: &State, root: &'a Stack, mode: PlanMode) -> Self {
        let protected = state.components.iter().flat_map(|(component, stored)| {
            let objects = stored.objects.iter().filter(|(addr, it)| it.meta.prevent_destroy && addr.deposed.is_none());
            objects.map(move |(addr, _)| format!("{component}.{}", addr.instance))
        });
        let recorded = moved.components.iter().filter(|(_, it)| it.record.is_some() || !it.objects.is_empty());
        let mut protecting_names = HashSet::new();
        add_protecting_names(root, &mut HashSet::new(), &mut protecting_names);
        Self {
            root,
            mode,
            takes_first_variables: state.variables.is_empty() && !state.components.is_empty(),
            protected: protected.collect(),
            protecting_names,
            unplanned_components: recorded.map(|(addr, _)| addr.to_string()).collect(),
            found: Vec::new(),
            implied: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, description: &Description, hazards: &mut Hazards) {
        match description {
            Description::ResourceInstancePlanned(resource) => drop(self.add_resource(resource, hazards)),
            Description::ComponentInstancePlanned(component) => {
                let Some(addr) = component.addr.as_ref().map(|addr| &addr.component_instance_addr) else { return };
                let is_new = !self.unplanned_components.remove(addr);
                if is_new && component.plan_complete && component.actions().eq([ChangeType::Create]) {
                    self.implied.push(change(Kind::Component, addr, ChangeType::Create));
                }
            }
            Description::InputVariablePlanned(variable) if self.mode != PlanMode::Destroy => {
                self.add_variable(variable)
            }
            _ => {}
        }
    }

    fn add_variable(&mut self, variable: &planned_change::InputVariable) {
        let Some((action, values)) = variable.actions().next().zip(variable.values.as_ref()) else { return };
        let [old, new] = [&values.old, &values.new].map(|side| side.as_ref().and_then(|it| read_described(it).ok()));
        // An ephemeral variable always counts as updated, but only null is ever stored for it.
        let is_null = |side: &Option<stackwire_hcl::value::Value>| side.as_ref().is_none_or(|value| value.is_null());
        let is_same = old == new || (is_null(&old) && is_null(&new));
        if !is_same && !self.takes_first_variables {
            self.implied
                .push(StoredChange { values: Some(values.clone()), ..change(Kind::Variable, &variable.name, action) });
        }
    }

    fn add_resource(&mut self, resource: &planned_change::ResourceInstance, hazards: &mut Hazards) -> Option<()> {
        let may_protect = self.protecting_names.contains(&*resource.resource_name);
        if self.protected.is_empty() && !may_protect {
            return None;
        }
        let addr = resource.addr.as_ref().filter(|addr| addr.deposed_key.is_empty())?;
        let address = format!("{}.{}", addr.component_instance_addr, addr.resource_instance_addr);
        let was_protected = match resource.moved.as_ref().and_then(|moved| moved.prev_addr.as_ref()) {
            Some(old) => {
                self.protected.contains(&format!("{}.{}", old.component_instance_addr, old.resource_instance_addr))
            }
            None => self.protected.contains(&address),
        };
        if !was_protected && !may_protect {
            return None;
        }
        let component: ComponentInstanceAddr = addr.component_instance_addr.parse().ok()?;
        let instance: ResourceInstance = addr.resource_instance_addr.parse().ok()?;
        let block =
            self.root.component_at(&component.component).and_then(|it| it.module.tree.resource(&instance.config()));
        let is_kept = resource.actions().all(|action| matches!(action, ChangeType::Noop | ChangeType::Update));
        match block.map(|block| block.lifecycle.prevent_destroy) {
            None if was_protected && resource.actions().any(|action| action == ChangeType::Delete) => {
                hazards.protected_object(&address);
            }
            Some(protects) if protects != was_protected && is_kept && self.mode == PlanMode::Normal => {
                let action = if protects { ChangeType::Create } else { ChangeType::Delete };
                self.found.push(change(Kind::Protection, &address, action));
            }
            _ => {}
        }
        Some(())
    }

    pub(crate) fn finish(mut self, has_other_changes: bool) -> Vec<StoredChange> {
        if !has_other_changes {
            self.found.append(&mut self.implied);
        }
        let dropped = self.unplanned_components.iter().map(|addr| change(Kind::Component, addr, ChangeType::Delete));
        self.found.extend(dropped);
        self.found.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
        self.found
    }
}
