//! Serves a run's execution from the store that this process has open.

use async_trait::async_trait;
use bytes::Bytes;
use stackwire_execution::{Host, HostError, LogEntry, StackRecords, Stop, Stored};
use stackwire_proto::v1::run_status::{EndReason, Phase};
use stackwire_proto::v1::{Decision, Event, Upload, decision, event};
use stackwire_rpcapi::encoding::Key;
use stackwire_rpcapi::state::StoredOutputs;
use stackwire_store::{
    self as store, Commit, DeploymentKey, Published, RunFilter, RunRecord, Snapshot, StateChange, StateWrite, Store,
    Topic, Use, UsesWrite,
};
use tokio_util::sync::CancellationToken;

use crate::approval::Waits;
use crate::binding::Binding;
use crate::catalog::{decisions_of, decode_upload, latest_status};
use crate::claimed::ClaimedRun;
use crate::log::Piece;
use crate::retry::{NO_RETRY, retry_while_unavailable};
use crate::rollout::{Rollout, Turn};
use crate::{Damage, Error};

async fn call_store<T, F>(stop_retrying: &CancellationToken, call: impl Fn() -> F) -> Result<T, HostError>
where
    F: Future<Output = Result<T, store::Error>>,
{
    Ok(retry_while_unavailable(stop_retrying, call).await.map_err(Error::from)?)
}

pub(crate) struct StoreRecords<'a> {
    store: &'a Store,
    stop_retrying: &'a CancellationToken,
}

impl<'a> StoreRecords<'a> {
    /// For a call, which fails rather than waits while the store is not available.
    pub(crate) fn without_retry(store: &'a Store) -> Self {
        Self { store, stop_retrying: &NO_RETRY }
    }
}

#[async_trait]
impl StackRecords for StoreRecords<'_> {
    async fn published(&self, stack: &str) -> Result<Published, HostError> {
        call_store(self.stop_retrying, || self.store.published(stack)).await
    }

    async fn users(&self, stack: &str) -> Result<Vec<(DeploymentKey, Use)>, HostError> {
        call_store(self.stop_retrying, || self.store.users(stack)).await
    }

    async fn outputs(&self, deployment: &DeploymentKey) -> Result<Snapshot, HostError> {
        call_store(self.stop_retrying, || self.store.read_part_of_state(deployment, None, StoredOutputs::PREFIXES))
            .await
    }

    fn secret(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }
}

impl ClaimedRun {
    /// A cancelled run still stores its outputs, so these reads go on until the process must stop.
    fn records(&self) -> StoreRecords<'_> {
        StoreRecords { store: &self.store, stop_retrying: &self.service.0.dispatcher.shutdown_deadline }
    }

    fn binding(&self) -> Binding<'_> {
        Binding { store: &self.store, stack: &self.deployment.stack, stop_retrying: &self.cancel }
    }

    /// Commits apart from the log.
    async fn commit_apart(&self, commit: Commit) -> Result<(), HostError> {
        let stop_retrying = &self.service.0.dispatcher.shutdown_deadline;
        call_store(stop_retrying, || self.store.commit(&self.lease, commit.clone())).await
    }

    /// Whether the run may apply now. Fails if its rollout has stopped.
    async fn turn_in_rollout(&self) -> Result<bool, Stop> {
        let Some(id) = self.record.borrow().rollout.clone() else { return Ok(true) };
        let runs = call_store(&self.cancel, || self.store.rollout(&id)).await?;
        match Rollout::new(runs).map_err(HostError::from)?.turn_of(&self.lease.run) {
            Turn::Never(reason) => Err(Stop::Ended(EndReason::GroupFailed, vec![reason])),
            turn => Ok(turn == Turn::Now),
        }
    }

    /// Waits in this process until the run has its turn, and `round` is approved. Another run has its slot meanwhile.
    async fn wait_until_ready(&self, round: u32) -> Result<(), Stop> {
        let dispatcher = &self.service.0.dispatcher;
        *self.run_slot.lock() = None;
        let say = |waits: Waits| {
            let before = self.log.status();
            let status = waits.status_after(&before);
            if status != before {
                self.log.push(event::Event::Status(status));
            }
        };
        let ready = async {
            let (mut queue, mut record) = (self.store.subscribe(Topic::Queue), self.record.clone());
            loop {
                let has_turn = self.turn_in_rollout().await?;
                match record.borrow_and_update().approved_round >= round {
                    true if has_turn => break,
                    true => say(Waits { for_turn: true, for_room: false }),
                    false => {}
                }
                tokio::select! {
                    () = queue.changed() => {}
                    changed = record.changed() => changed.map_err(|_| self.cancellation())?,
                }
            }
            if dispatcher.run_slots.available_permits() == 0 {
                say(Waits { for_turn: false, for_room: true });
            }
            let slot = dispatcher.run_slots.clone().acquire_owned().await.ok();
            *self.run_slot.lock() = slot;
            Ok(())
        };
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(self.cancellation()),
            () = dispatcher.draining.cancelled() => Err(self.cancellation()),
            ready = ready => ready,
        }
    }
}

#[async_trait]
impl StackRecords for ClaimedRun {
    async fn published(&self, stack: &str) -> Result<Published, HostError> {
        self.records().published(stack).await
    }

    async fn users(&self, stack: &str) -> Result<Vec<(DeploymentKey, Use)>, HostError> {
        self.records().users(stack).await
    }

    async fn outputs(&self, deployment: &DeploymentKey) -> Result<Snapshot, HostError> {
        self.records().outputs(deployment).await
    }

    fn secret(&self, name: &str) -> Option<String> {
        self.records().secret(name)
    }
}

