//! What a module declares, with its override files merged in.
//!
//! Invariant: a declaration's `span` is the header of its block.

use std::collections::BTreeMap;
use std::sync::Arc;

use stackwire_addrs::{self as addrs, ModulePath, ProviderAddr, ProviderConfigAddr, ResourceMode};
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::eval::TypeConstraint;
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::{AddressStep, Attribute, Body, Expr, Traversal};
use stackwire_sources::Location;

use super::MoveEndpoint;
use crate::load::CallTreeSize;
use crate::{Condition, Deprecation, KeyedName, Local, LocalProvider, ProviderRequirement, Repetition, Variable};

/// One folder of `*.tf` files. It is decoded once, however often it is called.
#[derive(Debug)]
pub struct Module {
    pub location: Location,
    /// Whether mistakes kept this module, or one below it, from being decoded in full. Do not evaluate it then.
    pub is_broken: bool,
    /// By local name.
    pub required_providers: BTreeMap<Arc<str>, ProviderRequirement>,
    /// The `provider_meta` blocks.
    pub provider_metas: BTreeMap<ProviderAddr, Body>,
    pub variables: BTreeMap<Arc<str>, Arc<Variable>>,
    pub locals: BTreeMap<Arc<str>, Arc<Local>>,
    pub outputs: BTreeMap<Arc<str>, Arc<Output>>,
    /// Managed, data and ephemeral ones, including the data sources inside `check` blocks.
    pub resources: BTreeMap<addrs::Resource, Arc<Resource>>,
    pub actions: BTreeMap<addrs::Action, Arc<Action>>,
    pub calls: BTreeMap<Arc<str>, Arc<ModuleCall>>,
    pub checks: BTreeMap<Arc<str>, Arc<Check>>,
    pub imports: Vec<Arc<Import>>,
    pub moved: Vec<Arc<Moved>>,
    pub removed: Vec<Arc<Removed>>,
    /// The `backend` or `cloud` block, which a stack ignores.
    pub(super) backend: Option<Span>,
    pub(crate) has_files: bool,
    /// The mistakes that only planning reports.
    pub(super) plan_findings: Diagnostics,
    pub(crate) tree_size: CallTreeSize,
}

impl Module {
    /// A module that declares nothing.
    pub(crate) fn empty(location: Location) -> Self {
        Self {
            location,
            is_broken: false,
            required_providers: BTreeMap::new(),
            provider_metas: BTreeMap::new(),
            variables: BTreeMap::new(),
            locals: BTreeMap::new(),
            outputs: BTreeMap::new(),
            resources: BTreeMap::new(),
            actions: BTreeMap::new(),
            calls: BTreeMap::new(),
            checks: BTreeMap::new(),
            imports: Vec::new(),
            moved: Vec::new(),
            removed: Vec::new(),
            backend: None,
            has_files: false,
            plan_findings: Diagnostics::new(),
            tree_size: CallTreeSize::default(),
        }
    }

    /// Stands in for a module that could not be loaded.
    pub(crate) fn broken(location: Location) -> Arc<Self> {
        Arc::new(Self { is_broken: true, ..Self::empty(location) })
    }

    /// The provisioners of resources and of `removed` blocks.
    pub fn provisioners(&self) -> impl Iterator<Item = &Provisioner> {
        let of_resources = self.resources.values().map(|resource| &resource.provisioning);
        of_resources.chain(self.removed.iter().map(|removed| &removed.provisioning)).flat_map(|it| &it.provisioners)
    }

    pub fn resource(&self, mode: ResourceMode, type_name: &Arc<str>, name: &Arc<str>) -> Option<&Arc<Resource>> {
        self.resources.get(&addrs::Resource::new(mode, type_name.clone(), name.clone()))
    }

    /// What a local name stands for, whether it is declared or not.
    pub fn provider_named(&self, local_name: &str) -> ProviderAddr {
        let declared = self.required_providers.get(local_name);
        declared.map_or_else(|| ProviderAddr::implied(local_name), |requirement| requirement.provider.clone())
    }

