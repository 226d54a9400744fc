//! Answers the requests of whoever executes a run, from the store.
//!
//! Invariant: nothing is kept between requests, so any server can answer any of them.

use async_trait::async_trait;
use bytes::Bytes;
use prost::Message;
use stackwire_execution::{HostError, StackRecords, publish};
use stackwire_proto::v1::RunStatus;
use stackwire_proto::v1::run_status::Phase;
use stackwire_rpcapi::encoding::Key;
use stackwire_rpcapi::state::StoredOutputs;
use stackwire_store::{
    self as store, Claim, Commit, DeploymentKey, Lease, Published, RunFilter, RunRecord, Snapshot, Store, Topic, Use,
    Worker,
};
use stackwire_worker::Coordinator;
use stackwire_worker::protocol::{self, Control, Fault, GroupTurn, LONGEST_WAIT, Reply, Request};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::binding::Binding;
use crate::catalog::{decisions_of, details_of, latest_status, spec_of};
use crate::dispatch::LocalRunContext;
use crate::log::{Form, Piece};
use crate::protection::Guard;
use crate::rollout::turn_of;
use crate::{Error, InvalidRequest, Service, permission};

pub(crate) struct StoreRecords<'a>(pub &'a Store);

#[async_trait]
impl StackRecords for StoreRecords<'_> {
    async fn published(&self, stack: &str) -> Result<Published, HostError> {
        Ok(self.0.published(stack).await.map_err(Error::from)?)
    }

    async fn published_by(&self, deployment: &DeploymentKey, names: Vec<String>) -> Result<Published, HostError> {
        Ok(self.0.published_by(deployment, names).await.map_err(Error::from)?)
    }

    async fn users(&self, stack: &str) -> Result<Vec<(DeploymentKey, Use)>, HostError> {
        Ok(self.0.users(stack).await.map_err(Error::from)?)
    }

    async fn outputs(&self, deployment: &DeploymentKey) -> Result<Snapshot, HostError> {
        Ok(self.0.read_part_of_state(deployment, None, StoredOutputs::PREFIXES).await.map_err(Error::from)?)
    }
}

/// Answers what needs no run.
async fn read_records(store: &Store, request: Request) -> Result<Reply, Error> {
    Ok(match request {
        Request::Published(stack) => store.published(&stack).await?.into(),
        Request::PublishedBy(key, names) => store.published_by(&key, names).await?.into(),
        Request::Users(stack) => store.users(&stack).await?.into(),
        Request::Outputs(key) => store.read_part_of_state(&key, None, StoredOutputs::PREFIXES).await?.into(),
        _ => return Err(Error::BeyondClaim("ask about a run without a claim")),
    })
}

/// A claim as its worker gets it.
pub(crate) fn hand_out(Claim { lease, run }: &Claim, context: &LocalRunContext) -> Result<protocol::Claim, Error> {
    Ok(protocol::Claim {
        lease: lease.clone(),
        deployment: run.deployment.clone(),
        spec: spec_of(run)?,
        status: latest_status(run)?,
        last_sequence: run.last_sequence,
        logged_decisions: run.logged_decisions,
        control: control_of(run)?,
        inputs: context.inputs.to_vec(),
        ephemeral_names: details_of(run)?.ephemeral_inputs,
        worker: run.worker.as_ref().and(run.worker_name.clone()),
    })
}

fn control_of(run: &RunRecord) -> Result<Control, Error> {
    let RunRecord { approved_round, later_rounds_approved, cancel_requested, .. } = *run;
    Ok(Control { approved_round, later_rounds_approved, cancel_requested, decisions: decisions_of(run)? })
}

/// Serves a run or a check of this machine.
pub(crate) struct LocalCoordinator {
    service: Service,
    /// A check has none.
    lease: Option<Lease>,
    /// The store's connections must not come to live on threads that evaluate.
    runtime: Handle,
}

impl LocalCoordinator {
    pub(crate) fn new(service: &Service, lease: Option<Lease>) -> Self {
        Self { service: service.clone(), lease, runtime: Handle::current() }
    }
}

