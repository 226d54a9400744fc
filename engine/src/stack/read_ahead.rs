//! Finds the providers of a stack's stored component instances as soon as those are known, so that reading their objects
//! need not wait for the components before them.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::join_all;
use stackwire_addrs::InstanceKey;
use stackwire_config::stack::{Component, Reference};
use stackwire_hcl::syntax::Expr;

use super::frame::Frame;
use super::graph::Node;
use super::scope::StackScope;
use crate::Refresh;
use crate::graph::{Flags, NodeIndex};
use crate::values::{Each, expand_for_each};

impl Frame {
    /// Runs beside the walk of the stack. A run that leaves something out reads each object in its turn.
    pub(super) async fn read_ahead(self: &Arc<Self>) {
        let Some(refresh) = self.stack_walk.driver.reads_ahead() else { return };
        let graph = &self.graph.graph;
        let components = graph.node_indices().filter_map(|node| match &graph[node] {
            Node::Component(block) => Some(self.read_component_ahead(node, block, refresh)),
            _ => None,
        });
        join_all(components).await;
    }

    /// Says that all which follows a node is going to be read.
    pub(super) fn note_change(&self, node: NodeIndex) {
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            pending
                .extend(self.graph.graph.neighbors(node).filter(|it| self.follows_change[it.index()].set(()).is_ok()));
        }
    }

    async fn read_component_ahead(
        self: &Arc<Self>,
        node: NodeIndex,
        block: &Component,
        refresh: Refresh,
    ) -> Option<()> {
        let stack_walk = &self.stack_walk;
        let compiled = stack_walk.compiled_config.compiled(&block.module.tree).ok()?;
        if refresh == Refresh::Changed && !self.caller.upstream.flags.intersects(Flags::CHANGED) {
            self.follows_change[node.index()].wait().await;
        }
        let mut traversals: Vec<_> = block.module.providers.values().flat_map(Expr::traversals).collect();
        // The keys are in the state. Only the values may have to wait.
        let needs_values = traversals.iter().any(|it| matches!(Reference::parse(it), Ok((Reference::EachValue, _))));
        let for_each = block.for_each.as_ref().filter(|_| needs_values);
        traversals.extend(for_each.into_iter().flat_map(Expr::traversals));
        let mut flags = self.caller.upstream.flags;
        for source in traversals.into_iter().filter_map(|it| self.graph.find(Reference::parse(it).ok()?.0)) {
            flags |= self.results[source.index()].wait().await.1.flags;
        }
        if flags.intersects(Flags::FAILED | Flags::INVALID) {
            return None;
        }
        let quiet = StackScope { is_left_out: true, ..self.scope(Flags::empty()) };
        let expansion = expand_for_each(&quiet, for_each).await.ok()?;
        let addr = self.addr.component(block.name.clone());
        let stored =
            stack_walk.existing.range(addr.instance(InstanceKey::None)..).take_while(|it| it.component == addr);
        for instance in stored {
            let each = expansion.find(&instance.key).unwrap_or_else(|| Each::of(&instance.key));
            if let Ok(providers) = quiet.with_each(each).providers(&block.module, &BTreeSet::new()).await {
                stack_walk.driver.read_ahead(instance, compiled, &providers);
            }
        }
        Some(())
    }
}
