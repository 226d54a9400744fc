//! Builds a [`Diff`] from two values.

use std::collections::{BTreeMap, BTreeSet};

use stackwire_proto::data::{Data, Paths, is_placeholder};

use super::sequence::{Step, align, fold};
use super::{Diff, Edit, Line, Marking, Row, Shape};

/// Unchanged attributes that are shown all the same, because they say which object this is.
const IDENTIFYING: [&str; 2] = ["id", "name"];
/// How many unchanged rows stay in sight on each side of a change.
const ITEM_CONTEXT: usize = 1;
const LINE_CONTEXT: usize = 3;
/// A string that nests deeper than this is shown as a string.
const MAX_JSON_DEPTH: usize = 32;

/// The paths that force replacement, from the value that is being compared downwards.
#[derive(Clone, Copy)]
pub(super) struct ReplacePaths<'a>(Option<&'a Paths>);

impl<'a> ReplacePaths<'a> {
    pub const NONE: Self = Self(None);

    pub fn root(paths: &'a Paths) -> Self {
        Self(Some(paths))
    }

    fn key(self, key: &str) -> Self {
        Self(self.0.and_then(|paths| paths.key(key)))
    }

    fn index(self, index: usize) -> Self {
        Self(self.0.and_then(|paths| paths.index(index)))
    }

    /// Marks `diff` if a path ends here, or further down where nothing is marked.
    fn mark(self, mut diff: Diff) -> Diff {
        let opened = diff.edit == Edit::Update && matches!(diff.shape, Shape::Map { .. } | Shape::List(_));
        diff.forces_replacement = self.0.is_some_and(|paths| paths.here || !opened && paths.goes_further());
        diff
    }
}

#[derive(Clone, Copy)]
pub(super) struct Comparison {
    pub omit_unset: bool,
}

impl Comparison {
    /// Compares two values of which a null one counts as absent.
    pub fn attribute(self, old: &Data, new: &Data, replace: ReplacePaths<'_>) -> Diff {
        let (data, edit) = match (old.is_null(), new.is_null()) {
            (true, true) => (&Data::Null, Edit::Keep),
            (true, false) => (new, Edit::Add),
            (false, true) => (old, Edit::Remove),
            (false, false) => return self.between(old, new, replace),
        };
        let hidden = edit != Edit::Keep && [old, new].iter().any(|side| matches!(side, Data::Sensitive(_)));
        replace.mark(if hidden { Diff::new(edit, Shape::Sensitive(Marking::Always)) } else { self.whole(data, edit) })
    }

    /// A value that is added, removed or kept as a whole.
    pub fn whole(self, data: &Data, edit: Edit) -> Diff {
        let shape = match data {
            Data::Null => Shape::Null,
            Data::Unknown => Shape::Unknown,
            Data::Bool(value) => Shape::Bool(*value),
            Data::Number(text) => Shape::Number(text.clone()),
            Data::Sensitive(_) => Shape::Sensitive(Marking::Always),
            Data::String(text) if is_placeholder(text) => Shape::Sensitive(Marking::Always),
            Data::String(text) => match changed_json_in(text, edit) {
                Some(json) => Shape::Json(Box::new(Self { omit_unset: false }.whole(&json, edit))),
                None if text.contains('\n') => {
                    Shape::Text(lines(text).into_iter().map(|text| Row::Shown(line(edit, text))).collect())
                }
                None => Shape::String(text.clone()),
            },
            Data::List(items) => Shape::List(items.iter().map(|item| Row::Shown(self.whole(item, edit))).collect()),
            Data::Map(entries) => {
                let set = entries.iter().filter(|(_, data)| !self.omits(data));
                Shape::Map {
                    entries: set.map(|(key, data)| (key.clone(), self.whole(data, edit))).collect(),
                    folded: 0,
                }
            }
        };
        Diff::new(edit, shape)
    }

    fn between(self, old: &Data, new: &Data, replace: ReplacePaths<'_>) -> Diff {
        if old == new {
            return replace.mark(self.whole(new, Edit::Keep));
        }
        let shape = match (old, new) {
            (Data::Sensitive(_), Data::Sensitive(_)) => Shape::Sensitive(Marking::Always),
            (Data::Sensitive(_), Data::Unknown) => self.swap(old, new),
            (Data::Sensitive(_), _) => Shape::Sensitive(Marking::Ends),
            (_, Data::Sensitive(_)) => Shape::Sensitive(Marking::Starts),
            (Data::Map(old), Data::Map(new)) => self.maps(old, new, replace),
            (Data::List(old), Data::List(new)) => self.lists(old, new, replace),
            (Data::String(old), Data::String(new)) if is_placeholder(old) && is_placeholder(new) => {
                Shape::Sensitive(Marking::Always)
            }
            (Data::String(old_text), Data::String(new_text)) => {
                strings(old_text, new_text).unwrap_or_else(|| self.swap(old, new))
            }
            _ => self.swap(old, new),
        };
        replace.mark(Diff::new(Edit::Update, shape))
    }

    fn swap(self, old: &Data, new: &Data) -> Shape {
        Shape::Swap { old: Box::new(self.whole(old, Edit::Remove)), new: Box::new(self.whole(new, Edit::Add)) }
    }

