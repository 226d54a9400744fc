//! One round of a run: its plan, and then the apply of that plan.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::ops::Index;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashTable;
use serde::Serialize;
use stackwire_proto::data::{Data, Schemas};
use stackwire_proto::terraform1::address::Kind;
use stackwire_proto::terraform1::stacks::applied_change::change_description::Description as Applied;
use stackwire_proto::terraform1::stacks::deferred::Reason;
use stackwire_proto::terraform1::stacks::planned_change::change_description::Description as Planned;
use stackwire_proto::terraform1::stacks::planned_change::{ActionInvocationInstance, ResourceInstance};
use stackwire_proto::terraform1::stacks::{Deferred, ResourceInstanceObjectInStackAddr, ResourceMode};
use stackwire_proto::v1::{ComponentGraph, Hazard};

use super::planned;
use super::without_outcomes::block_of;
use super::{
    Action, Component, ComponentId, Expansion, Invocation, Object, ObjectId, OutputChange, StoredChange, natural_order,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    #[default]
    Plan,
    Apply,
}

#[derive(Debug, Default)]
pub struct Round {
    /// From 1; 0 for what comes before the first plan.
    pub number: u32,
    pub stage: Stage,
    pub graph: ComponentGraph,
    /// By the address of the component or embedded stack, each with the address of its block.
    pub expansions: BTreeMap<String, (String, Expansion)>,
    /// The stack's variables as the plan has them.
    pub variables: BTreeMap<String, Data>,
    /// In order of appearance.
    pub components: Vec<Component>,
    pub objects: Vec<Object>,
    pub invocations: Vec<Invocation>,
    /// What the plan does to the stack's outputs, by name.
    pub output_changes: BTreeMap<String, OutputChange>,
    pub stored_changes: Vec<StoredChange>,
    pub hazards: Vec<Hazard>,
    /// The outputs that the apply has stored.
    pub outputs: BTreeMap<String, Data>,
    pub(super) running: BTreeSet<(Duration, ObjectId)>,
    pub(super) schemas: Schemas,
    /// The stream is one with steps and outcomes.
    pub(super) has_outcomes: bool,
    component_ids: HashMap<String, ComponentId>,
    /// By address and deposed key, which only the objects hold.
    object_ids: HashTable<ObjectId>,
    hasher: RandomState,
    providers: HashSet<Arc<str>>,
}

impl Index<ComponentId> for Round {
    type Output = Component;

    fn index(&self, id: ComponentId) -> &Component {
        &self.components[id.0]
    }
}

impl Index<ObjectId> for Round {
    type Output = Object;

    fn index(&self, id: ObjectId) -> &Object {
        &self.objects[id.0]
    }
}

impl Round {
    /// A log of format 1 has a graph only in its first round.
    pub(super) fn next(&self, number: u32) -> Self {
        Self { number, graph: self.graph.clone(), ..Self::default() }
    }

    /// The objects that are being worked on, longest first.
    pub fn running(&self) -> impl ExactSizeIterator<Item = &Object> {
        self.running.iter().map(|&(_, id)| &self[id])
    }

