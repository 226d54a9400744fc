//! A plan in the shape of `terraform show -json`, in which each component instance stands where a module would.
//!
//! Invariant: a sensitive value is a placeholder, unless it has been asked for.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::ser::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value as Json, json};
use stackwire_addrs::{ActionInstance, ComponentInstanceAddr, InstanceKey};
use stackwire_proto::data::{Data, Kind};
use stackwire_proto::refusal::upper_snake_case;
use stackwire_proto::terraform1::stacks::attribute_path::step::Selector;
use stackwire_proto::terraform1::stacks::deferred::Reason;
use stackwire_proto::terraform1::stacks::planned_change::ResourceInstance;
use stackwire_proto::terraform1::stacks::planned_change::action_invocation_instance::ActionTrigger;
use stackwire_proto::terraform1::stacks::{AttributePath, PlanMode, ResourceMode, step};
use stackwire_proto::v1::{RunStatus, StateObject};

use super::{Action, Invocation, Object, OutputChange, Round, natural_order};

/// Those of the Terraform whose format this is.
const FORMAT_VERSION: &str = "1.2";
const TERRAFORM_VERSION: &str = "1.15.5";

/// A JSON object whose members are encoded already, so that numbers keep all their digits.
#[derive(Clone, Default, serde::Serialize)]
struct Members(BTreeMap<String, Box<RawValue>>);

impl Members {
    fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.0.insert(name.to_owned(), to_raw_value(&value).unwrap_or_default());
        self
    }

    fn with_some(self, name: &str, value: Option<impl Serialize>) -> Self {
        match value {
            Some(value) => self.with(name, value),
            None => self,
        }
    }

    /// Terraform leaves out a list or a map that is empty.
    fn with_any<T: Serialize>(self, name: &str, all: &[T]) -> Self {
        if all.is_empty() { self } else { self.with(name, all) }
    }
}

/// The resources of one module instance, or of a component instance's root module.
#[derive(Default)]
struct Module {
    resources: Vec<Members>,
    children: BTreeMap<String, Module>,
}

/// The view has to hold unchanged objects too. `stored` are the objects of the state that the plan was made from.
pub fn terraform_json(
    round: &Round,
    status: &RunStatus,
    stored: &[StateObject],
    show_sensitive: bool,
) -> Result<String, serde_json::Error> {
    let writer = Writer { show_sensitive };
    let mut changes = Vec::new();
    let mut drift = Vec::new();
    let mut deferred = Vec::new();
    let mut prior = Module::default();
    let mut planned = Module::default();
    let mut counted = counted_objects(round, status, stored);
    for component in round.sorted_components() {
        let mut counted = counted.remove(&component.address).unwrap_or_default().into_iter().peekable();
        for object in round.notable_objects(component).into_iter().map(Some).chain([None]) {
            let comes_first = |(it, _): &(&StateObject, _)| {
                object.is_none_or(|next| natural_order(&it.address, &next.address).is_le())
            };
            while let Some((it, instance)) = counted.next_if(comes_first) {
                let (entry, values) = writer.unchanged(it, &instance, &component.address);
                changes.push(entry);
                for root in [&mut prior, &mut planned] {
                    root.descend(&component.address, &instance.module.to_string()).resources.push(values.clone());
                }
            }
            let Some(object) = object else { break };
            let Some((resource, action)) = &object.planned().zip(object.action) else { continue };
            let action = *action;
            let values = resource.values.as_ref();
            let before = object.decode(values.and_then(|values| values.old.as_ref()));
            let after = object.decode(values.and_then(|values| values.new.as_ref()));
            let identity = identity(object, resource);
            if resource.notable_change_outside {
                let found = if before.is_null() { Action::Destroy } else { Action::Update };
                let change = writer.change(found, &object.decode(resource.previous_run_value.as_ref()), &before);
                drift.push(entry(&identity, object, resource, &component.address).with("change", change));
            }
            let change =
                writer.change(action, &before, &after).with_any("replace_paths", &paths(&resource.replace_paths));
            let change = change.with_some(
                "importing",
                resource.imported.as_ref().map(|it| match it.unknown {
                    true => json!({"unknown": true}),
                    false => json!({"id": it.import_id}),
                }),
            );
            let described = entry(&identity, object, resource, &component.address).with("change", change);
            let described = described.with_some("action_reason", action_reason(&resource.action_reason));
            match object.deferred {
                Some(reason) => deferred.push(
                    Members::default().with("reason", deferred_reason(reason)).with("resource_change", described),
                ),
                // It is here only for its drift.
                None if !object.has_change() && (before.is_null() || resource.steps().eq([step::Kind::Refresh])) => {}
                None => changes.push(described),
            }
            let version = object.schema.as_ref().map_or(0, |schema| schema.version);
            let kept = if object.deferred.is_some() { &before } else { &after };
            for (root, value, has_deposed) in [(&mut prior, &before, true), (&mut planned, kept, false)] {
                if !value.is_null() && (has_deposed || object.deposed_key.is_empty()) {
                    root.descend(&component.address, &resource.module_addr).resources.push(writer.stored(
                        &identity,
                        version,
                        &object.deposed_key,
                        value,
                    ));
                }
            }
        }
    }
    let invocations = round.invocations.iter().filter(|it| it.deferred.is_none());
    let invocations: Vec<_> = invocations.map(|it| writer.invocation(it)).collect();
    let outputs = || round.output_changes.iter();
    let values = |root: Module, side: fn(&OutputChange) -> &Data| {
        let set = outputs().filter(|(_, change)| !side(change).is_null());
        let outputs: BTreeMap<_, _> = set.map(|(name, change)| (name, writer.output(side(change)))).collect();
        Members::default().with("outputs", outputs).with("root_module", root.members(None))
    };
    let variables =
        round.variables.iter().map(|(name, value)| (name, Members::default().with("value", writer.known(value))));
    let versions = Members::default().with("terraform_version", TERRAFORM_VERSION);
    let plan = (versions.clone().with("format_version", FORMAT_VERSION).with("deployment", &status.deployment))
        .with("variables", BTreeMap::from_iter(variables))
        .with("planned_values", values(planned, |change| &change.new))
        .with_any("resource_drift", &drift)
        .with("resource_changes", &changes)
        .with_any("deferred_changes", &deferred)
        .with_any("action_invocations", &invocations)
        .with("output_changes", BTreeMap::from_iter(outputs().map(|(name, it)| (name, writer.output_change(it)))))
        .with("prior_state", versions.with("format_version", "1.0").with("values", values(prior, |change| &change.old)))
        .with("configuration", json!({"root_module": {}}))
        .with("applyable", status.has_changes)
        .with("complete", status.deferrals.is_empty() && status.left_out_count == 0)
        .with("errored", false);
    serde_json::to_string(&plan)
}

