//! Plans one declared instance of a managed resource.

use std::sync::Arc;

use stackwire_addrs::{ConfigResource, InstanceKey, ResourceMode};
use stackwire_config::module::ReplaceTrigger;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::eval;
use stackwire_hcl::syntax::AddressStep;
use stackwire_hcl::value::Value;
use stackwire_hooks::{Action, DeferredReason, ResourceStatus};
use stackwire_providers::object::planned_unread;

use super::block::Seen;
use super::{Entry, Planner};
use crate::graph::Flags;
use crate::module::{ModuleScope, ResourceBlock};
use crate::resource::actions::{self, Cause};
use crate::resource::{Proposal, Subject};
use crate::run::{Failed, Outcome};
use crate::values::{Names, instance_key};
use crate::{ActionReason, Change, Mode, PlannedObject};

impl Planner {
    /// Loads and, if asked, refreshes what the state holds. Also returns why the provider has put the read off.
    pub(super) async fn recall(
        &self,
        subject: &Subject<'_>,
        entry: &Entry,
        refresh: bool,
    ) -> Outcome<(PlannedObject, Option<DeferredReason>)> {
        let loaded = subject.load(&entry.object, entry.moved_from.as_ref()).await?;
        let (prior, deferred) = if refresh { subject.refresh(&loaded).await? } else { (Some(loaded.clone()), None) };
        let has_drifted = prior.as_ref().is_none_or(|prior| prior.value != loaded.value);
        let drifted_from = has_drifted.then_some(loaded.value);
        Ok((
            PlannedObject {
                stored: true,
                moved_from: entry.moved_from.clone(),
                prior,
                drifted_from,
                ..subject.unplanned()
            },
            deferred,
        ))
    }

    pub(super) async fn plan_managed(
        &self,
        id: usize,
        subject: &Subject<'_>,
        scope: &ModuleScope,
        entry: Option<Entry>,
        flags: Flags,
    ) -> Outcome<Seen> {
        let block = &self.walk.compiled.resources[id];
        let wanted = self.imports.lock().take(&subject.addr.instance);
        let ((mut object, mut deferred), import) = match (entry, wanted) {
            (Some(entry), wanted) => {
                wanted.map_or(Ok(()), |wanted| wanted.check_may_be_ignored(subject))?;
                (self.recall(subject, &entry, true).await?, None)
            }
            (None, Some(wanted)) => (Box::pin(self.import(&wanted, subject)).await?, Some(wanted.description())),
            (None, None) => ((subject.unplanned(), None), None),
        };
        let triggered = self.is_triggered(block, scope).await?;
        subject.preconditions(scope).await?;
        let config = subject.configure(scope).await?;
        let proposal = {
            let _permit = self.walk.permit().await?;
            let call = subject.connect().await?;
            subject.validate(&call, &config).await?;
            subject.status(ResourceStatus::Planning);
            subject.conclude(
                ResourceStatus::Planned,
                subject.propose(&call, &config, object.prior.as_ref(), triggered).await,
            )?
        };
        let Proposal { action, reason, after, replace_paths, .. } = proposal;
        deferred = deferred
            .or(proposal.deferred)
            .or(flags.has(Flags::DEFERRED).then_some(DeferredReason::DeferredPrerequisite));
        let is_real = self.mode == Mode::Normal;
        if is_real && action.is_replace() && deferred.is_none() {
            subject.check_may_be_destroyed()?;
            if action == Action::DeleteThenCreate && self.stored_dependents.contains_key(&block.addr) {
                self.ledger.lock().deferrals.hold_all_from_now_on();
            }
        }
        if is_real && !block.config.lifecycle.action_triggers.is_empty() {
            let cause = Cause {
                scope: scope.clone(),
                instance: subject.addr.instance.clone(),
                action,
                deferred: deferred.is_some(),
            };
            deferred = Box::pin(self.plan_actions(id, cause, deferred)).await?;
        }
        let before = object.prior.as_ref().map_or_else(|| subject.shape().null_value(), |prior| prior.value.clone());
        if block.triggers_replacement && (action == Action::Update || action.is_replace()) {
            self.ledger.lock().updates.insert(subject.addr.instance.clone(), (before.clone(), after.clone()));
        }
        if let Some(prior) = &mut object.prior {
            prior.meta.create_before_destroy = block.create_before_destroy;
            if action == Action::NoOp && deferred.is_none() {
                prior.meta.prevent_destroy = block.config.lifecycle.prevent_destroy;
                prior.meta.dependencies = self.unreversed_dependencies(block);
            }
        }
        if import.is_some() && deferred.is_some() {
            object.prior = None;
        }
        object.change =
            Some(Change { reason, replace_paths, import, deferred, ..Change::new(action, before, after.clone()) });
        self.emit_unless_destroying(object).await;
        subject.postconditions(scope, &after).await?;
        Ok(Seen { value: Some(after), flags: Flags::DEFERRED.when(deferred.is_some()) })
    }

