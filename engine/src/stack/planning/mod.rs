//! Plans a whole stack.

mod claims;
mod component;
mod left_out;
mod needs;
mod removals;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use stackwire_addrs::{ComponentInstanceAddr, ObjectAddr};
use stackwire_config::Variable;
use stackwire_config::stack::{Component, ComponentModule, Output, Removed};
use stackwire_hcl::diagnostic::{Diagnostic, Hints};
use stackwire_hcl::functions::Phase;
use stackwire_hcl::value::Value;
use stackwire_hooks::{Block, Operation};
use tracing::Instrument;

use self::claims::Claims;
use self::component::PendingRemoval;
use self::left_out::Partial;
use self::needs::{Needs, Selector};
use super::arguments::warn_undeclared;
use super::driver::{ComponentCall, Driver, StackWalk, spawned};
use super::frame::Frame;
use super::removal_order::{OrderedInstance, dependents_first};
use super::removal_schedule::Instance;
use super::{root_values, validating};
use crate::graph::Flags;
use crate::module::{Compiled, Providers};
use crate::ownership::{Owner, check_owners};
use crate::plan::{ReadAhead, Reader};
use crate::run::{Outcome, Run};
use crate::targeting::Choices;
use crate::{
    ComponentState, Mode, Origins, PlanHeader, PlanItem, PlanRequest, PlanSink, Refresh, Session, Targeting, relocate,
    trace,
};
use stackwire_addrs::Pattern;
use std::sync::OnceLock;

/// Validates the configuration, then streams its plan into `sink`. Says whether the plan may be applied.
pub async fn plan(session: Session, mut request: PlanRequest, sink: Arc<dyn PlanSink>) -> bool {
    let timestamp = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
    let run = Run::new(session, Phase::Plan, Some(timestamp), false);
    let span = tracing::info_span!("plan", mode = ?request.mode);
    sink.add(PlanItem::Header(PlanHeader { mode: request.mode, timestamp: timestamp.to_string().into() })).await;
    let origins = relocate_request(&run, &mut request, &*sink).await;
    let choices = Arc::new(Choices::new(&run, &request, &origins));
    let planning = Arc::new(Planning {
        run: run.clone(),
        choices,
        origins,
        partial: OnceLock::new(),
        reader: Reader::new(&run, &request.state),
        reads: Mutex::default(),
        has_plugin_objects: (request.state.components.values().flat_map(|it| it.objects.values()))
            .any(|it| !it.meta.provider.provider.is_built_in()),
        request,
        sink,
        empty_state: ComponentState::default(),
        claims: Mutex::default(),
        kept: Mutex::default(),
        pending_removals: Mutex::default(),
        resolved_operations: Mutex::default(),
        owners: Mutex::default(),
        planned: Mutex::default(),
        exported_strings: Mutex::default(),
    });
    run.supervise(planning.plan_all()).instrument(span).await
}

/// Gives the request the addresses that follow from the `moved` blocks of `stackwire.hcl`.
async fn relocate_request(run: &Run, request: &mut PlanRequest, sink: &dyn PlanSink) -> Origins {
    let config = &run.session.config;
    for adoption in &mut request.adoptions {
        let moved = config.operations.moves.destination(&Pattern::of_instance(&adoption.component, &adoption.instance));
        if let Some(moved) = moved.ok().flatten().and_then(|(it, _)| it.component().zip(it.instance())) {
            (adoption.component, adoption.instance) = moved;
        }
    }
    let Ok(Some(relocated)) = relocate(config, &request.state).map_err(|error| run.fail(error)) else {
        return Origins::new();
    };
    for change in relocated.changes {
        sink.add(PlanItem::Relocation(change)).await;
    }
    request.state = Arc::new(relocated.state);
    relocated.origins
}

