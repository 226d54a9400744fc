//! Rows of text in aligned columns.

use crate::terminal::text::{BOLD, PLAIN, Text, columns};

pub fn table<const N: usize>(headings: [&str; N], rows: &[[String; N]]) -> Text {
    let widths: [usize; N] =
        std::array::from_fn(|i| rows.iter().map(|row| columns(&row[i])).fold(headings[i].len(), usize::max));
    let mut text = Text::new();
    let rows = rows.iter().map(|row| (PLAIN, row.each_ref().map(String::as_str)));
    for (style, row) in [(BOLD, headings)].into_iter().chain(rows) {
        let last = row.iter().rposition(|cell| !cell.is_empty()).unwrap_or(0);
        for (i, cell) in row[..=last].iter().enumerate() {
            text.cell(style, cell, if i == last { 0 } else { widths[i] + 2 });
        }
        text.end();
    }
    text
}
