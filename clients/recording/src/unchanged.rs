//! Finds the events about unchanged objects. A run logs them only where a call was slow, and an earlier release always did.

use std::collections::HashSet;

use stackwire_proto::terraform1::stacks::applied_change::change_description::Description as Applied;
use stackwire_proto::terraform1::stacks::planned_change::change_description::Description as Planned;
use stackwire_proto::terraform1::stacks::stack_change_progress::Event as Progress;
use stackwire_proto::terraform1::stacks::stack_change_progress::resource_instance_status::Status;
use stackwire_proto::terraform1::stacks::{ChangeType, ResourceInstanceObjectInStackAddr};
use stackwire_proto::v1::{Event, event};

/// Whether a plan among them has only counted some objects.
pub(super) fn are_counted(events: &[Event]) -> bool {
    events.iter().any(|it| match &it.event {
        Some(event::Event::Progress(progress)) => {
            matches!(&progress.event, Some(Progress::ComponentInstanceChanges(changes)) if changes.unchanged > 0)
        }
        _ => false,
    })
}

/// For each event, whether it is about an object that its round leaves as it is.
pub(super) fn find(events: &[Event]) -> Vec<bool> {
    let mut round = 0;
    let subjects: Vec<_> = (events.iter())
        .map(|event| {
            round = event.status().map_or(round, |status| status.round);
            let (addr, is_notable) = subject(event.event.as_ref()?)?;
            Some(((round, &addr.component_instance_addr, &addr.resource_instance_addr), is_notable))
        })
        .collect();
    let notable: HashSet<_> = subjects.iter().flatten().filter(|(_, it)| *it).map(|(object, _)| object).collect();
    subjects.iter().map(|it| it.as_ref().is_some_and(|(object, _)| !notable.contains(object))).collect()
}

/// The object, and whether the event says more than that it is unchanged.
fn subject(event: &event::Event) -> Option<(&ResourceInstanceObjectInStackAddr, bool)> {
    let (addr, is_notable) = match event {
        event::Event::Progress(progress) => match progress.event.as_ref()? {
            Progress::ResourceInstanceStatus(it) => {
                (&it.addr, matches!(it.status(), Status::Applying | Status::Applied | Status::Errored))
            }
            Progress::ResourceInstancePlannedChange(it) => (&it.addr, false),
            Progress::DeferredResourceInstancePlannedChange(it) => (&it.change.as_ref()?.addr, true),
            _ => return None,
        },
        event::Event::PlannedChange(change) => {
            let Planned::ResourceInstancePlanned(it) = change.description.as_ref()? else { return None };
            let has_change = it.actions().any(|action| action != ChangeType::Noop);
            (&it.addr, has_change || it.moved.is_some() || it.imported.is_some() || it.previous_run_value.is_some())
        }
        event::Event::AppliedChange(change) => {
            let Applied::ResourceInstance(it) = change.description.as_ref()? else { return None };
            (&it.addr, false)
        }
        _ => return None,
    };
    Some((addr.as_ref()?, is_notable))
}
