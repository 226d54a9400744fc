//! Plans the actions that changes trigger, and defers the two together.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hooks::{Action, DeferredReason};

use super::Planner;
use crate::graph::Flags;
use crate::resource::actions::{self, Moment, TriggeringChange};
use crate::run::Outcome;
use crate::values::{Each, expand};

impl Planner {
    /// Returns why the change is deferred, which may now be for the sake of an action.
    pub(super) async fn plan_actions(
        &self,
        id: usize,
        cause: TriggeringChange,
        deferred: Option<DeferredReason>,
    ) -> Outcome<Option<DeferredReason>> {
        let block = &self.walk.compiled.resources[id];
        let mut planned = actions::plan(block, &cause, Moment::BeforeWrite).await?;
        if !block.has_late_actions {
            planned.extend(actions::plan(block, &cause, Moment::AfterWrite).await?);
        }
        let waits = deferred.is_some() || planned.iter().any(|action| action.deferred.is_some());
        self.emit_actions(planned, waits).await;
        if block.has_late_actions {
            self.state.lock().causes.entry(id).or_default().push(TriggeringChange { deferred: waits, ..cause });
        }
        if waits && deferred.is_none() { Ok(Some(DeferredReason::DeferredPrerequisite)) } else { Ok(deferred) }
    }

    pub(super) async fn plan_late_actions(&self, id: usize, flags: Flags) -> Outcome<Flags> {
        let block = &self.walk.compiled.resources[id];
        let causes = self.state.lock().causes.remove(&id).unwrap_or_default();
        for cause in causes {
            let planned = actions::plan(block, &cause, Moment::AfterWrite).await?;
            let waiting = planned.iter().find(|action| action.deferred.is_some() || flags.intersects(Flags::DEFERRED));
            if let Some(action) = waiting
                && !cause.deferred
            {
                let detail = format!(
                    "{} has to wait for a later round, but the change of {} that triggers it cannot wait with it, \
                     because the action refers to that resource. Apply what the action waits for first.",
                    action.addr, cause.object
                );
                return Err(self
                    .walk
                    .run
                    .fail(Diagnostic::error("Action cannot be deferred", detail).at(&block.config.span)));
            }
            self.emit_actions(planned, cause.deferred).await;
        }
        Ok(Flags::empty())
    }

    /// Follows all else, when it is settled which objects this round deletes.
    pub(super) async fn plan_actions_of_deletes(&self) -> Outcome {
        let walk = &self.walk;
        let deletes = std::mem::take(&mut self.state.lock().triggering_deletes);
        let mut expansions = HashMap::new();
        for (id, object, value) in deletes {
            let block = &walk.compiled.resources[id];
            // In a module instance that has gone, every name is unknown.
            let module = walk.find_instance(block.module, &object.instance.module);
            let scope = walk.scope(block.module, module.unwrap_or(usize::MAX), Flags::empty());
            let expansion = match expansions.entry((id, module)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(expand(&scope.tolerant(), &block.config.repetition).await?),
            };
            let each = expansion.find(&object.instance.key).unwrap_or_else(|| Each::of(&object.instance.key));
            let cause = TriggeringChange {
                scope: scope.with_each(each),
                object,
                value,
                action: Action::Delete,
                deferred: false,
            };
            let mut planned = actions::plan(block, &cause, Moment::BeforeDelete).await?;
            planned.extend(actions::plan(block, &cause, Moment::AfterDelete).await?);
            for action in planned {
                if action.deferred.is_some() {
                    let detail = format!(
                        "{} has to wait for a later round, but the delete of {} that triggers it cannot wait with it.",
                        action.addr, cause.object
                    );
                    return Err(walk
                        .run
                        .fail(Diagnostic::error("Action cannot be deferred", detail).at(&block.config.span)));
                }
                self.emit_action(action, false).await;
            }
        }
        Ok(())
    }
}
