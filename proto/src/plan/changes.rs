//! The changes that one event of a plan tells of.

use serde_json::Value as Json;

use super::describe;
use crate::data::{Data, Schemas};
use crate::refusal::upper_snake_case;
use crate::terraform1::address;
use crate::terraform1::stacks::planned_change::change_description::Description;
use crate::terraform1::stacks::planned_change::{ActionInvocationInstance, ResourceInstance};
use crate::terraform1::stacks::stack_change_progress::Event as Progress;
use crate::terraform1::stacks::{
    ChangeType, Deferred, DynamicValue, DynamicValueChange, ResourceInstanceObjectInStackAddr, ResourceMode, deferred,
};
use crate::v1::change::{Kind, Reason};
use crate::v1::{Change, StoredChange, event, stored_change};

pub(super) fn of(event: &event::Event, schemas: &Schemas, show_sensitive: bool) -> Vec<Change> {
    let reader = Reader { schemas, show_sensitive };
    let changes = match event {
        event::Event::PlannedChange(change) => change.description.as_ref().and_then(|it| reader.described(it)),
        event::Event::StoredChange(change) => reader.stored(change).map(|change| vec![change]),
        event::Event::Progress(progress) => progress.event.as_ref().and_then(undecided),
        _ => None,
    };
    changes.unwrap_or_default()
}

fn new(kind: Kind, address: String, actions: &[i32]) -> Change {
    Change { kind: kind.into(), address, actions: actions.to_vec(), ..Change::default() }
}

fn of_object(kind: Kind, addr: &ResourceInstanceObjectInStackAddr) -> Change {
    let address = format!("{}.{}", addr.component_instance_addr, addr.resource_instance_addr);
    Change { parts: addr.parts.clone(), deposed_key: addr.deposed_key.clone(), ..new(kind, address, &[]) }
}

fn is_noop(actions: &[i32]) -> bool {
    actions.iter().all(|&action| action == i32::from(ChangeType::Noop))
}

fn undecided(progress: &Progress) -> Option<Vec<Change>> {
    let all = match progress {
        Progress::UndecidedObject(object) => vec![of_object(Kind::Undecided, object.addr.as_ref()?)],
        Progress::ExpansionUnknown(block) => {
            block.existing_addrs.iter().map(|address| new(Kind::Undecided, address.clone(), &[])).collect()
        }
        _ => return None,
    };
    let deferred = Some(Deferred { reason: deferred::Reason::InstanceCountUnknown.into() });
    Some(all.into_iter().map(|change| Change { deferred, ..change }).collect())
}

struct Reader<'a> {
    schemas: &'a Schemas,
    show_sensitive: bool,
}

type Sides<'a> = [Option<&'a DynamicValue>; 2];

fn sides(values: &Option<DynamicValueChange>) -> Sides<'_> {
    values.as_ref().map_or([None; 2], |values| [values.old.as_ref(), values.new.as_ref()])
}

