//! What differs between phases in the walk of a stack.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::Targeting;
use crate::values::{assign, unknown_for};
use async_trait::async_trait;
use parking_lot::Mutex;
use stackwire_addrs::{ComponentAddr, ComponentInstanceAddr, InstanceKey, PartName, StackInstance};
use stackwire_config::Variable;
use stackwire_config::stack::{Component, ComponentModule, Output, Removed};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::value::{Marks, Value};
use stackwire_hooks::Block;

use super::compiled_config::CompiledConfig;
use super::frame::{Frame, Upstream};
use super::scope::StackScope;
use crate::graph::Flags;
use crate::module::{Compiled, Providers};
use crate::providers::Configuration;
use crate::run::{Failed, Outcome, Run};
use crate::trace::Trace;
use crate::{ComponentRecord, Refresh, Values};

#[async_trait]
pub(super) trait Driver: Send + Sync {
    /// Whether every component instance is to be destroyed.
    fn destroys_all(&self) -> bool {
        false
    }

    /// Whether nothing is instantiated: a stack is walked once, by itself, with unknown variables.
    fn is_static(&self) -> bool {
        false
    }

    /// Whether the hooks are told of the instances of each block.
    fn reports_instances(&self) -> bool {
        !self.is_static()
    }

    /// Whether an error in an expression that these flags have reached is only a consequence of them.
    fn tolerates(&self, flags: Flags) -> bool;

    /// Absent if nothing is left out.
    fn targeting(&self) -> Option<&Targeting> {
        None
    }

    /// Which stored objects may be read ahead of their turn, if any.
    fn reads_ahead(&self) -> Option<Refresh> {
        None
    }

    /// Comes once the providers of a stored instance are known, which may be after its turn.
    fn read_ahead(&self, _addr: &ComponentInstanceAddr, _compiled: &Arc<Compiled>, _providers: &Providers) {}

    fn enter(&self, _frame: &Arc<Frame>) -> Outcome {
        Ok(())
    }

    async fn root_variable(&self, variable: &Variable) -> Result<Value, Diagnostic>;

    async fn root_output(&self, _output: &Output, _value: Value, _upstream: Flags) {}

    /// Returns whether to treat a block's instances as known, given whether its `for_each` is.
    async fn is_expansion_known(&self, _block: Block<'_>, known: bool) -> bool {
        known
    }

    /// The instance's outputs as an object.
    async fn component(&self, call: ComponentCall, block: Arc<Component>) -> (Value, Flags);

    /// `call.addr` has no wildcard, but need not exist.
    async fn removed(&self, _site: ComponentCall, _block: &Removed, _module: &ComponentModule) -> Outcome {
        Ok(())
    }
}

/// A component instance, as the block that claims it sees it.
#[derive(Clone)]
pub(super) struct ComponentCall {
    pub addr: ComponentInstanceAddr,
    pub scope: StackScope,
    pub upstream: Upstream,
    /// Whether an unknown `for_each` leaves it open if the block really claims the instance.
    pub tentative: bool,
    /// The part of it that the run works on.
    pub targeting: Targeting,
}

impl ComponentCall {
    /// Reports the mistakes of the part that is worked on, unless that has been done. In a removal a target `brings` nothing.
    pub fn module(&self, module: &ComponentModule, brings: bool) -> Outcome<super::compiled_config::Selected> {
        let stack_walk = &self.scope.frame.stack_walk;
        stack_walk.compiled_config.module(&stack_walk.run, &module.tree, &self.targeting, brings)
    }

    /// Says which outputs the instance cannot give, of those that `is_kept` from the state. Without any it does not exist.
    pub fn note_missing(&self, module: &ComponentModule, outputs: Option<&Values>, is_kept: impl Fn(&str) -> bool) {
        // An apply that has not gone through stores null for each part that it does not know.
        let has_null = |value: &Value| {
            let mut found = false;
            value.walk(|_, part| {
                found |= part.is_null();
                !found
            });
            found
        };
        let declared = module.tree.root().module.outputs.keys().filter(|name| is_kept(name));
        let missing = outputs.map(|all| declared.filter(|name| all.get(*name).is_none_or(has_null)).cloned().collect());
        if let Some(selection) = &self.scope.frame.selection
            && let Some(node) = selection.node_of(&PartName::Component(self.addr.component.name.clone()))
        {
            selection.note_lack(node, super::selection::Keys::of(&self.addr.key), missing);
        }
    }

    /// Whether something that it needs has failed.
    pub fn is_blocked(&self) -> bool {
        self.upstream.flags.intersects(Flags::FAILED | Flags::INVALID)
    }
}

/// Which of the blocks that claim an instance gives the providers to destroy it with: the first in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Precedence {
    Certain,
    TentativeComponent,
    TentativeRemoved,
}

