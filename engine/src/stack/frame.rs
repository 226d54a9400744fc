//! One instance of a stack: walks its graph, and evaluates its variables, locals, outputs and providers.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::BoxFuture;
use petgraph::visit::EdgeRef;
use stackwire_addrs::{Address, ComponentAddr, InstanceKey, StackInstance};
use stackwire_config::Variable;
use stackwire_config::stack::{Output, Provider, provider_config_type};
use stackwire_hcl::diagnostic::{Diagnostic, Severity};
use stackwire_hcl::source::Span;
use stackwire_hcl::types::Type;
use stackwire_hcl::value::Value;
use stackwire_providers::CompiledBody;
use tokio::sync::SetOnce;

use super::driver::StackWalk;
use super::graph::{Node, Reason, StackGraph};
use super::scope::StackScope;
use super::selection::{Keys, Selection};
use crate::graph::{self, Flags, Incoming, NodeIndex};
use crate::providers::Configuration;
use crate::run::{Failed, Outcome, Run};
use crate::values::{Each, Names, Rules, check_conditions, declared_marks, expand_for_each, unknown_for};
use crate::{Targeting, Values, trace};

pub(super) struct Frame {
    pub stack_walk: Arc<StackWalk>,
    pub addr: StackInstance,
    pub graph: Arc<StackGraph>,
    pub caller: Caller,
    /// Absent if the run leaves nothing out.
    pub selection: Option<Selection>,
    pub results: Box<[SetOnce<(Value, Upstream)>]>,
    /// Set for a node once something before it has the flag `CHANGED`.
    pub follows_change: Box<[SetOnce<()>]>,
}

/// What an instance of a stack gets from the block that embeds or removes it.
#[derive(Clone, Default)]
pub(super) struct Caller {
    pub variables: Values,
    /// What everything in the stack comes after.
    pub upstream: Upstream,
    /// What its variables come after.
    pub inputs_upstream: Upstream,
    /// Whether an unknown `for_each` leaves it open if the instance is really declared.
    pub tentative: bool,
    /// Set under a `removed` block: whether it forgets the objects, rather than destroying them.
    pub removal_forgets: Option<bool>,
    /// Whether it lies under a `removed` block that is known to name it.
    pub is_removed: bool,
    pub place: Option<Span>,
    pub targeting: Option<Targeting>,
}

/// The components that a value comes from, and their combined flags.
#[derive(Clone, Default)]
pub(super) struct Upstream {
    pub components: Arc<BTreeSet<ComponentAddr>>,
    pub flags: Flags,
    /// What has failed, if something has.
    pub blocker: Option<Arc<Address>>,
}

impl Upstream {
    /// Names what has failed, unless that only follows from an earlier failure.
    pub fn block(&mut self, run: &Run, failed: impl FnOnce() -> Address) {
        self.blocker = self.blocker.take().or_else(|| run.as_blocker(failed));
    }

    pub fn add(&mut self, other: &Upstream) {
        self.flags |= other.flags;
        if other.flags.intersects(Flags::FAILED | Flags::INVALID) {
            self.blocker = trace::first_blocker(self.blocker.take(), other.blocker.clone());
        }
        if self.components.is_empty() {
            self.components = other.components.clone();
        } else if !other.components.is_subset(&self.components) {
            Arc::make_mut(&mut self.components).extend(other.components.iter().cloned());
        }
    }
}

impl Frame {
    pub fn new(
        stack_walk: &Arc<StackWalk>,
        addr: StackInstance,
        graph: &Arc<StackGraph>,
        caller: Caller,
    ) -> Arc<Frame> {
        let results = graph.graph.node_indices().map(|_| SetOnce::new()).collect();
        let follows_change = graph.graph.node_indices().map(|_| SetOnce::new()).collect();
        let brings = caller.removal_forgets.is_none() && !stack_walk.driver.destroys_all();
        let selection = caller.targeting.clone().map(|targeting| Selection::new(graph, targeting, brings));
        Arc::new(Frame {
            stack_walk: stack_walk.clone(),
            addr,
            graph: graph.clone(),
            caller,
            selection,
            results,
            follows_change,
        })
    }

