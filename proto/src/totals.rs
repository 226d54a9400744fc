//! Sums counts of changes. A sum stops at the largest count, since a recording can hold any number.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

use crate::terraform1::stacks::stack_change_progress::{ComponentInstanceChanges, Event, outcome};
use crate::terraform1::stacks::step;
use crate::v1::Totals;

impl Totals {
    /// What one event of an apply adds to the totals of what has been done.
    pub fn done_by(event: &Event) -> Self {
        let mut totals = Self::default();
        match event {
            Event::StepDone(done) => match done.step() {
                step::Kind::Create => totals.add = 1,
                step::Kind::Update => totals.change = 1,
                step::Kind::Delete => totals.remove = 1,
                step::Kind::Forget => totals.forget = 1,
                step::Kind::Move => totals.r#move = 1,
                step::Kind::Import => totals.import = 1,
                step::Kind::Refresh => totals.drift = 1,
                _ => {}
            },
            Event::ActionOutcome(action) => {
                totals.action_invocation = action.outcome.iter().any(|it| it.kind() == outcome::Kind::Applied).into();
            }
            _ => {}
        }
        totals
    }
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            add: self.add.saturating_add(other.add),
            change: self.change.saturating_add(other.change),
            remove: self.remove.saturating_add(other.remove),
            import: self.import.saturating_add(other.import),
            r#move: self.r#move.saturating_add(other.r#move),
            forget: self.forget.saturating_add(other.forget),
            defer: self.defer.saturating_add(other.defer),
            action_invocation: self.action_invocation.saturating_add(other.action_invocation),
            drift: self.drift.saturating_add(other.drift),
        }
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Self::add)
    }
}

/// A negative count reads as zero.
impl From<&ComponentInstanceChanges> for Totals {
    fn from(changes: &ComponentInstanceChanges) -> Self {
        let count = |count: i32| count.try_into().unwrap_or_default();
        Self {
            add: count(changes.add),
            change: count(changes.change),
            remove: count(changes.remove),
            import: count(changes.import),
            r#move: count(changes.r#move),
            forget: count(changes.forget),
            defer: count(changes.defer),
            action_invocation: count(changes.action_invocation),
            drift: count(changes.drift),
        }
    }
}
