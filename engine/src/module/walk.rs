//! One pass over the module tree of one component instance: its module instances and published values.
//!
//! Invariant: a node publishes once, for all instances of its module, before anything that waits for it runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use stackwire_addrs::{Address, ComponentInstanceAddr, InstanceKey, ModuleInstance, ProviderConfigAddr};
use stackwire_config::Repetition;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::source::Span;
use stackwire_hcl::value::Value;

use super::Selection;
use super::{Compiled, ModuleScope, Node};
use crate::Values;
use crate::graph::{Flags, NodeIndex};
use crate::ownership::SettingsFingerprint;
use crate::providers::Configuration;
use crate::resource::ephemeral::{self, OpenLease};
use crate::run::{Counted, Failed, Outcome, Run};
use crate::slots::{Permit, Slots};
use crate::values::{Each, Expansion, expand};

/// The configurations that a component instance was given, by the root module's name for each.
pub(crate) type Providers = BTreeMap<ProviderConfigAddr, Arc<Configuration>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Every block has one instance, and every variable is unknown.
    Validate,
    Plan,
    /// Nothing that is planned will be done: a refresh-only plan, or the pass ahead of a destroy.
    Refresh,
    Apply,
}

pub(crate) struct Walk {
    pub run: Arc<Run>,
    pub compiled: Arc<Compiled>,
    pub component: ComponentInstanceAddr,
    pub phase: Phase,
    /// The root module's variables.
    pub inputs: Values,
    /// Absent if nothing of the component instance is left out.
    pub selection: Option<Selection>,
    providers: Providers,
    permits: Arc<Slots>,
    modules: Box<[OnceLock<Instances>]>,
    published: Box<[OnceLock<Published>]>,
    /// What each ephemeral block has opened.
    pub leases: Mutex<HashMap<usize, Vec<OpenLease>>>,
}

/// The instances of one module of the tree, sorted by address.
#[derive(Default)]
pub(crate) struct Instances {
    pub list: Vec<Instance>,
    /// For each instance of the calling module: the call's expansion, and where its instances start in `list`.
    pub calls: Vec<(Expansion, usize)>,
}

pub(crate) struct Instance {
    pub addr: ModuleInstance,
    pub parent: usize,
    pub each: Each,
}

/// What a node has worked out, for each instance of its module.
pub(crate) struct Published {
    pub values: Vec<Value>,

    /// Only for actions.
    pub expansions: Vec<Expansion>,
}

impl Walk {
    pub fn new(
        run: &Arc<Run>,
        compiled: &Arc<Compiled>,
        component: &ComponentInstanceAddr,
        phase: Phase,
        inputs: Values,
        providers: Providers,
        selection: Option<Selection>,
    ) -> Arc<Walk> {
        Arc::new(Walk {
            permits: run.permits_of(component),
            modules: compiled.modules.iter().map(|_| OnceLock::new()).collect(),
            published: compiled.graph.node_indices().map(|_| OnceLock::new()).collect(),
            leases: Mutex::default(),
            run: run.clone(),
            compiled: compiled.clone(),
            component: component.clone(),
            phase,
            inputs,
            providers,
            selection,
        })
    }

    /// A permit for one provider call.
    pub async fn permit(&self) -> Outcome<Permit> {
        let permit = self.permits.acquire().await;
        self.run.proceed().map(|()| permit)
    }

    pub fn provider(&self, slot: &ProviderConfigAddr, user: &dyn std::fmt::Display) -> Outcome<&Arc<Configuration>> {
        self.providers.get(slot).ok_or_else(|| {
            let detail = format!(
                "{user} of {} needs the configuration {slot}, which the component is not given. Keep it in `providers` \
                 until the objects that it manages have been destroyed.",
                self.component
            );
            self.run.fail(Diagnostic::error("Missing provider configuration", detail))
        })
    }

    pub fn settings_fingerprint(&self, slot: &ProviderConfigAddr) -> SettingsFingerprint {
        self.providers.get(slot).map(|configuration| configuration.fingerprint.clone()).unwrap_or_default()
    }

