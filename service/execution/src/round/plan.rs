//! The planning of a round: by the engine, or from a saved plan.

use std::sync::Arc;

use stackwire_config::deployment::DeploymentEnv;
use stackwire_engine::{Input, Inputs, Refresh, Values};
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::value::Value;
use stackwire_model::Snapshot;
use stackwire_proto::terraform1::stacks::PlanMode;
use stackwire_proto::v1::event::Event;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::start_runs_request;
use stackwire_rpcapi::encoding::{RawPlan, RawState};
use stackwire_rpcapi::operation::{self, PlanRequest};
use stackwire_rpcapi::secrets::Wanted;
use stackwire_rpcapi::state;
use tokio::task::spawn_blocking;

use super::Execution;
use super::descriptions::Descriptions;
use crate::graph::component_graph;
use crate::project::Project;
use crate::publish::{PlannedOutputs, PublishPlan, Upstream};
use crate::request::{adoptions, reuses_variables};
use crate::review::{Review, Reviewed, Tally};
use crate::saved_plan::StoredPlan;
use crate::{Stop, inputs};

/// A plan that has no errors.
pub(super) struct Planned {
    /// The state that it was made from.
    pub(super) snapshot: Snapshot,
    pub(super) stored: StoredPlan,
    /// It defers nothing.
    pub(super) is_complete: bool,
    /// Sentences that say what it defers.
    pub(super) deferred: Vec<String>,
    /// What other stacks had published when it was made.
    pub(super) upstream: Upstream,
    pub(super) outputs: PlannedOutputs,
    pub(super) publish: PublishPlan,
}

pub(crate) fn for_engine(values: Values) -> Inputs {
    values.into_iter().map(|(name, value)| (name, Input { value, span: None })).collect()
}

