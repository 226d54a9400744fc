//! Turns the state of a classic root module into that of a stack, and a component's back. No provider is asked anything.
//!
//! Invariant: each object is placed, is listed as unmapped, or has an error of its own; no two get one address.

mod already_held;
mod classic;
mod export;
mod findings;
mod keys;
mod mapping;
mod merge;
mod records;
#[cfg(test)]
mod tests;
mod variable_file;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use stackwire_addrs::{
    ComponentInstanceAddr, ConfigResource, InstanceKey, ModuleInstance, ObjectAddr, ProviderConfigAddr,
    ResourceInstance, StackInstance,
};
use stackwire_config::stack::Stack;
use stackwire_config::{Config, Repetition};
use stackwire_engine::{ComponentRecord, StoredObject};
use stackwire_hcl::diagnostic::{Diagnostics, Severity, did_you_mean};

pub use self::classic::{ClassicError, ClassicState};
pub use self::export::{ExportError, Exported, StoredComponent};
use self::findings::{Finding, Problem};
pub use self::mapping::{Mapping, Part, stack_address};
pub use self::merge::MergeError;
use self::records::Declaration;
pub use self::variable_file::Syntax;

/// An instance's address in a stack.
pub type Place = (ComponentInstanceAddr, ResourceInstance);

#[derive(Default)]
pub struct Migration {
    /// In the order of the classic addresses.
    pub objects: Vec<Placed>,
    pub records: BTreeMap<ComponentInstanceAddr, ComponentRecord>,
    pub unmapped: Vec<ObjectAddr>,
    /// One for each instance that has a problem.
    pub diagnostics: Diagnostics,
    findings: Vec<Finding>,
}

pub struct Placed {
    pub from: ObjectAddr,
    pub component: ComponentInstanceAddr,
    pub addr: ObjectAddr,
    pub object: StoredObject,
}

impl Placed {
    pub fn is_tainted(&self) -> bool {
        self.object.meta.tainted
    }
}

impl Migration {
    pub fn new(state: &ClassicState, config: &Config, place: impl Fn(&ResourceInstance) -> Option<Place>) -> Self {
        let mut migration = Migration::default();
        if config.deferred_diagnostics.has_errors() {
            return Migration { diagnostics: config.deferred_diagnostics.clone(), ..migration };
        }
        let mut components = BTreeMap::new();
        let mut taken = BTreeMap::new();
        for (from, object) in &state.objects {
            let Some((component, instance)) = place(&from.instance) else {
                migration.unmapped.push(from.clone());
                continue;
            };
            let checked = declaration(&config.root, &component).map_err(Problem::from).and_then(|declaration| {
                let (provider, warning_text) = check_placement(declaration, &instance, object)?;
                match *taken.entry((component.clone(), instance.clone())).or_insert(&from.instance) {
                    other if *other != from.instance => Err(Problem {
                        text: format!("so is `{other}`."),
                        in_general: Some("another instance has the same one."),
                    }),
                    _ => Ok((declaration, provider, warning_text)),
                }
            });
            let mut note = |severity, problem| {
                let to = format!("{component}.{instance}");
                migration.findings.push(Finding { severity, from: from.instance.clone(), to, problem });
            };
            let Ok((declaration, provider, warning_text)) = checked.map_err(|it| note(Severity::Error, it)) else {
                continue;
            };
            if let Some(text) = warning_text {
                note(Severity::Warning, text.into());
            }
            components.insert(component.clone(), declaration);
            let mut object = object.clone();
            object.meta.provider = provider;
            let block = declaration.1.module.tree.resource(&instance.config());
            object.meta.prevent_destroy = block.is_some_and(|block| block.lifecycle.prevent_destroy);
            let addr = ObjectAddr { instance, deposed: from.deposed };
            migration.objects.push(Placed { from: from.clone(), component, addr, object });
        }
        // An instance can have deposed objects too.
        migration.findings.dedup_by(|a, b| a.from == b.from && a.problem.text == b.problem.text);
        migration.diagnostics.extend(migration.findings.iter().map(Finding::diagnostic));
        migration.readdress_dependencies();
        migration.records = records::of(&config.root, &components);
        migration
    }

    /// The diagnostics for a person: one for all instances that have the same problem.
    pub fn grouped_diagnostics(&self) -> Diagnostics {
        if self.findings.is_empty() {
            return self.diagnostics.clone();
        }
        let mut grouped = Diagnostics::new();
        grouped.extend(findings::grouped(&self.findings));
        grouped
    }

    /// An object's dependencies are addresses in its own component. The stack orders components among themselves.
    fn readdress_dependencies(&mut self) {
        let mut blocks = BTreeMap::<_, BTreeMap<ConfigResource, BTreeSet<ConfigResource>>>::new();
        for Placed { from, component, addr, .. } in &self.objects {
            let of_component = blocks.entry(component.clone()).or_default();
            of_component.entry(from.instance.config()).or_default().insert(addr.instance.config());
        }
        for Placed { component, addr, object, .. } in &mut self.objects {
            let blocks = &blocks[component];
            let own = addr.instance.config();
            let old = object.meta.dependencies.list();
            let moved = old.iter().filter_map(|old| blocks.get(old)).flatten();
            let moved: BTreeSet<_> = moved.filter(|block| **block != own).cloned().collect();
            object.meta.dependencies = moved.into_iter().collect();
        }
    }
}

