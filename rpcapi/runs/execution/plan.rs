//! The planning of a round: by the engine, or from a saved plan.

use std::sync::Arc;

use prost_types::Any;
use stackwire_addrs::ComponentInstanceAddr;
use stackwire_engine::{Adoption, Input, Inputs, Values};
use stackwire_lang::diagnostic::Diagnostics;
use stackwire_lang::value::Value;
use stackwire_store::Snapshot;
use tonic::Status;

use super::tally::Tally;
use super::{Execution, Stop};
use crate::encoding::RawState;
use crate::operation::{self, PlanRequest};
use crate::proto::terraform1::stacks::PlanMode;
use crate::proto::v1::event::Event;
use crate::proto::v1::run_status::Phase;
use crate::proto::v1::{self, StartRunsRequest};
use crate::runs::graph::component_graph;
use crate::runs::log::{Piece, persistently};
use crate::runs::project::Project;
use crate::runs::publish::Outside;
use crate::runs::saved_plan::StoredPlan;
use crate::runs::{blocking, inputs, state, status_of};

/// A plan that has no errors.
pub(super) struct Planned {
    /// The state that it was made from.
    pub(super) snapshot: Snapshot,
    pub(super) raw: Vec<Any>,
    /// The names of the ephemeral variables that were given a value.
    pub(super) ephemeral_inputs: Vec<String>,
    pub(super) tally: Tally,
}

pub(in crate::runs) fn adoptions(request: &StartRunsRequest) -> Result<Vec<Adoption>, Status> {
    let adoption = |adoption: &v1::Adoption| {
        let parsed = ComponentInstanceAddr::parse_with_object(&adoption.address);
        let (component, object) = parsed.map_err(|error| Status::invalid_argument(error.to_string()))?;
        if adoption.id.is_empty() || object.deposed.is_some() {
            return Err(Status::invalid_argument("an adoption needs an id, and the address of a current object"));
        }
        Ok(Adoption { component, instance: object.instance, id: adoption.id.as_str().into() })
    };
    request.adoptions.iter().map(adoption).collect()
}

/// Whether a variable that is given no value keeps the one that it was last applied with, as suits a run that is
/// not about a new configuration.
pub(in crate::runs) fn reuses_variables(request: &StartRunsRequest, mode: PlanMode) -> bool {
    mode == PlanMode::Destroy || !request.adoptions.is_empty() || !request.saved_plans.is_empty()
}

pub(super) fn for_engine(values: Values) -> Inputs {
    values.into_iter().map(|(name, value)| (name, Input { value, span: None })).collect()
}

impl Execution {
    pub(super) async fn plan(&mut self, project: &Project) -> Result<Planned, Stop> {
        self.check_cancelled()?;
        self.enter(Phase::Planning, Vec::new());
        let read = persistently(&self.cancel, || self.store.read_state(&self.deployment, None));
        let snapshot = read.await.map_err(status_of)?;
        let (state, snapshot) = blocking(move || state::decode(&snapshot).map(|state| (state, snapshot))).await??;

        let mut tally = Tally::new(&state.state, self.spec.mode());
        let (raw, ephemeral_inputs) =
            if let Some(planner) = self.spec.saved_plans.first().filter(|_| self.applies_saved_plan()) {
                self.recall_saved_plan(planner, snapshot.version, &mut tally).await?
            } else {
                self.plan_afresh(project, state, &mut tally).await?
            };
        (self.status.planned, self.status.has_changes) = (Some(tally.totals()), tally.has_changes());
        self.status.deferrals = tally.deferrals();
        self.enter(Phase::Planned, tally.explain_deferrals());
        Ok(Planned { snapshot, raw, ephemeral_inputs, tally })
    }

    pub(super) fn applies_saved_plan(&self) -> bool {
        self.status.round == 1 && !self.spec.saved_plans.is_empty()
    }

    pub(super) async fn save(&self, plan: Planned) -> Result<(), Stop> {
        if !self.spec.save_plan {
            return Ok(());
        }
        self.log.save_plan(StoredPlan::encoded(plan.snapshot.version, plan.raw, plan.ephemeral_inputs));
        self.flush().await
    }

