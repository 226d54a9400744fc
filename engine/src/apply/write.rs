//! Creates and updates objects, and reads data sources, during an apply.

use stackwire_addrs::DeposedKey;
use stackwire_hcl::value::{Marks, PathError, Value};
use stackwire_hooks::{Action, ChangeOutcome, Operation, ResourceStatus, Step};
use stackwire_providers::ApplyRequest;
use stackwire_providers::object::check_compatible;

use super::Applier;
use super::send::{ApplyCall, ApplyResult, Held};
use crate::graph::Flags;
use crate::module::{ModuleScope, ResourceBlock};
use crate::ownership::CallInFlight;
use crate::resource::actions::Moment;
use crate::resource::{Configured, Proposal, ResourceContext, provision};
use crate::run::{Failed, Outcome};
use crate::slots::Permit;
use crate::{Change, Object, ObjectMeta, StateChange};

const INCONSISTENT_RESULT: &str = "Provider produced an inconsistent result";

/// One write whose final plan has been made.
struct Write<'a> {
    index: usize,
    block: &'a ResourceBlock,
    resource: &'a ResourceContext<'a>,
    scope: &'a ModuleScope,
    config: Configured,
    proposal: Proposal,
    /// The object that is updated.
    prior: Option<&'a Object>,
}

impl Write<'_> {
    /// After an unfinished update, the object may need its old dependencies as well as its new ones.
    fn old_and_new_dependencies(&self, prior: &Object) -> crate::Dependencies {
        prior.meta.dependencies.merged(&self.block.dependencies)
    }

    /// Fails if the value that the provider returned cannot be stored, or contradicts its plan.
    fn check_result(&self, value: &Value, legacy_type_system: bool) -> Outcome {
        let Write { resource, proposal, .. } = self;
        let mut problems = resource.storage_problems(value);
        if problems.is_empty() && !legacy_type_system {
            problems = check_compatible(resource.schema_block(), &proposal.planned.value, value, &proposal.sensitive);
        }
        resource.fail_on_protocol_violation(INCONSISTENT_RESULT, problems)
    }

    fn object_to_store(&self, returned: stackwire_providers::Object, has_failed: bool) -> Object {
        let Write { resource, proposal, prior, .. } = self;
        let mut meta = resource.fresh_meta();
        if has_failed && let Some(prior) = prior {
            meta.dependencies = self.old_and_new_dependencies(prior);
        }
        let mut object = resource.object(resource.storable(&returned.value, &proposal.sensitive), returned, meta);
        object.identity = object.identity.or_else(|| prior.and_then(|prior| prior.identity.clone()));
        object
    }
}

