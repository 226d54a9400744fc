//! An index that finds the `moved` statements for an address without scanning all of them.

use std::collections::HashMap;
use std::sync::Arc;

use stackwire_addrs::{InstanceKey, Resource};

use super::MoveEndpoint;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Name {
    Call(Arc<str>),
    Resource(Resource),
}

fn steps(end: &MoveEndpoint) -> impl Iterator<Item = (Name, &InstanceKey)> {
    let calls = end.module.steps().iter().map(|step| (Name::Call(step.name.clone()), &step.key));
    calls.chain(end.resource.iter().map(|(resource, key)| (Name::Resource(resource.clone()), key)))
}

/// The positions of statements, in a trie of one of their ends.
#[derive(Debug)]
pub(super) struct EndIndex {
    /// The root is first. The trie is flat, so that a long address costs no stack.
    nodes: Vec<Node>,
}

#[derive(Debug, Default)]
struct Node {
    statements: Vec<usize>,
    children: HashMap<Name, HashMap<InstanceKey, usize>>,
}

impl Default for EndIndex {
    fn default() -> Self {
        Self { nodes: vec![Node::default()] }
    }
}

impl EndIndex {
    pub fn insert(&mut self, end: &MoveEndpoint, statement: usize) {
        let mut node = 0;
        for (name, key) in steps(end) {
            let new = self.nodes.len();
            node = *self.nodes[node].children.entry(name).or_default().entry(key.clone()).or_insert(new);
            if node == new {
                self.nodes.push(Node::default());
            }
        }
        self.nodes[node].statements.push(statement);
    }

    /// The statements whose end can be `end` or lie above it, in order. A wildcard on either side matches any key.
    pub fn at_or_above(&self, end: &MoveEndpoint) -> Vec<usize> {
        let mut found = Vec::new();
        let mut level = vec![0];
        for (name, key) in steps(end) {
            let mut next = Vec::new();
            for by_key in level.iter().filter_map(|&node| self.nodes[node].children.get(&name)) {
                match key {
                    InstanceKey::Wildcard => next.extend(by_key.values().copied()),
                    _ => next.extend([key, &InstanceKey::Wildcard].iter().filter_map(|key| by_key.get(key).copied())),
                }
            }
            found.extend(next.iter().flat_map(|&node| &self.nodes[node].statements));
            level = next;
        }
        found.sort_unstable();
        found
    }
}