    /// The address of a node's block, which has no instance keys within the component instance.
    pub fn address_of(&self, node: NodeIndex) -> Address {
        let compiled = &self.compiled;
        let component = Address::Component(self.component.clone());
        let (module, name) = match &compiled.graph[node] {
            Node::Resource(id) | Node::AfterActions(id) | Node::Close(id) => {
                return component.inside(&compiled.resources[*id].addr);
            }
            Node::Expand(0) | Node::Done(0) | Node::Import(..) => return component,
            Node::Expand(module) | Node::Done(module) => return component.inside(&compiled.tree.nodes[*module].path),
            Node::Variable(module, variable) => (*module, format!("var.{}", variable.name)),
            Node::Local(module, local) => (*module, format!("local.{}", local.name)),
            Node::Output(module, output) => (*module, format!("output.{}", output.name)),
            Node::Check(module, check) => (*module, format!("check.{}", check.name)),
            Node::Action(id) => (compiled.actions[*id].module, compiled.actions[*id].config.addr.to_string()),
        };
        let path = &compiled.tree.nodes[module].path;
        if path.is_root() { component.inside(name) } else { component.inside(format_args!("{path}.{name}")) }
    }

    pub fn instances(&self, module: usize) -> Option<&Instances> {
        self.modules[module].get()
    }

    pub fn module_instances(&self, module: usize) -> &[Instance] {
        self.instances(module).map_or(&[], |instances| &instances.list)
    }

    pub fn find_instance(&self, module: usize, addr: &ModuleInstance) -> Option<usize> {
        self.module_instances(module).binary_search_by(|instance| instance.addr.cmp(addr)).ok()
    }

    /// Whether `addr` lies under a module call whose instances are not known.
    pub fn is_under_unknown_call(&self, addr: &ModuleInstance) -> bool {
        self.undeclared_step(addr).is_some_and(|(_, expansion)| !expansion.is_known())
    }

    /// The position of the first step whose call is declared, but is not known to have its key. Also the call's keys.
    pub fn undeclared_step(&self, addr: &ModuleInstance) -> Option<(usize, &Expansion)> {
        let mut module = 0;
        let mut instance = 0;
        for (depth, step) in addr.steps().iter().enumerate() {
            let child = *self.compiled.tree.nodes[module].children.get(&step.name)?;
            let Some((expansion, first)) = self.instances(child).and_then(|it| it.calls.get(instance)) else {
                return Some((depth, &Expansion::Unknown));
            };
            let Some(position) = expansion.position(&step.key) else { return Some((depth, expansion)) };
            (module, instance) = (child, first + position);
        }
        None
    }

    pub fn published(&self, node: NodeIndex) -> Option<&Published> {
        self.published[node.index()].get()
    }

    pub fn publish(&self, node: NodeIndex, values: Vec<Value>) {
        let _ = self.published[node.index()].set(Published { values, expansions: Vec::new() });
    }

    /// Unknown if the node has failed or was not needed.
    pub fn value(&self, node: NodeIndex, instance: usize) -> Value {
        self.published(node).and_then(|published| published.values.get(instance)).cloned().unwrap_or(Value::DYNAMIC)
    }

    /// The root outputs that were evaluated.
    pub fn outputs(&self) -> Values {
        let output =
            |(name, &node): (&Arc<str>, _)| Some((name.clone(), self.published(node)?.values.first()?.clone()));
        self.compiled.modules[0].outputs.iter().filter_map(output).collect()
    }

    /// The inputs as a plan or a state may hold them.
    pub fn stored_inputs(&self) -> Values {
        self.inputs.iter().map(|(name, value)| (name.clone(), value.ephemeral_as_null())).collect()
    }

    pub fn scope(self: &Arc<Self>, module: usize, instance: usize, flags: Flags) -> ModuleScope {
        let tolerant = match self.phase {
            Phase::Validate | Phase::Plan => false,
            Phase::Refresh => flags.intersects(Flags::PARTIAL),
            Phase::Apply => flags.intersects(Flags::PARTIAL | Flags::DEFERRED),
        };
        ModuleScope {
            walk: self.clone(),
            module,
            instance,
            each: Each::NONE,
            self_value: None,
            tolerant,
            left_out: None,
        }
    }

    /// A scope for each instance of a module.
    pub fn scopes(self: &Arc<Self>, module: usize, flags: Flags) -> impl Iterator<Item = ModuleScope> + Send {
        (0..self.module_instances(module).len()).map(move |instance| self.scope(module, instance, flags))
    }

