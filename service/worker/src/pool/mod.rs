//! A worker on another machine: keeps its lease, takes its pool's work, and gives each piece a process.
//!
//! Invariant: it renews its lease for as long as any of its runs goes on, also while it drains.

mod servers;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stackwire_execution::Check;
use stackwire_model::Lease;
use stackwire_proto::v1::Configuration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::servers::OpenCall;
pub use self::servers::Servers;
use crate::Stops;
use crate::link::RETRY_DELAY;
use crate::process::Launcher;
use crate::protocol::{Claim, Ending, Fault, Identity, LONGEST_WAIT, PoolRequest, Work};

const RENEWALS_PER_LEASE: u32 = 6;
/// How long a call may take beyond any wait that it asks for, until the lease is known.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long runs that have been stopped wait for a server that does not answer.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(30);

/// What a worker tells whoever has started it.
pub enum Notice<'a> {
    /// It has a lease, for the first time or again.
    Connected {
        url: &'a str,
    },
    Unreachable {
        reason: &'a str,
    },
    Took(&'a Claim),
    Left {
        run: &'a str,
        ending: Ending,
    },
    Draining {
        runs: usize,
    },
}

pub struct Worker {
    servers: Arc<Servers>,
    launcher: Launcher,
    slots: Arc<Semaphore>,
    running: Mutex<HashSet<Lease>>,
    tasks: TaskTracker,
    stops: Stops,
    notify: Box<dyn Fn(Notice) + Send + Sync>,
}

impl Identity {
    pub fn new(name: String, pool: String, max_runs: u16) -> Self {
        Self { id: uuid::Uuid::new_v4().simple().to_string(), name, pool, max_runs }
    }
}

impl Worker {
    pub fn new(
        servers: Servers,
        max_runs: u16,
        launcher: Launcher,
        notify: impl Fn(Notice) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            servers: Arc::new(servers),
            launcher,
            slots: Arc::new(Semaphore::new(max_runs.into())),
            running: Mutex::default(),
            tasks: TaskTracker::new(),
            stops: Stops::default(),
            notify: Box::new(notify),
        })
    }

    /// Works until `stop`, and then gives its runs `drain` to end before it cancels them. Fails if the server denies it.
    pub async fn run(self: &Arc<Self>, stop: &CancellationToken, drain: Duration) -> Result<(), Fault> {
        let has_lease = CancellationToken::new();
        let work = async {
            stop.run_until_cancelled(async {
                has_lease.cancelled().await;
                self.take_work().await
            })
            .await;
            if has_lease.is_cancelled() {
                while let Ok(true) = self.poll(self.servers.current(), None).await {}
                (self.notify)(Notice::Draining { runs: self.running.lock().len() });
                self.end_tasks(drain).await;
            }
        };
        tokio::select! {
            () = work => {}
            denial = self.keep_lease(&has_lease) => {
                self.end_tasks(Duration::ZERO).await;
                return Err(denial);
            }
        }
        if has_lease.is_cancelled() {
            _ = timeout(CALL_TIMEOUT, self.servers.ask::<()>(PoolRequest::Leave)).await;
        }
        Ok(())
    }

    async fn end_tasks(&self, grace: Duration) {
        self.tasks.close();
        _ = timeout(grace, self.tasks.wait()).await;
        self.stops.shutdown.cancel();
        _ = timeout(SHUTDOWN_TIMEOUT, self.tasks.wait()).await;
        self.stops.give_up.cancel();
        self.tasks.wait().await;
    }

    /// Ends only if a server refuses the worker.
    async fn keep_lease(&self, has_lease: &CancellationToken) -> Fault {
        let (mut is_connected, mut patience) = (None, CALL_TIMEOUT);
        loop {
            let server = self.servers.current();
            let renewal =
                timeout(patience, self.servers.ask::<Duration>(PoolRequest::Renew)).await.unwrap_or_else(|_| {
                    self.servers.give_up_on(server);
                    Err(Fault::Unavailable(format!("{} does not answer", self.servers.url(server))))
                });
            let has_changed = is_connected.replace(renewal.is_ok()) != Some(renewal.is_ok());
            match renewal {
                Ok(lease) => {
                    if has_changed {
                        (self.notify)(Notice::Connected { url: self.servers.url(server) });
                    }
                    has_lease.cancel();
                    patience = lease / 3;
                    sleep(lease / RENEWALS_PER_LEASE).await;
                }
                Err(denial @ Fault::Denied(_)) => return denial,
                Err(fault) => {
                    if has_changed {
                        (self.notify)(Notice::Unreachable { reason: &fault.to_string() });
                    }
                    sleep(RETRY_DELAY).await;
                }
            }
        }
    }

    /// Asks each server in turn, since one that holds a run's ephemeral inputs is the only one to hand it out.
    async fn take_work(self: &Arc<Self>) {
        let mut server = self.servers.current();
        while let Ok(slot) = self.slots.clone().acquire_owned().await {
            match self.poll(server, Some(slot)).await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(_) => sleep(RETRY_DELAY).await,
            }
            server += 1;
        }
    }

    /// Says whether it got work. Without a slot it asks only for what the store counts as its own already.
    async fn poll(self: &Arc<Self>, server: usize, slot: Option<OwnedSemaphorePermit>) -> Result<bool, Fault> {
        let running = self.running.lock().iter().cloned().collect();
        let asked = self.servers.open(server, PoolRequest::Poll { running, takes_more: slot.is_some() });
        let Ok(answer) = timeout(LONGEST_WAIT + CALL_TIMEOUT, asked).await else { return Ok(false) };
        let (reply, call) = answer?;
        match reply.try_into()? {
            Some(Work::Run(claim)) if self.running.lock().insert(claim.lease.clone()) => {
                self.tasks.spawn(self.clone().execute(*claim, slot));
            }
            Some(Work::Validate(it)) => _ = self.tasks.spawn(self.clone().validate(it, call, slot)),
            _ => return Ok(false),
        }
        Ok(true)
    }

    async fn execute(self: Arc<Self>, claim: Claim, _slot: Option<OwnedSemaphorePermit>) {
        (self.notify)(Notice::Took(&claim));
        let lease = claim.lease.clone();
        let coordinator = self.servers.coordinator(lease.clone());
        let ending = self.launcher.execute(claim, coordinator, self.stops.another()).await;
        (self.notify)(Notice::Left { run: &lease.run, ending });
        self.running.lock().remove(&lease);
    }

    async fn validate(
        self: Arc<Self>,
        configuration: Configuration,
        mut call: OpenCall,
        _slot: Option<OwnedSemaphorePermit>,
    ) {
        // It has no claim, so it can read nothing.
        let coordinator = self.servers.coordinator(Lease::default());
        tokio::select! {
            checked = self.launcher.check(Check::Validate(configuration), coordinator) => call.finish(&checked).await,
            () = call.ended() => {}
            () = self.stops.shutdown.cancelled() => {}
        }
    }
}
