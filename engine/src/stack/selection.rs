//! Which blocks and instances of one stack a run works on, if it leaves something out.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use stackwire_addrs::{InstanceKey, Part, PartName, Pattern};
use stackwire_config::stack::BlockKind;

use super::graph::{Name, Node, StackGraph};
use super::reads::{Instance, Outputs, Read};
use crate::Targeting;
use crate::graph::NodeIndex;

/// Some instances of a block.
#[derive(Clone)]
pub(super) enum Keys {
    Only(BTreeSet<InstanceKey>),
    AllBut(BTreeSet<InstanceKey>),
}

impl Keys {
    pub const NONE: Keys = Keys::Only(BTreeSet::new());
    pub const ALL: Keys = Keys::AllBut(BTreeSet::new());

    pub fn of(key: &InstanceKey) -> Keys {
        if matches!(key, InstanceKey::None | InstanceKey::Wildcard) {
            Keys::ALL
        } else {
            Keys::Only([key.clone()].into())
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Keys::Only(keys) if keys.is_empty())
    }

    pub fn contains(&self, key: &InstanceKey) -> bool {
        match self {
            Keys::Only(keys) => keys.contains(key),
            Keys::AllBut(keys) => !keys.contains(key),
        }
    }

    pub fn may_contain(&self, key: &InstanceKey) -> bool {
        self.contains(key) || (*key == InstanceKey::Wildcard && !self.is_empty())
    }

    pub fn add(&mut self, other: &Keys) {
        match (&mut *self, other) {
            (Keys::Only(own), Keys::Only(other)) => own.extend(other.iter().cloned()),
            (Keys::AllBut(own), other) => own.retain(|key| !other.contains(key)),
            (Keys::Only(own), Keys::AllBut(other)) => *self = Keys::AllBut(other - own),
        }
    }

    fn remove(&mut self, part: &Part) {
        match self {
            _ if part.has_any_key() => *self = Keys::NONE,
            Keys::Only(keys) => _ = keys.remove(&part.key),
            Keys::AllBut(keys) => _ = keys.insert(part.key.clone()),
        }
    }
}

/// The outputs that an instance has no value for. Without a list the instance itself does not exist.
pub(super) type Missing = Option<BTreeSet<Arc<str>>>;

/// Each list has an entry for each node of the stack's graph.
pub(super) struct Selection {
    graph: Arc<StackGraph>,
    pub targeting: Targeting,
    /// Whether a target brings the components that it depends on. In a removal it does not.
    brings: bool,
    /// The instances of which anything is needed.
    wanted: Vec<Keys>,
    /// Those that are needed whole, by something else.
    brought: Vec<Keys>,
    /// Those that read something that is left out and has no value.
    blocked: Vec<OnceLock<Keys>>,
    lacking: Mutex<Vec<Vec<(Keys, Missing)>>>,
}

fn name_of(node: &Node) -> Option<PartName> {
    let of_kind = |kind, name: &Arc<str>| match kind {
        BlockKind::Component => PartName::Component(name.clone()),
        BlockKind::Stack => PartName::Stack(name.clone()),
    };
    Some(match node {
        Node::Component(it) => PartName::Component(it.name.clone()),
        Node::Call(it) => PartName::Stack(it.name.clone()),
        Node::Removed(it) => match it.stacks.first() {
            Some(outermost) => PartName::Stack(outermost.name.clone()),
            None => of_kind(it.target.kind(), &it.from.name),
        },
        _ => return None,
    })
}

impl Selection {
    pub fn new(graph: &Arc<StackGraph>, targeting: Targeting, brings: bool) -> Self {
        let count = graph.graph.node_count();
        let mut brought = vec![Keys::NONE; count];
        let mut wanted = vec![if targeting.is_everything() { Keys::ALL } else { Keys::NONE }; count];
        for &node in graph.last_first() {
            let keys = &mut wanted[node.index()];
            let name = name_of(&graph.graph[node]);
            if name.is_some() && !brings {
                brought[node.index()] = Keys::NONE;
            }
            keys.add(&brought[node.index()]);
            if let Some(name) = name {
                let firsts = targeting.targets.iter().flatten().filter_map(|it| it.0.first());
                firsts.filter(|it| it.name == name).for_each(|it| keys.add(&Keys::of(&it.key)));
                if targeting.targets.is_none() {
                    *keys = Keys::ALL;
                }
                let excluded = targeting.excludes.iter().filter(|it| it.len() == 1).map(|it| &it.0[0]);
                excluded.filter(|it| it.name == name).for_each(|it| keys.remove(it));
            }
            for Read { source, instance, .. } in graph.reads(node).iter().filter(|_| !keys.is_empty()) {
                brought[source.index()].add(&match instance {
                    Instance::Any => Keys::ALL,
                    Instance::Same => keys.clone(),
                    Instance::One(key) => Keys::of(key),
                });
            }
        }
        let blocked = (0..count).map(|_| OnceLock::new()).collect();
        Selection {
            graph: graph.clone(),
            targeting,
            brings,
            wanted,
            brought,
            blocked,
            lacking: Mutex::new(vec![Vec::new(); count]),
        }
    }

