//! Plans one instance of a data source: it is read now if it can be, and during the apply otherwise.

use stackwire_hooks::{Action, DeferredReason, ResourceStatus};
use stackwire_providers::object::planned_unread;

use super::Planner;
use super::block::Seen;
use crate::graph::Flags;
use crate::module::{ModuleScope, ResourceBlock};
use crate::resource::Subject;
use crate::run::{Failed, Outcome};
use crate::{ActionReason, Change, Mode, PlannedObject};

impl Planner {
    pub(super) async fn plan_data(
        &self,
        subject: &Subject<'_>,
        scope: &ModuleScope,
        stored: bool,
        flags: Flags,
    ) -> Outcome<Seen> {
        let block = subject.block.ok_or(Failed)?;
        subject.preconditions(scope).await?;
        let config = subject.configure(scope).await?;
        let mut object = PlannedObject { stored, ..subject.unplanned() };
        let mut deferred = flags.has(Flags::DEFERRED).then_some(DeferredReason::DeferredPrerequisite);
        let mut reason = match config.value.is_wholly_known() {
            false => Some(ActionReason::ReadBecauseConfigUnknown),
            true => self.waits_for_a_change(block, scope).then_some(ActionReason::ReadBecauseDependencyPending),
        };
        let mut value = None;
        if reason.is_none() {
            let in_check = block.config.check.is_some();
            // What it looks for may be among the things that are deferred, so a failure then says nothing.
            let lenient = in_check || scope.tolerant || deferred.is_some();
            if let Some((read, put_off)) = subject.read_data(&config, lenient).await? {
                (value, deferred) = (Some(read.value.clone()), put_off.or(deferred));
                object.prior = deferred.is_none().then_some(read);
            }
            reason = deferred.map(|_| ActionReason::ReadBecauseDependencyPending);
            if in_check && deferred.is_none() && self.mode == Mode::Normal {
                (object.prior, reason) = (None, Some(ActionReason::ReadBecauseCheckNested));
            }
        } else if self.mode != Mode::RefreshOnly {
            subject.status(ResourceStatus::Planning);
            subject.status(ResourceStatus::Planned);
        }
        let is_read = value.is_some();
        let value =
            value.unwrap_or_else(|| config.mark(subject.shape(), &planned_unread(subject.shape(), &config.value)));
        let is_shown = match self.mode {
            Mode::Normal => reason.is_some() || deferred.is_some(),
            Mode::RefreshOnly => deferred.is_some(),
            Mode::Destroy => false,
        };
        if is_shown {
            object.change = Some(Change {
                reason,
                deferred,
                ..Change::new(Action::Read, subject.shape().null_value(), value.clone())
            });
            // What was read last time stays until the round that reads it again.
            object.stored &= deferred.is_none();
        }
        self.emit_unless_destroying(object).await;
        if is_read || self.mode == Mode::Normal {
            subject.postconditions(scope, &value).await?;
        }
        Ok(Seen { value: Some(value), flags: Flags::DEFERRED.when(deferred.is_some()) })
    }

    /// Within one module, only changes in the data source's own module instance count.
    fn waits_for_a_change(&self, block: &ResourceBlock, scope: &ModuleScope) -> bool {
        let pending = &self.ledger.lock().pending;
        block.waits_for.iter().any(|other| {
            let is_neighbour = self.walk.compiled.resources[*other].module == block.module;
            pending.get(other).is_some_and(|modules| !is_neighbour || modules.contains(scope.module_addr()))
        })
    }
}
