//! Bounds how many configured processes run at once. When another is needed, idle ones end, and start again at their next call.
//!
//! Invariant: no wait lasts for ever. A call needs one process only, and ends without waiting for another.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::{Configuration, Process};

const MAX_PROCESSES: usize = 32;
/// A shorter pause is likely to be one between two calls for the same object.
const IDLE_AFTER: Duration = Duration::from_millis(100);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(20);

/// Absent for a process beyond the bound.
pub(super) type Seat = Option<OwnedSemaphorePermit>;

pub(super) struct Seats {
    free: Arc<Semaphore>,
    /// Only the first who waits looks for idle processes.
    line: tokio::sync::Mutex<()>,
    seated: Mutex<Vec<(Weak<Configuration>, Weak<Process>)>>,
}

impl Default for Seats {
    fn default() -> Self {
        Seats { free: Arc::new(Semaphore::new(MAX_PROCESSES)), line: Default::default(), seated: Mutex::default() }
    }
}

impl Seats {
    pub async fn take(&self) -> Seat {
        let _turn = self.line.lock().await;
        loop {
            if let Ok(seat) = timeout(LOOK_AGAIN_AFTER, self.free.clone().acquire_owned()).await {
                return seat.ok();
            }
            // The leases of ephemeral resources keep their processes, perhaps until this one has done its work.
            if self.end_idle() >= MAX_PROCESSES {
                return None;
            }
        }
    }

    pub fn add(&self, configuration: &Arc<Configuration>, process: &Arc<Process>, seat: Seat) {
        process.sit(seat);
        let mut seated = self.seated.lock();
        seated.retain(|(_, process)| process.strong_count() > 0);
        seated.push((Arc::downgrade(configuration), Arc::downgrade(process)));
    }

    /// Returns how many are idle, and have to stay.
    fn end_idle(&self) -> usize {
        let seated = self.seated.lock().clone();
        let is_idle = |process: &Weak<Process>| process.upgrade().is_some_and(|it| it.idle_time() >= IDLE_AFTER);
        let mut staying = 0;
        for (configuration, process) in seated.iter().filter(|(_, process)| is_idle(process)) {
            configuration.upgrade().iter().for_each(|it| it.release_if_unused());
            staying += usize::from(is_idle(process));
        }
        staying
    }
}
