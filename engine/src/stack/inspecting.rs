//! Evaluates expressions against a state, without planning and without configuring a provider.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use stackwire_addrs::{ObjectAddr, Pattern, ProviderAddr};
use stackwire_config::stack::Component;
use stackwire_config::{Variable, module, stack};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::functions::Phase as FunctionPhase;
use stackwire_hcl::syntax::{Expr, Traversal};
use stackwire_hcl::value::Value;

use super::compiled_config::{CompiledConfig, Modules, Selected};
use super::driver::{ComponentCall, Driver, StackWalk, component_value, stored_inputs};
use super::frame::Frame;
use super::root_values::from_inputs;
use crate::graph::Flags;
use crate::module::{Phase, Providers, Walk};
use crate::plan::{Instructions, Planner};
use crate::run::{Failed, Outcome, Run};
use crate::targeting::Choices;
use crate::values::{Names, unknown_for};
use crate::{
    ComponentState, Inputs, Mode, PlanItem, PlanRequest, PlanSink, Session, State, Targeting, Values, relocate,
};

#[derive(Default)]
pub struct Inspected {
    /// One for each expression, absent after an error. Empty if the place was not found.
    pub values: Vec<Option<Value>>,
    /// What an expression can refer to there.
    pub names: Vec<String>,
}

/// Evaluates in one instance of a stack, a component or a module. Components have the outputs and the inputs that the
/// state holds, and resources its objects. Whatever it lacks is unknown.
pub async fn inspect(
    session: Session,
    state: Arc<State>,
    inputs: Inputs,
    within: &Pattern,
    exprs: &[Expr],
) -> Inspected {
    let run = Run::new(session, FunctionPhase::Plan, Some(jiff::Timestamp::now()), false);
    let mut inspected = Inspected::default();
    run.supervise(async {
        let state = relocate(&run.session.config, &state).ok().flatten().map_or(state, |it| Arc::new(it.state));
        let (frame, component) = Default::default();
        let driver = Arc::new(Inspecting { state, inputs, within: within.clone(), frame, component });
        let modules = if within.component().is_some() { Modules::ReportAtUse } else { Modules::Skip };
        let compiled_config = Arc::new(CompiledConfig::new(&run, modules).await);
        Frame::walk_root(&StackWalk::new(&run, &compiled_config, driver.clone(), Default::default())).await;
        let found = (driver.frame.lock().take(), driver.component.lock().take());
        let result = match found {
            (Some(frame), _) => Ok(in_stack(&frame, exprs).await),
            (_, Some((call, block))) => driver.in_component(call, &block, exprs).await,
            _ => Err(no_such_place(&run, within)),
        };
        inspected = result.unwrap_or_default();
    })
    .await;
    inspected
}

fn no_such_place(run: &Run, within: &Pattern) -> Failed {
    let kind = if within.component().is_some() { "component or module" } else { "stack" };
    let hint = crate::targeting::undeclared(&run.session.config.root, within);
    let hint = hint.unwrap_or_else(|| " A block with `count` or `for_each` needs the key of one instance.".to_owned());
    run.fail(Diagnostic::error(
        format!("No such {kind}"),
        format!("The configuration declares no instance {within}.{hint}"),
    ))
}

/// A scope in which a secret that has lost its mark has it again, and so does all that is made of it.
#[derive(Clone)]
struct Marking<N>(N);

impl<N: Names> Names for Marking<N> {
    fn run(&self) -> &Arc<Run> {
        self.0.run()
    }

    fn resolve(&self, traversal: &Traversal) -> Result<(Value, usize), Diagnostic> {
        self.0.resolve(traversal).map(|(value, steps)| (self.run().session.reporter.mark_secrets(value), steps))
    }

    fn provider_named(&self, local_name: &str) -> Option<ProviderAddr> {
        self.0.provider_named(local_name)
    }

    fn is_tolerant(&self) -> bool {
        false
    }

    fn is_left_out(&self) -> bool {
        false
    }
}

async fn evaluate_all(
    scope: &impl Names,
    exprs: &[Expr],
    undeclared: impl Fn(&Expr) -> Vec<Diagnostic>,
) -> Vec<Option<Value>> {
    let scope = Marking(scope.clone());
    let mut values = Vec::new();
    for expr in exprs {
        let is_valid = scope.run().check(undeclared(expr)).is_ok();
        values.push(if is_valid { scope.evaluate(expr).await.ok() } else { None });
    }
    values
}

fn with_prefix<'a>(
    prefix: &'a str,
    names: impl Iterator<Item = &'a Arc<str>> + 'a,
) -> impl Iterator<Item = String> + 'a {
    names.map(move |name| format!("{prefix}.{name}"))
}

