//! Plans one declared instance of a managed resource.

use bytes::Bytes;
use stackwire_addrs::{InstanceKey, ResourceMode};
use stackwire_config::module::ReplaceTrigger;
use stackwire_hcl::eval;
use stackwire_hcl::syntax::AddressStep;
use stackwire_hcl::value::{Path, Value};
use stackwire_hooks::{Action, DeferredReason, Import, ResourceStatus};
use stackwire_providers::object::planned_unread;

use super::block::PlannedValue;
use super::{Planner, StoredEntry, inherited_deferral};
use crate::graph::Flags;
use crate::module::{ModuleScope, ResourceBlock};
use crate::resource::actions::TriggeringChange;
use crate::resource::{Proposal, ResourceContext};
use crate::run::{Failed, Outcome};
use crate::values::{Names, instance_key};
use crate::{ActionReason, Change, Dependencies, Mode, Object, ObjectMeta, PlannedObject};

/// What an instance has before its change is planned.
struct Prior {
    object: PlannedObject,
    /// Why the refresh or the import was deferred.
    deferred: Option<DeferredReason>,
    import: Option<Import>,
}

impl Planner {
    /// Loads and, if asked, refreshes what the state holds. Also returns why the provider deferred the read.
    pub(super) async fn load_and_refresh(
        &self,
        resource: &ResourceContext<'_>,
        entry: &StoredEntry,
        refresh: bool,
    ) -> Outcome<(PlannedObject, Option<DeferredReason>)> {
        let reads = || self.reads.lock().as_ref()?.take(&resource.addr);
        let mut early = if entry.moved_from.is_none() { reads() } else { None };
        let loaded = resource.load(&entry.object, entry.moved_from.as_ref(), early.as_mut()).await?;
        let (prior, deferred) =
            if refresh { resource.refresh(&loaded, early).await? } else { (Some(loaded.clone()), None) };
        let has_drifted = prior.as_ref().is_none_or(|prior| prior.value != loaded.value);
        let drifted_from = if has_drifted { Some(loaded.value) } else { None };
        Ok((
            PlannedObject {
                stored: true,
                moved_from: entry.moved_from.clone(),
                prior,
                drifted_from,
                ..resource.unplanned()
            },
            deferred,
        ))
    }

    pub(super) async fn plan_managed(
        &self,
        id: usize,
        resource: &ResourceContext<'_>,
        scope: &ModuleScope,
        entry: Option<StoredEntry>,
        flags: Flags,
    ) -> Outcome<PlannedValue> {
        let block = &self.walk.compiled.resources[id];
        let instance = &resource.addr.instance;
        let (Prior { mut object, mut deferred, import }, proposal) =
            self.propose(block, resource, scope, entry, flags).await?;
        let Proposal { action, reason, after, replace_paths, .. } = proposal;
        let user = match &object.prior {
            _ if self.mode != Mode::Normal => None,
            Some(prior) if action == Action::Update => self.left_out.watcher_of(instance, &prior.value, &after),
            _ if action.deletes() => self.left_out.user_of(instance, true),
            _ => None,
        };
        if let Some(user) = user {
            self.refuse_replacement(instance, &user)?;
            let value = Some(self.value_of_left_out(Some(block.node), &resource.addr, Some(&object)));
            Box::pin(self.withhold(object, action, &user)).await;
            return Ok(PlannedValue {
                value,
                flags: Flags::LEFT_OUT | Flags::CHANGED.when(self.unchanged.spares_reads),
            });
        }
        let private = if action == Action::NoOp { Bytes::new() } else { proposal.planned.private };
        deferred = deferred.or(proposal.deferred).or(inherited_deferral(flags));
        let has_change = action != Action::NoOp || deferred.is_some();
        let shows_change = self.unchanged.spares_reads && (has_change || object.drifted_from.is_some());
        self.settle_events(resource, &mut object, has_change);

        if self.mode == Mode::Normal && action.is_replace() && deferred.is_none() {
            if block.config.lifecycle.prevent_destroy {
                resource.check_may_be_destroyed(&explain_replacement(reason, &replace_paths))?;
            }
            self.hold_replacement(block, action);
        }
        if self.mode == Mode::Normal && !block.config.lifecycle.action_triggers.is_empty() {
            let cause = TriggeringChange {
                scope: scope.clone(),
                object: resource.addr.clone(),
                value: after.clone(),
                action,
                deferred: deferred.is_some(),
            };
            deferred = Box::pin(self.plan_actions(id, cause, deferred)).await?;
        }

        let before =
            object.prior.as_ref().map_or_else(|| resource.schema_block().null_value(), |prior| prior.value.clone());
        if block.triggers_replacement && (action == Action::Update || action.is_replace()) {
            self.state.lock().updates.insert(resource.addr.instance.clone(), (before.clone(), after.clone()));
        }
        if let Some(prior) = &mut object.prior {
            self.update_meta(&mut prior.meta, block, action == Action::NoOp && deferred.is_none());
        }
        if import.is_some() && deferred.is_some() {
            object.prior = None;
        }
        object.change = Some(Change {
            reason,
            replace_paths,
            import,
            deferred,
            private,
            ..Change::new(action, before, after.clone())
        });
        self.emit_unless_destroying(object).await;
        resource.postconditions(scope, &after).await?;
        // The outputs have to know of it before the destroy is planned.
        let stays = self.mode == Mode::Destroy && self.left_out.user_of(instance, false).is_some();
        let flags =
            Flags::DEFERRED.when(deferred.is_some()) | Flags::LEFT_OUT.when(stays) | Flags::CHANGED.when(shows_change);
        Ok(PlannedValue { value: Some(after), flags })
    }

