//! Deletes and forgets objects during an apply.

use stackwire_addrs::{ObjectAddr, ResourceMode};
use stackwire_hcl::value::{Marks, PathError};
use stackwire_hooks::{Action, Operation, ResourceStatus, Step};
use stackwire_providers::{self as providers, ApplyRequest};

use super::Applier;
use super::send::{ApplyCall, ApplyResult, Held};
use crate::graph::{Flags, NodeIndex};
use crate::module::{CompiledProvisioner, ModuleScope};
use crate::resource::actions::Moment;
use crate::resource::{ResourceContext, provision};
use crate::run::{Failed, Outcome};
use crate::values::Each;
use crate::{Object, StateChange};

impl Applier<'_> {
    pub(super) async fn delete(&self, index: usize) -> Outcome {
        self.recorder.ready()?;
        let object = &self.objects[index];
        let change = object.due().ok_or(Failed)?;
        let mut addr = object.addr.clone();
        if change.action == Action::CreateThenDelete {
            addr = addr.instance.deposed(self.plan.progress(index).deposed_as.ok_or(Failed)?);
        }
        let only_forgets = change.action == Action::Forget || addr.instance.resource.mode != ResourceMode::Managed;
        let Some(prior) = object.prior.as_ref().filter(|_| !only_forgets) else {
            let steps = if self.plan.is_done(index) { &[][..] } else { &[(index, Step::Forget)] };
            return self
                .plan
                .record(self.recorder, vec![StateChange::object(&object.component, &addr, None)], steps)
                .await;
        };
        let resource = ResourceContext::stored(self.walk, addr, &prior.meta.provider).await?;
        let mut private =
            if change.action == Action::Delete { change.private.clone() } else { prior.meta.private.clone() };
        if resource.addr.deposed.is_some() {
            let _permit = self.walk.permit().await?;
            let call = resource.connect().await?;
            resource.status(ResourceStatus::Planning);
            private = resource.end_status(ResourceStatus::Planned, resource.propose_delete(&call, prior).await)?.0;
        }
        let mut held = Held::new(self.walk.permit().await?);
        let call = self.deletions.begin_delete(object, &mut held.permit).await;
        if let Some(change) = self.deletions.forget_if_held(&self.walk.run, object) {
            self.cancel_actions_of_delete(index);
            return self.plan.record(self.recorder, vec![change], &[(index, Step::Forget)]).await;
        }
        if self.has_actions(index, Moment::BeforeDelete) {
            held.permit = None;
            self.invoke_actions(index, Moment::BeforeDelete, None).await?;
        }
        let provisioners = self.destroy_provisioners(&resource, prior);
        if let Some((scope, provisioners)) = &provisioners {
            held.permit = None;
            self.acquire_limits(&resource, index, &prior.value, &mut held).await?;
            resource.begin_step(Step::Delete);
            Box::pin(provision::run_all(&resource, scope, provisioners, true, &|| self.begin(index)))
                .await
                .inspect_err(|_| resource.status(ResourceStatus::Errored))?;
        }
        let current = prior.unmarked();
        let null = resource.schema_block().null_value();
        let planned = providers::Object { value: null.clone(), private, identity: current.identity };
        let request = ApplyRequest {
            type_name: resource.type_name(),
            prior: &current.value,
            planned: &planned,
            config: &null,
            meta: resource.provider_meta(),
        };
        let apply_call =
            ApplyCall { index, operation: Operation::Delete, request, value: &prior.value, changes_before: Vec::new() };
        let result = self.send(&resource, apply_call, &mut held).await;
        let result = result.inspect_err(|_| {
            if provisioners.is_some() {
                resource.status(ResourceStatus::Errored);
            }
        })?;
        let in_time = result.in_time;
        let deleted = self.record_delete(index, &resource, prior, result).await;
        if deleted.is_ok() {
            self.deletions.record_deleted(object);
        }
        resource.end_status(ResourceStatus::Applied, deleted.and(in_time))?;
        drop((call, held));
        self.end_if_done(index);
        self.invoke_actions(index, Moment::AfterDelete, None).await
    }

    /// An object leaves the state only if its provider says, without an error, that it is gone.
    async fn record_delete(
        &self,
        index: usize,
        resource: &ResourceContext<'_>,
        prior: &Object,
        result: ApplyResult,
    ) -> Outcome {
        let ApplyResult { object, mut outcome, clear_pending, is_unknown, .. } = result;
        let change = |object| Some(StateChange::object(&self.walk.component, &resource.addr, object));
        let result = match object {
            None if outcome.is_ok() => change(None),
            None => None,
            Some(returned) => {
                let problem = PathError::new("it returned the object that it was to delete, and no error");
                outcome = outcome.and_then(|()| {
                    resource.fail_on_protocol_violation("Provider did not delete an object", vec![problem])
                });
                let value = resource.storable(&returned.value, &prior.value.marked_paths(Marks::SENSITIVE));
                let mut kept = resource.object(value, returned, prior.meta.clone());
                kept.identity = kept.identity.or_else(|| prior.identity.clone());
                if kept.meta.private.is_empty() {
                    kept.meta.private = prior.meta.private.clone();
                }
                change(Some(kept))
            }
        };
        let step = outcome.ok().map(|()| Step::Delete);
        self.record_answer(index, result.into_iter().chain(clear_pending).collect(), step.as_slice(), is_unknown)
            .await
            .and(outcome)
    }

    /// Those of the object's block, or of the `removed` block that covers it. As in Terraform, a tainted or
    /// deposed object has none.
    fn destroy_provisioners(
        &self,
        resource: &ResourceContext<'_>,
        prior: &Object,
    ) -> Option<(ModuleScope, &[CompiledProvisioner])> {
        let (compiled, ObjectAddr { instance, deposed }) = (&self.walk.compiled, &resource.addr);
        let (module, provisioners) = match compiled.block(&instance.config()) {
            Some(block) => (block.module, &block.provisioners),
            None => {
                let (declaring, removed) = compiled.tree.removed_block(&instance.config())?;
                (
                    compiled.tree.nodes.iter().position(|node| node.path == declaring.path)?,
                    compiled.removed.get(&removed.span)?,
                )
            }
        };
        if prior.meta.tainted || deposed.is_some() || !provisioners.iter().any(|provisioner| provisioner.on_destroy) {
            return None;
        }
        // They see only `self`, the instance's key and paths, since its module instance may be gone.
        let scope = ModuleScope { each: Each::of(&instance.key), ..self.walk.scope(module, 0, Flags::empty()) };
        Some((scope.with_self(NodeIndex::end(), prior.value.clone()), provisioners))
    }
}
