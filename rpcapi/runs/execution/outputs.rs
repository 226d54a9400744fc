//! Stores a round's outputs when it ends, in one commit with what they publish.
//!
//! Invariant: an output keeps its last known value until a new one is known, and is marked stale meanwhile.
//! Invariant: an output is deleted, and a value withdrawn, only by a round that has done all its work.

use std::collections::BTreeMap;
use std::sync::Arc;

use stackwire_lang::diagnostic::Diagnostics;
use stackwire_lang::value::Value;
use stackwire_store::{Commit, Error, StateWrite, UsesWrite};

use super::plan::Planned;
use super::{Execution, Stop, unrecorded};
use crate::encoding::Key;
use crate::proto::terraform1::stacks::applied_change::ChangeDescription;
use crate::proto::terraform1::stacks::{AppliedChange, PlanMode};
use crate::proto::v1::event::Event;
use crate::runs::log::persistently;
use crate::runs::project::Project;
use crate::runs::publish::Upstream;
use crate::runs::state::{StoredOutputs, read_value};

/// The outputs of a round that is being applied.
pub(super) struct RoundOutputs {
    stored: StoredOutputs,
    /// What the engine has said of each. `None` deletes it.
    applied: BTreeMap<Arc<str>, Option<Value>>,
    descriptions: Vec<ChangeDescription>,
}

impl RoundOutputs {
    /// Takes the outputs out of one of the engine's changes.
    pub(super) fn hold_back(&mut self, change: &mut AppliedChange) {
        for raw in change.raw.extract_if(.., |raw| Key::output_name(&raw.key).is_some()) {
            let value = raw.value.map(|value| read_value(value).unwrap_or(Value::DYNAMIC));
            self.applied.insert(Key::output_name(&raw.key).unwrap_or_default().into(), value);
        }
        self.descriptions.extend(change.descriptions.extract_if(.., |it| Key::output_name(&it.key).is_some()));
    }

    fn after(&self, may_delete: bool) -> StoredOutputs {
        let mut after = self.stored.clone();
        for (name, applied) in &self.applied {
            let is_known = applied.as_ref().is_some_and(Value::is_wholly_known);
            if self.stored.is_known(name) && !is_known && (applied.is_some() || !may_delete) {
                after.stale.insert(name.clone());
                continue;
            }
            after.stale.remove(name);
            match applied {
                Some(value) => after.values.insert(name.clone(), value.clone()),
                None => after.values.remove(name),
            };
        }
        after
    }
}

impl Execution {
    /// Refuses a plan that other stacks' runs have made unsafe while it waited for approval.
    pub(super) async fn check_links(&self, project: &Project, plan: &Planned) -> Result<(), Stop> {
        let (mode, publisher) = (self.spec.mode(), self.publisher(project, &plan.upstream));
        let mut conflict = publisher.find_conflict(&plan.publish, mode, &plan.outputs).await?;
        if conflict.is_none() && mode != PlanMode::Destroy {
            let now = Upstream::read(&self.store, &project.deployments, &self.deployment.name, &self.cancel).await?;
            let withdrawn = plan.upstream.first_missing_in(&now);
            conflict = withdrawn.map(|it| format!("its upstream stack `{}` has withdrawn `{}`", it.stack, it.name));
        }
        match conflict {
            Some(cause) => Err(Stop::failed(format!("The plan is stale: {cause} since it was made. Make a new plan."))),
            None => Ok(()),
        }
    }

    /// Records what a crash in the apply must not hide: the outputs that go stale, and the upstream values in use.
    pub(super) async fn begin_outputs(&self, plan: &Planned) -> Result<RoundOutputs, Stop> {
        let before = StoredOutputs::read(&plan.snapshot.entries)?;
        let mut stored = before.clone();
        stored.stale.extend(plan.outputs.changed.iter().filter(|name| before.is_known(name)).cloned());
        let (changes, uses) = (stored.changes_since(&before)?, plan.upstream.uses());
        let mut commit = Commit::default();
        if !changes.is_empty() {
            commit.state =
                Some(StateWrite { base: plan.snapshot.version, summary: self.summary(), changes, publish: None });
        }
        if !uses.is_empty() && self.spec.mode() != PlanMode::Destroy {
            commit.uses = Some(UsesWrite::Add(uses));
        }
        self.commit(commit).await.map_err(|error| unrecorded(&error.to_string()))?;
        Ok(RoundOutputs { stored, applied: BTreeMap::new(), descriptions: Vec::new() })
    }

    /// Says whether an output has a new value.
    pub(super) async fn end_outputs(
        &self,
        project: &Project,
        plan: &Planned,
        round: RoundOutputs,
        has_succeeded: bool,
    ) -> Result<bool, Stop> {
        let is_last = has_succeeded && plan.tally.is_complete();
        let may_delete = if self.spec.mode() == PlanMode::Destroy { is_last } else { has_succeeded };
        let uses = match self.spec.mode() {
            PlanMode::Normal if is_last => Some(UsesWrite::Replace(plan.upstream.uses())),
            PlanMode::Destroy if is_last => Some(UsesWrite::Replace(Vec::new())),
            _ => None,
        };
        let publisher = self.publisher(project, &plan.upstream);
        let (after, diagnostics) = loop {
            let (mut after, mut diagnostics) = (round.after(may_delete), Diagnostics::new());
            let publish = publisher.conclude(&plan.publish, &mut after, may_delete, &mut diagnostics).await?;
            let changes = after.changes_since(&round.stored)?;
            let mut commit = Commit { uses: uses.clone(), ..Commit::default() };
            if !changes.is_empty() || !publish.changes.is_empty() {
                let (base, summary) = (plan.snapshot.version, self.summary());
                commit.state = Some(StateWrite { base, summary, changes, publish: Some(publish) });
            }
            match self.commit(commit).await {
                Ok(()) => break (after, diagnostics),
                Err(Error::PublishedMeanwhile) => {}
                Err(error) => return Err(Stop::failed(format!("The outputs cannot be stored: {error}."))),
            }
        };
        let is_stored = |description: &ChangeDescription| {
            Key::output_name(&description.key).is_some_and(|name| !after.stale.contains(name))
        };
        round.descriptions.into_iter().filter(is_stored).for_each(|it| self.log.push(Event::AppliedChange(it)));
        self.refuse_errors(project, &diagnostics, "A published output has errors, and keeps its last value.")?;
        Ok(after.values != round.stored.values)
    }

    /// Writes beside the log, which must have been flushed if it holds changes to state.
    async fn commit(&self, commit: Commit) -> Result<(), Error> {
        if commit.state.is_none() && commit.uses.is_none() {
            return Ok(());
        }
        persistently(&self.service.0.dispatcher.out_of_patience, || self.store.commit(&self.lease, commit.clone()))
            .await
    }
}
