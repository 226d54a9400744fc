//! Which blocks and instances of a module tree a run works on, if it leaves some of the component instance out.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use parking_lot::Mutex;
use stackwire_addrs::{ModuleInstance, PartName, Pattern, ResourceInstance};

use super::{Compiled, Node};
use crate::Targeting;
use crate::graph::{Incoming, NodeIndex};

/// Each list has an entry for each node of the module's graph.
pub(crate) struct Selection {
    pub targeting: Targeting,
    /// Whether a target brings the resources that it depends on. In a destroy it does not.
    brings: bool,
    /// The module that the node is evaluated in, and then its resource, all with any key.
    places: Vec<Pattern>,
    /// The instances of its place that a target needs.
    wanted: Vec<BTreeSet<Pattern>>,
    /// The module instances in which it reads something that is left out and has no value.
    blocked: Vec<OnceLock<BTreeSet<Pattern>>>,
    /// Those in which it has no value for a reason of its own.
    lacking: Mutex<Vec<BTreeSet<Pattern>>>,
}

fn place_of(compiled: &Compiled, node: NodeIndex) -> Pattern {
    let module = match &compiled.graph[node] {
        Node::Expand(module) | Node::Done(module) => compiled.tree.nodes[*module].parent.as_ref().map_or(0, |it| it.0),
        Node::Variable(module, _)
        | Node::Local(module, _)
        | Node::Output(module, _)
        | Node::Check(module, _)
        | Node::Import(module, _) => *module,
        Node::Action(id) => compiled.actions[*id].module,
        Node::Resource(id) | Node::AfterActions(id) | Node::Close(id) => compiled.resources[*id].module,
    };
    let modules = compiled.tree.nodes[module].path.names().iter().cloned().map(PartName::Module);
    let resource = match compiled.graph[node] {
        Node::Resource(id) => Some(PartName::Resource(compiled.resources[id].addr.resource.clone())),
        _ => None,
    };
    Pattern(modules.chain(resource).map(PartName::any).collect())
}

/// The first parts of `pattern`, as far as `place` has the same names.
fn shared(pattern: &Pattern, place: &Pattern) -> Pattern {
    let parts = pattern.0.iter().zip(&place.0).take_while(|(own, other)| own.name == other.name);
    Pattern(parts.map(|(own, _)| if own.has_any_key() { own.name.clone().any() } else { own.clone() }).collect())
}

impl Selection {
    pub fn new(compiled: &Compiled, targeting: Targeting, brings: bool) -> Self {
        let graph = &compiled.graph;
        let places: Vec<_> = graph.node_indices().map(|node| place_of(compiled, node)).collect();
        let mut wanted = vec![BTreeSet::new(); places.len()];
        let everything = [Pattern::default()];
        let mut pending = Vec::new();
        for block in &compiled.resources {
            let targets = targeting.targets.as_deref().unwrap_or(&everything).iter();
            pending
                .extend(targets.filter(|it| it.meets(&places[block.node.index()])).map(|it| (block.node, it.clone())));
        }
        while let Some((node, reason)) = pending.pop() {
            let place = &places[node.index()];
            let known = shared(&reason, place);
            let instances = known.clone().join(place.after(known.len()));
            if targeting.excludes(&instances) || !wanted[node.index()].insert(instances.clone()) {
                continue;
            }
            let own = if let Node::Resource(id) | Node::AfterActions(id) = graph[node] { Some(id) } else { None };
            let is_needed = |other: &NodeIndex| match graph[*other] {
                Node::Resource(id) => brings && Some(id) != own,
                _ => true,
            };
            let actions =
                graph.neighbors(node).filter(|it| matches!(graph[*it], Node::AfterActions(id) if Some(id) == own));
            let needed = graph.neighbors_directed(node, Incoming).filter(is_needed).chain(actions);
            pending.extend(needed.map(|other| (other, instances.clone())));
        }
        let blocked = places.iter().map(|_| OnceLock::new()).collect();
        let lacking = Mutex::new(vec![BTreeSet::new(); places.len()]);
        Selection { targeting, brings, places, wanted, blocked, lacking }
    }

    /// Whether any instance of the node is needed.
    pub fn needs(&self, node: NodeIndex) -> bool {
        !self.wanted[node.index()].is_empty()
    }

    pub fn needs_in(&self, node: NodeIndex, thing: &Pattern) -> bool {
        self.wanted[node.index()].iter().any(|it| it.meets(thing)) && !self.targeting.excludes(thing)
    }

    /// Whether the request covers an instance, which need not be declared.
    pub fn selects(&self, compiled: &Compiled, instance: &ResourceInstance) -> bool {
        match compiled.block(&instance.config()) {
            Some(block) => self.needs_in(block.node, &instance.into()),
            None => self.targeting.inside(&instance.into()).is_everything(),
        }
    }

    pub fn leaves_out(&self, compiled: &Compiled, instance: &ResourceInstance) -> bool {
        !self.selects(compiled, instance)
            || compiled.block(&instance.config()).is_some_and(|it| self.is_blocked(it.node, &instance.module))
    }

    /// For a plan to call when it comes to a node.
    pub fn enter(&self, compiled: &Compiled, node: NodeIndex) {
        let lacking = self.lacking.lock();
        let of = |before: NodeIndex| {
            self.blocked[before.index()].get().into_iter().flatten().chain(&lacking[before.index()])
        };
        let earlier = compiled.graph.neighbors_directed(node, Incoming).flat_map(of);
        let _ = self.blocked[node.index()].set(earlier.map(|it| shared(it, &self.places[node.index()])).collect());
    }

    pub fn note_lack(&self, node: NodeIndex, module: &ModuleInstance) {
        self.lacking.lock()[node.index()].insert(module.into());
    }

    /// A destroy needs no values.
    pub fn is_blocked(&self, node: NodeIndex, module: &ModuleInstance) -> bool {
        let module = Pattern::from(module);
        self.brings && self.blocked[node.index()].get().into_iter().flatten().any(|it| it.meets(&module))
    }

    /// Whether the node's value is incomplete in any module instance, because of what is left out.
    pub fn lacks(&self, node: NodeIndex) -> bool {
        self.blocked[node.index()].get().is_some_and(|it| !it.is_empty())
            || !self.lacking.lock()[node.index()].is_empty()
    }
}
