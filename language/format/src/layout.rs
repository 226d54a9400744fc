//! Indents lines, and aligns the `=` and the comments of neighbouring lines.

use std::ops::Range;

use stackwire_hcl::syntax::Lexeme::Code;
use stackwire_hcl::syntax::TokenKind::{Assign, Heredoc, Newline};

use crate::spacing::has_space_before;
use crate::token::Token;

const INDENT: usize = 2;

/// Each number is an index among the file's tokens.
struct Line {
    tokens: Range<usize>,
    /// Its first `=`, if the brackets after that are balanced.
    assign: Option<usize>,
    /// The comment that ends it, unless that is all it holds.
    comment: Option<usize>,
}

/// How many spaces go before each token.
pub fn spaces_before(tokens: &[Token]) -> Vec<usize> {
    let mut spaces = Vec::with_capacity(tokens.len());
    let mut lines = Vec::new();
    let mut levels = Levels::default();
    for line in tokens.split_inclusive(Token::ends_line) {
        let start = spaces.len();
        let assign =
            (1..line.len()).find(|&at| line[at].lexeme == Code(Assign)).filter(|&at| nesting(&line[at..]) == 0);
        let comment = Some(line.len() - 1).filter(|&last| last > 0 && line[last].is_comment());
        // Brackets after the start of a heredoc do not count.
        let key = &line[..assign.unwrap_or(line.len())];
        let counted = key.split(|token| token.lexeme == Code(Heredoc)).next().unwrap_or_default();
        let level = levels.of_line(nesting(counted));
        spaces.push(if line[0].lexeme == Code(Newline) { 0 } else { level * INDENT });
        spaces.extend((1..line.len()).map(|at| usize::from(has_space_before(line, at))));
        let in_file = |at| start + at;
        lines.push(Line { tokens: start..spaces.len(), assign: assign.map(in_file), comment: comment.map(in_file) });
    }
    align(tokens, &lines, &mut spaces, |line| line.assign);
    align(tokens, &lines, &mut spaces, |line| line.comment);
    spaces
}

fn nesting(tokens: &[Token]) -> isize {
    tokens.iter().map(Token::nesting).sum()
}

/// For each level of indentation, how many of the brackets that began it are still open.
#[derive(Default)]
struct Levels(Vec<usize>);

impl Levels {
    /// The level of the next line, which opens `nesting` more brackets than it closes.
    fn of_line(&mut self, nesting: isize) -> usize {
        let mut count = nesting.unsigned_abs();
        if nesting > 0 {
            self.0.push(count);
            return self.0.len() - 1;
        }
        while count > 0
            && let Some(open) = self.0.pop()
        {
            if open > count {
                self.0.push(open - count);
            }
            count = count.saturating_sub(open);
        }
        self.0.len()
    }
}

/// Puts the chosen tokens in one column, in each run of lines that all have one.
fn align(tokens: &[Token], lines: &[Line], spaces: &mut [usize], chosen: fn(&Line) -> Option<usize>) {
    for run in lines.split(|line| chosen(line).is_none()) {
        let width_before = |line: &Line| {
            let at = chosen(line)?;
            Some((at, (line.tokens.start..at).map(|at| spaces[at] + tokens[at].width()).sum()))
        };
        let widths: Vec<(usize, usize)> = run.iter().filter_map(width_before).collect();
        let widest = widths.iter().map(|&(_, width)| width).max().unwrap_or(0);
        for (at, width) in widths {
            spaces[at] = widest - width + 1;
        }
    }
}
