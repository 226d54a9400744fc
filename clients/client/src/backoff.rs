//! Paces the attempts to get a lost server back.

use std::time::Duration;

use tokio::time::Instant;

use crate::Error;

const FIRST_DELAY: Duration = Duration::from_millis(25);
const LONGEST_DELAY: Duration = Duration::from_secs(2);
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) struct Backoff {
    /// A service in this process cannot be lost.
    is_remote: bool,
    delay: Duration,
    lost_since: Option<Instant>,
}

impl Backoff {
    pub(crate) fn new(is_remote: bool) -> Self {
        Self { is_remote, delay: FIRST_DELAY, lost_since: None }
    }

    pub(crate) fn connected(&mut self) {
        self.lost_since = None;
    }

    pub(crate) fn made_progress(&mut self) {
        *self = Self::new(self.is_remote);
    }

    /// Waits until the next attempt is due, or gives the failure back if there is to be none.
    pub(crate) async fn after(&mut self, failure: Error) -> Result<(), Error> {
        let lost_for = self.lost_since.get_or_insert_with(Instant::now).elapsed();
        if !failure.may_be_loss() || !self.is_remote || lost_for > RECONNECT_TIMEOUT {
            return Err(failure);
        }
        tracing::debug!(%failure, "trying again");
        tokio::time::sleep(self.delay.mul_f64(0.5 + fastrand::f64())).await;
        self.delay = (self.delay * 2).min(LONGEST_DELAY);
        Ok(())
    }
}
