//! Writes YAML in block style, laid out to the byte as Terraform lays it out.
//!
//! Strings are double-quoted and folded after column 80, or literal blocks if they have several lines.

use super::is_break;
use crate::functions::Outcome;
use crate::limits;
use crate::value::{Kind, Value};

const INDENT: usize = 2;
const WIDTH: usize = 80;
const LONGEST_SIMPLE_KEY: usize = 128;

pub(super) fn encode(value: &Value) -> Outcome<String> {
    let mut writer = Writer { out: String::new(), column: 0, only_indicators: true };
    writer.node(value, 0, false)?;
    writer.start_line(0);
    if !value.is_container() && value.as_str().is_none() {
        writer.out.push_str("...\n");
    }
    Ok(writer.out)
}

fn needs_escape(character: char) -> bool {
    !matches!(character, '\n' | ' '..='~' | '\u{a0}'..='\u{fefe}' | '\u{ff00}'..='\u{fffd}')
}

fn suits_literal_block(text: &str) -> bool {
    let has_trailing_space = text.split(is_break).any(|line| line.ends_with(' '));
    text.contains('\n') && !has_trailing_space && !text.contains(needs_escape)
}

struct Writer {
    out: String,
    column: usize,
    /// Whether the line so far has nothing but indentation, `-`, `?` and `:`, so that a block can start on it.
    only_indicators: bool,
}

impl Writer {
    /// `indent` is the column for the node's own lines.
    fn node(&mut self, value: &Value, indent: usize, follows_simple_key: bool) -> Outcome<()> {
        limits::check_bytes(self.out.len())?;
        match value.kind() {
            Kind::String(text) if suits_literal_block(text) => self.literal_block(text, indent.max(INDENT))?,
            Kind::String(text) => self.quoted(text, Some(indent.max(INDENT)))?,
            Kind::Map(entries) | Kind::Object(entries) if !value.is_empty() => {
                for (key, item) in entries {
                    self.entry(key, item, indent)?;
                }
            }
            Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) if !items.is_empty() => {
                // The dashes line up with the key that they belong to.
                let indent = if follows_simple_key { indent - INDENT } else { indent };
                for item in items {
                    self.indicated('-', item, indent)?;
                }
            }
            // Empty containers and the other scalars are written as in the language.
            _ => self.word(&value.to_string()),
        }
        Ok(())
    }

    fn entry(&mut self, key: &str, item: &Value, indent: usize) -> Outcome<()> {
        if key.len() > LONGEST_SIMPLE_KEY || key.contains(is_break) {
            self.indicated('?', &key.into(), indent)?;
            return self.indicated(':', item, indent);
        }
        self.start_line(indent);
        self.quoted(key, None)?;
        self.push(':');
        self.node(item, indent + INDENT, true)
    }

    fn indicated(&mut self, indicator: char, value: &Value, indent: usize) -> Outcome<()> {
        self.start_line(indent);
        self.push(indicator);
        self.only_indicators = true;
        self.node(value, indent + INDENT, false)
    }

    fn literal_block(&mut self, text: &str, indent: usize) -> Outcome<()> {
        let indentation = if text.starts_with(|first| first == ' ' || is_break(first)) { "2" } else { "" };
        let chomping = match text.strip_suffix(is_break) {
            None => "-",
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => "+",
            Some(_) => "",
        };
        self.word(&format!("|{indentation}{chomping}"));
        self.line_break('\n');
        for character in text.chars() {
            if is_break(character) {
                self.line_break(character);
                continue;
            }
            if self.column == 0 {
                self.start_line(indent);
                limits::check_bytes(self.out.len())?;
            }
            self.push(character);
        }
        Ok(())
    }

    /// With `fold_to`, a space past the width becomes a line break with that indentation.
    fn quoted(&mut self, text: &str, fold_to: Option<usize>) -> Outcome<()> {
        let escapes_everything = text.starts_with('\u{feff}');
        self.word("\"");
        for (offset, character) in text.char_indices() {
            let before = &text[..offset];
            let after = &text[offset + character.len_utf8()..];
            let may_fold = character == ' ' && !before.is_empty() && !before.ends_with(' ') && !after.is_empty();
            if escapes_everything || needs_escape(character) || is_break(character) || "\"\\".contains(character) {
                escape(character).chars().for_each(|part| self.push(part));
            } else if let Some(indent) = fold_to
                && may_fold
                && self.column > WIDTH
            {
                self.start_line(indent);
                limits::check_bytes(self.out.len())?;
                if after.starts_with(' ') {
                    self.push('\\');
                }
            } else {
                self.push(character);
            }
        }
        self.push('"');
        Ok(())
    }

    /// Moves to the column `indent`, on a new line unless this one can still be used.
    fn start_line(&mut self, indent: usize) {
        if !self.only_indicators || self.column > indent {
            self.line_break('\n');
        }
        self.out.extend(std::iter::repeat_n(' ', indent - self.column));
        self.column = indent;
    }

    fn line_break(&mut self, character: char) {
        self.out.push(character);
        (self.column, self.only_indicators) = (0, true);
    }

    fn word(&mut self, text: &str) {
        if self.column > 0 && !self.out.ends_with(' ') {
            self.push(' ');
        }
        text.chars().for_each(|character| self.push(character));
    }

    fn push(&mut self, character: char) {
        self.out.push(character);
        (self.column, self.only_indicators) = (self.column + 1, false);
    }
}

fn escape(character: char) -> String {
    const NAMED: &str = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{a0}\u{2028}\u{2029}";
    const NAMES: &str = "0abtnvfre\"\\N_LP";
    match (NAMED.chars().zip(NAMES.chars()).find(|(named, _)| *named == character), u32::from(character)) {
        (Some((_, name)), _) => format!("\\{name}"),
        (None, code @ ..0x100) => format!("\\x{code:02X}"),
        (None, code @ ..0x1_0000) => format!("\\u{code:04X}"),
        (None, code) => format!("\\U{code:08X}"),
    }
}
