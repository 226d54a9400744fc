//! Resource, action and provisioner blocks, read against their providers' schemas.

use std::sync::Arc;

use stackwire_addrs::{ConfigResource, ProviderAddr, ProviderConfigAddr};
use stackwire_config::module::{self as config, ActionEvent, IgnoreChanges, ModuleNode, ProvisionerKind, Provisioning};
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_hcl::eval::EmptyScope;
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::{Body, BodySchema};
use stackwire_hcl::value::{Path, Value};
use stackwire_providers::CompiledBody;
use stackwire_providers::object::check_ignored_path;
use stackwire_providers::schema::{Block, Kind, ProviderSchema, Schema};

use super::scope::CALLER;
use crate::graph::NodeIndex;
use crate::operations::Policy;
use crate::run::Run;

pub(crate) struct ResourceBlock {
    pub module: usize,
    pub node: NodeIndex,
    pub addr: ConfigResource,
    pub config: Arc<config::Resource>,
    pub slot: ProviderConfigAddr,
    pub schema: Arc<Schema>,
    pub body: Arc<CompiledBody>,
    /// The module's `provider_meta` block.
    pub meta: Option<Value>,
    pub ignored: Ignored,
    pub provisioners: Vec<CompiledProvisioner>,
    pub policy: Policy,
    /// Every managed and data block that it depends on, directly or not.
    pub dependencies: crate::Dependencies,
    /// Its own setting, or that of anything that depends on it.
    pub create_before_destroy: bool,
    /// For a data source: the blocks whose pending changes postpone its read until the apply.
    pub waits_for: Vec<usize>,
    /// Whether something's `replace_triggered_by` names it.
    pub triggers_replacement: bool,
    /// Whether its after-actions depend on the block itself, so that they can only be planned after it.
    pub has_late_actions: bool,
}

impl ResourceBlock {
    pub fn has_triggers(&self, events: &[ActionEvent]) -> bool {
        self.config.lifecycle.action_triggers.iter().flat_map(|it| &it.events).any(|event| events.contains(event))
    }
}

/// What `ignore_changes` says.
pub(crate) enum Ignored {
    Paths(Vec<Path>),
    All,
}

pub(crate) struct ActionBlock {
    pub module: usize,
    pub node: NodeIndex,
    pub config: Arc<config::Action>,
    pub slot: ProviderConfigAddr,
    pub schema: Arc<Schema>,
    pub body: Arc<CompiledBody>,
}

impl ActionBlock {
    pub fn reads_caller(&self) -> bool {
        self.body.traversals().iter().any(|traversal| &*traversal.root == CALLER)
    }
}

pub(crate) struct CompiledProvisioner {
    pub kind: ProvisionerKind,
    pub body: Arc<CompiledBody>,
    /// The resource's `connection`, then the provisioner's own, which overrides it.
    pub connections: Vec<Arc<CompiledBody>>,
    pub on_destroy: bool,
    pub continues_on_failure: bool,
    pub span: Span,
}

/// Reads the blocks of one module of the tree.
pub(super) struct Reader<'a> {
    pub run: &'a Run,
    pub module: usize,
    pub tree_node: &'a ModuleNode,
    pub diagnostics: &'a mut Diagnostics,
}

impl Reader<'_> {
    pub async fn resource(&mut self, config: &Arc<config::Resource>) -> Option<ResourceBlock> {
        let slot = self.tree_node.slot(&config.provider);
        let provider = self.provider_schema(&slot.provider, &config.span).await?;
        let schema = self.schema(&provider, config.addr.mode.into(), &config.addr.type_name, &config.type_span)?;
        if slot.provider.is_built_in() {
            self.refuse_store_block(&config.config)?;
        }
        let meta = self.tree_node.module.provider_metas.get(&slot.provider).zip(provider.meta.as_ref());
        Some(ResourceBlock {
            module: self.module,
            node: NodeIndex::end(),
            addr: ConfigResource { module: self.tree_node.path.clone(), resource: config.addr.clone() },
            config: config.clone(),
            body: self.body(&config.config, &schema.block),
            meta: meta.map(|(body, block)| {
                self.body(body, block).evaluate(&EmptyScope(&self.run.environment), self.diagnostics)
            }),
            ignored: match &config.lifecycle.ignore_changes {
                IgnoreChanges::All => Ignored::All,
                IgnoreChanges::Paths(entries) => Ignored::Paths(
                    entries.iter().map(|it| check_ignored_path(&schema.block, it, self.diagnostics)).collect(),
                ),
            },
            provisioners: self.provisioners(&config.provisioning),
            policy: Policy::for_type(&self.run.session.config.operations, &config.addr.type_name),
            dependencies: Default::default(),
            create_before_destroy: config.lifecycle.create_before_destroy == Some(true),
            waits_for: Vec::new(),
            triggers_replacement: false,
            has_late_actions: false,
            slot,
            schema,
        })
    }

    pub async fn action(&mut self, config: &Arc<config::Action>) -> Option<ActionBlock> {
        let slot = self.tree_node.slot(&config.provider);
        let provider = self.provider_schema(&slot.provider, &config.span).await?;
        let schema = self.schema(&provider, Kind::Action, &config.addr.type_name, &config.type_span)?;
        let body = self.body(&config.config, &schema.block);
        Some(ActionBlock { module: self.module, node: NodeIndex::end(), config: config.clone(), slot, schema, body })
    }

    pub fn provisioners(&mut self, provisioning: &Provisioning) -> Vec<CompiledProvisioner> {
        let provisioners = self.run.session.provisioners.clone();
        let compile = |provisioner: &config::Provisioner| {
            let connections = provisioning.connection.iter().chain(&provisioner.connection);
            Some(CompiledProvisioner {
                kind: provisioner.kind,
                body: self.body(&provisioner.config, &provisioners.schema(provisioner.kind.name())?),
                connections: connections.map(|it| self.body(&it.config, &provisioners.connection_schema())).collect(),
                on_destroy: provisioner.on_destroy,
                continues_on_failure: provisioner.continues_on_failure,
                span: provisioner.span.clone(),
            })
        };
        provisioning.provisioners.iter().filter_map(compile).collect()
    }

    fn refuse_store_block(&mut self, body: &Body) -> Option<()> {
        let (content, _) = body.partial_content(&BodySchema::new().block("store", &[]), &mut Diagnostics::new());
        let Some(block) = content.blocks.first() else { return Some(()) };
        let detail = "Stackwire does not support the `store` block that Terraform 1.16 gives `terraform_data`.";
        self.diagnostics.push(Diagnostic::error("Unsupported `store` block", detail).at(&block.type_span));
        None
    }

    async fn provider_schema(&mut self, provider: &ProviderAddr, user: &Span) -> Option<Arc<ProviderSchema>> {
        let required = self.tree_node.module.required_providers.values().find(|it| it.provider == *provider);
        let place = required.map_or(user, |required| &required.span);
        let schema = self.run.providers.schema(provider).await;
        self.diagnostics.report(schema.map_err(|error| error.or_at(place)))
    }

    fn schema(&mut self, provider: &ProviderSchema, kind: Kind, name: &str, span: &Span) -> Option<Arc<Schema>> {
        self.diagnostics.report(provider.get(kind, name).map_err(|error| error.at(span))).cloned()
    }

    fn body(&mut self, body: &Body, block: &Arc<Block>) -> Arc<CompiledBody> {
        Arc::new(CompiledBody::new(body, block, self.diagnostics))
    }
}
