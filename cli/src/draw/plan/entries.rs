//! What a plan has to say, in order and in words, for the formats that people read.

use anstyle::Style;
use stackwire_proto::v1::{RunStatus, stored_change};
use stackwire_view::diff::{Line, entry_lines, quoted};
use stackwire_view::{
    Action, Change, Component, Drift, Expansion, Invocation, Object, Round, StoredChange, deferral_text,
};

use crate::terminal::text::{CYAN, DIM, GREEN, PLAIN, RED, YELLOW};

/// What happens to one address.
#[derive(Clone)]
pub struct Entry<'r> {
    /// The component instance that it belongs to. Empty if there is none.
    pub component: &'r str,
    pub mark: (&'static str, Style),
    pub subject: String,
    /// Completes a sentence that starts with the subject.
    pub words: String,
    /// Something is destroyed or withdrawn.
    pub is_loss: bool,
    /// Its import or its move, where `words` are about another action.
    pub first_step: Option<String>,
    pub remarks: Vec<String>,
    pub lines: Vec<Line>,
}

/// Entries in order. An object's is made only when it is read, since a million would not fit in memory.
#[derive(Default)]
pub struct List<'r>(Vec<Source<'r>>);

enum Source<'r> {
    Drift(&'r Component, &'r Object),
    Change(&'r Component, &'r Object),
    Made(Box<Entry<'r>>),
}

impl<'r> List<'r> {
    fn push(&mut self, entry: Entry<'r>) {
        self.0.push(Source::Made(entry.into()));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Entry<'r>> {
        self.0.iter().filter_map(|source| match *source {
            Source::Drift(component, object) => Some(of_drift(&component.address, object, object.drift()?)),
            Source::Change(component, object) => Some(of_change(&component.address, object, object.change()?)),
            Source::Made(ref entry) => Some(Entry::clone(entry)),
        })
    }
}

#[derive(Default)]
pub struct Entries<'r> {
    pub drift: List<'r>,
    /// The component instances that go as a whole.
    pub removals: List<'r>,
    pub changes: List<'r>,
    pub deferred: List<'r>,
    /// The name of each, with what happens to it.
    pub outputs: Vec<(&'r str, Action)>,
    pub output_lines: Vec<Line>,
    pub published: List<'r>,
    pub stored: List<'r>,
    pub destroyed: Vec<&'r Object>,
}

const DEFERRED: (&str, Style) = ("?", DIM);

impl<'r> Entry<'r> {
    fn new(
        component: &'r str,
        mark: (&'static str, Style),
        subject: impl Into<String>,
        words: impl Into<String>,
    ) -> Self {
        Self {
            component,
            mark,
            subject: subject.into(),
            words: words.into(),
            is_loss: false,
            first_step: None,
            remarks: Vec::new(),
            lines: Vec::new(),
        }
    }

    fn because(mut self, reason: Option<&str>) -> Self {
        self.remarks.extend(reason.map(|reason| format!("because {reason}")));
        self
    }
}

impl<'r> Entries<'r> {
    pub fn new(round: &'r Round, status: &RunStatus) -> Self {
        let mut all = Self::default();
        for component in round.sorted_components() {
            let address = &*component.address;
            match component.action {
                Some(Action::Destroy) if !component.is_deferred() => {
                    all.removals.push(Entry::new(address, ("", PLAIN), address, "is removed, with all its objects"))
                }
                Some(Action::Forget) if !component.is_deferred() => all.removals.push(Entry::new(
                    address,
                    ("", PLAIN),
                    address,
                    "is forgotten; its objects stay as they are",
                )),
                _ => {}
            }
            round.notable_objects(component).into_iter().for_each(|object| all.add_object(component, object));
        }
        let mut invocations: Vec<_> = round.invocations.iter().collect();
        invocations.sort_by_key(|invocation| (&invocation.address, &invocation.trigger));
        for invocation in invocations {
            let entry = of_invocation(&round[invocation.component].address, invocation);
            if invocation.deferred.is_some() { all.deferred.push(entry) } else { all.changes.push(entry) }
        }
        for (address, (_, expansion)) in &round.expansions {
            let Expansion::Unknown(existing) = expansion else { continue };
            let mut entry =
                Entry::new("", DEFERRED, address, "is deferred").because(Some("its for_each is not known yet"));
            entry.remarks.extend(
                existing.iter().map(|it| format!("{it} exists, and a later round may find it no longer declared")),
            );
            all.deferred.push(entry);
        }
        if all.deferred.is_empty() {
            let entry = |address: &str, reason| {
                Entry::new("", DEFERRED, address, "is deferred").because(Some(deferral_text(reason)))
            };
            status.deferrals.iter().for_each(|it| all.deferred.push(entry(&it.address, it.reason())));
        }
        let changed = round.output_changes.iter().filter(|(_, change)| change.action != Action::Keep);
        all.outputs = changed.clone().map(|(name, change)| (name.as_str(), change.action)).collect();
        all.output_lines =
            entry_lines(&Vec::from_iter(changed.filter_map(|(name, change)| Some((name.clone(), change.diff()?)))));
        for change in &round.stored_changes {
            let is_published = change.kind == stored_change::Kind::PublishedOutput;
            if is_published {
                all.published.push(of_stored_change(change))
            } else {
                all.stored.push(of_stored_change(change))
            }
        }
        all
    }