    async fn propose(
        &self,
        block: &ResourceBlock,
        resource: &ResourceContext<'_>,
        scope: &ModuleScope,
        entry: Option<StoredEntry>,
        flags: Flags,
    ) -> Outcome<(Prior, Proposal)> {
        let instance = &resource.addr.instance;
        // Whatever triggers a replacement has shown a change, so its dependents are read.
        if let Some(entry) = entry.as_ref().filter(|_| self.unchanged.spares_reads)
            && let Some((object, proposal)) = Box::pin(self.plan_unread(resource, scope, entry, flags)).await?
        {
            self.imports.lock().take(instance).map_or(Ok(()), |it| it.check_may_be_ignored(resource))?;
            return Ok((Prior { object, deferred: None, import: None }, proposal));
        }
        let prior = self.find_prior(resource, entry).await?;
        let forced = match self.is_triggered(block, scope).await? {
            true => Some(ActionReason::ReplaceByTriggers),
            false if self.choices.replaces(&self.walk.component, instance) => Some(ActionReason::ReplaceByRequest),
            false => None,
        };
        resource.preconditions(scope).await?;
        let proposal = self.validate_and_propose(resource, scope, prior.object.prior.as_ref(), forced).await?;
        Ok((prior, proposal))
    }

    /// Refreshes the instance's stored object, or else imports one if an import names the instance.
    async fn find_prior(&self, resource: &ResourceContext<'_>, entry: Option<StoredEntry>) -> Outcome<Prior> {
        let pending_import = self.imports.lock().take(&resource.addr.instance);
        match (entry, pending_import) {
            (Some(entry), pending_import) => {
                if let Some(pending_import) = pending_import {
                    pending_import.check_may_be_ignored(resource)?;
                }
                let (object, deferred) = self.load_and_refresh(resource, &entry, true).await?;
                Ok(Prior { object, deferred, import: None })
            }
            (None, Some(pending_import)) => {
                let (object, deferred) = Box::pin(self.import(&pending_import, resource)).await?;
                Ok(Prior { object, deferred, import: Some(pending_import.description()) })
            }
            (None, None) => Ok(Prior { object: resource.unplanned(), deferred: None, import: None }),
        }
    }

    pub(super) async fn validate_and_propose(
        &self,
        resource: &ResourceContext<'_>,
        scope: &ModuleScope,
        prior: Option<&Object>,
        forced: Option<ActionReason>,
    ) -> Outcome<Proposal> {
        let config = resource.configure(scope).await?;
        let _permit = self.walk.permit().await?;
        let call = resource.connect().await?;
        resource.validate(&call, &config).await?;
        resource.status(ResourceStatus::Planning);
        resource.end_status(ResourceStatus::Planned, resource.propose(&call, &config, prior, forced, &[]).await)
    }

    /// Holds back a replacement that a dependent's deferral may yet defer.
    fn hold_replacement(&self, block: &ResourceBlock, action: Action) {
        if action == Action::DeleteThenCreate && self.stored_dependencies.contains(&block.addr) {
            self.state.lock().deferrals.hold_all_from_now_on();
        }
    }

    /// The apply does not write an unchanged object, so the plan gives it the block's current settings.
    fn update_meta(&self, meta: &mut ObjectMeta, block: &ResourceBlock, is_unchanged: bool) {
        meta.create_before_destroy = block.create_before_destroy;
        if is_unchanged {
            meta.prevent_destroy = block.config.lifecycle.prevent_destroy;
            meta.dependencies = self.unreversed_dependencies(block);
        }
    }

