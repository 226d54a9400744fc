//! Evaluates one expression against a state, without planning and without configuring a provider.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use stackwire_addrs::StackInstance;
use stackwire_config::Variable;
use stackwire_config::stack::{self as config, Component};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::functions::Phase;
use stackwire_hcl::syntax::Expr;
use stackwire_hcl::value::Value;

use super::compiled_config::CompiledConfig;
use super::driver::{ComponentCall, Driver, StackWalk, component_value};
use super::frame::Frame;
use super::root_values::from_inputs;
use super::scope::StackScope;
use crate::graph::Flags;
use crate::run::{Outcome, Run};
use crate::values::{Names, unknown_for};
use crate::{Inputs, Session, State, Values};

/// The value of `expr` in one instance of a stack, where components have the outputs that the state holds.
/// After an error it is unknown.
pub async fn inspect(session: Session, state: Arc<State>, inputs: Inputs, stack: &StackInstance, expr: &Expr) -> Value {
    let run = Run::new(session, Phase::Plan, Some(jiff::Timestamp::now()), false);
    let mut value = Value::DYNAMIC;
    run.supervise(async {
        let driver = Arc::new(Inspecting { state, inputs, wanted: stack.clone(), found: Mutex::default() });
        let compiled_config = Arc::new(CompiledConfig::new(&run, false).await);
        Frame::walk_root(&StackWalk::new(&run, &compiled_config, driver.clone(), Default::default())).await;
        let found = driver.found.lock().take();
        match found {
            Some(frame) => value = evaluate(&frame, expr).await.unwrap_or(Value::DYNAMIC),
            None => run
                .report(Diagnostic::error("No such stack", format!("The configuration declares no instance {stack}."))),
        }
    })
    .await;
    value
}

async fn evaluate(frame: &Arc<Frame>, expr: &Expr) -> Outcome<Value> {
    let undeclared =
        |traversal| frame.graph.stack.check_reference(traversal, config::ReferenceContext::default()).err();
    frame.stack_walk.run.check(expr.traversals_with_type_names().into_iter().filter_map(undeclared))?;
    StackScope { tolerant: false, ..frame.scope(Flags::empty()) }.evaluate(expr).await
}

struct Inspecting {
    state: Arc<State>,
    inputs: Inputs,
    wanted: StackInstance,
    found: Mutex<Option<Arc<Frame>>>,
}

#[async_trait]
impl Driver for Inspecting {
    /// A mistake elsewhere in the configuration is no fault of the expression.
    fn tolerates(&self, _flags: Flags) -> bool {
        true
    }

    fn enter(&self, frame: &Arc<Frame>) -> Outcome {
        if frame.addr == self.wanted {
            *self.found.lock() = Some(frame.clone());
        }
        Ok(())
    }

    async fn root_variable(&self, variable: &Variable) -> Result<Value, Diagnostic> {
        Ok(from_inputs(variable, &self.inputs).unwrap_or_else(|_| unknown_for(variable)))
    }

    async fn component(&self, call: ComponentCall, block: Arc<Component>) -> (Value, Flags) {
        let record = self.state.components.get(&call.addr).and_then(|component| component.record.as_ref());
        (component_value(&block.module, record.map_or(&Values::new(), |record| &record.outputs)), Flags::empty())
    }
}
