//! Goes through a plan's events once, for all that approval and the apply need to know of it.

use stackwire_config::stack::Stack;
use stackwire_engine::State;
use stackwire_lang::value::Value;
use tonic::Status;

use super::hazards::{Hazards, InterruptedCreates};
use super::stored_changes::StoredChanges;
use super::tally::Tally;
use crate::encoding::values::read_described;
use crate::proto::terraform1::stacks::planned_change::OutputValue;
use crate::proto::terraform1::stacks::planned_change::change_description::Description;
use crate::proto::terraform1::stacks::{ChangeType, PlanMode};
use crate::proto::v1::event::Event;
use crate::proto::v1::{Hazard, StoredChange};
use crate::runs::publish::{PlannedOutputs, PublishPlan};

pub(super) struct Review<'a> {
    mode: PlanMode,
    had_objects: bool,
    pub(super) tally: Tally,
    pub(super) outputs: PlannedOutputs,
    stored_changes: StoredChanges<'a>,
    interrupted: InterruptedCreates,
    hazards: Hazards,
}

pub(super) struct Reviewed {
    pub(super) tally: Tally,
    pub(super) outputs: PlannedOutputs,
    pub(super) stored_changes: Vec<StoredChange>,
    pub(super) hazards: Vec<Hazard>,
}

impl<'a> Review<'a> {
    pub(super) fn new(state: &State, root: &'a Stack, mode: PlanMode) -> Self {
        Self {
            mode,
            had_objects: state.components.values().any(|component| !component.objects.is_empty()),
            tally: Tally::new(state, mode),
            outputs: PlannedOutputs::default(),
            stored_changes: StoredChanges::new(state, root, mode),
            interrupted: InterruptedCreates::new(state, root),
            hazards: Hazards::default(),
        }
    }

    pub(super) fn add(&mut self, event: &mut Event) {
        if let Event::PlannedChange(change) = event
            && let Some(description) = &mut change.description
        {
            match description {
                Description::OutputValuePlanned(output) => self.add_output(output),
                Description::ResourceInstancePlanned(resource) => self.interrupted.add(resource, false),
                Description::ResourceInstanceDeferred(deferred) => {
                    deferred.resource_instance.iter().for_each(|resource| self.interrupted.add(resource, true));
                }
                _ => {}
            }
            self.stored_changes.add(description, &mut self.hazards);
        }
        self.tally.add(event);
    }

    fn add_output(&mut self, output: &mut OutputValue) {
        let values = output.values.get_or_insert_default();
        let value = values.new.as_ref().and_then(|value| read_described(value).ok()).unwrap_or(Value::DYNAMIC);
        // A refresh creates nothing, so what it does not know now it never will, and the output keeps its value.
        if self.mode == PlanMode::RefreshOnly && !value.is_wholly_known() {
            values.new.clone_from(&values.old);
            output.actions = vec![ChangeType::Noop.into()];
        }
        if output.actions().any(|action| action != ChangeType::Noop) {
            self.outputs.changed.insert(output.name.as_str().into());
        }
        if output.actions().all(|action| action != ChangeType::Delete) {
            self.outputs.values.insert(output.name.as_str().into(), value);
        }
    }

    pub(super) fn builds_from_nothing(&self) -> bool {
        !self.had_objects && self.tally.totals().add > 0
    }

    /// `undeclared` are the deployments that this one may be a new name for.
    pub(super) fn finish(
        mut self,
        publish: &PublishPlan,
        own: &str,
        undeclared: &[String],
    ) -> Result<Reviewed, Status> {
        self.interrupted.report(&mut self.hazards);
        publish.withdrawals_in_use().for_each(|(name, users)| self.hazards.used_output(name, users));
        undeclared.iter().for_each(|old| self.hazards.renamed_deployment(old, own));
        let mut stored_changes = self.stored_changes.finish(self.tally.has_changes());
        stored_changes.extend(publish.events()?);
        stored_changes.iter().for_each(|change| self.tally.add(&Event::StoredChange(change.clone())));
        Ok(Reviewed { tally: self.tally, outputs: self.outputs, stored_changes, hazards: self.hazards.list() })
    }
}
