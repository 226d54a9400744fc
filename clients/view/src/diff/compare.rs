//! Builds a [`Diff`] from two values.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;
use stackwire_proto::data::{Data, Kind, Paths, is_placeholder};

use super::matching::{distinguishing_keys, has_secret, match_members};
use super::sequence::{Step, fold};
use super::{Diff, Edit, Form, Row, Shape, text};

/// Unchanged attributes that are shown all the same, because they say which object this is.
const IDENTIFYING: [&str; 2] = ["id", "name"];
/// How many unchanged rows stay in sight on each side of a change.
const ITEM_CONTEXT: usize = 1;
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
pub(super) struct Comparison<'a> {
    /// The attributes of objects are those of a schema, so a null one is one that is not set.
    has_schema: bool,
    /// The two values are members of a list at different positions. Secrets are hidden by position, so nothing says
    /// whether theirs are the same.
    has_moved: bool,
    /// Further keys that are shown although they are unchanged, because they tell this member from the others.
    shown_keys: Option<&'a BTreeSet<&'a str>>,
}

impl Comparison<'_> {
    pub const OF_RESOURCE: Self = Self { has_schema: true, has_moved: false, shown_keys: None };
    pub const OF_VALUE: Self = Self { has_schema: false, ..Self::OF_RESOURCE };

    /// For the members of `data`.
    fn within(self, data: &Data) -> Self {
        Self { has_schema: self.has_schema && !matches!(data, Data::Typed(Kind::Dynamic(_), _)), ..self }
    }

    /// Whether a null among the members of `map` stands for no value at all.
    fn omits_unset(self, map: &Data) -> bool {
        self.has_schema && map.kind() != Some(&Kind::Map)
    }

    /// Compares two values of which a null one counts as absent.
    pub fn attribute(self, old: &Data, new: &Data, replace: ReplacePaths<'_>) -> Diff {
        let (data, edit) = match (old.is_null(), new.is_null()) {
            (true, true) => (&Data::Null, Edit::Keep),
            (true, false) => (new, Edit::Add),
            (false, true) => (old, Edit::Remove),
            (false, false) => return self.between(old, new, replace),
        };
        let hidden = edit != Edit::Keep && [old, new].iter().any(|side| matches!(side, Data::Sensitive(_)));
        replace.mark(if hidden { Diff::new(edit, Shape::Sensitive) } else { self.whole(data, edit) })
    }

    /// A value that is added, removed or kept as a whole.
    pub fn whole(self, data: &Data, edit: Edit) -> Diff {
        let inner = self.within(data);
        let shape = match data.untyped() {
            Data::Null | Data::Typed(..) => Shape::Null,
            Data::Unknown => Shape::Unknown,
            Data::Bool(value) => Shape::Bool(*value),
            Data::Number(text) => Shape::Number(text.clone()),
            Data::Sensitive(_) => Shape::Sensitive,
            Data::String(text) if is_placeholder(text) => Shape::Sensitive,
            Data::String(text) => match changed_json_in(text, edit) {
                Some(json) => Shape::Json(Box::new(Self::OF_VALUE.whole(&json, edit))),
                None => text::whole(text, edit),
            },
            Data::List(items) => Shape::List(items.iter().map(|item| Row::Shown(inner.whole(item, edit))).collect()),
            Data::Map(entries) => {
                let set = entries.iter().filter(|(_, member)| !(inner.omits_unset(data) && is_unset(member)));
                let entries = set.map(|(key, member)| (key.clone(), inner.whole(member, edit)));
                Shape::Map { entries: entries.collect(), folded: 0 }
            }
        };
        Diff { form: form_of(data), ..Diff::new(edit, shape) }
    }

    fn is_unchanged(self, old: &Data, new: &Data) -> bool {
        old == new && !(self.has_moved && has_secret(new))
    }

    fn between(self, old: &Data, new: &Data, replace: ReplacePaths<'_>) -> Diff {
        if self.is_unchanged(old, new) {
            return replace.mark(self.whole(new, Edit::Keep));
        }
        let inner = self.within(new);
        let update = |shape| Diff::new(Edit::Update, shape);
        let hidden =
            |data: &Data| matches!(data, Data::Sensitive(_)) || matches!(data, Data::String(it) if is_placeholder(it));
        let diff = match (old.untyped(), new.untyped()) {
            (old, new) if self.has_moved && hidden(old) && hidden(new) => {
                update(Shape::Sensitive).with_note("may have changed")
            }
            (Data::Sensitive(_), Data::Sensitive(_)) => update(Shape::Sensitive),
            (Data::Sensitive(_), Data::Unknown) => self.swap(old, new),
            (Data::Sensitive(_), _) => update(Shape::Sensitive).with_note("stops being sensitive"),
            (_, Data::Sensitive(_)) => update(Shape::Sensitive).with_note("becomes sensitive"),
            (old, new) if hidden(old) && hidden(new) => update(Shape::Sensitive),
            _ if old != new && is_same_value(old, new) && differ_in_own_type(old, new) => {
                Diff { edit: Edit::Update, ..self.whole(new, Edit::Keep) }.with_note(change_of_type(old, new))
            }
            (Data::Map(old_entries), Data::Map(new_entries)) => {
                let omits_unset = inner.omits_unset(old) && inner.omits_unset(new);
                Diff { form: form_of(new), ..update(inner.maps(old_entries, new_entries, omits_unset, replace)) }
            }
            (Data::List(old_items), Data::List(new_items)) => {
                let is_set = [old, new].iter().all(|side| side.kind().is_some_and(Kind::is_set));
                let context = if form_of(new) == Form::Blocks || is_set { 0 } else { ITEM_CONTEXT };
                Diff { form: form_of(new), ..update(inner.lists(old_items, new_items, is_set, context, replace)) }
            }
            (Data::String(old_text), Data::String(new_text)) => strings(old_text, new_text),
            _ => self.swap(old, new),
        };
        replace.mark(diff)
    }

    fn swap(self, old: &Data, new: &Data) -> Diff {
        let old = Box::new(self.whole(old, Edit::Remove));
        Diff::new(Edit::Update, Shape::Swap { old, new: Box::new(self.whole(new, Edit::Add)) })
    }

    fn maps(
        self,
        old: &BTreeMap<String, Data>,
        new: &BTreeMap<String, Data>,
        omits_unset: bool,
        replace: ReplacePaths<'_>,
    ) -> Shape {
        let is_identifying =
            |key: &str| IDENTIFYING.contains(&key) || self.shown_keys.is_some_and(|keys| keys.contains(key));
        let inner = Comparison { shown_keys: None, ..self };
        let mut entries = Vec::new();
        let mut folded = 0;
        for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let replace = replace.key(key);
            let diff = match (old.get(key), new.get(key)) {
                (Some(old), Some(new))
                    if replace.0.is_none() && omits_unset && is_unset(old) && old.unmarked() == new.unmarked() =>
                {
                    continue;
                }
                (Some(old), Some(new))
                    if replace.0.is_none() && self.is_unchanged(old, new) && !is_identifying(key) =>
                {
                    folded += 1;
                    continue;
                }
                (Some(old), Some(new)) if omits_unset => inner.attribute(old, new, replace),
                (Some(old), Some(new)) => inner.between(old, new, replace),
                (Some(old), None) => replace.mark(inner.whole(old, Edit::Remove)),
                (None, Some(new)) => replace.mark(inner.whole(new, Edit::Add)),
                (None, None) => continue,
            };
            entries.push((key.clone(), diff));
        }
        Shape::Map { entries, folded }
    }

    fn lists(self, old: &[Data], new: &[Data], is_set: bool, context: usize, replace: ReplacePaths<'_>) -> Shape {
        let mut steps = match_members(old, new, is_set);
        for step in &mut steps {
            if let Step::Keep(from, to) = *step
                && !(Comparison { has_moved: self.has_moved || from != to, ..self }).is_unchanged(&old[from], &new[to])
            {
                *step = Step::Update(from, to);
            }
        }
        let shown_keys = distinguishing_keys(old, new);
        Shape::List(fold(steps, context, |step| match step {
            Step::Keep(_, index) => self.whole(&new[index], Edit::Keep),
            Step::Remove(index) => replace.index(index).mark(self.whole(&old[index], Edit::Remove)),
            Step::Add(index) => replace.index(index).mark(self.whole(&new[index], Edit::Add)),
            Step::Update(from, to) => {
                let has_moved = self.has_moved || from != to;
                let member = Comparison { has_moved, shown_keys: Some(&shown_keys), has_schema: self.has_schema };
                member.between(&old[from], &new[to], replace.index(to))
            }
        }))
    }
}