    pub(super) async fn refresh_managed(
        &self,
        subject: &Subject<'_>,
        scope: &ModuleScope,
        entry: Option<Entry>,
    ) -> Outcome<Seen> {
        let wanted = self.imports.lock().take(&subject.addr.instance);
        let (mut object, deferred) = match (entry, wanted) {
            (Some(entry), wanted) => {
                wanted.map_or(Ok(()), |wanted| wanted.check_may_be_ignored(subject))?;
                self.recall(subject, &entry, true).await?
            }
            (None, Some(wanted)) => {
                let (mut object, deferred) = self.import(&wanted, subject).await?;
                let Some(value) = object.prior.as_ref().filter(|_| deferred.is_none()).map(|it| it.value.clone())
                else {
                    return Err(subject.fail("Cannot adopt the object yet", "Its provider put the import off."));
                };
                object.change = Some(Change {
                    import: Some(wanted.description()),
                    ..Change::new(Action::NoOp, value.clone(), value)
                });
                (object, None)
            }
            (None, None) => return Ok(Seen { value: None, flags: Flags::NONE }),
        };
        if let Some((prior, block)) = object.prior.as_mut().zip(subject.block) {
            if prior.meta.dependencies != block.dependencies {
                prior.meta.dependencies =
                    crate::model::merged(&prior.meta.dependencies, &*self.unreversed_dependencies(block));
            }
            prior.meta.create_before_destroy = block.create_before_destroy;
        }
        let seen = self.keep_refreshed(object, deferred).await;
        if let Some(value) = &seen.value {
            subject.preconditions(scope).await?;
            subject.postconditions(scope, value).await?;
        }
        Ok(seen)
    }

    /// The block's dependencies, but for those whose objects still depend on it: stored in both directions, a
    /// dependency would order nothing.
    fn unreversed_dependencies(&self, block: &ResourceBlock) -> Arc<[ConfigResource]> {
        let is_reversed =
            |it: &ConfigResource| self.stored_dependents.get(&block.addr).is_some_and(|all| all.contains(it));
        match block.dependencies.iter().any(is_reversed) {
            true => block.dependencies.iter().filter(|it| !is_reversed(it)).cloned().collect(),
            false => block.dependencies.clone(),
        }
    }

    /// A preview of the instances that an unknown `count` or `for_each` stands for.
    pub(super) async fn plan_placeholder(&self, subject: &Subject<'_>, scope: &ModuleScope) -> Outcome<Seen> {
        let config = subject.configure(scope).await?;
        let null = subject.shape().null_value();
        let change = if subject.addr.instance.resource.mode == ResourceMode::Data {
            let after = config.mark(subject.shape(), &planned_unread(subject.shape(), &config.value));
            Change { reason: Some(ActionReason::ReadBecauseConfigUnknown), ..Change::new(Action::Read, null, after) }
        } else {
            let _permit = self.walk.permit().await?;
            let call = subject.connect().await?;
            subject.validate(&call, &config).await?;
            Change::new(Action::Create, null, subject.propose(&call, &config, None, false).await?.after)
        };
        let change = Change { deferred: Some(DeferredReason::InstanceCountUnknown), ..change };
        self.emit(PlannedObject { change: Some(change), ..subject.unplanned() }).await;
        Ok(Seen { value: Some(Value::DYNAMIC), flags: Flags::DEFERRED })
    }

