//! Lets only so many pieces of work go on at once, and tells one that had to wait whose end let it begin.

use std::sync::Arc;

use parking_lot::Mutex;
use stackwire_addrs::Address;
use stackwire_hooks::WaitKind;
use tokio::sync::Semaphore;

use crate::trace;

/// Serves its waiters in order.
pub(crate) struct Slots {
    free: Semaphore,
    kind: WaitKind,
    freed_by: Mutex<Option<Arc<Address>>>,
}

/// Holds one of the slots.
pub(crate) struct Permit(Arc<Slots>);

impl Slots {
    pub fn new(count: usize, kind: WaitKind) -> Arc<Self> {
        Arc::new(Slots { free: Semaphore::new(count.min(Semaphore::MAX_PERMITS)), kind, freed_by: Mutex::default() })
    }

    pub fn is_full(&self) -> bool {
        self.free.available_permits() == 0
    }

    pub async fn acquire(self: &Arc<Self>) -> Permit {
        // Awaiting a free permit may yield all the same, which would leave many instances half done at once.
        let permit = match self.free.try_acquire() {
            Ok(permit) => Ok(permit),
            Err(_) => {
                let permit = self.free.acquire().await;
                trace::waited(self.freed_by.lock().clone(), self.kind);
                permit
            }
        };
        // The semaphore is never closed.
        permit.into_iter().for_each(|permit| permit.forget());
        Permit(self.clone())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        *self.0.freed_by.lock() = trace::begun();
        self.0.free.add_permits(1);
    }
}