    pub(super) async fn refresh_managed(
        &self,
        resource: &ResourceContext<'_>,
        scope: &ModuleScope,
        entry: Option<StoredEntry>,
    ) -> Outcome<PlannedValue> {
        let pending_import = self.imports.lock().take(&resource.addr.instance);
        let (mut object, deferred) = match (entry, pending_import) {
            (Some(entry), pending_import) => {
                pending_import.map_or(Ok(()), |pending_import| pending_import.check_may_be_ignored(resource))?;
                self.load_and_refresh(resource, &entry, true).await?
            }
            (None, Some(pending_import)) => {
                let (mut object, deferred) = self.import(&pending_import, resource).await?;
                let value = match &object.prior {
                    Some(prior) if deferred.is_none() => prior.value.clone(),
                    _ => return Err(resource.fail("Cannot adopt the object yet", "The provider deferred the import.")),
                };
                object.change = Some(Change {
                    import: Some(pending_import.description()),
                    ..Change::new(Action::NoOp, value.clone(), value)
                });
                (object, None)
            }
            (None, None) => return Ok(PlannedValue { value: None, flags: Flags::empty() }),
        };
        self.settle_events(resource, &mut object, deferred.is_some());
        if let Some((prior, block)) = object.prior.as_mut().zip(resource.block) {
            if prior.meta.dependencies != block.dependencies {
                prior.meta.dependencies = prior.meta.dependencies.merged(&self.unreversed_dependencies(block));
            }
            prior.meta.create_before_destroy = block.create_before_destroy;
        }
        let is_withheld = self.withholds_tainted && object.prior.as_ref().is_some_and(|prior| prior.meta.tainted);
        let mut evaluated = self.keep_refreshed(object, deferred).await;
        if let Some(value) = &mut evaluated.value {
            resource.preconditions(scope).await?;
            resource.postconditions(scope, value).await?;
            if is_withheld {
                *value = Value::unknown(value.ty().clone());
            }
        }
        Ok(evaluated)
    }

    /// The block's dependencies, but for those whose objects still depend on it: stored in both directions, a
    /// dependency would order nothing.
    fn unreversed_dependencies(&self, block: &ResourceBlock) -> Dependencies {
        let Some(dependents) = self.former_dependents.get(&block.addr) else { return block.dependencies.clone() };
        let all = block.dependencies.list();
        match all.iter().any(|it| dependents.contains(it)) {
            true => all.iter().filter(|it| !dependents.contains(it)).cloned().collect(),
            false => block.dependencies.clone(),
        }
    }

    /// A preview of the instances that an unknown `count` or `for_each` stands for.
    pub(super) async fn plan_placeholder(
        &self,
        resource: &ResourceContext<'_>,
        scope: &ModuleScope,
    ) -> Outcome<PlannedValue> {
        let config = resource.configure(scope).await?;
        let null = resource.schema_block().null_value();
        let change = if resource.addr.instance.resource.mode == ResourceMode::Data {
            let after = config.mark(resource.schema_block(), &planned_unread(resource.schema_block(), &config.value));
            Change { reason: Some(ActionReason::ReadBecauseConfigUnknown), ..Change::new(Action::Read, null, after) }
        } else {
            let _permit = self.walk.permit().await?;
            let call = resource.connect().await?;
            resource.validate(&call, &config).await?;
            Change::new(Action::Create, null, resource.propose(&call, &config, None, None, &[]).await?.after)
        };
        let change = Change { deferred: Some(DeferredReason::InstanceCountUnknown), ..change };
        self.emit(PlannedObject { change: Some(change), ..resource.unplanned() }).await;
        Ok(PlannedValue { value: Some(Value::DYNAMIC), flags: Flags::DEFERRED })
    }

    async fn is_triggered(&self, block: &ResourceBlock, scope: &ModuleScope) -> Outcome<bool> {
        for trigger in &block.config.lifecycle.replace_triggered_by {
            if Box::pin(self.is_trigger_met(trigger, scope)).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn is_trigger_met(&self, trigger: &ReplaceTrigger, scope: &ModuleScope) -> Outcome<bool> {
        let named =
            trigger.resource.instance(scope.module_addr().clone(), instance_key(scope, trigger.key.as_ref()).await?);
        let (before, after) = {
            let updates = &self.state.lock().updates;
            let (found, values) = match updates.range(&named..).next() {
                Some((found, values)) if found.module == named.module && found.resource == named.resource => {
                    (found, values)
                }
                _ => return Ok(false),
            };
            if named.key != InstanceKey::None && found.key != named.key {
                return Ok(false);
            }
            values.clone()
        };
        let mut before = Some(before.unmark_deep().0);
        let mut after = Some(after.unmark_deep().0);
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
}

fn explain_replacement(reason: Option<ActionReason>, paths: &[Path]) -> String {
    let paths: Vec<_> = paths.iter().map(|path| format!("`{}`", path.to_string().trim_start_matches('.'))).collect();
    let cause = match reason {
        Some(ActionReason::ReplaceBecauseTainted) => "it is tainted".to_owned(),
        Some(ActionReason::ReplaceByTriggers) => "something in its `replace_triggered_by` changes".to_owned(),
        Some(ActionReason::ReplaceByRequest) => "that is asked for".to_owned(),
        _ if paths.is_empty() => "its provider asks for that".to_owned(),
        _ => format!("{} cannot change in place", paths.join(", ")),
    };
    format!("The plan would replace it because {cause}")
}

impl ResourceContext<'_> {
    /// `what` starts the error's sentence.
    pub(super) fn check_may_be_destroyed(&self, what: &str) -> Result<(), Failed> {
        if self.addr.deposed.is_none() && self.block.is_some_and(|block| block.config.lifecycle.prevent_destroy) {
            let detail = format!("{what}, but its `lifecycle` sets `prevent_destroy`.");
            return Err(self.fail("Instance cannot be destroyed", detail));
        }
        Ok(())
    }
}
