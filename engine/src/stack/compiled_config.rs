//! Every stack and module tree of a configuration, each compiled once.

use std::collections::HashMap;
use std::sync::Arc;

use stackwire_config::module::ModuleTree;
use stackwire_config::stack::{MISSING_PROVIDER, RemovedTarget, Stack};

use super::graph::StackGraph;
use crate::Targeting;
use crate::module::{Compiled, Selection};
use crate::run::{Failed, Outcome, Run};
use stackwire_config::module::ModuleNode;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};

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
    /// In a run that leaves something out, what is wrong with each module tree as a whole.
    unreported: Option<HashMap<usize, Diagnostics>>,
}

/// What is compiled, and when a module's mistakes are reported.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Modules {
    /// No provider is consulted and no module compiled.
    Skip,
    Report,
    /// Those of a module, and of each block in it, count only once something that the run works on uses it.
    ReportAtUse,
}

/// Whether a diagnostic is about a file of one of the tree's modules.
fn is_about(tree: &ModuleTree, diagnostic: &Diagnostic) -> bool {
    let Some(file) = diagnostic.subject.as_ref().map(|span| span.file().name()) else { return false };
    let name = file.rsplit('/').next().unwrap_or(file);
    let is_in_folder = |node: &ModuleNode| node.module.location.child(name).to_string() == file;
    !name.contains(".tfcomponent.") && name != "stackwire.hcl" && tree.nodes.iter().any(is_in_folder)
}

pub(super) struct Selected {
    pub compiled: Arc<Compiled>,
    pub selection: Option<Selection>,
}

impl Selected {
    /// For an instance of which something may be left out although the request covers all of it.
    pub fn in_part(mut self, is_partial: bool) -> Self {
        if is_partial && self.selection.is_none() {
            self.selection = Some(Selection::new(&self.compiled, Targeting::default(), true));
        }
        self
    }
}

impl CompiledConfig {
    pub async fn new(run: &Run, modules: Modules) -> CompiledConfig {
        let unreported = if modules == Modules::ReportAtUse { Some(HashMap::new()) } else { None };
        let mut compiled_config = CompiledConfig { unreported, ..CompiledConfig::default() };
        let with_schemas = modules != Modules::Skip;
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
                if with_schemas && !compiled_config.positions.contains_key(&identity(tree)) {
                    compiled_config.add_module(run, tree).await;
                }
            }
        }
        compiled_config
    }

    async fn add_module(&mut self, run: &Run, tree: &Arc<ModuleTree>) {
        let mut found = Diagnostics::new();
        let mut compiled = if tree.is_broken() { None } else { Some(Compiled::new(run, tree, &mut found).await) };
        if let Some(unreported) = &mut self.unreported {
            let of_loading = run.session.config.deferred_diagnostics.iter().filter(|it| is_about(tree, it));
            found.extend(of_loading.chain(tree.plan_findings.iter()).cloned());
            compiled = compiled.filter(|_| !found.has_errors());
            unreported.insert(identity(tree), found);
        } else {
            let of_nodes = compiled.iter_mut().flat_map(|it| std::mem::take(&mut it.findings)).flat_map(|(_, it)| it);
            if run.check(of_nodes.chain(found).collect::<Vec<_>>()).is_err() {
                compiled = None;
            }
        }
        self.positions.insert(identity(tree), compiled.as_ref().map(|_| self.modules.len()));
        self.modules.extend(compiled.map(Arc::new));
    }

    /// Whether it is reported only once its module is used.
    pub fn holds_back(&self, diagnostic: &Diagnostic) -> bool {
        let is_same = |it: &Diagnostic| it.subject == diagnostic.subject && it.summary == diagnostic.summary;
        // Each resource that is planned asks for its provider again.
        diagnostic.summary == MISSING_PROVIDER
            || self.unreported.iter().flat_map(HashMap::values).any(|found| found.iter().any(is_same))
    }

    pub fn stack(&self, stack: &Arc<Stack>) -> Outcome<&Arc<StackGraph>> {
        self.position(identity(stack)).map(|position| &self.stacks[position])
    }

    /// A module tree, with the part of it that is worked on. In a removal a target `brings` nothing.
    pub fn module(&self, run: &Run, tree: &Arc<ModuleTree>, targeting: &Targeting, brings: bool) -> Outcome<Selected> {
        run.check(self.unreported.iter().filter_map(|all| all.get(&identity(tree))).flat_map(|it| it.iter().cloned()))?;
        let compiled = self.compiled(tree)?.clone();
        let selection =
            if targeting.is_everything() { None } else { Some(Selection::new(&compiled, targeting.clone(), brings)) };
        let findings = compiled.findings.iter().filter(|(node, _)| selection.as_ref().is_none_or(|it| it.needs(*node)));
        run.check(findings.flat_map(|(_, found)| found.iter().cloned()))?;
        Ok(Selected { compiled, selection })
    }

    pub fn compiled(&self, tree: &Arc<ModuleTree>) -> Outcome<&Arc<Compiled>> {
        self.position(identity(tree)).map(|position| &self.modules[position])
    }

    fn position(&self, identity: usize) -> Outcome<usize> {
        self.positions.get(&identity).copied().flatten().ok_or(Failed)
    }
}
