//! Which component blocks need which, for whoever draws a run. The engine does not go by it.

use std::collections::{BTreeSet, HashMap, HashSet};

use stackwire_config::stack::{Dependency, Reference, Stack};
use stackwire_hcl::syntax::{Body, Expr};
use stackwire_proto::v1::ComponentGraph;
use stackwire_proto::v1::component_graph::Component;

/// A graph with more declarations or edges than this could not be drawn, nor sent as one event.
const MOST: usize = 20_000;

/// Nothing if it is too large.
pub(super) fn component_graph(root: &Stack) -> Option<ComponentGraph> {
    let mut all = Declarations::default();
    all.add_stack(root, "")?;
    let mut edges = 0;
    let component = |address: &String| {
        let requires = all.components_behind(address);
        edges += requires.len();
        (edges <= MOST).then(|| Component { address: address.clone(), requires })
    };
    Some(ComponentGraph { components: all.components.iter().map(component).collect::<Option<_>>()? })
}

#[derive(Default)]
struct Declarations {
    /// What each refers to, all by full addresses. A stack's `var` stands for its inputs, and its `start` for what
    /// holds back all of it.
    needs: HashMap<String, Vec<String>>,
    components: BTreeSet<String>,
}

impl Declarations {
    /// `at` is empty for the root, and otherwise the stack's address and a dot.
    fn add_stack(&mut self, stack: &Stack, at: &str) -> Option<()> {
        for (name, local) in &stack.locals {
            self.needs.insert(format!("{at}local.{name}"), referred(at, [&local.expr]));
        }
        for ((local_name, name), provider) in &stack.providers {
            let needs = [referred(at, &provider.for_each), referred_in(at, &provider.config)].concat();
            self.needs.insert(format!("{at}provider.{local_name}.{name}"), needs);
        }
        for (name, component) in &stack.components {
            let exprs = component.for_each.iter().chain(&component.inputs).chain(component.module.providers.values());
            let needs = [referred(at, exprs), awaited(at, &component.depends_on)].concat();
            self.needs.insert(format!("{at}component.{name}"), needs);
            self.components.insert(format!("{at}component.{name}"));
        }
        for (name, call) in &stack.calls {
            let inside = format!("{at}stack.{name}.");
            let start = [referred(at, &call.for_each), awaited(at, &call.depends_on)].concat();
            self.needs.insert(format!("{inside}start"), start);
            self.needs.insert(format!("{inside}var"), referred(at, &call.inputs));
            let mut whole = referred(&inside, call.stack.outputs.values().map(|output| &output.value));
            whole.extend(call.stack.components.keys().map(|name| format!("{inside}component.{name}")));
            whole.extend(call.stack.calls.keys().map(|name| format!("{inside}stack.{name}")));
            self.needs.insert(format!("{at}stack.{name}"), whole);
            self.add_stack(&call.stack, &inside)?;
        }
        (self.needs.len() <= MOST).then_some(())
    }

    /// The components that `address` refers to, directly or through anything but another component.
    fn components_behind(&self, address: &str) -> Vec<String> {
        let (mut found, mut seen, mut waiting) = (Vec::new(), HashSet::from([address]), vec![address]);
        while let Some(next) = waiting.pop() {
            for needed in self.needs.get(next).into_iter().flatten().filter(|needed| seen.insert(needed)) {
                if self.components.contains(needed) { found.push(needed.clone()) } else { waiting.push(needed) }
            }
        }
        found.sort();
        found
    }
}

fn referred<'e>(at: &str, exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<String> {
    let address = |traversal| match Reference::parse(traversal).ok()?.0 {
        Reference::Variable(_) => Some(format!("{at}var")),
        Reference::Local(name) => Some(format!("{at}local.{name}")),
        Reference::Component(name) => Some(format!("{at}component.{name}")),
        Reference::Stack(name) => Some(format!("{at}stack.{name}")),
        Reference::Provider { local_name, name } => Some(format!("{at}provider.{local_name}.{name}")),
        Reference::EachKey | Reference::EachValue | Reference::Applying => None,
    };
    exprs.into_iter().flat_map(Expr::traversals).filter_map(address).collect()
}

fn referred_in(at: &str, body: &Body) -> Vec<String> {
    let content = body.content_as_written();
    let mut found = referred(at, content.attributes.iter().map(|attribute| &attribute.expr));
    found.extend(content.blocks.iter().flat_map(|block| referred_in(at, &block.body)));
    found
}

fn awaited(at: &str, depends_on: &[Dependency]) -> Vec<String> {
    let listed = depends_on.iter().map(|block| format!("{at}{}.{}", block.kind.keyword(), block.name));
    listed.chain([format!("{at}start")]).collect()
}
