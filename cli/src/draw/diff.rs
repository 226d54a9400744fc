//! Draws the lines of a diff, with a mark before each that changes.

use anstyle::Style;
use stackwire_view::diff::{Edit, Line, Tone};

use crate::terminal::text::{DIM, GREEN, PLAIN, RED, Text, YELLOW};

/// Where the marks of a diff go.
#[derive(Clone, Copy, PartialEq)]
pub enum Marks {
    /// For values that are not changing.
    None,
    BeforeText,
    /// As programs that colour diffs expect them.
    InFirstColumn,
}

pub fn draw(text: &mut Text, lines: &[Line], indent: usize, marks: Marks) {
    for line in lines {
        let (style, mark) = match line.edit {
            Edit::Keep => (PLAIN, "  "),
            Edit::Add => (GREEN, "+ "),
            Edit::Remove => (RED, "- "),
            Edit::Update => (YELLOW, "~ "),
        };
        match marks {
            Marks::None => text.spaces(indent + 2 * line.depth),
            Marks::BeforeText => text.spaces(indent + 4 * line.depth).push(style, mark),
            Marks::InFirstColumn => text.push(style, mark).spaces(indent + 2 * line.depth),
        };
        words(text, line);
    }
}

/// A value from the cursor on.
pub fn draw_value(text: &mut Text, lines: &[Line], marks: Marks) {
    if let [first, rest @ ..] = lines {
        words(text, first);
        draw(text, rest, 0, marks);
    }
}

fn words(text: &mut Text, line: &Line) {
    for (tone, word) in &line.words {
        text.push(style_of(*tone), word);
    }
    for (tone, note) in &line.notes {
        text.plain(" ").push(style_of(*tone), format!("# {note}"));
    }
    text.end();
}

fn style_of(tone: Tone) -> Style {
    match tone {
        Tone::Plain => PLAIN,
        Tone::Quiet | Tone::Unknown | Tone::Sensitive => DIM,
        Tone::Warn => YELLOW,
        Tone::Bad => RED.bold(),
    }
}
