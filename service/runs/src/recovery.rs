//! Takes over the runs that nobody can end any more, and ends them.
//!
//! Invariant: a run that this process has taken over and failed to end is found again at the next tick.

use std::sync::atomic::{AtomicBool, Ordering};

use stackwire_store::{Claim, Error, Lease, Store, Worker};
use stackwire_worker::protocol::Abandonment;

use crate::Service;
use crate::interrupted::{Cause, end_from_log};

impl Service {
    /// The store, with the runs of dead processes ended first, so that a caller need not wait for the next tick.
    pub(super) async fn store_after_recovery(&self) -> Result<&Store, crate::Error> {
        let store = self.store().await?;
        self.end_abandoned_runs(store).await;
        Ok(store)
    }

    pub(super) async fn end_abandoned_runs(&self, store: &Store) {
        let dispatcher = &self.0.dispatcher;
        let take = async {
            let claims = store.claim_abandoned().await?;
            if !dispatcher.needs_rescan.swap(false, Ordering::SeqCst) {
                return Ok(claims);
            }
            // In this order, a run that ends meanwhile is either left out, or refuses the commit.
            let executing = dispatcher.executing.lock().clone();
            let mut claims = store.claimed().await?;
            claims.retain(|claim| !executing.contains_key(&claim.lease));
            Ok(claims)
        };
        if let Err(error) = self.take_and_end(store, take, Cause::ProcessDied).await {
            tracing::warn!(%error, "cannot end the runs of dead processes");
        }
    }

    /// Fails a run at the request of its holder.
    pub(super) async fn abandon(&self, store: &Store, lease: &Lease, why: Abandonment) -> Result<(), Error> {
        let take = async { Ok(Vec::from_iter(store.take_back(lease).await?)) };
        let ended = self.take_and_end(store, take, Cause::Abandoned(why)).await;
        if let Err(error) = &ended
            && !matches!(error, Error::Unavailable(_))
        {
            self.fail_watchers(&lease.run, error);
        }
        ended
    }

    pub(super) async fn remove_worker(
        &self,
        store: &Store,
        worker: &Worker,
        renewals: Option<u64>,
    ) -> Result<(), Error> {
        self.take_and_end(store, store.remove_worker(worker, renewals), Cause::WorkerLost(worker.name.clone())).await
    }

    /// Tells the present watchers of a run that its end cannot be stored.
    pub(super) fn fail_watchers(&self, run: &str, cause: &Error) {
        self.0.tails.fail(run, crate::Error::EndNotStored { run: run.to_owned(), reason: cause.to_string() });
    }

    async fn take_and_end(
        &self,
        store: &Store,
        take: impl Future<Output = Result<Vec<Claim>, Error>>,
        cause: Cause,
    ) -> Result<(), Error> {
        let dispatcher = &self.0.dispatcher;
        let _claiming = dispatcher.claiming.lock().await;
        // The flag stays set if the caller leaves half way.
        let mut guard = RescanGuard(Some(&dispatcher.needs_rescan));
        for claim in take.await? {
            dispatcher.unpin(&claim.run.id);
            self.0.options.observer.run_ended(end_from_log(store, claim, cause.clone()).await?);
        }
        guard.0 = None;
        Ok(())
    }
}

struct RescanGuard<'a>(Option<&'a AtomicBool>);

impl Drop for RescanGuard<'_> {
    fn drop(&mut self) {
        if let Some(flag) = self.0 {
            flag.store(true, Ordering::SeqCst);
        }
    }
}