fn form_of(data: &Data) -> Form {
    match data.kind() {
        Some(Kind::Block) => Form::Block,
        Some(Kind::BlockList | Kind::BlockSet | Kind::BlockMap) => Form::Blocks,
        _ => Form::Value,
    }
}

/// Null, or no blocks. Without a schema, any empty list may be a block that is not there.
fn is_unset(data: &Data) -> bool {
    match data.untyped() {
        Data::List(items) => items.is_empty() && (data.kind().is_none() || form_of(data) == Form::Blocks),
        Data::Map(entries) => entries.is_empty() && form_of(data) == Form::Blocks,
        _ => data.is_null(),
    }
}

/// Whether they are equal but for their types.
fn is_same_value(old: &Data, new: &Data) -> bool {
    match (old.untyped(), new.untyped()) {
        (Data::List(old), Data::List(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(a, b)| is_same_value(a, b))
        }
        (Data::Map(old), Data::Map(new)) => {
            old.keys().eq(new.keys()) && old.values().zip(new.values()).all(|(a, b)| is_same_value(a, b))
        }
        (old, new) => old == new,
    }
}

/// If they do not, a change of type is in one of their members, and is shown there.
fn differ_in_own_type(old: &Data, new: &Data) -> bool {
    old.kind() != new.kind() || old.untyped() == new.untyped()
}

