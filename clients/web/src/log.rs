//! A run's events, and the view that they fold into: the latest, or the one at any earlier event.
//!
//! Invariant: the view at an event is the same by whichever way it was reached.

use std::time::{Duration, SystemTime};

use prost::Message;
use serde::Deserialize;
use stackwire_proto::v1::{Diagnostic, Event, Run, RunStatus};
use stackwire_view::{Component, Object, ObjectId, Round, RunView, Stage, Update, natural_order};

pub(super) struct Log {
    /// As it was when the log was opened.
    pub run: Run,
    /// The events, encoded, one after another.
    bytes: Vec<u8>,
    /// For each event, where it starts in `bytes` and when it happened.
    entries: Vec<(usize, Duration)>,
    origin: Option<SystemTime>,
    is_closed: bool,
    latest: Fold,
    /// Where the scrubber was last, so that playing costs only the events in between.
    past: Fold,
}

/// Which view is asked for.
#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct Moment {
    /// After this event, and not the latest.
    pub at: Option<u64>,
    /// This round, and not the one that is under way then.
    pub round: Option<u32>,
}

/// One round of a run at one moment.
pub(super) struct RoundSnapshot<'l> {
    pub run: &'l Run,
    pub view: &'l RunView,
    pub round: &'l Round,
    pub layout: &'l Layout,
    /// Those of this round. The first round also has those that came before it.
    pub diagnostics: &'l [Diagnostic],
    pub sequence: u64,
    /// The time that what is still running is measured against.
    pub now: Duration,
    /// Nothing more happens in this round.
    pub is_over: bool,
}

#[derive(Default)]
struct Fold {
    view: RunView,
    sequence: u64,
    /// One for each of the view's rounds.
    layouts: Vec<Layout>,
}

/// What the page needs to know of a round besides its view.
#[derive(Default)]
pub(super) struct Layout {
    round: u32,
    pub began: Duration,
    pub apply_began: Option<Duration>,
    /// Its latest status.
    pub status: RunStatus,
    /// The object whose operation has ended last in the plan, and in the apply. Events can share a time.
    pub last_planned: Option<ObjectId>,
    pub last_applied: Option<ObjectId>,
    first_diagnostic: usize,
    /// By address.
    pub groups: Vec<Group>,
}

/// A component instance.
pub(super) struct Group {
    index: usize,
    /// By address.
    objects: Vec<ObjectId>,
}

impl Log {
    pub fn new(run: Run) -> Self {
        Self {
            run,
            bytes: Vec::new(),
            entries: Vec::new(),
            origin: None,
            is_closed: false,
            latest: Fold::default(),
            past: Fold::default(),
        }
    }

    pub fn push(&mut self, event: &Event) {
        self.origin = self.origin.or_else(|| event.time?.try_into().ok());
        self.latest.push(event);
        self.entries.push((self.bytes.len(), self.latest.view.elapsed));
        self.bytes.extend(event.encode_length_delimited_to_vec());
    }

    /// Says that no more events will come, even if the run has not ended.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    pub fn is_live(&self) -> bool {
        !self.is_closed && !self.latest.view.has_ended()
    }

    pub fn last_sequence(&self) -> u64 {
        self.latest.sequence
    }

    pub fn length(&self) -> Duration {
        self.latest.view.elapsed
    }

    /// The last event that had happened by `time`.
    pub fn sequence_at(&self, time: Duration) -> u64 {
        self.entries.partition_point(|&(_, happened)| happened <= time) as u64
    }

    pub fn snapshot(&mut self, moment: Moment) -> RoundSnapshot<'_> {
        let at = moment.at.filter(|&at| at < self.last_sequence());
        let clock =
            if at.is_none() && self.is_live() { self.origin.and_then(|origin| origin.elapsed().ok()) } else { None };
        let fold = match at {
            Some(at) => {
                self.seek_to(at);
                &mut self.past
            }
            None => &mut self.latest,
        };
        fold.open_layout();
        let Fold { view, sequence, layouts } = fold;
        let earlier = view.earlier_rounds.iter().position(|round| Some(round.number) == moment.round);
        let round = earlier.map_or(&view.round, |index| &view.earlier_rounds[index]);
        let index = earlier.unwrap_or(view.earlier_rounds.len());
        let last_diagnostic = layouts.get(index + 1).map_or(view.diagnostics.len(), |next| next.first_diagnostic);
        let layout = &mut layouts[index];
        layout.add_new(round);
        let diagnostics = &view.diagnostics[layout.first_diagnostic..last_diagnostic];
        let now = view.elapsed.max(clock.unwrap_or_default());
        let is_over = earlier.is_some() || view.has_ended();
        RoundSnapshot { run: &self.run, view, round, layout, diagnostics, sequence: *sequence, now, is_over }
    }

    fn seek_to(&mut self, sequence: u64) {
        if sequence < self.past.sequence {
            self.past = Fold::default();
        }
        for &(start, _) in &self.entries[self.past.sequence as usize..sequence as usize] {
            self.past.push(&Event::decode_length_delimited(&self.bytes[start..]).unwrap_or_default());
        }
    }
}

impl Fold {
    fn push(&mut self, event: &Event) {
        let update = self.view.fold(event);
        self.sequence += 1;
        self.open_layout();
        let layout = &mut self.layouts[self.view.earlier_rounds.len()];
        match (update, self.view.round.stage) {
            (Some(Update::Ended(id)), Stage::Plan) => layout.last_planned = Some(id),
            (Some(Update::Ended(id)), Stage::Apply) => layout.last_applied = Some(id),
            _ => {}
        }
        if let Some(status) = event.status() {
            layout.status.clone_from(status);
        }
    }

    /// Makes sure that the last layout is that of the current round.
    fn open_layout(&mut self) {
        let RunView { earlier_rounds, round, elapsed, diagnostics, .. } = &self.view;
        let index = earlier_rounds.len();
        if self.layouts.get(index).is_none_or(|layout| layout.round != round.number) {
            self.layouts.truncate(index);
            let first_diagnostic = if index == 0 { 0 } else { diagnostics.len() };
            self.layouts.push(Layout { round: round.number, began: *elapsed, first_diagnostic, ..Layout::default() });
        }
        if round.stage == Stage::Apply {
            self.layouts[index].apply_began.get_or_insert(*elapsed);
        }
    }
}

impl Layout {
    /// Adds the new components and objects, in order. A stable sort takes linear time over what is in order already.
    fn add_new(&mut self, round: &Round) {
        let known = self.groups.len();
        if known < round.components.len() {
            self.groups.extend((known..round.components.len()).map(|index| Group { index, objects: Vec::new() }));
            self.groups.sort_by(|a, b| natural_order(&a.component(round).address, &b.component(round).address));
        }
        for group in &mut self.groups {
            let new = &group.component(round).objects[group.objects.len()..];
            if !new.is_empty() {
                group.objects.extend(new);
                group.objects.sort_by(|&a, &b| {
                    let a = &round[a];
                    let b = &round[b];
                    natural_order(&a.address, &b.address).then_with(|| a.deposed_key.cmp(&b.deposed_key))
                });
            }
        }
    }
}

impl Group {
    pub fn component<'r>(&self, round: &'r Round) -> &'r Component {
        &round.components[self.index]
    }

    pub fn objects<'r>(&'r self, round: &'r Round) -> impl Iterator<Item = &'r Object> {
        self.objects.iter().map(|&id| &round[id])
    }
}
