//! Keeps a replay to its recorded timing.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// Every deadline counts from the start, so small delays never add up.
pub(super) struct Pace {
    start: Instant,
    speed: f64,
}

impl Pace {
    pub fn start(speed: f64) -> Self {
        Self { start: Instant::now(), speed }
    }

    /// Waits until `offset` of recorded time has passed. Does not wait if the speed makes the wait infinite.
    pub async fn until(&self, offset: Duration) {
        let wait = Duration::try_from_secs_f64(offset.as_secs_f64() / self.speed).ok();
        if let Some(deadline) = wait.and_then(|wait| self.start.checked_add(wait))
            && deadline > Instant::now()
        {
            sleep_until(deadline).await;
        }
    }
}
