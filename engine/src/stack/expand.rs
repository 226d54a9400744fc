//! Expands `component`, `stack` and `removed` blocks into instances, and runs each.
//!
//! Invariant: while a `for_each` is unknown, the instances that exist stay claimed, if only tentatively.

use std::collections::BTreeSet;
use std::sync::Arc;

use stackwire_addrs::{InstanceKey, StackCallAddr, StackInstance};
use stackwire_config::stack::{Component, Removed, RemovedTarget, Stack, StackCall};
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::Expr;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;
use stackwire_hooks::{Block, Event};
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
    /// Those that the block is known to declare come first. The others are claimed tentatively.
    each: Vec<Each>,
    /// Whether the existing instances take the place of unknown keys, because all of them go.
    stands_in: bool,
}

impl Instances {
    fn is_tentative(&self, position: usize) -> bool {
        !self.expansion.is_known() || position >= self.expansion.len()
    }

    /// How many of them the block has, as far as anyone is told.
    fn reported(&self) -> usize {
        match &self.expansion {
            _ if self.stands_in => self.each.len(),
            Expansion::Unknown => 0,
            known => known.len(),
        }
    }

    fn flags(&self) -> Flags {
        if self.stands_in { Flags::PARTIAL } else { Flags::DEFERRED.when(!self.expansion.is_known()) }
    }

    fn gather(&self, values: impl IntoIterator<Item = Value>) -> Value {
        if !self.stands_in {
            return self.expansion.gather(values);
        }
        Value::object(self.each.iter().zip(values).filter_map(|(each, value)| match &each.key {
            InstanceKey::Str(key) => Some((key.clone(), value)),
            _ => None,
        }))
    }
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
        flags: Flags,
        existing: impl FnOnce() -> I,
    ) -> Outcome<Instances> {
        let (run, driver) = (&self.tour.run, &self.tour.driver);
        let mut expansion = expand_for_each(scope, for_each).await?;
        if for_each.is_some() && !driver.settle_expansion(block, expansion.is_known()).await {
            expansion = Expansion::Unknown;
        }
        run.reserve_instances(expansion.len())
            .map_err(|error| run.fail(error.at(for_each.map_or(place, Expr::span))))?;
        let mut each = if expansion.is_known() { Vec::from_iter(expansion.iter()) } else { Vec::new() };
        // Ahead of a destroy, keys may come from stored outputs, which say nothing of objects that have gone.
        let may_lack_keys = for_each.is_some() && self.is_sure_to_leave() && flags.has(Flags::PARTIAL);
        if (!expansion.is_known() || may_lack_keys) && !driver.is_static() {
            let others: BTreeSet<_> = existing().filter(|key| expansion.position(key).is_none()).collect();
            if !others.is_empty() {
                each.extend(others.into_iter().map(scope.each_by_key(for_each).await));
            }
        }
        if expansion.is_known() {
            return Ok(Instances { expansion, each, stands_in: false });
        }
        // Where everything goes, unknown keys leave nothing for a later round.
        let is_settled = self.is_sure_to_leave() || (self.is_leaving() && each.is_empty());
        if !is_settled && driver.reports_instances() {
            run.hook(Event::ExpansionUnknown { block });
        }
        let stands_in = self.is_sure_to_leave() && !each.is_empty();
        if each.is_empty() {
            each.push(Each::UNKNOWN);
        }
        Ok(Instances { expansion, each, stands_in })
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
        let existing = || {
            let from_first = tour.existing.range(addr.instance(InstanceKey::None)..);
            from_first.take_while(|it| it.component == addr).map(|it| &it.key)
        };
        let (for_each, name) = (block.for_each.as_ref(), Block::Component(&addr));
        let all = self.instances(scope, for_each, name, &block.span, upstream.flags, existing).await?;
        let each = &all.each;
        let instances: Vec<_> = each.iter().map(|each| addr.instance(each.key.clone())).collect();
        if tour.driver.reports_instances() {
            tour.run.hook(Event::ComponentInstances { component: &addr, instances: &instances[..all.reported()] });
        }
        let results = for_all(each.len(), |index| {
            let site = Site {
                addr: instances[index].clone(),
                scope: scope.with_each(each[index].clone()),
                upstream: inherited.clone(),
                tentative: self.caller.tentative || all.is_tentative(index),
            };
            let (driver, block) = (tour.driver.clone(), block.clone());
            let span = tracing::info_span!("component", addr = %site.addr);
            spawned(&tour.run, async move { driver.component(site, block).await }.instrument(span))
        })
        .await;
        let (values, flags): (Vec<_>, Vec<_>) =
            results.into_iter().map(|it| it.unwrap_or((Value::DYNAMIC, Flags::FAILED))).unzip();
        upstream.flags = flags.into_iter().fold(upstream.flags | all.flags(), |all, own| all | own);
        Ok(match values.first() {
            Some(one) if !all.expansion.is_known() && tour.driver.is_static() => {
                Value::unknown(Type::map(one.ty().clone()))
            }
            _ => all.gather(values),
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
        let depth = self.addr.steps().len();
        let existing = || {
            let first = call.instance(InstanceKey::None).component("").instance(InstanceKey::None);
            let stacks = self.tour.existing.range(first..).map(|it| it.component.stack.steps());
            stacks.map_while(|steps| {
                let step = steps.get(depth)?;
                if step.name == block.name && steps[..depth] == *self.addr.steps() { Some(&step.key) } else { None }
            })
        };
        let (for_each, name) = (block.for_each.as_ref(), Block::Stack(&call));
        let all = self.instances(scope, for_each, name, &block.span, upstream.flags, existing).await?;
        let each = &all.each;
        let instances: Vec<_> = each.iter().map(|each| call.instance(each.key.clone())).collect();
        if (all.expansion.is_known() || all.stands_in) && self.tour.driver.reports_instances() {
            self.tour.run.hook(Event::StackInstances { call: &call, instances: &instances[..all.reported()] });
        }
        let embedding = Embedding {
            node,
            stack: &block.stack,
            inputs: block.inputs.as_ref(),
            place: &block.span,
            removal_forgets: None,
        };
        let results = for_all(each.len(), |index| {
            self.embed(&embedding, instances[index].clone(), each[index].clone(), all.is_tentative(index))
        })
        .await;
        upstream.flags |= all.flags();
        let results = results.into_iter().collect::<Outcome<Vec<_>>>()?;
        results.iter().for_each(|(_, inner)| upstream.add(inner));
        Ok(all.gather(results.into_iter().map(|(value, _)| value)))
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
            is_removed: self.caller.is_removed || (block.removal_forgets.is_some() && !tentative),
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
