//! Finds and describes runs, and says how many of them are kept.
//!
//! A run's stored spec is its `StartRunsRequest` without configuration and ephemeral inputs, and its stored status is a
//! `RunStatus`. Both are public messages, so they stay readable in every later release.

use bytes::Bytes;
use jiff::Timestamp;
use prost::Message;
use stackwire_config::names;
use stackwire_proto::BATCH_BYTES;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::*;
use stackwire_store::{self as store, RunFilter, RunRecord};

use crate::access::{About, Place};
use crate::details::{Decisions, Details};
use crate::{Damage, Error, InvalidRequest, Service};

const DEFAULT_PAGE_SIZE: u32 = 50;
pub(crate) const LARGEST_PAGE_SIZE: u32 = 1000;

pub(super) fn check_name(what: &str, name: &str) -> Result<(), Error> {
    Ok(names::check(what, name).map_err(InvalidRequest::Name)?)
}

pub(super) fn spec_of(run: &RunRecord) -> Result<StartRunsRequest, Error> {
    Message::decode(run.spec.clone()).map_err(|error| damaged(run, error))
}

pub(super) fn latest_status(run: &RunRecord) -> Result<RunStatus, Error> {
    Message::decode(run.status.clone()).map_err(|error| damaged(run, error))
}

pub(super) fn details_of(run: &RunRecord) -> Result<Details, Error> {
    Message::decode(run.details.clone()).map_err(|error| damaged(run, error))
}

pub(super) fn decisions_of(run: &RunRecord) -> Result<Vec<Decision>, Error> {
    Ok(Decisions::decode(run.decisions.clone()).map_err(|error| damaged(run, error))?.all)
}

/// Whether the run's latest round needs no approval, or has it.
pub(super) fn is_approved(run: &RunRecord) -> Result<bool, Error> {
    latest_status(run).map(|status| status.phase() != Phase::AwaitingApproval || run.approved_round >= status.round)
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
    let Details { configuration_digest, ephemeral_inputs, .. } = details_of(&run)?;
    let decisions = decisions_of(&run)?;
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
        revision: spec.revision,
        labels: spec.labels,
        message: spec.message,
        configuration_digest,
        state_version_before: run.version_before,
        state_version_after: run.version_after,
        ephemeral_inputs,
        decisions,
        require_approval: spec.require_approval,
        auto_approve: spec.auto_approve,
        pool: run.pool,
        worker: run.worker_name.unwrap_or_default(),
        targeting: spec.targeting,
        saved_plan: spec.saved_plans.into_iter().next().unwrap_or_default(),
        omitted: None,
    })
}

/// What a run is doing, and who started it when.
pub(super) fn describe_holder(run: &RunRecord) -> String {
    let who = spec_of(run).ok().map(|spec| spec.started_by).filter(|who| !who.is_empty());
    let who = who.map(|who| format!(" by {who}")).unwrap_or_default();
    let when = Timestamp::try_from(run.created).unwrap_or_default();
    format!("{}, started{who} at {when:.0}", latest_status(run).unwrap_or_default().phase().in_words())
}

pub(super) fn unless_empty(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

/// The number that a page's entries are below, and how many it has at most.
pub(crate) fn page_of(token: &str, size: u32) -> Result<(Option<u64>, u32), InvalidRequest> {
    let before = Some(token).filter(|it| !it.is_empty()).map(str::parse).transpose();
    let size = if size == 0 { DEFAULT_PAGE_SIZE } else { size.min(LARGEST_PAGE_SIZE) };
    Ok((before.map_err(|_| InvalidRequest::PageToken)?, size))
}

impl Service {
    pub async fn get_run(&self, id: &str) -> Result<Run, Error> {
        Ok(self.as_seen(describe_run(self.readable_run(id, false).await?)?))
    }

    /// Without the names of deployments that the caller may not read.
    pub(crate) fn as_seen(&self, mut run: Run) -> Run {
        run.status.iter_mut().for_each(|status| status.hide_users(&|stack, name| self.may_read(stack, name)));
        run
    }

    /// The store does not know what a run's bytes mean, so most filters are applied here.
    pub async fn list_runs(&self, request: ListRunsRequest) -> Result<ListRunsResponse, Error> {
        let (before, size) = page_of(&request.page_token, request.page_size)?;
        let mut filter = RunFilter {
            stack: unless_empty(request.stack.clone()),
            deployment: unless_empty(request.deployment.clone()),
            before,
            unfinished_only: !request.phases.is_empty() && !request.phases().any(Phase::is_final),
            limit: size + 1,
        };
        let store = self.store_after_recovery().await?;
        let mut page = ListRunsResponse::default();
        let mut bytes = 0;
        loop {
            let records = store.runs(filter.clone()).await?;
            let is_last = records.len() < filter.limit as usize;
            for record in records {
                let number = record.number;
                let run = self.as_seen(describe_run(record)?);
                if request.admits(&run) && self.may_read(&run.stack, &run.deployment) {
                    bytes += run.encoded_len();
                    if page.runs.len() == size as usize || (bytes > BATCH_BYTES && !page.runs.is_empty()) {
                        return Ok(ListRunsResponse { next_page_token: (number + 1).to_string(), ..page });
                    }
                    page.runs.push(run);
                }
                filter.before = Some(number);
            }
            if is_last {
                return Ok(page);
            }
            filter.limit = LARGEST_PAGE_SIZE;
        }
    }

    pub async fn update_retention(&self, mut request: UpdateRetentionRequest) -> Result<Retention, Error> {
        self.require(Permission::Administer, Place::Server).await?;
        let call = self.call("UpdateRetention", std::mem::take(&mut request.request_id), &request, &[])?;
        let Retention { applies, saved_plans, plans, bytes, state_versions } = request.retention.unwrap_or_default();
        let changes = store::Retention { applies, saved_plans, plans, bytes, state_versions };
        if request.retention.is_some_and(|it| it != Retention::default()) {
            call.note(self.audit_entry(audit_entry::Action::ChangeAccess, About::default(), "retention"));
        }
        let update = async {
            let receipt = call.receipt(describe_retention);
            Ok(describe_retention(&self.store().await?.update_retention(changes, receipt).await?))
        };
        self.once(&call, update).await
    }
}

fn describe_retention(
    &store::Retention { applies, saved_plans, plans, bytes, state_versions }: &store::Retention,
) -> Retention {
    Retention { applies, saved_plans, plans, bytes, state_versions }
}
