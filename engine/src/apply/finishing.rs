//! Decides which changes may still go on after a graceful stop.
//!
//! Invariant: a replacement that has begun is finished, with all that its other half waits for.

use std::collections::HashMap;

use super::Applier;
use super::graph::Task;
use crate::graph::{Incoming, NodeIndex};
use crate::run::{Failed, Outcome};

impl Applier<'_> {
    /// Fails if the change of the object at `index` is one that a graceful stop leaves out.
    pub(super) fn may_go_on(&self, index: usize) -> Outcome {
        let is_stopping = self.walk.run.session.graceful_stop.is_cancelled();
        if is_stopping && !self.to_finish.get_or_init(|| self.find_changes_to_finish())[index] {
            return Err(Failed);
        }
        Ok(())
    }

    /// The same, directly before the change first has an effect.
    pub(super) fn begin(&self, index: usize) -> Outcome {
        self.may_go_on(index).map(|()| self.plan.progress(index).has_begun = true)
    }

    /// Waits for something that a change needs, but not once the change is left out.
    pub(super) async fn unless_left_out<T>(&self, index: usize, wait: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        let left_out = async {
            self.walk.run.session.graceful_stop.cancelled().await;
            self.may_go_on(index).err()
        };
        tokio::select! {
            result = wait => result,
            Some(failed) = left_out => Err(failed),
        }
    }

    /// For each object, whether its change is one.
    fn find_changes_to_finish(&self) -> Vec<bool> {
        let graph = &self.operations.graph;
        let object_of = |node: NodeIndex| match graph[node] {
            Task::Write(index) | Task::Delete(index) => Some(index),
            _ => None,
        };
        let mut steps: HashMap<usize, Vec<NodeIndex>> = HashMap::new();
        for node in graph.node_indices() {
            object_of(node).into_iter().for_each(|index| steps.entry(index).or_default().push(node));
        }
        let steps_of = |index| steps.get(&index).into_iter().flatten().copied();

        let mut to_finish = vec![false; self.objects.len()];
        let mut is_seen = vec![false; graph.node_count()];
        let begun = (0..self.objects.len()).filter(|&index| self.plan.progress(index).has_begun);
        let mut unseen: Vec<_> = begun.flat_map(steps_of).collect();
        while let Some(node) = unseen.pop() {
            if std::mem::replace(&mut is_seen[node.index()], true) {
                continue;
            }
            unseen.extend(graph.neighbors_directed(node, Incoming));
            if let Some(index) = object_of(node) {
                to_finish[index] = true;
                unseen.extend(steps_of(index));
            }
        }
        to_finish
    }
}