impl Module {
    /// Each module instance of a component is a direct child of it, however deep it is called.
    fn descend(&mut self, component: &str, module: &str) -> &mut Module {
        let root = self.children.entry(component.to_owned()).or_default();
        if module.is_empty() { root } else { root.children.entry(format!("{component}.{module}")).or_default() }
    }

    fn members(self, address: Option<String>) -> Members {
        let children: Vec<_> = self.children.into_iter().map(|(address, child)| child.members(Some(address))).collect();
        Members::default()
            .with_some("address", address)
            .with_any("resources", &self.resources)
            .with_any("child_modules", &children)
    }
}

/// The stored objects that the plan has only counted, by their component instances.
fn counted_objects<'s>(
    round: &Round,
    status: &RunStatus,
    stored: &'s [StateObject],
) -> HashMap<String, Vec<(&'s StateObject, stackwire_addrs::ResourceInstance)>> {
    let mut named = HashSet::new();
    for object in round.objects.iter().filter(|it| it.is_planned() || it.is_undecided || it.outcome.is_some()) {
        named.extend(Some(object.address.clone()).filter(|_| object.deposed_key.is_empty()));
        let previous = object.planned().and_then(|it| it.moved?.prev_addr);
        named.extend(previous.map(|it| format!("{}.{}", it.component_instance_addr, it.resource_instance_addr)));
    }
    let counts: HashSet<_> = round.components.iter().filter(|it| it.unchanged > 0).map(|it| &it.address).collect();
    let mut counted: HashMap<_, Vec<_>> = HashMap::new();
    // A refresh has no changes, so it lists no object as having none.
    let is_listed = |it: &&StateObject| status.mode() == PlanMode::Normal && it.deposed_key.is_empty();
    for object in stored.iter().filter(is_listed).filter(|it| !named.contains(&it.address)) {
        if let Ok((component, addr)) = ComponentInstanceAddr::parse_with_object(&object.address)
            && addr.instance.resource.mode == stackwire_addrs::ResourceMode::Managed
            && counts.contains(&component.to_string())
        {
            counted.entry(component.to_string()).or_default().push((object, addr.instance));
        }
    }
    counted.values_mut().for_each(|all| all.sort_by(|(a, _), (b, _)| natural_order(&a.address, &b.address)));
    counted
}

