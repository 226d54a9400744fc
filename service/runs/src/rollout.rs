//! Holds the runs that one request started to the order and the failure tolerance of each deployment group, and to
//! the order of promotion.
//!
//! A turn follows from the stored statuses alone, so every process comes to the same answer.
//!
//! Invariant: no run starts to apply before each run ahead of it has started to, or has ended.
//! Invariant: however the applies under way turn out, at most one more deployment fails in an apply than is tolerated.

use stackwire_proto::v1::RunStatus;
use stackwire_proto::v1::run_status::Phase;
use stackwire_store::{RunRecord, Store};
use stackwire_worker::protocol::GroupTurn as Turn;

use crate::Error;
use crate::catalog::{details_of, is_approved, latest_status};
use crate::details::Place;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Waiting,
    /// From its first apply to its end, so that its later rounds come before the next run's first.
    Applying,
    Succeeded,
    Failed,
    Cancelled,
}

impl Stage {
    fn of(status: &RunStatus) -> Self {
        match status.phase() {
            Phase::Succeeded => Self::Succeeded,
            Phase::Failed | Phase::Interrupted => Self::Failed,
            Phase::Cancelled => Self::Cancelled,
            phase if phase == Phase::Applying || status.round > 1 => Self::Applying,
            _ => Self::Waiting,
        }
    }
}

/// The runs of a rollout as they stood at one moment, in the order of their turns.
pub(crate) struct Rollout {
    runs: Vec<(Place, RunRecord)>,
    stages: Vec<Stage>,
}

impl Rollout {
    pub(crate) fn new(records: Vec<RunRecord>) -> Result<Self, Error> {
        let placed = |run: RunRecord| Ok((details_of(&run)?.place.unwrap_or_default(), run));
        let mut runs = records.into_iter().map(placed).collect::<Result<Vec<_>, Error>>()?;
        runs.sort_by_key(|(place, _)| place.position);
        let stages =
            runs.iter().map(|(_, run)| latest_status(run).map(|it| Stage::of(&it))).collect::<Result<_, _>>()?;
        Ok(Self { runs, stages })
    }

    pub(crate) fn turn_of(&self, run: &str) -> Turn {
        let found = self.runs.iter().enumerate().find(|(_, (_, it))| it.id == run);
        found.map_or(Turn::Later, |(index, _)| self.turn_at(index))
    }

    fn turn_at(&self, index: usize) -> Turn {
        let place = &self.runs[index].0;
        let all = || self.runs.iter().zip(&self.stages);
        let mut is_promoted = true;
        for ((_, run), stage) in all().filter(|((_, run), _)| place.after.contains(&run.deployment.name)) {
            if matches!(stage, Stage::Failed | Stage::Cancelled) {
                return Turn::Never(format!(
                    "It comes after deployment `{}`, whose run has not succeeded.",
                    run.deployment.name
                ));
            }
            is_promoted &= *stage == Stage::Succeeded;
        }
        let in_group = |((other, _), _): &(&(Place, RunRecord), _)| other.group == place.group;
        let stages: Vec<_> = all().filter(in_group).map(|(_, stage)| *stage).collect();
        let ahead = all().take(index).filter(in_group).count();
        match if place.group.is_empty() { Turn::Now } else { turn(&stages, ahead, place) } {
            Turn::Now if !is_promoted => Turn::Later,
            turn => turn,
        }
    }
}

pub(crate) async fn turn_of(store: &Store, run: &RunRecord) -> Result<Turn, Error> {
    let Some(id) = &run.rollout else { return Ok(Turn::Now) };
    Ok(Rollout::new(store.rollout(id).await?)?.turn_of(&run.id))
}

fn turn(stages: &[Stage], index: usize, Place { group, failure_tolerance, .. }: &Place) -> Turn {
    let count = |stages: &[Stage], stage| stages.iter().filter(|it| **it == stage).count() as u64;
    let ahead = &stages[..index];
    // A cancelled run has not succeeded, so it holds back those behind it as a failure does.
    let failures = count(stages, Stage::Failed) + count(ahead, Stage::Cancelled);
    if failures > *failure_tolerance {
        return Turn::Never(format!(
            "More deployments of group `{group}` failed or were cancelled than its failure tolerance of \
             {failure_tolerance}."
        ));
    }
    let may_start = !ahead.contains(&Stage::Waiting) && count(stages, Stage::Applying) + failures <= *failure_tolerance;
    if may_start || stages[index] == Stage::Applying { Turn::Now } else { Turn::Later }
}

/// Wakes each parked run whose rollout has stopped, or that waits only for a turn which has come.
pub(crate) async fn wake_parked_runs(store: &Store) -> Result<(), Error> {
    for id in store.waiting_rollouts().await? {
        let rollout = Rollout::new(store.rollout(&id).await?)?;
        for (index, (_, run)) in rollout.runs.iter().enumerate().filter(|(_, (_, run))| run.parked) {
            match rollout.turn_at(index) {
                Turn::Now if is_approved(run)? => store.wake(&run.id).await?,
                Turn::Never(_) => store.wake(&run.id).await?,
                Turn::Now | Turn::Later => {}
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Stage::*;
    use super::*;

    /// `+` for each run that may apply, `.` for each that waits, and `x` for each that never will.
    fn turns(failure_tolerance: u64, stages: &[Stage]) -> String {
        let place = Place { failure_tolerance, ..Place::default() };
        let unfinished = (0..stages.len()).filter(|index| matches!(stages[*index], Waiting | Applying));
        let sign = |index| match turn(stages, index, &place) {
            Turn::Now => '+',
            Turn::Later => '.',
            Turn::Never(_) => 'x',
        };
        unfinished.map(sign).collect()
    }

    #[test]
    fn turns_go_in_order_and_a_failure_takes_one_away_for_good() {
        assert_eq!(turns(1, &[Waiting, Waiting, Waiting, Waiting]), "+...");
        assert_eq!(turns(1, &[Applying, Waiting, Waiting, Waiting]), "++..");
        assert_eq!(turns(1, &[Applying, Applying, Waiting, Waiting]), "++..");
        assert_eq!(turns(1, &[Failed, Applying, Waiting, Waiting]), "+..");
        assert_eq!(turns(1, &[Failed, Succeeded, Waiting, Waiting]), "+.");
        assert_eq!(turns(1, &[Failed, Succeeded, Failed, Waiting]), "x");
    }

    #[test]
    fn a_cancelled_run_stops_only_those_behind_it() {
        assert_eq!(turns(0, &[Waiting, Cancelled, Waiting]), "+x");
    }
}
