//! Holds the runs that one request started for one deployment group to its order and its failure tolerance.
//!
//! Invariant: no run starts to apply before each run ahead of it has started to, or has ended.
//! Invariant: however the applies under way turn out, at most one more deployment fails in an apply than is tolerated.

use std::sync::Arc;

use tokio::sync::watch;

pub(super) struct Rollout {
    group: Arc<str>,
    tolerance: usize,
    /// In the order of their turns.
    runs: watch::Sender<Vec<Stage>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Waiting,
    /// From its first apply to its end, so that its later rounds come before the next run's first.
    Applying,
    Succeeded,
    Failed,
    Cancelled,
}

/// One run's place in a rollout. A run that never says how it ended counts as cancelled.
pub(super) struct Member {
    rollout: Arc<Rollout>,
    index: usize,
}

impl Rollout {
    pub(super) fn new(group: Arc<str>, tolerance: u64) -> Arc<Self> {
        let tolerance = tolerance.try_into().unwrap_or(usize::MAX);
        Arc::new(Self { group, tolerance, runs: watch::Sender::default() })
    }

    /// Adds a run behind all the others.
    pub(super) fn join(self: &Arc<Self>) -> Member {
        self.runs.send_modify(|runs| runs.push(Stage::Waiting));
        Member { rollout: self.clone(), index: self.runs.borrow().len() - 1 }
    }
}

fn count(runs: &[Stage], stage: Stage) -> usize {
    runs.iter().filter(|run| **run == stage).count()
}

impl Member {
    /// A cancelled run has not succeeded, so it holds back those behind it as a failure does.
    fn failures(&self, runs: &[Stage]) -> usize {
        count(runs, Stage::Failed) + count(&runs[..self.index], Stage::Cancelled)
    }

    /// Waits until it is next, and one more failure would be tolerated. It never is once the rollout has stopped.
    pub(super) async fn turn(&self) {
        let mut changes = self.rollout.runs.subscribe();
        while changes.borrow_and_update()[self.index] == Stage::Waiting {
            self.rollout.runs.send_if_modified(|runs| {
                let is_next = !runs[..self.index].contains(&Stage::Waiting);
                let may_start = is_next && count(runs, Stage::Applying) + self.failures(runs) <= self.rollout.tolerance;
                if may_start {
                    runs[self.index] = Stage::Applying;
                }
                may_start
            });
            let _ = changes.changed().await;
        }
    }

    /// Resolves once too many have failed, with a sentence that says so.
    pub(super) async fn stopped(&self) -> String {
        let Rollout { group, tolerance, runs } = &*self.rollout;
        let _ = runs.subscribe().wait_for(|runs| self.failures(runs) > *tolerance).await;
        format!(
            "More deployments of group `{group}` failed or were cancelled than its failure tolerance of {tolerance}."
        )
    }

    pub(super) fn end(&self, stage: Stage) {
        self.rollout.runs.send_modify(|runs| {
            if matches!(runs[self.index], Stage::Waiting | Stage::Applying) {
                runs[self.index] = stage;
            }
        });
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.end(Stage::Cancelled);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn may_start(member: &Member) -> bool {
        member.turn().now_or_never().is_some()
    }

    #[test]
    fn turns_go_in_order_and_a_failure_takes_one_away_for_good() {
        let rollout = Rollout::new("g".into(), 1);
        let [a, b, c, d] = [(); 4].map(|()| rollout.join());
        assert!(!may_start(&b));
        assert!(may_start(&a) && may_start(&b) && !may_start(&c));

        a.end(Stage::Failed);
        assert!(!may_start(&c));
        b.end(Stage::Succeeded);
        assert!(!may_start(&d) && may_start(&c) && may_start(&c));

        c.end(Stage::Failed);
        assert!(!may_start(&d) && d.stopped().now_or_never().is_some());
    }

    #[test]
    fn a_cancelled_run_stops_only_those_behind_it() {
        let rollout = Rollout::new("g".into(), 0);
        let [first, second, third] = [(); 3].map(|()| rollout.join());
        drop(second);
        assert!(may_start(&first) && first.stopped().now_or_never().is_none());
        assert!(third.stopped().now_or_never().is_some());
    }
}
