//! Finds the next token outside templates, whose text the parser reads itself.
//!
//! Invariant: there is no state, so the parser can resume at any offset.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Name,
    Number,
    /// The `"` that opens a string.
    Quote,
    /// `<<MARKER` or `<<-MARKER`, with its line end.
    Heredoc,
    OpenBrace,
    CloseBrace,
    /// `~}`
    StripCloseBrace,
    OpenBracket,
    CloseBracket,
    OpenParenthesis,
    CloseParenthesis,
    Comma,
    Dot,
    Ellipsis,
    Colon,
    DoubleColon,
    Question,
    Assign,
    Arrow,
    Bang,
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Plus,
    Minus,
    Star,
    Slash,
    Percent,
    Newline,
    Invalid,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token {
    pub kind: Kind,
    pub start: usize,
    pub end: usize,
}

/// The first token at or after `start`, past spaces and comments.
pub(super) fn next(text: &str, mut start: usize, sees_newlines: bool) -> Token {
    let bytes = text.as_bytes();
    loop {
        while let Some(b' ' | b'\t') = bytes.get(start) {
            start += 1;
        }
        let token = |kind, length| Token { kind, start, end: start + length };
        match bytes[start..] {
            [b'\n', ..] if sees_newlines => return token(Kind::Newline, 1),
            [b'\r', b'\n', ..] if sees_newlines => return token(Kind::Newline, 2),
            [b'\n', ..] | [b'\r', b'\n', ..] => start += 1,
            [b'#', ..] | [b'/', b'/', ..] => start = text[start..].find('\n').map_or(text.len(), |at| start + at),
            [b'/', b'*', ..] => match text[start + 2..].find("*/") {
                Some(length) => start += length + 4,
                None => return token(Kind::Invalid, text.len() - start),
            },
            _ => {
                let (kind, length) = classify(&text[start..]);
                return token(kind, length);
            }
        }
    }
}

fn classify(rest: &str) -> (Kind, usize) {
    match rest.as_bytes() {
        [] => (Kind::End, 0),
        [b'0'..=b'9', ..] => (Kind::Number, number_length(rest.as_bytes())),
        [b'"', ..] => (Kind::Quote, 1),
        [b'{', ..] => (Kind::OpenBrace, 1),
        [b'}', ..] => (Kind::CloseBrace, 1),
        [b'~', b'}', ..] => (Kind::StripCloseBrace, 2),
        [b'[', ..] => (Kind::OpenBracket, 1),
        [b']', ..] => (Kind::CloseBracket, 1),
        [b'(', ..] => (Kind::OpenParenthesis, 1),
        [b')', ..] => (Kind::CloseParenthesis, 1),
        [b',', ..] => (Kind::Comma, 1),
        [b'.', b'.', b'.', ..] => (Kind::Ellipsis, 3),
        [b'.', ..] => (Kind::Dot, 1),
        [b':', b':', ..] => (Kind::DoubleColon, 2),
        [b':', ..] => (Kind::Colon, 1),
        [b'?', ..] => (Kind::Question, 1),
        [b'=', b'=', ..] => (Kind::Equal, 2),
        [b'=', b'>', ..] => (Kind::Arrow, 2),
        [b'=', ..] => (Kind::Assign, 1),
        [b'!', b'=', ..] => (Kind::NotEqual, 2),
        [b'!', ..] => (Kind::Bang, 1),
        [b'|', b'|', ..] => (Kind::Or, 2),
        [b'&', b'&', ..] => (Kind::And, 2),
        [b'<', b'<', ..] => heredoc_length(rest).map_or((Kind::Invalid, 2), |length| (Kind::Heredoc, length)),
        [b'<', b'=', ..] => (Kind::LessOrEqual, 2),
        [b'<', ..] => (Kind::Less, 1),
        [b'>', b'=', ..] => (Kind::GreaterOrEqual, 2),
        [b'>', ..] => (Kind::Greater, 1),
        [b'+', ..] => (Kind::Plus, 1),
        [b'-', ..] => (Kind::Minus, 1),
        [b'*', ..] => (Kind::Star, 1),
        [b'/', ..] => (Kind::Slash, 1),
        [b'%', ..] => (Kind::Percent, 1),
        _ => match name_length(rest) {
            0 => (Kind::Invalid, rest.ceil_char_boundary(1)),
            length => (Kind::Name, length),
        },
    }
}

fn name_length(text: &str) -> usize {
    if !text.starts_with(|first| first == '_' || unicode_ident::is_xid_start(first)) {
        return 0;
    }
    let ascii = text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')).count();
    text[ascii..].find(|next| next != '-' && !unicode_ident::is_xid_continue(next)).map_or(text.len(), |at| ascii + at)
}

/// A number takes in any dots and exponents but a final dot, so `1.2.3` is one token, and a mistake.
fn number_length(bytes: &[u8]) -> usize {
    let mut at = 0;
    let mut length = 0;
    loop {
        at += match bytes[at..] {
            [b'.', ..] => {
                at += 1;
                continue;
            }
            [b'0'..=b'9', ..] => 1,
            [b'e' | b'E', b'0'..=b'9', ..] => 2,
            [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => 3,
            _ => return length,
        };
        length = at;
    }
}

fn heredoc_length(text: &str) -> Option<usize> {
    let marker = text.strip_prefix("<<-").unwrap_or(&text[2..]);
    let after = &marker[name_length(marker)..];
    let content = after.strip_prefix('\n').or_else(|| after.strip_prefix("\r\n"))?;
    if after.len() < marker.len() { Some(text.len() - content.len()) } else { None }
}

/// The marker in the text of a [`Kind::Heredoc`] token.
pub(super) fn heredoc_marker(opener: &str) -> &str {
    opener.trim_start_matches(['<', '-']).trim_end()
}

/// What is wrong with the text of a [`Kind::Invalid`] token.
pub(super) fn explain_invalid(text: &str) -> String {
    let first = text.chars().next().unwrap_or_default();
    let advice = match first {
        '/' => return "This comment is never closed with `*/`.".to_owned(),
        '<' => return "A heredoc starts with `<<MARKER` or `<<-MARKER`, and nothing after it on the line.".to_owned(),
        '\r' => return "A carriage return stands alone here. Save the file with LF or CRLF line ends.".to_owned(),
        '\'' | '`' | '‘' | '’' | '“' | '”' | '„' => " Write strings between straight double quotes.",
        ';' => " Put each argument on a line of its own, and separate elements with commas.",
        '&' | '|' | '^' | '~' => " There are no bitwise operators; the logical ones are `&&`, `||` and `!`.",
        '$' => " Outside a string, write the expression without `${…}` around it.",
        '\u{feff}' => " It is a byte order mark, which can only start a file.",
        '\u{200b}'..='\u{200f}' | '\u{2060}' => " It is invisible. Delete it.",
        _ if first.is_whitespace() => " It is a special space. Replace it with an ordinary one.",
        _ => "",
    };
    let code = u32::from(first);
    format!("The character {first:?} (U+{code:04X}) can only be used in a string or a comment.{advice}")
}
