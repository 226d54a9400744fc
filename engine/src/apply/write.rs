//! Creates and updates objects, and reads data sources, during an apply.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use stackwire_addrs::{ConfigResource, DeposedKey};
use stackwire_hcl::value::{Marks, PathError, Value};
use stackwire_hooks::{Action, Operation, ResourceStatus};
use stackwire_providers::ApplyRequest;
use stackwire_providers::object::check_compatible;
use tokio::sync::SemaphorePermit;

use super::Applier;
use super::send::{Answer, Order};
use crate::graph::Flags;
use crate::module::{ModuleScope, ResourceBlock};
use crate::ownership::CallInFlight;
use crate::resource::{Configured, Proposal, Subject, provision};
use crate::run::{Failed, Outcome};
use crate::{Change, Object, ObjectMeta, StateChange};

const INCONSISTENT_RESULT: &str = "Provider produced an inconsistent result";

/// One write whose final plan has been made.
struct Write<'a> {
    index: usize,
    block: &'a ResourceBlock,
    subject: &'a Subject<'a>,
    scope: &'a ModuleScope,
    config: Configured,
    proposal: Proposal,
    /// The object that is updated.
    prior: Option<&'a Object>,
}

impl Write<'_> {
    /// Nobody knows how far an unfinished update came, so the object may need the old as well as the new.
    fn dependencies_midway(&self, prior: &Object) -> Arc<[ConfigResource]> {
        crate::model::merged(&prior.meta.dependencies, self.block.dependencies.iter())
    }
}

impl Applier<'_> {
    pub(super) async fn write(&self, index: usize) -> Outcome {
        self.recorder.ready()?;
        let object = &self.objects[index];
        let change = object.due().ok_or(Failed)?;
        let (block, scope) = self.locate(index, Flags::NONE)?;
        let subject = Subject::declared(self.walk, block, object.addr.clone())?;
        subject.preconditions(&scope).await?;
        self.invoke_actions(index, block, &scope, true).await?;
        let value = if change.action == Action::Read {
            Box::pin(self.read(&subject, block, &scope)).await?
        } else {
            let prior = object.prior.as_ref().filter(|_| change.action == Action::Update);
            let permit = self.walk.permit().await?;
            let config = subject.configure_wholly(&scope).await?;
            let proposal = plan_again(&subject, &config, prior, change).await?;
            self.carry_out(Write { index, block, subject: &subject, scope: &scope, config, proposal, prior }, permit)
                .await?
        };
        let _ = self.progress[index].value.set(value.clone());
        subject.postconditions(&scope, &value).await
    }

    pub(super) async fn verify(&self, index: usize, flags: Flags) -> Outcome {
        let object = &self.objects[index];
        let (block, scope) = self.locate(index, flags)?;
        let subject = Subject::declared(self.walk, block, object.addr.clone())?;
        subject.preconditions(&scope).await?;
        subject.postconditions(&scope, object.prior.as_ref().map_or(&Value::DYNAMIC, |prior| &prior.value)).await
    }

    async fn read(&self, subject: &Subject<'_>, block: &ResourceBlock, scope: &ModuleScope) -> Outcome<Value> {
        let config = subject.configure_wholly(scope).await?;
        match subject.read_data(&config, block.config.check.is_some()).await? {
            None => Ok(Value::DYNAMIC),
            Some((_, Some(_))) => Err(unexpected_deferral(subject)),
            Some((object, None)) => self.store(subject, object).await,
        }
    }

    async fn store(&self, subject: &Subject<'_>, object: Object) -> Outcome<Value> {
        let value = object.value.clone();
        self.recorder
            .record(vec![StateChange::object(&self.walk.component, &subject.addr, Some(object))])
            .await
            .map(|()| value)
    }

    async fn carry_out<'w>(&self, write: Write<'w>, permit: SemaphorePermit<'w>) -> Outcome<Value> {
        let Write { index, subject, ref config, ref proposal, prior, .. } = write;
        let progress = &self.progress[index];
        let before = prior.map_or_else(|| subject.shape().null_value(), |prior| prior.value.unmark_deep().0);
        if let Some(prior) = prior.filter(|_| before == proposal.planned.value) {
            // At most the marks change, which the provider knows nothing of.
            drop(permit);
            let meta = ObjectMeta { private: prior.meta.private.clone(), ..subject.fresh_meta() };
            let stored = self.store(subject, Object { value: proposal.after.clone(), meta, ..prior.clone() });
            if proposal.action == Action::NoOp {
                return stored.await;
            }
            subject.status(ResourceStatus::Applying);
            let stored = subject.conclude(ResourceStatus::Applied, stored.await);
            progress.written.store(stored.is_ok(), Ordering::Relaxed);
            return stored;
        }
        let mut permit = Some(permit);
        let call = match prior {
            None => self.deletions.begin_create(subject, &proposal.planned, &mut permit).await,
            Some(_) => None,
        };
        let order = Order {
            operation: if prior.is_some() { Operation::Update } else { Operation::Create },
            request: ApplyRequest {
                type_name: subject.type_name(),
                prior: &before,
                planned: &proposal.planned,
                config: &config.value,
                meta: subject.provider_meta(),
            },
            value: &proposal.after,
            preamble: prior.map_or_else(|| self.depose(index), |prior| self.widen_dependencies(&write, prior)),
        };
        let answer = self.send(subject, order, permit).await?;
        progress.write_began.store(true, Ordering::Relaxed);
        let value = subject.conclude(ResourceStatus::Applied, self.record_result(&write, answer, call).await)?;
        progress.written.store(true, Ordering::Relaxed);
        Ok(value)
    }

    /// If an update is interrupted, the object may already need what the configuration says.
    fn widen_dependencies(&self, write: &Write<'_>, prior: &Object) -> Vec<StateChange> {
        let dependencies = write.dependencies_midway(prior);
        if dependencies == prior.meta.dependencies {
            return Vec::new();
        }
        let widened = Object { meta: ObjectMeta { dependencies, ..prior.meta.clone() }, ..prior.clone() };
        vec![StateChange::object(&self.walk.component, &write.subject.addr, Some(widened))]
    }

    /// Ahead of a create-first replacement, the old object makes way under a key of its own.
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
        let _ = self.progress[index].deposed_as.set(key);
        vec![
            StateChange::object(&object.component, &instance.deposed(key), object.prior.clone()),
            StateChange::object(&object.component, &object.addr, None),
        ]
    }

    async fn record_result(&self, write: &Write<'_>, answer: Answer, call: Option<CallInFlight<'_>>) -> Outcome<Value> {
        let Write { index, block, subject, scope, proposal, prior, .. } = write;
        let (component, addr) = (&self.walk.component, &subject.addr);
        let Answer { object, legacy_type_system, mut outcome, in_time, clear_note } = answer;
        let Some(returned) = object else {
            if outcome.is_ok() {
                let _ = subject.blame(INCONSISTENT_RESULT, vec![PathError::new("it returned no object, and no error")]);
            }
            let restore = self.progress[*index].deposed_as.get().into_iter().flat_map(|key| {
                let old = self.objects[*index].prior.clone();
                [
                    StateChange::object(component, addr, old),
                    StateChange::object(component, &addr.instance.deposed(*key), None),
                ]
            });
            let changes = restore.chain(clear_note).collect();
            self.recorder.record(changes).await?;
            return Err(Failed);
        };
        if outcome.is_ok() {
            let mut problems = subject.flaws(&returned.value);
            if problems.is_empty() && !legacy_type_system {
                problems =
                    check_compatible(subject.shape(), &proposal.planned.value, &returned.value, &proposal.sensitive);
            }
            outcome = subject.blame(INCONSISTENT_RESULT, problems);
        }
        let provisions = outcome.is_ok() && prior.is_none() && block.provisioners.iter().any(|it| !it.on_destroy);
        let mut meta =
            ObjectMeta { tainted: prior.is_none() && (outcome.is_err() || provisions), ..subject.fresh_meta() };
        if let Some(prior) = prior.filter(|_| outcome.is_err()) {
            meta.dependencies = write.dependencies_midway(prior);
        }
        let mut object = subject.object(subject.storable(&returned.value, &proposal.sensitive), returned, meta);
        object.identity = object.identity.or_else(|| prior.and_then(|prior| prior.identity.clone()));
        let changes = [StateChange::object(component, addr, Some(object.clone()))].into_iter().chain(clear_note);
        if self.recorder.record(changes.collect()).await.is_err() && prior.is_none() {
            return Err(report_unrecorded(subject, &object));
        }
        if prior.is_none() {
            self.deletions.note_created(subject, &object, self.progress[*index].deposed_as.get().copied());
        }
        drop(call);
        outcome.and(in_time)?;
        if !provisions {
            return Ok(object.value);
        }
        Box::pin(provision::run_all(
            subject,
            &scope.with_self(block.node, object.value.clone()),
            &block.provisioners,
            false,
        ))
        .await?;
        object.meta.tainted = false;
        self.store(subject, object).await
    }
}

