//! Finds, lists, renames and deletes deployments.
//!
//! The store has a row for each deployment that has had a run. Until it has had state too, it is not one of the
//! stack's deployments, so a plan under a misspelt name leaves nothing behind.

use std::collections::{BTreeMap, BTreeSet};

use stackwire_config::deployment::DEFAULT;
use stackwire_store::{DeploymentKey, Error};
use tonic::Status;

use super::catalog::{check_name, describe_run, unless_empty};
use super::{AT_ONCE, Service, binding, publish, status_of};
use crate::encoding::Key;
use crate::proto::v1::run_status::Phase;
use crate::proto::v1::*;

/// Whether someone may be looking for this run, although its deployment has no state.
fn needs_attention(run: &Run) -> bool {
    !run.phase().is_final() || (!run.plan_only && matches!(run.phase(), Phase::Failed | Phase::Interrupted))
}

impl Service {
    /// The deployment that a request about state means. Unless `may_be_new`, a named one must have had a run.
    pub(super) async fn find_deployment(
        &self,
        stack: &str,
        name: &str,
        may_be_new: bool,
    ) -> Result<DeploymentKey, Status> {
        check_name("stack", stack)?;
        let records = self.store().await?.deployments(Some(stack.to_owned())).await.map_err(status_of)?;
        let with_state = records.iter().filter(|record| record.state_version > 0);
        let known: Vec<&str> = with_state.map(|record| record.key.name.as_str()).collect();
        let choices =
            || if known.is_empty() { "it has no state".to_owned() } else { format!("it has {}", known.join(", ")) };
        let name = match (name, &known[..]) {
            ("", []) => DEFAULT,
            ("", [only]) => only,
            ("", _) => {
                return Err(Status::invalid_argument(format!("name a deployment of stack `{stack}`; {}", choices())));
            }
            (DEFAULT, []) => name,
            _ if may_be_new || records.iter().any(|record| record.key.name == name) => name,
            _ => return Err(Status::not_found(format!("stack `{stack}` has no deployment `{name}`; {}", choices()))),
        };
        check_name("deployment", name)?;
        Ok(DeploymentKey { stack: stack.to_owned(), name: name.to_owned() })
    }

    /// The deployment that an edit is for, unless the edit comes from another origin than the stack's.
    pub(super) async fn find_target(&self, target: &StateTarget, may_be_new: bool) -> Result<DeploymentKey, Status> {
        check_name("stack", &target.stack)?;
        self.binding(&target.stack).await?.check(binding::accept(target.origin.clone())?.as_ref()).await?;
        self.find_deployment(&target.stack, &target.deployment, may_be_new).await
    }

    /// Those of one stack, or of all, that hold an object or the note of a change.
    pub(super) async fn deployments_with_objects(
        &self,
        stack: Option<String>,
    ) -> Result<BTreeSet<DeploymentKey>, Status> {
        self.store().await?.deployments_holding(stack, Key::OBJECT_PREFIXES).await.map_err(status_of)
    }

    pub(super) async fn list_stacks(&self, request: ListStacksRequest) -> Result<ListStacksResponse, Status> {
        let (store, filter) = (self.settled_store().await?, unless_empty(request.stack));
        let with_objects = self.deployments_with_objects(filter.clone()).await?;
        let mut stacks: BTreeMap<String, Stack> = BTreeMap::new();
        for (name, origin) in store.origins(filter.clone()).await.map_err(status_of)? {
            stacks.entry(name).or_default().origin = Some(binding::decode(&origin)?);
        }
        for record in store.deployments(filter).await.map_err(status_of)? {
            let latest_run = record.latest_run.map(describe_run).transpose()?;
            if record.state_version > 0 || latest_run.as_ref().is_some_and(needs_attention) {
                let holds_objects = with_objects.contains(&record.key);
                let DeploymentKey { stack, name } = record.key;
                let deployment = Deployment { name, state_version: record.state_version, latest_run, holds_objects };
                stacks.entry(stack).or_default().deployments.push(deployment);
            }
        }
        Ok(ListStacksResponse { stacks: stacks.into_iter().map(|(name, stack)| Stack { name, ..stack }).collect() })
    }

    pub(super) async fn rename_deployment(
        &self,
        request: RenameDeploymentRequest,
    ) -> Result<RenameDeploymentResponse, Status> {
        let target = request.target.unwrap_or_default();
        let (key, _) = self.find_idle(&target).await?;
        check_name("deployment", &request.new_name)?;
        let store = self.store().await?;
        let others = store.deployments(Some(key.stack.clone())).await.map_err(status_of)?;
        if let Some(other) = others.into_iter().find(|it| it.key.name == request.new_name && it.state_version > 0) {
            return Err(status_of(Error::DeploymentExists(other.key)));
        }
        if !target.dry_run {
            store.rename_deployment(&key, &request.new_name).await.map_err(status_of)?;
        }
        Ok(RenameDeploymentResponse {})
    }

    pub(super) async fn delete_deployment(
        &self,
        request: DeleteDeploymentRequest,
    ) -> Result<DeleteDeploymentResponse, Status> {
        let target = request.target.unwrap_or_default();
        let (key, version) = self.find_idle(&target).await?;
        if self.deployments_with_objects(Some(key.stack.clone())).await?.contains(&key) {
            let name = &key.name;
            return Err(Status::failed_precondition(format!(
                "deployment `{name}` still holds objects, which `stackwire state list -d {name}` lists\nTo keep them \
                 under another name, run `stackwire deployments rename {name} NAME`. To delete them, run `stackwire \
                 destroy {name}`."
            )));
        }
        self.refuse_if_publishing(&key).await?;
        if !target.dry_run {
            self.store().await?.delete_deployment(&key, version).await.map_err(status_of)?;
        }
        Ok(DeleteDeploymentResponse {})
    }

    /// Only a plan may withdraw a deployment's values. Those that read no deployment go with the stack's last.
    async fn refuse_if_publishing(&self, key: &DeploymentKey) -> Result<(), Status> {
        let store = self.store().await?;
        let published = store.published(&key.stack).await.map_err(status_of)?;
        if let Some((name, _)) = published.values.iter().find(|(_, value)| value.sources.contains(&key.name)) {
            return Err(Status::failed_precondition(format!(
                "deployment `{0}` still publishes `{name}`; `stackwire destroy {0}` withdraws it",
                key.name
            )));
        }
        let deployments = store.deployments(Some(key.stack.clone())).await.map_err(status_of)?;
        let is_last = deployments.iter().all(|other| other.key == *key || other.state_version == 0);
        match publish::users(store, &key.stack, &published, &AT_ONCE).await?.first_key_value() {
            Some((name, users)) if is_last => Err(Status::failed_precondition(format!(
                "with its last deployment the stack would withdraw `{name}`, which is used by {}",
                OutputUser::list(users)
            ))),
            _ => Ok(()),
        }
    }

    /// A named deployment that no run holds, and the version of its state.
    async fn find_idle(&self, target: &StateTarget) -> Result<(DeploymentKey, u64), Status> {
        check_name("deployment", &target.deployment)?;
        let key = self.find_target(target, false).await?;
        let current = self.settled_store().await?.idle_state_version(&key).await.map_err(status_of)?;
        match target.expected_version {
            Some(expected) if expected != current => Err(status_of(Error::Stale { expected, current })),
            _ => Ok((key, current)),
        }
    }
}
