//! One running provider, and the calls that it has in flight.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use stackwire_providers::Provider;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::seats::Seat;

/// Dropping it closes the provider.
pub(crate) struct Process {
    pub provider: Arc<dyn Provider>,
    calls: watch::Sender<usize>,
    closing: TaskTracker,
    /// Its place among the configured processes, and when it last ended a call.
    seat: OnceLock<(Seat, Mutex<Instant>)>,
}

impl Process {
    pub(super) fn new(provider: Arc<dyn Provider>, closing: TaskTracker) -> Arc<Self> {
        Arc::new(Process { provider, calls: watch::Sender::new(0), closing, seat: OnceLock::new() })
    }

    pub(super) fn sit(&self, seat: Seat) {
        let _ = self.seat.set((seat, Mutex::new(Instant::now())));
    }

    /// How long it has had no call.
    pub(super) fn idle_time(&self) -> Duration {
        self.seat.get().filter(|_| *self.calls.borrow() == 0).map_or(Duration::ZERO, |(_, used)| used.lock().elapsed())
    }

    pub fn begin_call(self: Arc<Self>) -> Call {
        self.calls.send_if_modified(|calls| {
            *calls += 1;
            false
        });
        Call(self)
    }

    /// Returns once no [`Call`] is left.
    pub async fn idle(&self) {
        let _ = self.calls.subscribe().wait_for(|&calls| calls == 0).await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Without a runtime, dropping the provider kills it.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let (provider, seat) = (self.provider.clone(), self.seat.take());
            let close = async move {
                provider.close().await;
                drop(seat);
            };
            self.closing.spawn_on(close, &runtime);
        }
    }
}

/// The use of a process. While it lasts, another call's timeout does not interrupt the process.
pub(crate) struct Call(Arc<Process>);

impl Call {
    pub fn process(&self) -> &Arc<Process> {
        &self.0
    }
}

impl Deref for Call {
    type Target = dyn Provider;

    fn deref(&self) -> &Self::Target {
        &*self.0.provider
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.0.seat.get().iter().for_each(|(_, used)| *used.lock() = Instant::now());
        self.0.calls.send_if_modified(|calls| {
            *calls -= 1;
            *calls == 0 && self.0.calls.receiver_count() > 0
        });
    }
}
