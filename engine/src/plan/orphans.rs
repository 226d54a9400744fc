//! Plans the objects that no declared instance claims, and everything in a destroy.

use stackwire_addrs::{InstanceKey, ObjectAddr, Pattern, ResourceMode};
use stackwire_config::Repetition;
use stackwire_hcl::diagnostic::Diagnostic;
use stackwire_hcl::types::Type;
use stackwire_hooks::{Action, DeferredReason, Event, ResourceStatus};

use super::block::PlannedValue;
use super::{Planner, StoredEntry, all_flags, inherited_deferral};
use crate::graph::{Flags, for_all};
use crate::resource::ResourceContext;
use crate::run::Outcome;
use crate::values::Expansion;
use crate::{ActionReason, Change, Mode, PlannedObject};

impl Planner {
    /// The objects of blocks that have left the configuration.
    pub(super) async fn plan_undeclared(&self, flags: Flags) -> Outcome<Flags> {
        let objects: Vec<_> = std::mem::take(&mut *self.stored.lock()).into_values().flatten().collect();
        let planned = for_all(objects.len(), |index| {
            Box::pin(self.plan_orphan(&objects[index].0, &objects[index].1, None, flags))
        })
        .await;
        all_flags(planned)
    }

    /// `expansion` is that of the object's block, if the block and its module instance are both declared.
    pub(super) async fn plan_orphan(
        &self,
        addr: &ObjectAddr,
        entry: &StoredEntry,
        expansion: Option<&Expansion>,
        flags: Flags,
    ) -> Outcome<Flags> {
        if self.mode != Mode::Destroy && entry.moved_from.is_none() {
            self.walk.run.check(self.misdirected_move(addr, expansion))?;
        }
        if self.is_left_out(&addr.instance) {
            return Ok(Box::pin(self.leave_out(None, addr, Some(entry))).await?.flags);
        }
        let planned = self.refresh_and_remove(addr, entry, expansion, flags).await;
        let planned = planned.map(|flags| flags | Flags::PLANNED.when(self.walk.selection.is_some()));
        self.walk.run.end_instance(&self.walk.component, addr, planned)
    }

    /// An error if a block of `stackwire.hcl` has just given the object a key that is not declared. A key that it has
    /// only carried along is deleted as it would have been without the move.
    fn misdirected_move(&self, addr: &ObjectAddr, expansion: Option<&Expansion>) -> Option<Diagnostic> {
        let old = self.origins.get(addr)?.pattern();
        let (new, block) = self.walk.run.session.config.operations.moves.destination(&old).ok()??;
        let instance = &addr.instance;
        let (depth, expansion) = match self.walk.undeclared_step(&instance.module) {
            Some(found) => found,
            None => (instance.module.steps().len(), expansion?),
        };
        let at = Pattern::from(&self.walk.component).len() + depth;
        let key = &new.0.get(at)?.key;
        let is_carried = block.pair.to().0.get(at)?.has_any_key() && expansion.could_have(key);
        if is_carried || !expansion.is_known() || expansion.position(key).is_some() {
            return None;
        }
        let detail = format!(
            "{old} would move to {new}, and be deleted there: the configuration does not declare `{}`.",
            Pattern(new.0[..=at].to_vec())
        );
        Some(Diagnostic::error("Move to an undeclared address", detail).at(&block.span))
    }

    async fn refresh_and_remove(
        &self,
        addr: &ObjectAddr,
        entry: &StoredEntry,
        expansion: Option<&Expansion>,
        flags: Flags,
    ) -> Outcome<Flags> {
        let walk = &self.walk;
        let instance = &addr.instance;
        let config = instance.config();
        let block = walk.compiled.block(&config);
        let may_be_declared = block.is_some()
            && expansion
                .map_or_else(|| walk.is_under_unknown_call(&instance.module), |expansion| !expansion.is_known());
        if instance.resource.mode != ResourceMode::Managed {
            let provider = entry.object.meta.provider.provider.clone();
            let blank = PlannedObject::blank(&walk.component, addr, provider, Type::Dynamic);
            self.emit(PlannedObject { stored: true, ..blank }).await;
            return Ok(Flags::empty());
        }
        let resource = ResourceContext::stored(walk, addr.clone(), &entry.object.meta.provider).await?;
        if self.mode != Mode::Normal {
            let (object, deferred) = self.load_and_refresh(&resource, entry, true).await?;
            resource.status(ResourceStatus::Planning);
            resource.status(ResourceStatus::Planned);
            return Ok(self.keep_refreshed(object, deferred).await.flags);
        }
        if may_be_declared && addr.deposed.is_none() {
            let object = self.load_and_refresh(&resource, entry, false).await?.0;
            self.state.lock().deferrals.add_unknown_keys(&object);
            if !resource.forgets() {
                walk.run.hook(Event::UndecidedObject { component: &walk.component, object: addr });
            }
            self.emit(object).await;
            return Ok(Flags::empty());
        }
        let forget = self.is_kept_by_module(&resource);
        let object = self.load_and_refresh(&resource, entry, !forget).await?.0;
        let reason = match (block.map(|block| &block.config.repetition), &instance.key) {
            (None, _) if entry.moved_from.is_some() => ActionReason::DeleteBecauseNoMoveTarget,
            (None, _) => ActionReason::DeleteBecauseNoResourceConfig,
            _ if expansion.is_none() => ActionReason::DeleteBecauseNoModule,
            (Some(Repetition::Count(_)), InstanceKey::Int(_)) => ActionReason::DeleteBecauseCountIndex,
            (Some(Repetition::ForEach(_)), InstanceKey::Str(_)) => ActionReason::DeleteBecauseEachKey,
            _ => ActionReason::DeleteBecauseWrongRepetition,
        };
        let reason = if addr.deposed.is_none() { Some(reason) } else { None };
        let removal = Removal { forget, reason, flags };
        self.plan_removal(&resource, object, removal).await
    }

