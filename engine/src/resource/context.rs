//! The object being worked on: its provider and schema, and how to report on it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use stackwire_addrs::{Address, ObjectAddr, ProviderConfigAddr};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::{PathError, Value};
use stackwire_hooks::{Event, ObjectRef, ProviderCall, ResourceStatus, Step, Wait};
use stackwire_providers::schema::{Block, Schema};
use stackwire_providers::{ProviderDiagnostic, Reply};
use tokio::time::{Instant, timeout_at};

use crate::module::{ModuleScope, ResourceBlock, Walk};
use crate::operations::Policy;
use crate::providers::{Call, Configuration};
use crate::run::{Failed, Outcome};
use crate::values::{Rules, check_conditions};
use crate::{Identity, Object, ObjectMeta, trace};

/// People see such a wait, so they are told what it is for.
const NOTABLE_WAIT: Duration = Duration::from_millis(250);
const STILL_WORKING_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct ResourceContext<'a> {
    pub walk: &'a Walk,
    pub addr: ObjectAddr,
    /// Absent if the configuration no longer declares the resource.
    pub block: Option<&'a ResourceBlock>,
    pub slot: ProviderConfigAddr,
    pub provider: &'a Arc<Configuration>,
    pub schema: Arc<Schema>,
    pub policy: Policy,
    held: Mutex<Option<HeldStatuses>>,
}

/// Those of an object that may turn out to be unchanged, each with what its operation has waited for.
type HeldStatuses = Vec<(ResourceStatus, Option<Wait>)>;

/// Making one says that the current work is about its object.
impl<'a> ResourceContext<'a> {
    pub fn declared(walk: &'a Walk, block: &'a ResourceBlock, addr: ObjectAddr) -> Outcome<Self> {
        walk.run.work_on(|| Address::Object(walk.component.clone(), addr.clone()));
        let provider = walk.provider(&block.slot, &addr)?;
        let slot = block.slot.clone();
        let schema = block.schema.clone();
        let policy = block.policy.clone();
        Ok(ResourceContext { walk, addr, block: Some(block), slot, provider, schema, policy, held: Mutex::default() })
    }

    /// The configuration decides who manages an object while it declares the resource; after that, the state does.
    pub async fn stored(walk: &'a Walk, addr: ObjectAddr, slot: &ProviderConfigAddr) -> Outcome<Self> {
        if let Some(block) = walk.compiled.block(&addr.instance.config()) {
            return Self::declared(walk, block, addr);
        }
        walk.run.work_on(|| Address::Object(walk.component.clone(), addr.clone()));
        let provider = walk.provider(slot, &addr)?;
        let resource = &addr.instance.resource;
        let schema = walk.run.providers.schema(&slot.provider).await;
        let schema = schema.and_then(|schema| schema.get(resource.mode.into(), &resource.type_name).cloned());
        let schema = schema.map_err(|error| walk.run.fail(about(error, &walk.name_of(&addr))))?;
        let policy = Policy::for_type(&walk.run.session.config.operations, &resource.type_name);
        Ok(ResourceContext {
            walk,
            addr,
            block: None,
            slot: slot.clone(),
            provider,
            schema,
            policy,
            held: Mutex::default(),
        })
    }

    pub fn type_name(&self) -> &str {
        &self.addr.instance.resource.type_name
    }

    pub fn schema_block(&self) -> &Block {
        &self.schema.block
    }

    pub fn ty(&self) -> &Type {
        self.schema.block.implied_type()
    }

    pub fn provider_meta(&self) -> Option<&Value> {
        self.block?.meta.as_ref()
    }