    /// Returns something that has failed, if anything has.
    pub async fn walk_root(stack_walk: &Arc<StackWalk>) -> Option<Arc<Address>> {
        let graph = stack_walk.compiled_config.stack(&stack_walk.run.session.config.root).ok()?;
        let caller = Caller { targeting: stack_walk.driver.targeting().cloned(), ..Caller::default() };
        Frame::new(stack_walk, StackInstance::root(), graph, caller).walk().await.1.blocker
    }

    /// Returns the stack's outputs as an object, which comes after every component in it.
    pub fn walk(self: Arc<Self>) -> BoxFuture<'static, (Value, Upstream)> {
        Box::pin(async move {
            if self.stack_walk.driver.enter(&self).is_err() {
                return (Value::DYNAMIC, Upstream { flags: Flags::FAILED, ..Upstream::default() });
            }
            let read_ahead = async {
                self.read_ahead().await;
                std::future::pending().await
            };
            tokio::select! {
                biased;
                _ = graph::walk(&self.graph.graph, |node, _| self.visit(node)) => {}
                () = read_ahead => {}
            }
            let mut outputs = Vec::new();
            let mut upstream = Upstream::default();
            for (node, result) in self.graph.graph.node_weights().zip(&self.results) {
                let Some((value, own)) = result.get() else { continue };
                if let Node::Output(output) = node {
                    outputs.push((output.name.clone(), value.clone()));
                }
                if matches!(node, Node::Output(_) | Node::Component(_) | Node::Call(_)) {
                    upstream.add(own);
                }
            }
            (Value::object(outputs), upstream)
        })
    }

    /// Whether its components are to be destroyed or forgotten.
    pub fn is_being_removed(&self) -> bool {
        self.caller.removal_forgets.is_some() || self.stack_walk.driver.destroys_all()
    }

    /// Whether they are removed whatever an unknown `for_each` turns out to be. The state then gives the instances.
    pub fn is_certainly_removed(&self) -> bool {
        self.caller.is_removed || self.stack_walk.driver.destroys_all()
    }

    pub fn value(&self, node: NodeIndex) -> Value {
        self.results[node.index()].get().map_or(Value::DYNAMIC, |(value, _)| value.clone())
    }

    pub fn upstream(&self, node: NodeIndex, reason: Reason) -> Upstream {
        let mut upstream = self.caller.upstream.clone();
        let edges = self.graph.graph.edges_directed(node, Incoming).filter(|edge| *edge.weight() == reason);
        edges.filter_map(|edge| self.results[edge.source().index()].get()).for_each(|(_, other)| upstream.add(other));
        upstream
    }

    pub fn scope(self: &Arc<Self>, flags: Flags) -> StackScope {
        StackScope {
            frame: self.clone(),
            each: Each::NONE,
            validated: None,
            tolerant: self.stack_walk.driver.tolerates(flags),
            is_left_out: false,
        }
    }

    /// With a wildcard key, whether every instance is.
    pub fn leaves_out(&self, node: NodeIndex, key: &InstanceKey) -> bool {
        let is_input = self.addr.is_root() && matches!(self.graph.graph[node], Node::Variable(_));
        !is_input && self.selection.as_ref().is_some_and(|it| it.leaves_out(node, key))
    }

    /// Where something that is left out cannot be evaluated, it has no value, and nothing has failed.
    pub fn or_lacking<T>(&self, scope: &StackScope, node: NodeIndex, result: Outcome<T>, unknown: T) -> Outcome<T> {
        match (&result, &self.selection) {
            (Err(_), Some(selection)) if scope.is_left_out => {
                selection.note_lack(node, Keys::of(&scope.each.key), None);
                Ok(unknown)
            }
            _ => result,
        }
    }

    /// Flags travel with each result, since an embedded stack tells apart two kinds of predecessor.
    async fn visit(self: &Arc<Self>, node: NodeIndex) -> Flags {
        let mut upstream = self.upstream(node, Reason::Block);
        if matches!(self.graph.graph[node], Node::Variable(_)) {
            upstream.add(&self.caller.inputs_upstream);
        }
        let scope =
            StackScope { is_left_out: self.leaves_out(node, &InstanceKey::Wildcard), ..self.scope(upstream.flags) };
        let outcome = match &self.graph.graph[node] {
            Node::Variable(variable) => self.variable(&scope, variable).await,
            Node::Local(local) => scope.evaluate(&local.expr).await,
            Node::Output(output) => self.output(&scope, node, output, upstream.flags).await,
            Node::Provider(provider, body) => {
                Box::pin(self.provider(&scope, node, provider, body.as_ref(), upstream.flags)).await
            }
            Node::Release(provider) => Ok(self.release(*provider).await),
            Node::Component(component) => Box::pin(self.component(&scope, node, component, &mut upstream)).await,
            Node::Call(call) => Box::pin(self.call(&scope, node, call, &mut upstream)).await,
            Node::Removed(removed) => {
                Box::pin(self.removed(&scope, node, removed, &upstream)).await.map(|()| Value::NULL)
            }
        };
        let outcome = match (&self.graph.graph[node], &self.selection) {
            (Node::Component(_) | Node::Call(_), _) | (_, None) => outcome,
            (_, Some(selection)) => {
                selection.pass_on_lack(node);
                self.or_lacking(&scope, node, outcome, Value::DYNAMIC)
            }
        };
        match &self.graph.graph[node] {
            // Only the calls that need the configuration fail, not all that is given it.
            Node::Provider(..) if outcome.is_ok() => upstream.flags = upstream.flags.difference(Flags::INVALID),
            Node::Component(_) | Node::Call(_) => upstream.flags |= Flags::FAILED.when(outcome.is_err()),
            _ => upstream.flags |= Flags::INVALID.when(outcome.is_err()),
        }
        if outcome.is_err() {
            upstream.block(&self.stack_walk.run, || Address::Stack(self.addr.clone()).inside(&self.graph.graph[node]));
        }
        if upstream.flags.intersects(Flags::CHANGED) {
            self.note_change(node);
        }
        let _ = self.results[node.index()].set((outcome.unwrap_or(Value::DYNAMIC), upstream));
        Flags::empty()
    }

    async fn variable(&self, scope: &StackScope, variable: &Variable) -> Outcome<Value> {
        let value = match self.addr.is_root() {
            true => scope.recover(self.stack_walk.driver.root_variable(variable).await)?,
            false => self.caller.variables.get(&variable.name).cloned().unwrap_or_else(|| unknown_for(variable)),
        };
        let rules = Rules {
            conditions: &variable.validations,
            summary: "Invalid value for variable",
            severity: if self.stack_walk.driver.is_static() { None } else { Some(Severity::Error) },
            about: &|| format!("{}{}var.{}", self.addr, if self.addr.is_root() { "" } else { "." }, variable.name),
            place: Some(&variable.span),
        };
        check_conditions(
            &StackScope { validated: Some((variable.name.clone(), value.clone())), ..scope.clone() },
            rules,
        )
        .await?;
        Ok(value)
    }

    async fn output(&self, scope: &StackScope, node: NodeIndex, output: &Output, upstream: Flags) -> Outcome<Value> {
        let is_root = self.addr.is_root();
        let value = match is_root && self.is_being_removed() {
            true => Value::DYNAMIC,
            false => scope.evaluate(&output.value).await?,
        };
        let name = &output.name;
        let converted =
            output.constraint.convert(&value).map_err(|error| format!("`{name}` does not fit its type: {error}."));
        let checked = converted.and_then(|value| match value.deep_marks().is_ephemeral() {
            _ if is_root && output.ephemeral => {
                Err(format!("`{name}` cannot be ephemeral: the root stack's outputs are stored."))
            }
            _ if is_root && holds_provider(value.ty()) => {
                Err(format!("`{name}` is stored, so it cannot hold a provider configuration."))
            }
            true if !output.ephemeral => {
                Err(format!("`{name}` is made from an ephemeral value, but does not declare `ephemeral = true`."))
            }
            _ => Ok(value),
        });
        let place = if is_root && output.ephemeral { &output.span } else { output.value.span() };
        let checked = checked.map_err(|problem| Diagnostic::error("Invalid output value", problem).at(place));
        let value = scope.recover_with(checked, Value::unknown(output.constraint.ty.clone()))?;
        let value = scope.run().noted(value.with_marks(declared_marks(output.sensitive, output.ephemeral)));
        if is_root && (value.is_wholly_known() || !self.selection.as_ref().is_some_and(|it| it.lacks(node))) {
            self.stack_walk.driver.root_output(output, value.clone(), upstream).await;
        }
        Ok(value)
    }

    async fn provider(
        &self,
        scope: &StackScope,
        node: NodeIndex,
        provider: &Provider,
        body: Option<&Arc<CompiledBody>>,
        flags: Flags,
    ) -> Outcome<Value> {
        let ty = provider_config_type(&provider.provider);
        let unknown = Value::unknown(if provider.for_each.is_some() { Type::map(ty.clone()) } else { ty.clone() });
        let expansion = expand_for_each(scope, provider.for_each.as_ref()).await?;
        let Some(body) = body else { return Ok(unknown) };
        let run = &self.stack_walk.run;
        if self.stack_walk.driver.is_static() {
            let value = scope.with_each(Each::UNKNOWN).evaluate(body).await?.unmark_deep().0;
            let process = run
                .providers
                .unconfigured(&provider.provider)
                .await
                .map_err(|it| run.fail(it.or_at(&provider.span)))?;
            run.check(process.provider.validate_provider(&value).await.into_iter().map(|it| body.place(it)))?;
            return Ok(unknown);
        }
        if !expansion.is_known() {
            return Ok(unknown);
        }
        let mut values = Vec::new();
        for each in expansion.iter() {
            let scope = StackScope { is_left_out: self.leaves_out(node, &each.key), ..scope.with_each(each) };
            let configuration = scope.configuration(provider, body, flags).await;
            let configuration =
                self.or_lacking(&scope, node, configuration, Configuration::new(provider.provider.clone(), None))?;
            let mut configurations = self.stack_walk.configurations.lock();
            values.push(Value::object_of(&ty, |_, _| Value::number(configurations.len())));
            configurations.push(configuration);
        }
        Ok(expansion.gather(values))
    }

    /// Lets the processes of a provider block end. The second stage would only start them again.
    async fn release(&self, provider: NodeIndex) -> Value {
        if self.is_being_removed() {
            return Value::NULL;
        }
        let value = self.value(provider);
        let instances =
            if self.stack_walk.configuration(&value).is_ok() { std::slice::from_ref(&value) } else { value.elements() };
        for instance in instances {
            if let Ok(configuration) = self.stack_walk.configuration(instance) {
                configuration.release_process(None).await;
            }
        }
        Value::NULL
    }
}

impl StackWalk {
    /// The configuration that a value of a `providerconfig` type stands for.
    pub fn configuration(&self, value: &Value) -> Outcome<Arc<Configuration>> {
        let position = value.element(0).and_then(Value::as_number).and_then(|number| number.to_usize());
        let configuration = position.and_then(|position| self.configurations.lock().get(position).cloned());
        configuration.filter(|it| *value.ty() == provider_config_type(&it.provider)).ok_or(Failed)
    }
}

fn holds_provider(ty: &Type) -> bool {
    let is_provider =
        ty.as_object().is_some_and(|object| object.names().iter().any(|name| name.starts_with("provider[\"")));
    is_provider || ty.children().iter().any(holds_provider)
}
