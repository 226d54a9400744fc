//! Visits each node of a graph once all that it waits for is done.

use std::collections::VecDeque;
use std::ops::{BitOr, BitOrAssign};
use std::task::{Context, Poll};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use petgraph::visit::EdgeRef;

use super::{DiGraph, NodeIndex};

/// Bounds the memory of work that has begun. It is far above any limit on provider calls.
const MAX_IN_FLIGHT: usize = 1024;

/// What a node hands on to those that wait for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Flags(u8);

impl Flags {
    pub const NONE: Flags = Flags(0);
    /// Something failed, and has said why.
    pub const FAILED: Flags = Flags(1);
    /// Something waits for a later round.
    pub const DEFERRED: Flags = Flags(2);
    /// Some value lacks instances that do not exist yet, so expressions may fail through no fault of theirs.
    pub const PARTIAL: Flags = Flags(4);
    /// A stack's value could not be evaluated, although no component has failed.
    pub const INVALID: Flags = Flags(8);
    /// A component has only its planned outputs, because its apply waits until removed ones have been destroyed.
    pub const PAUSED: Flags = Flags(16);

    pub fn has(self, any_of: Flags) -> bool {
        self.0 & any_of.0 != 0
    }

    pub fn when(self, condition: bool) -> Flags {
        if condition { self } else { Flags::NONE }
    }

    pub fn without(self, other: Flags) -> Flags {
        Flags(self.0 & !other.0)
    }
}

impl BitOr for Flags {
    type Output = Flags;

    fn bitor(self, other: Flags) -> Flags {
        Flags(self.0 | other.0)
    }
}

impl BitOrAssign for Flags {
    fn bitor_assign(&mut self, other: Flags) {
        self.0 |= other.0;
    }
}

/// Yields every so often, between two pieces of work. Most finish without waiting, and would starve other tasks.
fn may_start(context: &mut Context<'_>) -> Poll<()> {
    tokio::task::coop::poll_proceed(context).map(|turn| turn.made_progress())
}

/// Visits every node of an acyclic graph, also after a failure, giving it the flags that its predecessors
/// returned. Returns all flags together.
pub(crate) async fn walk<N, E, F: Future<Output = Flags>>(
    graph: &DiGraph<N, E>,
    visit: impl Fn(NodeIndex, Flags) -> F,
) -> Flags {
    let mut waiting = vec![(0_u32, Flags::NONE); graph.node_count()];
    for edge in graph.edge_references() {
        waiting[edge.target().index()].0 += 1;
    }
    let mut ready: VecDeque<_> = graph.node_indices().filter(|node| waiting[node.index()].0 == 0).collect();
    let mut running = FuturesUnordered::new();
    let mut all = Flags::NONE;
    std::future::poll_fn(|context| {
        loop {
            while let Poll::Ready(Some((node, flags))) = running.poll_next_unpin(context) {
                all |= flags;
                let known = ready.len();
                for next in graph.neighbors(node) {
                    let (count, inherited) = &mut waiting[next.index()];
                    (*count, *inherited) = (*count - 1, *inherited | flags);
                    if *count == 0 {
                        ready.push_back(next);
                    }
                }
                // petgraph lists the newest edge first; people expect instance 0 to go first.
                let added = ready.len() - known;
                (0..added / 2).for_each(|offset| ready.swap(known + offset, known + added - 1 - offset));
            }
            if running.len() >= MAX_IN_FLIGHT {
                return Poll::Pending;
            }
            std::task::ready!(may_start(context));
            let Some(node) = ready.pop_front() else {
                return if running.is_empty() { Poll::Ready(all) } else { Poll::Pending };
            };
            running.push(visit(node, waiting[node.index()].1).map(move |flags| (node, flags)));
        }
    })
    .await
}

/// Runs `count` independent pieces of work concurrently, and returns their results in order.
pub(crate) async fn for_all<F: Future>(count: usize, mut start: impl FnMut(usize) -> F) -> Vec<F::Output> {
    let mut results: Vec<_> = std::iter::repeat_with(|| None).take(count).collect();
    let mut waiting = 0..count;
    let mut running = FuturesUnordered::new();
    std::future::poll_fn(|context| {
        loop {
            while let Poll::Ready(Some((index, result))) = running.poll_next_unpin(context) {
                results[index] = Some(result);
            }
            if running.len() >= MAX_IN_FLIGHT {
                return Poll::Pending;
            }
            std::task::ready!(may_start(context));
            let Some(index) = waiting.next() else {
                return if running.is_empty() { Poll::Ready(()) } else { Poll::Pending };
            };
            running.push(start(index).map(move |result| (index, result)));
        }
    })
    .await;
    results.into_iter().flatten().collect()
}