    /// The same for one node, which may be left out in some of them.
    pub fn scopes_of(
        self: &Arc<Self>,
        node: NodeIndex,
        module: usize,
        flags: Flags,
    ) -> impl Iterator<Item = ModuleScope> + Send {
        self.scopes(module, flags).map(move |scope| {
            let module = scope.module_addr();
            let is_left_out = |it: &Selection| !it.needs_in(node, &module.into()) || it.is_blocked(node, module);
            ModuleScope { left_out: Some(node).filter(|_| self.selection.as_ref().is_some_and(is_left_out)), ..scope }
        })
    }

    /// The instances of a block in one instance of its module.
    pub(super) async fn expand(&self, scope: &ModuleScope, repetition: &Repetition) -> Outcome<Expansion> {
        let mut expansion = scope.or_lacking(expand(scope, repetition).await, Expansion::Unknown)?;
        if scope.module_addr().has_wildcard() || (self.phase == Phase::Validate && repetition.expr().is_some()) {
            expansion = Expansion::Unknown;
        }
        Ok(expansion)
    }

    /// The instances of a block in each instance of its module.
    pub async fn expand_all(
        self: &Arc<Self>,
        node: NodeIndex,
        module: usize,
        repetition: &Repetition,
        block: &Span,
        flags: Flags,
    ) -> Outcome<Vec<Expansion>> {
        let kind =
            if matches!(self.compiled.graph[node], Node::Expand(_)) { Counted::Containers } else { Counted::Resources };
        let place = repetition.expr().map_or(block, |expr| expr.span());
        let mut expansions = Vec::new();
        for scope in self.scopes_of(node, module, flags) {
            let expansion = self.expand(&scope, repetition).await?;
            let count = if self.phase == Phase::Validate { 0 } else { expansion.len() };
            self.run.reserve_instances(kind, count).map_err(|error| self.run.fail(error.at(place)))?;
            expansions.push(expansion);
        }
        Ok(expansions)
    }

    /// Visits a node whose work is the same in every phase: any but an import, a managed or data resource, and
    /// the actions that follow one.
    pub async fn visit(self: &Arc<Self>, node: NodeIndex, flags: Flags) -> Flags {
        let outcome = match &self.compiled.graph[node] {
            Node::Close(block) => Box::pin(ephemeral::close(self, *block)).await.map(|()| Flags::empty()),
            _ if flags.intersects(Flags::FAILED) || self.run.proceed().is_err() => Err(Failed),
            Node::Expand(module) => self.expand_module(*module, flags).await.map(|()| Flags::empty()),
            Node::Action(id) => self.expand_action(*id, flags).await.map(|()| Flags::empty()),
            Node::Resource(block) => Box::pin(ephemeral::open(self, *block, flags)).await,
            _ => self.evaluate_node(node, flags).await.map(|()| Flags::empty()),
        };
        flags | outcome.unwrap_or(Flags::FAILED)
    }

    async fn expand_module(self: &Arc<Self>, module: usize, flags: Flags) -> Outcome {
        let mut instances = Instances::default();
        match &self.compiled.tree.nodes[module].parent {
            None => instances.list.push(Instance { addr: ModuleInstance::root(), parent: 0, each: Each::NONE }),
            Some((caller, call)) => {
                let expansions = self
                    .expand_all(self.compiled.modules[module].expand, *caller, &call.repetition, &call.span, flags)
                    .await?;
                for (parent, expansion) in expansions.into_iter().enumerate() {
                    instances.calls.push((expansion.clone(), instances.list.len()));
                    for each in expansion.iter() {
                        let addr =
                            self.module_instances(*caller)[parent].addr.child(call.name.clone(), each.key.clone());
                        if self.phase == Phase::Plan && each.key != InstanceKey::Wildcard {
                            self.run.check(self.compiled.tree.moves.check_declared_module(&addr))?;
                        }
                        instances.list.push(Instance { addr, parent, each });
                    }
                }
            }
        }
        let _ = self.modules[module].set(instances);
        Ok(())
    }

    async fn expand_action(self: &Arc<Self>, id: usize, flags: Flags) -> Outcome {
        let block = &self.compiled.actions[id];
        let expansions =
            self.expand_all(block.node, block.module, &block.config.repetition, &block.config.span, flags).await?;
        let _ = self.published[block.node.index()].set(Published { values: Vec::new(), expansions });
        Ok(())
    }
}
