//! Checks a module tree once, for any inputs: every block is evaluated with unknown values and shown to its provider.

use std::sync::Arc;

use stackwire_addrs::{InstanceKey, ProviderAddr, ResourceMode, StackInstance};
use stackwire_config::Repetition;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::source::Span;
use stackwire_hcl::value::{Marks, Value};
use stackwire_providers::CompiledBody;
use stackwire_providers::object::mark_sensitive;
use stackwire_providers::schema::Kind;

use super::{Compiled, ModuleScope, Node, Phase, Providers, ResourceBlock, Walk};
use crate::graph::{self, Flags, NodeIndex};
use crate::operations::limit_key;
use crate::resource::{Configured, provision};
use crate::run::{Outcome, Run};
use crate::values::{Each, Names, Rules, check_conditions, unknown_for};

pub(crate) async fn validate(run: &Arc<Run>, compiled: &Arc<Compiled>) {
    let variables = &compiled.tree.root().module.variables;
    let inputs = variables.iter().map(|(name, variable)| (name.clone(), unknown_for(variable))).collect();
    let placeholder = StackInstance::root().component("").instance(InstanceKey::None);
    let walk = Walk::new(run, compiled, &placeholder, Phase::Validate, inputs, Providers::new(), None);
    graph::walk(&compiled.graph, |node, _| visit(&walk, node)).await;
}

/// Passes on no failure. A node that fails has an unknown value, so its dependents are still checked.
async fn visit(walk: &Arc<Walk>, node: NodeIndex) -> Flags {
    let compiled = &walk.compiled;
    match &compiled.graph[node] {
        Node::Resource(id) => {
            let block = &compiled.resources[*id];
            let mut value = match block.config.repetition {
                Repetition::Single => Value::unknown(block.schema.block.implied_type().clone()),
                _ => Value::DYNAMIC,
            };
            if block.addr.resource.mode == ResourceMode::Ephemeral {
                value = value.with_marks(Marks::EPHEMERAL);
            }
            walk.publish(node, vec![value; walk.module_instances(block.module).len()]);
            for scope in walk.scopes(block.module, Flags::empty()) {
                resource(scope, block).await;
            }
        }
        Node::Action(id) => {
            let block = &compiled.actions[*id];
            walk.visit(node, Flags::empty()).await;
            for scope in walk.scopes(block.module, Flags::empty()) {
                let provider = &block.slot.provider;
                let type_name = &block.config.addr.type_name;
                let _ = body(
                    &scope.with_each(Each::UNKNOWN).with_caller(Value::DYNAMIC),
                    &block.body,
                    provider,
                    Kind::Action,
                    type_name,
                    &block.config.span,
                )
                .await;
            }
        }
        _ => drop(walk.visit(node, Flags::empty()).await),
    }
    Flags::empty()
}

async fn resource(scope: ModuleScope, block: &ResourceBlock) {
    let config = &block.config;
    let schema_block = &block.schema.block;
    let _ = scope.walk.expand(&scope, &config.repetition).await;
    let scope = scope.with_each(Each::UNKNOWN);
    let _ =
        body(&scope, &block.body, &block.slot.provider, config.addr.mode.into(), &config.addr.type_name, &config.span)
            .await;
    let object = mark_sensitive(schema_block, &Value::unknown(schema_block.implied_type().clone()));
    let scope = scope.with_self(block.node, object.clone());
    for conditions in [&config.preconditions, &config.postconditions] {
        let _ = check_conditions(
            &scope,
            Rules { conditions, summary: "", severity: None, about: &String::new, place: None },
        )
        .await;
    }
    for provisioner in &block.provisioners {
        let _ = provision::validate(&scope, provisioner).await;
    }
    if config.addr.mode == ResourceMode::Managed {
        for limit in block.policy.rules.iter().flat_map(|rule| &rule.limits) {
            let _ = limit_key(scope.run(), limit, &object);
        }
    }
}

async fn body(
    scope: &ModuleScope,
    body: &Arc<CompiledBody>,
    provider: &ProviderAddr,
    kind: Kind,
    type_name: &str,
    block: &Span,
) -> Outcome {
    let run = scope.run();
    let config = Configured::evaluate(scope, body, kind).await?;
    let _permit = scope.walk.permit().await?;
    let process = run.providers.unconfigured(provider).await.map_err(|error| run.fail(error.or_at(block)))?;
    let found = process.provider.validate(kind, type_name, &config.value).await;
    run.check(
        found.into_iter().map(|it| if it.path.is_some() { body.place(it) } else { Diagnostic::from(it).at(block) }),
    )
}
