//! The static call tree of a component's module, and how provider configurations travel down it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use stackwire_addrs::{self as addrs, ConfigResource, ModulePath, ProviderConfigAddr};
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::source::Span;

use super::{Module, ModuleCall, Moves, ProviderUse, Removed, Resource, tree_check};
use crate::decode::{Report, place};

/// A root module with one node for each path of calls below it.
#[derive(Debug)]
pub struct ModuleTree {
    /// Each parent comes before its children, so the root is first. Nodes name each other by index.
    pub nodes: Vec<ModuleNode>,
    /// The provider configurations that a component must give the root module.
    pub slots: BTreeSet<ProviderConfigAddr>,
    pub moves: Moves,
    /// The mistakes that, as in Terraform, only planning reports: mostly in `moved` and `removed` blocks.
    pub plan_findings: Diagnostics,
    removals: Removals,
}

/// The `removed` blocks by what they name, each with the index of the node that declares it.
type Removals = BTreeMap<(ModulePath, Option<addrs::Resource>), (usize, Arc<Removed>)>;

#[derive(Debug)]
pub struct ModuleNode {
    pub path: ModulePath,
    pub module: Arc<Module>,
    /// The calling node and its `module` block; `None` for the root.
    pub parent: Option<(usize, Arc<ModuleCall>)>,
    pub children: BTreeMap<Arc<str>, usize>,
    /// The root's alias for each configuration that a `providers` argument on the way here has passed on.
    aliases: BTreeMap<ProviderConfigAddr, Option<Arc<str>>>,
}

impl ModuleNode {
    /// Which of the root module's configurations this module's resource or action uses.
    pub fn slot(&self, provider: &ProviderUse) -> ProviderConfigAddr {
        let alias = self.aliases.get(&provider.config).unwrap_or(&provider.config.alias).clone();
        ProviderConfigAddr { provider: provider.config.provider.clone(), alias }
    }

    /// Whether the configuration reaches this module. Only default configurations are inherited.
    fn receives(&self, provider: &ProviderUse) -> bool {
        self.parent.is_none() || provider.config.alias.is_none() || self.aliases.contains_key(&provider.config)
    }

    fn child(&self, index: usize, call: &Arc<ModuleCall>) -> Self {
        let inherited = self.aliases.iter().filter(|(config, _)| config.alias.is_none());
        let inherited = inherited.map(|(config, alias)| (config.clone(), alias.clone()));
        let passed = call.providers.iter().map(|it| (it.in_child.config.clone(), self.slot(&it.in_parent).alias));
        Self {
            path: self.path.child(call.name.clone()),
            module: call.module.clone(),
            parent: Some((index, call.clone())),
            children: BTreeMap::new(),
            aliases: inherited.chain(passed).collect(),
        }
    }

    fn provider_uses(&self) -> impl Iterator<Item = &ProviderUse> {
        let module = &self.module;
        (module.resources.values().map(|resource| &resource.provider))
            .chain(module.actions.values().map(|action| &action.provider))
            .chain(module.calls.values().flat_map(|call| &call.providers).map(|passed| &passed.in_parent))
    }
}

impl ModuleTree {
    /// The size of the call tree below `root` must be within the limits.
    pub(crate) fn build(root: Arc<Module>, deferred_diagnostics: &mut Diagnostics) -> Self {
        let children = BTreeMap::new();
        let aliases = BTreeMap::new();
        let mut nodes = vec![ModuleNode { path: ModulePath::root(), module: root, parent: None, children, aliases }];
        let mut index = 0;
        while let Some(module) = nodes.get(index).map(|node| node.module.clone()) {
            for call in module.calls.values() {
                let place = nodes.len();
                nodes[index].children.insert(call.name.clone(), place);
                nodes.push(nodes[index].child(index, call));
            }
            index += 1;
        }
        let slots = BTreeSet::new();
        let moves = Moves::default();
        let removals = Removals::new();
        let mut tree = Self { nodes, slots, moves, plan_findings: Diagnostics::new(), removals };
        if !tree.is_broken() {
            let mut plan_findings = Diagnostics::new();
            tree.slots = tree.find_slots(deferred_diagnostics);
            tree.moves = Moves::of(&tree, &mut plan_findings);
            tree.removals = tree.find_removals(&mut plan_findings);
            tree_check::check(&tree, deferred_diagnostics, &mut plan_findings);
            plan_findings.deduplicate();
            tree.plan_findings = plan_findings;
        }
        tree
    }

