//! Compares strings, and writes them so that no two that differ look the same.

use std::collections::HashSet;
use std::fmt::Write;

use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

use super::sequence::{Step, align, fold};
use super::{Diff, Edit, Row, Shape, TextLine};

/// How many unchanged lines stay in sight on each side of a change.
const LINE_CONTEXT: usize = 3;

pub(super) fn whole(text: &str, edit: Edit) -> Shape {
    if !text.contains('\n') {
        return Shape::String(text.into());
    }
    Shape::Text(lines(text).into_iter().map(|line| Row::Shown(text_line(edit, line, false))).collect())
}

pub(super) fn between(old: &str, new: &str) -> Diff {
    if !old.contains('\n') && !new.contains('\n') {
        let side = |text: &str, edit| Box::new(Diff::new(edit, Shape::String(text.into())));
        let swap = Shape::Swap { old: side(old, Edit::Remove), new: side(new, Edit::Add) };
        return Diff { note: change_of_script(old, new), ..Diff::new(Edit::Update, swap) };
    }
    let has_tabs = old.contains('\t') || new.contains('\t');
    let old = lines(old);
    let new = lines(new);
    let steps = align(&old, &new);
    let mut removed = HashSet::new();
    let mut added = HashSet::new();
    if has_tabs {
        for step in &steps {
            match *step {
                Step::Remove(index) => _ = removed.insert(without_spaces(old[index])),
                Step::Add(index) => _ = added.insert(without_spaces(new[index])),
                Step::Keep(..) | Step::Update(..) => {}
            }
        }
    }
    // A tab looks like spaces, so it is spelled out in a line that may have changed in nothing else.
    let changed = |edit, line: &str, others: &HashSet<String>| {
        text_line(edit, line, line.contains('\t') && others.contains(&without_spaces(line)))
    };
    let rows = fold(steps, LINE_CONTEXT, |step| match step {
        Step::Keep(_, index) | Step::Update(_, index) => text_line(Edit::Keep, new[index], false),
        Step::Remove(index) => changed(Edit::Remove, old[index], &added),
        Step::Add(index) => changed(Edit::Add, new[index], &removed),
    });
    Diff::new(Edit::Update, Shape::Text(rows))
}

fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

fn without_spaces(line: &str) -> String {
    line.split_whitespace().collect()
}

fn text_line(edit: Edit, line: &str, shows_tabs: bool) -> TextLine {
    let content = line.strip_suffix('\n').unwrap_or(line);
    let ends_in_space = edit != Edit::Keep && content.ends_with([' ', '\t']);
    let is_quoted =
        shows_tabs || ends_in_space || with_disguise(content).any(|(c, is_disguised)| is_disguised && c != '\t');
    TextLine { edit, text: line.into(), is_quoted }
}

/// A letter of another script can look just like a Latin one.
fn change_of_script(old: &str, new: &str) -> Option<String> {
    let changed: Vec<_> = old.chars().zip(new.chars()).filter(|(old, new)| old != new).collect();
    let is_across =
        |&(old, new): &(char, char)| old.is_ascii() != new.is_ascii() && !is_invisible(old) && !is_invisible(new);
    let &(old_char, new_char) = changed.first()?;
    if old.chars().count() == new.chars().count() && changed.iter().all(is_across) {
        Some(format!("U+{:04X} becomes U+{:04X}", u32::from(old_char), u32::from(new_char)))
    } else {
        None
    }
}

/// Whether it shows as nothing, or as a space that it is not.
fn is_invisible(c: char) -> bool {
    use GeneralCategory::{Control, Format, LineSeparator, ParagraphSeparator, SpaceSeparator};

    if c.is_ascii() {
        return c.is_ascii_control();
    }
    // Joiners, fillers, the blank braille cell and variation selectors are letters, symbols or marks by category.
    let is_blank = matches!(c, '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' | '\u{2800}'
        | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}' | '\u{e0000}'..='\u{e0fff}');
    is_blank || matches!(c.general_category(), Control | Format | LineSeparator | ParagraphSeparator | SpaceSeparator)
}

/// Each character, with whether a reader would miss or mistake it: it is invisible, or is an accent or a look-alike of
/// another script that stands beside a Latin letter.
pub(super) fn with_disguise(text: &str) -> impl Iterator<Item = (char, bool)> {
    text.char_indices().map(|(at, c)| {
        let is_alike = matches!(c, '\u{300}'..='\u{36f}' | '\u{400}'..='\u{52f}')
            || (!c.is_ascii() && "ΑΒΕΖΗΙΚΜΝΟΡΤΥΧνο".contains(c));
        let is_latin = |c: char| c.is_ascii_alphabetic();
        let is_beside_latin = || text[..at].ends_with(is_latin) || text[at + c.len_utf8()..].starts_with(is_latin);
        (c, is_invisible(c) || (is_alike && is_beside_latin()))
    })
}

/// In double quotes, with the escapes of HCL.
pub fn quoted(text: &str) -> String {
    let mut shown = String::with_capacity(text.len() + 2);
    shown.push('"');
    for (c, is_disguised) in with_disguise(text) {
        // Writing to a string cannot fail.
        let _ = match c {
            '"' | '\\' | '\n' | '\r' | '\t' => write!(shown, "{}", c.escape_default()),
            '\0'..='\u{ffff}' if is_disguised => write!(shown, "\\u{:04x}", u32::from(c)),
            _ if is_disguised => write!(shown, "\\U{:08x}", u32::from(c)),
            _ => shown.write_char(c),
        };
    }
    shown.push('"');
    shown
}
