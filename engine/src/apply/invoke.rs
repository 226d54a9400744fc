//! Invokes the actions that the changes of an apply trigger.

use std::sync::Arc;

use stackwire_addrs::Address;
use stackwire_config::module::OnFailure;
use stackwire_hooks::{ActionStatus, ChangeOutcome, Event, TriggerEvent};

use super::Applier;
use crate::graph::{Flags, for_all};
use crate::module::{ModuleScope, ResourceBlock};
use crate::resource::actions::{self, Moment};
use crate::run::{Failed, Outcome};
use crate::{PlannedAction, StateChange, trace};

impl Applier<'_> {
    pub(super) fn action_status(&self, action: usize, status: ActionStatus) {
        let action = self.plan.actions[action].action_ref();
        self.walk.run.hook(Event::ActionStatus { action, status, waited_for: None });
    }

    /// The invocations that the object at `index` triggers at that moment, in order.
    fn triggered_by(&self, index: usize, moment: Moment) -> impl Iterator<Item = (usize, &PlannedAction)> {
        let addr = &self.objects[index].addr;
        let all = self.actions.get(&addr.instance).into_iter().flatten().map(|&it| (it, &self.plan.actions[it]));
        all.filter(move |(_, action)| action.trigger.deposed == addr.deposed && moment == action.trigger.event.into())
    }

    /// Gives those that have not run the outcome that follows from the failure of the current work.
    pub(super) fn skip_actions(&self, index: usize, moment: Moment) {
        let run = &self.walk.run;
        for (action, _) in self.triggered_by(index, moment) {
            self.plan.end_action(run, action, &run.outcome_of_skip(trace::blocker()));
        }
    }

    /// For an object that turns out not to be deleted.
    pub(super) fn cancel_actions_of_delete(&self, index: usize) {
        for (action, _) in
            self.triggered_by(index, Moment::BeforeDelete).chain(self.triggered_by(index, Moment::AfterDelete))
        {
            self.plan.end_action(&self.walk.run, action, &ChangeOutcome::Cancelled);
        }
    }

    pub(super) fn has_actions(&self, index: usize, moment: Moment) -> bool {
        self.triggered_by(index, moment).next().is_some()
    }

    pub(super) fn is_read_before_write(&self, index: usize, block: &ResourceBlock) -> bool {
        let blocks = self.triggered_by(index, Moment::BeforeWrite);
        blocks.flat_map(|(_, it)| actions::find(self.walk, block.module, &it.addr.action)).any(|it| it.reads_caller())
    }

    /// Whether the failure of an action would taint the object's new successor.
    pub(super) fn may_be_tainted(&self, index: usize, block: &ResourceBlock) -> bool {
        self.triggered_by(index, Moment::AfterWrite).any(|(_, action)| taints(action, block))
    }

    /// A delete's actions have no `scope`.
    pub(super) async fn invoke_actions(&self, index: usize, moment: Moment, scope: Option<&ModuleScope>) -> Outcome {
        for (action, planned) in self.triggered_by(index, moment) {
            let block = &self.walk.compiled.resources[self.operations.block_of[index].ok_or(Failed)?];
            let subject = Arc::new(Address::Action(planned.component.clone(), planned.addr.clone()));
            Box::pin(trace::about(Some(subject), self.invoke(index, action, block, scope))).await?;
        }
        Ok(())
    }

    async fn invoke(&self, index: usize, action: usize, block: &ResourceBlock, scope: Option<&ModuleScope>) -> Outcome {
        let run = &self.walk.run;
        let planned = &self.plan.actions[action];
        let (mut is_unknown, mut was_sent) = (false, false);
        let goes_on = planned.on_failure(block) == OnFailure::Continue;
        let is_of_delete = planned.trigger.event.is_of_delete();
        if is_of_delete {
            self.action_status(action, ActionStatus::Pending);
        }
        let invoked = async {
            self.recorder.ready()?;
            let invocation = actions::prepare(self.walk, scope, block, planned).await?;
            if planned.trigger.event.is_before() {
                self.begin(index)?;
            }
            let waited_for = trace::waited_for();
            let status = ActionStatus::Running;
            // An action changes no state, so only the log can say after a crash that it may have run.
            let running = Event::ActionStatus { action: planned.action_ref(), status, waited_for: waited_for.as_ref() };
            self.recorder.record_progress(running).await?;
            let sent = invocation.send(goes_on).await;
            (is_unknown, was_sent) = (sent.is_err() && invocation.has_lost_provider(), true);
            trace::end_operation();
            sent
        };
        if invoked.await.is_ok() {
            self.action_status(action, ActionStatus::Completed);
            self.plan.end_action(run, action, &ChangeOutcome::Applied);
            return Ok(());
        }
        if is_of_delete {
            self.action_status(action, ActionStatus::Errored);
        }
        self.plan.end_action(run, action, &if is_unknown { ChangeOutcome::Unknown } else { run.outcome_of_failure() });
        if goes_on && was_sent {
            return run.proceed();
        }
        if was_sent && taints(planned, block) {
            self.taint(index).await?;
        }
        run.block_dependents(|| Address::Action(planned.component.clone(), planned.addr.clone()));
        Err(Failed)
    }

    async fn taint(&self, index: usize) -> Outcome {
        let mut created = *self.plan.progress(index).created.take().ok_or(Failed)?;
        created.meta.tainted = true;
        let object = &self.objects[index];
        self.recorder.record(vec![StateChange::object(&object.component, &object.addr, Some(created))]).await?;
        self.plan.progress(index).is_tainted_by_action = true;
        self.plan.end_change(&self.walk.run, index, &ChangeOutcome::Failed);
        Ok(())
    }

    /// `flags` are those of what the actions read.
    pub(super) async fn run_after_actions(&self, id: usize, flags: Flags) -> Outcome {
        let members = &self.operations.members[id];
        let invoked = for_all(members.len(), |at| async move {
            let index = members[at];
            let invoked = match self.values[index].get() {
                _ if flags.intersects(Flags::FAILED) => Err(Failed),
                None => Ok(()),
                Some(value) => {
                    let scope = self.locate(index, Flags::empty())?.1.with_caller(value.clone());
                    self.invoke_actions(index, Moment::AfterWrite, Some(&scope)).await
                }
            };
            if self.plan.progress(index).created.take().is_some() {
                self.end_if_done(index);
            }
            invoked.inspect_err(|_| self.skip_actions(index, Moment::AfterWrite))
        });
        invoked.await.into_iter().collect()
    }
}

fn taints(action: &PlannedAction, block: &ResourceBlock) -> bool {
    action.trigger.event == TriggerEvent::AfterCreate && action.on_failure(block) == OnFailure::Taint
}
