//! How each object of a round stands, and which of them a filter or a search keeps.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use stackwire_view::{Action, Component, Object, OutcomeKind, Stage, Verb, WaitReason};

use super::Search;
use crate::log::RoundSnapshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Running,
    /// It waits for a limit, or is being retried.
    Held,
    Failed,
    /// It began, and its result was lost.
    Unknown,
    Deferred,
    Planned,
    Pending,
    /// Its round was to be applied, and has ended without an outcome for it.
    NotApplied,
    Skipped,
    Cancelled,
    Done,
    Unchanged,
    LeftOut,
}

impl State {
    pub fn of(snapshot: &RoundSnapshot<'_>, object: &Object) -> Self {
        match (object.running(), object.wait_reason.as_deref()) {
            (Some(_), _) if snapshot.is_over => return Self::Unknown,
            (Some(_), Some(WaitReason::Limit(_) | WaitReason::Retry { .. } | WaitReason::Settle(_))) => {
                return Self::Held;
            }
            (Some(_), _) => return Self::Running,
            (None, _) => {}
        }
        match object.outcome.as_ref().map(|outcome| outcome.kind) {
            Some(OutcomeKind::Applied | OutcomeKind::Planned) => Self::Done,
            Some(OutcomeKind::Failed) => Self::Failed,
            Some(OutcomeKind::Skipped) => Self::Skipped,
            Some(OutcomeKind::Cancelled) => Self::Cancelled,
            Some(OutcomeKind::Deferred) => Self::Deferred,
            Some(OutcomeKind::LeftOut) => Self::LeftOut,
            Some(OutcomeKind::Unknown | OutcomeKind::Invalid) => Self::Unknown,
            None if object.deferred.is_some() || object.is_undecided => Self::Deferred,
            None if object.has_change() && snapshot.is_over && !snapshot.run.plan_only => Self::NotApplied,
            None if object.has_change() && snapshot.round.stage == Stage::Plan => Self::Planned,
            None if object.has_change() => Self::Pending,
            // What has no planned change, such as an ephemeral resource, stands as its last operation has ended.
            None => match object.operations.last() {
                Some(last) if last.failed => Self::Failed,
                Some(last) if !matches!(last.verb, Verb::Refresh | Verb::Plan) => Self::Done,
                _ => Self::Unchanged,
            },
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Filter {
    #[default]
    All,
    Changes,
    Create,
    Update,
    Destroy,
    Running,
    Held,
    Pending,
    Done,
    Failed,
    Unknown,
    Skipped,
    Cancelled,
    NotApplied,
    Deferred,
    LeftOut,
    /// Destroyed, and not created again.
    Lost,
    Deposed,
    Tainted,
    Drifted,
}

impl Filter {
    #[rustfmt::skip]
    const ALL: [Self; 20] = {
        use Filter::*;
        [
            All, Changes, Create, Update, Destroy, Running, Held, Pending, Done, Failed, Unknown, Skipped, Cancelled,
            NotApplied, Deferred, LeftOut, Lost, Deposed, Tainted, Drifted,
        ]
    };

    pub fn keeps(self, object: &Object, state: State) -> bool {
        let action = if object.deferred.is_some() { None } else { object.action };
        match self {
            Self::All => true,
            Self::Changes => object.has_change() && object.deferred.is_none(),
            Self::Create => matches!(action, Some(Action::Create | Action::CreateAndForget)),
            Self::Update => matches!(action, Some(Action::Update)),
            Self::Destroy => object.will_be_destroyed(),
            Self::Running => matches!(state, State::Running),
            Self::Held => matches!(state, State::Held),
            Self::Pending => matches!(state, State::Pending),
            Self::Done => matches!(state, State::Done),
            Self::Failed => matches!(state, State::Failed),
            Self::Unknown => matches!(state, State::Unknown),
            Self::Skipped => matches!(state, State::Skipped),
            Self::Cancelled => matches!(state, State::Cancelled),
            Self::NotApplied => matches!(state, State::NotApplied),
            Self::Deferred => object.deferred.is_some() || matches!(state, State::Deferred),
            Self::LeftOut => matches!(state, State::LeftOut),
            Self::Lost => object.is_left_destroyed(),
            Self::Deposed => match &object.outcome {
                Some(outcome) if !outcome.left_deposed_key.is_empty() => true,
                _ => !object.deposed_key.is_empty() && !matches!(state, State::Done),
            },
            Self::Tainted => object.is_tainted(),
            Self::Drifted => object.has_drifted(),
        }
    }

    /// How many of `objects` each filter keeps, by its name.
    pub fn counts<'s>(snapshot: &RoundSnapshot<'s>, objects: impl Iterator<Item = &'s Object>) -> Json {
        let mut counts = Self::ALL.map(|filter| (filter, 0_usize));
        for object in objects {
            let state = State::of(snapshot, object);
            for (filter, count) in &mut counts {
                *count += usize::from(filter.keeps(object, state));
            }
        }
        Json::from_iter(counts.map(|(filter, count)| (json!(filter).as_str().unwrap_or_default().to_owned(), count)))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Selection {
    pub search: Search,
    pub filter: Filter,
    /// The address of a component block or instance. Empty for all.
    pub component: String,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.filter == Filter::All && self.search.is_empty()
    }

    pub fn includes(&self, component: &Component) -> bool {
        ["", &component.block, &component.address].contains(&self.component.as_str())
    }

    /// Each chosen component instance with its chosen objects, by address.
    pub fn of<'s>(&self, snapshot: &RoundSnapshot<'s>) -> Vec<(&'s Component, Vec<&'s Object>)> {
        let keeps = |object: &&Object| {
            self.filter.keeps(object, State::of(snapshot, object)) && self.search.finds(&[&object.address])
        };
        let round = snapshot.round;
        let chosen = snapshot.layout.groups.iter().filter(|group| self.includes(group.component(round)));
        chosen.map(|group| (group.component(round), group.objects(round).filter(keeps).collect())).collect()
    }

    /// What each filter would keep of this component and search. Null where the summary's counts hold.
    pub fn counts(&self, snapshot: &RoundSnapshot<'_>) -> Json {
        if self.component.is_empty() && self.search.is_empty() {
            return Json::Null;
        }
        let round = snapshot.round;
        let is_kept = |it: &&Object| self.includes(&round[it.component]) && self.search.finds(&[&it.address]);
        Filter::counts(snapshot, round.objects.iter().filter(is_kept))
    }
}
