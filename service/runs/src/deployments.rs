//! Finds, lists, renames and deletes deployments.
//!
//! The store has a row for each deployment that has had a run. Until it has had state too, it is not one of the
//! stack's deployments, so a plan under a misspelt name leaves nothing behind.

use std::collections::{BTreeMap, BTreeSet};

use stackwire_config::deployment::DEFAULT;
use stackwire_execution::publish;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::*;
use stackwire_rpcapi::encoding::Key;
use stackwire_store::{self as store, DeploymentKey};
use stackwire_workspace::move_copy;
use tokio::task::spawn_blocking;

use super::catalog::{check_name, describe_run, unless_empty};
use crate::claimed::StoreRecords;
use crate::requests::{Call, id_unless_dry};
use crate::{Error, InvalidRequest, Place, Refusal, Service, binding};

/// Whether someone may be looking for this run, although its deployment has no state.
fn needs_attention(run: &Run) -> bool {
    !run.phase().is_final() || (!run.plan_only && matches!(run.phase(), Phase::Failed | Phase::Interrupted))
}

impl Service {
    /// The deployment that a request about state means. Unless `may_be_new`, a named one must have had a run.
    pub(super) async fn find_deployment(
        &self,
        permission: Permission,
        stack: &str,
        name: &str,
        may_be_new: bool,
    ) -> Result<DeploymentKey, Error> {
        self.require(permission, Place::named(stack, name)).await?;
        check_name("stack", stack)?;
        let mut records = self.store().await?.deployments(Some(stack.to_owned())).await?;
        records.retain(|record| self.may_read(stack, &record.key.name));
        if records.is_empty() && !may_be_new {
            return Err(Error::NoSuchStack(stack.to_owned()));
        }
        let with_state = records.iter().filter(|record| record.state_version > 0);
        let known: Vec<String> = with_state.map(|record| record.key.name.clone()).collect();
        let name = match (name, &known[..]) {
            ("", []) => DEFAULT,
            ("", [only]) => only,
            ("", _) => return Err(InvalidRequest::DeploymentNotNamed { stack: stack.to_owned(), known }.into()),
            (DEFAULT, []) => name,
            _ if may_be_new || records.iter().any(|record| record.key.name == name) => name,
            _ => return Err(Error::NoSuchDeployment { stack: stack.to_owned(), name: name.to_owned(), known }),
        };
        check_name("deployment", name)?;
        self.require(permission, Place::Deployment(stack, name)).await?;
        let key = DeploymentKey { stack: stack.to_owned(), name: name.to_owned() };
        if permission == Permission::EditState {
            self.require_unguarded(&key).await?;
        }
        Ok(key)
    }

    /// The deployment that an edit is for, unless the edit comes from another origin than the stack's.
    pub(super) async fn find_target(&self, target: &StateTarget, may_be_new: bool) -> Result<DeploymentKey, Error> {
        self.require(Permission::EditState, Place::named(&target.stack, &target.deployment)).await?;
        check_name("stack", &target.stack)?;
        self.binding(&target.stack).await?.check(binding::accept(target.origin.clone())?.as_ref()).await?;
        self.find_deployment(Permission::EditState, &target.stack, &target.deployment, may_be_new).await
    }

    /// Those of one stack, or of all, that hold an object or a pending operation.
    pub(super) async fn deployments_with_objects(
        &self,
        stack: Option<String>,
    ) -> Result<BTreeSet<DeploymentKey>, Error> {
        Ok(self.store().await?.deployments_holding(stack, Key::OBJECT_PREFIXES).await?)
    }

    pub async fn list_stacks(&self, request: ListStacksRequest) -> Result<ListStacksResponse, Error> {
        let store = self.store_after_recovery().await?;
        let filter = unless_empty(request.stack);
        let with_objects = self.deployments_with_objects(filter.clone()).await?;
        let mut stacks: BTreeMap<String, Stack> = BTreeMap::new();
        for (name, origin) in store.origins(filter.clone()).await? {
            if self.caller().may(Permission::Read, Place::SomewhereIn(&name)) {
                stacks.entry(name).or_default().origin = Some(binding::decode(&origin)?);
            }
        }
        let (settings, all) = (self.settings().await?, store.deployments(filter).await?);
        let is_wanted = |name: &String| request.deployment.is_empty() || request.deployment == *name;
        for record in all.into_iter().filter(|it| is_wanted(&it.key.name) && self.may_read(&it.key.stack, &it.key.name))
        {
            let latest_run = record.latest_run.map(describe_run).transpose()?.map(|run| self.as_seen(run));
            if record.state_version > 0 || latest_run.as_ref().is_some_and(needs_attention) {
                let holds_objects = with_objects.contains(&record.key);
                let status = if request.with_status {
                    Some(crate::standing::status_of(self, store, &record.key).await?)
                } else {
                    None
                };
                let allowed = self.allowed_in(&settings, &record.key);
                let DeploymentKey { stack, name } = record.key;
                let deployment = Deployment {
                    name,
                    state_version: record.state_version,
                    latest_run,
                    holds_objects,
                    status,
                    allowed,
                };
                stacks.entry(stack).or_default().deployments.push(deployment);
            }
        }
        Ok(ListStacksResponse {
            stacks: stacks.into_iter().map(|(name, stack)| Stack { name, ..stack }).collect(),
            omitted: None,
        })
    }