    /// Passes on an object that has been refreshed and is not planned, or not yet.
    pub(super) async fn keep_refreshed(
        &self,
        mut object: PlannedObject,
        deferred: Option<DeferredReason>,
    ) -> PlannedValue {
        let value = object.prior.as_ref().map(|prior| prior.value.clone());
        if deferred.is_some()
            && let Some(value) = value.clone()
        {
            object.change = Some(Change { deferred, ..Change::new(Action::Read, value.clone(), value) });
        }
        self.emit_unless_destroying(object).await;
        PlannedValue { value, flags: Flags::DEFERRED.when(deferred.is_some()) }
    }

    /// Passes on all that the refresh has found, unchanged.
    pub async fn keep_all(&self) {
        let objects = std::mem::take(&mut self.state.lock().refreshed);
        for object in objects {
            self.emit(object).await;
        }
    }

    /// Plans to delete, or to forget, all that the refresh has found.
    pub async fn destroy(&self, forget: bool, waits: bool) -> Flags {
        let objects = std::mem::take(&mut self.state.lock().refreshed);
        let flags = Flags::DEFERRED.when(waits);
        let count = objects.len();
        let mut objects = objects.into_iter();
        let planned = for_all(count, |_| {
            let object = objects.next();
            async move {
                let Some(object) = object else { return Ok(Flags::empty()) };
                let Some(prior) = &object.prior else {
                    self.emit(object).await;
                    return Ok(Flags::empty());
                };
                let addr = object.addr.clone();
                let planned = match ResourceContext::stored(&self.walk, addr.clone(), &prior.meta.provider).await {
                    Ok(resource) => self.plan_removal(&resource, object, Removal { forget, reason: None, flags }).await,
                    Err(failed) => Err(failed),
                };
                self.walk.run.end_instance(&self.walk.component, &addr, planned)
            }
        });
        let flags = flags | all_flags(planned.await).unwrap_or(Flags::FAILED) | self.release_held().await;
        self.warn_of_forgotten();
        flags | Flags::FAILED.when(self.plan_actions_of_deletes().await.is_err())
    }

    async fn plan_removal(
        &self,
        resource: &ResourceContext<'_>,
        mut object: PlannedObject,
        removal: Removal,
    ) -> Outcome<Flags> {
        let Some(prior) = &object.prior else {
            self.emit(object).await;
            return Ok(Flags::empty());
        };
        let null = resource.schema_block().null_value();
        let is_managed = resource.addr.instance.resource.mode == ResourceMode::Managed;
        // A data source only leaves the state, although Terraform plans to delete it.
        if !is_managed && self.walk.run.is_extended {
            self.emit(PlannedObject { prior: None, ..object }).await;
            return Ok(Flags::empty());
        }
        let before = if is_managed { prior.value.clone() } else { null.clone() };
        // Also in a destroy: `destroy = false` means that the object is no longer ours to delete.
        let forget = removal.forget || self.is_kept_by_module(resource);
        let action = if forget && is_managed { Action::Forget } else { Action::Delete };
        if action == Action::Delete
            && is_managed
            && let Some(user) = self.left_out.user_of(&object.addr.instance, false)
        {
            self.withhold(object, action, &user).await;
            return Ok(Flags::LEFT_OUT);
        }
        let mut change = Change { reason: removal.reason, ..Change::new(action, before, null) };
        if action == Action::Delete && is_managed {
            let _permit = self.walk.permit().await?;
            let call = resource.connect().await?;
            resource.status(ResourceStatus::Planning);
            (change.private, change.deferred) =
                resource.end_status(ResourceStatus::Planned, resource.propose_delete(&call, prior).await)?;
        }
        change.deferred = change.deferred.or(inherited_deferral(removal.flags));
        let is_deferred = change.deferred.is_some();
        if action == Action::Delete && !is_deferred {
            resource.check_may_be_destroyed("The plan would delete it")?;
        }
        object.change = Some(change);
        self.emit_or_hold(object).await;
        Ok(Flags::DEFERRED.when(is_deferred))
    }

    /// Whether its own block says `destroy = false`, or else a `removed` block does.
    fn is_kept_by_module(&self, resource: &ResourceContext<'_>) -> bool {
        let removed = || self.walk.compiled.tree.removed_block(&resource.addr.instance.config());
        resource.forgets() || resource.block.is_none() && removed().is_some_and(|(_, it)| !it.destroy)
    }

    pub(super) fn warn_of_forgotten(&self) {
        let forgotten = std::mem::take(&mut self.state.lock().forgotten);
        if !forgotten.is_empty() {
            let list: String = forgotten.iter().map(|addr| format!("\n  - {}", self.walk.name_of(addr))).collect();
            let detail = format!(
                "These objects leave the state at these addresses, without a delete. An `import` takes one in again.{list}"
            );
            self.walk.run.report(Diagnostic::warning("Some objects will no longer be managed", detail));
        }
    }
}

struct Removal {
    forget: bool,
    reason: Option<ActionReason>,
    flags: Flags,
}
