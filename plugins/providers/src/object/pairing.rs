//! Narrows the search for the matching member of another set, since set members have no keys.

use std::collections::{HashMap, VecDeque};

use stackwire_hcl::value::Value;

use super::element;

/// Members, grouped by the attributes in which matching members must be equal.
pub(super) struct Candidates<'a> {
    positions: &'a [usize],
    groups: HashMap<Vec<&'a Value>, VecDeque<&'a Value>>,
}

impl<'a> Candidates<'a> {
    pub fn new(members: &'a [Value], positions: &'a [usize]) -> Self {
        let mut candidates = Self { positions, groups: HashMap::new() };
        for member in members {
            candidates.groups.entry(candidates.key(member)).or_default().push_back(member);
        }
        candidates
    }

    /// Whether `fits` holds for a candidate match of `member`.
    pub fn any(&self, member: &'a Value, fits: impl Fn(&Value) -> bool) -> bool {
        self.groups.get(&self.key(member)).is_some_and(|group| group.iter().any(|candidate| fits(candidate)))
    }

    /// Removes and returns the first candidate match of `member` for which `fits` holds.
    pub fn take(&mut self, member: &'a Value, fits: impl Fn(&Value) -> bool) -> Option<&'a Value> {
        let key = self.key(member);
        let group = self.groups.get_mut(&key)?;
        group.remove(group.iter().position(|candidate| fits(candidate))?)
    }

    fn key(&self, member: &'a Value) -> Vec<&'a Value> {
        self.positions.iter().map(|position| element(member, *position)).collect()
    }
}