    fn find_slots(&self, deferred_diagnostics: &mut Diagnostics) -> BTreeSet<ProviderConfigAddr> {
        let mut slots = BTreeSet::new();
        for requirement in self.root().module.required_providers.values() {
            let slot = |alias| ProviderConfigAddr { provider: requirement.provider.clone(), alias };
            slots.extend(requirement.aliases.iter().cloned().map(slot));
        }
        for node in &self.nodes {
            for provider in node.provider_uses() {
                if node.receives(provider) {
                    slots.insert(node.slot(provider));
                } else if let Some(span) = &provider.span {
                    let path = &node.path;
                    let local = &provider.local;
                    let detail = format!(
                        "`{path}` is not given `{local}`. List it in the module's `configuration_aliases`, \
                         and pass it in the call's `providers` argument."
                    );
                    deferred_diagnostics.error(span, "Missing provider configuration", detail);
                }
            }
        }
        slots
    }

    /// Of two blocks for one target, one that forgets wins, since that can be undone.
    fn find_removals(&self, plan_findings: &mut Diagnostics) -> Removals {
        let mut removals = Removals::new();
        for (index, node) in self.nodes.iter().enumerate() {
            for removed in &node.module.removed {
                let path = node.path.names().iter().chain(removed.module.names()).cloned().collect();
                if let Some(span) = self.declaration_of(&path, removed.resource.as_ref()) {
                    let detail =
                        format!("The block on {} removes this, but it is still declared.", place(&removed.span));
                    plan_findings.error(span, "Removed object is still declared", detail);
                }
                let kept = removals.entry((path, removed.resource.clone())).or_insert((index, removed.clone()));
                if kept.1.destroy && !removed.destroy {
                    *kept = (index, removed.clone());
                }
            }
        }
        removals
    }

    /// The header of a resource's block or, without a resource, of the call that leads to `path`.
    pub(super) fn declaration_of(&self, path: &ModulePath, resource: Option<&addrs::Resource>) -> Option<&Span> {
        let node = self.node(path)?;
        match resource {
            Some(resource) => Some(&node.module.resources.get(resource)?.span),
            None => Some(&node.parent.as_ref()?.1.span),
        }
    }

    pub fn root(&self) -> &ModuleNode {
        &self.nodes[0]
    }

    /// Whether mistakes kept a module from being decoded in full. Do not evaluate the tree then.
    pub fn is_broken(&self) -> bool {
        self.root().module.is_broken
    }

    pub fn node(&self, path: &ModulePath) -> Option<&ModuleNode> {
        path.names().iter().try_fold(self.root(), |node, name| Some(&self.nodes[*node.children.get(name)?]))
    }

    pub fn resource(&self, addr: &ConfigResource) -> Option<&Arc<Resource>> {
        self.node(&addr.module)?.module.resources.get(&addr.resource)
    }

    /// The `removed` block that covers a resource, with the node that declares it. The most specific one wins.
    pub fn removed_block(&self, addr: &ConfigResource) -> Option<(&ModuleNode, &Arc<Removed>)> {
        let names = addr.module.names();
        let enclosing = (1..=names.len()).rev().map(|depth| (names[..depth].iter().cloned().collect(), None));
        let mut candidates = [(addr.module.clone(), Some(addr.resource.clone()))].into_iter().chain(enclosing);
        candidates.find_map(|target| self.removals.get(&target)).map(|(node, block)| (&self.nodes[*node], block))
    }
}