fn module_address(component: &str, module: &str) -> String {
    [component, module].join(if module.is_empty() { "" } else { "." })
}

fn identity(object: &Object, resource: &ResourceInstance) -> Members {
    let index = resource.index.as_ref().and_then(|index| index.value.as_ref());
    (Members::default().with("address", &object.address))
        .with("mode", if resource.resource_mode() == ResourceMode::Data { "data" } else { "managed" })
        .with("type", &resource.resource_type)
        .with("name", &resource.resource_name)
        .with_some("index", index.map(|key| Data::decode(Some(key))))
        .with("provider_name", &*object.provider)
}

/// What an entry of `resource_changes` has besides its change.
fn entry(identity: &Members, object: &Object, resource: &ResourceInstance, component: &str) -> Members {
    let previous = resource.moved.as_ref().and_then(|moved| moved.prev_addr.as_ref());
    (identity.clone().with("module_address", module_address(component, &resource.module_addr)))
        .with_some(
            "previous_address",
            previous.map(|it| format!("{}.{}", it.component_instance_addr, it.resource_instance_addr)),
        )
        .with_some("deposed", Some(&object.deposed_key).filter(|key| !key.is_empty()))
}

struct Writer {
    show_sensitive: bool,
}

impl Writer {
    fn known<'d>(&self, data: &'d Data) -> Known<'d> {
        Known { data, show_sensitive: self.show_sensitive }
    }

    fn change(&self, action: Action, before: &Data, after: &Data) -> Members {
        let actions: &[&str] = match action {
            Action::Keep => &["no-op"],
            Action::Read => &["read"],
            Action::Create => &["create"],
            Action::Update => &["update"],
            Action::Destroy => &["delete"],
            Action::Forget => &["forget"],
            Action::DestroyThenCreate => &["delete", "create"],
            Action::CreateThenDestroy => &["create", "delete"],
            Action::CreateAndForget => &["create", "forget"],
        };
        (Members::default().with("actions", actions))
            .with("before", self.known(before))
            .with("after", self.known(after))
            .with("after_unknown", if has_unknown(after) { unknown_parts(after) } else { json!({}) })
            .with("before_sensitive", sensitive_parts(before))
            .with("after_sensitive", sensitive_parts(after))
    }

    /// An object as `planned_values` and `prior_state` have it.
    fn stored(&self, identity: &Members, version: u64, deposed_key: &str, value: &Data) -> Members {
        (identity.clone().with("schema_version", version))
            .with_some("deposed_key", Some(deposed_key).filter(|key| !key.is_empty()))
            .with("values", self.known(value))
            .with("sensitive_values", sensitive_parts(value))
    }

    /// Its entry in `resource_changes`, and the one among the values.
    fn unchanged(
        &self,
        object: &StateObject,
        instance: &stackwire_addrs::ResourceInstance,
        component: &str,
    ) -> (Members, Members) {
        let index = match &instance.key {
            InstanceKey::Int(index) => Some(json!(index)),
            InstanceKey::Str(key) => Some(json!(**key)),
            InstanceKey::None | InstanceKey::Wildcard => None,
        };
        let identity = (Members::default().with("address", &object.address).with("mode", "managed"))
            .with("type", &*instance.resource.type_name)
            .with("name", &*instance.resource.name)
            .with_some("index", index)
            .with("provider_name", &object.provider_addr);
        let [hidden, shown] = [false, true].map(|shows| Data::stored(object.value.as_ref(), shows));
        let value = if self.show_sensitive { hidden.with_secrets_of(shown) } else { as_known(hidden) };
        let entry = identity.clone().with("module_address", module_address(component, &instance.module.to_string()));
        (
            entry.with("change", self.change(Action::Keep, &value, &value)),
            self.stored(&identity, object.schema_version, "", &value),
        )
    }

    fn invocation(&self, Invocation { address, planned, value, .. }: &Invocation) -> Members {
        let trigger = planned.action_trigger.as_ref().and_then(|trigger| match trigger {
            ActionTrigger::ResourceActionTrigger(trigger) => {
                let resource = trigger.triggering_resource_address.as_ref()?;
                Some(json!({
                    "triggering_resource_address":
                        format!("{}.{}", resource.component_instance_addr, resource.resource_instance_addr),
                    "action_trigger_event": format!("{:?}", trigger.trigger_event()),
                    "action_trigger_block_index": trigger.action_trigger_block_index,
                    "actions_list_index": trigger.actions_list_index,
                }))
            }
            _ => None,
        });
        let instance = planned.addr.as_ref().and_then(|it| it.action_invocation_instance_addr.parse().ok());
        (Members::default().with("address", address).with("type", &planned.action_type))
            .with_some("name", instance.map(|it: ActionInstance| it.action.name.to_string()))
            .with("provider_name", &planned.provider_addr)
            .with("config_values", self.known(value))
            .with("config_sensitive", sensitive_parts(value))
            .with("config_unknown", unknown_parts(value))
            .with_some("lifecycle_action_trigger", trigger)
    }

    fn output(&self, value: &Data) -> Members {
        let known = if has_unknown(value) { None } else { Some(self.known(value)) };
        Members::default().with("sensitive", value.has_sensitive()).with_some("value", known)
    }

    /// An output is sensitive as a whole.
    fn output_change(&self, OutputChange { action, old, new }: &OutputChange) -> Members {
        (self.change(*action, old, new))
            .with("after_unknown", if has_unknown(new) { unknown_parts(new) } else { json!(false) })
            .with("before_sensitive", old.has_sensitive())
            .with("after_sensitive", new.has_sensitive())
    }
}

