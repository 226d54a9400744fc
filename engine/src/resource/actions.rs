//! Plans and invokes the actions that a resource's changes trigger.

use futures::StreamExt;
use stackwire_addrs::{ActionInstance, InstanceKey, ResourceInstance};
use stackwire_config::module::{self as config, ActionEvent, TriggeredAction};
use stackwire_hcl::convert::convert;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::source::Span;
use stackwire_hcl::types::Type;
use stackwire_hooks::{Action, ActionRef, ActionTrigger, DeferredReason, Event, TriggerEvent};
use stackwire_providers::object::null_write_only;
use stackwire_providers::schema::Kind;
use stackwire_providers::{self as providers, ProviderDiagnostic};

use super::Configured;
use crate::PlannedAction;
use crate::module::{ActionBlock, ModuleScope, ResourceBlock, Walk};
use crate::providers::{Call, deferred_reason};
use crate::run::{Failed, Outcome};
use crate::slots::Permit;
use crate::values::{Each, Expansion, Names, instance_key};

/// A change that may trigger actions.
pub(crate) struct TriggeringChange {
    pub scope: ModuleScope,
    pub instance: ResourceInstance,
    pub action: Action,
    pub deferred: bool,
}

/// The invocations before a change, or after it, in the order in which they run.
pub(crate) async fn plan(block: &ResourceBlock, cause: &TriggeringChange, before: bool) -> Outcome<Vec<PlannedAction>> {
    let (written, event) = match (cause.action, before) {
        (Action::Update, true) => (ActionEvent::BeforeUpdate, TriggerEvent::BeforeUpdate),
        (Action::Update, false) => (ActionEvent::AfterUpdate, TriggerEvent::AfterUpdate),
        (action, _) if action != Action::Create && !action.is_replace() => return Ok(Vec::new()),
        (_, true) => (ActionEvent::BeforeCreate, TriggerEvent::BeforeCreate),
        (_, false) => (ActionEvent::AfterCreate, TriggerEvent::AfterCreate),
    };
    let mut planned = Vec::new();
    for (block_index, trigger) in block.config.lifecycle.action_triggers.iter().enumerate() {
        if trigger.events.contains(&written) && is_enabled(cause, trigger).await? {
            for (list_index, entry) in trigger.actions.iter().enumerate() {
                let trigger = ActionTrigger { resource: cause.instance.clone(), event, block_index, list_index };
                planned.push(plan_one(&cause.scope, entry, trigger).await?);
            }
        }
    }
    Ok(planned)
}

async fn is_enabled(cause: &TriggeringChange, trigger: &config::ActionTrigger) -> Outcome<bool> {
    let Some(condition) = &trigger.condition else { return Ok(true) };
    let value = cause.scope.evaluate(condition).await?.unmark_deep().0;
    let problem = match convert(&value, &Type::Bool) {
        Ok(value) if !value.is_known() && cause.deferred => return Ok(true),
        Ok(value) if !value.is_known() => "It must be known when planning, since it decides what is planned.",
        Ok(value) if !value.is_null() => return Ok(value.as_bool() == Some(true)),
        _ => "It must be true or false.",
    };
    Err(cause.scope.run().fail(Diagnostic::error("Invalid action condition", problem).at(condition.span())))
}

fn find<'w>(scope: &'w ModuleScope, action: &stackwire_addrs::Action) -> Outcome<(&'w ActionBlock, &'w Expansion)> {
    let compiled = &scope.walk.compiled;
    let block = &compiled.actions[*compiled.modules[scope.module].actions.get(action).ok_or(Failed)?];
    Ok((block, scope.walk.published(block.node).and_then(|it| it.expansions.get(scope.instance)).ok_or(Failed)?))
}

fn no_instance(walk: &Walk, addr: &ActionInstance, place: &Span) -> Failed {
    let detail = format!("The configuration declares no instance {addr}.");
    walk.run.fail(Diagnostic::error("Reference to a missing action instance", detail).at(place))
}

fn check(walk: &Walk, block: &ActionBlock, diagnostics: Vec<ProviderDiagnostic>, place: &Span) -> Outcome {
    let placed =
        |it: ProviderDiagnostic| if it.path.is_some() { block.body.place(it) } else { Diagnostic::from(it).at(place) };
    walk.run.check(diagnostics.into_iter().map(placed))
}