    async fn is_triggered(&self, block: &ResourceBlock, scope: &ModuleScope) -> Outcome<bool> {
        for trigger in &block.config.lifecycle.replace_triggered_by {
            if Box::pin(self.fires(trigger, scope)).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn fires(&self, trigger: &ReplaceTrigger, scope: &ModuleScope) -> Outcome<bool> {
        let named =
            trigger.resource.instance(scope.module_addr().clone(), instance_key(scope, trigger.key.as_ref()).await?);
        let update = {
            let updates = &self.ledger.lock().updates;
            let (found, values) = match updates.range(&named..).next() {
                Some((found, values)) if found.module == named.module && found.resource == named.resource => {
                    (found, values)
                }
                _ => return Ok(false),
            };
            (named.key == InstanceKey::None || found.key == named.key).then(|| values.clone())
        };
        let Some((before, after)) = update else { return Ok(false) };
        let (mut before, mut after) = (Some(before.unmark_deep().0), Some(after.unmark_deep().0));
        for step in &trigger.path {
            let key = match step {
                AddressStep::Attribute { name, .. } => Value::string(name.clone()),
                AddressStep::Index { key, .. } => scope.evaluate(key).await?,
            };
            let descend = |value: Option<Value>| eval::index(&value?, &key).ok();
            (before, after) = (descend(before), descend(after));
        }
        Ok(trigger.path.is_empty() || before != after)
    }

    /// Returns why the change is deferred, which may now be for the sake of an action.
    async fn plan_actions(
        &self,
        id: usize,
        cause: Cause,
        deferred: Option<DeferredReason>,
    ) -> Outcome<Option<DeferredReason>> {
        let block = &self.walk.compiled.resources[id];
        let mut planned = actions::plan(block, &cause, true).await?;
        if !block.has_late_actions {
            planned.extend(actions::plan(block, &cause, false).await?);
        }
        let waits = deferred.is_some() || planned.iter().any(|action| action.deferred.is_some());
        self.emit_actions(planned, waits).await;
        if block.has_late_actions {
            self.ledger.lock().causes.entry(id).or_default().push(Cause { deferred: waits, ..cause });
        }
        Ok(deferred.or(waits.then_some(DeferredReason::DeferredPrerequisite)))
    }

    pub(super) async fn plan_late_actions(&self, id: usize, flags: Flags) -> Outcome<Flags> {
        let block = &self.walk.compiled.resources[id];
        let causes = self.ledger.lock().causes.remove(&id).unwrap_or_default();
        for cause in causes {
            let planned = actions::plan(block, &cause, false).await?;
            let waiting = planned.iter().find(|action| action.deferred.is_some() || flags.has(Flags::DEFERRED));
            if let Some(action) = waiting.filter(|_| !cause.deferred) {
                let detail = format!(
                    "{} has to wait for a later round, but the change of {} that triggers it cannot wait with it, \
                     because the action refers to that resource. Apply what the action waits for first.",
                    action.addr, cause.instance
                );
                return Err(self
                    .walk
                    .run
                    .fail(Diagnostic::error("Action cannot be deferred", detail).at(&block.config.span)));
            }
            self.emit_actions(planned, cause.deferred).await;
        }
        Ok(Flags::NONE)
    }
}

impl Subject<'_> {
    pub(super) fn check_may_be_destroyed(&self) -> Result<(), Failed> {
        if self.addr.deposed.is_none() && self.block.is_some_and(|block| block.config.lifecycle.prevent_destroy) {
            let detail = "The plan would delete it, but its `lifecycle` sets `prevent_destroy`.";
            return Err(self.fail("Instance cannot be destroyed", detail));
        }
        Ok(())
    }
}
