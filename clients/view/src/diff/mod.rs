//! The difference between two values, as a tree that is ready to draw.
//!
//! Invariant: no sensitive value is in the tree. A part that is sensitive on either side is [`Shape::Sensitive`].
//! Invariant: equal values give equal trees; nothing depends on the time that the comparison takes.

mod compare;
mod sequence;

use serde::Serialize;
use stackwire_proto::data::{Data, Paths};
use stackwire_proto::terraform1::stacks::AttributePath;

use self::compare::{Comparison, ReplacePaths};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diff {
    pub edit: Edit,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub forces_replacement: bool,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Edit {
    Keep,
    Add,
    Remove,
    Update,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Shape {
    Null,
    Unknown,
    Bool(bool),
    Number(String),
    String(String),
    Sensitive(Marking),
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
    Text(Vec<Row<Line>>),
    /// A string that holds a JSON object or array. If that is kept, only the string's layout changes.
    Json(Box<Diff>),
}

/// When a value is sensitive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Marking {
    Always,
    Starts,
    Ends,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Row<T> {
    Shown(T),
    /// This many unchanged rows are left out.
    Folded(usize),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Line {
    pub edit: Edit,
    pub text: String,
}

impl Diff {
    /// Compares two states of a resource. Attributes and blocks that are set on neither side are left out.
    pub fn of_resource(old: &Data, new: &Data, replace_paths: &[AttributePath]) -> Self {
        let paths = Paths::new(replace_paths);
        Comparison { omit_unset: true }.attribute(old, new, ReplacePaths::root(&paths))
    }

    pub fn of_value(old: &Data, new: &Data) -> Self {
        Comparison { omit_unset: false }.attribute(old, new, ReplacePaths::NONE)
    }

    /// A value that is not changing, in full.
    pub fn whole(data: &Data) -> Self {
        Comparison { omit_unset: false }.whole(data, Edit::Keep)
    }

    /// A resource that is not changing, with every attribute that is set.
    pub fn whole_resource(data: &Data) -> Self {
        Comparison { omit_unset: true }.whole(data, Edit::Keep)
    }

    fn new(edit: Edit, shape: Shape) -> Self {
        Self { edit, forces_replacement: false, shape }
    }
}