#[async_trait]
impl Host for ClaimedRun {
    async fn check_origin(&self) -> Result<(), HostError> {
        Ok(self.binding().check(self.origin.as_ref()).await?)
    }

    async fn bind_origin(&self) -> Result<(), HostError> {
        Ok(self.binding().claim(self.origin.as_ref()).await?)
    }

    async fn upload(&self) -> Result<Upload, HostError> {
        Ok(decode_upload(call_store(&self.cancel, || self.store.configuration(&self.lease.run)).await?)?)
    }

    async fn state(&self) -> Result<Snapshot, HostError> {
        let snapshot = if self.record.borrow().plan_only {
            call_store(&self.cancel, || self.store.read_settled_state(&self.deployment)).await?
        } else {
            call_store(&self.cancel, || self.store.read_state(&self.deployment, None)).await?
        };
        self.log.plan_from(snapshot.version);
        Ok(snapshot)
    }

    async fn apply_under_way(&self) -> Result<Option<String>, HostError> {
        let DeploymentKey { stack, name } = self.deployment.clone();
        let filter = RunFilter {
            stack: Some(stack),
            deployment: Some(name),
            unfinished_only: true,
            limit: u32::MAX,
            before: None,
        };
        let runs = call_store(&self.cancel, || self.store.runs(filter.clone())).await?;
        let has_begun =
            |run: &RunRecord| latest_status(run).is_ok_and(|it| it.phase() == Phase::Applying || it.round > 1);
        Ok(runs.into_iter().find(has_begun).map(|run| run.id))
    }

    async fn generated_files(&self) -> Result<Bytes, HostError> {
        Ok(call_store(&self.cancel, || self.store.generated_files(&self.deployment)).await?.unwrap_or_default())
    }

    async fn keep_generated_files(&self, files: Bytes) -> Result<(), HostError> {
        self.commit_apart(Commit { generated_files: Some(files), ..Commit::default() }).await
    }

    async fn sensitive_attributes(&self) -> Result<Vec<(String, String)>, HostError> {
        call_store(&self.cancel, || self.store.sensitive_attributes(&self.deployment)).await
    }

    async fn add_sensitive_attributes(&self, pairs: Vec<(String, String)>) -> Result<(), HostError> {
        call_store(&self.cancel, || self.store.add_sensitive_attributes(&self.deployment, pairs.clone())).await
    }

    async fn deployments_with_objects(&self) -> Result<Vec<String>, HostError> {
        let read = || self.store.deployments_holding(Some(self.deployment.stack.clone()), Key::OBJECT_PREFIXES);
        Ok(call_store(&self.cancel, read).await?.into_iter().map(|key| key.name).collect())
    }

    async fn saved_plan(&self, run: &str) -> Result<Option<Bytes>, HostError> {
        call_store(&self.cancel, || self.store.plan(run)).await
    }

    async fn events(&self, run: &str, first: u64) -> Result<Vec<Event>, HostError> {
        let page = call_store(&self.cancel, || self.store.read_log(run, first, true)).await?;
        let mut events = Vec::new();
        for piece in Piece::all_of(&page.chunks).map_err(Error::from)? {
            for event in piece.from(first).events() {
                events.push(event.map_err(|_| Error::from(Damage::Events { first: piece.first, last: piece.last }))?);
            }
        }
        Ok(events)
    }

    fn log(&self, entry: LogEntry) {
        self.log.push(entry);
    }

    async fn wait_for_log(&self) {
        self.log.wait_for_capacity().await;
    }

    async fn flush(&self) -> Result<(), Stop> {
        self.log.flush().await.map_err(Stop::unrecorded)
    }

    fn save_plan(&self, plan: Bytes) {
        self.log.save_plan(plan);
    }

    fn begin_version(&self, base: u64, summary: String) {
        self.log.begin_version(base, summary);
    }

    fn record(&self, changes: Vec<StateChange>, events: Vec<LogEntry>, stored: Stored) {
        self.log.record(changes, events, stored);
    }

    async fn commit(&self, state: Option<StateWrite>, uses: Option<UsesWrite>) -> Result<(), HostError> {
        if state.is_none() && uses.is_none() {
            return Ok(());
        }
        self.commit_apart(Commit { state, uses, ..Commit::default() }).await
    }

    fn are_later_rounds_approved(&self) -> bool {
        self.record.borrow().later_rounds_approved
    }

    fn approval_of(&self, round: u32) -> Option<Decision> {
        let decisions = decisions_of(&self.record.borrow()).ok()?;
        decisions.into_iter().rfind(|it| it.round == round && it.kind() == decision::Kind::Approve)
    }

    async fn has_turn(&self) -> Result<bool, Stop> {
        self.turn_in_rollout().await
    }

    async fn wait_to_apply(&self, unapproved_round: Option<u32>) -> Result<(), Stop> {
        self.wait_until_ready(unapproved_round.unwrap_or(0)).await
    }

    fn cancellation(&self) -> Stop {
        let latest = decisions_of(&self.record.borrow()).unwrap_or_default().pop();
        let is_server_stopping =
            self.service.0.options.takes_any_run && self.service.0.dispatcher.draining.is_cancelled();
        let (reason, sentence) = match latest.and_then(|it| Some((it.end_reason()?, it.sentence()))) {
            Some(decided) => decided,
            None if is_server_stopping => (EndReason::ServerStopped, "The server is stopping.".to_owned()),
            None => (EndReason::CancelRequested, "The run was cancelled.".to_owned()),
        };
        Stop::Ended(reason, vec![sentence])
    }
}
