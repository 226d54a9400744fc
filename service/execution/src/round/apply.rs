//! The applying of a round.
//!
//! Invariant: the engine hears that a pending operation or a result is safe only once the store has it.
//! Invariant: an apply that changes nothing makes no new version of state, so saved plans stay valid.

use std::collections::HashMap;

use bytes::Bytes;
use stackwire_engine::Inputs;
use stackwire_hcl::diagnostic::{Diagnostic, Diagnostics};
use stackwire_model::StateChange;
use stackwire_proto::terraform1::stacks::applied_change::RawChange;
use stackwire_proto::terraform1::stacks::stack_change_progress::action_invocation_status::Status;
use stackwire_proto::terraform1::stacks::{AppliedChange, PlanMode, stack_change_progress};
use stackwire_proto::v1::Totals;
use stackwire_proto::v1::event::Event;
use stackwire_proto::v1::run_status::Phase;
use stackwire_rpcapi::encoding::{DependencySets, PlanReader, encode_entry};
use stackwire_rpcapi::operation::{self, ApplyRequest, Batch};
use stackwire_rpcapi::state;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::Execution;
use super::outputs::RoundOutputs;
use super::plan::{Planned, for_engine};
use crate::Stop;
use crate::project::Project;

/// What an apply has done so far.
struct Progress {
    /// The state as it will be once all is stored.
    entries: HashMap<String, Bytes>,
    outputs: RoundOutputs,
    /// In this round and those before.
    applied: Totals,
    has_changed_state: bool,
    has_errors: bool,
}

impl Progress {
    /// `None` if the state already holds that value.
    fn patch(&mut self, RawChange { key, value }: RawChange) -> Option<StateChange> {
        let value = value.map(encode_entry);
        let before = match &value {
            Some(value) => self.entries.insert(key.clone(), value.clone()),
            None => self.entries.remove(&key),
        };
        if before == value {
            return None;
        }
        self.has_changed_state = true;
        Some((key, value))
    }
}

