//! Expands `component`, `stack` and `removed` blocks into instances, and runs each.
//!
//! Invariant: while a `for_each` is unknown, the instances that exist stay claimed, if only tentatively.

use std::collections::BTreeSet;
use std::sync::Arc;

use stackwire_addrs::{Address, InstanceKey, Part, PartName, Pattern, StackCallAddr, StackInstance};
use stackwire_config::stack::{Component, Removed, RemovedTarget, Stack, StackCall};
use stackwire_hcl::source::Span;
use stackwire_hcl::syntax::Expr;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;
use stackwire_hooks::Block;
use tracing::Instrument;

use super::driver::{ComponentCall, spawned};
use super::frame::{Caller, Frame, Upstream};
use super::graph::Reason;
use super::scope::StackScope;
use super::selection::Keys;
use crate::graph::{Flags, NodeIndex, for_all};
use crate::run::{Counted, Outcome};
use crate::values::{Each, Expansion, Names, declared_marks, expand_for_each, instance_key};
use crate::{Targeting, Values};

/// The instances to run, and the expansion that gathers their values.
pub(super) struct Instances {
    expansion: Expansion,
    /// Those that the block is known to declare come first. The others are claimed tentatively.
    each: Vec<Each>,
    /// Whether the existing instances take the place of unknown keys, because all of them are removed.
    uses_existing_keys: bool,
    /// The keys are unknown, and a later round has to find out what they mean.
    pub is_undecided: bool,
}

impl Instances {
    fn is_tentative(&self, position: usize) -> bool {
        !self.expansion.is_known() || position >= self.expansion.len()
    }

    /// How many instances Terraform reports.
    pub fn declared(&self) -> usize {
        match &self.expansion {
            _ if self.uses_existing_keys => self.each.len(),
            Expansion::Unknown => 0,
            known => known.len(),
        }
    }

    /// Unknown keys leave no work for a later round if the whole block is left out.
    fn is_told(&self, scope: &StackScope) -> bool {
        let is_partial_apply = scope.run().applying && scope.frame.selection.is_some();
        self.expansion.is_known() || !(scope.is_left_out || is_partial_apply)
    }

    fn flags(&self) -> Flags {
        if self.uses_existing_keys { Flags::KEYS_FROM_STATE } else { Flags::DEFERRED.when(!self.expansion.is_known()) }
    }

