//! Expands `component`, `stack` and `removed` blocks into instances, and runs each.
//!
//! Invariant: while a `for_each` is unknown, the instances that exist stay claimed, if only tentatively.

use std::collections::BTreeSet;
use std::sync::Arc;

use stackwire_addrs::{InstanceKey, StackCallAddr, StackInstance};
use stackwire_config::stack::{Component, Removed, RemovedTarget, Stack, StackCall};
use stackwire_hooks::{Block, Event};
use stackwire_lang::source::Span;
use stackwire_lang::syntax::Expr;
use stackwire_lang::types::Type;
use stackwire_lang::value::Value;
use tracing::Instrument;

use super::driver::{Site, spawned};
use super::frame::{Caller, Frame, Upstream};
use super::graph::Reason;
use super::scope::StackScope;
use crate::graph::{Flags, NodeIndex, for_all};
use crate::run::Outcome;
use crate::values::{Each, Expansion, Names, declared_marks, expand_for_each, instance_key};

/// The instances to run, and the expansion that gathers their values.
struct Instances {
    expansion: Expansion,
    each: Vec<Each>,
}

/// What a block says of the stack that it embeds or removes.
struct Embedding<'a> {
    node: NodeIndex,
    stack: &'a Arc<Stack>,
    inputs: Option<&'a Expr>,
    place: &'a Span,
    removal_forgets: Option<bool>,
}

impl Frame {
    async fn instances<'a, I: Iterator<Item = &'a InstanceKey>>(
        &self,
        scope: &StackScope,
        for_each: Option<&Expr>,
        block: Block<'_>,
        place: &Span,
        existing: impl FnOnce() -> I,
    ) -> Outcome<Instances> {
        let (run, driver) = (&self.tour.run, &self.tour.driver);
        let mut expansion = expand_for_each(scope, for_each).await?;
        if for_each.is_some() && !driver.settle_expansion(block, expansion.is_known()).await {
            expansion = Expansion::Unknown;
        }
        run.reserve_instances(expansion.len())
            .map_err(|error| run.fail(error.at(for_each.map_or(place, Expr::span))))?;
        let mut each = Vec::new();
        if !expansion.is_known() && !driver.is_static() {
            each.extend(existing().collect::<BTreeSet<_>>().into_iter().map(Each::of));
            // Where everything goes, keys that have no instances leave nothing for a later round.
            if !(self.is_leaving() && each.is_empty()) {
                run.hook(Event::ExpansionUnknown { block });
            }
        }
        if each.is_empty() {
            each.extend(expansion.iter());
        }
        Ok(Instances { expansion, each })
    }

    pub async fn component(
        &self,
        scope: &StackScope,
        block: &Arc<Component>,
        upstream: &mut Upstream,
    ) -> Outcome<Value> {
        let (tour, addr) = (&self.tour, self.addr.component(block.name.clone()));
        let inherited = upstream.clone();
        upstream.components = Arc::new(BTreeSet::from([addr.clone()]));
        let existing = || tour.existing_of(&addr).filter(|it| it.component == addr).map(|it| &it.key);
        let Instances { expansion, each } =
            self.instances(scope, block.for_each.as_ref(), Block::Component(&addr), &block.span, existing).await?;
        let instances: Vec<_> = each.iter().map(|each| addr.instance(each.key.clone())).collect();
        if !tour.driver.is_static() {
            tour.run.hook(Event::ComponentInstances {
                component: &addr,
                instances: if expansion.is_known() { &instances } else { &[] },
            });
        }
        let results = for_all(each.len(), |index| {
            let site = Site {
                addr: instances[index].clone(),
                scope: scope.with_each(each[index].clone()),
                upstream: inherited.clone(),
                tentative: self.caller.tentative || !expansion.is_known(),
            };
            let (driver, block) = (tour.driver.clone(), block.clone());
            let span = tracing::info_span!("component", addr = %site.addr);
            spawned(&tour.run, async move { driver.component(site, block).await }.instrument(span))
        })
        .await;
        let (values, flags): (Vec<_>, Vec<_>) =
            results.into_iter().map(|it| it.unwrap_or((Value::DYNAMIC, Flags::FAILED))).unzip();
        upstream.flags =
            flags.into_iter().fold(upstream.flags | Flags::DEFERRED.when(!expansion.is_known()), |all, own| all | own);
        Ok(match values.first() {
            Some(one) if !expansion.is_known() && tour.driver.is_static() => {
                Value::unknown(Type::map(one.ty().clone()))
            }
            _ => expansion.gather(values),
        })
    }