/// Where an instance goes when no rule says: `module.NAME` becomes the component of that name, and anything else
/// keeps its address in the only component that declares it. Failing that, `module.NAME` becomes `stack.NAME`.
fn guess(config: &Config, instance: &ResourceInstance) -> Option<Place> {
    guess_in(&config.root, &StackInstance::root(), instance)
}

fn guess_in(stack: &Stack, addr: &StackInstance, instance: &ResourceInstance) -> Option<Place> {
    let top = instance.module.steps().first();
    let below = || {
        let module: ModuleInstance = instance.module.steps().iter().skip(1).cloned().collect();
        ResourceInstance { module, ..instance.clone() }
    };
    if let Some(top) = top.filter(|top| stack.components.contains_key(&top.name)) {
        return Some((addr.component(top.name.clone()).instance(top.key.clone()), below()));
    }
    let block = instance.config();
    let mut owners = stack.components.values().filter(|component| component.module.tree.resource(&block).is_some());
    if let Some(only) = owners.next().filter(|only| only.for_each.is_none() && owners.next().is_none()) {
        return Some((addr.component(only.name.clone()).instance(InstanceKey::None), instance.clone()));
    }
    let top = top?;
    guess_in(&stack.calls.get(&top.name)?.stack, &addr.child(top.name.clone(), top.key.clone()), &below())
}

/// The configuration of an embedded stack, whatever the keys.
fn stack_at<'a>(root: &'a Stack, addr: &StackInstance) -> Option<&'a Stack> {
    let mut stack = root;
    for step in addr.steps() {
        stack = &stack.calls.get(&step.name)?.stack;
    }
    Some(stack)
}

fn quoted_list(names: Vec<&Arc<str>>) -> String {
    names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

/// An error here and in [`check_placement`] ends a sentence.
fn declaration<'a>(root: &'a Stack, addr: &ComponentInstanceAddr) -> Result<Declaration<'a>, String> {
    let check_key = |block: String, key: &InstanceKey, repeats: bool| match (key, repeats) {
        (InstanceKey::None, false) | (InstanceKey::Str(_), true) => Ok(()),
        (_, true) => Err(format!("`{block}` has `for_each`, so each instance needs a key, as in `{block}[\"a\"]`.")),
        (_, false) => Err(format!("`{block}` has no `for_each`, so it takes no key.")),
    };
    let mut stack = root;
    for step in addr.component.stack.steps() {
        let missing = || format!("there is no `stack.{}`.{}", step.name, did_you_mean(&step.name, stack.calls.keys()));
        let call = stack.calls.get(&step.name).ok_or_else(missing)?;
        check_key(format!("stack.{}", step.name), &step.key, call.for_each.is_some())?;
        stack = &call.stack;
    }
    let name = &addr.component.name;
    let missing = || format!("there is no `component.{name}`.{}", did_you_mean(name, stack.components.keys()));
    let component = stack.components.get(name).ok_or_else(missing)?;
    check_key(format!("component.{name}"), &addr.key, component.for_each.is_some())?;
    Ok((stack, component))
}

/// The provider configuration that the object gets, and a warning if the place looks wrong.
fn check_placement(
    (_, component): Declaration,
    instance: &ResourceInstance,
    object: &StoredObject,
) -> Result<(ProviderConfigAddr, Option<String>), Problem> {
    if instance.key == InstanceKey::Wildcard || instance.module.has_wildcard() {
        return Err("`[*]` is not the key of an instance.".to_owned().into());
    }
    let tree = &component.module.tree;
    let block = instance.config();
    let (node, resource) = (tree.node(&block.module).zip(tree.resource(&block))).ok_or_else(|| Problem {
        text: format!("the component's module declares no `{block}`."),
        in_general: Some("the component's module declares no such resource."),
    })?;
    let slot = node.slot(&resource.provider);
    let has_store = || serde_json::from_slice(&object.json).is_ok_and(|it: serde_json::Value| !it["store"].is_null());
    if slot.provider.is_built_in() && has_store() {
        return Err("it holds a `store` block, which Stackwire does not support.".to_owned().into());
    }

    let calls = (1..=instance.module.steps().len()).filter_map(|depth| {
        let (_, call) = tree.node(&instance.module.truncated(depth).path())?.parent.as_ref()?;
        Some((&call.repetition, &instance.module.steps()[depth - 1].key))
    });
    let suits = |(repetition, key): (&Repetition, &InstanceKey)| match repetition {
        Repetition::Single => *key == InstanceKey::None,
        Repetition::Count(_) => matches!(key, InstanceKey::Int(_)),
        Repetition::ForEach(_) => matches!(key, InstanceKey::Str(_)),
    };
    // Another registry's copy of a provider is the same provider.
    let old = &object.meta.provider.provider;
    let new = &slot.provider;
    let warning_text = if (old.namespace(), old.type_name()) != (new.namespace(), new.type_name()) {
        Some(format!("that takes it from provider `{}` to `{}`.", old.short(), new.short()))
    } else if !calls.chain([(&resource.repetition, &instance.key)]).all(suits) {
        Some("its keys do not suit the `count` or `for_each` there, so a plan may destroy it.".to_owned())
    } else {
        None
    };
    Ok((slot, warning_text))
}
