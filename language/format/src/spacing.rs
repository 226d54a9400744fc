//! Decides whether a space stands between two tokens of a line.

use stackwire_hcl::syntax::Lexeme::{self, *};
use stackwire_hcl::syntax::TokenKind::*;

use crate::token::Token;

/// Whether a space goes before `line[at]`, which is not the first token.
pub fn has_space_before(line: &[Token], at: usize) -> bool {
    let (left, right) = (&line[at - 1], &line[at]);
    let earlier = at.checked_sub(2).map(|at| line[at].lexeme);
    match (left.lexeme, right.lexeme) {
        (Code(Number), Code(Dot)) => line.get(at + 1).is_some_and(would_continue_number),
        (_, Code(Newline | Dot | Comma | Ellipsis)) | (Code(Dot), _) => false,
        (Code(Name), Code(OpenParenthesis | DoubleColon)) | (Code(DoubleColon), Code(Name)) => false,
        (Code(Comma), _) => true,
        (Text | Code(Quote | Heredoc), _) | (_, Text | CloseQuote | CloseHeredoc) => false,
        // In `for x in [1]`, the bracket is not an index.
        (Code(Name), _) if left.text == "in" && earlier == Some(Code(Name)) => true,
        (Code(Name | Number), Code(OpenBracket)) => false,
        (_, Code(OpenBracket)) if left.nesting() < 0 => false,
        (Code(Bang), _) => false,
        (Code(Minus), _) => !earlier.is_none_or(comes_before_negation),
        (Code(OpenBrace), Code(CloseBrace)) => false,
        (Code(OpenBrace), _) | (_, Code(CloseBrace)) => true,
        (Interpolation | Directive, Code(OpenBrace)) | (Code(CloseBrace), SequenceEnd) => true,
        (SequenceEnd, Interpolation | Directive) => false,
        _ => left.nesting() <= 0 && right.nesting() >= 0,
    }
}

/// Without their spaces, `x.0 .1` and `x.0 .e1` would each end in one number.
fn would_continue_number(after_dot: &Token) -> bool {
    matches!(
        after_dot.text.as_bytes(),
        [b'0'..=b'9', ..] | [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'-', b'0'..=b'9', ..]
    )
}

/// Terraform takes a minus after anything else for a subtraction, even after `=>`, `${` or a keyword.
fn comes_before_negation(lexeme: Lexeme) -> bool {
    let Code(kind) = lexeme else { return false };
    matches!(kind, OpenParenthesis | OpenBrace | OpenBracket | Assign | Colon | Comma | Question)
        || matches!(kind, Plus | Minus | Star | Slash | Percent | And | Or | Bang)
        || matches!(kind, Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual)
}
