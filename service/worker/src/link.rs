//! A worker's way to the store: one call, which it repeats while the store or the server is away.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use stackwire_execution::{HostError, StackRecords};
use stackwire_model::{Commit, DeploymentKey, Published, Snapshot, Use};
use tokio_util::sync::CancellationToken;

use crate::protocol::{Fault, Reply, Request};

pub(crate) const RETRY_DELAY: Duration = Duration::from_millis(250);

/// Answers the requests of one claim, or of one check.
#[async_trait]
pub trait Coordinator: Send + Sync {
    async fn call(&self, request: Request) -> Result<Reply, Fault>;
}

/// How the process that has handed out a claim stops its run.
#[derive(Clone)]
pub struct Stops {
    /// As a cancel does. It is cancelled with `shutdown`.
    pub interrupt: CancellationToken,
    pub shutdown: CancellationToken,
    /// The shutdown has waited long enough for a store that does not answer.
    pub give_up: CancellationToken,
}

impl Stops {
    /// For another run of the same process.
    pub fn another(&self) -> Self {
        Self { interrupt: self.shutdown.child_token(), ..self.clone() }
    }
}

impl Default for Stops {
    fn default() -> Self {
        let shutdown = CancellationToken::new();
        Self { interrupt: shutdown.child_token(), shutdown, give_up: CancellationToken::new() }
    }
}

pub(crate) struct Link {
    coordinator: Arc<dyn Coordinator>,
    give_up: CancellationToken,
    /// The number of the latest commit. Held while that is on its way, so that commits arrive in order.
    commits: tokio::sync::Mutex<u64>,
}

impl Link {
    pub fn new(coordinator: Arc<dyn Coordinator>, give_up: CancellationToken) -> Self {
        Self { coordinator, give_up, commits: Default::default() }
    }

    pub async fn ask<T: TryFrom<Reply, Error = Fault>>(&self, request: Request) -> Result<T, Fault> {
        self.ask_until(&self.give_up, request).await
    }

    pub async fn ask_until<T>(&self, stop_retrying: &CancellationToken, request: Request) -> Result<T, Fault>
    where
        T: TryFrom<Reply, Error = Fault>,
    {
        loop {
            match self.coordinator.call(request.clone()).await {
                Err(Fault::Unavailable(reason)) if !stop_retrying.is_cancelled() => {
                    tracing::warn!(reason, "waiting for the store")
                }
                reply => return reply?.try_into(),
            }
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    pub async fn commit(&self, commit: Commit) -> Result<(), Fault> {
        let mut number = self.commits.lock().await;
        *number += 1;
        self.ask(Request::Commit(Box::new(Commit { number: Some(*number), ..commit }))).await
    }
}

/// A cancelled run still stores its outputs, so these reads go on until the process gives up.
#[async_trait]
impl StackRecords for Link {
    async fn published(&self, stack: &str) -> Result<Published, HostError> {
        Ok(self.ask(Request::Published(stack.to_owned())).await?)
    }

    async fn published_by(&self, deployment: &DeploymentKey, names: Vec<String>) -> Result<Published, HostError> {
        Ok(self.ask(Request::PublishedBy(deployment.clone(), names)).await?)
    }

    async fn users(&self, stack: &str) -> Result<Vec<(DeploymentKey, Use)>, HostError> {
        Ok(self.ask(Request::Users(stack.to_owned())).await?)
    }

    async fn outputs(&self, deployment: &DeploymentKey) -> Result<Snapshot, HostError> {
        Ok(self.ask(Request::Outputs(deployment.clone())).await?)
    }
}