    /// The object with this [label](Object::label).
    pub fn object(&self, label: &str) -> Option<&Object> {
        let deposed = label.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (deposed "));
        let (address, deposed_key) = deposed.unwrap_or((label, ""));
        self.find_object(address, deposed_key).map(|id| &self[id])
    }

    pub fn component(&self, address: &str) -> Option<&Component> {
        self.component_ids.get(address).map(|&id| &self[id])
    }

    pub fn sorted_components(&self) -> Vec<&Component> {
        let mut components: Vec<_> = self.components.iter().collect();
        components.sort_by(|a, b| natural_order(&a.address, &b.address));
        components
    }

    /// The objects of `component` about which the plan has something to say, by address.
    pub fn notable_objects(&self, component: &Component) -> Vec<&Object> {
        let objects = component.objects.iter().map(|&id| &self[id]);
        let mut notable: Vec<_> = objects.filter(|object| object.is_planned() || object.is_undecided).collect();
        notable.sort_by(|a, b| natural_order(&a.address, &b.address).then_with(|| a.deposed_key.cmp(&b.deposed_key)));
        notable
    }

    pub(super) fn begin_apply(&mut self) {
        if self.stage == Stage::Plan {
            self.stage = Stage::Apply;
            self.components.iter_mut().for_each(Component::begin_apply);
        }
    }

    pub(super) fn planned(&mut self, description: &Planned, keeps_unchanged: bool) {
        match description {
            Planned::ComponentInstancePlanned(planned) => {
                if let Some(addr) = &planned.addr {
                    let id = self.component_id(&addr.component_instance_addr);
                    self.components[id.0].action = Some(Action::of(&planned.actions));
                }
            }
            Planned::ResourceInstancePlanned(resource) => self.plan_resource(resource, None, keeps_unchanged),
            Planned::ResourceInstanceDeferred(deferred) => {
                if let Some(resource) = &deferred.resource_instance {
                    self.plan_resource(resource, Some(reason(deferred.deferred)), true);
                }
            }
            Planned::ActionInvocationPlanned(action) => self.plan_invocation(action, None),
            Planned::ActionInvocationDeferred(deferred) => {
                if let Some(action) = &deferred.action_invocation {
                    self.plan_invocation(action, Some(reason(deferred.deferred)));
                }
            }
            Planned::OutputValuePlanned(output) => {
                self.output_changes.insert(output.name.clone(), OutputChange::new(output));
            }
            Planned::InputVariablePlanned(variable) => {
                if let Some(value) =
                    variable.values.as_ref().and_then(|values| values.new.as_ref()).filter(|_| keeps_unchanged)
                {
                    self.variables.insert(variable.name.clone(), Data::decode(Some(value)));
                }
            }
            Planned::PlanApplyable(_) => {}
        }
    }

    pub(super) fn applied(&mut self, description: &Applied) {
        if let Applied::OutputValue(output) = description {
            self.outputs.insert(output.name.clone(), Data::decode(output.new_value.as_ref()));
        }
    }

    fn plan_resource(&mut self, resource: &ResourceInstance, deferred: Option<Reason>, is_kept: bool) {
        let Some(addr) = &resource.addr else { return };
        let id = self.resource_id(addr, &resource.provider_addr);
        let action = Action::of(&resource.actions);
        self.set_action(id, action, deferred);
        let notable = is_kept
            || action != Action::Keep
            || resource.moved.is_some()
            || resource.imported.is_some()
            || resource.notable_change_outside;
        if notable {
            let kind = if resource.resource_mode() == ResourceMode::Data { Kind::Data } else { Kind::Resource };
            self.objects[id.0].schema = self.schemas.find(&resource.provider_addr, kind, &resource.resource_type);
            self.objects[id.0].planned = Some(planned::Planned::new(resource));
        }
    }

    fn plan_invocation(&mut self, action: &ActionInvocationInstance, deferred: Option<Reason>) {
        let Some(addr) = &action.addr else { return };
        let component = self.component_id(&addr.component_instance_addr);
        self.components[component.0].steps_to_apply += usize::from(deferred.is_none());
        let schema = self.schemas.find(&action.provider_addr, Kind::Action, &action.action_type);
        self.invocations.push(Invocation::new(component, addr, action, schema.as_deref(), deferred));
    }

    /// Called for both the planned change and its progress event, which can come in either order.
    pub(super) fn set_action(&mut self, id: ObjectId, action: Action, deferred: Option<Reason>) {
        let steps =
            |object: &Object| if object.deferred.is_some() { 0 } else { object.action.map_or(0, Action::steps) };
        let object = &mut self.objects[id.0];
        let component = &mut self.components[object.component.0];
        component.steps_to_apply -= steps(object);
        (object.action, object.deferred) = (Some(action), deferred);
        component.steps_to_apply += steps(object);
    }

    pub(super) fn component_id(&mut self, address: &str) -> ComponentId {
        if let Some(&id) = self.component_ids.get(address) {
            return id;
        }
        let id = ComponentId(self.components.len());
        self.components.push(Component {
            address: address.to_owned(),
            block: block_of(address),
            ..Component::default()
        });
        self.component_ids.insert(address.to_owned(), id);
        id
    }

    pub(super) fn resource_id(&mut self, addr: &ResourceInstanceObjectInStackAddr, provider: &str) -> ObjectId {
        self.object_id(&addr.component_instance_addr, &addr.resource_instance_addr, &addr.deposed_key, provider)
    }

    pub(super) fn object_id(&mut self, component: &str, local: &str, deposed_key: &str, provider: &str) -> ObjectId {
        let address = [component, ".", local].concat();
        let id = match self.find_object(&address, deposed_key) {
            Some(id) => id,
            None => self.add_object(component, address, deposed_key),
        };
        if self[id].provider.is_empty() && !provider.is_empty() {
            let shared = self.providers.get(provider).cloned().unwrap_or_else(|| provider.into());
            self.providers.insert(shared.clone());
            self.objects[id.0].provider = shared;
        }
        id
    }

    pub(super) fn find_object(&self, address: &str, deposed_key: &str) -> Option<ObjectId> {
        let is_it = |&id: &ObjectId| self[id].address == address && self[id].deposed_key == deposed_key;
        self.object_ids.find(self.hasher.hash_one(address), is_it).copied()
    }

    fn add_object(&mut self, component: &str, address: String, deposed_key: &str) -> ObjectId {
        let id = ObjectId(self.objects.len());
        let component = self.component_id(component);
        self.components[component.0].objects.push(id);
        self.objects.push(Object::new(component, address, deposed_key.to_owned()));
        let hash = |id: &ObjectId| self.hasher.hash_one(self.objects[id.0].address.as_str());
        self.object_ids.insert_unique(hash(&id), id, hash);
        id
    }
}

pub(super) fn reason(deferred: Option<Deferred>) -> Reason {
    deferred.map_or(Reason::Invalid, |deferred| deferred.reason())
}