    fn maps(self, old: &BTreeMap<String, Data>, new: &BTreeMap<String, Data>, replace: ReplacePaths<'_>) -> Shape {
        let mut entries = Vec::new();
        let mut folded = 0;
        for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let replace = replace.key(key);
            let diff = match (old.get(key), new.get(key)) {
                (Some(old), Some(new))
                    if replace.0.is_none() && self.omits(old) && old.unmarked() == new.unmarked() =>
                {
                    continue;
                }
                (Some(old), Some(new)) if replace.0.is_none() && old == new && !IDENTIFYING.contains(&key.as_str()) => {
                    folded += 1;
                    continue;
                }
                (Some(old), Some(new)) if self.omit_unset => self.attribute(old, new, replace),
                (Some(old), Some(new)) => self.between(old, new, replace),
                (Some(old), None) => replace.mark(self.whole(old, Edit::Remove)),
                (None, Some(new)) => replace.mark(self.whole(new, Edit::Add)),
                (None, None) => continue,
            };
            entries.push((key.clone(), diff));
        }
        Shape::Map { entries, folded }
    }

    fn lists(self, old: &[Data], new: &[Data], replace: ReplacePaths<'_>) -> Shape {
        // Members are matched by content, so one that is sensitive on one side could show in clear on the other.
        // Sensitive paths name positions, and comparing by position keeps each such pair together.
        let steps =
            if old.iter().chain(new).any(Data::has_sensitive) { by_position(old, new) } else { align(old, new) };
        let rows = fold(pair_up(steps, old, new), ITEM_CONTEXT, |step| match step {
            Step::Keep(index) => self.whole(&new[index], Edit::Keep),
            Step::Remove(index) => replace.index(index).mark(self.whole(&old[index], Edit::Remove)),
            Step::Add(index) => replace.index(index).mark(self.whole(&new[index], Edit::Add)),
            Step::Update(from, to) => self.between(&old[from], &new[to], replace.index(to)),
        });
        Shape::List(rows)
    }

    /// A block that is not there is an empty list.
    fn omits(self, data: &Data) -> bool {
        self.omit_unset && (data.is_null() || matches!(data, Data::List(items) if items.is_empty()))
    }
}

fn by_position(old: &[Data], new: &[Data]) -> Vec<Step> {
    let step = |index| match (old.get(index), new.get(index)) {
        (Some(old), Some(new)) if old == new => Step::Keep(index),
        (Some(_), Some(_)) => Step::Update(index, index),
        (Some(_), None) => Step::Remove(index),
        (None, _) => Step::Add(index),
    };
    (0..old.len().max(new.len())).map(step).collect()
}

/// Where objects are removed and others added in their place, shows them as changing into each other.
fn pair_up(steps: Vec<Step>, old: &[Data], new: &[Data]) -> Vec<Step> {
    let is_edit = |step: &Step| matches!(step, Step::Remove(_) | Step::Add(_));
    let mut paired = Vec::with_capacity(steps.len());
    for run in steps.chunk_by(|a, b| is_edit(a) && is_edit(b)) {
        let (removed, added): (Vec<Step>, Vec<Step>) = run.iter().partition(|step| matches!(step, Step::Remove(_)));
        let pairs = removed.iter().zip(&added).map_while(|pair| match pair {
            (&Step::Remove(from), &Step::Add(to)) if matches!((&old[from], &new[to]), (Data::Map(_), Data::Map(_))) => {
                Some(Step::Update(from, to))
            }
            _ => None,
        });
        let before = paired.len();
        paired.extend(pairs);
        let used = paired.len() - before;
        paired.extend(removed[used..].iter().chain(&added[used..]));
    }
    paired
}

/// Compares two strings by their JSON or by their lines, if they have either.
fn strings(old: &str, new: &str) -> Option<Shape> {
    if let (Some(old), Some(new)) = (json_in(old), json_in(new)) {
        return Some(Shape::Json(Box::new(Comparison { omit_unset: false }.between(&old, &new, ReplacePaths::NONE))));
    }
    if !old.contains('\n') && !new.contains('\n') {
        return None;
    }
    // When only one of them ends in a newline, its empty last line is the difference.
    let same_ending = old.ends_with('\n') == new.ends_with('\n');
    let split = |text| if same_ending { lines(text) } else { str::split(text, '\n').collect() };
    let old = split(old);
    let new = split(new);
    Some(Shape::Text(fold(align(&old, &new), LINE_CONTEXT, |step| match step {
        Step::Keep(index) => line(Edit::Keep, new[index]),
        Step::Remove(index) => line(Edit::Remove, old[index]),
        Step::Add(index) | Step::Update(_, index) => line(Edit::Add, new[index]),
    })))
}

fn lines(text: &str) -> Vec<&str> {
    text.split_terminator('\n').collect()
}

fn line(edit: Edit, text: &str) -> Line {
    Line { edit, text: text.to_owned() }
}

/// Only a string that changes is shown as JSON.
fn changed_json_in(text: &str, edit: Edit) -> Option<Data> {
    if edit == Edit::Keep { None } else { json_in(text) }
}

fn json_in(text: &str) -> Option<Data> {
    let text = text.trim_ascii();
    if text.starts_with(['{', '[']) { Data::from_json(text, MAX_JSON_DEPTH) } else { None }
}
