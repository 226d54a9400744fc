//! Holds the runs that one request started for one deployment group to its failure tolerance.
//!
//! Invariant: however the applies under way turn out, at most one more deployment fails in an apply than is tolerated.

use std::sync::Arc;

use tokio::sync::watch;

pub(super) struct Rollout {
    group: Arc<str>,
    tolerance: u64,
    counts: watch::Sender<Counts>,
}

#[derive(Default)]
struct Counts {
    applying: u64,
    failed: u64,
}

/// The right to apply. Count a failure before dropping it.
pub(super) struct Turn(Arc<Rollout>);

impl Rollout {
    pub(super) fn new(group: Arc<str>, tolerance: u64) -> Self {
        Self { group, tolerance, counts: watch::Sender::default() }
    }

    /// Waits until one more failure could be borne. The error says why the rollout has stopped.
    pub(super) async fn turn(self: Arc<Self>) -> Result<Turn, String> {
        let mut changes = self.counts.subscribe();
        loop {
            let mut failed = 0;
            let is_granted = self.counts.send_if_modified(|counts| {
                failed = counts.failed;
                let has_room = counts.applying + counts.failed <= self.tolerance;
                counts.applying += u64::from(has_room);
                has_room
            });
            if is_granted {
                return Ok(Turn(self));
            }
            if failed > self.tolerance {
                return Err(self.stopped().await);
            }
            let _ = changes.changed().await;
        }
    }

    /// Resolves once too many have failed, with a sentence that says so.
    pub(super) async fn stopped(&self) -> String {
        let _ = self.counts.subscribe().wait_for(|counts| counts.failed > self.tolerance).await;
        format!("More deployments of group `{}` failed than its failure tolerance of {}.", self.group, self.tolerance)
    }

    pub(super) fn count_failure(&self) {
        self.counts.send_modify(|counts| counts.failed += 1);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.counts.send_modify(|counts| counts.applying -= 1);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_failure_takes_a_turn_away_for_good() {
        let rollout = Arc::new(Rollout::new("g".into(), 1));
        let turn = || rollout.clone().turn().now_or_never();
        let (first, second) = (turn().unwrap().unwrap(), turn().unwrap().unwrap());
        assert!(turn().is_none());

        rollout.count_failure();
        drop(first);
        assert!(turn().is_none());
        drop(second);
        let third = turn().unwrap().unwrap();

        rollout.count_failure();
        drop(third);
        assert!(turn().unwrap().is_err());
    }
}
