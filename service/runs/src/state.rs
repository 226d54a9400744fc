//! The calls that read and edit a deployment's state, and read what a stack publishes.
//!
//! Invariant: an edit is stored as the version after the one that it was worked out from, and a dry run gives the
//! same answer.

use prost::Message;
use stackwire_execution::publish::{self, Restored};
use stackwire_execution::{Check, Checked, ImportCheck};
use stackwire_proto::in_batches;
use stackwire_proto::terraform1::stacks::applied_change::RawChange;
use stackwire_proto::v1::*;
use stackwire_rpcapi::state::{self, Edit, Hiding, LateResult, Patch, StoredOutputs};
use stackwire_store::{self as store, DeploymentKey, PublishedValue, Snapshot, StateWrite};
use tokio::task::spawn_blocking;

use crate::catalog::check_name;
use crate::checks::mismatch;
use crate::claimed::StoreRecords;
use crate::requests::{Call, id_unless_dry};
use crate::{Error, InvalidRequest, Service, binding};

use stackwire_proto::v1::{EvaluateRequest, EvaluateResponse};

impl Service {
    /// Version 0 is the current one.
    async fn snapshot(&self, stack: &str, deployment: &str, version: u64) -> Result<(DeploymentKey, Snapshot), Error> {
        let key = self.find_deployment(stack, deployment, false).await?;
        let version = if version == 0 { None } else { Some(version) };
        let snapshot = self.store().await?.read_state(&key, version).await?;
        Ok((key, snapshot))
    }

    async fn late_results(&self, key: &DeploymentKey) -> Result<Vec<LateResult>, Error> {
        let stored = self.store().await?.late_results(key).await?;
        Ok(stored.into_iter().map(|it| LateResult { key: it.key, value: it.value, lasts: it.lasts }).collect())
    }

    /// What hides the secrets of some deployments: those of their current states, and those in `older`.
    async fn hiding(&self, keys: &[DeploymentKey], older: Option<&Snapshot>) -> Result<Hiding, Error> {
        let store = self.store().await?;
        let mut hiding = Hiding::default();
        let mut states = Vec::from_iter(older.cloned());
        for key in keys {
            hiding.attributes.add(store.sensitive_attributes(key).await?);
            let current = store.state_versions(key).await?.first().map_or(0, |record| record.version);
            if older.is_none_or(|older| older.version != current) {
                states.push(store.read_state(key, None).await?);
            }
        }
        let collect = move || {
            states.iter().for_each(|state| hiding.add(&state.entries));
            hiding
        };
        Ok(spawn_blocking(collect).await?)
    }

    pub async fn get_outputs(&self, request: GetOutputsRequest) -> Result<GetOutputsResponse, Error> {
        let key = self.find_deployment(&request.stack, &request.deployment, false).await?;
        let version = Some(request.version).filter(|version| *version > 0);
        let store = self.store().await?;
        let (read, hiding) = if request.show_sensitive {
            (store.read_part_of_state(&key, version, StoredOutputs::PREFIXES).await?, None)
        } else {
            let read = store.read_state(&key, version).await?;
            let hiding = self.hiding(&[key], Some(&read)).await?;
            (read, Some(hiding.secrets))
        };
        let outputs = spawn_blocking(move || state::describe_outputs(&read.entries, hiding.as_ref())).await??;
        Ok(GetOutputsResponse { outputs, omitted: None })
    }

    pub async fn get_published_outputs(
        &self,
        request: GetPublishedOutputsRequest,
    ) -> Result<GetPublishedOutputsResponse, Error> {
        check_name("stack", &request.stack)?;
        let store = self.store().await?;
        let published = store.published(&request.stack).await?;
        if published.values.is_empty() && store.deployments(Some(request.stack.clone())).await?.is_empty() {
            return Err(Error::NoSuchStack(request.stack));
        }
        let mut users = publish::users(&StoreRecords(store), &request.stack, &published).await?;
        let mut secrets = None;
        if !request.show_sensitive && !published.values.is_empty() {
            let deployments = store.deployments(Some(request.stack.clone())).await?;
            let keys: Vec<_> = deployments.into_iter().map(|deployment| deployment.key).collect();
            secrets = Some(self.hiding(&keys, None).await?.secrets);
        }
        let describe = |(name, PublishedValue { value, sources }): (String, PublishedValue)| {
            Ok(PublishedOutput {
                output: Some(state::describe_output(&name, &state::unpack_value(&value)?, secrets.as_ref())?),
                deployments: sources.into_iter().collect(),
                users: users.remove(&name).unwrap_or_default(),
            })
        };
        Ok(GetPublishedOutputsResponse {
            outputs: published.values.into_iter().map(describe).collect::<Result<_, Error>>()?,
            omitted: None,
        })
    }

