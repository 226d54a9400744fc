//! Derives the operations of an apply, and what each waits for, from a plan.
//!
//! Invariant: no I/O and no providers here; equal plans give equal graphs.

use std::collections::{HashMap, HashSet};

use petgraph::visit::EdgeRef;
use stackwire_addrs::{InstanceKey, ResourceMode};
use stackwire_hooks::Action;

use super::order::{self, Kind, Step};
use crate::graph::{self, Barriers, Contradiction, DiGraph, Incoming, NodeIndex, Strength};
use crate::module::{Compiled, Node};
use crate::{Dependencies, PlannedObject};

/// Numbers are indexes of blocks, and of planned objects.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Task {
    #[default]
    Barrier,
    /// The node of the module's own graph that has the same index. For a resource, that only expands it.
    Block,
    /// Follows all writes of a resource block, whether they succeed or not.
    Publish(usize),
    /// A create, an update, or the read of a data source.
    Write(usize),
    /// Checks the conditions of an instance that does not change.
    Verify(usize),
    Delete(usize),
}

pub(super) struct OperationGraph {
    pub graph: DiGraph<Task, Strength>,
    /// For each node of the module's graph, whether an operation, an output or a condition needs it.
    pub is_needed: Vec<bool>,
    /// For each block, its current objects.
    pub members: Vec<Vec<usize>>,
    pub block_of: Vec<Option<usize>>,
    pub dropped_edges: Vec<Contradiction>,
}

/// The tasks that give the instances of one block their values.
type Writes<'a> = Vec<(&'a InstanceKey, NodeIndex)>;

impl OperationGraph {
    pub fn new(compiled: &Compiled, objects: &[PlannedObject], evaluate: bool) -> Self {
        let mut graph = DiGraph::new();
        let blocks = if evaluate { compiled.graph.node_count() } else { 0 };
        (0..blocks).for_each(|_| _ = graph.add_node(Task::Block));
        let block_of: Vec<_> =
            objects.iter().map(|it| compiled.by_addr.get(&it.addr.instance.config()).copied()).collect();
        let mut members = vec![Vec::new(); compiled.resources.len()];
        let mut writes = vec![Writes::new(); compiled.resources.len()];
        let mut steps = Vec::new();
        let mut replaced_last = Vec::new();
        let postponed = postponed_deletes(objects);
        for (index, object) in objects.iter().enumerate() {
            let action = object.due_action();
            let instance = &object.addr.instance;
            let block = block_of[index].map(|id| &compiled.resources[id]);
            let step = |node, kind| Step {
                node,
                kind,
                instance,
                is_deposed: object.addr.deposed.is_some(),
                stored: stored_dependencies(object),
                configured: block.map(|it| &it.dependencies),
            };
            if (action.deletes() || action == Action::Forget) && !postponed.contains(&index) {
                let node = graph.add_node(Task::Delete(index));
                if action == Action::CreateThenDelete {
                    replaced_last.extend(block_of[index].map(|id| (id, node)));
                }
                if action != Action::Forget {
                    steps.push(step(node, delete_kind(object)));
                }
            }
            if !evaluate || object.addr.deposed.is_some() {
                continue;
            }
            let Some((id, block)) = block_of[index].zip(block) else {
                continue;
            };
            members[id].push(index);
            let has_conditions = !(block.config.preconditions.is_empty() && block.config.postconditions.is_empty());
            let node = match action {
                Action::Delete | Action::Forget => continue,
                Action::NoOp if has_conditions && object.due().is_some() => graph.add_node(Task::Verify(index)),
                Action::NoOp => continue,
                _ => graph.add_node(Task::Write(index)),
            };
            writes[id].push((&instance.key, node));
            if action != Action::NoOp && block.config.check.is_none() {
                steps.push(step(node, Kind::Write));
            }
        }
        if evaluate {
            link_blocks(&mut graph, compiled, &writes);
            read_checks_last(&mut graph, compiled, &steps);
            halt_on_failed_actions(&mut graph, compiled, &writes, &replaced_last);
        }
        let dropped_edges = order::order(&mut graph, &steps);
        OperationGraph { is_needed: needed(compiled, &writes), graph, members, block_of, dropped_edges }
    }

    /// For each object, whether it has a delete that can follow all else in the component. The first half of a
    /// replacement cannot, nor a delete that a data source waits for, nor any that has to precede one of those.
    pub fn separable_deletes(&self, compiled: &Compiled, objects: &[PlannedObject]) -> Vec<bool> {
        let reads = (0..objects.len()).filter(|&index| objects[index].due_action() == Action::Read);
        let read_blocks: HashSet<_> = reads.filter_map(|index| self.block_of[index]).collect();
        let read_after: HashSet<_> = read_blocks.into_iter().flat_map(|id| &compiled.resources[id].waits_for).collect();
        let deletes = || {
            self.graph.node_indices().filter_map(|node| match self.graph[node] {
                Task::Delete(index) if objects[index].is_deleted() => Some((node, index)),
                _ => None,
            })
        };
        let bound = deletes().filter(|&(_, index)| {
            objects[index].due_action() == Action::DeleteThenCreate
                || self.block_of[index].is_some_and(|id| read_after.contains(&id))
        });
        let is_bound = graph::reachable(&self.graph, bound.map(|(node, _)| node), Incoming);
        let mut separable = vec![false; objects.len()];
        deletes().for_each(|(node, index)| separable[index] = !is_bound[node.index()]);
        separable
    }
}

