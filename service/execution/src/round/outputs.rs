//! Stores a round's outputs when it ends, in one commit with what they publish.
//!
//! Invariant: an output keeps its last known value until a new one is known, and is marked stale meanwhile.
//! Invariant: an output is deleted, and a value withdrawn, only by a round that has done all its work.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use stackwire_hcl::diagnostic::Diagnostics;
use stackwire_hcl::value::Value;
use stackwire_model::{StateChange, StateWrite, UsesWrite};
use stackwire_proto::terraform1::stacks::applied_change::ChangeDescription;
use stackwire_proto::terraform1::stacks::{AppliedChange, PlanMode};
use stackwire_proto::v1::event::Event;
use stackwire_rpcapi::encoding::Key;
use stackwire_rpcapi::secrets::{Secrets, Wanted};
use stackwire_rpcapi::state::{StoredOutputs, read_value};

use super::Execution;
use super::plan::Planned;
use crate::project::Project;
use crate::publish::Upstream;
use crate::{Error, HostError, Stop};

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

    /// Gives the write that records the ephemeral values which a provider has put into these objects.
    pub(super) fn hide_echoed(
        &mut self,
        secrets: &Secrets,
        changes: &[StateChange],
    ) -> Result<Vec<StateChange>, Error> {
        let written = changes.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
        let echoed = secrets.found_in_raw(objects_among(written), Wanted::EPHEMERAL);
        if echoed.is_subset(&self.stored.hidden) {
            return Ok(Vec::new());
        }
        let before = self.stored.clone();
        self.stored.hidden.extend(echoed);
        Ok(self.stored.changes_since(&before)?)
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

fn objects_among<'a>(entries: impl IntoIterator<Item = (&'a String, &'a Bytes)>) -> impl Iterator<Item = &'a [u8]> {
    entries.into_iter().filter(|(key, _)| Key::is_of_object(key)).map(|(_, value)| &value[..])
}

impl Execution<'_> {
    /// Refuses a plan that other stacks' runs have made unsafe while it waited for approval.
    pub(super) async fn check_links(&self, project: &Project, plan: &Planned) -> Result<(), Stop> {
        let mode = self.mode_for_outputs();
        let publisher = self.publisher(project, &plan.upstream);
        let mut conflict = publisher.find_conflict(&plan.publish, mode, &plan.outputs).await?;
        if conflict.is_none() && self.spec.mode() != PlanMode::Destroy {
            let now = Upstream::read(self.host, &project.deployments, &self.deployment.name).await?;
            let withdrawn = plan.upstream.first_missing_in(&now);
            conflict = withdrawn.map(|it| format!("its upstream stack `{}` has withdrawn `{}`", it.stack, it.name));
        }
        match conflict {
            Some(cause) => Err(Stop::stale(format!("The plan is stale: {cause} since it was made. Make a new plan."))),
            None => Ok(()),
        }
    }

    /// Records what a crash in the apply must not hide: the outputs that go stale, and the upstream values in use.
    pub(super) async fn begin_outputs(&self, plan: &Planned) -> Result<RoundOutputs, Stop> {
        let before = StoredOutputs::read(&plan.snapshot.entries)?;
        let mut stored = before.clone();
        stored.stale.extend(plan.outputs.changed.iter().filter(|name| before.is_known(name)).cloned());
        stored.hidden.extend(plan.stored.hidden.iter().cloned());
        let changes = stored.changes_since(&before)?;
        let mut state = None;
        if !changes.is_empty() {
            state = Some(StateWrite {
                base: plan.snapshot.version,
                summary: self.summary(),
                changes,
                ..Default::default()
            });
        }
        let upstream_values = plan.upstream.uses();
        let mut uses = None;
        if !upstream_values.is_empty() && self.spec.mode() != PlanMode::Destroy {
            uses = Some(UsesWrite::Add(upstream_values));
        }
        self.host.commit(state, uses).await.map_err(Stop::unrecorded)?;
        Ok(RoundOutputs { stored, applied: BTreeMap::new(), descriptions: Vec::new() })
    }

    /// Says whether an output has a new value.
    pub(super) async fn end_outputs(
        &self,
        project: &Project,
        plan: &Planned,
        round: RoundOutputs,
        entries: &HashMap<String, Bytes>,
        has_succeeded: bool,
    ) -> Result<bool, Stop> {
        let is_last = has_succeeded && plan.is_complete;
        let may_delete = if self.spec.mode() == PlanMode::Destroy { is_last } else { has_succeeded };
        // What is left out may still hold earlier upstream values and secrets.
        let is_last = is_last && !self.spec.leaves_something_out();
        let uses = match self.spec.mode() {
            PlanMode::Normal if is_last => Some(UsesWrite::Replace(plan.upstream.uses())),
            PlanMode::Destroy if is_last => Some(UsesWrite::Replace(Vec::new())),
            _ => None,
        };
        let publisher = self.publisher(project, &plan.upstream);
        let (after, diagnostics) = loop {
            let mut after = round.after(may_delete);
            if is_last && self.spec.mode() != PlanMode::RefreshOnly {
                after.hidden =
                    plan.stored.hidden.iter().filter(|_| self.spec.mode() == PlanMode::Normal).cloned().collect();
            }
            after.hidden.extend(after.values.values().flat_map(|value| self.masker.secrets.found_in(value)));
            // A value that the run no longer uses stays hidden while an object holds it.
            let unused = Secrets::default();
            unused.add_texts(round.stored.hidden.difference(&after.hidden));
            after.hidden.extend(unused.found_in_raw(objects_among(entries), Wanted::default()));
            let mut diagnostics = Diagnostics::new();
            let publish = publisher.conclude(&plan.publish, &mut after, may_delete, &mut diagnostics).await?;
            let changes = after.changes_since(&round.stored)?;
            let mut state = None;
            if !changes.is_empty() || !publish.changes.is_empty() {
                let base = plan.snapshot.version;
                let summary = self.summary();
                state = Some(StateWrite { base, summary, changes, publish: Some(publish), ..Default::default() });
            }
            match self.host.commit(state, uses.clone()).await {
                Ok(()) => break (after, diagnostics),
                Err(HostError::PublishedMeanwhile) => {}
                Err(error) => return Err(Stop::failed(format!("The outputs cannot be stored: {error}."))),
            }
        };
        let is_stored = |description: &ChangeDescription| {
            Key::output_name(&description.key).is_some_and(|name| !after.stale.contains(name))
        };
        round.descriptions.into_iter().filter(is_stored).for_each(|it| self.log(Event::AppliedChange(it)));
        self.refuse_errors(project, &diagnostics, "A published output has errors, and keeps its last value.")?;
        Ok(after.values != round.stored.values)
    }
}
