//! The engine's side of the journal.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use stackwire_addrs::{ComponentInstanceAddr, ObjectAddr};
use stackwire_hcl::diagnostic::Diagnostic;

use crate::run::{Failed, Outcome, Run};
use crate::{Journal, Object, PlannedComponent, PlannedObject, StateChange};

/// Keeps one record of refreshed objects well under the size of a gRPC message.
const BYTES_PER_RECORD: usize = 256 << 10;
const OBJECTS_PER_RECORD: usize = 128;

pub(crate) struct Recorder {
    run: Arc<Run>,
    journal: Arc<dyn Journal>,
    broken: AtomicBool,
}

impl StateChange {
    pub(crate) fn object(component: &ComponentInstanceAddr, addr: &ObjectAddr, object: Option<Object>) -> Self {
        StateChange::Object { component: component.clone(), addr: addr.clone(), object }
    }
}

impl Recorder {
    pub fn new(run: &Arc<Run>, journal: Arc<dyn Journal>) -> Self {
        Recorder { run: run.clone(), journal, broken: AtomicBool::new(false) }
    }

    /// Fails if no new change may start: the run is stopping, or a result could not be kept.
    pub fn ready(&self) -> Outcome {
        if self.is_broken() { Err(Failed) } else { self.run.proceed() }
    }

    pub fn is_broken(&self) -> bool {
        self.broken.load(Ordering::Relaxed)
    }

    pub async fn record(&self, changes: Vec<StateChange>) -> Outcome {
        if changes.is_empty() {
            return Ok(());
        }
        self.journal.record(changes).await.map_err(|error| {
            self.broken.store(true, Ordering::Relaxed);
            self.run.fail(Diagnostic::error(
                "Cannot record the state",
                format!("{error}\n\nNo further change was started."),
            ))
        })
    }

    /// Stores what planning has found: moves, refreshes and imports. `first` starts the first record.
    pub async fn record_prior(
        &self,
        first: Option<StateChange>,
        summary: &PlannedComponent,
        objects: &[PlannedObject],
    ) -> Outcome {
        let component = &summary.addr;
        let put = |object: &PlannedObject| {
            let is_absent = object.prior.is_none() && (!object.stored || object.moved_from.is_some());
            if is_absent { None } else { Some(StateChange::object(component, &object.addr, object.prior.clone())) }
        };
        // All moves are one record, so that no object is ever under two addresses, or none.
        let moved = || objects.iter().filter_map(|object| Some((object, object.moved_from.clone()?)));
        let vacated = moved().map(|(object, instance)| StateChange::MovedAway {
            component: component.clone(),
            addr: ObjectAddr { instance, deposed: object.addr.deposed },
        });
        let mut changes: Vec<_> =
            first.into_iter().chain(vacated).chain(moved().filter_map(|(it, _)| put(it))).collect();
        let mut bytes = 0;
        for object in objects {
            if bytes > BYTES_PER_RECORD || changes.len() >= OBJECTS_PER_RECORD {
                self.record(std::mem::take(&mut changes)).await?;
                bytes = 0;
            }
            bytes += object.prior.as_ref().map_or(0, |prior| prior.value.total_bytes());
            if object.moved_from.is_none() {
                changes.extend(put(object));
            }
        }
        let cleared = |pending: &crate::PendingOperation| StateChange::OperationCleared {
            component: component.clone(),
            pending: pending.clone(),
        };
        changes.extend(summary.resolved_operations.iter().map(cleared));
        self.record(changes).await
    }
}
