//! Plans and invokes the actions that a resource's changes trigger.

use futures::StreamExt;
use stackwire_addrs::{ActionInstance, InstanceKey, ObjectAddr};
use stackwire_config::module::{self as config, ActionEvent, OnFailure, TriggeredAction};
use stackwire_hcl::convert::convert;
use stackwire_hcl::diagnostic::{Diagnostic, Severity};
use stackwire_hcl::source::Span;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;
use stackwire_hooks::{Action, ActionRef, ActionTrigger, DeferredReason, Event, TriggerEvent};
use stackwire_providers::object::{null_write_only, write_only_paths};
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
    pub object: ObjectAddr,
    /// What its actions see as `caller`.
    pub value: Value,
    pub action: Action,
    pub deferred: bool,
}

/// When an action runs, within the change that triggers it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Moment {
    BeforeWrite,
    AfterWrite,
    BeforeDelete,
    AfterDelete,
}

impl From<TriggerEvent> for Moment {
    fn from(event: TriggerEvent) -> Self {
        match event {
            TriggerEvent::BeforeCreate | TriggerEvent::BeforeUpdate => Moment::BeforeWrite,
            TriggerEvent::AfterCreate | TriggerEvent::AfterUpdate => Moment::AfterWrite,
            TriggerEvent::BeforeDestroy => Moment::BeforeDelete,
            TriggerEvent::AfterDestroy => Moment::AfterDelete,
        }
    }
}

/// The invocations at one moment of a change, in the order in which they run.
pub(crate) async fn plan(
    block: &ResourceBlock,
    cause: &TriggeringChange,
    moment: Moment,
) -> Outcome<Vec<PlannedAction>> {
    let (written, event) = match (cause.action, moment) {
        (_, Moment::BeforeDelete) => (ActionEvent::BeforeDestroy, TriggerEvent::BeforeDestroy),
        (_, Moment::AfterDelete) => (ActionEvent::AfterDestroy, TriggerEvent::AfterDestroy),
        (Action::Update, Moment::BeforeWrite) => (ActionEvent::BeforeUpdate, TriggerEvent::BeforeUpdate),
        (Action::Update, Moment::AfterWrite) => (ActionEvent::AfterUpdate, TriggerEvent::AfterUpdate),
        (action, _) if action != Action::Create && !action.is_replace() => return Ok(Vec::new()),
        (_, Moment::BeforeWrite) => (ActionEvent::BeforeCreate, TriggerEvent::BeforeCreate),
        (_, Moment::AfterWrite) => (ActionEvent::AfterCreate, TriggerEvent::AfterCreate),
    };
    let mut planned = Vec::new();
    for (block_index, trigger) in block.config.lifecycle.action_triggers.iter().enumerate() {
        if trigger.events.contains(&written) && is_enabled(cause, trigger).await? {
            for (list_index, entry) in trigger.actions.iter().enumerate() {
                let ObjectAddr { instance: resource, deposed } = cause.object.clone();
                let trigger = ActionTrigger { resource, deposed, event, block_index, list_index };
                planned.push(plan_one(cause, entry, trigger).await?);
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
        Ok(value) if !value.is_known() => "must be known when planning, since it decides what is planned.",
        Ok(value) if !value.is_null() => return Ok(value.as_bool() == Some(true)),
        _ => "must be true or false.",
    };
    let mut detail = format!("For {}, it {problem}", cause.object);
    if cause.action == Action::Delete && !value.is_known() {
        detail += " The variables of a module instance that has gone are unknown.";
    }
    Err(cause.scope.run().fail(Diagnostic::error("Invalid action condition", detail).at(condition.span())))
}

pub(crate) fn find<'w>(walk: &'w Walk, module: usize, action: &stackwire_addrs::Action) -> Outcome<&'w ActionBlock> {
    Ok(&walk.compiled.actions[*walk.compiled.modules[module].actions.get(action).ok_or(Failed)?])
}

/// Absent in a module instance that has gone.
fn expansion_of<'w>(scope: &'w ModuleScope, block: &ActionBlock) -> Option<&'w Expansion> {
    scope.walk.published(block.node)?.expansions.get(scope.instance)
}

fn no_instance(walk: &Walk, addr: &ActionInstance, place: &Span) -> Failed {
    let detail = format!("The configuration declares no instance {addr}.");
    walk.run.fail(Diagnostic::error("Reference to a missing action instance", detail).at(place))
}

fn placed(block: &ActionBlock, diagnostics: Vec<ProviderDiagnostic>, place: &Span) -> impl Iterator<Item = Diagnostic> {
    let place =
        |it: ProviderDiagnostic| if it.path.is_some() { block.body.place(it) } else { Diagnostic::from(it).at(place) };
    diagnostics.into_iter().map(place)
}

