//! The plan of a round as one list of diffs, with whatever destroys something at its head.

use serde_json::{Value as Json, json};
use stackwire_proto::v1::stored_change::Kind;
use stackwire_view::{Action, Component, Expansion, Invocation, Object, OutputChange, StoredChange};

use super::selection::{Filter, Selection};
use super::{Window, objects};
use crate::log::RoundSnapshot;

enum Entry<'s> {
    Object(&'s Object),
    /// A component instance that goes as a whole.
    Component(&'s Component),
    Invocation(&'s Invocation),
    /// A component or an embedded stack whose `for_each` is not known.
    Unexpanded(&'s str, &'s [String]),
    Output(&'s str, &'s OutputChange),
    Stored(&'s StoredChange),
}

impl Entry<'_> {
    fn rank(&self) -> u8 {
        match self {
            Self::Component(_) => 0,
            Self::Object(object) if object.will_be_destroyed() => 1,
            Self::Object(object) if object.deferred.is_some() || object.is_undecided => 4,
            Self::Object(object) if !object.has_change() => 3,
            Self::Object(_) | Self::Invocation(_) => 2,
            Self::Unexpanded(..) => 4,
            Self::Output(..) | Self::Stored(_) => 5,
        }
    }
}

pub fn plan(snapshot: &RoundSnapshot<'_>, selection: &Selection, window: Window) -> Json {
    let round = snapshot.round;
    let shows =
        |filter, address: &str| [Filter::All, filter].contains(&selection.filter) && selection.search.finds(&[address]);
    let is_whole_stack = selection.component.is_empty();
    let is_notable = |object: &&Object| {
        object.has_change() || object.deferred.is_some() || object.is_undecided || object.has_drifted()
    };
    let mut entries = Vec::new();
    for (component, objects) in selection.of(snapshot) {
        let filter = match component.action {
            _ if component.is_deferred() => None,
            Some(Action::Destroy) => Some(Filter::Destroy),
            Some(Action::Forget) => Some(Filter::Changes),
            _ => None,
        };
        if filter.is_some_and(|filter| shows(filter, &component.address)) {
            entries.push(Entry::Component(component));
        }
        entries.extend(objects.into_iter().filter(is_notable).map(Entry::Object));
    }
    let invocations = round
        .invocations
        .iter()
        .filter(|it| selection.includes(&round[it.component]) && shows(Filter::Changes, &it.address));
    entries.extend(invocations.map(Entry::Invocation));
    for (address, (block, expansion)) in &round.expansions {
        if let Expansion::Unknown(existing) = expansion
            && (is_whole_stack || [address, block].contains(&&selection.component))
            && shows(Filter::Deferred, address)
        {
            entries.push(Entry::Unexpanded(address, existing));
        }
    }
    for (name, change) in &round.output_changes {
        let is_shown = change.action != Action::Keep && shows(Filter::Changes, &format!("output.{name}"));
        if is_shown && is_whole_stack {
            entries.push(Entry::Output(name, change));
        }
    }
    let is_chosen = |change: &&StoredChange| {
        is_whole_stack || round.components.iter().any(|it| selection.includes(it) && is_inside(change, it))
    };
    let stored = round.stored_changes.iter().filter(is_chosen);
    entries.extend(stored.filter(|it| shows(Filter::Changes, &it.label())).map(Entry::Stored));
    entries.sort_by_key(Entry::rank);
    let mut shown = window.show(&entries, |entry| describe(snapshot, entry));
    shown["counts"] = selection.counts(snapshot);
    shown
}

/// What the plan does to the stack's outputs, and to those that it publishes.
pub fn outputs(snapshot: &RoundSnapshot<'_>, window: Window) -> Json {
    let round = snapshot.round;
    let own = round.output_changes.iter().filter(|(_, change)| change.action != Action::Keep);
    let published = round.stored_changes.iter().filter(|change| change.kind == Kind::PublishedOutput);
    let entries = published.map(Entry::Stored).chain(own.map(|(name, change)| Entry::Output(name, change)));
    window.show(&Vec::from_iter(entries), |entry| describe(snapshot, entry))
}

fn is_inside(change: &StoredChange, component: &Component) -> bool {
    change.label().strip_prefix(&component.address).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn describe(snapshot: &RoundSnapshot<'_>, entry: &Entry<'_>) -> Json {
    match entry {
        Entry::Object(object) => {
            let mut described = objects::identity(snapshot, object);
            described["change"] = json!(object.change());
            described["drift"] = json!(object.drift());
            described
        }
        Entry::Component(component) => {
            json!({"kind": "removal", "label": component.address, "action": component.action})
        }
        Entry::Invocation(Invocation { address, trigger, deferred, config, .. }) => {
            json!({"kind": "invocation", "label": address, "trigger": trigger, "deferred": deferred, "config": config})
        }
        Entry::Stored(change) => json!({
            "kind": "stored", "label": change.label(), "words": change.words(),
            "isLoss": change.values.action == Action::Destroy, "lines": change.lines(), "users": change.users,
        }),
        Entry::Unexpanded(address, existing) => json!({"kind": "unexpanded", "label": address, "existing": existing}),
        Entry::Output(name, change) => {
            json!({"kind": "output", "label": format!("output.{name}"), "lines": change.lines(name)})
        }
    }
}
