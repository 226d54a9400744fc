//! Writes a unified diff that `patch -p1` applies.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, Hunk, InternedInput, Token};

const CONTEXT: u32 = 3;
/// How many lines are compared at once.
const PART: usize = 2000;

pub fn unified(name: &str, old: &str, new: &str) -> String {
    let input = InternedInput::new(old, new);
    let hunks = hunks(&input);
    // `patch` reads a name with spaces up to a tab.
    let tab = if name.contains(' ') { "\t" } else { "" };
    let mut text = format!("--- old/{name}{tab}\n+++ new/{name}{tab}\n");
    let push = |text: &mut String, sign: char, side: &[Token], lines: Range<u32>| {
        for line in lines.map(|at| input.interner[side[at as usize]]) {
            text.push(sign);
            text.push_str(line);
            if !line.ends_with('\n') {
                text.push_str("\n\\ No newline at end of file\n");
            }
        }
    };
    for group in hunks.chunk_by(|one, next| next.before.start - one.before.end <= 2 * CONTEXT) {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let above = first.before.start.min(CONTEXT);
        let below = (input.before.len() as u32 - last.before.end).min(CONTEXT);
        let before = first.before.start - above..last.before.end + below;
        let after = first.after.start - above..last.after.end + below;
        text.push_str(&format!("@@ -{} +{} @@\n", place(&before), place(&after)));
        let mut at = before.start;
        for hunk in group {
            push(&mut text, ' ', &input.before, at..hunk.before.start);
            push(&mut text, '-', &input.before, hunk.before.clone());
            push(&mut text, '+', &input.after, hunk.after.clone());
            at = hunk.before.end;
        }
        push(&mut text, ' ', &input.before, at..before.end);
    }
    text
}

/// Comparing whole files takes quadratic time if many lines repeat. Formatting seldom moves a line, so parts line up.
fn hunks(input: &InternedInput<&str>) -> Vec<Hunk> {
    let mut hunks = Vec::new();
    let mut diff = Diff::default();
    for start in (0..input.before.len().max(input.after.len())).step_by(PART) {
        let part = |side: &[Token]| start.min(side.len())..(start + PART).min(side.len());
        let (before, after) = (part(&input.before), part(&input.after));
        let (old, new) = (&input.before[before.clone()], &input.after[after.clone()]);
        diff.compute_with(Algorithm::Myers, old, new, input.interner.num_tokens());
        let shift = |lines: Range<u32>, by: usize| lines.start + by as u32..lines.end + by as u32;
        hunks.extend(
            diff.hunks()
                .map(|hunk| Hunk { before: shift(hunk.before, before.start), after: shift(hunk.after, after.start) }),
        );
    }
    hunks
}

fn place(lines: &Range<u32>) -> String {
    format!("{},{}", lines.start + u32::from(!lines.is_empty()), lines.len())
}
