//! Finds out, while planning, whether the changes of a component instance allow an order.

use stackwire_addrs::ResourceMode;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hooks::Action;

use super::graph::{OperationGraph, Task};
use crate::PlannedObject;
use crate::graph::{NodeIndex, Strength};
use crate::module::Walk;
use crate::run::Outcome;

/// What a component instance deletes in this round.
#[derive(Default)]
pub(crate) struct Deletes {
    pub has_any: bool,
    /// The objects that have to be deleted before the instance has its outputs.
    pub before_outputs: Vec<PlannedObject>,
}

/// `objects` need only be those that change, now or in a later round.
pub(crate) fn check_order(walk: &Walk, mut objects: Vec<PlannedObject>, evaluate: bool) -> Outcome<Deletes> {
    if !objects.iter().any(PlannedObject::is_deleted) {
        return Ok(Deletes::default());
    }
    // Sorted as in the apply, so that both drop the same edges to break cycles.
    objects.sort_by(|one, other| one.addr.cmp(&other.addr));
    let operations = OperationGraph::new(&walk.compiled, &objects, evaluate);
    operations.refuse_cycle(walk, &objects)?;
    let separable = operations.separable_deletes(&walk.compiled, &objects);
    let is_bound = |node: NodeIndex| match operations.graph[node] {
        Task::Delete(index) if objects[index].is_deleted() && !separable[index] => Some(objects[index].clone()),
        _ => None,
    };
    Ok(Deletes { has_any: true, before_outputs: operations.graph.node_indices().filter_map(is_bound).collect() })
}

impl OperationGraph {
    /// Fails if some object would have to go while another still needs it, whatever the order.
    pub fn refuse_cycle(&self, walk: &Walk, objects: &[PlannedObject]) -> Outcome {
        let Some(strongest) = self.dropped_edges.first().filter(|it| it.strength > Strength::Assumed) else {
            return Ok(());
        };
        let tasks = strongest.cycle(&self.graph).into_iter().rev().map(|node| self.graph[node]);
        let mut steps: Vec<_> = tasks.filter_map(|task| describe(task, objects)).collect();
        steps.extend(steps.first().cloned());
        let detail = format!(
            "In {}, the dependencies that objects were stored with and those that are configured now allow no order. \
             Each of these steps has to wait for the next:\n\n  {}\n\nApply the edits one at a time, or set \
             `create_before_destroy = true` on what is replaced.",
            walk.component,
            steps.join("\n  -> ")
        );
        Err(walk.run.fail(Diagnostic::error("Cycle", detail)))
    }
}

fn describe(task: Task, objects: &[PlannedObject]) -> Option<String> {
    let (verb, index) = match task {
        Task::Delete(index) if objects[index].due_action().is_replace() => ("delete the old", index),
        Task::Delete(index) => ("delete", index),
        Task::Write(index) if objects[index].addr.instance.resource.mode == ResourceMode::Data => ("read", index),
        Task::Write(index) if objects[index].due_action() == Action::Update => ("update", index),
        Task::Write(index) => ("create", index),
        _ => return None,
    };
    Some(format!("{verb} {}", objects[index].addr))
}