async fn plan_one(cause: &TriggeringChange, entry: &TriggeredAction, trigger: ActionTrigger) -> Outcome<PlannedAction> {
    let (scope, walk) = (&cause.scope, &cause.scope.walk);
    let block = find(walk, scope.module, &entry.action)?;
    let expansion = expansion_of(scope, block);
    let key = instance_key(scope, entry.key.as_ref()).await?;
    let addr = ActionInstance { module: cause.object.instance.module.clone(), action: entry.action.clone(), key };
    let has_unknown_key = expansion.is_some_and(|it| !it.is_known()) || addr.key == InstanceKey::Wildcard;
    let is_of_delete = trigger.event.is_of_delete();
    // An action that is repeated like its resource loses its instance when that does.
    let each = expansion.and_then(|expansion| expansion.find(&addr.key)).filter(|_| !has_unknown_key);
    let each = match each {
        Some(each) => each,
        None if has_unknown_key || is_of_delete => Each::of(&addr.key),
        None => return Err(no_instance(walk, &addr, &entry.span)),
    };
    let scope = scope.with_each(each).with_caller(cause.value.clone());
    let mut config = Configured::evaluate(&scope, &block.body, Kind::Action).await?;
    let schema_block = &block.schema.block;
    let mut stored = null_write_only(schema_block, &config.value);
    if is_of_delete {
        if !config.value.is_wholly_known() || scope.evaluate(&block.body).await?.deep_marks().is_ephemeral() {
            let detail = format!(
                "{addr} runs when {} is deleted, so its configuration must be known when planning, and hold nothing \
                 ephemeral. Where the instance's key or module instance has gone, only `caller` and constants are known.",
                cause.object
            );
            return Err(walk.run.fail(Diagnostic::error("Invalid action for a destroy", detail).at(&entry.span)));
        }
        // The apply sends what is planned, since nothing may be left to evaluate it with.
        config.sensitive.extend(write_only_paths(schema_block, &config.value));
        stored = config.value.clone();
    }
    let mut deferred = Some(DeferredReason::InstanceCountUnknown);
    if !has_unknown_key {
        let _permit = walk.permit().await?;
        let call = walk.provider(&block.slot, &addr)?.connect(&walk.run).await?;
        let type_name = &addr.action.type_name;
        walk.run.check(placed(
            block,
            call.validate(Kind::Action, type_name, &config.value).await,
            &block.config.span,
        ))?;
        let reply = call.plan_action(type_name, &config.value).await;
        walk.run.check(placed(block, reply.diagnostics, &entry.span))?;
        deferred = reply.result.flatten().map(deferred_reason);
    }
    Ok(PlannedAction {
        component: walk.component.clone(),
        provider: block.slot.provider.clone(),
        ty: schema_block.implied_type().clone(),
        config: config.mark(schema_block, &stored),
        addr,
        trigger,
        deferred,
    })
}

impl PlannedAction {
    pub(crate) fn action_ref(&self) -> ActionRef<'_> {
        ActionRef { component: &self.component, instance: &self.addr, trigger: &self.trigger, provider: &self.provider }
    }

    fn written<'a>(&self, resource: &'a ResourceBlock) -> Option<&'a config::ActionTrigger> {
        resource.config.lifecycle.action_triggers.get(self.trigger.block_index)
    }

    pub(crate) fn on_failure(&self, resource: &ResourceBlock) -> OnFailure {
        self.written(resource).map(|trigger| trigger.on_failure).unwrap_or_default()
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

/// `scope` is that of the triggering resource's module instance, with its `caller`. Without one, the planned
/// configuration is sent.
pub(crate) async fn prepare<'a>(
    walk: &'a Walk,
    scope: Option<&ModuleScope>,
    resource: &'a ResourceBlock,
    planned: &'a PlannedAction,
) -> Outcome<Invocation<'a>> {
    let addr = &planned.addr;
    let block = find(walk, resource.module, &addr.action)?;
    let entry = planned.written(resource).and_then(|it| it.actions.get(planned.trigger.list_index));
    let place = entry.map_or(&block.config.span, |it| &it.span);
    let config = match scope {
        Some(scope) => {
            let each = expansion_of(scope, block).ok_or(Failed)?.find(&addr.key);
            let each = each.ok_or_else(|| no_instance(walk, addr, place))?;
            Configured::evaluate(&scope.with_each(each), &block.body, Kind::Action).await?
        }
        None => {
            let (value, sensitive, _) = walk.run.noted(planned.config.clone()).unmark_with_paths();
            Configured { value, sensitive }
        }
    };
    if !config.value.is_wholly_known() {
        let detail = format!("The configuration of {addr} depends on a value that is still not known.");
        return Err(walk.run.fail(Diagnostic::error("Configuration still unknown", detail).at(place)));
    }
    let _permit = walk.permit().await?;
    let call = walk.provider(&block.slot, addr)?.connect(&walk.run).await?;
    Ok(Invocation { walk, planned, block, place, config, call, _permit })
}

impl Invocation<'_> {
    /// With `only_warns`, a failure is reported as a warning.
    pub async fn send(&self, only_warns: bool) -> Outcome {
        let Invocation { walk, planned, block, place, .. } = *self;
        let mut events = self.call.invoke_action(&planned.addr.action.type_name, &self.config.value);
        while let Some(event) = events.next().await {
            match event {
                providers::ActionEvent::Progress(message) => {
                    walk.run.hook(Event::ActionProgress { action: planned.action_ref(), message: &message });
                }
                providers::ActionEvent::Completed(diagnostics) => {
                    let has_failed = diagnostics.iter().any(ProviderDiagnostic::is_error);
                    for found in placed(block, diagnostics, place) {
                        walk.run.report(if only_warns {
                            Diagnostic { severity: Severity::Warning, ..found }
                        } else {
                            found
                        });
                    }
                    if has_failed {
                        return Err(Failed);
                    }
                }
            }
        }
        Ok(())
    }

    pub fn has_lost_provider(&self) -> bool {
        self.call.process().provider.has_ended()
    }
}