    /// What this module calls a provider configuration.
    pub fn local_name_of(&self, config: &ProviderConfigAddr) -> LocalProvider {
        let declared = self.required_providers.values().find(|requirement| requirement.provider == config.provider);
        let name = declared.map_or_else(|| config.provider.type_name().into(), |it| it.local_name.clone());
        LocalProvider { name, alias: config.alias.clone() }
    }
}

/// An `output` block.
#[derive(Debug)]
pub struct Output {
    pub name: Arc<str>,
    pub description: Option<String>,
    pub value: Expr,
    /// What to convert the value to.
    pub constraint: Option<TypeConstraint>,
    pub sensitive: bool,
    pub ephemeral: bool,
    pub deprecated: Option<Deprecation>,
    pub depends_on: Vec<Traversal>,
    pub preconditions: Vec<Condition>,
    pub span: Span,
}

/// The use of a provider configuration, written out or implied by a type's name.
#[derive(Clone, Debug)]
pub struct ProviderUse {
    pub local: LocalProvider,
    /// As this module sees it. [`ModuleNode::slot`](super::ModuleNode::slot) says which of the root's it is.
    pub config: ProviderConfigAddr,
    /// Where it is written out, if it is.
    pub span: Option<Span>,
}

/// A `resource`, `data` or `ephemeral` block.
#[derive(Debug)]
pub struct Resource {
    pub addr: addrs::Resource,
    /// All but the meta-arguments, with the content of the `_` block.
    pub config: Body,
    pub repetition: Repetition,
    pub provider: ProviderUse,
    /// Each parses as a [`Reference`](super::Reference).
    pub depends_on: Vec<Traversal>,
    pub preconditions: Vec<Condition>,
    pub postconditions: Vec<Condition>,
    /// Empty unless the resource is managed.
    pub lifecycle: Lifecycle,
    pub provisioning: Provisioning,
    /// The `check` block that this data source lies in.
    pub check: Option<Arc<str>>,
    pub type_span: Span,
    pub span: Span,
}

/// What only a managed resource's `lifecycle` block can say.
#[derive(Debug, Default)]
pub struct Lifecycle {
    pub create_before_destroy: Option<bool>,
    pub prevent_destroy: bool,
    /// `destroy = false`: its objects are forgotten wherever they would be deleted.
    pub forgets: bool,
    pub ignore_changes: IgnoreChanges,
    pub replace_triggered_by: Vec<ReplaceTrigger>,
    pub action_triggers: Vec<ActionTrigger>,
}

#[derive(Debug)]
pub enum IgnoreChanges {
    /// Each path starts with an attribute or block of the resource, as the traversal's root.
    Paths(Vec<Traversal>),
    All,
}

impl Default for IgnoreChanges {
    fn default() -> Self {
        Self::Paths(Vec::new())
    }
}

/// One entry of `replace_triggered_by`.
#[derive(Debug)]
pub struct ReplaceTrigger {
    pub resource: addrs::Resource,
    /// A literal, `count.index` or `each.key`.
    pub key: Option<Expr>,
    /// The path within the object; empty for all of it. An index is a literal, `count.index` or `each.key`.
    pub path: Vec<AddressStep>,
    pub span: Span,
}

/// An `action_trigger` block.
#[derive(Debug)]
pub struct ActionTrigger {
    pub events: Vec<ActionEvent>,
    pub condition: Option<Expr>,
    pub actions: Vec<TriggeredAction>,
    pub on_failure: OnFailure,
    pub span: Span,
}

/// What follows from the failure of an action.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnFailure {
    /// Later actions do not run, nor does what depends on the resource.
    #[default]
    Halt,
    /// The same, and an object that has just been created is tainted.
    Taint,
    /// Its errors are only warnings.
    Continue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ActionEvent {
    BeforeCreate,
    AfterCreate,
    BeforeUpdate,
    AfterUpdate,
    BeforeDestroy,
    AfterDestroy,
}

