//! Invokes the actions that the changes of an apply trigger.

use std::sync::Arc;

use stackwire_addrs::Address;
use stackwire_hooks::{ActionStatus, ChangeOutcome, Event};

use super::Applier;
use crate::graph::{Flags, for_all};
use crate::module::{ModuleScope, ResourceBlock};
use crate::resource::actions;
use crate::run::{Failed, Outcome};
use crate::trace;

impl Applier<'_> {
    pub(super) fn action_status(&self, action: usize, status: ActionStatus) {
        let action = self.plan.actions[action].action_ref();
        self.walk.run.hook(Event::ActionStatus { action, status, waited_for: None });
    }

    /// The invocations that the object at `index` triggers, in order.
    fn triggered_by(&self, index: usize) -> impl Iterator<Item = usize> {
        self.actions.get(&self.objects[index].addr.instance).into_iter().flatten().copied()
    }

    /// Gives those that have not run the outcome that follows from the failure of the current work.
    pub(super) fn skip_actions(&self, index: usize, is_before: bool) {
        let run = &self.walk.run;
        for action in
            self.triggered_by(index).filter(|&it| self.plan.actions[it].trigger.event.is_before() == is_before)
        {
            self.plan.end_action(run, action, &run.outcome_of_skip(trace::blocker()));
        }
    }

    pub(super) async fn invoke_actions(
        &self,
        index: usize,
        block: &ResourceBlock,
        scope: &ModuleScope,
        before: bool,
    ) -> Outcome {
        for action in self.triggered_by(index) {
            let planned = &self.plan.actions[action];
            if planned.trigger.event.is_before() == before {
                let subject = Arc::new(Address::Action(planned.component.clone(), planned.addr.clone()));
                Box::pin(trace::about(Some(subject), self.invoke(index, action, block, scope))).await?;
            }
        }
        Ok(())
    }

    async fn invoke(&self, index: usize, action: usize, block: &ResourceBlock, scope: &ModuleScope) -> Outcome {
        let run = &self.walk.run;
        let planned = &self.plan.actions[action];
        let mut is_unknown = false;
        let invoked = async {
            self.recorder.ready()?;
            let invocation = actions::prepare(scope, block, planned).await?;
            if planned.trigger.event.is_before() {
                self.begin(index)?;
            }
            let waited_for = trace::waited_for();
            let status = ActionStatus::Running;
            // An action changes no state, so only the log can say after a crash that it may have run.
            let running = Event::ActionStatus { action: planned.action_ref(), status, waited_for: waited_for.as_ref() };
            self.recorder.record_progress(running).await?;
            let sent = invocation.send().await;
            is_unknown = sent.is_err() && invocation.has_lost_provider();
            trace::end_operation();
            sent
        };
        if invoked.await.is_ok() {
            self.action_status(action, ActionStatus::Completed);
            self.plan.end_action(run, action, &ChangeOutcome::Applied);
            return Ok(());
        }
        self.plan.end_action(run, action, &if is_unknown { ChangeOutcome::Unknown } else { run.outcome_of_failure() });
        run.block_dependents(|| Address::Action(planned.component.clone(), planned.addr.clone()));
        Err(Failed)
    }

    /// `flags` are those of what the actions read.
    pub(super) async fn run_after_actions(&self, id: usize, flags: Flags) -> Outcome {
        let members = &self.operations.members[id];
        if flags.intersects(Flags::FAILED) {
            members.iter().for_each(|&index| self.skip_actions(index, false));
            return Err(Failed);
        }
        let invoked = for_all(members.len(), |at| async move {
            let index = members[at];
            if self.values[index].get().is_none() {
                return Ok(());
            }
            let (block, scope) = self.locate(index, Flags::empty())?;
            self.invoke_actions(index, block, &scope, false).await.inspect_err(|_| self.skip_actions(index, false))
        });
        invoked.await.into_iter().collect()
    }
}