/// A value without its unknown parts: a map lacks them, and a list has null in their place.
struct Known<'d> {
    data: &'d Data,
    show_sensitive: bool,
}

impl Serialize for Known<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let member = |data| Known { data, ..*self };
        match self.data.untyped() {
            data if matches!(data.unmarked(), Data::Null | Data::Unknown) => serializer.serialize_unit(),
            Data::Sensitive(inner) if self.show_sensitive => member(inner).serialize(serializer),
            Data::List(items) => serializer.collect_seq(items.iter().map(member)),
            Data::Map(entries) => {
                let known = entries.iter().filter(|(_, data)| *data.unmarked() != Data::Unknown);
                serializer.collect_map(known.map(|(key, data)| (key, member(data))))
            }
            other => other.serialize(serializer),
        }
    }
}

/// What is hidden in a stored value reads as unknown, though it is known and is not null.
fn as_known(data: Data) -> Data {
    match data {
        Data::Sensitive(_) => Data::Sensitive(Box::new(Data::String(String::new()))),
        Data::List(items) => Data::List(items.into_iter().map(as_known).collect()),
        Data::Map(entries) => Data::Map(entries.into_iter().map(|(key, it)| (key, as_known(it))).collect()),
        other => other,
    }
}

fn has_unknown(data: &Data) -> bool {
    match data.unmarked() {
        Data::List(items) => items.iter().any(has_unknown),
        Data::Map(entries) => entries.values().any(has_unknown),
        other => *other == Data::Unknown,
    }
}

/// The shape of a value with `of` for each member. A map leaves out those that are false.
fn shape(data: &Data, of: fn(&Data) -> Json) -> Json {
    match data {
        Data::List(items) => items.iter().map(of).collect(),
        Data::Map(entries) => Json::Object(
            entries.iter().map(|(key, data)| (key.clone(), of(data))).filter(|(_, it)| *it != false).collect(),
        ),
        _ => json!(false),
    }
}

fn unknown_parts(data: &Data) -> Json {
    if *data.unmarked() == Data::Unknown { json!(true) } else { shape(data.unmarked(), unknown_parts) }
}

fn sensitive_parts(data: &Data) -> Json {
    match (data.untyped(), data.kind().map(Kind::is_sequence)) {
        (Data::Sensitive(_), _) => json!(true),
        (Data::Unknown, Some(true)) => json!([]),
        (Data::Unknown, Some(false)) => json!({}),
        (other, _) => shape(other, sensitive_parts),
    }
}

fn paths(all: &[AttributePath]) -> Vec<Json> {
    let step = |selector: &Selector| match selector {
        Selector::AttributeName(key) | Selector::ElementKeyString(key) => json!(key),
        Selector::ElementKeyInt(index) => json!(index),
    };
    all.iter().map(|path| path.steps.iter().filter_map(|it| it.selector.as_ref()).map(step).collect()).collect()
}

/// `ResourceInstanceReplaceBecauseTainted` is `replace_because_tainted`.
fn action_reason(name: &str) -> Option<String> {
    let name = name.strip_prefix("ResourceInstance").filter(|name| *name != "ChangeNoReason")?;
    Some(upper_snake_case(name).to_lowercase())
}

fn deferred_reason(reason: Reason) -> String {
    if reason == Reason::Invalid { "unknown".to_owned() } else { reason.as_str_name().to_lowercase() }
}