    pub async fn rename_deployment(
        &self,
        mut request: RenameDeploymentRequest,
    ) -> Result<RenameDeploymentResponse, Error> {
        let id = id_unless_dry(&mut request.request_id, &request.target);
        let call = self.call("RenameDeployment", id, &request, &[])?;
        self.once(&call, self.rename(&call, request)).await
    }

    async fn rename(&self, call: &Call, request: RenameDeploymentRequest) -> Result<RenameDeploymentResponse, Error> {
        let target = request.target.unwrap_or_default();
        let (key, _) = self.find_idle(&target).await?;
        check_name("deployment", &request.new_name)?;
        self.find_deployment(Permission::EditState, &key.stack, &request.new_name, true).await?;
        let store = self.store().await?;
        let others = store.deployments(Some(key.stack.clone())).await?;
        if let Some(other) = others.into_iter().find(|it| it.key.name == request.new_name && it.state_version > 0) {
            return Err(store::Error::DeploymentExists(other.key).into());
        }
        if !target.dry_run {
            self.note_edit(call, Place::of(&key), &format!("renamed to {}", request.new_name));
            store.rename_deployment(&key, &request.new_name, call.receipt(|()| RenameDeploymentResponse {})).await?;
            self.move_copy(key, Some(request.new_name)).await;
        }
        Ok(RenameDeploymentResponse {})
    }

    pub async fn delete_deployment(
        &self,
        mut request: DeleteDeploymentRequest,
    ) -> Result<DeleteDeploymentResponse, Error> {
        let id = id_unless_dry(&mut request.request_id, &request.target);
        let call = self.call("DeleteDeployment", id, &request, &[])?;
        self.once(&call, self.delete(&call, request)).await
    }

    async fn delete(&self, call: &Call, request: DeleteDeploymentRequest) -> Result<DeleteDeploymentResponse, Error> {
        let target = request.target.unwrap_or_default();
        let (key, version) = self.find_idle(&target).await?;
        if self.deployments_with_objects(Some(key.stack.clone())).await?.contains(&key) {
            return Err(Refusal::HoldsObjects(key.name).into());
        }
        self.refuse_if_publishing(&key).await?;
        if !target.dry_run {
            self.note_edit(call, Place::of(&key), "deleted");
            self.store()
                .await?
                .delete_deployment(&key, version, call.receipt(|()| DeleteDeploymentResponse {}))
                .await?;
            self.move_copy(key, None).await;
        }
        Ok(DeleteDeploymentResponse {})
    }

    /// The store has the copy's generated files too, so a failure here loses nothing.
    async fn move_copy(&self, DeploymentKey { stack, name }: DeploymentKey, to: Option<String>) {
        let home = self.0.options.machine.home.clone();
        if let Ok(Err(error)) = spawn_blocking(move || move_copy(&home, &stack, &name, to.as_deref())).await {
            tracing::warn!(%error, "cannot move a deployment's copy of its stack");
        }
    }

    /// Only a plan may withdraw a deployment's values. Those that read no deployment go with the stack's last.
    async fn refuse_if_publishing(&self, key: &DeploymentKey) -> Result<(), Error> {
        let store = self.store().await?;
        let published = store.published(&key.stack).await?;
        if let Some((name, _)) = published.values.iter().find(|(_, value)| value.sources.contains(&key.name)) {
            return Err(Refusal::StillPublishes { deployment: key.name.clone(), output: name.clone() }.into());
        }
        let deployments = store.deployments(Some(key.stack.clone())).await?;
        let is_last = deployments.iter().all(|other| other.key == *key || other.state_version == 0);
        match publish::users(&StoreRecords(store), &key.stack, &published).await?.pop_first() {
            Some((output, mut users)) if is_last => {
                OutputUser::hide(&mut users, &|stack, name| self.may_read(stack, name));
                Err(Refusal::WouldWithdrawUsedOutput { output, users }.into())
            }
            _ => Ok(()),
        }
    }

    /// A named deployment without unfinished runs, and the version of its state.
    async fn find_idle(&self, target: &StateTarget) -> Result<(DeploymentKey, u64), Error> {
        if target.deployment.is_empty() {
            return Err(InvalidRequest::Missing("`target.deployment`").into());
        }
        check_name("deployment", &target.deployment)?;
        let key = self.find_target(target, false).await?;
        let current = self.store_after_recovery().await?.idle_state_version(&key).await?;
        match target.expected_version {
            Some(expected) if expected != current => Err(store::Error::Stale { expected, current }.into()),
            _ => Ok((key, current)),
        }
    }
}