async fn plan_one(scope: &ModuleScope, entry: &TriggeredAction, trigger: ActionTrigger) -> Outcome<PlannedAction> {
    let walk = &scope.walk;
    let (block, expansion) = find(scope, &entry.action)?;
    let key = instance_key(scope, entry.key.as_ref()).await?;
    let addr = ActionInstance { module: scope.module_addr().clone(), action: entry.action.clone(), key };
    let has_unknown_key = !expansion.is_known() || addr.key == InstanceKey::Wildcard;
    let each = if has_unknown_key { Some(Each::of(&addr.key)) } else { expansion.find(&addr.key) };
    let each = each.ok_or_else(|| no_instance(walk, &addr, &entry.span))?;
    let config = Configured::evaluate(&scope.with_each(each), &block.body, Kind::Action).await?;
    let mut deferred = Some(DeferredReason::InstanceCountUnknown);
    if !has_unknown_key {
        let _permit = walk.permit().await?;
        let call = walk.provider(&block.slot, &addr)?.connect(&walk.run).await?;
        let type_name = &addr.action.type_name;
        check(walk, block, call.validate(Kind::Action, type_name, &config.value).await, &block.config.span)?;
        let reply = call.plan_action(type_name, &config.value).await;
        check(walk, block, reply.diagnostics, &entry.span)?;
        deferred = reply.result.flatten().map(deferred_reason);
    }
    let schema_block = &block.schema.block;
    Ok(PlannedAction {
        component: walk.component.clone(),
        provider: block.slot.provider.clone(),
        ty: schema_block.implied_type().clone(),
        config: config.mark(schema_block, &null_write_only(schema_block, &config.value)),
        addr,
        trigger,
        deferred,
    })
}

impl PlannedAction {
    pub(crate) fn action_ref(&self) -> ActionRef<'_> {
        ActionRef { component: &self.component, instance: &self.addr, trigger: &self.trigger, provider: &self.provider }
    }
}

/// An invocation that is ready to be sent.
pub(crate) struct Invocation<'a> {
    walk: &'a Walk,
    planned: &'a PlannedAction,
    block: &'a ActionBlock,
    place: &'a Span,
    config: Configured,
    call: Call,
    _permit: Permit,
}

/// `scope` is that of the triggering resource's module instance.
pub(crate) async fn prepare<'a>(
    scope: &'a ModuleScope,
    resource: &'a ResourceBlock,
    planned: &'a PlannedAction,
) -> Outcome<Invocation<'a>> {
    let walk = &scope.walk;
    let addr = &planned.addr;
    let (block, expansion) = find(scope, &addr.action)?;
    let trigger = resource.config.lifecycle.action_triggers.get(planned.trigger.block_index);
    let place =
        trigger.and_then(|it| it.actions.get(planned.trigger.list_index)).map_or(&block.config.span, |it| &it.span);
    let each = expansion.find(&addr.key).ok_or_else(|| no_instance(walk, addr, place))?;
    let config = Configured::evaluate(&scope.with_each(each), &block.body, Kind::Action).await?;
    if !config.value.is_wholly_known() {
        let detail = format!("The configuration of {addr} depends on a value that is still not known.");
        return Err(walk.run.fail(Diagnostic::error("Configuration still unknown", detail).at(place)));
    }
    let _permit = walk.permit().await?;
    let call = walk.provider(&block.slot, addr)?.connect(&walk.run).await?;
    Ok(Invocation { walk, planned, block, place, config, call, _permit })
}

impl Invocation<'_> {
    pub async fn send(&self) -> Outcome {
        let Invocation { walk, planned, block, place, .. } = *self;
        let mut events = self.call.invoke_action(&planned.addr.action.type_name, &self.config.value);
        while let Some(event) = events.next().await {
            match event {
                providers::ActionEvent::Progress(message) => {
                    walk.run.hook(Event::ActionProgress { action: planned.action_ref(), message: &message });
                }
                providers::ActionEvent::Completed(diagnostics) => check(walk, block, diagnostics, place)?,
            }
        }
        Ok(())
    }

    pub fn has_lost_provider(&self) -> bool {
        self.call.process().provider.has_ended()
    }
}