async fn in_stack(frame: &Arc<Frame>, exprs: &[Expr]) -> Inspected {
    let stack = &frame.graph.stack;
    let check = |traversal: &Traversal| stack.check_reference(traversal, stack::ReferenceContext::default()).err();
    let scope = frame.scope(Flags::empty());
    let values =
        evaluate_all(&scope, exprs, |it| it.traversals_with_type_names().into_iter().filter_map(check).collect()).await;
    let mut names: Vec<_> =
        with_prefix("var", stack.variables.keys()).chain(with_prefix("local", stack.locals.keys())).collect();
    names.extend(with_prefix("component", stack.components.keys()).chain(with_prefix("stack", stack.calls.keys())));
    for component in stack.components.values().filter(|it| it.for_each.is_none()) {
        names.extend(with_prefix(
            &format!("component.{}", component.name),
            component.module.tree.root().module.outputs.keys(),
        ));
    }
    Inspected { values, names }
}

struct Inspecting {
    state: Arc<State>,
    inputs: Inputs,
    within: Pattern,
    frame: Mutex<Option<Arc<Frame>>>,
    component: Mutex<Option<(ComponentCall, Arc<Component>)>>,
}

struct NoPlan;

#[async_trait]
impl PlanSink for NoPlan {
    async fn add(&self, _item: PlanItem) {}
}

impl Inspecting {
    /// A plan that leaves everything out gives each resource its stored value.
    async fn in_component(&self, call: ComponentCall, block: &Component, exprs: &[Expr]) -> Outcome<Inspected> {
        let call = ComponentCall { targeting: Targeting::NOTHING, ..call };
        let (run, empty) = (call.scope.run(), ComponentState::default());
        let state = self.state.components.get(&call.addr).unwrap_or(&empty);
        let Selected { compiled, selection } = call.module(&block.module, false)?;
        // Moving them here spares the plan asking providers to.
        let moved = compiled.tree.apply_moves(state.objects.keys().map(|addr| &addr.instance)).moved;
        let relocated = |addr: &ObjectAddr| ObjectAddr {
            instance: moved.get(&addr.instance).unwrap_or(&addr.instance).clone(),
            ..*addr
        };
        let objects = state.objects.iter().map(|(addr, object)| (relocated(addr), object.clone())).collect();
        let state = &ComponentState { objects, ..state.clone() };
        let inputs = stored_inputs(state.record.as_ref(), &compiled.tree);
        let walk = Walk::new(run, &compiled, &call.addr, Phase::Refresh, inputs, Providers::new(), selection);
        let request = &PlanRequest::default();
        let choices = Arc::new(Choices::new(run, request, &Default::default()));
        let instructions = Instructions { request, reads: None, choices, origins: None, need: None };
        Planner::new(walk.clone(), Arc::new(NoPlan), Mode::RefreshOnly, state, instructions).walk(Flags::empty()).await;

        let addr = self.within.module();
        let index = compiled
            .tree
            .nodes
            .iter()
            .position(|node| node.path == addr.path())
            .filter(|_| self.within.instance().is_none());
        let found = index.and_then(|index| Some((index, walk.find_instance(index, &addr)?)));
        let (index, instance) = found.ok_or_else(|| no_such_place(run, &self.within))?;
        let node = &compiled.tree.nodes[index];
        let module = &node.module;
        let check =
            |traversal: &Traversal| module.check_reference(traversal, module::ReferenceContext::default()).err();
        let scope = walk.scope(index, instance, Flags::empty());
        let values = evaluate_all(&scope, exprs, |it| it.traversals().into_iter().filter_map(check).collect()).await;
        let mut names: Vec<_> =
            with_prefix("var", module.variables.keys()).chain(with_prefix("local", module.locals.keys())).collect();
        names.extend(
            with_prefix("module", node.children.keys()).chain(module.resources.keys().map(ToString::to_string)),
        );
        for resource in
            compiled.resources.iter().filter(|it| it.module == index && it.config.repetition.expr().is_none())
        {
            let attributes = resource.schema.block.implied_type().as_object().into_iter().flat_map(|it| it.names());
            names.extend(with_prefix(&resource.addr.resource.to_string(), attributes));
        }
        Ok(Inspected { values, names })
    }
}

#[async_trait]
impl Driver for Inspecting {
    /// A mistake elsewhere in the configuration is no fault of the expression.
    fn tolerates(&self, _flags: Flags) -> bool {
        true
    }

    fn enter(&self, frame: &Arc<Frame>) -> Outcome {
        if Pattern::from(&frame.addr) == self.within {
            *self.frame.lock() = Some(frame.clone());
        }
        Ok(())
    }

    async fn root_variable(&self, variable: &Variable) -> Result<Value, Diagnostic> {
        Ok(from_inputs(variable, &self.inputs).unwrap_or_else(|_| unknown_for(variable)))
    }

    async fn component(&self, call: ComponentCall, block: Arc<Component>) -> (Value, Flags) {
        let record = self.state.components.get(&call.addr).and_then(|component| component.record.as_ref());
        let value = component_value(&block.module, record.map_or(&Values::new(), |record| &record.outputs));
        if self.within.component().as_ref() == Some(&call.addr) {
            *self.component.lock() = Some((call, block));
        }
        (value, Flags::empty())
    }
}