impl Applier<'_> {
    pub(super) async fn write(&self, index: usize) -> Outcome {
        self.recorder.ready()?;
        let object = &self.objects[index];
        let change = object.due().ok_or(Failed)?;
        let (block, scope) = self.locate(index, Flags::empty())?;
        let resource = ResourceContext::declared(self.walk, block, object.addr.clone())?;
        resource.preconditions(&scope).await?;
        let prior = if change.action == Action::Update { object.prior.as_ref() } else { None };
        if self.has_actions(index, Moment::BeforeWrite) {
            let mut caller = change.after.clone();
            // More is known of it by now than when it was planned.
            if self.is_read_before_write(index, block) {
                let _permit = self.walk.permit().await?;
                let config = resource.configure_known(&scope).await?;
                caller = Box::pin(plan_again(&resource, &config, prior, change)).await?.after;
            }
            self.invoke_actions(index, Moment::BeforeWrite, Some(&scope.with_caller(caller))).await?;
        }
        let value = if change.action == Action::Read {
            Box::pin(self.read(index, &resource, block, &scope)).await?
        } else {
            let permit = self.walk.permit().await?;
            self.may_go_on(index)?;
            let config = resource.configure_known(&scope).await?.sharing(&change.after);
            resource.require_whole_folders(&config)?;
            let proposal = plan_again(&resource, &config, prior, change).await?;
            self.create_or_update(
                Write { index, block, resource: &resource, scope: &scope, config, proposal, prior },
                permit,
            )
            .await?
        };
        let _ = self.values[index].set(value.clone());
        resource.postconditions(&scope, &value).await
    }

    pub(super) async fn verify(&self, index: usize, flags: Flags) -> Outcome {
        let object = &self.objects[index];
        let (block, scope) = self.locate(index, flags)?;
        let resource = ResourceContext::declared(self.walk, block, object.addr.clone())?;
        resource.preconditions(&scope).await?;
        resource.postconditions(&scope, object.prior.as_ref().map_or(&Value::DYNAMIC, |prior| &prior.value)).await
    }

    async fn read(
        &self,
        index: usize,
        resource: &ResourceContext<'_>,
        block: &ResourceBlock,
        scope: &ModuleScope,
    ) -> Outcome<Value> {
        let config = resource.configure_known(scope).await?;
        match resource.read_data(&config, block.config.check.is_some()).await? {
            // The failure of a `check` block's data source is only a warning.
            None => {
                self.plan.end_change(&self.walk.run, index, &ChangeOutcome::Failed);
                Ok(Value::DYNAMIC)
            }
            Some((_, Some(_))) => Err(unexpected_deferral(resource)),
            Some((object, None)) => self.store(index, object, Step::Read).await,
        }
    }

    async fn store(&self, index: usize, object: Object, step: Step) -> Outcome<Value> {
        let value = object.value.clone();
        let change = StateChange::object(&self.walk.component, &self.objects[index].addr, Some(object));
        self.plan.record(self.recorder, vec![change], &[(index, step)]).await.map(|()| value)
    }

    async fn create_or_update(&self, write: Write<'_>, permit: Permit) -> Outcome<Value> {
        let Write { index, resource, ref config, ref proposal, prior, .. } = write;
        let before = prior.map_or_else(|| resource.schema_block().null_value(), |prior| prior.value.unmark_deep().0);
        if let Some(prior) = prior
            && before == proposal.planned.value
        {
            // At most the marks change, which the provider knows nothing of.
            drop(permit);
            let meta = ObjectMeta { private: prior.meta.private.clone(), ..resource.fresh_meta() };
            let stored =
                self.store(index, Object { value: proposal.after.clone(), meta, ..prior.clone() }, Step::Update);
            if proposal.action == Action::NoOp {
                return stored.await;
            }
            resource.begin_step(Step::Update);
            let stored = resource.end_status(ResourceStatus::Applied, stored.await);
            self.plan.progress(index).write_succeeded = stored.is_ok();
            return stored;
        }
        let mut held = Held::new(permit);
        let call = match prior {
            None => self.deletions.begin_create(resource, &proposal.planned, &mut held.permit).await,
            Some(_) => None,
        };
        let apply_call = ApplyCall {
            index,
            operation: if prior.is_some() { Operation::Update } else { Operation::Create },
            request: ApplyRequest {
                type_name: resource.type_name(),
                prior: &before,
                planned: &proposal.planned,
                config: &config.value,
                meta: resource.provider_meta(),
            },
            value: &proposal.after,
            changes_before: prior.map_or_else(|| self.depose(index), |prior| self.widen_dependencies(&write, prior)),
        };
        let result = self.send(resource, apply_call, &mut held).await?;
        self.plan.progress(index).write_began = true;
        let value = resource.end_status(ResourceStatus::Applied, self.record_result(&write, result, call).await)?;
        self.plan.progress(index).write_succeeded = true;
        Ok(value)
    }

    /// If an update is interrupted, the object may already need what the configuration says.
    fn widen_dependencies(&self, write: &Write<'_>, prior: &Object) -> Vec<StateChange> {
        let dependencies = write.old_and_new_dependencies(prior);
        if dependencies == prior.meta.dependencies {
            return Vec::new();
        }
        let widened = Object { meta: ObjectMeta { dependencies, ..prior.meta.clone() }, ..prior.clone() };
        vec![StateChange::object(&self.walk.component, &write.resource.addr, Some(widened))]
    }

    /// Before the create of a `create_before_destroy` replacement, stores the old object under a new deposed key.
    fn depose(&self, index: usize) -> Vec<StateChange> {
        let object = &self.objects[index];
        if object.due_action() != Action::CreateThenDelete {
            return Vec::new();
        }
        let instance = &object.addr.instance;
        // Deposed objects sort directly after the current one.
        let siblings = || self.objects[index..].iter().take_while(|other| other.addr.instance == *instance);
        let mut key = DeposedKey(fastrand::u32(..));
        while siblings().any(|other| other.addr.deposed == Some(key)) {
            key = DeposedKey(fastrand::u32(..));
        }
        self.plan.progress(index).deposed_as = Some(key);
        vec![
            StateChange::object(&object.component, &instance.deposed(key), object.prior.clone()),
            StateChange::object(&object.component, &object.addr, None),
        ]
    }

    async fn record_result(
        &self,
        write: &Write<'_>,
        result: ApplyResult,
        call: Option<CallInFlight<'_>>,
    ) -> Outcome<Value> {
        let Write { index, block, resource, prior, .. } = write;
        let ApplyResult { object, legacy_type_system, outcome, in_time, clear_pending, is_unknown } = result;
        let Some(returned) = object else {
            if outcome.is_ok() {
                let _ = resource.fail_on_protocol_violation(
                    INCONSISTENT_RESULT,
                    vec![PathError::new("it returned no object, and no error")],
                );
            }
            let mut changes = self.restore_deposed(*index);
            let step = if changes.is_empty() { None } else { Some(Step::Restore) };
            changes.extend(clear_pending);
            self.record_answer(*index, changes, step.as_slice(), is_unknown).await?;
            return Err(Failed);
        };
        let outcome = outcome.and_then(|()| write.check_result(&returned.value, legacy_type_system));
        let is_create = prior.is_none();
        let has_provisioners = is_create && block.provisioners.iter().any(|it| !it.on_destroy);
        let mut object = write.object_to_store(returned, outcome.is_err());
        // A new object stays tainted until its provisioners have succeeded.
        object.meta.tainted = is_create && (outcome.is_err() || has_provisioners);

        let stored = StateChange::object(&self.walk.component, &resource.addr, Some(object.clone()));
        self.plan.progress(*index).is_unfinished = object.meta.tainted;
        // A create has made an object, however it ended. An update counts only if it is whole.
        let steps: &[Step] = match self.objects[*index].due_action() {
            // The old object is never deposed, so that no later plan can delete it.
            Action::CreateThenForget => &[Step::Create, Step::Forget],
            _ if is_create => &[Step::Create],
            _ if outcome.is_ok() => &[Step::Update],
            _ => &[],
        };
        let recorded =
            self.record_answer(*index, [stored].into_iter().chain(clear_pending).collect(), steps, false).await;
        if is_create {
            if recorded.is_err() {
                return Err(report_unrecorded(resource, &object));
            }
            let deposed_as = self.plan.progress(*index).deposed_as;
            self.deletions.record_created(resource, &object, deposed_as);
        }
        drop(call);
        outcome.and(in_time).and(recorded)?;
        if has_provisioners {
            object.meta.tainted = false;
            Box::pin(self.provision(write, object.clone())).await?;
        }
        if self.may_be_tainted(*index, block) {
            self.plan.progress(*index).created = Some(Box::new(object.clone()));
        }
        Ok(object.value)
    }

    /// Makes the old object current again, after the create of a `create_before_destroy` replacement made nothing.
    fn restore_deposed(&self, index: usize) -> Vec<StateChange> {
        let Some(key) = self.plan.progress(index).deposed_as else { return Vec::new() };
        let object = &self.objects[index];
        vec![
            StateChange::object(&object.component, &object.addr, object.prior.clone()),
            StateChange::object(&object.component, &object.addr.instance.deposed(key), None),
        ]
    }

    /// Runs the provisioners of a new object, and then stores it.
    async fn provision(&self, write: &Write<'_>, object: Object) -> Outcome<Value> {
        let scope = write.scope.with_self(write.block.node, object.value.clone());
        provision::run_all(write.resource, &scope, &write.block.provisioners, false, &|| Ok(())).await?;
        self.store(write.index, object, Step::Provision).await
    }
}