impl Execution<'_> {
    pub(super) async fn plan(&mut self, project: &Project) -> Result<(Planned, Tally), Stop> {
        self.check_cancelled()?;
        self.enter(Phase::Planning, Vec::new());
        self.get_identity_tokens(project, false).await?;
        let snapshot = self.host.state().await?;
        if self.spec.plan_only
            && let Some(run) = self.host.apply_under_way().await?
        {
            let detail = format!(
                "Run {run} is applying changes to this deployment. This plan is made from version {} of the state, \
                 which may not have them yet.",
                snapshot.version
            );
            self.warn("An apply is under way", detail);
        }
        let (state, snapshot) =
            spawn_blocking(move || state::decode(&snapshot.entries).map(|state| (state, snapshot))).await??;

        self.learn_from_state(project, state.state.clone(), &snapshot).await?;
        let upstream = Upstream::read(self.host, &project.deployments, &self.deployment.name).await?;
        self.learn_from_upstream(project).await?;

        // The engine reports any error in this.
        let relocated = stackwire_engine::relocate(&project.stack.config, &state.state).ok().flatten();
        let moved = relocated.map_or_else(|| state.state.clone(), |it| Arc::new(it.state));
        let mut review = Review::new(&state.state, &moved, &project.stack.config, self.spec.mode());
        review.tally.lists_created = self.spec.targeting.as_ref().is_some_and(|it| !it.replace.is_empty());
        let mut stored = match self.spec.saved_plans.first() {
            Some(planner) if self.applies_saved_plan() => {
                let stored = StoredPlan::load(planner, self.host.saved_plan(planner).await?, snapshot.version)?;
                stored.check_upstream(&upstream, self.spec.mode() == PlanMode::Destroy).map_err(Stop::stale)?;
                self.learn_from_plan(&stored);
                self.restore_planned_files(project, &stored).await?;
                self.copy_plan_events(planner, &mut review).await?;
                stored
            }
            _ => {
                if let Some(graph) = component_graph(&project.stack.config.root, &moved) {
                    self.log(Event::Graph(graph));
                }
                self.plan_with_engine(project, (state, snapshot.version), &upstream, &mut review).await?
            }
        };
        let mut diagnostics = Diagnostics::new();
        let publish =
            self.publisher(project, &upstream).plan(self.mode_for_outputs(), &review.outputs, &mut diagnostics).await?;
        self.refuse_errors(project, &diagnostics, "The published outputs have errors.")?;
        stored.check_published(&publish).map_err(Stop::stale)?;
        let undeclared =
            if review.builds_from_nothing() { self.undeclared_with_objects(project).await? } else { Vec::new() };

        let is_promoted =
            self.status.round > 1 || !project.stack.config.operations.promotions.contains_key(&*self.deployment.name);
        let unpromoted = if is_promoted { Vec::new() } else { self.host.unpromoted().await? };
        let Reviewed { tally, outputs, stored_changes, hazards } =
            review.finish(&publish, &self.deployment.name, &undeclared, &unpromoted)?;
        stored.created = [&self.created[..], tally.created()].concat();
        (self.status.left_out, self.status.left_out_count) = tally.left_out();
        stored_changes.into_iter().for_each(|change| self.log(Event::StoredChange(change)));
        self.status.planned = Some(tally.totals());
        self.status.has_changes = tally.has_changes();
        self.status.deferrals = tally.deferrals();
        self.status.hazards = hazards;
        self.status.state_version = snapshot.version;
        (self.status.unchanged_count, self.status.unread_count) = (tally.unchanged, tally.unread);
        if tally.unread > 0 {
            self.status.last_read_time = self.host.last_full_read().await?.map(Into::into);
        }
        let (is_complete, deferred) = (tally.is_complete(), tally.explain_deferrals());
        self.status = self.host.review(self.status.clone()).await?;
        self.enter(Phase::Planned, deferred.clone());
        Ok((Planned { snapshot, stored, is_complete, deferred, upstream, outputs, publish }, tally))
    }

    /// The stack's deployments that hold objects and have left the configuration.
    async fn undeclared_with_objects(&self, project: &Project) -> Result<Vec<String>, Stop> {
        let mut names = self.host.deployments_with_objects().await?;
        names.retain(|name| !project.declares(name));
        Ok(names)
    }

    pub(super) fn applies_saved_plan(&self) -> bool {
        self.status.round == 1 && !self.spec.saved_plans.is_empty()
    }

    pub(super) async fn save(&self, project: &Project, mut plan: Planned) -> Result<(), Stop> {
        if !self.spec.save_plan {
            return Ok(());
        }
        self.seal(project, &mut plan.stored, true).await?;
        self.host.save_plan(plan.stored.encoded(&plan.upstream, &plan.publish));
        self.host.flush().await
    }

    /// The values that are given to variables. Secrets are read anew each time, since they may have been renewed.
    pub(super) fn given_values(&self, project: &Project, upstream: &Upstream, diagnostics: &mut Diagnostics) -> Values {
        let mut values = self.evaluate_inputs(project, upstream, diagnostics);
        self.learn_from_inputs(project, &mut values);
        values
    }

    fn evaluate_inputs(&self, project: &Project, upstream: &Upstream, diagnostics: &mut Diagnostics) -> Values {
        let variables = &project.stack.config.root.variables;
        let deployments = &project.deployments;
        let evaluate = |upstream: &Upstream, diagnostics: &mut Diagnostics| {
            let environment = &|name: &str| self.identity_tokens.variable(name);
            let around = DeploymentEnv { environment, ..upstream.surroundings() };
            let of_deployment = deployments.inputs(&self.deployment.name, Some(&around), diagnostics);
            inputs::resolve(variables, of_deployment, &self.inputs, diagnostics)
        };
        // A stack can be destroyed after one that it reads, since its state has the values that it was applied with.
        if self.spec.mode() == PlanMode::Destroy {
            let mut ignored = Diagnostics::new();
            let mut values = evaluate(&upstream.with_missing_as_unknown(deployments), &mut ignored);
            let is_available =
                |(name, value): (&Arc<str>, &Value)| value.is_wholly_known() || !variables[name].ephemeral;
            if !ignored.has_errors() && values.iter().all(is_available) {
                values.retain(|_, value| value.is_wholly_known());
                return values;
            }
        }
        evaluate(upstream, diagnostics)
    }

    fn plan_inputs(&self, project: &Project, upstream: &Upstream, recorded: &Values) -> Result<Inputs, Stop> {
        let variables = &project.stack.config.root.variables;
        let mut diagnostics = Diagnostics::new();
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

    async fn plan_with_engine(
        &self,
        project: &Project,
        (state, version): (RawState, u64),
        upstream: &Upstream,
        review: &mut Review<'_>,
    ) -> Result<StoredPlan, Stop> {
        let inputs = self.plan_inputs(project, upstream, &state.state.variables)?;
        let is_ephemeral = |name: &str| project.stack.config.root.variables.get(name).is_some_and(|it| it.ephemeral);
        let ephemeral = inputs.iter().filter(|(name, input)| is_ephemeral(name) && !input.value.is_null());
        let ephemeral_inputs = ephemeral.map(|(name, _)| name.to_string()).collect();
        let adoptions = if self.status.round == 1 { adoptions(&self.spec)? } else { Vec::new() };
        let keeps_raw = self.spec.save_plan || !self.spec.plan_only;
        let (targeting, replace) = crate::targeting::parse(&self.spec)?;
        let created = if self.status.round == 1 { None } else { Some(crate::targeting::parse_all(&self.created)?) };
        // An update or a delete that has failed may have gone through all the same, and the state does not say so.
        let spares_reads =
            self.spec.refresh() == start_runs_request::Refresh::Changed && !self.host.has_failed_change().await?;
        let refresh = if spares_reads { Refresh::Changed } else { Refresh::All };
        let raw = if keeps_raw { RawPlan::BesideState } else { RawPlan::Unneeded };
        let request =
            PlanRequest { mode: self.spec.mode(), state, inputs, adoptions, targeting, replace, created, refresh, raw };
        let mut events = project.stack.plan(request, self.options());

        let mut raw = Vec::new();
        let mut descriptions = Descriptions::default();
        while let Some(batch) = events.next_batch().await {
            for event in batch.events {
                match event {
                    operation::Event::Change(change) => {
                        if keeps_raw {
                            raw.extend(change.raw);
                        }
                        for change in change.descriptions {
                            if let Some((provider, kind, name)) = descriptions.new_type(&change)
                                && let Some(schema) = project.stack.type_schema(&provider, kind, &name).await
                            {
                                self.log(Event::Schema(schema));
                            }
                            if let Some(change) = descriptions.unless_held(change) {
                                self.review_and_log(Event::PlannedChange(change), review);
                            }
                        }
                    }
                    operation::Event::Progress(progress) => {
                        descriptions.note(&progress);
                        self.review_and_log(Event::Progress(progress), review);
                    }
                    operation::Event::Diagnostic(it, about) => {
                        self.review_and_log(Event::Diagnostic(project.describe_about(&it, about.as_deref())), review)
                    }
                }
            }
            self.host.wait_for_log().await;
            batch.receipt.confirm();
        }
        for change in descriptions.into_held() {
            self.review_and_log(Event::PlannedChange(change), review);
            self.host.wait_for_log().await;
        }
        self.masker.long_texts.clear();
        self.check_cancelled()?;
        if !review.tally.is_applyable() {
            return Err(Stop::failed("The plan has errors."));
        }
        let echoed = self.masker.secrets.found_in_raw(raw.iter().map(|part| &part.value[..]), Wanted::EPHEMERAL);
        let mut plan = StoredPlan::new(raw, ephemeral_inputs, version);
        plan.hidden = self.hidden.lock().union(&echoed).cloned().collect();
        Ok(plan)
    }

    /// Copies a saved plan's events from the log of the run that made it, so that this run's log is complete.
    async fn copy_plan_events(&self, planner: &str, review: &mut Review<'_>) -> Result<(), Stop> {
        let mut next = 1;
        loop {
            let events = self.host.events(planner, next).await?;
            let Some(last) = events.last() else { return Ok(()) };
            next = last.sequence + 1;
            for event in events {
                match event.event {
                    // Stored changes are worked out again, since they depend on other deployments too.
                    Some(Event::Status(_) | Event::StoredChange(_)) | None => {}
                    Some(event) => self.review_and_log(event, review),
                }
                self.host.wait_for_log().await;
            }
        }
    }

    fn review_and_log(&self, mut event: Event, review: &mut Review) {
        review.add(&mut event);
        self.log(event);
    }
}
