//! Decides which members of two lists or sets are the same member, changed or not.
//!
//! Equal members match. Two objects that differ match if they agree in an attribute whose value no other member has,
//! as a rule does in its port. Position counts only where the content says nothing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use stackwire_proto::data::{Data, MOVED, is_placeholder};

use super::sequence::{Step, align};

/// Attributes that name a member. Agreeing in one outweighs all others, and differing in one rules a match out.
const NAMING: [&str; 4] = ["id", "key", "name", "Sid"];

/// A match is `Keep`, whether or not the two are equal. The steps of a set follow its old order.
pub(super) fn match_members(old: &[Data], new: &[Data], is_set: bool) -> Vec<Step> {
    let mut classes = Classes::by_content(old, new);
    let (removed, added) = classes.unmatched(is_set);
    let mut is_free = [vec![false; old.len()], vec![false; new.len()]];
    removed.iter().for_each(|&index| is_free[0][index] = true);
    added.iter().for_each(|&index| is_free[1][index] = true);
    let by_position = removed.iter().filter(|&&index| match new.get(index) {
        // A secret on one side is hidden on the other too, which takes comparing the two.
        Some(other) if has_secret(&old[index]) || has_secret(other) => true,
        Some(other) if old.len() == 1 && new.len() == 1 => entries(&old[index]).and(entries(other)).is_some(),
        Some(other) => {
            !is_set && old.len() == new.len() && agreement(&old[index], other).is_some_and(|(same, all)| 2 * same > all)
        }
        None => false,
    });
    let candidates = by_attributes(old, new, &is_free).into_iter().chain(by_position.map(|&index| (index, index)));
    for (from, to) in candidates {
        if is_free[0][from] && is_free[1][to] {
            (is_free[0][from], is_free[1][to]) = (false, false);
            classes.join(from, to);
        }
    }
    classes.steps(is_set)
}

/// A number for each member. Two members can match if their numbers are equal.
struct Classes {
    old: Vec<usize>,
    new: Vec<usize>,
    count: usize,
}

impl Classes {
    /// A placeholder says only whether a secret equals the one at its own position on the other side.
    fn by_content(old: &[Data], new: &[Data]) -> Self {
        let mut numbers = HashMap::new();
        let [old, new] = [old, new].map(|side| {
            let number = |(index, member)| {
                let next = numbers.len();
                *numbers.entry((member, if has_secret(member) { Some(index) } else { None })).or_insert(next)
            };
            side.iter().enumerate().map(number).collect()
        });
        Self { old, new, count: numbers.len() }
    }

    fn join(&mut self, from: usize, to: usize) {
        (self.old[from], self.new[to]) = (self.count, self.count);
        self.count += 1;
    }

    fn steps(&self, is_set: bool) -> Vec<Step> {
        if !is_set {
            return align(&self.old, &self.new);
        }
        let mut places: HashMap<usize, Vec<usize>> = HashMap::new();
        self.new.iter().enumerate().rev().for_each(|(index, class)| places.entry(*class).or_default().push(index));
        let step = |(from, class)| {
            places.get_mut(class).and_then(Vec::pop).map_or(Step::Remove(from), |to| Step::Keep(from, to))
        };
        let mut steps: Vec<_> = self.old.iter().enumerate().map(step).collect();
        let added: BTreeSet<_> = places.into_values().flatten().collect();
        steps.extend(added.into_iter().map(Step::Add));
        steps
    }

    fn unmatched(&self, is_set: bool) -> (Vec<usize>, Vec<usize>) {
        let mut removed = Vec::new();
        let mut added = Vec::new();
        for step in self.steps(is_set) {
            match step {
                Step::Remove(index) => removed.push(index),
                Step::Add(index) => added.push(index),
                Step::Keep(..) | Step::Update(..) => {}
            }
        }
        (removed, added)
    }
}

