//! Plans one instance of a data source: it is read now if it can be, and during the apply otherwise.

use stackwire_hcl::value::Value;
use stackwire_hooks::{Action, DeferredReason, ResourceStatus};
use stackwire_providers::object::planned_unread;

use super::block::PlannedValue;
use super::{Planner, inherited_deferral};
use crate::graph::Flags;
use crate::module::{ModuleScope, ResourceBlock};
use crate::resource::{Configured, ResourceContext};
use crate::run::{Failed, Outcome};
use crate::{ActionReason, Change, Mode, Object, PlannedObject};

/// What planning has found out about a data source.
struct DataRead {
    /// What the provider returned, if it was asked and did not fail.
    value: Option<Value>,
    /// The result, if it is final and is to be stored.
    object: Option<Object>,
    /// Why it has to be read later.
    reason: Option<ActionReason>,
    deferred: Option<DeferredReason>,
}

impl Planner {
    pub(super) async fn plan_data(
        &self,
        resource: &ResourceContext<'_>,
        scope: &ModuleScope,
        stored: bool,
        flags: Flags,
    ) -> Outcome<PlannedValue> {
        let block = resource.block.ok_or(Failed)?;
        resource.preconditions(scope).await?;
        let config = resource.configure(scope).await?;
        let deferred = inherited_deferral(flags);
        let DataRead { value, object: prior, reason, deferred } = match self.reason_to_read_later(block, scope, &config)
        {
            None => self.read_now(resource, scope, &config, deferred).await?,
            Some(reason) => {
                if self.mode != Mode::RefreshOnly {
                    resource.status(ResourceStatus::Planning);
                    resource.status(ResourceStatus::Planned);
                }
                DataRead { value: None, object: None, reason: Some(reason), deferred }
            }
        };
        let mut object = PlannedObject { stored, prior, ..resource.unplanned() };
        let is_read = value.is_some();
        let value = value.unwrap_or_else(|| {
            config.mark(resource.schema_block(), &planned_unread(resource.schema_block(), &config.value))
        });
        let is_shown = match self.mode {
            Mode::Normal => reason.is_some() || deferred.is_some(),
            Mode::RefreshOnly => deferred.is_some(),
            Mode::Destroy => false,
        };
        if is_shown {
            object.change = Some(Change {
                reason,
                deferred,
                ..Change::new(Action::Read, resource.schema_block().null_value(), value.clone())
            });
            // What was read last time stays until the round that reads it again.
            object.stored &= deferred.is_none();
        }
        self.emit_unless_destroying(object).await;
        if is_read || self.mode == Mode::Normal {
            resource.postconditions(scope, &value).await?;
        }
        Ok(PlannedValue { value: Some(value), flags: Flags::DEFERRED.when(deferred.is_some()) })
    }

    fn reason_to_read_later(
        &self,
        block: &ResourceBlock,
        scope: &ModuleScope,
        config: &Configured,
    ) -> Option<ActionReason> {
        if !config.value.is_wholly_known() {
            Some(ActionReason::ReadBecauseConfigUnknown)
        } else if self.waits_for_a_change(block, scope) {
            Some(ActionReason::ReadBecauseDependencyPending)
        } else {
            None
        }
    }

    async fn read_now(
        &self,
        resource: &ResourceContext<'_>,
        scope: &ModuleScope,
        config: &Configured,
        deferred: Option<DeferredReason>,
    ) -> Outcome<DataRead> {
        let in_check = resource.block.is_some_and(|block| block.config.check.is_some());
        // The object that it looks for may be deferred and not exist yet, so a failure is then only a warning.
        let lenient = in_check || scope.tolerant || deferred.is_some();
        let mut read = DataRead { value: None, object: None, reason: None, deferred };
        if let Some((object, deferred_by_provider)) = resource.read_data(config, lenient).await? {
            read.value = Some(object.value.clone());
            read.object = Some(object);
            read.deferred = deferred_by_provider.or(deferred);
        }
        if read.deferred.is_some() {
            read.object = None;
            read.reason = Some(ActionReason::ReadBecauseDependencyPending);
        } else if in_check && self.mode == Mode::Normal {
            read.object = None;
            read.reason = Some(ActionReason::ReadBecauseCheckNested);
        }
        Ok(read)
    }

    /// Within one module, only changes in the data source's own module instance count.
    fn waits_for_a_change(&self, block: &ResourceBlock, scope: &ModuleScope) -> bool {
        let pending = &self.state.lock().pending;
        block.waits_for.iter().any(|other| {
            let is_same_module = self.walk.compiled.resources[*other].module == block.module;
            pending.get(other).is_some_and(|modules| !is_same_module || modules.contains(scope.module_addr()))
        })
    }
}
