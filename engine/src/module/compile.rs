//! Turns a module tree into one graph of blocks, which every instance of it shares.

use std::collections::HashMap;
use std::sync::Arc;

use stackwire_addrs::{self as addrs, ConfigResource, InstanceKey};
use stackwire_common::paths::relative_path;
use stackwire_config::module::{Check, Import, ModuleCall, ModuleTree, Output};
use stackwire_config::{Local, Variable};
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::source::Span;
use stackwire_hcl::value::Value;

use super::blocks::Reader;
use super::{ActionBlock, CompiledProvisioner, ResourceBlock, analysis, link};
use crate::graph::{self, DiGraph, NodeIndex};
use crate::run::Run;

pub(crate) struct Compiled {
    pub tree: Arc<ModuleTree>,
    /// Acyclic. An edge has a key if its target reads just that one instance of a resource.
    pub graph: DiGraph<Node, Option<InstanceKey>>,
    /// In the order of the tree's nodes.
    pub modules: Vec<Layout>,
    pub resources: Vec<ResourceBlock>,
    /// The resources, each after those that it depends on.
    pub first_to_last: Vec<usize>,
    pub actions: Vec<ActionBlock>,
    pub by_addr: HashMap<ConfigResource, usize>,
    /// The provisioners of `removed` blocks, by the block's place.
    pub removed: HashMap<Span, Vec<CompiledProvisioner>>,
    /// From the actions that follow a resource's changes to what depends on it. Only an apply follows these edges.
    pub halts: Vec<(NodeIndex, NodeIndex)>,
    /// What is wrong with single nodes. A run that leaves those out can use the others.
    pub findings: Vec<(NodeIndex, Diagnostics)>,
}

/// A node stands for a block in all instances of its module. Numbers are indexes into [`Compiled`].
#[derive(Clone)]
pub(crate) enum Node {
    /// Decides the instances of a module.
    Expand(usize),
    /// Follows all that is in a module, and has the value of its call.
    Done(usize),
    Variable(usize, Arc<Variable>),
    Local(usize, Arc<Local>),
    Output(usize, Arc<Output>),
    Check(usize, Arc<Check>),
    Import(usize, Arc<Import>),
    Action(usize),
    Resource(usize),
    /// The actions that follow the changes of a resource.
    AfterActions(usize),
    /// Follows all users of an ephemeral resource.
    Close(usize),
}

/// Where to find what one module declares.
pub(crate) struct Layout {
    pub expand: NodeIndex,
    pub done: NodeIndex,
    pub variables: HashMap<Arc<str>, NodeIndex>,
    pub locals: HashMap<Arc<str>, NodeIndex>,
    pub outputs: HashMap<Arc<str>, NodeIndex>,
    pub resources: HashMap<addrs::Resource, usize>,
    pub actions: HashMap<addrs::Action, usize>,
    /// `path.module`.
    pub folder: Value,
}

impl Compiled {
    /// `diagnostics` gets what is wrong with the tree as a whole. If any of those is an error, it cannot be walked.
    pub async fn new(run: &Run, tree: &Arc<ModuleTree>, diagnostics: &mut Diagnostics) -> Compiled {
        let mut compiled = Compiled {
            tree: tree.clone(),
            graph: DiGraph::new(),
            modules: Vec::new(),
            resources: Vec::new(),
            first_to_last: Vec::new(),
            actions: Vec::new(),
            by_addr: HashMap::new(),
            removed: HashMap::new(),
            halts: Vec::new(),
            findings: Vec::new(),
        };
        for (module, tree_node) in tree.nodes.iter().enumerate() {
            compiled.declare(Reader { run, module, tree_node, diagnostics }).await;
        }
        link::link(&mut compiled);
        graph::report_cycles(&compiled.graph, |node| compiled.describe(node), diagnostics);
        if !diagnostics.has_errors() {
            analysis::analyse(&mut compiled);
        }
        compiled
    }

    pub fn block(&self, addr: &ConfigResource) -> Option<&ResourceBlock> {
        self.by_addr.get(addr).map(|&block| &self.resources[block])
    }

    /// Whether anything may refer to a node's value.
    pub fn is_read(&self, node: NodeIndex) -> bool {
        self.graph.neighbors(node).any(|it| !matches!(self.graph[it], Node::Done(_)))
    }

