//! Splits a file into all its tokens, with comments and the parts of templates, for tools that rewrite text.

use std::ops::Range;

use super::lexer::{self, Kind};
use super::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lexeme {
    /// What the parser sees.
    Code(Kind),
    /// `#…` or `//…`, with its line end if it has one.
    LineComment,
    /// `/*…*/`
    BlockComment,
    /// Literal text in a template, as it is written. In a heredoc, at most one line of it.
    Text,
    /// `${` or `${~`
    Interpolation,
    /// `%{` or `%{~`
    Directive,
    /// The `}` or `~}` after which a template goes on.
    SequenceEnd,
    CloseQuote,
    /// The last line of a heredoc, without its line end.
    CloseHeredoc,
}

enum Open<'a> {
    Brace,
    Sequence,
    Quote,
    Heredoc { marker: &'a str },
}

/// The tokens of a text that has no byte order mark. Only spaces and tabs lie between them.
///
/// The tokens of a text with syntax errors mean little, and may stop before it does.
pub fn tokens(source: &str) -> impl Iterator<Item = (Lexeme, Range<usize>)> {
    let mut open = Vec::new();
    let mut at = 0;
    std::iter::from_fn(move || {
        let (lexeme, length) = if matches!(open.last(), Some(Open::Quote | Open::Heredoc { .. })) {
            in_template(source, at, &mut open)?
        } else {
            at = source.len() - source[at..].trim_start_matches([' ', '\t']).len();
            in_code(&source[at..], &mut open)
        };
        at += length;
        (length > 0).then_some((lexeme, at - length..at))
    })
}

fn in_code<'a>(rest: &'a str, open: &mut Vec<Open<'a>>) -> (Lexeme, usize) {
    if rest.starts_with('#') || rest.starts_with("//") {
        return (Lexeme::LineComment, rest.find('\n').map_or(rest.len(), |at| at + 1));
    }
    if let Some(comment) = rest.strip_prefix("/*") {
        return (Lexeme::BlockComment, comment.find("*/").map_or(rest.len(), |at| at + 4));
    }
    let token = lexer::next(rest, 0, true);
    match token.kind {
        Kind::OpenBrace => open.push(Open::Brace),
        Kind::Quote => open.push(Open::Quote),
        Kind::Heredoc => open.push(Open::Heredoc { marker: lexer::heredoc_marker(&rest[..token.end]) }),
        Kind::CloseBrace | Kind::StripCloseBrace => {
            if let Some(Open::Sequence) = open.pop() {
                return (Lexeme::SequenceEnd, token.end);
            }
        }
        _ => {}
    }
    (Lexeme::Code(token.kind), token.end)
}

fn in_template(source: &str, at: usize, open: &mut Vec<Open<'_>>) -> Option<(Lexeme, usize)> {
    let (before, rest) = source.split_at(at);
    let closer = match open.last()? {
        Open::Quote if rest.starts_with('"') => Some((Lexeme::CloseQuote, 1)),
        Open::Heredoc { marker } if before.ends_with('\n') => {
            let line = rest.split_once('\n').map(|(line, _)| line).filter(|line| line.trim() == *marker);
            line.map(|line| (Lexeme::CloseHeredoc, line.strip_suffix('\r').unwrap_or(line).len()))
        }
        _ => None,
    };
    if closer.is_some() {
        open.pop();
        return closer;
    }
    if let [sign @ (b'$' | b'%'), b'{', after @ ..] = rest.as_bytes() {
        open.push(Open::Sequence);
        let lexeme = if *sign == b'$' { Lexeme::Interpolation } else { Lexeme::Directive };
        return Some((lexeme, 2 + usize::from(after.starts_with(b"~"))));
    }
    let (_, length) = text::literal(rest, matches!(open.last(), Some(Open::Quote))).ok()?;
    Some((Lexeme::Text, length))
}
