//! Finds the mistakes that a configuration has whatever its inputs and its state are.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use stackwire_addrs::{InstanceKey, StackInstance};
use stackwire_config::Variable;
use stackwire_config::stack::{Component, ComponentModule, Removed};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::functions::Phase;
use stackwire_hcl::value::Value;
use stackwire_hooks::Block;
use tracing::Instrument;

use super::compiled_config::{CompiledConfig, Modules};
use super::driver::{ComponentCall, Driver, StackWalk, component_value};
use super::frame::{Caller, Frame};
use crate::graph::{Flags, for_all};
use crate::run::{Outcome, Run};
use crate::values::unknown_for;
use crate::{Session, Values, module};

/// Reports every independent mistake, and says whether there was none.
pub async fn validate(session: Session) -> bool {
    let run = Run::new(session, Phase::Plan, None, false);
    run.supervise(async { drop(check_all(&run).await) }).instrument(tracing::info_span!("validate")).await
}

pub(super) async fn check_all(run: &Arc<Run>) -> Arc<CompiledConfig> {
    let config = &run.session.config;
    let _ = run.check(config.deferred_diagnostics.iter().cloned());
    check_locks(run);
    let compiled_config = Arc::new(CompiledConfig::new(run, Modules::Report).await);
    let stack_walk = StackWalk::new(run, &compiled_config, Arc::new(Validating), BTreeSet::new());
    for graph in &compiled_config.stacks {
        let is_root = Arc::ptr_eq(&graph.stack, &config.root);
        let addr = if is_root { StackInstance::root() } else { StackInstance::root().child("", InstanceKey::Wildcard) };
        Frame::new(&stack_walk, addr, graph, Caller::default()).walk().await;
    }
    for_all(compiled_config.modules.len(), |index| module::validate(run, &compiled_config.modules[index])).await;
    compiled_config
}

/// For a plan that leaves something out. Planning finds the mistakes of what it does evaluate.
pub(super) async fn check_stacks(run: &Arc<Run>) -> Arc<CompiledConfig> {
    check_locks(run);
    let compiled_config = CompiledConfig::new(run, Modules::ReportAtUse).await;
    let _ =
        run.check(run.session.config.deferred_diagnostics.iter().filter(|it| !compiled_config.holds_back(it)).cloned());
    Arc::new(compiled_config)
}

fn check_locks(run: &Run) {
    for required in &run.session.config.requirements.in_stacks {
        let constraints = &required.version;
        // A provider that is not locked at all is reported at the blocks that configure it.
        if let Ok(Some(locked)) = run.providers.version(&required.provider)
            && locked.parse().is_ok_and(|version| !constraints.allows(&version))
        {
            let detail = format!(
                "Version {locked} of `{}` is locked, which `{constraints}` does not allow. Run `stackwire init --upgrade`.",
                required.provider.short()
            );
            run.report(Diagnostic::error("Locked provider version does not match", detail).at(&required.span));
        }
    }
}

struct Validating;

impl Validating {
    async fn check_providers(call: &ComponentCall, module: &ComponentModule) {
        for slot in &module.tree.slots {
            if let Some(expr) = module.provider_for(slot) {
                let _ = call.scope.provider(expr, &slot.provider).await;
            }
        }
    }
}

#[async_trait]
impl Driver for Validating {
    fn is_static(&self) -> bool {
        true
    }

    fn tolerates(&self, _flags: Flags) -> bool {
        false
    }

    async fn root_variable(&self, variable: &Variable) -> Result<Value, Diagnostic> {
        Ok(unknown_for(variable))
    }

    async fn is_expansion_known(&self, _block: Block<'_>, _known: bool) -> bool {
        false
    }

    async fn component(&self, call: ComponentCall, block: Arc<Component>) -> (Value, Flags) {
        if block.module.tree.is_broken() {
            return (Value::DYNAMIC, Flags::empty());
        }
        let _ = call.scope.component_inputs(&block).await;
        Self::check_providers(&call, &block.module).await;
        (component_value(&block.module, &Values::new()), Flags::empty())
    }

    async fn removed(&self, call: ComponentCall, _block: &Removed, module: &ComponentModule) -> Outcome {
        Self::check_providers(&call, module).await;
        Ok(())
    }
}