    pub async fn call(
        self: &Arc<Self>,
        scope: &StackScope,
        node: NodeIndex,
        block: &StackCall,
        upstream: &mut Upstream,
    ) -> Outcome<Value> {
        let call = StackCallAddr { stack: self.addr.clone(), name: block.name.clone() };
        let (any, depth) = (call.instance(InstanceKey::Wildcard), self.addr.steps().len());
        let existing = || {
            let stacks = self.tour.existing_under(&any).map(|it| it.component.stack.steps());
            stacks.filter(|steps| steps[..depth] == *self.addr.steps()).map(|steps| &steps[depth].key)
        };
        let Instances { expansion, each } =
            self.instances(scope, block.for_each.as_ref(), Block::Stack(&call), &block.span, existing).await?;
        let instances: Vec<_> = each.iter().map(|each| call.instance(each.key.clone())).collect();
        if expansion.is_known() && !self.tour.driver.is_static() {
            self.tour.run.hook(Event::StackInstances { call: &call, instances: &instances });
        }
        let embedding = Embedding {
            node,
            stack: &block.stack,
            inputs: block.inputs.as_ref(),
            place: &block.span,
            removal_forgets: None,
        };
        let results = for_all(each.len(), |index| {
            self.embed(&embedding, instances[index].clone(), each[index].clone(), !expansion.is_known())
        })
        .await;
        upstream.flags |= Flags::DEFERRED.when(!expansion.is_known());
        let results = results.into_iter().collect::<Outcome<Vec<_>>>()?;
        results.iter().for_each(|(_, inner)| upstream.add(inner));
        Ok(expansion.gather(results.into_iter().map(|(value, _)| value)))
    }

    async fn embed(
        self: &Arc<Self>,
        block: &Embedding<'_>,
        addr: StackInstance,
        each: Each,
        tentative: bool,
    ) -> Outcome<(Value, Upstream)> {
        let (tour, inputs_upstream) = (&self.tour, self.upstream(block.node, Reason::Inputs));
        let upstream = self.upstream(block.node, Reason::Block);
        let scope = self.scope(upstream.flags | inputs_upstream.flags).with_each(each);
        let variables = scope.inputs(block.inputs, block.place, &block.stack.variables, Some(block.place)).await?;
        if tour.driver.is_static() {
            let outputs = block.stack.outputs.iter().map(|(name, output)| {
                (
                    name.clone(),
                    Value::unknown(output.constraint.ty.clone())
                        .with_marks(declared_marks(output.sensitive, output.ephemeral)),
                )
            });
            return Ok((Value::object(outputs), upstream));
        }
        let caller = Caller {
            variables,
            upstream,
            inputs_upstream,
            tentative: tentative || self.caller.tentative,
            removal_forgets: block.removal_forgets.or(self.caller.removal_forgets),
            place: Some(block.place.clone()),
        };
        spawned(&tour.run, Frame::new(tour, addr, tour.catalog.stack(block.stack)?, caller).walk()).await
    }

    pub async fn removed(
        self: &Arc<Self>,
        scope: &StackScope,
        node: NodeIndex,
        block: &Removed,
        upstream: &Upstream,
    ) -> Outcome {
        let mut expansion = expand_for_each(scope, block.for_each.as_ref()).await?;
        if self.tour.driver.is_static() && block.for_each.is_some() {
            expansion = Expansion::Unknown;
        }
        let claimed = for_all(expansion.len(), |index| {
            self.remove(scope.with_each(expansion.each(index)), node, block, upstream)
        });
        claimed.await.into_iter().collect()
    }

    /// What one instance of a `removed` block names.
    async fn remove(
        self: &Arc<Self>,
        scope: StackScope,
        node: NodeIndex,
        block: &Removed,
        upstream: &Upstream,
    ) -> Outcome {
        let (tour, is_static) = (&self.tour, self.tour.driver.is_static());
        let mut stack = self.addr.clone();
        for step in &block.stacks {
            stack = stack.child(step.name.clone(), instance_key(&scope, step.key.as_ref()).await?);
        }
        let key = instance_key(&scope, block.from.key.as_ref()).await?;
        let is_vague = stack.has_wildcard() || key == InstanceKey::Wildcard;
        let tentative = is_vague || scope.each.key == InstanceKey::Wildcard || self.caller.tentative;
        match &block.target {
            RemovedTarget::Component(module) => {
                let component = stack.component(block.from.name.clone());
                let named = match is_vague && !is_static {
                    true => tour.existing_of(&component).filter(|it| key.covers(&it.key)).cloned().collect(),
                    false => vec![component.instance(key)],
                };
                for addr in named {
                    tour.driver
                        .removed(
                            Site { addr, scope: scope.clone(), upstream: upstream.clone(), tentative },
                            block,
                            module,
                        )
                        .await?;
                }
            }
            RemovedTarget::Stack { stack: config, inputs } => {
                let pattern = stack.child(block.from.name.clone(), key);
                let depth = pattern.steps().len();
                let mut named: BTreeSet<_> =
                    tour.existing_under(&pattern).map(|it| it.component.stack.truncated(depth)).collect();
                named.extend((is_static || !is_vague).then_some(pattern));
                let embedding = Embedding {
                    node,
                    stack: config,
                    inputs: inputs.as_ref(),
                    place: &block.span,
                    removal_forgets: Some(!block.destroy),
                };
                for addr in named {
                    self.embed(&embedding, addr, scope.each.clone(), tentative).await?;
                }
            }
        }
        scope.run().proceed()
    }
}
