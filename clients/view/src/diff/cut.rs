//! Cuts very long values short, where a plan is drawn. What is cut is counted, and the first difference stays in sight.

use super::{Diff, Edit, Excerpt, Row, Shape, TextLine};

/// A string or a line with more characters than this is cut to `SHOWN_CHARACTERS`.
const MAX_CHARACTERS: usize = 2000;
const SHOWN_CHARACTERS: usize = 400;
/// How many of those come before the first difference.
const LEADING_CHARACTERS: usize = 40;
/// For the lines of one text, and the members of one list or set.
const MAX_ROWS: usize = 500;

impl Diff {
    pub fn cut_short(mut self) -> Self {
        self.cut();
        self
    }

    fn cut(&mut self) {
        match &mut self.shape {
            Shape::String(text) => text.cut(0),
            Shape::Swap { old, new } => match (&mut old.shape, &mut new.shape) {
                (Shape::String(old), Shape::String(new)) => cut_pair(old, new),
                _ => [old, new].into_iter().for_each(|side| side.cut()),
            },
            Shape::Map { entries, .. } => entries.iter_mut().for_each(|(_, member)| member.cut()),
            Shape::List(rows) => {
                self.forces_replacement |= shown(&mut cut_rows(rows)).any(|member| member.forces_any());
                cut_strings(rows);
                shown(rows).for_each(Diff::cut);
            }
            Shape::Text(rows) => {
                cut_rows(rows);
                cut_lines(rows);
            }
            Shape::Json(json) => json.cut(),
            Shape::Null | Shape::Unknown | Shape::Bool(_) | Shape::Number(_) | Shape::Sensitive => {}
        }
    }

    fn forces_any(&self) -> bool {
        self.forces_replacement
            || match &self.shape {
                Shape::Map { entries, .. } => entries.iter().any(|(_, member)| member.forces_any()),
                Shape::List(rows) => rows.iter().any(|row| matches!(row, Row::Shown(member) if member.forces_any())),
                _ => false,
            }
    }
}

fn shown<T>(rows: &mut [Row<T>]) -> impl Iterator<Item = &mut T> {
    rows.iter_mut().filter_map(|row| if let Row::Shown(shown) = row { Some(shown) } else { None })
}

/// Returns the rows that it takes out. Removed rows come before added ones, so both ends are kept.
fn cut_rows<T>(rows: &mut Vec<Row<T>>) -> Vec<Row<T>> {
    if rows.len() <= MAX_ROWS {
        return Vec::new();
    }
    let middle = MAX_ROWS / 2..rows.len() - MAX_ROWS / 2;
    let count = rows[middle.clone()].iter().map(|row| if let Row::Folded(count) = row { *count } else { 1 }).sum();
    rows.splice(middle, [Row::Cut(count)]).collect()
}

/// Pairs the long strings that a list loses with those that it gains, in order.
fn cut_strings(rows: &mut [Row<Diff>]) {
    let long = shown(rows).filter_map(|member| match &mut member.shape {
        Shape::String(text) if member.edit != Edit::Keep && text.text.len() > MAX_CHARACTERS => {
            Some((member.edit, text))
        }
        _ => None,
    });
    let (removed, added): (Vec<_>, Vec<_>) = long.partition(|(edit, _)| *edit == Edit::Remove);
    removed.into_iter().zip(added).for_each(|((_, old), (_, new))| cut_pair(old, new));
}

/// An added line is most likely the new form of the removed one in the same place of its stretch.
fn cut_lines(rows: &mut [Row<TextLine>]) {
    let is_changed = |row: &Row<TextLine>| matches!(row, Row::Shown(line) if line.edit != Edit::Keep);
    for stretch in rows.chunk_by_mut(|one, other| is_changed(one) && is_changed(other)) {
        let (removed, added): (Vec<_>, Vec<_>) = shown(stretch).partition(|line| line.edit == Edit::Remove);
        removed.into_iter().zip(added).for_each(|(old, new)| cut_pair(&mut old.text, &mut new.text));
    }
    shown(rows).for_each(|line| line.text.cut(0));
}

fn cut_pair(old: &mut Excerpt, new: &mut Excerpt) {
    let same = old.text.chars().zip(new.text.chars()).take_while(|(old, new)| old == new).count();
    [old, new].into_iter().for_each(|side| side.cut(same.saturating_sub(LEADING_CHARACTERS)));
}

impl Excerpt {
    fn cut(&mut self, start: usize) {
        let length = self.text.chars().count();
        if length > MAX_CHARACTERS {
            self.text = self.text.chars().skip(start).take(SHOWN_CHARACTERS).collect();
            self.before = start;
            self.after = length.saturating_sub(start + SHOWN_CHARACTERS);
        }
    }
}
