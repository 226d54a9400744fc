//! The calls that read state.

use std::sync::Arc;

use stackwire_hooks::Operation;
use stackwire_lang::codec::json;
use stackwire_store::{DeploymentKey, LateResult, Snapshot};
use tonic::Status;

use super::resolve::forgotten_notes;
use super::selector::{Selector, address_of};
use super::{Stored, StoredOutputs, unpack, value};
use crate::encoding::{Entry, Key};
use crate::proto::terraform1::stacks::ChangeType;
use crate::proto::terraform1::stacks::applied_change::RawChange;
use crate::proto::v1::*;
use crate::runs::{Service, blocking, in_batches, status_of};

impl Service {
    /// Version 0 is the current one.
    async fn snapshot(&self, stack: &str, deployment: &str, version: u64) -> Result<(DeploymentKey, Snapshot), Status> {
        let key = self.find_deployment(stack, deployment, false).await?;
        let snapshot = self.store().await?.read_state(&key, Some(version).filter(|version| *version > 0)).await;
        Ok((key, snapshot.map_err(status_of)?))
    }

    pub(in crate::runs) async fn get_outputs(&self, request: GetOutputsRequest) -> Result<GetOutputsResponse, Status> {
        let key = self.find_deployment(&request.stack, &request.deployment, false).await?;
        let read = self.store().await?.read_part_of_state(&key, StoredOutputs::PREFIXES).await.map_err(status_of)?;
        blocking(move || {
            let stored = StoredOutputs::read(&read.entries)?;
            let describe = |(name, value): (&Arc<str>, _)| {
                Ok(Output {
                    stale: stored.stale.contains(name),
                    ..describe_output(name, value, request.show_sensitive)?
                })
            };
            Ok(GetOutputsResponse { outputs: stored.values.iter().map(describe).collect::<Result<_, Status>>()? })
        })
        .await?
    }

    pub(in crate::runs) async fn read_state(
        &self,
        request: ReadStateRequest,
    ) -> Result<Vec<ReadStateResponse>, Status> {
        let (key, snapshot) = self.snapshot(&request.stack, &request.deployment, request.version).await?;
        let late = self.store().await?.late_results(&key).await.map_err(status_of)?;
        let late = if request.version == 0 { late } else { Vec::new() };
        blocking(move || describe_state(snapshot, &late, &request)).await?
    }

    pub(in crate::runs) async fn list_state_versions(
        &self,
        request: ListStateVersionsRequest,
    ) -> Result<ListStateVersionsResponse, Status> {
        let key = self.find_deployment(&request.stack, &request.deployment, false).await?;
        let records = self.store().await?.state_versions(&key).await.map_err(status_of)?;
        let versions = records.into_iter().map(|record| StateVersion {
            version: record.version,
            time: Some(record.time.into()),
            run: record.run.unwrap_or_default(),
            summary: record.summary,
        });
        Ok(ListStateVersionsResponse { versions: versions.collect() })
    }

    pub(in crate::runs) async fn export_state(
        &self,
        request: ExportStateRequest,
    ) -> Result<Vec<ExportStateResponse>, Status> {
        let (key, Snapshot { version, entries }) =
            self.snapshot(&request.stack, &request.deployment, request.version).await?;
        let raw = entries.into_iter().map(|(key, bytes)| Ok(RawChange { key, value: Some(unpack(&bytes)?) }));
        let mut batches = in_batches(raw.collect::<Result<_, Status>>()?);
        if batches.is_empty() {
            batches.push(Vec::new());
        }
        Ok(batches.into_iter().map(|raw| ExportStateResponse { version, raw, deployment: key.name.clone() }).collect())
    }
}

pub(in crate::runs) fn describe_output(
    name: &str,
    stored: &stackwire_lang::value::Value,
    show_sensitive: bool,
) -> Result<Output, Status> {
    if !stored.is_wholly_known() {
        return Ok(Output { name: name.to_owned(), unknown: true, ..Output::default() });
    }
    let value = value::describe(stored, show_sensitive)?;
    // The type of an object spells out its keys.
    let ty = if show_sensitive || value.sensitive.is_empty() { json::encode_type(stored.ty()) } else { Vec::new() };
    let type_json = String::from_utf8_lossy(&ty).into_owned();
    Ok(Output { name: name.to_owned(), value: Some(value), type_json, ..Output::default() })
}

fn describe_state(
    snapshot: Snapshot,
    late: &[LateResult],
    request: &ReadStateRequest,
) -> Result<Vec<ReadStateResponse>, Status> {
    let selectors = request.addresses.iter().map(|text| text.parse()).collect::<Result<Vec<Selector>, _>>()?;
    let mut entries = Stored::all(snapshot.entries)?;
    entries.extend(forgotten_notes(&entries, late)?);
    entries.retain(|stored| selectors.is_empty() || selectors.iter().any(|selector| selector.picks(&stored.key)));
    entries.sort_by(|a, b| a.key.cmp(&b.key));

    let empty = ReadStateResponse { version: snapshot.version, ..Default::default() };
    let (mut components, mut objects, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for stored in &entries {
        let Some((address, deposed)) = address_of(&stored.key) else { continue };
        let deposed_key = deposed.map(|key| key.to_string()).unwrap_or_default();
        if let Key::Component(_) = stored.key {
            components.push(address);
            continue;
        }
        match stored.entry()? {
            Entry::Object(object) => {
                let describe = || value::describe(&value::of_object(&object)?, request.show_sensitive);
                let value = request.include_values.then(describe).transpose()?;
                let (provider_addr, tainted) = (object.meta.provider.provider.to_string(), object.meta.tainted);
                objects.push(StateObject { address, deposed_key, provider_addr, tainted, value });
            }
            Entry::Note(operation) => {
                let has_late_result = late.binary_search_by(|result| result.key.cmp(&stored.spelling)).is_ok();
                notes.push(Note { address, deposed_key, change: change_type(operation).into(), has_late_result });
            }
            Entry::Component(_) | Entry::Value(_) | Entry::Foreign(_) => {}
        }
    }
    let mut parts = vec![empty.clone()];
    parts
        .extend(in_batches(components).into_iter().map(|components| ReadStateResponse { components, ..empty.clone() }));
    parts.extend(in_batches(objects).into_iter().map(|objects| ReadStateResponse { objects, ..empty.clone() }));
    parts.extend(in_batches(notes).into_iter().map(|notes| ReadStateResponse { notes, ..empty.clone() }));
    if parts.len() > 1 {
        parts.remove(0);
    }
    Ok(parts)
}

fn change_type(operation: Operation) -> ChangeType {
    match operation {
        Operation::Create => ChangeType::Create,
        Operation::Update => ChangeType::Update,
        Operation::Delete => ChangeType::Delete,
    }
}
