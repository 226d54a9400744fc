//! Serves a run's execution from its coordinator.

use async_trait::async_trait;
use bytes::Bytes;
use prost::Message;
use stackwire_execution::{Host, HostError, LogEntry, StackRecords, Stop, Stored};
use stackwire_model::{Commit, DeploymentKey, Published, Snapshot, StateChange, StateWrite, Use, UsesWrite};
use stackwire_proto::EncodedEvents;
use stackwire_proto::v1::run_status::EndReason;
use stackwire_proto::v1::{Decision, Event, RunStatus, Upload, decision};

use super::ClaimedRun;
use crate::protocol::{Fault, Reply, Request};

fn damaged(what: &str) -> impl FnOnce(prost::DecodeError) -> HostError {
    move |error| Fault::Refused(format!("{what} are damaged in the store: {error}")).into()
}

impl ClaimedRun {
    /// For what a cancelled run can do without.
    async fn ask<T: TryFrom<Reply, Error = Fault>>(&self, request: Request) -> Result<T, HostError> {
        Ok(self.link.ask_until(&self.cancel, request).await?)
    }

    async fn commit_apart(&self, commit: Commit) -> Result<(), HostError> {
        // The server takes it only from a run that it knows to be applying.
        _ = self.log.flush().await;
        Ok(self.link.commit(commit).await?)
    }
}

#[async_trait]
impl StackRecords for ClaimedRun {
    async fn published(&self, stack: &str) -> Result<Published, HostError> {
        self.link.published(stack).await
    }

    async fn published_by(&self, deployment: &DeploymentKey, names: Vec<String>) -> Result<Published, HostError> {
        self.link.published_by(deployment, names).await
    }

    async fn users(&self, stack: &str) -> Result<Vec<(DeploymentKey, Use)>, HostError> {
        self.link.users(stack).await
    }

    async fn outputs(&self, deployment: &DeploymentKey) -> Result<Snapshot, HostError> {
        self.link.outputs(deployment).await
    }
}

#[async_trait]
impl Host for ClaimedRun {
    async fn check_origin(&self) -> Result<(), HostError> {
        self.ask(Request::CheckOrigin).await
    }

    async fn bind_origin(&self) -> Result<(), HostError> {
        self.ask(Request::BindOrigin).await
    }

    async fn hidden_in_published(&self, stack: &str, name: &str) -> Result<Vec<String>, HostError> {
        self.ask(Request::HiddenInPublished { stack: stack.to_owned(), name: name.to_owned() }).await
    }

    async fn upload(&self) -> Result<Upload, HostError> {
        let stored: Option<Bytes> = self.ask(Request::Upload).await?;
        Upload::decode(stored.unwrap_or_default()).map_err(damaged("the run's files"))
    }

    async fn state(&self) -> Result<Snapshot, HostError> {
        let snapshot: Snapshot = self.ask(Request::State).await?;
        self.log.plan_from(snapshot.version);
        Ok(snapshot)
    }

    async fn apply_under_way(&self) -> Result<Option<String>, HostError> {
        Ok(self.ask::<Vec<String>>(Request::ApplyUnderWay).await?.pop())
    }

    async fn generated_files(&self) -> Result<Bytes, HostError> {
        Ok(self.ask::<Option<Bytes>>(Request::GeneratedFiles).await?.unwrap_or_default())
    }

    async fn keep_generated_files(&self, files: Bytes) -> Result<(), HostError> {
        self.commit_apart(Commit { generated_files: Some(files), ..Commit::default() }).await
    }

    async fn sensitive_attributes(&self) -> Result<Vec<(String, String)>, HostError> {
        self.ask(Request::SensitiveAttributes).await
    }

    async fn add_sensitive_attributes(&self, pairs: Vec<(String, String)>) -> Result<(), HostError> {
        self.ask(Request::AddSensitiveAttributes(pairs)).await
    }

    async fn deployments_with_objects(&self) -> Result<Vec<String>, HostError> {
        self.ask(Request::DeploymentsWithObjects).await
    }

    async fn unpromoted(&self) -> Result<Vec<String>, HostError> {
        self.ask(Request::Unpromoted).await
    }

    async fn last_full_read(&self) -> Result<Option<std::time::SystemTime>, HostError> {
        self.ask(Request::LastFullRead).await
    }

    async fn has_failed_change(&self) -> Result<bool, HostError> {
        self.ask(Request::HasFailedChange).await
    }

    async fn saved_plan(&self, run: &str) -> Result<Option<Bytes>, HostError> {
        self.ask(Request::SavedPlan(run.to_owned())).await
    }

    async fn events(&self, run: &str, first: u64) -> Result<Vec<Event>, HostError> {
        let encoded: Option<Bytes> = self.ask(Request::Events { run: run.to_owned(), first }).await?;
        let page = EncodedEvents(encoded.unwrap_or_default()).into_response();
        page.events().collect::<Result<_, _>>().map_err(damaged("a saved plan's events"))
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
        self.control.borrow().later_rounds_approved
    }

    fn approval_of(&self, round: u32) -> Option<String> {
        let control = self.control.borrow();
        let all = control.decisions.iter().filter(|it| it.round == round && it.kind() == decision::Kind::Approve);
        let (last, mut names) = (all.clone().next_back()?, Vec::new());
        names.extend(all.filter(|it| it.approvals_missing > 0).chain([last]).map(|it| it.by.as_str()));
        Some(Decision { by: names.join(" and "), ..last.clone() }.sentence())
    }

    async fn review(&self, status: RunStatus) -> Result<RunStatus, Stop> {
        // Policies read the plan from the log.
        self.flush().await?;
        loop {
            let asked = self.ask::<Option<Bytes>>(Request::Review(status.encode_to_vec().into()));
            if let Some(reviewed) =
                self.cancel.run_until_cancelled(asked).await.ok_or_else(|| self.cancellation())??
            {
                return Ok(RunStatus::decode(reviewed).map_err(damaged("the results of policies"))?);
            }
        }
    }

    async fn may_apply(&self) -> Result<bool, Stop> {
        self.flush().await?;
        Ok(self.ask(Request::MayApply).await?)
    }

    async fn identity_token(&self, audience: Vec<String>, applies: bool) -> Result<Option<String>, Stop> {
        // The server goes by the status that it has.
        self.flush().await?;
        Ok(self.ask::<Vec<String>>(Request::IdentityToken { audience, applies }).await?.pop())
    }

    async fn has_turn(&self) -> Result<bool, Stop> {
        self.turn_in_group(false).await
    }

    async fn wait_to_apply(&self, unapproved_round: Option<u32>) -> Result<(), Stop> {
        self.wait_until_ready(unapproved_round.unwrap_or(0)).await
    }

    fn cancellation(&self) -> Stop {
        let decided = self.control.borrow().decisions.last().and_then(|it| Some((it.end_reason()?, it.sentence())));
        let is_shutdown = self.in_process.is_none() && self.stops.shutdown.is_cancelled();
        let (reason, sentence) = match (decided, &self.claim.worker) {
            (Some(decided), _) => decided,
            (None, _) if !is_shutdown => (EndReason::CancelRequested, "The run was cancelled.".to_owned()),
            (None, Some(worker)) => (EndReason::ServerStopped, format!("Worker `{worker}` is stopping.")),
            (None, None) => (EndReason::ServerStopped, "The server is stopping.".to_owned()),
        };
        Stop::Ended(reason, vec![sentence])
    }
}
