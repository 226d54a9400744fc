//! Which `component` blocks depend on which, from the configuration alone.
//!
//! Invariant: what a declaration refers to comes from [`Node::references`], which also orders a plan and an apply.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use stackwire_addrs::ComponentAddr;
use stackwire_config::stack::{BlockKind, Stack};

use super::graph::{Name, Node};
use crate::State;

/// What one `component` block depends on.
#[derive(Clone, Debug)]
pub struct ComponentDependencies {
    /// The addresses of the components that it refers to, directly or through anything but another component.
    pub requires: BTreeSet<String>,
    /// The names of the components of its own stack that its `inputs`, `for_each` and `depends_on` refer to, directly
    /// or through local values.
    pub named_in_arguments: BTreeSet<Arc<str>>,
}

/// The dependencies of every `component` block, by its address without instance keys, such as `stack.a.component.b`.
/// Returns `None` if there are more than `limit` declarations, or more than `limit` dependencies.
pub fn component_dependencies(root: &Stack, limit: usize) -> Option<BTreeMap<String, ComponentDependencies>> {
    let mut declarations = Declarations::default();
    declarations.add_stack(root, "", limit)?;
    let mut all = BTreeMap::new();
    let mut count = 0;
    for (address, named) in &declarations.components {
        let requires = declarations.required_components(address);
        count += requires.len();
        if count > limit {
            return None;
        }
        all.insert(address.clone(), ComponentDependencies { requires, named_in_arguments: named.clone() });
    }
    Some(all)
}

/// A `component` block that a plan has to do with.
#[derive(Clone, Debug)]
pub struct ComponentNode {
    pub requires: BTreeSet<String>,
    /// Only the state has it, so `requires` is what its instances were applied with.
    pub is_removed: bool,
}

/// As [`component_dependencies`], and with the components that only the state has.
pub fn component_graph(root: &Stack, state: &State, limit: usize) -> Option<BTreeMap<String, ComponentNode>> {
    let declared = component_dependencies(root, limit)?.into_iter();
    let mut graph: BTreeMap<_, _> =
        declared.map(|(address, it)| (address, ComponentNode { requires: it.requires, is_removed: false })).collect();
    for (addr, stored) in state.components.iter().filter(|(_, it)| it.record.is_some() || !it.objects.is_empty()) {
        let removed = ComponentNode { requires: BTreeSet::new(), is_removed: true };
        let node = graph.entry(addr.component.block_addr()).or_insert(removed);
        if node.is_removed {
            node.requires.extend(stored.record.iter().flat_map(|it| &it.dependencies).map(ComponentAddr::block_addr));
        }
    }
    let known: BTreeSet<_> = graph.keys().cloned().collect();
    graph.values_mut().for_each(|node| node.requires.retain(|required| known.contains(required)));
    Some(graph)
}

#[derive(Default)]
struct Declarations {
    /// What each declaration refers to, by full addresses. An embedded stack has two more entries: `var` for its
    /// inputs, and `start` for what everything in it waits for.
    references: HashMap<String, Vec<String>>,
    /// Each component's address, with its [`ComponentDependencies::named_in_arguments`].
    components: BTreeMap<String, BTreeSet<Arc<str>>>,
}

impl Declarations {
    /// `prefix` is empty for the root stack, and otherwise the stack's address and a dot.
    fn add_stack(&mut self, stack: &Stack, prefix: &str, limit: usize) -> Option<()> {
        let start = || format!("{prefix}start");
        for (name, local) in &stack.locals {
            let names = Node::Local(local.clone()).references().arguments;
            self.references.insert(format!("{prefix}local.{name}"), addresses(prefix, &names));
        }
        for ((local_name, name), provider) in &stack.providers {
            let mut names = Node::Provider(provider.clone(), None).references().arguments;
            names.extend(Name::in_exprs(&super::graph::exprs_in_body(&provider.config)));
            self.references.insert(format!("{prefix}provider.{local_name}.{name}"), addresses(prefix, &names));
        }
        for (name, component) in &stack.components {
            let found = Node::Component(component.clone()).references();
            let mut referred = addresses(prefix, found.arguments.iter().chain(&found.providers));
            referred.push(start());
            let address = format!("{prefix}component.{name}");
            self.references.insert(address.clone(), referred);
            self.components.insert(address, components_through_locals(stack, found.arguments));
        }
        for (name, call) in &stack.calls {
            let found = Node::Call(call.clone()).references();
            let inner = format!("{prefix}stack.{name}.");
            let mut awaited = addresses(prefix, &found.arguments);
            awaited.push(start());
            self.references.insert(format!("{inner}start"), awaited);
            self.references.insert(format!("{inner}var"), addresses(prefix, &found.stack_inputs));
            self.references.insert(format!("{prefix}stack.{name}"), addresses(&inner, &contents(&call.stack)));
            self.add_stack(&call.stack, &inner, limit)?;
        }
        if self.references.len() > limit { None } else { Some(()) }
    }

    fn required_components(&self, address: &str) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        let mut visited = HashSet::from([address]);
        let mut pending = vec![address];
        while let Some(next) = pending.pop() {
            for referred in self.references.get(next).into_iter().flatten() {
                if !visited.insert(referred) {
                    continue;
                }
                if self.components.contains_key(referred) {
                    found.insert(referred.clone());
                } else {
                    pending.push(referred);
                }
            }
        }
        found
    }
}

fn addresses<'a>(prefix: &str, names: impl IntoIterator<Item = &'a Name>) -> Vec<String> {
    let address = |name: &Name| match name {
        Name::Variable(_) => format!("{prefix}var"),
        Name::Local(name) => format!("{prefix}local.{name}"),
        Name::Provider(local_name, name) => format!("{prefix}provider.{local_name}.{name}"),
        Name::Block(kind, name) => format!("{prefix}{}.{name}", kind.keyword()),
    };
    names.into_iter().map(address).collect()
}

/// A reference to an embedded stack waits for its outputs, and for every component and stack in it.
fn contents(stack: &Stack) -> Vec<Name> {
    let outputs = stack.outputs.values().flat_map(|output| Node::Output(output.clone()).references().arguments);
    let components = stack.components.keys().map(|name| Name::Block(BlockKind::Component, name.clone()));
    let calls = stack.calls.keys().map(|name| Name::Block(BlockKind::Stack, name.clone()));
    outputs.chain(components).chain(calls).collect()
}

fn components_through_locals(stack: &Stack, mut pending: Vec<Name>) -> BTreeSet<Arc<str>> {
    let mut components = BTreeSet::new();
    let mut visited = HashSet::new();
    while let Some(name) = pending.pop() {
        match name {
            Name::Block(BlockKind::Component, name) => {
                components.insert(name);
            }
            Name::Local(name) if visited.insert(name.clone()) => {
                if let Some(local) = stack.locals.get(&name) {
                    pending.extend(Node::Local(local.clone()).references().arguments);
                }
            }
            _ => {}
        }
    }
    components
}