    pub async fn read_state(&self, request: ReadStateRequest) -> Result<Vec<ReadStateResponse>, Error> {
        let (key, snapshot) = self.snapshot(&request.stack, &request.deployment, request.version).await?;
        let late = if request.version == 0 { self.late_results(&key).await? } else { Vec::new() };
        let mut hiding = Hiding::default();
        if request.include_values && !request.show_sensitive {
            hiding = self.hiding(&[key], Some(&snapshot)).await?;
        }
        let Snapshot { version, entries } = snapshot;
        Ok(spawn_blocking(move || state::describe_state(version, entries, &late, &request, &hiding)).await??)
    }

    pub async fn list_state_versions(
        &self,
        request: ListStateVersionsRequest,
    ) -> Result<ListStateVersionsResponse, Error> {
        let key = self.find_deployment(&request.stack, &request.deployment, false).await?;
        let records = self.store().await?.state_versions(&key).await?;
        let versions = records.into_iter().map(|record| StateVersion {
            version: record.version,
            time: Some(record.time.into()),
            run: record.run.unwrap_or_default(),
            summary: record.summary,
        });
        Ok(ListStateVersionsResponse { versions: versions.collect(), omitted: None })
    }

    pub async fn export_state(&self, request: ExportStateRequest) -> Result<Vec<ExportStateResponse>, Error> {
        let (key, Snapshot { version, entries }) =
            self.snapshot(&request.stack, &request.deployment, request.version).await?;
        let mut batches = in_batches(state::export(entries)?);
        if batches.is_empty() {
            batches.push(Vec::new());
        }
        Ok(batches
            .into_iter()
            .map(|raw| ExportStateResponse { version, raw, deployment: key.name.clone(), omitted: None })
            .collect())
    }

    pub async fn edit_state(&self, mut request: EditStateRequest) -> Result<EditStateResponse, Error> {
        let call = Call::new("EditState", id_unless_dry(&mut request.request_id, &request.target), &request, &[])?;
        self.once(&call, self.edit(&call, request)).await
    }

    async fn edit(&self, call: &Call, request: EditStateRequest) -> Result<EditStateResponse, Error> {
        let target = request.target.unwrap_or_default();
        let requested = request.edit.ok_or(InvalidRequest::NoEdit)?;
        let key = self.find_target(&target, false).await?;
        let edit = match requested {
            edit_state_request::Edit::Remove(edit) => Edit::Remove { addresses: edit.addresses },
            edit_state_request::Edit::Move(edit) => {
                let or_own = |name: &str, own: &str| if name.is_empty() { own } else { name }.to_owned();
                let other = DeploymentKey {
                    stack: or_own(&edit.to_stack, &key.stack),
                    name: or_own(&edit.to_deployment, &key.name),
                };
                if other != key {
                    return self.move_between(call, (key, target), other, edit).await;
                }
                Edit::Move { from: edit.from, to: edit.to }
            }
            edit_state_request::Edit::ClearNote(edit) => Edit::ClearPending {
                addresses: [edit.address].into_iter().chain(edit.more_addresses).collect(),
                late: self.late_results(&key).await?,
            },
        };
        let base = self.state_to_edit(&key, &target).await?;
        self.store_edit(call, &key, target, base, edit, None).await
    }

    async fn move_between(
        &self,
        call: &Call,
        (key, target): (DeploymentKey, StateTarget),
        other: DeploymentKey,
        edit_state_request::Move { from, to, .. }: edit_state_request::Move,
    ) -> Result<EditStateResponse, Error> {
        self.find_deployment(&other.stack, &other.name, true).await?;
        let store = self.store().await?;
        let (source, destination) = (self.state_to_edit(&key, &target).await?, store.read_idle_state(&other).await?);
        let (versions, summary) =
            ([source.version, destination.version], format!("state mv {key} {from} to {other} {to}"));
        let (own, theirs) =
            spawn_blocking(move || state::relocate(&source.entries, &from, &to, Some(&destination.entries))).await??;
        let mut answer = EditStateResponse {
            changes: own.changes,
            previous_version: versions[0],
            version: versions[0],
            omitted: None,
        };
        answer.changes.iter_mut().for_each(|change| change.destination += &format!(" (in {other})"));
        if target.dry_run {
            return Ok(answer);
        }
        answer.version += 1;
        // It comes before the objects.
        store.add_sensitive_attributes(&other, store.sensitive_attributes(&key).await?).await?;
        let write = |base, writes| StateWrite {
            base,
            summary: summary.clone(),
            changes: Vec::from_iter(writes),
            publish: None,
        };
        let kept = answer.clone();
        store
            .edit_both(
                [(key, write(versions[0], own.writes)), (other, write(versions[1], theirs.writes))],
                call.receipt(|_| kept),
            )
            .await?;
        Ok(answer)
    }