impl Execution<'_> {
    /// Says whether state has changed.
    pub(super) async fn apply(&mut self, project: &Project, mut plan: Planned, approval: String) -> Result<bool, Stop> {
        let inputs = self.apply_inputs(project, &plan)?;
        let raw = std::mem::take(&mut plan.stored.raw);
        let entries = std::mem::take(&mut plan.snapshot.entries);
        let read = move || state::decode(&entries).map(|state| (PlanReader::read_beside(raw, state), entries));
        let saved;
        (saved, plan.snapshot.entries) = spawn_blocking(read).await??;
        let saved = saved.map_err(|problem| Stop::stale(format!("The plan cannot be applied: {problem}.")))?;
        // Before anything is stored, so that a plan that is refused leaves no trace.
        if let Err(refusal) = project.stack.check_plan(&saved) {
            self.report(project, &refusal);
            return Err(Stop::failed("The apply has errors."));
        }
        self.check_cancelled()?;
        self.host.bind_origin().await?;
        self.record_sensitive_attributes(project, saved.resource_types()).await?;
        self.enter(Phase::Applying, vec![approval]);
        self.host.begin_version(plan.snapshot.version, self.summary());
        let outputs = self.begin_outputs(&plan).await?;

        let entries = std::mem::take(&mut plan.snapshot.entries).into_iter().collect();
        let mut progress = Progress {
            entries,
            outputs,
            applied: self.status.applied.unwrap_or_default(),
            has_changed_state: false,
            has_errors: false,
        };
        let request = ApplyRequest { plan: saved, inputs, known_description_keys: Vec::new() };
        let (stop, graceful_stop, turns) = (self.interrupt.clone(), self.cancel.clone(), Some(self.turns.clone()));
        let mut events =
            project.stack.apply(request, operation::Options { stop, graceful_stop, turns, ..self.options() });
        let applied = CancellationToken::new();
        let follow = async {
            while let Some(batch) = events.next_batch().await {
                self.record(project, batch, &mut progress);
                self.host.wait_for_log().await;
            }
            applied.cancel();
        };
        tokio::join!(follow, self.keep_applied_files(&applied));
        self.masker.long_texts.clear();
        self.status.applied = Some(progress.applied);
        if progress.has_changed_state {
            let unused = DependencySets::unused(&progress.entries).into_iter().map(|key| (key, None));
            self.host.record(unused.collect(), Vec::new(), Box::new(drop));
        }
        self.host.flush().await?;
        let outcome = match self.check_cancelled() {
            Ok(()) if progress.has_errors => Err(Stop::failed("The apply has errors.")),
            outcome => outcome,
        };
        let has_new_outputs =
            self.end_outputs(project, &plan, progress.outputs, &progress.entries, outcome.is_ok()).await?;
        outcome.map(|()| progress.has_changed_state || has_new_outputs)
    }

    /// The plan holds the values of all but ephemeral variables. The engine refuses a saved plan if another differs.
    fn apply_inputs(&self, project: &Project, plan: &Planned) -> Result<Inputs, Stop> {
        let variables = &project.stack.config.root.variables;
        let is_needed = |name: &str| self.applies_saved_plan() || variables.get(name).is_some_and(|it| it.ephemeral);
        if !variables.keys().any(|name| is_needed(name)) {
            return Ok(Inputs::new());
        }
        let mut diagnostics = Diagnostics::new();
        let mut values = self.given_values(project, &plan.upstream, &mut diagnostics);
        // The engine would fall back on a default, and apply something else than was meant.
        for name in plan.stored.ephemeral_inputs.iter().filter(|name| !values.contains_key(name.as_str())) {
            let detail = format!(
                "The plan was made with a value for `{name}`, which is ephemeral and so was not saved. Give it again \
                 with `--var`, `--var-file` or TF_VAR_{name}."
            );
            diagnostics.push(Diagnostic::error("No value for ephemeral variable", detail));
        }
        self.refuse_errors(project, &diagnostics, "The variables have errors.")?;
        values.retain(|name, _| is_needed(name));
        Ok(for_engine(values))
    }

    pub(super) fn summary(&self) -> String {
        let what = match self.spec.mode() {
            PlanMode::Normal => "apply",
            PlanMode::RefreshOnly => "refresh",
            PlanMode::Destroy => "destroy",
        };
        if self.status.round == 1 { what.to_owned() } else { format!("{what}, round {}", self.status.round) }
    }

    fn record(&self, project: &Project, batch: Batch<operation::Event<AppliedChange>>, progress: &mut Progress) {
        let mut changes = Vec::new();
        // An action has no pending operation, so its start has to be in the log before it runs.
        let mut begins_action = false;
        let mut events = Vec::with_capacity(batch.events.len());
        for event in batch.events {
            match event {
                operation::Event::Change(mut change) => {
                    progress.outputs.hold_back(&mut change);
                    changes.extend(change.raw.into_iter().filter_map(|raw| progress.patch(raw)));
                    events.extend(change.descriptions.into_iter().map(Event::AppliedChange));
                }
                operation::Event::Progress(event) => {
                    progress.applied += event.event.as_ref().map(Totals::done_by).unwrap_or_default();
                    begins_action |= matches!(
                        &event.event,
                        Some(stack_change_progress::Event::ActionInvocationStatus(it)) if it.status() == Status::Running
                    );
                    events.push(Event::Progress(event));
                }
                operation::Event::Diagnostic(diagnostic, about) => {
                    progress.has_errors |= diagnostic.is_error();
                    events.push(Event::Diagnostic(project.describe_about(&diagnostic, about.as_deref())));
                }
            }
        }
        match progress.outputs.hide_echoed(&self.masker.secrets, &changes) {
            Ok(record) => changes.extend(record),
            Err(error) => tracing::error!(%error, "cannot record the values to hide"),
        }
        if changes.is_empty() && !begins_action {
            events.into_iter().for_each(|event| self.log(event));
            return batch.receipt.confirm();
        }
        let confirm = |stored: Result<(), String>| match stored {
            Ok(()) => batch.receipt.confirm(),
            Err(reason) => batch.receipt.fail(&reason),
        };
        let mut entries = Vec::with_capacity(events.len());
        events.into_iter().for_each(|event| self.masker.pass(event, &mut |entry| entries.push(entry)));
        self.host.record(changes, entries, Box::new(confirm));
    }
}
