//! Visits each node of a graph once all that it waits for is done.

use std::collections::VecDeque;
use std::task::{Context, Poll};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use petgraph::visit::EdgeRef;

use super::{DiGraph, NodeIndex};
use crate::trace::Trace;

/// Bounds the memory of work that has begun. It is far above any limit on provider calls.
const MAX_IN_FLIGHT: usize = 1024;

bitflags::bitflags! {
    /// What a node passes on to the nodes that wait for it.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Flags: u16 {
        /// Something failed, and the error has been reported.
        const FAILED = 1;
        /// Something is deferred to a later round.
        const DEFERRED = 1 << 1;
        /// A stack's value could not be evaluated, although no component has failed.
        const INVALID = 1 << 2;
        /// A component has only its planned outputs, because its apply waits until removed ones have been destroyed.
        const PAUSED = 1 << 3;

        /// A resource's `count` or `for_each` was unknown in the plan, so its value lacks those instances.
        const UNKNOWN_INSTANCES = 1 << 4;
        /// A declared resource instance has no object, and this plan creates none.
        const MISSING_OBJECT = 1 << 5;
        /// A `for_each` is unknown, so its keys were taken from the instances that are being removed.
        const KEYS_FROM_STATE = 1 << 6;
        /// A component instance is only refreshed, so the objects that its configuration adds do not exist.
        const REFRESH_ONLY = 1 << 7;
        /// A component instance is applied under an unknown `for_each`, or after something that has any flag.
        const INCOMPLETE_UPSTREAM = 1 << 8;
        /// A component instance is to be destroyed, so its planned or stored outputs are used.
        const OUTPUTS_BEFORE_DESTROY = 1 << 9;
        /// A component instance is to be destroyed, but was never applied.
        const NEVER_APPLIED = 1 << 10;
        /// A removed component instance is evaluated with its stored inputs, which may no longer fit its module.
        const STORED_INPUTS = 1 << 11;

        /// Only in a plan that leaves something out: the nearest resource or component before this is planned.
        const PLANNED = 1 << 12;
        /// The same for one that is left out, also in the apply. What reads it may fail on its stored values.
        const LEFT_OUT = 1 << 13;
        /// Only in a plan that does not read every object: something before this shows a change.
        const CHANGED = 1 << 14;
        /// Every reason why a value may be incomplete, so that a correct expression can fail on it.
        /// Test for it with `intersects`, and set only the reason that applies.
        const PARTIAL = Self::UNKNOWN_INSTANCES.bits()
            | Self::MISSING_OBJECT.bits()
            | Self::KEYS_FROM_STATE.bits()
            | Self::REFRESH_ONLY.bits()
            | Self::INCOMPLETE_UPSTREAM.bits()
            | Self::OUTPUTS_BEFORE_DESTROY.bits()
            | Self::NEVER_APPLIED.bits()
            | Self::STORED_INPUTS.bits();
    }
}

impl Flags {
    pub fn when(self, condition: bool) -> Flags {
        if condition { self } else { Flags::empty() }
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
    let mut waiting = vec![(0_u32, Flags::empty(), Trace::default()); graph.node_count()];
    for edge in graph.edge_references() {
        waiting[edge.target().index()].0 += 1;
    }
    let mut ready: VecDeque<_> = graph.node_indices().filter(|node| waiting[node.index()].0 == 0).collect();
    let mut running = FuturesUnordered::new();
    let mut all = Flags::empty();
    let start = Trace::branch();
    std::future::poll_fn(|context| {
        loop {
            while let Poll::Ready(Some((node, (flags, trace)))) = running.poll_next_unpin(context) {
                let has_failed = Flags::intersects(&flags, Flags::FAILED);
                Trace::join(&trace, has_failed);
                all |= flags;
                let known = ready.len();
                for next in graph.neighbors(node) {
                    let (count, inherited, earlier) = &mut waiting[next.index()];
                    earlier.follow(&trace, has_failed);
                    *count -= 1;
                    *inherited |= flags;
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
            let (_, flags, earlier) = &waiting[node.index()];
            let mut trace = start.clone();
            trace.follow(earlier, true);
            running.push(trace.run(visit(node, *flags)).map(move |ended| (node, ended)));
        }
    })
    .await
}

/// Runs `count` independent pieces of work concurrently, and returns their results in order.
pub(crate) async fn for_all<F: Future>(count: usize, mut start: impl FnMut(usize) -> F) -> Vec<F::Output> {
    let mut results: Vec<_> = std::iter::repeat_with(|| None).take(count).collect();
    let mut waiting = 0..count;
    let branch = Trace::branch();
    let mut running = FuturesUnordered::new();
    std::future::poll_fn(|context| {
        loop {
            while let Poll::Ready(Some((index, (result, trace)))) = running.poll_next_unpin(context) {
                Trace::join(&trace, true);
                results[index] = Some(result);
            }
            if running.len() >= MAX_IN_FLIGHT {
                return Poll::Pending;
            }
            std::task::ready!(may_start(context));
            let Some(index) = waiting.next() else {
                return if running.is_empty() { Poll::Ready(()) } else { Poll::Pending };
            };
            running.push(branch.clone().run(start(index)).map(move |ended| (index, ended)));
        }
    })
    .await;
    results.into_iter().flatten().collect()
}
