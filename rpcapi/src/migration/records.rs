//! The records of migrated component instances, which their first apply replaces.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use stackwire_addrs::{ComponentAddr, ComponentInstanceAddr};
use stackwire_config::stack::{Component, Stack};
use stackwire_engine::{ComponentRecord, Values, component_dependencies};
use stackwire_hcl::value::Value;

/// A `component` block, and the stack that has it.
pub(super) type Declaration<'a> = (&'a Stack, &'a Component);

/// A classic state has no inputs or outputs of modules, so these are unknown.
pub(super) fn of(
    root: &Stack,
    components: &BTreeMap<ComponentInstanceAddr, Declaration>,
) -> BTreeMap<ComponentInstanceAddr, ComponentRecord> {
    let configured = component_dependencies(root, usize::MAX).unwrap_or_default();
    let mut records = BTreeMap::new();
    let mut dependents = BTreeMap::<_, BTreeSet<ComponentAddr>>::new();
    for (addr, (_, component)) in components {
        let module = &component.module.tree.root().module;
        // Only those in the component's own stack have a known instance address. The first plan finds the others.
        let names = configured.get(&block_address(&addr.component)).into_iter().flat_map(|it| &it.named_in_arguments);
        let dependencies: BTreeSet<_> = names.map(|name| addr.component.stack.component(name.clone())).collect();
        for dependency in &dependencies {
            dependents.entry(dependency.clone()).or_default().insert(addr.component.clone());
        }
        let inputs = unknown(&module.variables);
        let outputs = unknown(&module.outputs);
        records.insert(addr.clone(), ComponentRecord { inputs, outputs, dependencies, dependents: BTreeSet::new() });
    }
    for (addr, record) in &mut records {
        record.dependents = dependents.get(&addr.component).cloned().unwrap_or_default();
    }
    records
}

fn unknown<T>(declared: &BTreeMap<Arc<str>, T>) -> Values {
    declared.keys().map(|name| (name.clone(), Value::DYNAMIC)).collect()
}

/// The address of a component's block, without the keys of the stacks around it.
fn block_address(component: &ComponentAddr) -> String {
    let stacks: String = component.stack.steps().iter().map(|step| format!("stack.{}.", step.name)).collect();
    format!("{stacks}component.{}", component.name)
}
