//! Finds where to carry on after a mistake, by following brackets and strings without parsing them.

use super::lexer::{self, Kind};

/// The end of the argument or block that starts at `start` and has a mistake at `mistake`: the first line end from
/// there on that is outside its brackets, or the brace that closes the block around it.
pub(super) fn end_of_item(text: &str, start: usize, mistake: usize) -> usize {
    let mut closers = Vec::new();
    let mut at = start;
    loop {
        let token = lexer::next(text, at, true);
        at = token.end;
        match token.kind {
            Kind::End => return token.start,
            Kind::Newline if closers.is_empty() && token.start >= mistake => return token.start,
            Kind::Quote => at += string_length(&text[at..]),
            Kind::Heredoc => at += heredoc_length(&text[at..], lexer::heredoc_marker(&text[token.start..at])),
            Kind::OpenBrace => closers.push(Kind::CloseBrace),
            Kind::OpenBracket => closers.push(Kind::CloseBracket),
            Kind::OpenParenthesis => closers.push(Kind::CloseParenthesis),
            Kind::CloseBracket | Kind::CloseParenthesis => {
                closers.pop_if(|closer| *closer != Kind::CloseBrace);
            }
            Kind::CloseBrace => {
                // A brace also ends any brackets that were left open inside it.
                let was_open = std::iter::from_fn(|| closers.pop()).any(|closer| closer == Kind::CloseBrace);
                if !was_open && token.start >= mistake && token.start > start {
                    return token.start;
                }
            }
            _ => {}
        }
    }
}

/// Up to and including the closing quote, or up to the end of the line.
fn string_length(text: &str) -> usize {
    let mut escaped = false;
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'\n' => return at,
            b'"' if !escaped => return at + 1,
            _ => escaped = byte == b'\\' && !escaped,
        }
    }
    text.len()
}

/// Up to the end of the line with the closing marker.
fn heredoc_length(text: &str, marker: &str) -> usize {
    let mut length = 0;
    for line in text.split('\n') {
        if line.trim() == marker {
            return length + line.len();
        }
        length += line.len() + 1;
    }
    text.len()
}
