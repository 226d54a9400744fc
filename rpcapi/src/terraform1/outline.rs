//! What `FindStackConfigurationComponents` says of a configuration.

use stackwire_config::stack::{RemovedTarget, Stack};
use stackwire_hcl::syntax::Expr;
use stackwire_proto::terraform1::stacks::find_stack_configuration_components::{
    Component, EmbeddedStack, InputVariable, Instances, OutputValue, Removed, StackConfig, removed,
};

/// `prefix` is the stack's own address with the dot that follows it, or nothing for the root.
pub(super) fn describe(stack: &Stack, prefix: &str) -> StackConfig {
    let mut outline = StackConfig::default();
    for (name, component) in &stack.components {
        let described = Component {
            source_addr: component.module.location().to_string(),
            instances: instances(component.for_each.as_ref()),
            component_addr: format!("{prefix}component.{name}"),
        };
        outline.components.insert(name.to_string(), described);
    }
    for (name, call) in &stack.calls {
        let described = EmbeddedStack {
            source_addr: call.stack.location.to_string(),
            instances: instances(call.for_each.as_ref()),
            config: Some(describe(&call.stack, &format!("{prefix}stack.{name}."))),
        };
        outline.embedded_stacks.insert(name.to_string(), described);
    }
    for (name, variable) in &stack.variables {
        let optional = variable.default.is_some();
        let sensitive = variable.sensitive;
        let ephemeral = variable.ephemeral;
        outline.input_variables.insert(name.to_string(), InputVariable { optional, sensitive, ephemeral });
    }
    for (name, output) in &stack.outputs {
        let described = OutputValue { sensitive: output.sensitive, ephemeral: output.ephemeral };
        outline.output_values.insert(name.to_string(), described);
    }
    for block in stack.removed.iter().filter(|block| matches!(block.target, RemovedTarget::Component(_))) {
        let stacks: String = block.stacks.iter().map(|step| format!("stack.{}.", step.name)).collect();
        let addr = format!("{stacks}component.{}", block.from.name);
        let described = removed::Block {
            source_addr: block.target.location().to_string(),
            instances: instances(block.for_each.as_ref()),
            component_addr: format!("{prefix}{addr}"),
            destroy: block.destroy,
        };
        outline.removed.entry(addr).or_insert_with(|| summary(described.clone())).blocks.push(described);
    }
    outline
}

fn instances(for_each: Option<&Expr>) -> i32 {
    if for_each.is_some() { Instances::ForEach } else { Instances::Single }.into()
}

#[expect(deprecated, reason = "older clients read only these fields")]
fn summary(first: removed::Block) -> Removed {
    let removed::Block { source_addr, instances, component_addr, destroy } = first;
    Removed { source_addr, instances, component_addr, destroy, blocks: Vec::new() }
}