struct Planning {
    run: Arc<Run>,
    request: PlanRequest,
    sink: Arc<dyn PlanSink>,
    choices: Arc<Choices>,
    origins: Origins,
    /// Set if the plan leaves something out.
    partial: OnceLock<Partial>,
    reader: Reader,
    /// Nothing for an instance whose turn has come.
    reads: Mutex<BTreeMap<ComponentInstanceAddr, Option<ReadAhead>>>,
    has_plugin_objects: bool,
    /// The state of a component instance that has none.
    empty_state: ComponentState,
    claims: Mutex<Claims>,
    kept: Mutex<Vec<OrderedInstance>>,
    pending_removals: Mutex<Vec<PendingRemoval>>,
    resolved_operations: Mutex<BTreeSet<(ComponentInstanceAddr, u32)>>,
    owners: Mutex<Vec<Owner>>,
    planned: Mutex<Vec<Instance>>,
    /// The objects that each instance deletes before it has its outputs, with their strings in its stored outputs.
    exported_strings: Mutex<BTreeMap<ComponentInstanceAddr, ExportedStrings>>,
}

type ExportedStrings = Vec<(ObjectAddr, Arc<str>)>;

impl Planning {
    async fn plan_all(self: Arc<Self>) {
        let run = &self.run;
        let state = &self.request.state;
        let config = &run.session.config;
        let is_whole = self.request.targeting.is_everything();
        let compiled_config =
            if is_whole { validating::check_all(run).await } else { validating::check_stacks(run).await };
        for required in &config.requirements.in_modules {
            let _ = run.check(run.providers.version(&required.provider).err().map(|error| error.at(&required.span)));
        }
        if is_whole {
            let _ = run.check(compiled_config.modules.iter().flat_map(|module| &module.tree.plan_findings).cloned());
        }
        if run.has_failed() {
            return;
        }
        let mut hints = Hints::default();
        for (name, input) in self.request.inputs.iter().filter(|(name, _)| !config.root.variables.contains_key(*name)) {
            run.report(Diagnostic {
                subject: input.span.clone(),
                ..warn_undeclared(name, &config.root.variables, &mut hints)
            });
        }
        if is_whole {
            for item in root_values::plan_dropped(&config.root, state) {
                self.sink.add(item).await;
            }
        } else {
            let mut targeting = self.request.targeting.clone();
            if self.destroys_all() {
                targeting = needs::with_dependents(&compiled_config, state, targeting);
            }
            self.sink.add(PlanItem::Targeting(targeting.clone())).await;
            let needs = Needs::new(Selector::new(&compiled_config, targeting.clone(), !self.destroys_all()), state);
            let _ = self.partial.set(Partial::new(targeting, needs));
        }
        let existing = state.components.iter().filter(|(_, it)| it.record.is_some() || !it.objects.is_empty());
        let stack_walk =
            StackWalk::new(run, &compiled_config, self.clone(), existing.map(|(addr, _)| addr.clone()).collect());
        Frame::walk_root(&stack_walk).await;
        self.plan_removals().await;
        self.reads.lock().clear();
        if !run.has_failed() && run.proceed().is_ok() {
            self.plan_unclaimed(&stack_walk).await;
            self.choices.report_unmatched(run);
            if let Some(partial) = self.partial.get() {
                self.finish_partial(partial, &compiled_config).await;
            }
            self.check_removal_schedule();
            let owners = std::mem::take(&mut *self.owners.lock());
            for object in check_owners(run, owners) {
                self.sink.add(PlanItem::SharedObject(object)).await;
            }
        }
        run.end_announced();
        self.warn_of_interrupted_creates();
    }

    fn state_of(&self, addr: &ComponentInstanceAddr) -> &ComponentState {
        self.request.state.components.get(addr).unwrap_or(&self.empty_state)
    }

