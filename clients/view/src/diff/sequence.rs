//! Lines up two sequences, and folds the stretches in which nothing changes.

use std::hash::Hash;

use imara_diff::{Algorithm, InternedInput, Interner};

use super::Row;

/// One row of a comparison, by its index in the old sequence, in the new one, or in both.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Keep(usize, usize),
    Remove(usize),
    Add(usize),
    Update(usize, usize),
}

/// For sequences of any length: where the shortest edit would take long to find, this gives a short one.
pub(super) fn align<T: Hash + Eq>(old: &[T], new: &[T]) -> Vec<Step> {
    let mut input = InternedInput { before: Vec::new(), after: Vec::new(), interner: Interner::new(old.len()) };
    input.update_before(old.iter());
    input.update_after(new.iter());
    let diff = imara_diff::Diff::compute(Algorithm::Myers, &input);
    let mut steps = Vec::with_capacity(new.len());
    let mut from = 0;
    let mut to = 0;
    while from < old.len() || to < new.len() {
        let step = if from < old.len() && diff.is_removed(from as u32) {
            Step::Remove(from)
        } else if to < new.len() && diff.is_added(to as u32) {
            Step::Add(to)
        } else {
            Step::Keep(from, to)
        };
        from += usize::from(!matches!(step, Step::Add(_)));
        to += usize::from(!matches!(step, Step::Remove(_)));
        steps.push(step);
    }
    steps
}

/// Shows each change with `context` unchanged rows on both sides. Beside those, a single row is not worth folding.
pub(super) fn fold<T>(steps: Vec<Step>, context: usize, mut show: impl FnMut(Step) -> T) -> Vec<Row<T>> {
    let is_kept = |step: &Step| matches!(step, Step::Keep(..));
    let mut rows = Vec::new();
    let mut seen = 0;
    for run in steps.chunk_by(|a, b| is_kept(a) == is_kept(b)) {
        let head = if seen == 0 { 0 } else { context };
        seen += run.len();
        let tail = if seen == steps.len() { 0 } else { context };
        let mut shown = |step: &Step| Row::Shown(show(*step));
        if is_kept(&run[0]) && run.len() > head + tail + context.min(1) {
            rows.extend(run[..head].iter().map(&mut shown));
            rows.push(Row::Folded(run.len() - head - tail));
            rows.extend(run[run.len() - tail..].iter().map(shown));
        } else {
            rows.extend(run.iter().map(shown));
        }
    }
    rows
}