/// The old object of a `create_before_destroy` replacement stays deposed while something that may need it is deferred.
/// So does whatever that object depends on. The plan is then incomplete, and a later round deletes them.
fn postponed_deletes(objects: &[PlannedObject]) -> HashSet<usize> {
    let waiting = objects.iter().filter(|object| object.waits());
    let mut needed: HashSet<_> = Dependencies::blocks_in(waiting.filter_map(stored_dependencies)).collect();
    let mut postponed = HashSet::new();
    let mut actions = &[Action::CreateThenDelete][..];
    while !needed.is_empty() {
        let is_needed =
            |it: &PlannedObject| actions.contains(&it.due_action()) && needed.contains(&it.addr.instance.config());
        let found = (0..objects.len()).filter(|&index| is_needed(&objects[index]) && postponed.insert(index));
        needed = Dependencies::blocks_in(found.filter_map(|index| stored_dependencies(&objects[index]))).collect();
        actions = &[Action::CreateThenDelete, Action::Delete];
    }
    postponed
}

fn stored_dependencies(object: &PlannedObject) -> Option<&Dependencies> {
    object.prior.as_ref().map(|prior| &prior.meta.dependencies)
}

fn delete_kind(object: &PlannedObject) -> Kind {
    let remembered = object.prior.as_ref().is_some_and(|prior| prior.meta.create_before_destroy);
    match object.due_action() {
        Action::DeleteThenCreate => Kind::DeleteToReplace,
        Action::Delete if !remembered && object.addr.deposed.is_none() => Kind::Delete,
        _ => Kind::DeleteLast,
    }
}

/// Copies the module's edges. Whoever reads a whole block needs all of its writes to succeed; whoever names
/// one instance needs only that.
fn link_blocks(graph: &mut DiGraph<Task, Strength>, compiled: &Compiled, writes: &[Writes<'_>]) {
    for source in compiled.graph.node_indices() {
        let id = match compiled.graph[source] {
            Node::Resource(id) if compiled.resources[id].addr.resource.mode != ResourceMode::Ephemeral => id,
            _ => {
                graph::add_edges(
                    graph,
                    compiled.graph.neighbors(source).map(|target| (source, target, Strength::Required)),
                );
                continue;
            }
        };
        let publish = graph.add_node(Task::Publish(id));
        let complete = graph.add_node(Task::Barrier);
        let mut edges = vec![(source, publish), (publish, complete)];
        edges.extend(writes[id].iter().flat_map(|&(_, write)| [(source, write), (write, publish), (write, complete)]));
        let mut by_key: Option<HashMap<_, Vec<_>>> = None;
        for edge in compiled.graph.edges(source) {
            let is_own_action = matches!(compiled.graph[edge.target()], Node::AfterActions(other) if other == id);
            edges.push((if edge.weight().is_some() || is_own_action { publish } else { complete }, edge.target()));
            let Some(key) = edge.weight() else { continue };
            let by_key = by_key.get_or_insert_with(|| {
                let mut by_key: HashMap<_, Vec<_>> = HashMap::new();
                writes[id].iter().for_each(|&(key, write)| by_key.entry(key).or_default().push(write));
                by_key
            });
            edges.extend(by_key.get(key).into_iter().flatten().map(|&write| (write, edge.target())));
        }
        graph::add_edges(graph, edges.into_iter().map(|(from, to)| (from, to, Strength::Required)));
    }
}

/// The failure of an action that follows a write keeps dependents from changing, and the old object of a
/// `create_before_destroy` replacement from being deleted. These edges give way to any that an object needs.
fn halt_on_failed_actions(
    graph: &mut DiGraph<Task, Strength>,
    compiled: &Compiled,
    writes: &[Writes<'_>],
    replaced_last: &[(usize, NodeIndex)],
) {
    let mut actions_of = HashMap::new();
    for &(actions, dependent) in &compiled.halts {
        if let Node::AfterActions(id) = compiled.graph[actions]
            && !writes[id].is_empty()
        {
            graph.add_edge(actions, dependent, Strength::Conventional);
            actions_of.insert(id, actions);
        }
    }
    for (id, delete) in replaced_last {
        actions_of
            .get(id)
            .into_iter()
            .for_each(|&actions| _ = graph.add_edge(actions, *delete, Strength::Conventional));
    }
}

/// The data source of a `check` block looks at the result of the apply.
fn read_checks_last(graph: &mut DiGraph<Task, Strength>, compiled: &Compiled, steps: &[Step<'_>]) {
    let mut changes = None;
    for block in compiled.resources.iter().filter(|block| block.config.check.is_some()) {
        let changes = *changes.get_or_insert_with(|| Barriers::around(graph, steps.iter().map(|step| step.node)));
        graph.add_edge(changes.end, block.node, Strength::Required);
    }
}

fn needed(compiled: &Compiled, writes: &[Writes<'_>]) -> Vec<bool> {
    let matters = |&node: &NodeIndex| match &compiled.graph[node] {
        Node::Resource(id) | Node::AfterActions(id) => !writes[*id].is_empty(),
        Node::Output(module, output) => *module == 0 || !output.preconditions.is_empty(),
        Node::Variable(_, variable) => !variable.validations.is_empty(),
        Node::Check(..) => true,
        _ => false,
    };
    graph::reachable(&compiled.graph, compiled.graph.node_indices().filter(matters), Incoming)
}