    fn gather(&self, values: impl IntoIterator<Item = Value>) -> Value {
        if !self.uses_existing_keys {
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
        node: NodeIndex,
        block: Block<'_>,
        place: &Span,
        flags: Flags,
        existing: impl FnOnce() -> I,
    ) -> Outcome<Instances> {
        let run = &self.stack_walk.run;
        let driver = &self.stack_walk.driver;
        let for_each = self.graph.graph[node].for_each();
        let mut expansion = self.or_lacking(scope, node, expand_for_each(scope, for_each).await, Expansion::Unknown)?;
        if for_each.is_some() && !driver.is_expansion_known(block, expansion.is_known()).await {
            expansion = Expansion::Unknown;
        }
        run.reserve_instances(Counted::Containers, expansion.len())
            .map_err(|error| run.fail(error.at(for_each.map_or(place, Expr::span))))?;
        let mut each = if expansion.is_known() { Vec::from_iter(expansion.iter()) } else { Vec::new() };
        // Ahead of a destroy, keys may come from stored outputs, which say nothing of objects that have gone.
        let may_lack_keys = for_each.is_some() && self.is_certainly_removed() && flags.intersects(Flags::PARTIAL);
        if (!expansion.is_known() || may_lack_keys) && !driver.is_static() {
            let others: BTreeSet<_> = existing().filter(|key| expansion.position(key).is_none()).collect();
            if !others.is_empty() {
                each.extend(others.into_iter().map(scope.each_by_key(for_each).await));
            }
        }
        if expansion.is_known() {
            return Ok(Instances { expansion, each, uses_existing_keys: false, is_undecided: false });
        }
        if let Some(selection) = self.selection.as_ref().filter(|_| scope.is_left_out) {
            selection.note_lack(node, Keys::ALL, None);
        }
        // If every instance is removed, unknown keys leave nothing for a later round.
        let is_settled = self.is_certainly_removed() || (self.is_being_removed() && each.is_empty());
        let uses_existing_keys = self.is_certainly_removed() && !each.is_empty();
        if each.is_empty() {
            each.push(Each::UNKNOWN);
        }
        Ok(Instances { expansion, each, uses_existing_keys, is_undecided: !is_settled })
    }

    pub async fn component(
        &self,
        scope: &StackScope,
        node: NodeIndex,
        block: &Arc<Component>,
        upstream: &mut Upstream,
    ) -> Outcome<Value> {
        let stack_walk = &self.stack_walk;
        let addr = self.addr.component(block.name.clone());
        let inherited = upstream.clone();
        upstream.components = Arc::new(BTreeSet::from([addr.clone()]));
        let existing = || {
            let from_first = stack_walk.existing.range(addr.instance(InstanceKey::None)..);
            from_first.take_while(|it| it.component == addr).map(|it| &it.key)
        };
        let name = Block::Component(&addr);
        let all = self.instances(scope, node, name, &block.span, upstream.flags, existing).await?;
        let each = &all.each;
        let instances: Vec<_> = each.iter().map(|each| addr.instance(each.key.clone())).collect();
        if all.is_told(scope) {
            self.announce_components(&addr, &all, instances.clone(), upstream.flags);
        }
        let results = for_all(each.len(), |index| {
            let call = ComponentCall {
                addr: instances[index].clone(),
                scope: scope.with_each(each[index].clone()),
                upstream: inherited.clone(),
                tentative: self.caller.tentative || all.is_tentative(index),
                targeting: self
                    .targeting_in(node, PartName::Component(block.name.clone()).with(each[index].key.clone()))
                    .unwrap_or_default(),
            };
            let driver = stack_walk.driver.clone();
            let block = block.clone();
            let span = tracing::info_span!("component", addr = %call.addr);
            let work = async move {
                call.scope.run().work_on(|| Address::Component(call.addr.clone()));
                driver.component(call, block).await
            };
            spawned(&stack_walk.run, work.instrument(span))
        })
        .await;
        let (values, flags): (Vec<_>, Vec<_>) =
            results.into_iter().map(|it| it.unwrap_or((Value::DYNAMIC, Flags::FAILED))).unzip();
        if let Some(failed) = flags.iter().position(|flags| flags.intersects(Flags::FAILED)) {
            upstream.block(&stack_walk.run, || Address::Component(instances[failed].clone()));
        }
        upstream.flags.remove(Flags::PLANNED | Flags::LEFT_OUT);
        upstream.flags = flags.into_iter().fold(upstream.flags | all.flags(), |all, own| all | own);
        Ok(match values.first() {
            Some(one) if !all.expansion.is_known() && stack_walk.driver.is_static() => {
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
            let stacks = self.stack_walk.existing.range(first..).map(|it| it.component.stack.steps());
            stacks.map_while(|steps| {
                let step = steps.get(depth)?;
                if step.name == block.name && steps[..depth] == *self.addr.steps() { Some(&step.key) } else { None }
            })
        };
        let name = Block::Stack(&call);
        let all = self.instances(scope, node, name, &block.span, upstream.flags, existing).await?;
        let each = &all.each;
        let instances: Vec<_> = each.iter().map(|each| call.instance(each.key.clone())).collect();
        if all.is_told(scope) {
            self.announce_stacks(&call, &all, instances.clone(), upstream.flags);
        }
        let embedding = Embedding {
            node,
            stack: &block.stack,
            inputs: block.inputs.as_ref(),
            place: &block.span,
            removal_forgets: None,
        };
        let results = for_all(each.len(), |index| {
            let targeting = self.targeting_in(node, PartName::Stack(block.name.clone()).with(each[index].key.clone()));
            self.embed(&embedding, instances[index].clone(), each[index].clone(), all.is_tentative(index), targeting)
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
        targeting: Option<Targeting>,
    ) -> Outcome<(Value, Upstream)> {
        let stack_walk = &self.stack_walk;
        let inputs_upstream = self.upstream(block.node, Reason::Inputs);
        let upstream = self.upstream(block.node, Reason::Block);
        let is_left_out = targeting.as_ref().is_some_and(Targeting::is_nothing);
        let scope = StackScope { each, is_left_out, ..self.scope(upstream.flags | inputs_upstream.flags) };
        let variables = scope.inputs(block.inputs, block.place, &block.stack.variables, Some(block.place)).await;
        let variables = self.or_lacking(&scope, block.node, variables, Values::new())?;
        if stack_walk.driver.is_static() {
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
            targeting,
        };
        let frame = Frame::new(stack_walk, addr, stack_walk.compiled_config.stack(block.stack)?, caller);
        let result = spawned(&stack_walk.run, frame.clone().walk()).await;
        if let Some((own, inner)) = self.selection.as_ref().zip(frame.selection.as_ref()) {
            // Nothing inside it can tell that its variables lack values.
            let missing = if own.is_blocked(block.node, &scope.each.key) { None } else { inner.missing() };
            own.note_lack(block.node, Keys::of(&scope.each.key), missing);
        }
        result
    }

    /// The part of one of its components or stacks that the run works on. Absent if the run leaves nothing out.
    fn targeting_in(&self, node: NodeIndex, instance: Part) -> Option<Targeting> {
        let selection = self.selection.as_ref()?;
        Some(if selection.is_blocked(node, &instance.key) { Targeting::NOTHING } else { selection.inside(instance) })
    }

    /// The same for what a `removed` block names. No target brings that.
    fn targeting_of_removed(&self, scope: &StackScope, addr: Pattern) -> Option<Targeting> {
        let selection = self.selection.as_ref()?;
        let inside = selection.targeting.inside(&addr.after(self.addr.steps().len()));
        Some(if scope.is_left_out { Targeting::NOTHING } else { inside })
    }

    pub async fn removed(
        self: &Arc<Self>,
        scope: &StackScope,
        node: NodeIndex,
        block: &Removed,
        upstream: &Upstream,
    ) -> Outcome {
        let mut expansion = expand_for_each(scope, block.for_each.as_ref()).await?;
        if self.stack_walk.driver.is_static() && block.for_each.is_some() {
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
        let stack_walk = &self.stack_walk;
        let is_static = self.stack_walk.driver.is_static();
        let mut stack = self.addr.clone();
        for step in &block.stacks {
            stack = stack.child(step.name.clone(), instance_key(&scope, step.key.as_ref()).await?);
        }
        let key = instance_key(&scope, block.from.key.as_ref()).await?;
        let has_unknown_key = stack.has_wildcard() || key == InstanceKey::Wildcard;
        let tentative = has_unknown_key || scope.each.key == InstanceKey::Wildcard || self.caller.tentative;
        match &block.target {
            RemovedTarget::Component(module) => {
                let component = stack.component(block.from.name.clone());
                let named = match has_unknown_key && !is_static {
                    true => stack_walk.existing_of(&component).filter(|it| key.covers(&it.key)).cloned().collect(),
                    false => vec![component.instance(key)],
                };
                for addr in named {
                    let targeting = self.targeting_of_removed(&scope, (&addr).into()).unwrap_or_default();
                    stack_walk
                        .driver
                        .removed(
                            ComponentCall {
                                addr,
                                scope: scope.clone(),
                                upstream: upstream.clone(),
                                tentative,
                                targeting,
                            },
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
                    stack_walk.existing_under(&pattern).map(|it| it.component.stack.truncated(depth)).collect();
                if is_static || !has_unknown_key {
                    named.insert(pattern);
                }
                let embedding = Embedding {
                    node,
                    stack: config,
                    inputs: inputs.as_ref(),
                    place: &block.span,
                    removal_forgets: Some(!block.destroy),
                };
                for addr in named {
                    if !tentative {
                        self.announce_removed_stack(&addr);
                    }
                    let targeting = self.targeting_of_removed(&scope, (&addr).into());
                    self.embed(&embedding, addr, scope.each.clone(), tentative, targeting).await?;
                }
            }
        }
        scope.run().proceed()
    }
}
