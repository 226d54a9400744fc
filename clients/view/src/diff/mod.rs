//! The difference between two values: as a tree, and as the lines that the terminal and the page both draw.
//!
//! Invariant: no sensitive value is in the tree. A part that is sensitive on either side is `Shape::Sensitive`.
//! Invariant: two values that differ give a marked line, and the marked lines are enough to get from one to the other.
//! Invariant: equal values give equal trees; nothing depends on the time that the comparison takes.

mod compare;
mod cut;
mod lines;
mod matching;
mod sequence;
#[cfg(test)]
mod tests;
mod text;

use serde::Serialize;
use stackwire_proto::data::{Data, Paths};
use stackwire_proto::terraform1::stacks::AttributePath;

use self::compare::{Comparison, ReplacePaths};
pub use self::lines::{Line, Tone, entry_lines};
pub use self::text::quoted;

#[derive(Clone, Debug, PartialEq)]
pub struct Diff {
    pub edit: Edit,
    forces_replacement: bool,
    /// What the drawing of the value does not show.
    note: Option<String>,
    form: Form,
    shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Edit {
    Keep,
    Add,
    Remove,
    Update,
}

/// How a map or a list is written in a configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    Value,
    Block,
    /// Each member is a block. Those of a map have their keys as labels.
    Blocks,
}

#[derive(Clone, Debug, PartialEq)]
enum Shape {
    Null,
    Unknown,
    Bool(bool),
    Number(String),
    String(Excerpt),
    Sensitive,
    /// A value gives way to one that cannot be compared with it part by part.
    Swap {
        old: Box<Diff>,
        new: Box<Diff>,
    },
    /// `folded` counts the unchanged entries that are left out.
    Map {
        entries: Vec<(String, Diff)>,
        folded: usize,
    },
    List(Vec<Row<Diff>>),
    /// A string of several lines.
    Text(Vec<Row<TextLine>>),
    /// A string that holds a JSON object or array.
    Json(Box<Diff>),
}

#[derive(Clone, Debug, PartialEq)]
enum Row<T> {
    Shown(T),
    /// This many unchanged rows are left out.
    Folded(usize),
    /// This many rows are left out, changed ones too.
    Cut(usize),
}

#[derive(Clone, Debug, PartialEq)]
struct TextLine {
    edit: Edit,
    /// With its line break, if it has one.
    text: Excerpt,
    /// It is drawn in quotes, because its spaces or tabs matter.
    is_quoted: bool,
}

/// A string, or a part of one with the number of characters that are left out on each side.
#[derive(Clone, Debug, PartialEq)]
struct Excerpt {
    before: usize,
    text: String,
    after: usize,
}

impl From<&str> for Excerpt {
    fn from(text: &str) -> Self {
        Self { before: 0, text: text.to_owned(), after: 0 }
    }
}

impl Diff {
    /// Compares two states of a resource. Attributes and blocks that are set on neither side are left out.
    pub fn of_resource(old: &Data, new: &Data, replace_paths: &[AttributePath]) -> Self {
        let paths = Paths::new(replace_paths);
        Comparison::OF_RESOURCE.attribute(old, new, ReplacePaths::root(&paths))
    }

    pub fn of_value(old: &Data, new: &Data) -> Self {
        Comparison::OF_VALUE.attribute(old, new, ReplacePaths::NONE)
    }

    /// A value that is not changing, in full.
    pub fn whole(data: &Data) -> Self {
        Comparison::OF_VALUE.whole(data, Edit::Keep)
    }

    /// A resource that is not changing, with every attribute that is set.
    pub fn whole_resource(data: &Data) -> Self {
        Comparison::OF_RESOURCE.whole(data, Edit::Keep)
    }

    fn new(edit: Edit, shape: Shape) -> Self {
        Self { edit, forces_replacement: false, note: None, form: Form::Value, shape }
    }

    fn with_note(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }
}