/// Plans again with every value known, and fails if the result differs from the approved plan.
async fn plan_again(
    resource: &ResourceContext<'_>,
    config: &Configured,
    prior: Option<&Object>,
    approved: &Change,
) -> Outcome<Proposal> {
    let call = resource.connect().await?;
    resource.validate(&call, config).await?;
    resource.status(ResourceStatus::Planning);
    let proposal = resource.propose(&call, config, prior, None, &approved.private).await;
    let proposal = resource.end_status(ResourceStatus::Planned, proposal)?;
    if proposal.deferred.is_some() {
        return Err(unexpected_deferral(resource));
    }
    let (saved, mut hidden, _) = approved.after.unmark_with_paths();
    hidden.extend(proposal.after.marked_paths(Marks::SENSITIVE));
    let mut problems = check_compatible(resource.schema_block(), &saved, &proposal.planned.value, &hidden);
    if proposal.action.is_replace() {
        problems.push(PathError::new("an update has turned into a replacement"));
    }
    resource.fail_on_protocol_violation("The final plan differs from the approved one", problems).map(|()| proposal)
}

fn unexpected_deferral(resource: &ResourceContext<'_>) -> Failed {
    resource
        .fail("Unexpected deferral", "The provider deferred this change, although it had not done so when planning.")
}

/// This error is the only record of the new object, so it names the id that an import needs.
fn report_unrecorded(resource: &ResourceContext<'_>, object: &Object) -> Failed {
    let id = object.value.get("id").map(|id| format!(" Its id is {id}.")).unwrap_or_default();
    resource.fail("A new object could not be recorded", format!("It exists, but is not in the state.{id}"))
}
