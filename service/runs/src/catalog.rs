//! Finds and describes runs, and passes on approvals and cancellations.
//!
//! A run's stored spec is its `StartRunsRequest` without configuration and ephemeral inputs, and its stored status is a
//! `RunStatus`. Both are public messages, so they stay readable in every later release.

use bytes::Bytes;
use jiff::Timestamp;
use prost::Message;
use stackwire_config::names;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::*;
use stackwire_store::{RunFilter, RunRecord};

use crate::{Damage, Error, InvalidRequest, Refusal, Service};

const DEFAULT_PAGE_SIZE: u32 = 50;
const LARGEST_PAGE_SIZE: u32 = 1000;

pub(super) fn check_name(what: &str, name: &str) -> Result<(), Error> {
    Ok(names::check(what, name).map_err(InvalidRequest::Name)?)
}

pub(super) fn spec_of(run: &RunRecord) -> Result<StartRunsRequest, Error> {
    Message::decode(run.spec.clone()).map_err(|error| damaged(run, error))
}

pub(super) fn latest_status(run: &RunRecord) -> Result<RunStatus, Error> {
    Message::decode(run.status.clone()).map_err(|error| damaged(run, error))
}

fn damaged(run: &RunRecord, source: prost::DecodeError) -> Error {
    Damage::Run { run: run.id.clone(), source }.into()
}

/// The files that a run was started with, from their stored form.
pub(super) fn decode_upload(stored: Option<Bytes>) -> Result<Upload, Error> {
    Ok(Upload::decode(stored.ok_or(InvalidRequest::Missing("configuration"))?).map_err(Damage::Upload)?)
}

pub(super) fn describe_run(run: RunRecord) -> Result<Run, Error> {
    let spec = spec_of(&run)?;
    let status = latest_status(&run)?;
    Ok(Run {
        id: run.id,
        stack: run.deployment.stack,
        deployment: run.deployment.name,
        mode: spec.mode,
        plan_only: spec.plan_only,
        started_by: spec.started_by,
        create_time: Some(run.created.into()),
        end_time: run.ended.map(Into::into),
        status: Some(status),
        last_sequence: run.last_sequence,
        cancel_requested: run.cancel_requested,
    })
}

/// What a run is doing, and who started it when.
pub(super) fn describe_holder(run: &RunRecord) -> String {
    let who = spec_of(run).ok().map(|spec| spec.started_by).filter(|who| !who.is_empty());
    let who = who.map(|who| format!(" by {who}")).unwrap_or_default();
    let when = Timestamp::try_from(run.created).unwrap_or_default();
    format!("{}, started{who} at {when:.0}", in_words(latest_status(run).unwrap_or_default().phase()))
}

fn in_words(phase: Phase) -> String {
    phase.as_str_name().to_lowercase().replace('_', " ")
}

pub(super) fn unless_empty(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

impl Service {
    pub async fn get_run(&self, id: &str) -> Result<Run, Error> {
        describe_run(self.store_after_recovery().await?.run(id).await?)
    }

    pub async fn list_runs(&self, request: ListRunsRequest) -> Result<ListRunsResponse, Error> {
        let before = unless_empty(request.page_token).map(|token| token.parse()).transpose();
        let size = if request.page_size == 0 { DEFAULT_PAGE_SIZE } else { request.page_size.min(LARGEST_PAGE_SIZE) };
        let filter = RunFilter {
            stack: unless_empty(request.stack),
            deployment: unless_empty(request.deployment),
            before: before.map_err(|_| InvalidRequest::PageToken)?,
            unfinished_only: false,
            limit: size + 1,
        };
        let mut runs = self.store_after_recovery().await?.runs(filter).await?;
        let has_more = runs.len() > size as usize;
        runs.truncate(size as usize);
        let next_page_token = match runs.last() {
            Some(last) if has_more => last.number.to_string(),
            _ => String::new(),
        };
        Ok(ListRunsResponse { runs: runs.into_iter().map(describe_run).collect::<Result<_, _>>()?, next_page_token })
    }

    pub async fn approve_run(&self, request: ApproveRunRequest) -> Result<Run, Error> {
        let ApproveRunRequest { run: id, round, all_rounds } = request;
        let status = self.get_run(&id).await?.status.unwrap_or_default();
        if status.phase() != Phase::AwaitingApproval {
            return Err(Refusal::NotAwaitingApproval { run: id, phase: in_words(status.phase()) }.into());
        }
        if round != 0 && round != status.round {
            return Err(Refusal::OtherRound { run: id, waiting: status.round, named: round }.into());
        }
        if round == 0 && all_rounds && !status.hazards.is_empty() {
            return Err(Refusal::HazardNeedsRound { run: id, round: status.round }.into());
        }
        describe_run(self.store().await?.approve(&id, status.round, all_rounds).await?)
    }

    pub async fn cancel_run(&self, request: CancelRunRequest) -> Result<Run, Error> {
        // A run of this process stops even if the store cannot be written.
        self.0.dispatcher.cancel(&request.run);
        describe_run(self.store().await?.request_cancel(&request.run).await?)
    }
}