    /// Fails if the module has a `provider_meta` block for a provider that has no schema for one.
    pub fn check_provider_meta(&self) -> Outcome {
        let Some(block) = self.block.filter(|block| block.meta.is_none()) else { return Ok(()) };
        let provider = &self.slot.provider;
        let module = &self.walk.compiled.tree.nodes[block.module].module;
        let Some(body) = module.provider_metas.get(provider) else { return Ok(()) };
        let detail = format!("This version of `{}` takes no `provider_meta` block.", provider.short());
        Err(self.walk.run.fail(Diagnostic::error("Unsupported provider_meta block", detail).at(body.span())))
    }

    pub fn name(&self) -> String {
        self.walk.name_of(&self.addr)
    }

    pub fn object_ref(&self) -> ObjectRef<'_> {
        let ObjectAddr { instance, deposed } = &self.addr;
        ObjectRef { component: &self.walk.component, instance, deposed: *deposed, provider: &self.slot.provider }
    }

    pub async fn connect(&self) -> Outcome<Call> {
        self.provider.connect(&self.walk.run).await
    }

    /// For any status but `Applying`.
    pub fn status(&self, status: ResourceStatus) {
        let mut waited_for = None;
        match status {
            ResourceStatus::Refreshing | ResourceStatus::Planning => waited_for = trace::waited_for(),
            _ => trace::end_operation(),
        }
        match &mut *self.held.lock() {
            Some(held) => held.push((status, waited_for)),
            None => self.send_status(status, waited_for.as_ref()),
        }
    }

    fn send_status(&self, status: ResourceStatus, waited_for: Option<&Wait>) {
        self.walk.run.hook(Event::ResourceStatus { object: self.object_ref(), status, step: None, waited_for });
    }

    /// Drops the statuses that are held, and holds those that follow until they are released.
    pub fn hold_statuses(&self) {
        *self.held.lock() = Some(Vec::with_capacity(4));
    }

    pub fn release_statuses(&self) {
        let held = self.held.lock().take();
        held.into_iter().flatten().for_each(|(status, waited_for)| self.send_status(status, waited_for.as_ref()));
    }

    pub fn begin_step(&self, step: Step) {
        self.walk.run.hook(self.applying(step, trace::waited_for().as_ref()));
    }

    /// The event that a step begins with.
    pub fn applying<'e>(&'e self, step: Step, waited_for: Option<&'e Wait>) -> Event<'e> {
        let status = ResourceStatus::Applying;
        Event::ResourceStatus { object: self.object_ref(), status, step: Some(step), waited_for }
    }

    /// Reports the status that ends a step: `success`, or `Errored`.
    pub fn end_status<T>(&self, success: ResourceStatus, outcome: Outcome<T>) -> Outcome<T> {
        self.status(if outcome.is_ok() { success } else { ResourceStatus::Errored });
        outcome
    }

    /// Awaits a provider call for as long as it takes, saying every so often that it is still under way.
    pub async fn watch<T>(&self, call: ProviderCall, answer: impl Future<Output = T>) -> T {
        let mut answer = pin!(answer);
        // Most calls of the built-in provider are done at once, and need no timer.
        if let std::task::Poll::Ready(answer) = futures::poll!(&mut answer) {
            return answer;
        }
        let began = Instant::now();
        if self.held.lock().is_some() {
            match timeout_at(began + NOTABLE_WAIT, &mut answer).await {
                Ok(answer) => return answer,
                Err(_) => self.release_statuses(),
            }
        }
        let mut said = began;
        loop {
            match timeout_at(said + STILL_WORKING_INTERVAL, &mut answer).await {
                Ok(answer) => return answer,
                Err(_) => said = Instant::now(),
            }
            self.walk.run.hook(Event::StillWorking { object: self.object_ref(), call, elapsed: began.elapsed() });
        }
    }

    /// Adds the source location. Only an error names the instance, so that equal warnings are reported once.
    pub fn place(&self, diagnostic: ProviderDiagnostic) -> Diagnostic {
        let diagnostic = match self.block {
            Some(block) if diagnostic.path.is_some() => block.body.place(diagnostic),
            Some(block) => Diagnostic::from(diagnostic).at(&block.config.span),
            None => diagnostic.into(),
        };
        if diagnostic.is_error() { about(diagnostic, &self.name()) } else { diagnostic }
    }

    pub fn check(&self, diagnostics: Vec<ProviderDiagnostic>) -> Outcome {
        self.walk.run.check(diagnostics.into_iter().map(|diagnostic| self.place(diagnostic)))
    }

    pub fn answer<T>(&self, reply: Reply<T>) -> Outcome<T> {
        self.check(reply.diagnostics).and(reply.result.ok_or(Failed))
    }

    pub fn fail(&self, summary: &str, detail: impl Into<String>) -> Failed {
        self.walk.run.fail(self.place(ProviderDiagnostic::error(summary, detail)))
    }

    /// Fails if the provider has broken a rule of the protocol.
    pub fn fail_on_protocol_violation(&self, summary: &str, problems: Vec<PathError>) -> Outcome {
        if problems.is_empty() {
            return Ok(());
        }
        let list: String = problems.iter().map(|problem| format!("\n  - {problem}")).collect();
        Err(self.fail(summary, format!("This is a fault of the provider `{}`:{list}", self.slot.provider.short())))
    }

    pub async fn preconditions(&self, scope: &ModuleScope) -> Outcome {
        let conditions = self.block.map_or(&[][..], |block| &block.config.preconditions);
        self.conditions(scope, conditions, "Resource precondition failed").await
    }

    pub async fn postconditions(&self, scope: &ModuleScope, value: &Value) -> Outcome {
        let Some(block) = self.block.filter(|block| !block.config.postconditions.is_empty()) else { return Ok(()) };
        let scope = scope.with_self(block.node, value.clone());
        self.conditions(&scope, &block.config.postconditions, "Resource postcondition failed").await
    }

    async fn conditions(
        &self,
        scope: &ModuleScope,
        conditions: &[stackwire_config::Condition],
        summary: &'static str,
    ) -> Outcome {
        let severity = self.walk.phase.condition_severity();
        check_conditions(scope, Rules { conditions, summary, severity, about: &|| self.name(), place: None })
            .await
            .map(drop)
    }

    /// What the configuration says of an object that is new.
    pub fn fresh_meta(&self) -> ObjectMeta {
        ObjectMeta {
            provider: self.slot.clone(),
            schema_version: self.schema.version,
            tainted: false,
            prevent_destroy: self.block.is_some_and(|block| block.config.lifecycle.prevent_destroy),
            create_before_destroy: self.block.is_some_and(|block| block.create_before_destroy),
            dependencies: self.block.map_or_else(Default::default, |block| block.dependencies.clone()),
            private: Bytes::new(),
        }
    }

    /// Makes an object of what a provider returned. `marked` is its value with marks.
    pub fn object(&self, marked: Value, from: stackwire_providers::Object, meta: ObjectMeta) -> Object {
        let version = self.schema.identity.as_ref().map(|identity| identity.version);
        let identity = from.identity.filter(Value::is_wholly_known).zip(version);
        Object {
            value: marked,
            ty: self.ty().clone(),
            identity: identity.map(|(value, version)| Identity { value, version }),
            meta: ObjectMeta {
                provider: self.slot.clone(),
                schema_version: self.schema.version,
                private: from.private,
                ..meta
            },
        }
    }
}

fn about(mut error: Diagnostic, name: &str) -> Diagnostic {
    let gap = if error.detail.is_empty() { "" } else { "\n\n" };
    error.detail = format!("{}{gap}This is about {name}.", error.detail.trim_end());
    error
}

impl Object {
    /// As its provider sees it.
    pub(crate) fn unmarked(&self) -> stackwire_providers::Object {
        stackwire_providers::Object {
            value: self.value.unmark_deep().0,
            private: self.meta.private.clone(),
            identity: self.identity.as_ref().map(|identity| identity.value.clone()),
        }
    }
}