impl Precedence {
    pub fn of(tentative: bool, is_removed_block: bool) -> Self {
        match (tentative, is_removed_block) {
            (false, _) => Precedence::Certain,
            (true, false) => Precedence::TentativeComponent,
            (true, true) => Precedence::TentativeRemoved,
        }
    }
}

/// One walk of the whole configuration.
pub(super) struct StackWalk {
    pub run: Arc<Run>,
    pub compiled_config: Arc<CompiledConfig>,
    pub driver: Arc<dyn Driver>,
    /// The component instances that there are before this phase: those of the state, or of the plan.
    pub existing: BTreeSet<ComponentInstanceAddr>,
    /// A provider configuration's value holds its position here.
    pub configurations: Mutex<Vec<Arc<Configuration>>>,
}

impl StackWalk {
    pub fn new(
        run: &Arc<Run>,
        compiled_config: &Arc<CompiledConfig>,
        driver: Arc<dyn Driver>,
        existing: BTreeSet<ComponentInstanceAddr>,
    ) -> Arc<Self> {
        Arc::new(StackWalk {
            run: run.clone(),
            compiled_config: compiled_config.clone(),
            driver,
            existing,
            configurations: Mutex::default(),
        })
    }

    /// The existing instances in and below the stacks that `pattern` matches.
    pub fn existing_under<'a>(&'a self, pattern: &'a StackInstance) -> impl Iterator<Item = &'a ComponentInstanceAddr> {
        let fixed =
            pattern.truncated(pattern.steps().iter().take_while(|step| step.key != InstanceKey::Wildcard).count());
        let after = self.existing.range(fixed.component("").instance(InstanceKey::None)..);
        after
            .take_while(move |it| fixed.contains(&it.component.stack))
            .filter(|it| pattern.contains(&it.component.stack))
    }

    /// The existing instances of the components that `pattern` matches.
    pub fn existing_of<'a>(&'a self, pattern: &'a ComponentAddr) -> impl Iterator<Item = &'a ComponentInstanceAddr> {
        let depth = pattern.stack.steps().len();
        self.existing_under(&pattern.stack)
            .filter(move |it| it.component.name == pattern.name && it.component.stack.steps().len() == depth)
    }
}

/// Runs work as a task of its own, so that it can use another core and a fresh stack.
pub(super) async fn spawned<T: Send + 'static>(
    run: &Run,
    work: impl Future<Output = T> + Send + 'static,
) -> Outcome<T> {
    let task = tokio::spawn(tracing::Instrument::in_current_span(Trace::branch().run(work)));
    let (output, trace) =
        task.await.map_err(|error| -> Failed { run.fail(Diagnostic::error("Internal error", error.to_string())) })?;
    trace.join(false);
    Ok(output)
}

/// An object with every output that the module declares, unknown where `outputs` lacks it.
pub(super) fn component_value(module: &ComponentModule, outputs: &Values) -> Value {
    let declared = module.tree.root().module.outputs.keys();
    Value::object(declared.map(|name| (name.clone(), outputs.get(name).cloned().unwrap_or(Value::DYNAMIC))))
}

/// What a component's record keeps of an output. As in Terraform, a null is left out, and a value is sensitive
/// only as a whole.
pub(super) fn stored_output(value: &Value) -> Option<Value> {
    if value.is_null() {
        return None;
    }
    Some(value.unknown_as_null().without_marks_deep(Marks::SENSITIVE).with_marks(value.marks()))
}

/// The value of a component instance that is being destroyed. Changes that will never be made leave some planned
/// outputs unknown; the stored ones are used instead, or the providers of its dependents could never be configured.
pub(super) fn value_before_destroy(
    module: &ComponentModule,
    planned: &Values,
    prior: Option<&ComponentRecord>,
) -> Value {
    let choose = |(name, value): (&Arc<str>, &Value)| {
        let stored = prior.and_then(|prior| prior.outputs.get(name)).filter(|it| !it.is_null());
        let chosen = if value.is_wholly_known() { value } else { stored.unwrap_or(value) };
        (name.clone(), chosen.clone())
    };
    component_value(module, &planned.iter().map(choose).collect())
}

/// What is missing or no longer fits, such as an ephemeral input, is unknown.
pub(super) fn stored_inputs(record: Option<&ComponentRecord>, tree: &stackwire_config::module::ModuleTree) -> Values {
    let input = |(name, variable): (&Arc<str>, &Arc<Variable>)| {
        let stored = record.and_then(|record| record.inputs.get(name)).cloned();
        let value = if variable.ephemeral { None } else { assign(variable, stored).ok() };
        (name.clone(), value.unwrap_or_else(|| unknown_for(variable)))
    };
    tree.root().module.variables.iter().map(input).collect()
}
