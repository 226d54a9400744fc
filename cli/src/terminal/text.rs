//! Styled text on its way to a terminal.
//!
//! Invariant: the only escape codes in a [`Text`] are its own styles. Whatever is pushed has its control
//! characters spelled out, so nothing from a configuration or a provider can be obeyed by the terminal.

use std::borrow::Cow;
use std::fmt::Write;

use anstyle::{AnsiColor, Style};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

#[derive(Clone, Debug, Default)]
pub struct Text(String);

impl Text {
    pub fn new() -> Self {
        Self::default()
    }

    /// One line in one style.
    pub fn line(style: Style, text: impl AsRef<str>) -> Self {
        let mut line = Self::new();
        line.push(style, text).end();
        line
    }

    pub fn push(&mut self, style: Style, text: impl AsRef<str>) -> &mut Self {
        // Writing to a string cannot fail.
        let _ = write!(self.0, "{style}{}{style:#}", visible(text.as_ref()));
        self
    }

    pub fn plain(&mut self, text: impl AsRef<str>) -> &mut Self {
        self.0.push_str(&visible(text.as_ref()));
        self
    }

    pub fn spaces(&mut self, count: usize) -> &mut Self {
        self.0.extend(std::iter::repeat_n(' ', count));
        self
    }

    /// Pads `text` to `width` columns.
    pub fn cell(&mut self, style: Style, text: &str, width: usize) -> &mut Self {
        self.push(style, text).spaces(width.saturating_sub(columns(text)))
    }

    /// Ends the line.
    pub fn end(&mut self) -> &mut Self {
        self.0.push('\n');
        self
    }

    /// Pushes each line of `text` on a line of its own.
    pub fn paragraph(&mut self, indent: usize, text: &str) -> &mut Self {
        for line in text.lines() {
            self.spaces(if line.is_empty() { 0 } else { indent }).plain(line).end();
        }
        self
    }

    pub fn append(&mut self, other: &Self) -> &mut Self {
        self.0.push_str(&other.0);
        self
    }

    /// For the output of a renderer whose every input has been through [`visible`].
    pub fn rendered(&mut self, styled: &str) -> &mut Self {
        self.0.push_str(styled);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn render(&self, colour: bool) -> Cow<'_, str> {
        if colour { Cow::Borrowed(&self.0) } else { Cow::Owned(anstream::adapter::strip_str(&self.0).to_string()) }
    }
}

/// How wide `text` is once it is pushed.
pub fn columns(text: &str) -> usize {
    console::measure_text_width(&visible(text))
}

/// Spells out the characters that a terminal would act on, as HCL writes them. Tabs are harmless, and stay.
pub fn visible(text: &str) -> Cow<'_, str> {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}');
    let needs_escape = |c: char| c.is_control() && c != '\t' || reorders(c);
    if !text.contains(needs_escape) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' => shown.push_str("\\n"),
            '\r' => shown.push_str("\\r"),
            c if needs_escape(c) => shown.push_str(&format!("\\u{:04x}", u32::from(c))),
            c => shown.push(c),
        }
    }
    Cow::Owned(shown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        let text = Text::line(RED, "a\x1b[2Jb\u{9b}c\r\u{202e}é");
        assert_eq!(text.render(false), "a\\u001b[2Jb\\u009bc\\r\\u202eé\n");
        assert_eq!(text.render(true).matches('\x1b').count(), 2);
    }
}
