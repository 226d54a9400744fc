//! Addresses with their parts, for clients that take extended progress.

use stackwire_addrs::{ActionInstance, Address, ComponentInstanceAddr, InstanceKey, ObjectAddr, ResourceMode, Step};
use stackwire_proto::terraform1::address::{Kind, Part, part};
use stackwire_proto::terraform1::stacks::{
    ActionInvocationInstanceInStackAddr, ComponentInstanceInStackAddr, ResourceInstanceObjectInStackAddr,
};
use stackwire_proto::terraform1::{self as wire};

use super::describe::{self, text};

pub fn address(addr: &Address) -> Option<Box<wire::Address>> {
    let parts = match addr {
        Address::Stack(stack) => {
            wire::Address { kind: Kind::Stack.into(), stacks: steps(stack.steps()), ..Default::default() }
        }
        Address::Component(component) => of_component(component),
        Address::Object(component, object) => of_object(component, object),
        Address::Action(component, action) => of_action(component, action),
        Address::Other(parent, _) => wire::Address { kind: Kind::Other.into(), ..*address(parent)? },
    };
    with_text(text(addr), parts)
}

pub fn component(addr: &ComponentInstanceAddr) -> Option<ComponentInstanceInStackAddr> {
    let mut described = describe::component(addr)?;
    described.parts = with_text(described.component_instance_addr.clone(), of_component(addr));
    Some(described)
}

pub fn object(component: &ComponentInstanceAddr, addr: &ObjectAddr) -> Option<ResourceInstanceObjectInStackAddr> {
    let mut described = describe::object(component, &addr.instance, addr.deposed)?;
    let text = [&*described.component_instance_addr, &described.resource_instance_addr].join(".");
    described.parts = with_text(text, of_object(component, addr));
    Some(described)
}

pub fn invocation(
    component: &ComponentInstanceAddr,
    addr: &ActionInstance,
) -> Option<ActionInvocationInstanceInStackAddr> {
    let mut described = describe::invocation(component, addr)?;
    let text = [&*described.component_instance_addr, &described.action_invocation_instance_addr].join(".");
    described.parts = with_text(text, of_action(component, addr));
    Some(described)
}

fn with_text(text: String, parts: wire::Address) -> Option<Box<wire::Address>> {
    Some(Box::new(wire::Address { text, ..parts }))
}

fn of_component(addr: &ComponentInstanceAddr) -> wire::Address {
    wire::Address {
        kind: Kind::Component.into(),
        stacks: steps(addr.component.stack.steps()),
        component: Some(named(&addr.component.name, &addr.key)),
        ..Default::default()
    }
}

fn of_object(component: &ComponentInstanceAddr, ObjectAddr { instance, deposed }: &ObjectAddr) -> wire::Address {
    let kind = match instance.resource.mode {
        ResourceMode::Managed => Kind::Resource,
        ResourceMode::Data => Kind::Data,
        ResourceMode::Ephemeral => Kind::Ephemeral,
    };
    wire::Address {
        kind: kind.into(),
        modules: steps(instance.module.steps()),
        r#type: instance.resource.type_name.as_ref().to_owned(),
        resource: Some(named(&instance.resource.name, &instance.key)),
        deposed_key: deposed.map(|key| key.to_string()).unwrap_or_default(),
        ..of_component(component)
    }
}

fn of_action(component: &ComponentInstanceAddr, instance: &ActionInstance) -> wire::Address {
    wire::Address {
        kind: Kind::Action.into(),
        modules: steps(instance.module.steps()),
        r#type: instance.action.type_name.as_ref().to_owned(),
        resource: Some(named(&instance.action.name, &instance.key)),
        ..of_component(component)
    }
}

fn steps(steps: &[Step]) -> Vec<Part> {
    steps.iter().map(|step| named(&step.name, &step.key)).collect()
}

fn named(name: &str, key: &InstanceKey) -> Part {
    let key = match key {
        InstanceKey::None => None,
        InstanceKey::Int(index) => Some(part::Key::IntKey(*index)),
        InstanceKey::Str(key) => Some(part::Key::StringKey(key.as_ref().to_owned())),
        InstanceKey::Wildcard => Some(part::Key::AnyKey(true)),
    };
    Part { name: name.to_owned(), key }
}
