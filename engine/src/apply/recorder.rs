//! The engine's side of the journal.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use stackwire_addrs::{ComponentInstanceAddr, ObjectAddr};
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hooks::{Event, Step};

use super::InstancePlan;
use crate::run::{Failed, Outcome, Run};
use crate::{Journal, Object, PlannedObject, StateChange};

/// Keeps one record of refreshed objects well under the size of a gRPC message.
const BYTES_PER_RECORD: usize = 256 << 10;
const OBJECTS_PER_RECORD: usize = 128;

pub(crate) struct Recorder {
    run: Arc<Run>,
    journal: Arc<dyn Journal>,
}

impl StateChange {
    pub(crate) fn object(component: &ComponentInstanceAddr, addr: &ObjectAddr, object: Option<Object>) -> Self {
        StateChange::Object { component: component.clone(), addr: addr.clone(), object }
    }
}

impl Recorder {
    pub fn new(run: &Arc<Run>, journal: Arc<dyn Journal>) -> Self {
        Recorder { run: run.clone(), journal }
    }

    /// Fails if no new change may start: the run is stopping, or a result could not be kept.
    pub fn ready(&self) -> Outcome {
        if self.is_broken() { Err(Failed) } else { self.run.proceed() }
    }

    pub fn is_broken(&self) -> bool {
        self.run.has_lost_record.load(Ordering::Relaxed)
    }

    pub async fn record(&self, changes: Vec<StateChange>) -> Outcome {
        self.record_with(changes, Vec::new()).await
    }

    /// `progress` says what the changes are. With no changes there is nothing to wait for.
    pub async fn record_with(&self, changes: Vec<StateChange>, mut progress: Vec<Event<'_>>) -> Outcome {
        progress.retain(|event| self.run.is_extended || event.is_terraforms());
        if changes.is_empty() {
            progress.into_iter().for_each(|event| self.run.hook(event));
            return Ok(());
        }
        self.write(changes, &progress).await
    }

    /// Waits until an event that changes no state is as safe as a change would be.
    pub async fn record_progress(&self, event: Event<'_>) -> Outcome {
        self.write(Vec::new(), &[event]).await
    }

    async fn write(&self, changes: Vec<StateChange>, progress: &[Event<'_>]) -> Outcome {
        self.journal.record(changes, progress).await.map_err(|error| {
            self.run.has_lost_record.store(true, Ordering::Relaxed);
            self.run.fail(Diagnostic::error(
                "Cannot record the state",
                format!("{error}\n\nNo further change was started."),
            ))
        })
    }

    /// Stores what planning has found: moves, refreshes and imports. `first` starts the first record.
    pub async fn record_prior(&self, first: StateChange, plan: &InstancePlan) -> Outcome {
        let InstancePlan { summary, objects, .. } = plan;
        let component = &summary.addr;
        let put = |object: &PlannedObject| {
            let is_absent = object.prior.is_none() && (!object.stored || object.moved_from.is_some());
            if is_absent || ((object.is_left_out || object.is_as_stored) && object.moved_from.is_none()) {
                None
            } else {
                Some(StateChange::object(component, &object.addr, object.prior.clone()))
            }
        };
        // All moves are one record, so that no object is ever under two addresses, or none.
        let moved = || objects.iter().filter_map(|object| Some((object, object.moved_from.clone()?)));
        let vacated = moved().map(|(object, instance)| StateChange::MovedAway {
            component: component.clone(),
            addr: ObjectAddr { instance, deposed: object.addr.deposed },
        });
        let mut changes: Vec<_> =
            [first].into_iter().chain(vacated).chain(moved().filter_map(|(it, _)| put(it))).collect();
        let steps_of = |index: usize| {
            let is_found = move |step: &Step| match step {
                // A relocation is stored before any instance begins.
                Step::Move => objects[index].moved_from.is_some(),
                step => matches!(step, Step::Import | Step::Refresh),
            };
            objects[index].steps().filter(is_found).map(move |step| (index, step))
        };
        let mut steps: Vec<_> =
            (0..objects.len()).filter(|&it| objects[it].moved_from.is_some()).flat_map(steps_of).collect();
        let mut bytes = 0;
        for (index, object) in objects.iter().enumerate() {
            if bytes > BYTES_PER_RECORD || changes.len() >= OBJECTS_PER_RECORD {
                plan.record(self, std::mem::take(&mut changes), &std::mem::take(&mut steps)).await?;
                bytes = 0;
            }
            bytes += object.prior.as_ref().filter(|_| !object.is_as_stored).map_or(0, |it| it.value.total_bytes());
            if object.moved_from.is_none() {
                changes.extend(put(object));
                steps.extend(steps_of(index));
            }
        }
        let cleared = |pending: &crate::PendingOperation| StateChange::OperationCleared {
            component: component.clone(),
            pending: pending.clone(),
        };
        changes.extend(summary.resolved_operations.iter().map(cleared));
        plan.record(self, changes, &steps).await
    }
}
