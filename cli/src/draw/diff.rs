//! Draws a diff tree in the notation of HCL, with a mark before each line that changes.

use anstyle::Style;
use stackwire_proto::data::{SENSITIVE, UNKNOWN};
use stackwire_view::diff::{Diff, Edit, Line, Marking, Row, Shape};

use super::words::counted;
use crate::terminal::text::{DIM, GREEN, PLAIN, RED, Text, YELLOW, columns};

/// Keys longer than this do not push their neighbours' `=` to the right.
const MAX_ALIGNED: usize = 40;

pub struct DiffWriter<'t> {
    text: &'t mut Text,
    /// Whether each line has a gutter for its mark.
    marks: bool,
    /// A comment that belongs at the end of the current line.
    comment: Option<(Style, &'static str)>,
}

impl<'t> DiffWriter<'t> {
    pub fn with_marks(text: &'t mut Text) -> Self {
        Self { text, marks: true, comment: None }
    }

    /// For values that are not changing.
    pub fn without_marks(text: &'t mut Text) -> Self {
        Self { text, marks: false, comment: None }
    }

    /// The attributes of an object, with no braces around them.
    pub fn body(&mut self, diff: &Diff, indent: usize) {
        match &diff.shape {
            Shape::Map { entries, folded } => self.entries(entries, *folded, diff.edit, indent),
            Shape::Null => {}
            _ => {
                self.start(diff.edit, indent);
                self.value_line(diff, indent);
            }
        }
    }

    /// A value from the cursor on, and the end of its last line.
    pub fn value_line(&mut self, diff: &Diff, indent: usize) {
        self.value(diff, indent);
        self.end();
    }

    /// `name = value` for each entry. `within` is the edit of what holds them.
    pub fn entries(&mut self, entries: &[(String, Diff)], folded: usize, within: Edit, indent: usize) {
        let keys: Vec<_> = entries.iter().map(|(name, _)| key(name)).collect();
        let width = keys.iter().map(|key| columns(key)).filter(|&width| width <= MAX_ALIGNED).max().unwrap_or(0);
        for (key, (_, diff)) in keys.iter().zip(entries) {
            self.start(diff.edit, indent);
            self.text.cell(PLAIN, key, width).plain(" = ");
            self.value(diff, indent);
            if diff.edit == Edit::Remove && within != Edit::Remove {
                self.text.push(DIM, " -> null");
            }
            self.end();
        }
        self.folded(folded, "attribute", indent);
    }

    fn value(&mut self, diff: &Diff, indent: usize) {
        if diff.forces_replacement {
            self.comment = Some((RED.bold(), "forces replacement"));
        }
        let inner = indent + if self.marks { 4 } else { 2 };
        match &diff.shape {
            Shape::Null => self.word(DIM, "null"),
            Shape::Unknown => self.word(DIM, UNKNOWN),
            Shape::Bool(value) => self.word(PLAIN, &value.to_string()),
            Shape::Number(number) => self.word(PLAIN, number),
            Shape::String(string) => self.word(PLAIN, &quoted(string)),
            Shape::Sensitive(marking) => {
                self.word(DIM, SENSITIVE);
                self.comment = self.comment.or(match marking {
                    Marking::Always => None,
                    Marking::Starts => Some((YELLOW, "becomes sensitive")),
                    Marking::Ends => Some((YELLOW, "stops being sensitive")),
                });
            }
            Shape::Swap { old, new } => {
                self.value(old, indent);
                self.word(YELLOW, " -> ");
                self.value(new, indent);
            }
            Shape::Map { entries, folded: 0 } if entries.is_empty() => self.word(PLAIN, "{}"),
            Shape::List(rows) if rows.is_empty() => self.word(PLAIN, "[]"),
            Shape::Map { entries, folded } => {
                self.enclose("{", "}", indent, |writer| writer.entries(entries, *folded, diff.edit, inner));
            }
            Shape::List(rows) => self.enclose("[", "]", indent, |writer| writer.items(rows, inner)),
            Shape::Text(rows) => self.enclose("<<-EOT", "EOT", indent, |writer| writer.lines(rows, inner)),
            Shape::Json(json) => {
                if diff.edit == Edit::Update && json.edit == Edit::Keep {
                    self.comment = self.comment.or(Some((DIM, "only its layout changes")));
                }
                self.word(PLAIN, "jsonencode(");
                self.value(json, indent);
                self.word(PLAIN, ")");
            }
        }
    }

    fn items(&mut self, rows: &[Row<Diff>], indent: usize) {
        for row in rows {
            match row {
                Row::Folded(count) => self.folded(*count, "element", indent),
                Row::Shown(item) => {
                    self.start(item.edit, indent);
                    self.value(item, indent);
                    self.word(PLAIN, ",");
                    self.end();
                }
            }
        }
    }

    fn lines(&mut self, rows: &[Row<Line>], indent: usize) {
        for row in rows {
            match row {
                Row::Folded(count) => self.folded(*count, "line", indent),
                Row::Shown(line) => {
                    self.start(line.edit, indent);
                    self.word(PLAIN, &line.text);
                    self.end();
                }
            }
        }
    }

    fn enclose(&mut self, open: &str, close: &str, indent: usize, inside: impl FnOnce(&mut Self)) {
        self.word(PLAIN, open);
        self.end();
        inside(self);
        self.start(Edit::Keep, indent);
        self.word(PLAIN, close);
    }

    fn folded(&mut self, count: usize, noun: &str, indent: usize) {
        if count > 0 {
            self.start(Edit::Keep, indent);
            self.word(DIM, &format!("# {}", counted(count, &format!("unchanged {noun}"))));
            self.end();
        }
    }

    fn start(&mut self, edit: Edit, indent: usize) {
        self.text.spaces(indent);
        if self.marks {
            match edit {
                Edit::Keep => self.word(PLAIN, "  "),
                Edit::Add => self.word(GREEN, "+ "),
                Edit::Remove => self.word(RED, "- "),
                Edit::Update => self.word(YELLOW, "~ "),
            }
        }
    }

    fn word(&mut self, style: Style, word: &str) {
        self.text.push(style, word);
    }

    fn end(&mut self) {
        if let Some((style, comment)) = self.comment.take() {
            self.text.plain(" ").push(style, format!("# {comment}"));
        }
        self.text.end();
    }
}

fn key(name: &str) -> String {
    let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
    if is_name { name.to_owned() } else { quoted(name) }
}

/// Control characters are left for [`Text`] to spell out.
pub fn quoted(string: &str) -> String {
    format!("\"{}\"", string.replace('\\', "\\\\").replace('"', "\\\"").replace('\t', "\\t"))
}