impl Reader<'_> {
    fn described(&self, description: &Description) -> Option<Vec<Change>> {
        match description {
            Description::ResourceInstancePlanned(resource) => self.resource(resource, None),
            Description::ResourceInstanceDeferred(it) => self.resource(it.resource_instance.as_ref()?, it.deferred),
            Description::ActionInvocationPlanned(action) => self.action(action, None),
            Description::ActionInvocationDeferred(it) => self.action(it.action_invocation.as_ref()?, it.deferred),
            Description::OutputValuePlanned(output) if !is_noop(&output.actions) => {
                let change = new(Kind::Output, format!("output.{}", output.name), &output.actions);
                Some(vec![self.with_values(change, sides(&output.values), None)])
            }
            Description::ComponentInstancePlanned(component)
                if component.actions().any(|action| matches!(action, ChangeType::Delete | ChangeType::Forget)) =>
            {
                let address = component.addr.as_ref()?.component_instance_addr.clone();
                Some(vec![new(Kind::Component, address, &component.actions)])
            }
            _ => None,
        }
    }

    fn resource(&self, resource: &ResourceInstance, deferred: Option<Deferred>) -> Option<Vec<Change>> {
        let addr = resource.addr.as_ref()?;
        let is_data = resource.resource_mode() == ResourceMode::Data;
        let schema_kind = if is_data { address::Kind::Data } else { address::Kind::Resource };
        let schema = self.schemas.find(&resource.provider_addr, schema_kind, &resource.resource_type);
        let ty = schema.as_ref().map(|schema| &schema.ty);
        let about = |kind| Change { provider_addr: resource.provider_addr.clone(), ..of_object(kind, addr) };
        let [old, new] = sides(&resource.values);

        let mut changes = Vec::new();
        if resource.notable_change_outside {
            let mut drift = self.with_values(about(Kind::Drift), [resource.previous_run_value.as_ref(), old], ty);
            drift.push_actions(if drift.after.is_none() { ChangeType::Delete } else { ChangeType::Update });
            changes.push(drift);
        }
        let previous = resource.moved.as_ref().and_then(|moved| moved.prev_addr.as_ref());
        if !is_noop(&resource.actions) || previous.is_some() || resource.imported.is_some() || deferred.is_some() {
            let reason = resource.action_reason.strip_prefix("ResourceInstance").map(upper_snake_case);
            let change = Change {
                actions: resource.actions.clone(),
                reason: reason.and_then(|name| Reason::from_str_name(&name)).unwrap_or_default().into(),
                deferred,
                replace_paths: resource.replace_paths.clone(),
                moved_from: previous
                    .map(|it| format!("{}.{}", it.component_instance_addr, it.resource_instance_addr))
                    .unwrap_or_default(),
                imported: resource.imported.clone(),
                ..about(if is_data { Kind::Data } else { Kind::Resource })
            };
            changes.push(self.with_values(change, [old, new], ty));
        }
        Some(changes)
    }

    fn action(&self, action: &ActionInvocationInstance, deferred: Option<Deferred>) -> Option<Vec<Change>> {
        let addr = action.addr.as_ref()?;
        let address = format!("{}.{}", addr.component_instance_addr, addr.action_invocation_instance_addr);
        let provider_addr = action.provider_addr.clone();
        let schema = self.schemas.find(&provider_addr, address::Kind::Action, &action.action_type);
        let change = Change { parts: addr.parts.clone(), provider_addr, deferred, ..new(Kind::Action, address, &[]) };
        Some(vec![self.with_values(change, [None, action.config_value.as_ref()], schema.as_ref().map(|it| &it.ty))])
    }

    fn stored(&self, change: &StoredChange) -> Option<Change> {
        let (kind, prefix) = match change.kind() {
            stored_change::Kind::PublishedOutput => (Kind::PublishedOutput, "publish_output."),
            stored_change::Kind::Variable => (Kind::Variable, "var."),
            stored_change::Kind::Protection => (Kind::Protection, ""),
            // A removal has its own description.
            stored_change::Kind::Component if change.change() == ChangeType::Create => (Kind::Component, ""),
            stored_change::Kind::Component | stored_change::Kind::Unspecified => return None,
        };
        let described = new(kind, format!("{prefix}{}", change.name), &[change.change]);
        Some(self.with_values(described, sides(&change.values), None))
    }

    fn with_values(&self, mut change: Change, sides: Sides, ty: Option<&Json>) -> Change {
        let [before, after] = sides.map(|side| Data::decode_typed(side, ty));
        if let (Data::Map(old), Data::Map(new)) = (before.untyped(), after.untyped()) {
            let keys = new.keys().chain(old.keys().filter(|key| !new.contains_key(*key)));
            change.changed_attributes = keys.filter(|key| old.get(*key) != new.get(*key)).cloned().collect();
        }
        if *before.untyped() != Data::Null {
            change.before = Some(describe(before, self.show_sensitive).0);
        }
        if *after.untyped() != Data::Null {
            let (value, unknown) = describe(after, self.show_sensitive);
            change.after = Some(value);
            change.unknown = unknown;
        }
        change
    }
}
