//! Workers on other machines: their tokens, their leases and their calls.
//!
//! Invariant: a lease runs out only while a server sees it go unrenewed, so an outage of all servers ends none.

use std::collections::{BTreeMap, HashMap};

use stackwire_proto::decisions::shortened_name;
use stackwire_proto::v1::audit_entry::Action;
use stackwire_proto::v1::{
    self, CreateWorkerTokenRequest, CreateWorkerTokenResponse, ListWorkersResponse, Permission,
    RevokeWorkerTokensRequest, RevokeWorkerTokensResponse,
};
use stackwire_store::{Lease, Store, Topic, Worker, WorkerRecord};
use stackwire_worker::protocol::{Identity, LONGEST_WAIT, PoolRequest, Reply, Work};
use tokio::time::{Instant, sleep_until};

use crate::access::{About, Place, digest, new_secret};
use crate::catalog::check_name;
use crate::checks::Validated;
use crate::claimed::Claimed;
use crate::requests::Call;
use crate::{Error, Service};

/// The answer to a worker's call.
pub struct Answered {
    pub reply: Reply,
    /// The reply is a `Validate`, whose result goes here.
    pub awaits: Option<Validated>,
}

#[derive(Default)]
pub struct PoolLoad {
    pub workers: u64,
    pub max_runs: u64,
    pub running: u64,
    /// The runs that wait for nothing but a worker.
    pub due: u64,
}

/// For each worker its latest count of renewals, and at how many ticks since that has been seen.
#[derive(Default)]
pub(crate) struct Silences(HashMap<String, (u64, u64)>);

impl Service {
    pub async fn list_workers(&self) -> Result<ListWorkersResponse, Error> {
        self.require(Permission::Read, Place::Server).await?;
        let describe = |WorkerRecord { worker, renewed, runs, .. }| v1::Worker {
            name: worker.name,
            pool: worker.pool,
            max_runs: worker.max_runs as u32,
            runs,
            renew_time: Some(renewed.into()),
        };
        let workers = self.store().await?.workers().await?.into_iter().map(describe).collect();
        Ok(ListWorkersResponse { workers, omitted: None })
    }

    pub async fn create_worker_token(
        &self,
        request: CreateWorkerTokenRequest,
    ) -> Result<CreateWorkerTokenResponse, Error> {
        self.require(Permission::Administer, Place::Server).await?;
        check_name("pool", &request.pool)?;
        let (token, call) = (new_secret("sww"), Call::without_id());
        let detail = format!("created a token for pool `{}`", request.pool);
        call.note(self.audit_entry(Action::ChangeAccess, About::default(), &detail));
        self.store().await?.add_worker_token(digest(&token), request.pool, call.receipt(|()| ())).await?;
        Ok(CreateWorkerTokenResponse { token })
    }

    pub async fn revoke_worker_tokens(
        &self,
        mut request: RevokeWorkerTokensRequest,
    ) -> Result<RevokeWorkerTokensResponse, Error> {
        self.require(Permission::Administer, Place::Server).await?;
        check_name("pool", &request.pool)?;
        let call = self.call("RevokeWorkerTokens", std::mem::take(&mut request.request_id), &request, &[])?;
        let detail = format!("revoked the tokens of pool `{}`", request.pool);
        call.note(self.audit_entry(Action::ChangeAccess, About::default(), &detail));
        let answer = |count: &usize| RevokeWorkerTokensResponse { revoked: *count as u32 };
        let revoke =
            async { Ok(answer(&self.store().await?.revoke_worker_tokens(request.pool, call.receipt(answer)).await?)) };
        self.once(&call, revoke).await
    }

    /// The pool whose worker calls a token opens, if any.
    pub async fn pool_of_token(&self, token: &str) -> Result<Option<String>, Error> {
        Ok(self.store().await?.pool_of_token(digest(token)).await?)
    }

    /// The caller has checked that the worker's token is one of its pool.
    pub async fn answer_worker(&self, identity: Identity, request: PoolRequest) -> Result<Answered, Error> {
        let (store, Identity { id, name, pool, max_runs }) = (self.store().await?, identity);
        let lease = self.0.options.server.as_ref().map(|server| server.worker_lease).unwrap_or_default();
        check_name("worker", &id)?;
        let name = shortened_name(&name).to_owned();
        let worker = Worker { id, name, pool, max_runs: max_runs.into(), lease_seconds: lease.as_secs() };
        let reply = match request {
            PoolRequest::Renew => store.renew_worker(worker).await.map(|()| lease.into())?,
            PoolRequest::Poll { running, takes_more } => return self.poll(store, &worker, running, takes_more).await,
            PoolRequest::Leave => self.remove_worker(store, &worker, None).await?.into(),
            PoolRequest::Run(lease, request) => {
                Claimed { service: self, store, lease: &lease, worker: Some(&worker) }.answer(request).await?
            }
        };
        Ok(Answered { reply, awaits: None })
    }

    async fn poll(
        &self,
        store: &Store,
        worker: &Worker,
        running: Vec<Lease>,
        takes_more: bool,
    ) -> Result<Answered, Error> {
        let (mut queue, mut offers) = (store.subscribe(Topic::Queue), self.0.checks.offered.subscribe());
        let deadline = Instant::now() + LONGEST_WAIT;
        let mut claim = self.claim_for_worker(store.unheard_claim(worker, running)).await?;
        while claim.is_none() && takes_more {
            if let Some((configuration, answer)) = self.0.checks.take_offer(&worker.pool) {
                return Ok(Answered { reply: Some(Work::Validate(configuration)).into(), awaits: Some(answer) });
            }
            claim = self.claim_for_worker(store.claim_for(worker)).await?;
            if claim.is_none() {
                tokio::select! {
                    () = queue.changed() => {}
                    _ = offers.changed() => {}
                    () = self.0.dispatcher.draining.cancelled() => return Err(Error::Stopping),
                    () = sleep_until(deadline) => break,
                }
            }
        }
        Ok(Answered { reply: claim.map(|claim| Work::Run(Box::new(claim))).into(), awaits: None })
    }

    /// Called once a second.
    pub(crate) async fn expire_workers(&self, store: &Store, silences: &mut Silences) -> Result<(), Error> {
        // A worker could not have renewed while the store was away.
        let before = std::mem::take(&mut silences.0);
        for WorkerRecord { worker, renewals, .. } in store.workers().await? {
            let ticks = before.get(&worker.id).filter(|(seen, _)| *seen == renewals).map_or(0, |(_, ticks)| ticks + 1);
            if ticks > worker.lease_seconds {
                tracing::warn!(worker = worker.name, "a worker has let its lease run out");
                self.remove_worker(store, &worker, Some(renewals)).await?;
            }
            silences.0.insert(worker.id, (renewals, ticks));
        }
        Ok(())
    }

    pub(crate) async fn pool_loads(&self, store: &Store) -> Result<BTreeMap<String, PoolLoad>, Error> {
        let routed = self.0.options.server.iter().flat_map(|server| server.routes.pools());
        let mut pools: BTreeMap<_, _> = routed.map(|pool| (pool.to_owned(), PoolLoad::default())).collect();
        for WorkerRecord { worker, runs, .. } in store.workers().await? {
            let pool = pools.entry(worker.pool).or_default();
            pool.workers += 1;
            pool.max_runs += worker.max_runs;
            pool.running += runs.len() as u64;
        }
        for (pool, due) in store.due_runs().await? {
            pools.entry(pool).or_default().due = due;
        }
        Ok(pools)
    }
}