    /// The calls that lead to a module, innermost first, each with the module that makes it.
    pub(super) fn callers(&self, module: usize) -> impl Iterator<Item = &(usize, Arc<ModuleCall>)> {
        let parent = |module: usize| self.tree.nodes[module].parent.as_ref();
        std::iter::successors(parent(module), move |(caller, _)| parent(*caller))
    }

    /// Whether a call above this module sets `ignore_nested_deprecations`.
    pub(super) fn ignores_deprecations(&self, module: usize) -> bool {
        self.callers(module).any(|(_, call)| call.ignore_nested_deprecations)
    }

    async fn declare(&mut self, mut reader: Reader<'_>) {
        let index = reader.module;
        let module = &reader.tree_node.module;
        let mut add = |name: &Arc<str>, node| (name.clone(), self.graph.add_node(node));
        let mut layout = Layout {
            variables: module.variables.iter().map(|(name, it)| add(name, Node::Variable(index, it.clone()))).collect(),
            locals: module.locals.iter().map(|(name, it)| add(name, Node::Local(index, it.clone()))).collect(),
            outputs: module.outputs.iter().map(|(name, it)| add(name, Node::Output(index, it.clone()))).collect(),
            expand: self.graph.add_node(Node::Expand(index)),
            done: self.graph.add_node(Node::Done(index)),
            resources: HashMap::new(),
            actions: HashMap::new(),
            folder: Value::string(relative_path(&module.location.path(), &reader.run.session.config_dir)),
        };
        for config in module.resources.values() {
            let mut found = Diagnostics::new();
            let Some(block) = (Reader { diagnostics: &mut found, ..reader }).resource(config).await else {
                reader.diagnostics.extend(found);
                continue;
            };
            let id = self.resources.len();
            layout.resources.insert(config.addr.clone(), id);
            self.by_addr.insert(block.addr.clone(), id);
            let node = self.graph.add_node(Node::Resource(id));
            self.resources.push(ResourceBlock { node, ..block });
            self.findings.extend(Some((node, found)).filter(|(_, found)| !found.is_empty()));
            if !config.lifecycle.action_triggers.is_empty() {
                self.graph.add_node(Node::AfterActions(id));
            }
        }
        for config in module.actions.values() {
            let Some(block) = reader.action(config).await else { continue };
            let id = self.actions.len();
            layout.actions.insert(config.addr.clone(), id);
            self.actions.push(ActionBlock { node: self.graph.add_node(Node::Action(id)), ..block });
        }
        for check in module.checks.values() {
            self.graph.add_node(Node::Check(index, check.clone()));
        }
        for import in &module.imports {
            self.graph.add_node(Node::Import(index, import.clone()));
        }
        for removed in &module.removed {
            self.removed.insert(removed.span.clone(), reader.provisioners(&removed.provisioning));
        }
        self.modules.push(layout);
    }

    fn describe(&self, node: NodeIndex) -> Option<(String, Span)> {
        let within = |module: usize, name: String, span: &Span| {
            let path = &self.tree.nodes[module].path;
            (if path.is_root() { name } else { format!("{path}.{name}") }, span.clone())
        };
        Some(match &self.graph[node] {
            Node::Expand(module) | Node::Done(module) => {
                let tree_node = &self.tree.nodes[*module];
                (tree_node.path.to_string(), tree_node.parent.as_ref()?.1.span.clone())
            }
            Node::Variable(module, it) => within(*module, format!("var.{}", it.name), &it.span),
            Node::Local(module, it) => within(*module, format!("local.{}", it.name), &it.span),
            Node::Output(module, it) => within(*module, format!("output.{}", it.name), &it.span),
            Node::Import(module, import) => {
                (format!("the import of {}", import.target(&self.tree.nodes[*module].path)), import.span.clone())
            }
            Node::Action(id) => {
                let block = &self.actions[*id];
                within(block.module, block.config.addr.to_string(), &block.config.span)
            }
            Node::Resource(id) => (self.resources[*id].addr.to_string(), self.resources[*id].config.span.clone()),
            Node::Check(..) | Node::AfterActions(_) | Node::Close(_) => return None,
        })
    }
}
