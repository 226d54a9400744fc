//! The records of migrated component instances, which stand in until their first apply.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use stackwire_addrs::{ComponentAddr, ComponentInstanceAddr};
use stackwire_config::stack::{BlockKind, Component, Reference, Stack};
use stackwire_engine::{ComponentRecord, Values};
use stackwire_hcl::syntax::Expr;
use stackwire_hcl::value::Value;

/// A `component` block, and the stack that has it.
pub(super) type Declaration<'a> = (&'a Stack, &'a Component);

/// A classic state has no inputs or outputs of modules, so these are unknown.
pub(super) fn of(
    components: &BTreeMap<ComponentInstanceAddr, Declaration>,
) -> BTreeMap<ComponentInstanceAddr, ComponentRecord> {
    let mut records = BTreeMap::new();
    let mut dependents = BTreeMap::<_, BTreeSet<ComponentAddr>>::new();
    for (addr, (stack, component)) in components {
        let module = &component.module.tree.root().module;
        let dependencies: BTreeSet<_> =
            required(stack, component).map(|name| addr.component.stack.component(name)).collect();
        for dependency in &dependencies {
            dependents.entry(dependency.clone()).or_default().insert(addr.component.clone());
        }
        let (inputs, outputs) = (unknown(&module.variables), unknown(&module.outputs));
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

/// The components of the same stack that a block names, directly or through local values. A plan finds the others.
fn required(stack: &Stack, component: &Component) -> impl Iterator<Item = Arc<str>> {
    let listed = component.depends_on.iter().filter(|dependency| dependency.kind == BlockKind::Component);
    let mut names: Vec<_> = listed.map(|dependency| dependency.name.clone()).collect();
    let mut pending: Vec<&Expr> = component.inputs.iter().chain(&component.for_each).collect();
    let mut locals = HashSet::new();
    while let Some(expr) = pending.pop() {
        for (reference, _) in expr.traversals().into_iter().flat_map(Reference::parse) {
            match reference {
                Reference::Component(name) => names.push(name.clone()),
                Reference::Local(name) if locals.insert(name) => {
                    pending.extend(stack.locals.get(name).map(|local| &local.expr));
                }
                _ => {}
            }
        }
    }
    names.into_iter()
}
