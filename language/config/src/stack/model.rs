//! What a stack declares.
//!
//! Invariant: a declaration's `span` is the header of its block.

use std::collections::BTreeMap;
use std::sync::Arc;

use stackwire_addrs::{ProviderAddr, ProviderConfigAddr};
use stackwire_hcl::eval::TypeConstraint;
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::{Body, Expr};
use stackwire_hcl::types::Type;
use stackwire_sources::Location;

use crate::load::CallTreeSize;
use crate::module::ModuleTree;
use crate::{KeyedName, Local, LocalProvider, ProviderRequirement, Variable};

/// One folder of `*.tfcomponent.hcl` files. It is decoded once, however often it is embedded.
#[derive(Debug)]
pub struct Stack {
    pub location: Location,
    /// By local name.
    pub required_providers: BTreeMap<Arc<str>, ProviderRequirement>,
    /// By the provider's local name and the configuration's name.
    pub providers: BTreeMap<(Arc<str>, Arc<str>), Arc<Provider>>,
    pub variables: BTreeMap<Arc<str>, Arc<Variable>>,
    pub locals: BTreeMap<Arc<str>, Arc<Local>>,
    pub outputs: BTreeMap<Arc<str>, Arc<Output>>,
    pub components: BTreeMap<Arc<str>, Arc<Component>>,
    pub calls: BTreeMap<Arc<str>, Arc<StackCall>>,
    /// In source order.
    pub removed: Vec<Arc<Removed>>,
    pub(crate) tree_size: CallTreeSize,
}

impl Stack {
    /// A stack that declares nothing.
    pub(crate) fn empty(location: Location) -> Self {
        Self {
            location,
            required_providers: BTreeMap::new(),
            providers: BTreeMap::new(),
            variables: BTreeMap::new(),
            locals: BTreeMap::new(),
            outputs: BTreeMap::new(),
            components: BTreeMap::new(),
            calls: BTreeMap::new(),
            removed: Vec::new(),
            tree_size: CallTreeSize::default(),
        }
    }
}

/// A `provider` block.
#[derive(Debug)]
pub struct Provider {
    pub local_name: Arc<str>,
    pub name: Arc<str>,
    pub provider: ProviderAddr,
    pub for_each: Option<Expr>,
    /// The `config` block; empty if there is none.
    pub config: Body,
    pub span: Span,
}

/// What `providerconfig(NAME)` means: an object with one number, in an attribute that is named after the provider.
/// A configuration of another provider therefore does not convert to it.
pub fn provider_config_type(provider: &ProviderAddr) -> Type {
    let name = ProviderConfigAddr { provider: provider.clone(), alias: None }.to_string();
    Type::object([(name, Type::Number)])
}

/// An `output` block.
#[derive(Debug)]
pub struct Output {
    pub name: Arc<str>,
    pub description: Option<String>,
    pub constraint: TypeConstraint,
    pub value: Expr,
    pub sensitive: bool,
    pub ephemeral: bool,
    pub span: Span,
}

/// A `component` block.
#[derive(Debug)]
pub struct Component {
    pub name: Arc<str>,
    pub module: ComponentModule,
    pub for_each: Option<Expr>,
    pub inputs: Option<Expr>,
    pub depends_on: Vec<Dependency>,
    pub span: Span,
}

/// The module of a `component` or `removed` block, with the provider configurations that the block gives it.
#[derive(Debug)]
pub struct ComponentModule {
    /// Shared by all blocks with the same source.
    pub tree: Arc<ModuleTree>,
    /// By the root module's name for each. It fills each of the tree's slots, and may have more.
    pub providers: BTreeMap<LocalProvider, Expr>,
}

impl ComponentModule {
    pub fn location(&self) -> &Location {
        &self.tree.root().module.location
    }

    /// The expression for one of the tree's slots, or for a configuration that only objects in state still need.
    pub fn provider_for(&self, slot: &ProviderConfigAddr) -> Option<&Expr> {
        let module = &self.tree.root().module;
        self.providers.get(&module.local_name_of(slot)).or_else(|| {
            let is_synonym = |local: &LocalProvider| {
                local.alias == slot.alias && module.provider_named(&local.name) == slot.provider
            };
            self.providers.iter().find(|(local, _)| is_synonym(local)).map(|(_, expr)| expr)
        })
    }
}

/// A `stack` block.
#[derive(Debug)]
pub struct StackCall {
    pub name: Arc<str>,
    pub stack: Arc<Stack>,
    pub for_each: Option<Expr>,
    pub inputs: Option<Expr>,
    pub depends_on: Vec<Dependency>,
    pub span: Span,
}

/// One entry of `depends_on`: a block of the same stack.
#[derive(Clone, Debug)]
pub struct Dependency {
    pub kind: BlockKind,
    pub name: Arc<str>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum BlockKind {
    Component,
    Stack,
}

impl BlockKind {
    /// The block's type, which also starts a reference to it.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Component => "component",
            Self::Stack => "stack",
        }
    }
}

/// A `removed` block.
#[derive(Debug)]
pub struct Removed {
    /// The embedded stacks that `from` passes through.
    pub stacks: Vec<KeyedName>,
    /// The last step of `from`.
    pub from: KeyedName,
    pub from_span: Span,
    pub source_span: Span,
    pub target: RemovedTarget,
    pub for_each: Option<Expr>,
    /// If false, the objects are forgotten instead of destroyed.
    pub destroy: bool,
    pub span: Span,
}

#[derive(Debug)]
pub enum RemovedTarget {
    Component(ComponentModule),
    Stack { stack: Arc<Stack>, inputs: Option<Expr> },
}

impl RemovedTarget {
    pub fn kind(&self) -> BlockKind {
        match self {
            Self::Component(_) => BlockKind::Component,
            Self::Stack { .. } => BlockKind::Stack,
        }
    }

    /// Where the block's `source` leads.
    pub fn location(&self) -> &Location {
        match self {
            Self::Component(module) => module.location(),
            Self::Stack { stack, .. } => &stack.location,
        }
    }
}

impl Stack {
    /// The block of a component instance, in this stack or below it, whatever the keys on the way.
    pub fn component_at(&self, addr: &stackwire_addrs::ComponentAddr) -> Option<&Arc<Component>> {
        addr.stack
            .steps()
            .iter()
            .try_fold(self, |stack, step| Some(&*stack.calls.get(&step.name)?.stack))?
            .components
            .get(&addr.name)
    }
}
