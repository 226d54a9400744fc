//! The events that say which instances components and embedded stacks have.

use stackwire_addrs::{Address, InstanceKey, StackCallAddr};
use stackwire_hooks::Block;
use stackwire_proto::terraform1::stacks::stack_change_progress as wire;

use crate::encoding::describe::text;
use crate::encoding::parts;

pub(super) fn call_block(call: &StackCallAddr) -> String {
    call.stack.block_addr("stack", &call.name)
}

pub(super) fn unknown(block: Block<'_>, instances: &[Address]) -> wire::ExpansionUnknown {
    let (addr, block_addr) = match block {
        Block::Component(component) => (text(component), component.block_addr()),
        Block::Stack(call) => (text(call), call_block(call)),
    };
    let is_placeholder = |addr: &&Address| match addr {
        Address::Component(component) => component.key == InstanceKey::Wildcard,
        Address::Stack(stack) => stack.steps().last().is_some_and(|step| step.key == InstanceKey::Wildcard),
        _ => false,
    };
    wire::ExpansionUnknown {
        addr,
        block_addr,
        existing_addrs: instances.iter().filter(|it| !is_placeholder(it)).map(text).collect(),
        placeholder_addr: instances.iter().find(is_placeholder).map(text).unwrap_or_default(),
    }
}

pub(super) fn removed(addr: &Address) -> wire::RemovedInstance {
    let block_addr = match addr {
        Address::Component(instance) => instance.component.block_addr(),
        Address::Stack(stack) => {
            Vec::from_iter(stack.steps().iter().map(|step| format!("stack.{}", step.name))).join(".")
        }
        _ => String::new(),
    };
    wire::RemovedInstance { addr: parts::address(addr).map(|addr| *addr), block_addr }
}
