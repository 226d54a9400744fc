//! Finds the input on which `libyaml-safer` 0.3 panics: a tag directly before a comma inside brackets or braces,
//! as in `[!a, b]`.
//!
//! The same text is harmless in a string or a comment, and only the parser can tell which it is. So a copy is parsed
//! with `@` for each suspect `!`. That is an ordinary character in text, and an error where a tag would start.

use std::sync::LazyLock;

use libyaml_safer::{Error, Parser, Scanner};
use regex::{Captures, Regex};
use stackwire_common::strip_bom;

static TAG_AND_COMMA: LazyLock<Regex> = LazyLock::new(|| {
    let uri = r"-0-9A-Za-z_;/?:@&=+$.%!~*'()";
    Regex::new(&format!(r"!(?:<[{uri},\[\]]+>|[{uri}]*),")).expect("the pattern is valid")
});

/// How many events the parser yields before it would panic, or `None` if it would not.
pub(super) fn events_before_panic(text: &str) -> Option<usize> {
    if !text.contains('!') || !TAG_AND_COMMA.is_match(text) {
        return None;
    }
    let copy = TAG_AND_COMMA.replace_all(text, |found: &Captures| found[0].replace('!', "@"));
    let mut parser = Parser::new();
    parser.set_input(copy.as_bytes());
    let (events, error) = parser.enumerate().find_map(|(index, event)| Some((index, event.err()?)))?;
    let offset = invalid_token_offset(&error)?;
    // The parser's offsets do not count a byte order mark.
    let rest = strip_bom(text).get(offset..)?;
    let before = &text[..text.len() - rest.len()];
    let tag = TAG_AND_COMMA.find(rest).filter(|found| found.start() == 0)?.as_str().strip_suffix(',')?;

    // An invalid tag, or one outside brackets and braces, gets an ordinary error. Only inside them is `|` invalid.
    let is_valid_tag = scan_error(&format!("{tag}\n")).is_none();
    let is_in_flow = scan_error(&format!("{before}|\n")).and_then(|error| invalid_token_offset(&error)) == Some(offset);
    if is_valid_tag && is_in_flow { Some(events) } else { None }
}

fn scan_error(text: &str) -> Option<Error> {
    let mut scanner = Scanner::new();
    scanner.set_input(text.as_bytes());
    scanner.find_map(Result::err)
}

fn invalid_token_offset(error: &Error) -> Option<usize> {
    if error.problem() != "found character that cannot start any token" {
        return None;
    }
    usize::try_from(error.problem_mark()?.index).ok()
}
