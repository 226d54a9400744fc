//! Unicode normalisation and quoting of strings.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::sync::Arc;

use unicode_normalization::{UnicodeNormalization, is_nfc};
use unicode_segmentation::UnicodeSegmentation;

/// The text in normal form C, as every string value and key is.
pub fn normalize(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) { Cow::Borrowed(text) } else { Cow::Owned(text.nfc().collect()) }
}

pub(crate) fn normalize_shared(text: Arc<str>) -> Arc<str> {
    match normalize(&text) {
        Cow::Borrowed(_) => text,
        Cow::Owned(normal) => normal.into(),
    }
}

/// The characters of the text as a reader sees them: its grapheme clusters, by the rules of Unicode 15.0.
pub fn graphemes(text: &str) -> impl Iterator<Item = &str> {
    text.graphemes(true).flat_map(|mut cluster| {
        std::iter::from_fn(move || {
            let (first, rest) = cluster.split_at(conjunct_boundary(cluster).unwrap_or(cluster.len()));
            cluster = rest;
            if first.is_empty() { None } else { Some(first) }
        })
    })
}

/// Later versions of Unicode join Indic consonants across a virama, and Terraform does not.
fn conjunct_boundary(cluster: &str) -> Option<usize> {
    let is_indic = |c: char| matches!(c, '\u{900}'..'\u{1100}' | '\u{1700}'..'\u{1d00}' | '\u{a800}'..'\u{ac00}');
    let splits = |pair: [char; 2]| String::from_iter(pair).graphemes(true).count() == 2;
    let mut pairs = cluster.chars().zip(cluster.char_indices().skip(1));
    pairs
        .find(|(before, (_, after))| is_indic(*after) && splits([*before, 'a']) && splits(['a', *after]))
        .map(|(_, (offset, _))| offset)
}

/// Whether a character is a letter, mark, number, punctuation, symbol or the ASCII space.
pub fn is_printable(character: char) -> bool {
    if character.is_ascii() {
        return !character.is_ascii_control();
    }
    // The standard library has this table, and applies only it to characters after the first.
    String::from_iter([' ', character]).escape_debug().count() == 2
}

/// Whether the text can be written as a name, without quotes.
pub fn is_identifier(text: &str) -> bool {
    let mut characters = text.chars();
    characters.next().is_some_and(|first| first == '_' || unicode_ident::is_xid_start(first))
        && characters.all(|character| character == '-' || unicode_ident::is_xid_continue(character))
}

/// Displays text as a quoted string of the language, which reads back as the same text.
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for (offset, character) in self.0.char_indices() {
            match character {
                '\n' | '\r' | '\t' | '"' | '\\' => write!(f, "{}", character.escape_default()),
                '$' | '%' if self.0[offset + 1..].starts_with('{') => write!(f, "{character}{character}"),
                _ if is_printable(character) => f.write_char(character),
                _ => write_unicode_escape(character, f),
            }?;
        }
        f.write_char('"')
    }
}

/// Displays the name of an attribute, quoted only if it has to be.
pub struct AttributeName<'a>(pub &'a str);

impl fmt::Display for AttributeName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if is_identifier(self.0) { f.write_str(self.0) } else { Quoted(self.0).fmt(f) }
    }
}

fn write_unicode_escape(character: char, out: &mut impl Write) -> fmt::Result {
    match u32::from(character) {
        code @ ..0x1_0000 => write!(out, "\\u{code:04x}"),
        code => write!(out, "\\U{code:08x}"),
    }
}

/// Appends text quoted as Go's `%q` does, on which the order of sets depends.
pub(super) fn push_go_quoted(text: &str, out: &mut String) {
    out.push('"');
    for character in text.chars() {
        // Writing to a string cannot fail.
        let _ = match character {
            '\n' | '\r' | '\t' | '"' | '\\' => write!(out, "{}", character.escape_default()),
            '\x07' => out.write_str("\\a"),
            '\x08' => out.write_str("\\b"),
            '\x0b' => out.write_str("\\v"),
            '\x0c' => out.write_str("\\f"),
            _ if is_printable(character) => out.write_char(character),
            _ if character.is_ascii() => write!(out, "\\x{:02x}", u32::from(character)),
            _ => write_unicode_escape(character, out),
        };
    }
    out.push('"');
}