    pub fn stack(&self) -> &stackwire_config::stack::Stack {
        &self.graph.stack
    }

    pub fn node_of(&self, name: &PartName) -> Option<NodeIndex> {
        match name {
            PartName::Component(name) => self.graph.named(&Name::Block(BlockKind::Component, name.clone())),
            PartName::Stack(name) => self.graph.named(&Name::Block(BlockKind::Stack, name.clone())),
            _ => None,
        }
    }

    pub fn brought(&self, name: &PartName) -> &Keys {
        const NONE: &Keys = &Keys::NONE;
        self.node_of(name).map_or(NONE, |node| &self.brought[node.index()])
    }

    /// What the request covers of an instance of a component or of an embedded stack.
    pub fn inside(&self, instance: Part) -> Targeting {
        match self.brought(&instance.name).may_contain(&instance.key) {
            true => self.targeting.inside_target(&instance.into()),
            false => self.targeting.inside(&Pattern::from(instance)),
        }
    }

    /// Call it only once all that the node reads is done.
    fn blocked(&self, node: NodeIndex) -> &Keys {
        self.blocked[node.index()].get_or_init(|| {
            let lacking = self.lacking.lock();
            let mut blocked = Keys::NONE;
            for read in self.graph.reads(node) {
                for (keys, missing) in &lacking[read.source.index()] {
                    let is_read = missing.as_ref().is_none_or(|missing| match &read.outputs {
                        Outputs::None => false,
                        Outputs::One(name) => missing.contains(name),
                        Outputs::All => true,
                    });
                    match &read.instance {
                        _ if !is_read => {}
                        Instance::Same => blocked.add(keys),
                        Instance::One(key) if !keys.contains(key) => {}
                        Instance::One(_) | Instance::Any => blocked = Keys::ALL,
                    }
                }
            }
            blocked
        })
    }

    /// A removal needs no values.
    pub fn is_blocked(&self, node: NodeIndex, key: &InstanceKey) -> bool {
        self.brings && self.blocked(node).contains(key)
    }

    /// With a wildcard key, whether every instance is.
    pub fn leaves_out(&self, node: NodeIndex, key: &InstanceKey) -> bool {
        !self.wanted[node.index()].may_contain(key) || self.is_blocked(node, key)
    }

    pub fn note_lack(&self, node: NodeIndex, keys: Keys, missing: Missing) {
        if !keys.is_empty() && missing.as_ref().is_none_or(|it| !it.is_empty()) {
            self.lacking.lock()[node.index()].push((keys, missing));
        }
    }

    /// For a node that has no stored value to give in place of one that it cannot work out.
    pub fn pass_on_lack(&self, node: NodeIndex) {
        self.note_lack(node, self.blocked(node).clone(), None);
    }

    pub fn lacks(&self, node: NodeIndex) -> bool {
        !self.blocked(node).is_empty() || !self.lacking.lock()[node.index()].is_empty()
    }

    /// What the stack as a whole has no value for, once it has been walked.
    pub fn missing(&self) -> Missing {
        let lacking = self.lacking.lock();
        let mut outputs = BTreeSet::new();
        for (node, lacks) in self.graph.graph.node_weights().zip(lacking.iter()).filter(|(_, it)| !it.is_empty()) {
            match node {
                Node::Output(output) => _ = outputs.insert(output.name.clone()),
                Node::Component(_) | Node::Call(_) if lacks.iter().any(|(_, missing)| missing.is_none()) => {
                    return None;
                }
                _ => {}
            }
        }
        Some(outputs)
    }
}
