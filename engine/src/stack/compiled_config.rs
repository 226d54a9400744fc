//! Every stack and module tree of a configuration, each compiled once.

use std::collections::HashMap;
use std::sync::Arc;

use stackwire_config::module::ModuleTree;
use stackwire_config::stack::{RemovedTarget, Stack};

use super::graph::StackGraph;
use crate::module::Compiled;
use crate::run::{Failed, Outcome, Run};

/// The configuration shares what it loads from one folder, so the place in memory identifies it.
fn identity<T>(shared: &Arc<T>) -> usize {
    Arc::as_ptr(shared).addr()
}

#[derive(Default)]
pub(super) struct CompiledConfig {
    /// In the order in which they were found, the root first. What failed to compile is left out.
    pub stacks: Vec<Arc<StackGraph>>,
    pub modules: Vec<Arc<Compiled>>,
    positions: HashMap<usize, Option<usize>>,
}

impl CompiledConfig {
    /// Without `with_schemas`, no provider is consulted and no module compiled.
    pub async fn new(run: &Run, with_schemas: bool) -> CompiledConfig {
        let mut compiled_config = CompiledConfig::default();
        let mut waiting = vec![run.session.config.root.clone()];
        while let Some(stack) = waiting.pop() {
            if compiled_config.positions.contains_key(&identity(&stack)) {
                continue;
            }
            let graph = StackGraph::new(run, &stack, with_schemas).await.ok();
            compiled_config.positions.insert(identity(&stack), graph.as_ref().map(|_| compiled_config.stacks.len()));
            compiled_config.stacks.extend(graph.map(Arc::new));
            waiting.extend(stack.calls.values().map(|call| call.stack.clone()));
            let mut trees: Vec<_> = stack.components.values().map(|component| &component.module.tree).collect();
            for removed in &stack.removed {
                match &removed.target {
                    RemovedTarget::Component(module) => trees.push(&module.tree),
                    RemovedTarget::Stack { stack, .. } => waiting.push(stack.clone()),
                }
            }
            for tree in trees {
                if with_schemas && !tree.is_broken() && !compiled_config.positions.contains_key(&identity(tree)) {
                    let compiled = Compiled::new(run, tree).await.ok();
                    compiled_config
                        .positions
                        .insert(identity(tree), compiled.as_ref().map(|_| compiled_config.modules.len()));
                    compiled_config.modules.extend(compiled.map(Arc::new));
                }
            }
        }
        compiled_config
    }

    pub fn stack(&self, stack: &Arc<Stack>) -> Outcome<&Arc<StackGraph>> {
        self.position(identity(stack)).map(|position| &self.stacks[position])
    }

    pub fn module(&self, tree: &Arc<ModuleTree>) -> Outcome<&Arc<Compiled>> {
        self.position(identity(tree)).map(|position| &self.modules[position])
    }

    fn position(&self, identity: usize) -> Outcome<usize> {
        self.positions.get(&identity).copied().flatten().ok_or(Failed)
    }
}
