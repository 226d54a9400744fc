//! The planning of a round: by the engine, or from a saved plan.

use std::sync::Arc;

use stackwire_addrs::ComponentInstanceAddr;
use stackwire_engine::{Adoption, Input, Inputs, Values};
use stackwire_lang::diagnostic::Diagnostics;
use stackwire_lang::value::Value;
use stackwire_store::Snapshot;
use tonic::Status;

use super::review::{Review, Reviewed};
use super::tally::Tally;
use super::{Execution, Stop};
use crate::encoding::{Key, RawState};
use crate::operation::{self, PlanRequest};
use crate::proto::terraform1::stacks::PlanMode;
use crate::proto::v1::event::Event;
use crate::proto::v1::run_status::Phase;
use crate::proto::v1::{self, StartRunsRequest};
use crate::runs::graph::component_graph;
use crate::runs::log::{Piece, persistently};
use crate::runs::project::Project;
use crate::runs::publish::{PlannedOutputs, PublishPlan, Upstream};
use crate::runs::saved_plan::StoredPlan;
use crate::runs::{blocking, inputs, state, status_of};

/// A plan that has no errors.
pub(super) struct Planned {
    /// The state that it was made from.
    pub(super) snapshot: Snapshot,
    pub(super) stored: StoredPlan,
    pub(super) tally: Tally,
    /// What other stacks had published when it was made.
    pub(super) upstream: Upstream,
    pub(super) outputs: PlannedOutputs,
    pub(super) publish: PublishPlan,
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

        let upstream = Upstream::read(&self.store, &project.deployments, &self.deployment.name, &self.cancel).await?;

        let mut review = Review::new(&state.state, &project.stack.config.root, self.spec.mode());
        let stored = match self.spec.saved_plans.first() {
            Some(planner) if self.applies_saved_plan() => {
                let stored = StoredPlan::load(&self.store, planner, snapshot.version, &self.cancel).await?;
                stored.check_upstream(&upstream, self.spec.mode() == PlanMode::Destroy).map_err(Stop::failed)?;
                self.copy_plan_events(planner, &mut review).await?;
                stored
            }
            _ => self.plan_afresh(project, state, &upstream, &mut review).await?,
        };
        let mut diagnostics = Diagnostics::new();
        let publish =
            self.publisher(project, &upstream).plan(self.spec.mode(), &review.outputs, &mut diagnostics).await?;
        self.refuse_errors(project, &diagnostics, "The published outputs have errors.")?;
        stored.check_published(&publish).map_err(Stop::failed)?;
        let undeclared =
            if review.builds_from_nothing() { self.undeclared_with_objects(project).await? } else { Vec::new() };

        let Reviewed { tally, outputs, stored_changes, hazards } =
            review.finish(&publish, &self.deployment.name, &undeclared)?;
        stored_changes.into_iter().for_each(|change| self.log.push(Event::StoredChange(change)));
        self.status.planned = Some(tally.totals());
        self.status.has_changes = tally.has_changes();
        self.status.deferrals = tally.deferrals();
        self.status.hazards = hazards;
        self.enter(Phase::Planned, tally.explain_deferrals());
        Ok(Planned { snapshot, stored, tally, upstream, outputs, publish })
    }

    /// The stack's deployments that hold objects and have left the configuration.
    async fn undeclared_with_objects(&self, project: &Project) -> Result<Vec<String>, Stop> {
        let read = || self.store.deployments_holding(Some(self.deployment.stack.clone()), Key::OBJECT_PREFIXES);
        let names = persistently(&self.cancel, read).await.map_err(status_of)?.into_iter().map(|key| key.name);
        Ok(names.filter(|name| project.deployments.get(name).is_none()).collect())
    }

    pub(super) fn applies_saved_plan(&self) -> bool {
        self.status.round == 1 && !self.spec.saved_plans.is_empty()
    }

    pub(super) async fn save(&self, plan: Planned) -> Result<(), Stop> {
        if !self.spec.save_plan {
            return Ok(());
        }
        self.log.save_plan(plan.stored.encoded(plan.snapshot.version, &plan.upstream, &plan.publish));
        self.flush().await
    }

    /// The values that are given to variables. Secrets are read anew each time, since they may have been renewed.
    pub(super) fn given_values(&self, project: &Project, upstream: &Upstream, diagnostics: &mut Diagnostics) -> Values {
        let (variables, deployments) = (&project.stack.config.root.variables, &project.deployments);
        let given = if self.spec.inputs.is_empty() { &self.belongings.inputs[..] } else { &self.spec.inputs };
        let evaluate = |upstream: &Upstream, diagnostics: &mut Diagnostics| {
            let of_deployment = deployments.inputs(&self.deployment.name, Some(&upstream.surroundings()), diagnostics);
            inputs::resolve(variables, of_deployment, given, diagnostics)
        };
        // A stack can be destroyed after one that it reads, since its state has the values that it was applied with.
        if self.spec.mode() == PlanMode::Destroy {
            let mut excused = Diagnostics::new();
            let mut values = evaluate(&upstream.with_missing_as_unknown(deployments), &mut excused);
            let is_at_hand = |(name, value): (&Arc<str>, &Value)| value.is_wholly_known() || !variables[name].ephemeral;
            if !excused.has_errors() && values.iter().all(is_at_hand) {
                values.retain(|_, value| value.is_wholly_known());
                return values;
            }
        }
        evaluate(upstream, diagnostics)
    }

    fn plan_inputs(&self, project: &Project, upstream: &Upstream, recorded: &Values) -> Result<Inputs, Stop> {
        let (variables, mut diagnostics) = (&project.stack.config.root.variables, Diagnostics::new());
        let mut values = self.given_values(project, upstream, &mut diagnostics);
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
        upstream: &Upstream,
        review: &mut Review<'_>,
    ) -> Result<StoredPlan, Stop> {
        if self.status.round == 1
            && let Some(graph) = component_graph(&project.stack.config.root)
        {
            self.log.push(Event::Graph(graph));
        }
        let inputs = self.plan_inputs(project, upstream, &state.state.variables)?;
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
                        change.descriptions.into_iter().for_each(|it| self.note(Event::PlannedChange(it), review));
                    }
                    operation::Event::Progress(progress) => self.note(Event::Progress(progress), review),
                    operation::Event::Diagnostic(it) => self.note(Event::Diagnostic(project.describe(&it)), review),
                }
            }
            self.log.room().await;
            batch.receipt.confirm();
        }
        self.check_cancelled()?;
        if !review.tally.is_applyable() {
            return Err(Stop::failed("The plan has errors."));
        }
        Ok(StoredPlan::new(raw, ephemeral_inputs))
    }

    /// Copies a saved plan's events from the log of the run that made it, so that this run's log is complete.
    async fn copy_plan_events(&self, planner: &str, review: &mut Review<'_>) -> Result<(), Stop> {
        let mut next = 1;
        loop {
            let page = persistently(&self.cancel, || self.store.read_log(planner, next)).await.map_err(status_of)?;
            let Some(last) = page.chunks.last() else { return Ok(()) };
            next = last.last + 1;
            for piece in Piece::all_of(&page.chunks)? {
                for event in piece.from(piece.first, true).events() {
                    match event.map_err(|error| Status::data_loss(error.to_string()))?.event {
                        // Stored changes are worked out again, since they depend on other deployments too.
                        Some(Event::Status(_) | Event::StoredChange(_)) | None => {}
                        Some(event) => self.note(event, review),
                    }
                }
                self.log.room().await;
            }
        }
    }

    fn note(&self, mut event: Event, review: &mut Review) {
        review.add(&mut event);
        self.log.push(event);
    }
}
