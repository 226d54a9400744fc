//! The calls that edit a deployment's state, or evaluate against it.
//!
//! Invariant: an edit is stored as the version after the one that it was worked out from, and a dry run gives the
//! same answer.

use std::sync::Arc;

use prost::Message;
use stackwire_execution::publish::Restored;
use stackwire_execution::{Check, Checked, ImportCheck};
use stackwire_proto::terraform1::stacks::applied_change::RawChange;
use stackwire_proto::v1::*;
use stackwire_rpcapi::state::{self, Edit, LateResult, Patch, Selectors, StoredOutputs};
use stackwire_store::{self as store, DeploymentKey, KeyFilter, Snapshot, StateWrite};
use tokio::task::spawn_blocking;

use crate::checks::mismatch;
use crate::requests::{Call, id_unless_dry};
use crate::{Error, InvalidRequest, Place, Service, binding};

impl Service {
    pub(crate) async fn late_results(&self, key: &DeploymentKey) -> Result<Vec<LateResult>, Error> {
        let stored = self.store().await?.late_results(key).await?;
        Ok(stored.into_iter().map(|it| LateResult { key: it.key, value: it.value, lasts: it.lasts }).collect())
    }

    pub async fn edit_state(&self, mut request: EditStateRequest) -> Result<EditStateResponse, Error> {
        let call = self.call("EditState", id_unless_dry(&mut request.request_id, &request.target), &request, &[])?;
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
        let mut only: Option<KeyFilter> = None;
        if let Edit::Remove { addresses } = &edit {
            let selectors = Selectors::parse(addresses)?;
            only = Some(Arc::new(move |key| selectors.picks(key)));
        }
        let base = self.state_to_edit(&key, &target, only).await?;
        self.store_edit(call, &key, target, base, edit, None).await
    }

    async fn move_between(
        &self,
        call: &Call,
        (key, target): (DeploymentKey, StateTarget),
        other: DeploymentKey,
        edit_state_request::Move { from, to, .. }: edit_state_request::Move,
    ) -> Result<EditStateResponse, Error> {
        self.find_deployment(Permission::EditState, &other.stack, &other.name, true).await?;
        let store = self.store().await?;
        let (source, destination) =
            (self.state_to_edit(&key, &target, None).await?, store.read_idle_state(&other, None).await?);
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
            author: self.caller().name.clone(),
            publish: None,
        };
        [&key, &other].into_iter().for_each(|key| self.note_edit(call, Place::of(key), &summary));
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
        let key = self.find_deployment(Permission::ReadSecrets, &request.stack, &request.deployment, true).await?;
        request.configuration = Some(crate::checks::required(request.configuration.take())?);
        // An expression can tell much about a secret that it does not show.
        self.note_reading(audit_entry::Action::ReadSecrets, Place::of(&key).into()).await?;
        let is_trusted = self.may_use_this_machine(&self.settings().await?, Place::of(&key));
        let (store, options) = (self.store().await?, &self.0.options);
        let evaluation = stackwire_execution::Evaluation {
            request,
            entries: store.read_settled_state(&key).await?.entries,
            sensitive_attributes: store.sensitive_attributes(&key).await?,
            runs_providers: is_trusted && options.serves(options.pool_of(&key.stack, &key.name, true)),
        };
        if evaluation.place()?.component().is_some() && !evaluation.runs_providers {
            return Err(InvalidRequest::NoProvidersHere.into());
        }
        match self.check(Check::Evaluate(Box::new(evaluation)), is_trusted).await? {
            Checked::Evaluate(response) => Ok(response),
            _ => Err(mismatch()),
        }
    }

    pub async fn import_state(&self, mut request: ImportStateRequest) -> Result<EditStateResponse, Error> {
        let call = self.call("ImportState", id_unless_dry(&mut request.request_id, &request.target), &request, &[])?;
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
        let base = self.state_to_edit(&key, &target, None).await?;
        let is_of_outputs = |(key, _): &&(String, _)| StoredOutputs::PREFIXES.iter().any(|it| key.starts_with(it));
        // Asking providers what is sensitive runs their code. Without that, values stay hidden until the next plan.
        let options = &self.0.options;
        let is_trusted = self.may_use_this_machine(&self.settings().await?, Place::of(&key));
        let asks_providers =
            is_trusted && !target.dry_run && options.serves(options.pool_of(&key.stack, &key.name, false));
        let check = ImportCheck {
            deployment: key.clone(),
            outputs_before: base.entries.iter().filter(is_of_outputs).cloned().collect(),
            entries: entries.clone(),
            // They can read this machine's environment, and what any stack publishes.
            deployment_files: if is_trusted { deployment_files } else { Vec::new() },
            configuration: if asks_providers { configuration.unwrap_or_default() } else { Configuration::default() },
        };
        let Checked::Import { mut restored, sensitive_attributes } =
            self.check(Check::Import(Box::new(check)), is_trusted).await?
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
    async fn state_to_edit(
        &self,
        key: &DeploymentKey,
        target: &StateTarget,
        only: Option<KeyFilter>,
    ) -> Result<Snapshot, Error> {
        let snapshot = self.store_after_recovery().await?.read_idle_state(key, only).await?;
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
        self.note_edit(call, Place::of(key), &summary);
        let (author, changes) = (self.caller().name.clone(), writes.into_iter().collect());
        let mut write = StateWrite { base: base.version, summary, author, changes, publish: None };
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
