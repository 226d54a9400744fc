//! Goes through a plan's events once, for all that approval and the apply need to know of it.

mod hazards;
mod stored_changes;
mod tally;

use stackwire_config::Config;
use stackwire_engine::State;
use stackwire_hcl::value::Value;
use stackwire_proto::terraform1::stacks::planned_change::OutputValue;
use stackwire_proto::terraform1::stacks::planned_change::change_description::Description;
use stackwire_proto::terraform1::stacks::{ChangeType, PlanMode};
use stackwire_proto::v1::event::Event;
use stackwire_proto::v1::{Hazard, StoredChange};
use stackwire_rpcapi::encoding::values::read_described;

use self::hazards::{Hazards, InterruptedCreates};
use self::stored_changes::StoredChanges;
pub(crate) use self::tally::Tally;
use crate::Error;
use crate::publish::{PlannedOutputs, PublishPlan};

pub(crate) struct Review<'a> {
    mode: PlanMode,
    had_objects: bool,
    pub(crate) tally: Tally,
    pub(crate) outputs: PlannedOutputs,
    stored_changes: StoredChanges<'a>,
    interrupted: InterruptedCreates,
    hazards: Hazards,
}

pub(crate) struct Reviewed {
    pub(crate) tally: Tally,
    pub(crate) outputs: PlannedOutputs,
    pub(crate) stored_changes: Vec<StoredChange>,
    pub(crate) hazards: Vec<Hazard>,
}

impl<'a> Review<'a> {
    /// `moved` is `state` after the `moved` blocks of `stackwire.hcl`.
    pub(crate) fn new(state: &State, moved: &State, config: &'a Config, mode: PlanMode) -> Self {
        Self {
            mode,
            had_objects: state.components.values().any(|component| !component.objects.is_empty()),
            tally: Tally::new(moved, mode),
            outputs: PlannedOutputs::default(),
            stored_changes: StoredChanges::new(state, moved, &config.root, mode),
            interrupted: InterruptedCreates::new(state, config),
            hazards: Hazards::default(),
        }
    }

    pub(crate) fn add(&mut self, event: &mut Event) {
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

    pub(crate) fn builds_from_nothing(&self) -> bool {
        !self.had_objects && self.tally.totals().add > 0
    }

    /// `undeclared` are the deployments that this one may be a new name for, and `unpromoted` those that it
    /// would overtake.
    pub(crate) fn finish(
        mut self,
        publish: &PublishPlan,
        own: &str,
        undeclared: &[String],
        unpromoted: &[String],
    ) -> Result<Reviewed, Error> {
        self.interrupted.report(&mut self.hazards);
        publish.withdrawals_in_use().for_each(|(name, users)| self.hazards.used_output(name, users));
        undeclared.iter().for_each(|old| self.hazards.renamed_deployment(old, own));
        let mut stored_changes = self.stored_changes.finish(self.tally.has_changes());
        stored_changes.extend(publish.events()?);
        stored_changes.iter().for_each(|change| self.tally.add(&Event::StoredChange(change.clone())));
        // A refresh takes from the configuration only its moves and its outputs.
        let takes_configuration = self.tally.totals().r#move > 0 || !self.outputs.changed.is_empty();
        if self.tally.has_changes() && (self.mode != PlanMode::RefreshOnly || takes_configuration) {
            unpromoted.iter().for_each(|earlier| self.hazards.unpromoted(earlier, own));
        }
        Ok(Reviewed { tally: self.tally, outputs: self.outputs, stored_changes, hazards: self.hazards.list() })
    }
}