#[async_trait]
impl Coordinator for LocalCoordinator {
    async fn call(&self, request: Request) -> Result<Reply, Fault> {
        let (service, lease) = (self.service.clone(), self.lease.clone());
        let answered = AbortOnDropHandle::new(self.runtime.spawn(async move {
            let store = service.store().await?;
            match (&lease, request) {
                (Some(lease), request) => {
                    Claimed { service: &service, store, lease, worker: None }.answer(request).await
                }
                // What a check says goes to its caller.
                (None, Request::Users(stack)) => {
                    let mut users = store.users(&stack).await?;
                    for (user, _) in users.iter_mut().filter(|(user, _)| !service.may_read(&user.stack, &user.name)) {
                        *user = DeploymentKey::default();
                    }
                    Ok(users.into())
                }
                (None, request) => read_records(store, request).await,
            }
        }));
        Ok(answered.await.map_err(Error::from)??)
    }
}

/// The sender of a request.
pub(crate) struct Claimed<'a> {
    pub(crate) service: &'a Service,
    pub(crate) store: &'a Store,
    pub(crate) lease: &'a Lease,
    /// Absent on this machine.
    pub(crate) worker: Option<&'a Worker>,
}

impl Claimed<'_> {
    /// The run, if it was last handed to this sender.
    async fn own_run(&self) -> Result<RunRecord, Error> {
        let run = self.store.run(&self.lease.run).await?;
        let is_own = self.worker.is_none_or(|it| run.pool == it.pool && run.worker.as_ref() == Some(&it.id));
        if is_own { Ok(run) } else { Err(store::Error::Fenced.into()) }
    }

    fn check_lease(&self, run: &RunRecord) -> Result<(), Error> {
        let holds = run.fence == self.lease.fence && run.is_executing && run.ended.is_none();
        if holds { Ok(()) } else { Err(store::Error::Fenced.into()) }
    }

    pub(crate) async fn answer(&self, request: Request) -> Result<Reply, Error> {
        let (store, run) = (self.store, self.own_run().await?);
        match &request {
            // An earlier attempt was committed, though its sender did not hear so.
            Request::Commit(it) if run.fence == self.lease.fence && it.number.is_some_and(|n| n <= run.last_commit) => {
                return Ok(().into());
            }
            Request::KeepLateResults(_) => {}
            _ => self.check_lease(&run)?,
        }
        permission::check(self.service, &run, &request).await?;
        let deployment = &run.deployment;
        let binding = Binding { store, stack: &deployment.stack };
        Ok(match request {
            Request::Published(_) | Request::PublishedBy(..) | Request::Users(_) | Request::Outputs(_) => {
                read_records(store, request).await?
            }
            Request::HiddenInPublished { stack, name } => {
                publish::hidden_in(&StoreRecords(store), &stack, &name).await?.into()
            }
            Request::CheckOrigin => binding.check(spec_of(&run)?.origin.as_ref()).await?.into(),
            Request::BindOrigin => binding.claim(spec_of(&run)?.origin.as_ref()).await?.into(),
            Request::Upload => {
                Some(store.configuration(&run.id).await?.ok_or(InvalidRequest::Missing("configuration"))?).into()
            }
            Request::State if run.plan_only => store.read_settled_state(deployment).await?.into(),
            Request::State => store.read_state(deployment, None).await?.into(),
            Request::ApplyUnderWay => self.applies_under_way(deployment).await?.into(),
            Request::GeneratedFiles => store.generated_files(deployment).await?.into(),
            Request::SensitiveAttributes => store.sensitive_attributes(deployment).await?.into(),
            Request::AddSensitiveAttributes(pairs) => store.add_sensitive_attributes(deployment, pairs).await?.into(),
            Request::DeploymentsWithObjects => {
                let keys = store.deployments_holding(Some(deployment.stack.clone()), Key::OBJECT_PREFIXES).await?;
                Vec::from_iter(keys.into_iter().map(|key| key.name)).into()
            }
            Request::Unpromoted => crate::standing::unpromoted(store, &run).await?.into(),
            Request::HasFailedChange => crate::standing::has_failed_change(store, deployment).await?.into(),
            Request::LastFullRead => crate::standing::last_full_read(store, deployment).await?.into(),
            Request::Review(status) => self.review(&run, status).await?.into(),
            Request::MayApply => permission::is_approved(self.service, &run, &latest_status(&run)?).await?.into(),
            Request::IdentityToken { audience, applies } => {
                let operation = permission::operation(self.service, &run, applies).await?;
                Vec::from_iter(self.service.identity_token(&run, &audience, operation).await?).into()
            }
            Request::SavedPlan(id) => store.plan(&id).await?.into(),
            Request::Events { run, first } => Some(self.events(&run, first).await?).into(),
            Request::Commit(mut commit) => {
                if let Some(write) = &mut commit.state {
                    write.author = spec_of(&run)?.started_by.replace(char::is_control, " ");
                }
                self.commit(*commit).await?.into()
            }
            Request::KeepLateResults(results) => store.keep_late_results(deployment, results).await?.into(),
            Request::Abandon(why) => self.service.abandon(store, self.lease, why).await?.into(),
            Request::Control { decisions } => {
                let look = || async {
                    let run = self.own_run().await?;
                    self.check_lease(&run).and_then(|()| control_of(&run))
                };
                let topic = Topic::Control(run.id.clone());
                self.wait_for(topic, look, |it| it.decisions.len() != decisions).await?.into()
            }
            Request::GroupTurn { waits } => {
                let look = || turn_of(store, &run);
                self.wait_for(Topic::Queue, look, |turn| !waits || *turn != GroupTurn::Later).await?.into()
            }
            Request::IsTurnOf { ticket, max, waits } => {
                let look =
                    || async { Ok(store.tickets_ahead(run.number, ticket).await?.ok_or(store::Error::Fenced)? < max) };
                self.wait_for(Topic::Tickets, look, |is_turn| !waits || *is_turn).await?.into()
            }
        })
    }

    async fn review(&self, run: &RunRecord, status: Bytes) -> Result<Option<Bytes>, Error> {
        let status =
            RunStatus::decode(status).ok().filter(|it| latest_status(run).is_ok_and(|own| own.round == it.round));
        let status = status.ok_or(Error::BeyondClaim("have another round reviewed"))?;
        let guard = Guard::of(&self.service.settings().await?, &run.deployment);
        let mut reviewed = guard.review(run, &status)?;
        if reviewed.is_none() {
            self.service.judge(self.lease, run, &status, &guard.policies);
            let look = || async { guard.review(&self.own_run().await?, &status) };
            reviewed = self.wait_for(Topic::Control(run.id.clone()), look, Option::is_some).await?;
        }
        Ok(reviewed.map(|status| status.encode_to_vec().into()))
    }

    /// Looks until the answer `is_due`, or the wait has been long enough.
    async fn wait_for<T, F: Future<Output = Result<T, Error>>>(
        &self,
        topic: Topic,
        look: impl Fn() -> F,
        is_due: impl Fn(&T) -> bool,
    ) -> Result<T, Error> {
        let (mut changes, deadline) = (self.store.subscribe(topic), Instant::now() + LONGEST_WAIT);
        loop {
            let found = look().await?;
            let changed = self.service.0.drained.run_until_cancelled(timeout_at(deadline, changes.changed()));
            if is_due(&found) || changed.await.ok_or(Error::Stopping)?.is_err() {
                return Ok(found);
            }
        }
    }

    async fn commit(&self, commit: Commit) -> Result<(), Error> {
        let shared = &self.service.0;
        let end = if commit.ends { commit.statuses.last().cloned() } else { None };
        let committed = self.store.commit(self.lease, commit).await;
        let Some(status) = end else { return Ok(committed?) };
        match &committed {
            Ok(()) => {
                shared.options.observer.run_ended(RunStatus::decode(status).unwrap_or_default().phase());
                shared.dispatcher.unpin(&self.lease.run);
            }
            Err(error @ store::Error::Full) => self.service.fail_watchers(&self.lease.run, error),
            Err(_) => {}
        }
        Ok(committed?)
    }

    async fn applies_under_way(&self, deployment: &DeploymentKey) -> Result<Vec<String>, Error> {
        let (stack, deployment) = (Some(deployment.stack.clone()), Some(deployment.name.clone()));
        let filter = RunFilter { stack, deployment, unfinished_only: true, limit: u32::MAX, before: None };
        let has_begun =
            |run: &RunRecord| latest_status(run).is_ok_and(|it| it.phase() == Phase::Applying || it.round > 1);
        Ok(self.store.runs(filter).await?.into_iter().filter(has_begun).map(|run| run.id).collect())
    }

    async fn events(&self, run: &str, first: u64) -> Result<Bytes, Error> {
        let pieces = Piece::all_of(&Form::whole(run, true).read(self.store, first).await?.chunks)?;
        let wanted = pieces.iter().filter(|piece| piece.last >= first);
        Ok(Vec::from_iter(wanted.map(|piece| piece.encoded_from(first).0)).concat().into())
    }
}
