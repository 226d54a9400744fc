//! The addresses and enumerations that descriptions and progress events share.

use stackwire_addrs::{self as addrs, ActionInstance, ComponentInstanceAddr, DeposedKey, ResourceInstance};
use stackwire_engine::ObjectMeta;
use stackwire_hooks::{Action, DeferredReason, Import, Step, TriggerEvent};
use stackwire_proto::terraform1::stacks::planned_change::ActionTriggerEvent;
use stackwire_proto::terraform1::stacks::{
    ActionInvocationInstanceInStackAddr, ChangeType, ComponentInstanceInStackAddr, Deferred,
    ResourceInstanceInStackAddr, ResourceInstanceObjectInStackAddr, ResourceMode, applied_change, deferred, step,
};

/// Like `to_string`, but with room for a usual address from the start.
pub fn text(addr: &impl std::fmt::Display) -> String {
    use std::fmt::Write;

    let mut text = String::with_capacity(48);
    // Writing to a string cannot fail.
    let _ = write!(text, "{addr}");
    text
}

pub fn component(addr: &ComponentInstanceAddr) -> Option<ComponentInstanceInStackAddr> {
    let component_addr = addr.component.block_addr();
    Some(ComponentInstanceInStackAddr { component_addr, component_instance_addr: text(addr), parts: None })
}

pub fn instance(component: &ComponentInstanceAddr, instance: &ResourceInstance) -> Option<ResourceInstanceInStackAddr> {
    Some(ResourceInstanceInStackAddr {
        component_instance_addr: text(component),
        resource_instance_addr: text(instance),
    })
}

pub fn object(
    component: &ComponentInstanceAddr,
    instance: &ResourceInstance,
    deposed: Option<DeposedKey>,
) -> Option<ResourceInstanceObjectInStackAddr> {
    Some(ResourceInstanceObjectInStackAddr {
        component_instance_addr: text(component),
        resource_instance_addr: text(instance),
        deposed_key: deposed.map(|key| key.to_string()).unwrap_or_default(),
        parts: None,
    })
}

/// The description of an object in state, but for its value.
pub fn stored_object(
    component: &ComponentInstanceAddr,
    addr: &addrs::ObjectAddr,
    meta: &ObjectMeta,
) -> applied_change::ResourceInstance {
    let resource = &addr.instance.resource;
    applied_change::ResourceInstance {
        addr: object(component, &addr.instance, addr.deposed),
        new_value: None,
        resource_mode: mode(resource.mode),
        resource_type: resource.type_name.as_ref().to_owned(),
        provider_addr: meta.provider.provider.as_str().to_owned(),
        interim: false,
    }
}

pub fn invocation(
    component: &ComponentInstanceAddr,
    action: &ActionInstance,
) -> Option<ActionInvocationInstanceInStackAddr> {
    Some(ActionInvocationInstanceInStackAddr {
        component_instance_addr: text(component),
        action_invocation_instance_addr: text(action),
        parts: None,
    })
}

pub fn mode(mode: addrs::ResourceMode) -> i32 {
    match mode {
        addrs::ResourceMode::Managed => ResourceMode::Managed.into(),
        addrs::ResourceMode::Data => ResourceMode::Data.into(),
        addrs::ResourceMode::Ephemeral => ResourceMode::Unknown.into(),
    }
}

pub fn actions(action: Action) -> Vec<i32> {
    let steps: &[ChangeType] = match action {
        Action::NoOp => &[ChangeType::Noop],
        Action::Read => &[ChangeType::Read],
        Action::Create => &[ChangeType::Create],
        Action::Update => &[ChangeType::Update],
        Action::Delete => &[ChangeType::Delete],
        Action::Forget => &[ChangeType::Forget],
        Action::DeleteThenCreate => &[ChangeType::Delete, ChangeType::Create],
        Action::CreateThenDelete => &[ChangeType::Create, ChangeType::Delete],
        Action::CreateThenForget => &[ChangeType::Create, ChangeType::Forget],
    };
    steps.iter().map(|step| i32::from(*step)).collect()
}

pub fn step(step: Step) -> i32 {
    i32::from(match step {
        Step::Create => step::Kind::Create,
        Step::Update => step::Kind::Update,
        Step::Delete => step::Kind::Delete,
        Step::Forget => step::Kind::Forget,
        Step::Move => step::Kind::Move,
        Step::Import => step::Kind::Import,
        Step::Read => step::Kind::Read,
        Step::Refresh => step::Kind::Refresh,
        Step::Depose => step::Kind::Depose,
        Step::Restore => step::Kind::Restore,
        Step::Provision => step::Kind::Provision,
    })
}

pub fn deferred(reason: DeferredReason) -> Option<Deferred> {
    let reason = match reason {
        DeferredReason::InstanceCountUnknown => deferred::Reason::InstanceCountUnknown,
        DeferredReason::ResourceConfigUnknown => deferred::Reason::ResourceConfigUnknown,
        DeferredReason::ProviderConfigUnknown => deferred::Reason::ProviderConfigUnknown,
        DeferredReason::AbsentPrerequisite => deferred::Reason::AbsentPrereq,
        DeferredReason::DeferredPrerequisite => deferred::Reason::DeferredPrereq,
    };
    Some(Deferred { reason: reason.into() })
}

/// Empty unless the import is by a known id.
pub fn import_id(import: &Import) -> String {
    match import {
        Import::Id(id) => id.to_string(),
        Import::Identity | Import::Unknown => String::new(),
    }
}

/// The wire has this enumeration twice, with the same numbers.
pub fn trigger_event(event: TriggerEvent) -> i32 {
    match event {
        TriggerEvent::BeforeCreate => ActionTriggerEvent::BeforeCreate.into(),
        TriggerEvent::AfterCreate => ActionTriggerEvent::AfterCreate.into(),
        TriggerEvent::BeforeUpdate => ActionTriggerEvent::BeforeUpdate.into(),
        TriggerEvent::AfterUpdate => ActionTriggerEvent::AfterUpdate.into(),
        TriggerEvent::BeforeDestroy => ActionTriggerEvent::BeforeDestroy.into(),
        TriggerEvent::AfterDestroy => ActionTriggerEvent::AfterDestroy.into(),
    }
}