/// The pairs of free objects that agree in some attribute which is unique to them, the best first.
fn by_attributes(old: &[Data], new: &[Data], is_free: &[Vec<bool>; 2]) -> Vec<(usize, usize)> {
    if is_free.iter().any(|side| !side.contains(&true)) {
        return Vec::new();
    }
    let in_new = unique_attributes(new);
    let mut scores: BTreeMap<(usize, usize), (bool, usize)> = BTreeMap::new();
    for (attribute, from) in unique_attributes(old) {
        if let Some(&to) = in_new.get(&attribute).filter(|&&to| is_free[0][from] && is_free[1][to]) {
            let (is_named, count) = scores.entry((from, to)).or_default();
            *is_named |= NAMING.contains(&attribute.0);
            *count += 1;
        }
    }
    let is_alike =
        |(from, to): (usize, usize)| agreement(&old[from], &new[to]).is_some_and(|(same, all)| 2 * same >= all);
    let mut pairs: Vec<_> = scores.into_iter().filter(|&(pair, (is_named, _))| is_named || is_alike(pair)).collect();
    pairs.sort_by_key(|&(_, score)| Reverse(score));
    pairs.into_iter().map(|(pair, _)| pair).collect()
}

/// The attributes, each with its value, that only one member has, with that member's index.
fn unique_attributes(members: &[Data]) -> HashMap<(&str, &Data), usize> {
    let mut owners: HashMap<_, Option<usize>> = HashMap::new();
    for (index, member) in members.iter().enumerate() {
        for (key, value) in entries(member).into_iter().flatten().filter(|(_, value)| is_telling(value)) {
            owners.entry((key.as_str(), value)).and_modify(|owner| *owner = None).or_insert(Some(index));
        }
    }
    owners.into_iter().filter_map(|(attribute, owner)| Some((attribute, owner?))).collect()
}

/// In how many attributes two objects agree, of those that say something on both sides. Nothing if their names differ.
fn agreement(old: &Data, new: &Data) -> Option<(usize, usize)> {
    let new = entries(new)?;
    let mut same = 0;
    let mut all = 0;
    for (key, value) in entries(old)?.iter().filter(|(_, value)| is_telling(value)) {
        let Some(other) = new.get(key).filter(|other| is_telling(other)) else { continue };
        if value != other && NAMING.contains(&key.as_str()) {
            return None;
        }
        same += usize::from(value == other);
        all += 1;
    }
    Some((same, all))
}

fn entries(data: &Data) -> Option<&BTreeMap<String, Data>> {
    if let Data::Map(entries) = data.untyped() { Some(entries) } else { None }
}

/// Whether a value can say which member it belongs to.
fn is_telling(data: &Data) -> bool {
    match data.untyped() {
        Data::Null | Data::Unknown => false,
        Data::List(items) if items.is_empty() => false,
        Data::Map(entries) if entries.is_empty() => false,
        Data::String(text) if text.is_empty() => false,
        other => !has_secret(other),
    }
}

/// Whether it has a secret that is known only by its position.
pub(super) fn has_secret(data: &Data) -> bool {
    match data.untyped() {
        data if matches!(data.unmarked(), Data::String(text) if text.starts_with(MOVED) && is_placeholder(text)) => {
            false
        }
        Data::Sensitive(inner) => !inner.is_null(),
        Data::String(text) => is_placeholder(text),
        Data::List(items) => items.iter().any(has_secret),
        Data::Map(entries) => entries.values().any(has_secret),
        _ => false,
    }
}

/// The attributes with simple values that name members, or in which the members of one side differ.
pub(super) fn distinguishing_keys<'a>(old: &'a [Data], new: &'a [Data]) -> BTreeSet<&'a str> {
    let mut keys = BTreeSet::from(NAMING);
    for side in [old, new] {
        let mut objects = side.iter().filter_map(entries);
        let Some(first) = objects.next() else { continue };
        for (key, value) in objects.flatten() {
            let is_simple = matches!(value.untyped(), Data::Bool(_) | Data::Number(_) | Data::String(_));
            if is_simple && first.get(key) != Some(value) {
                keys.insert(key);
            }
        }
    }
    keys
}