fn change_of_type(old: &Data, new: &Data) -> String {
    let name = |data: &Data| match data {
        Data::Typed(Kind::Dynamic(json), _) => type_name(&serde_json::from_str(json).unwrap_or_default()),
        Data::Typed(kind, _) => format!("{kind:?}").to_lowercase(),
        _ => String::new(),
    };
    match (name(old), name(new)) {
        (old, new) if old == new || old.is_empty() || new.is_empty() => "only its type changes".to_owned(),
        (old, new) => format!("only its type changes: {old} -> {new}"),
    }
}

/// Such as `list(string)`. The members of an object or a tuple are left out.
fn type_name(ty: &Json) -> String {
    match ty[0].as_str().or(ty.as_str()).unwrap_or_default() {
        collection @ ("list" | "set" | "map") => format!("{collection}({})", type_name(&ty[1])),
        other => other.to_owned(),
    }
}

/// Compares two strings that differ by their JSON, if they hold some.
fn strings(old: &str, new: &str) -> Diff {
    match (json_in(old), json_in(new)) {
        (Some(one), Some(other)) if one == other => {
            text::between(old, new).with_note("the same JSON, but for its spacing or key order")
        }
        (Some(old), Some(new)) => {
            Diff::new(Edit::Update, Shape::Json(Box::new(Comparison::OF_VALUE.between(&old, &new, ReplacePaths::NONE))))
        }
        _ => text::between(old, new),
    }
}

/// Only a string that changes is shown as JSON.
fn changed_json_in(text: &str, edit: Edit) -> Option<Data> {
    if edit == Edit::Keep { None } else { json_in(text) }
}

fn json_in(text: &str) -> Option<Data> {
    let text = text.trim_ascii();
    if text.starts_with(['{', '[']) { Data::from_json(text, MAX_JSON_DEPTH) } else { None }
}