    fn add_object(&mut self, component: &'r Component, object: &'r Object) {
        if object.has_drifted() {
            self.drift.0.push(Source::Drift(component, object));
        }
        if object.shows_change() {
            let list = if object.deferred.is_some() { &mut self.deferred } else { &mut self.changes };
            list.0.push(Source::Change(component, object));
        }
        if object.is_undecided {
            let words = "exists, and a later round MAY DESTROY it";
            let entry = Entry::new(&component.address, DEFERRED, object.label(), words);
            self.deferred.push(entry.because(Some("its count or for_each is not known yet")));
        }
        if object.will_be_destroyed() {
            self.destroyed.push(object);
        }
    }

    /// Whether there is anything for the totals to stand under.
    pub fn has_any(&self, status: &RunStatus) -> bool {
        status.has_changes || [&self.removals, &self.changes, &self.deferred].iter().any(|list| !list.is_empty())
    }
}

fn of_drift<'r>(component: &'r str, object: &Object, Drift { is_gone, lines }: Drift) -> Entry<'r> {
    let words = if is_gone { "no longer exists" } else { "has changed" };
    Entry { lines, ..Entry::new(component, ("!", YELLOW), object.label(), words) }
}

fn of_change<'r>(component: &'r str, object: &Object, change: Change) -> Entry<'r> {
    let (mark, outcome) = match change.action {
        Action::Keep if change.import_id.is_some() => (("<-", CYAN), "imported"),
        Action::Keep if change.moved_from.is_some() => (("->", CYAN), "moved"),
        Action::Keep => (("", PLAIN), "left as it is"),
        Action::Read => (("<=", CYAN), "read during apply"),
        Action::Create => (("+", GREEN), "created"),
        Action::Update => (("~", YELLOW), "updated in place"),
        Action::Destroy => (("-", RED), "DESTROYED"),
        Action::Forget => ((".", YELLOW), "forgotten: it stays as it is, but leaves the state"),
        Action::DestroyThenCreate => (("-/+", RED), "REPLACED: destroyed, then created"),
        Action::CreateThenDestroy => (("+/-", RED), "REPLACED: created, then the old one destroyed"),
        Action::CreateAndForget => (("+/.", YELLOW), "created anew, and the old one forgotten"),
    };
    let mut entry = if change.deferred.is_some() {
        let mut entry = Entry::new(component, DEFERRED, object.label(), "is deferred").because(change.deferred);
        entry.remarks.push(format!("as far as is known, it would be {outcome}"));
        entry
    } else {
        let entry = Entry::new(component, mark, object.label(), format!("will be {outcome}")).because(change.reason);
        Entry { is_loss: change.action.destroys(), ..entry }
    };
    entry.remarks.extend(
        object.shared_with.iter().map(|other| format!("it is not deleted, since {other} holds the same object")),
    );
    entry.first_step = match &change.moved_from {
        Some(previous) => Some(format!("moved from {previous}")),
        None if change.import_id.is_some() && change.action != Action::Keep => Some("imported first".to_owned()),
        None => None,
    };
    entry.remarks.extend(change.moved_from.map(|previous| format!("moved from {previous}")));
    if let Some(id) = change.import_id.as_deref().filter(|id| !id.is_empty() || change.action != Action::Keep) {
        entry.remarks.push(format!(
            "imported from {}",
            if id.is_empty() { "an existing object".to_owned() } else { quoted(id) }
        ));
    }
    if change.action != Action::Keep || change.import_id.is_some() {
        entry.lines = change.lines;
    }
    entry
}

fn of_invocation<'r>(component: &'r str, invocation: &Invocation) -> Entry<'r> {
    let when = invocation.trigger.as_ref().map(|trigger| format!(" {trigger}")).unwrap_or_default();
    let entry = match invocation.deferred {
        Some(_) => Entry::new(component, DEFERRED, &invocation.address, "is deferred").because(invocation.deferred),
        None => Entry::new(component, (">", CYAN), &invocation.address, format!("will be invoked{when}")),
    };
    Entry { lines: invocation.config.clone(), ..entry }
}

pub fn mark_of_value(action: Action) -> (&'static str, Style) {
    match action {
        Action::Create => ("+", GREEN),
        Action::Destroy => ("-", RED),
        _ => ("~", YELLOW),
    }
}

fn of_stored_change<'r>(change: &StoredChange) -> Entry<'r> {
    let mut entry = Entry::new("", mark_of_value(change.values.action), change.label(), change.words());
    if !change.users.is_empty() {
        entry.remarks.push(format!("used by {}", change.users));
    }
    Entry { is_loss: change.values.action == Action::Destroy, lines: change.lines(), ..entry }
}