    /// The values that are given to variables. Secrets are read anew each time, since they may have been renewed.
    pub(super) async fn given_values(&self, project: &Project, diagnostics: &mut Diagnostics) -> Result<Values, Stop> {
        let (variables, deployments) = (&project.stack.config.root.variables, &project.deployments);
        let outside = Outside::read(&self.store, deployments, &self.cancel).await?;
        let given = if self.spec.inputs.is_empty() { &self.belongings.inputs[..] } else { &self.spec.inputs };
        let evaluate = |outside: &Outside, diagnostics: &mut Diagnostics| {
            let of_deployment = deployments.inputs(&self.deployment.name, Some(&outside.surroundings()), diagnostics);
            inputs::resolve(variables, of_deployment, given, diagnostics)
        };
        // A stack can be destroyed after one that it reads, since its state has the values that it was applied with.
        if self.spec.mode() == PlanMode::Destroy {
            let mut excused = Diagnostics::new();
            let mut values = evaluate(&outside.excusing_missing(deployments), &mut excused);
            let is_at_hand = |(name, value): (&Arc<str>, &Value)| value.is_wholly_known() || !variables[name].ephemeral;
            if !excused.has_errors() && values.iter().all(is_at_hand) {
                values.retain(|_, value| value.is_wholly_known());
                return Ok(values);
            }
        }
        Ok(evaluate(&outside, diagnostics))
    }

    async fn plan_inputs(&self, project: &Project, recorded: &Values) -> Result<Inputs, Stop> {
        let (variables, mut diagnostics) = (&project.stack.config.root.variables, Diagnostics::new());
        let mut values = self.given_values(project, &mut diagnostics).await?;
        if reuses_variables(&self.spec, self.spec.mode()) {
            for (name, value) in
                recorded.iter().filter(|(name, _)| variables.get(*name).is_some_and(|it| !it.ephemeral))
            {
                // The later rounds of a saved plan go on with the values that it was made with.
                if !self.spec.saved_plans.is_empty() || !values.contains_key(name) {
                    values.insert(name.clone(), value.clone());
                }
            }
        }
        if !diagnostics.has_errors() {
            inputs::require(variables, &values, &self.deployment.name, &mut diagnostics);
        }
        self.refuse_errors(project, &diagnostics, "The variables have errors.")?;
        Ok(for_engine(values))
    }

    async fn plan_afresh(
        &self,
        project: &Project,
        state: RawState,
        tally: &mut Tally,
    ) -> Result<(Vec<Any>, Vec<String>), Stop> {
        if self.status.round == 1
            && let Some(graph) = component_graph(&project.stack.config.root)
        {
            self.log.push(Event::Graph(graph));
        }
        let inputs = self.plan_inputs(project, &state.state.variables).await?;
        let is_ephemeral = |name: &str| project.stack.config.root.variables.get(name).is_some_and(|it| it.ephemeral);
        let ephemeral = inputs.iter().filter(|(name, input)| is_ephemeral(name) && !input.value.is_null());
        let ephemeral_inputs = ephemeral.map(|(name, _)| name.to_string()).collect();
        let adoptions = if self.status.round == 1 { adoptions(&self.spec)? } else { Vec::new() };
        let keeps_raw = self.spec.save_plan || !self.spec.plan_only;
        let mut events =
            project.stack.plan(PlanRequest { mode: self.spec.mode(), state, inputs, adoptions }, self.options());

        let mut raw = Vec::new();
        while let Some(batch) = events.next_batch().await {
            for event in batch.events {
                match event {
                    operation::Event::Change(change) => {
                        raw.extend(change.raw.into_iter().filter(|_| keeps_raw));
                        change.descriptions.into_iter().for_each(|it| self.note(Event::PlannedChange(it), tally));
                    }
                    operation::Event::Progress(progress) => self.note(Event::Progress(progress), tally),
                    operation::Event::Diagnostic(it) => self.note(Event::Diagnostic(project.describe(&it)), tally),
                }
            }
            self.log.room().await;
            batch.receipt.confirm();
        }
        self.check_cancelled()?;
        if tally.is_applyable() { Ok((raw, ephemeral_inputs)) } else { Err(Stop::failed("The plan has errors.")) }
    }

    /// Copies the plan's events from the log of the run that made it, so that this run's log tells the whole story.
    async fn recall_saved_plan(
        &self,
        planner: &str,
        state_version: u64,
        tally: &mut Tally,
    ) -> Result<(Vec<Any>, Vec<String>), Stop> {
        let plan = StoredPlan::load(&self.store, planner, state_version, &self.cancel).await?;
        let mut next = 1;
        loop {
            let page = persistently(&self.cancel, || self.store.read_log(planner, next)).await.map_err(status_of)?;
            let Some(last) = page.chunks.last() else { return Ok((plan.raw, plan.ephemeral_inputs)) };
            next = last.last + 1;
            for piece in Piece::all_of(&page.chunks)? {
                for event in piece.from(piece.first, true).events() {
                    match event.map_err(|error| Status::data_loss(error.to_string()))?.event {
                        Some(Event::Status(_)) | None => {}
                        Some(event) => self.note(event, tally),
                    }
                }
                self.log.room().await;
            }
        }
    }

    fn note(&self, event: Event, tally: &mut Tally) {
        tally.add(&event);
        self.log.push(event);
    }
}
