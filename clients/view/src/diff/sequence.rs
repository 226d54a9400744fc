//! Lines up two sequences, and folds the stretches in which nothing changes.

use std::hash::Hash;

use similar::{Algorithm, DiffTag};

use super::Row;

/// Finding the shortest edit is quadratic at worst. Past this many pairs of rows, all of them count as changed.
const MAX_PAIRS: usize = 25_000_000;

/// One row of a comparison, by its index in the old sequence (`Remove`), the new one, or both (`Update`).
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Keep(usize),
    Remove(usize),
    Add(usize),
    Update(usize, usize),
}

pub(super) fn align<T: Hash + Ord>(old: &[T], new: &[T]) -> Vec<Step> {
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let old_middle = start..old.len() - end;
    let new_middle = start..new.len() - end;

    let mut steps: Vec<Step> = (0..start).map(Step::Keep).collect();
    if old_middle.len().saturating_mul(new_middle.len()) > MAX_PAIRS {
        steps.extend(old_middle.map(Step::Remove).chain(new_middle.map(Step::Add)));
    } else {
        for op in similar::capture_diff(Algorithm::Myers, old, old_middle, new, new_middle) {
            match op.as_tag_tuple() {
                (DiffTag::Equal, _, kept) => steps.extend(kept.map(Step::Keep)),
                (_, removed, added) => steps.extend(removed.map(Step::Remove).chain(added.map(Step::Add))),
            }
        }
    }
    steps.extend((new.len() - end..new.len()).map(Step::Keep));
    steps
}

/// Shows each change with `context` unchanged rows on both sides. A single row is not worth folding.
pub(super) fn fold<T>(steps: Vec<Step>, context: usize, mut show: impl FnMut(Step) -> T) -> Vec<Row<T>> {
    let is_kept = |step: &Step| matches!(step, Step::Keep(_));
    let mut rows = Vec::new();
    let mut seen = 0;
    for run in steps.chunk_by(|a, b| is_kept(a) == is_kept(b)) {
        let head = if seen == 0 { 0 } else { context };
        seen += run.len();
        let tail = if seen == steps.len() { 0 } else { context };
        let mut shown = |step: &Step| Row::Shown(show(*step));
        if is_kept(&run[0]) && run.len() > head + tail + 1 {
            rows.extend(run[..head].iter().map(&mut shown));
            rows.push(Row::Folded(run.len() - head - tail));
            rows.extend(run[run.len() - tail..].iter().map(shown));
        } else {
            rows.extend(run.iter().map(shown));
        }
    }
    rows
}