/// Plans with everything known, and holds the provider to what was approved.
async fn plan_again(
    subject: &Subject<'_>,
    config: &Configured,
    prior: Option<&Object>,
    approved: &Change,
) -> Outcome<Proposal> {
    let call = subject.connect().await?;
    subject.validate(&call, config).await?;
    subject.status(ResourceStatus::Planning);
    let proposal = subject.conclude(ResourceStatus::Planned, subject.propose(&call, config, prior, false).await)?;
    if proposal.deferred.is_some() {
        return Err(unexpected_deferral(subject));
    }
    let (saved, mut hidden, _) = approved.after.unmark_with_paths();
    hidden.extend(proposal.after.marked_paths(Marks::SENSITIVE));
    let mut problems = check_compatible(subject.shape(), &saved, &proposal.planned.value, &hidden);
    problems.extend(proposal.action.is_replace().then(|| PathError::new("an update has turned into a replacement")));
    subject.blame("The final plan differs from the approved one", problems).map(|()| proposal)
}

fn unexpected_deferral(subject: &Subject<'_>) -> Failed {
    subject.fail("Unexpected deferral", "The provider put this off, although it had not done so when planning.")
}

/// The last trace of a new object, so it names the id that an import needs.
fn report_unrecorded(subject: &Subject<'_>, object: &Object) -> Failed {
    let id = object.value.get("id").map(|id| format!(" Its id is {id}.")).unwrap_or_default();
    subject.fail("A new object could not be recorded", format!("It exists, but is not in the state.{id}"))
}
