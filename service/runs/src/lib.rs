//! The queue, approval, history, state and logs of runs, on a store.
//!
//! This crate is internal to Stackwire: its API may change in any release.
//!
//! Invariant: whatever one call needs from another goes through the store, so any process on that store can answer
//! it. Only a run's ephemeral inputs, and the folder that it uses in place, stay with the process that started it.

mod access;
mod admission;
mod approval;
mod binding;
mod catalog;
mod checks;
mod claimed;
mod deployments;
mod details;
mod dispatch;
mod error;
mod identity;
mod interrupted;
mod log;
mod options;
mod permission;
mod policy;
mod pools;
mod protection;
mod reading;
mod recovery;
mod requests;
mod retry;
mod rollout;
mod routes;
mod saved_plans;
mod standing;
mod start;
mod state;
mod watching;

use std::sync::Arc;
use std::time::Duration;

pub use stackwire_store::{Backlog, Error as StoreError, Location, Subscription};
use stackwire_store::{Key, Store};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

pub use self::access::{Caller, Claims, Place, SignedIn, secure_url};
use self::checks::Checks;
use self::dispatch::Dispatcher;
pub use self::dispatch::Load;
pub use self::error::{Damage, Error, InvalidRequest, Refusal};
pub use self::identity::CLAIMS;
use self::log::Tails;
pub use self::options::{DEFAULT_MAX_RUNS, LocalOptions, Options, PlanAsJson, RunObserver, ServerOptions};
pub use self::pools::{Answered, PoolLoad};
pub use self::routes::{Route, Routes};

/// Cheap to clone.
#[derive(Clone)]
pub struct Service(Arc<Shared>, access::Acting);

struct Shared {
    options: Options,
    store: OnceCell<Store>,
    dispatcher: Dispatcher,
    checks: Checks,
    tails: Tails,
    readers: reading::Readers,
    refusals: access::Refusals,
    judging: policy::Judging,
    /// Cancelled once this process has ended its runs.
    drained: CancellationToken,
}

impl Service {
    pub fn new(options: Options) -> Self {
        let dispatcher = Dispatcher::new(options.max_runs);
        let (store, checks, tails, readers, refusals, judging, drained, nobody) = Default::default();
        Self(
            Arc::new(Shared { options, store, dispatcher, checks, tails, readers, refusals, judging, drained }),
            nobody,
        )
    }

    /// The store, which the first call opens.
    async fn store(&self) -> Result<&Store, Error> {
        let open = || async {
            let options = &self.0.options;
            let key = spawn_blocking(|| Key::from_environment(Key::VARIABLE)).await??;
            let home = options.machine.home.clone();
            if options.store == Location::folder(&home) {
                spawn_blocking(move || stackwire_workspace::create_home(&home)).await??;
            }
            let store =
                Store::open(&options.store, key.as_ref()).await?.passing_over(stackwire_rpcapi::encoding::is_plain);
            self.start_dispatching(store.clone());
            Ok(store)
        };
        self.0.store.get_or_try_init(open).await
    }

    /// Opens the store if no call has yet, and gives its id.
    pub async fn store_id(&self) -> Result<&str, Error> {
        Ok(self.store().await?.id())
    }

    /// Whether it takes runs, and its store answers.
    pub async fn is_ready(&self) -> bool {
        !self.0.dispatcher.draining.is_cancelled() && self.load_now().await.backlog.is_some()
    }

    pub fn store_location(&self) -> &Location {
        &self.0.options.store
    }

    /// Takes no more runs, gives those under way some time to end, and then cancels them and waits.
    pub async fn drain(&self, grace: Duration) {
        self.0.dispatcher.drain(grace).await;
        self.0.drained.cancel();
    }

    pub async fn close(&self) {
        self.drain(Duration::ZERO).await;
        if let Some(store) = self.0.store.get() {
            store.close().await;
        }
    }
}
