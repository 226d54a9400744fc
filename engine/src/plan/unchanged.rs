//! Spares a plan what it would spend on objects that do not change: their events and, on request, their reads.
//!
//! Invariant: no object is changed or deleted without a fresh read.

use std::time::Duration;

use parking_lot::Mutex;
use stackwire_hooks::{Action, Event};
use tokio::time::Instant;

use super::{Planner, StoredEntry};
use crate::graph::Flags;
use crate::module::ModuleScope;
use crate::resource::{Proposal, ResourceContext, decode_stored};
use crate::run::Outcome;
use crate::{ComponentState, Mode, PlanRequest, PlannedObject, Refresh};

const COUNT_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Unchanged {
    are_counted: bool,
    /// The request asks for [`Refresh::Changed`].
    pub spares_reads: bool,
    /// What became of an interrupted change shows only in the events and the reads of all objects.
    has_pending_operations: bool,
    last_count: Mutex<Instant>,
}

impl Unchanged {
    pub fn new(request: &PlanRequest, mode: Mode, state: &ComponentState) -> Self {
        let has_pending_operations = !state.pending_operations.is_empty();
        Unchanged {
            are_counted: request.counts_unchanged && mode != Mode::Destroy && !has_pending_operations,
            spares_reads: request.refresh == Refresh::Changed && mode == Mode::Normal,
            has_pending_operations,
            last_count: Mutex::new(Instant::now()),
        }
    }
}

impl Planner {
    /// Before the work on a stored object.
    pub(super) fn expect_no_change(&self, resource: &ResourceContext<'_>) {
        if self.unchanged.are_counted {
            resource.hold_statuses();
        }
    }

    /// Decides whether the object is only counted. Call it before the object takes on its block's settings.
    pub(super) fn settle_events(&self, resource: &ResourceContext<'_>, object: &mut PlannedObject, has_change: bool) {
        let protects =
            resource.block.filter(|_| self.mode == Mode::Normal).map(|it| it.config.lifecycle.prevent_destroy);
        object.is_unchanged = self.unchanged.are_counted
            && !has_change
            && object.stored
            && object.prior.as_ref().is_some_and(|prior| protects.is_none_or(|it| it == prior.meta.prevent_destroy))
            && object.drifted_from.is_none()
            && object.moved_from.is_none()
            && !self.origins.contains_key(&object.addr);
        if !object.is_unchanged {
            resource.release_statuses();
        }
    }

    pub(super) fn count_unchanged(&self) {
        let counts = &mut self.state.lock().counts;
        counts.unchanged += 1;
        let mut last = self.unchanged.last_count.lock();
        if last.elapsed() >= COUNT_INTERVAL {
            *last = Instant::now();
            self.walk.run.hook(Event::UnchangedObjects { component: &self.walk.component, count: counts.unchanged });
        }
    }

    /// Plans an object against its stored value. Nothing if it has to be read, and planned again.
    pub(super) async fn plan_unread(
        &self,
        resource: &ResourceContext<'_>,
        scope: &ModuleScope,
        StoredEntry { object: stored, moved_from }: &StoredEntry,
        flags: Flags,
    ) -> Outcome<Option<(PlannedObject, Proposal)>> {
        let has_to_be_read = self.unchanged.has_pending_operations
            || flags.intersects(Flags::CHANGED | Flags::DEFERRED)
            || stored.meta.tainted
            || stored.meta.provider != resource.slot
            || moved_from.is_some()
            || self.origins.contains_key(&resource.addr)
            || self.choices.replaces(&self.walk.component, &resource.addr.instance);
        let prior = if has_to_be_read { None } else { decode_stored(&self.walk.run, &resource.addr, stored).await };
        let Some(prior) = prior.filter(|it| it.identity.is_some() == stored.identity.is_some()) else {
            return Ok(None);
        };
        resource.preconditions(scope).await?;
        let proposal = self.validate_and_propose(resource, scope, Some(&prior), None).await?;
        if proposal.action != Action::NoOp || proposal.deferred.is_some() {
            self.expect_no_change(resource);
            return Ok(None);
        }
        self.state.lock().counts.unread += 1;
        Ok(Some((PlannedObject { stored: true, prior: Some(prior), ..resource.unplanned() }, proposal)))
    }
}