/// One entry of a trigger's `actions`.
#[derive(Debug)]
pub struct TriggeredAction {
    pub action: addrs::Action,
    pub key: Option<Expr>,
    pub span: Span,
}

/// The `provisioner` and `connection` blocks of a resource or of a `removed` block.
#[derive(Debug, Default)]
pub struct Provisioning {
    /// The settings that every provisioner's own `connection` starts from.
    pub connection: Option<Connection>,
    pub provisioners: Vec<Provisioner>,
}

#[derive(Debug)]
pub struct Connection {
    pub config: Body,
    pub span: Span,
}

#[derive(Debug)]
pub struct Provisioner {
    pub kind: ProvisionerKind,
    /// All but the meta-arguments, with the content of the `_` block.
    pub config: Body,
    pub connection: Option<Connection>,
    /// `when = destroy`.
    pub on_destroy: bool,
    /// `on_failure = continue`.
    pub continues_on_failure: bool,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProvisionerKind {
    File,
    LocalExec,
    RemoteExec,
}

impl ProvisionerKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::LocalExec => "local-exec",
            Self::RemoteExec => "remote-exec",
        }
    }
}

/// An `action` block.
#[derive(Debug)]
pub struct Action {
    pub addr: addrs::Action,
    /// The `config` block; empty if there is none.
    pub config: Body,
    pub repetition: Repetition,
    pub provider: ProviderUse,
    pub type_span: Span,
    pub span: Span,
}

/// A `module` block.
#[derive(Debug)]
pub struct ModuleCall {
    pub name: Arc<str>,
    pub module: Arc<Module>,
    /// By the name of the variable that each sets.
    pub arguments: BTreeMap<Arc<str>, Attribute>,
    pub repetition: Repetition,
    /// Each parses as a [`Reference`](super::Reference).
    pub depends_on: Vec<Traversal>,
    pub providers: Vec<PassedProvider>,
    /// Whether to keep quiet about deprecated things that the called module uses.
    pub ignore_nested_deprecations: bool,
    pub span: Span,
}

/// One entry of a module call's `providers`.
#[derive(Debug)]
pub struct PassedProvider {
    pub in_child: ProviderUse,
    pub in_parent: ProviderUse,
}

/// A `check` block.
#[derive(Debug)]
pub struct Check {
    pub name: Arc<str>,
    /// Its own data source, which is also among the module's resources.
    pub data: Option<Arc<Resource>>,
    pub asserts: Vec<Condition>,
    pub span: Span,
}

/// An `import` block.
#[derive(Debug)]
pub struct Import {
    /// The module calls that lead to the resource.
    pub modules: Vec<KeyedName>,
    pub resource: addrs::Resource,
    pub key: Option<Expr>,
    pub to_span: Span,
    pub object: ImportedObject,
    pub for_each: Option<Expr>,
    pub provider: Option<ProviderUse>,
    pub span: Span,
}

impl Import {
    /// `within` is the module that has the block.
    pub fn target(&self, within: &ModulePath) -> addrs::ConfigResource {
        let module = within.names().iter().chain(self.modules.iter().map(|step| &step.name)).cloned().collect();
        addrs::ConfigResource { module, resource: self.resource.clone() }
    }
}

/// How an import names its object.
#[derive(Debug)]
pub enum ImportedObject {
    Id(Expr),
    Identity(Expr),
}

/// A `moved` block. Its endpoints are relative to the module that declares it.
#[derive(Debug)]
pub struct Moved {
    pub from: MoveEndpoint,
    pub to: MoveEndpoint,
    pub span: Span,
}

/// A `removed` block.
#[derive(Debug)]
pub struct Removed {
    /// Relative to the module that declares it.
    pub module: ModulePath,
    /// Without one, everything in and below `module` is removed.
    pub resource: Option<addrs::Resource>,
    /// If false, the objects are forgotten instead of destroyed.
    pub destroy: bool,
    /// Only provisioners that run on destroy.
    pub provisioning: Provisioning,
    pub span: Span,
}
