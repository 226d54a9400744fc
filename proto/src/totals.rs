//! Sums counts of changes. A sum stops at the largest count, since a recording can hold any number.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

use crate::terraform1::stacks::stack_change_progress::ComponentInstanceChanges;
use crate::v1::Totals;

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
        }
    }
}