    pub async fn evaluate(&self, mut request: EvaluateRequest) -> Result<EvaluateResponse, Error> {
        request.configuration = Some(crate::checks::required(request.configuration.take())?);
        let key = self.find_deployment(&request.stack, &request.deployment, true).await?;
        let (store, options) = (self.store().await?, &self.0.options);
        let evaluation = stackwire_execution::Evaluation {
            request,
            entries: store.read_settled_state(&key).await?.entries,
            sensitive_attributes: store.sensitive_attributes(&key).await?,
            runs_providers: options.serves(options.pool_of(&key.stack, &key.name, true)),
        };
        if evaluation.place()?.component().is_some() && !evaluation.runs_providers {
            return Err(InvalidRequest::NoProvidersHere.into());
        }
        match self.check(Check::Evaluate(Box::new(evaluation))).await? {
            Checked::Evaluate(response) => Ok(response),
            _ => Err(mismatch()),
        }
    }

    pub async fn import_state(&self, mut request: ImportStateRequest) -> Result<EditStateResponse, Error> {
        let call = Call::new("ImportState", id_unless_dry(&mut request.request_id, &request.target), &request, &[])?;
        self.once(&call, self.import(&call, request)).await
    }

    async fn import(&self, call: &Call, request: ImportStateRequest) -> Result<EditStateResponse, Error> {
        let ImportStateRequest { target, raw, deployment_files, configuration, .. } = request;
        let target = target.unwrap_or_default();
        let mut entries = Vec::with_capacity(raw.len());
        for RawChange { key, value } in raw {
            let Some(value) = value else { return Err(InvalidRequest::EntryWithoutValue(key).into()) };
            entries.push((key, value.encode_to_vec().into()));
        }
        let key = self.find_target(&target, true).await?;
        let base = self.state_to_edit(&key, &target).await?;
        let is_of_outputs = |(key, _): &&(String, _)| StoredOutputs::PREFIXES.iter().any(|it| key.starts_with(it));
        // Asking providers what is sensitive runs their code. Without that, values stay hidden until the next plan.
        let options = &self.0.options;
        let asks_providers = !target.dry_run && options.serves(options.pool_of(&key.stack, &key.name, false));
        let check = ImportCheck {
            deployment: key.clone(),
            outputs_before: base.entries.iter().filter(is_of_outputs).cloned().collect(),
            entries: entries.clone(),
            deployment_files,
            configuration: if asks_providers { configuration.unwrap_or_default() } else { Configuration::default() },
        };
        let Checked::Import { mut restored, sensitive_attributes } = self.check(Check::Import(Box::new(check))).await?
        else {
            return Err(mismatch());
        };
        if !state::has_components(&entries) {
            restored.uses.clear();
        }
        // It comes before the objects.
        if !target.dry_run {
            self.store().await?.add_sensitive_attributes(&key, sensitive_attributes).await?;
        }
        self.store_edit(call, &key, target, base, Edit::Import { entries }, Some(restored)).await
    }

    /// Fails while a run holds the deployment, or if its state is not at the version that `target` expects.
    async fn state_to_edit(&self, key: &DeploymentKey, target: &StateTarget) -> Result<Snapshot, Error> {
        let snapshot = self.store_after_recovery().await?.read_idle_state(key).await?;
        match target.expected_version {
            Some(expected) if expected != snapshot.version => {
                Err(store::Error::Stale { expected, current: snapshot.version }.into())
            }
            _ => Ok(snapshot),
        }
    }

    /// `restored` is what an import changes beside the state.
    async fn store_edit(
        &self,
        call: &Call,
        key: &DeploymentKey,
        target: StateTarget,
        base: Snapshot,
        edit: Edit,
        restored: Option<Restored>,
    ) -> Result<EditStateResponse, Error> {
        let summary = edit.summary();
        let Patch { writes, mut changes, resolved } = spawn_blocking(move || edit.patch(base.entries)).await??;
        changes.extend(restored.iter().flat_map(|restored| restored.changes.clone()));
        let mut answer =
            EditStateResponse { changes, previous_version: base.version, version: base.version, omitted: None };
        if target.dry_run || answer.changes.is_empty() {
            return Ok(answer);
        }
        answer.version += 1;
        let mut write =
            StateWrite { base: base.version, summary, changes: writes.into_iter().collect(), publish: None };
        let mut uses = Vec::new();
        if let Some(restored) = restored {
            self.binding(&key.stack).await?.claim(binding::accept(target.origin)?.as_ref()).await?;
            write.publish = Some(restored.publish);
            uses = restored.uses;
        }
        let kept = answer.clone();
        self.store().await?.edit_and_resolve(key, write, resolved, uses, call.receipt(|_| kept)).await?;
        Ok(answer)
    }
}