    async fn plan_removals(self: &Arc<Self>) {
        let pending_removals = self.claim_removals(std::mem::take(&mut *self.pending_removals.lock()));
        let ordering = |it: &PendingRemoval| {
            OrderedInstance::new(&it.addr, &it.requires, self.state_of(&it.addr).record.as_ref(), None)
        };
        let mut members: Vec<_> = pending_removals.iter().map(ordering).collect();
        members.append(&mut self.kept.lock());
        let pending_removals: Vec<_> = pending_removals.into_iter().map(|pending| Mutex::new(Some(pending))).collect();
        dependents_first(&self.run, &members, |position, flags| {
            let this = self.clone();
            let pending = pending_removals[position].lock().take();
            async move {
                let Some(pending) = pending else { return flags };
                let span = tracing::info_span!("component", addr = %pending.addr);
                let blocker = trace::blocker();
                spawned(&self.run, async move { this.plan_removal(pending, flags, blocker).await }.instrument(span))
                    .await
                    .unwrap_or(Flags::FAILED)
            }
        })
        .await;
    }

    fn warn_of_interrupted_creates(&self) {
        let settled = self.resolved_operations.lock();
        for (component, state) in &self.request.state.components {
            let open =
                state.pending_operations.iter().filter(|pending| !settled.contains(&(component.clone(), pending.id)));
            for pending in open.filter(|pending| pending.operation == Operation::Create) {
                let detail = format!(
                    "An earlier apply was interrupted while creating {component}.{}, so an object may exist that is in \
                     no state. Look for it in the cloud, then run `stackwire state resolve` to adopt it by its id or to \
                     clear the pending operation.",
                    pending.object
                );
                self.run.report(Diagnostic::warning("An interrupted create may have left an object", detail));
            }
        }
    }
}

#[async_trait]
impl Driver for Planning {
    fn destroys_all(&self) -> bool {
        self.request.mode == Mode::Destroy
    }

    fn tolerates(&self, flags: Flags) -> bool {
        flags.intersects(Flags::PARTIAL)
    }

    fn targeting(&self) -> Option<&Targeting> {
        self.partial.get().map(|partial| &partial.targeting)
    }

    fn reads_ahead(&self) -> Option<Refresh> {
        let refresh = if self.request.mode == Mode::Normal { self.request.refresh } else { Refresh::All };
        (self.has_plugin_objects && self.partial.get().is_none()).then_some(refresh)
    }

    fn read_ahead(&self, addr: &ComponentInstanceAddr, compiled: &Arc<Compiled>, providers: &Providers) {
        self.reads.lock().entry(addr.clone()).or_insert_with(|| self.reader.start(addr, compiled, providers));
    }

    fn enter(&self, frame: &Arc<Frame>) -> Outcome {
        self.claim_stack(frame)
    }

    async fn root_variable(&self, variable: &Variable) -> Result<Value, Diagnostic> {
        let value = root_values::from_inputs(variable, &self.request.inputs)?;
        self.sink.add(root_values::plan_variable(variable, &value, &self.request.state)).await;
        Ok(value)
    }

    async fn root_output(&self, output: &Output, value: Value, upstream: Flags) {
        if let Some(partial) = self.partial.get() {
            if partial.keeps_output(upstream, self.request.mode) {
                return;
            }
            partial.planned_outputs.lock().insert(output.name.clone());
        }
        if let Some(item) = root_values::plan_output(output, value, self.request.mode, &self.request.state) {
            self.sink.add(item).await;
        }
    }

    async fn is_expansion_known(&self, block: Block<'_>, known: bool) -> bool {
        if !known {
            let item = match block {
                Block::Component(component) => PlanItem::UnknownComponent(component.clone()),
                Block::Stack(call) => PlanItem::UnknownStack(call.clone()),
            };
            self.sink.add(item).await;
        }
        known
    }

    async fn component(&self, call: ComponentCall, block: Arc<Component>) -> (Value, Flags) {
        self.plan_declared(call, &block).await.unwrap_or((Value::DYNAMIC, Flags::FAILED))
    }

    async fn removed(&self, call: ComponentCall, block: &Removed, module: &ComponentModule) -> Outcome {
        self.prepare_removed(call, block, module).await
    }
}
