//! Writes a diff as lines in the notation of HCL.

use serde::Serialize;
use stackwire_proto::data::{SENSITIVE, UNKNOWN, long_text};
use unicode_width::UnicodeWidthStr;

use super::{Diff, Edit, Excerpt, Form, Row, Shape, TextLine, quoted};
use crate::counted;

/// Keys longer than this do not push their neighbours' `=` to the right.
const MAX_ALIGNED: usize = 40;
const WHERE_THE_REST_IS: &str = "`--format terraform-json` has it all";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Line {
    pub edit: Edit,
    /// How many levels it is indented by.
    pub depth: usize,
    pub words: Vec<(Tone, String)>,
    /// Comments on it.
    pub notes: Vec<(Tone, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Tone {
    Plain,
    Quiet,
    Unknown,
    Sensitive,
    Warn,
    Bad,
}

impl Line {
    pub(crate) fn comment(text: &str) -> Self {
        Self { edit: Edit::Update, depth: 0, words: vec![(Tone::Warn, format!("# {text}"))], notes: Vec::new() }
    }
}

impl Diff {
    /// The attributes of an object, with no braces around them.
    pub fn body_lines(&self) -> Vec<Line> {
        let mut writer = Writer::default();
        match &self.shape {
            Shape::Map { entries, folded } => writer.entries(entries, *folded, self.edit, 0),
            Shape::Null => {}
            _ => writer.start(self.edit, 0).value(self, 0),
        }
        writer.lines
    }

    /// There is always a first line, on which the value starts.
    pub fn value_lines(&self) -> Vec<Line> {
        let mut writer = Writer::default();
        writer.start(self.edit, 0).value(self, 0);
        writer.lines
    }
}

/// `name = value` for each entry.
pub fn entry_lines(entries: &[(String, Diff)]) -> Vec<Line> {
    let mut writer = Writer::default();
    writer.entries(entries, 0, Edit::Update, 0);
    writer.lines
}

#[derive(Default)]
struct Writer {
    lines: Vec<Line>,
}

impl Writer {
    /// Attributes come first, and then blocks. `within` is the edit of what holds them.
    fn entries(&mut self, entries: &[(String, Diff)], folded: usize, within: Edit, depth: usize) {
        let is_block =
            |diff: &Diff| diff.form != Form::Value && matches!(diff.shape, Shape::Map { .. } | Shape::List(_));
        let attributes: Vec<_> =
            entries.iter().filter(|(_, diff)| !is_block(diff)).map(|(name, diff)| (key(name), diff)).collect();
        let width =
            attributes.iter().map(|(key, _)| key.width()).filter(|&width| width <= MAX_ALIGNED).max().unwrap_or(0);
        for (key, diff) in attributes {
            let padding = " ".repeat(width.saturating_sub(key.width()));
            self.start(diff.edit, depth).word(Tone::Plain, format!("{key}{padding} = ")).value(diff, depth);
            if diff.edit == Edit::Remove && within != Edit::Remove {
                self.word(Tone::Quiet, " -> null");
            }
        }
        self.folded(folded, "attribute", depth);
        for (name, diff) in entries.iter().filter(|(_, diff)| is_block(diff)) {
            self.blocks(&key(name), diff, depth);
        }
    }

    fn blocks(&mut self, name: &str, diff: &Diff, depth: usize) {
        let noun = format!("{name} block");
        let block = |writer: &mut Self, heading: &str, member: &Diff| {
            writer.start(member.edit, depth).word(Tone::Plain, format!("{heading} "));
            if diff.forces_replacement && diff.form == Form::Blocks && member.edit != Edit::Keep {
                writer.note(Tone::Bad, "forces replacement");
            }
            writer.value(member, depth);
        };
        match &diff.shape {
            Shape::List(rows) => self.rows(rows, &noun, depth, |writer, member| block(writer, name, member)),
            Shape::Map { entries, folded } if diff.form == Form::Blocks => {
                entries.iter().for_each(|(label, member)| block(self, &format!("{name} {}", quoted(label)), member));
                self.folded(*folded, &noun, depth);
            }
            _ => block(self, name, diff),
        }
    }

    fn value(&mut self, diff: &Diff, depth: usize) {
        if diff.forces_replacement {
            self.note(Tone::Bad, "forces replacement");
        }
        if let Some(note) = &diff.note {
            self.note(Tone::Warn, note);
        }
        let inner = depth + 1;
        match &diff.shape {
            Shape::Null => _ = self.word(Tone::Quiet, "null"),
            Shape::Unknown => _ = self.word(Tone::Unknown, UNKNOWN),
            Shape::Bool(value) => _ = self.word(Tone::Plain, value.to_string()),
            Shape::Number(number) => _ = self.word(Tone::Plain, number),
            Shape::String(excerpt) => self.excerpt(excerpt, quoted(&excerpt.text)),
            Shape::Sensitive => _ = self.word(Tone::Sensitive, SENSITIVE),
            Shape::Swap { old, new } => {
                self.value(old, depth);
                self.word(Tone::Warn, " -> ").value(new, depth);
            }
            Shape::Map { entries, folded } => {
                self.enclose("{", "}", depth, |writer| writer.entries(entries, *folded, diff.edit, inner));
            }
            Shape::List(rows) => self.enclose("[", "]", depth, |writer| {
                writer.rows(rows, "element", inner, |writer, member| {
                    writer.start(member.edit, inner).value(member, inner);
                    writer.word(Tone::Plain, ",");
                });
            }),
            Shape::Text(rows) => self.enclose("<<-EOT", "EOT", depth, |writer| {
                writer.rows(rows, "line", inner, |writer, line| writer.text_line(line, inner));
            }),
            Shape::Json(json) => {
                self.word(Tone::Plain, "jsonencode(").value(json, depth);
                self.word(Tone::Plain, ")");
            }
        }
    }

    fn text_line(&mut self, TextLine { edit, text, is_quoted }: &TextLine, depth: usize) {
        let content = text.text.strip_suffix('\n').unwrap_or(&text.text);
        self.start(*edit, depth).excerpt(text, if *is_quoted { quoted(content) } else { content.to_owned() });
        if *is_quoted {
            self.note(Tone::Quiet, "quoted, to show invisible characters");
        }
        if *edit != Edit::Keep && content.len() == text.text.len() && text.after == 0 {
            self.note(Tone::Quiet, "no line break at the end");
        }
    }

    fn excerpt(&mut self, &Excerpt { before, ref text, after }: &Excerpt, shown: String) {
        if before > 0 {
            self.word(Tone::Quiet, format!("({}) ", counted(before, "character")));
        }
        self.word(Tone::Plain, shown);
        if after > 0 {
            self.word(Tone::Quiet, format!(" ({})", counted(after, "more character")));
        }
        if before + after > 0 || long_text::is_placeholder(text) {
            self.note(Tone::Warn, format!("cut short: {WHERE_THE_REST_IS}"));
        }
    }

    fn rows<T>(&mut self, rows: &[Row<T>], noun: &str, depth: usize, mut show: impl FnMut(&mut Self, &T)) {
        for row in rows {
            match row {
                Row::Shown(shown) => show(self, shown),
                Row::Folded(count) => self.folded(*count, noun, depth),
                Row::Cut(count) => {
                    let rest = counted(*count, &format!("more {noun}"));
                    self.start(Edit::Keep, depth).word(Tone::Warn, format!("# {rest}, cut short: {WHERE_THE_REST_IS}"));
                }
            }
        }
    }

    fn enclose(&mut self, open: &str, close: &str, depth: usize, inside: impl FnOnce(&mut Self)) {
        let count = self.word(Tone::Plain, open).lines.len();
        inside(self);
        if self.lines.len() > count {
            self.start(Edit::Keep, depth);
        }
        self.word(Tone::Plain, close);
    }

    fn folded(&mut self, count: usize, noun: &str, depth: usize) {
        if count > 0 {
            self.start(Edit::Keep, depth)
                .word(Tone::Quiet, format!("# {}", counted(count, &format!("unchanged {noun}"))));
        }
    }

    fn start(&mut self, edit: Edit, depth: usize) -> &mut Self {
        self.lines.push(Line { edit, depth, words: Vec::new(), notes: Vec::new() });
        self
    }

    fn word(&mut self, tone: Tone, word: impl Into<String>) -> &mut Self {
        if let Some(line) = self.lines.last_mut() {
            line.words.push((tone, word.into()));
        }
        self
    }

    fn note(&mut self, tone: Tone, note: impl Into<String>) {
        let note = (tone, note.into());
        if let Some(line) = self.lines.last_mut().filter(|line| !line.notes.contains(&note)) {
            line.notes.push(note);
        }
    }
}

fn key(name: &str) -> String {
    let written = quoted(name);
    let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
    if is_name && written.len() == name.len() + 2 { name.to_owned() } else { written }
}
