//! Answers `GetPlan` from a run's log.
//!
//! A page token is a round and the place in the log where its page starts, so no page depends on a server's memory.

mod changes;
mod values;

use prost::Message;
use tonic::{Code, Status};

pub use self::values::describe;
use crate::data::Schemas;
use crate::refusal::{self, Refusal};
use crate::v1::run_status::Phase;
use crate::v1::watch_run_request::EventKind;
use crate::v1::{Change, ErrorReason, Event, GetPlanRequest, Plan, Run, WatchRunResponse, event};
use crate::{BATCH_BYTES, EncodedEvents};

const DEFAULT_PAGE_SIZE: usize = 100;
const LARGEST_PAGE_SIZE: usize = 1000;

/// Is given a log from its start, and keeps one page of one round's plan.
pub struct PlanReader {
    request: GetPlanRequest,
    /// The sequence number of the event that the page starts in, and how many changes of that event come before it.
    start: (u64, usize),
    /// That of the events which are being read.
    round: u32,
    /// Those of the round's plan are being read.
    is_reading: bool,
    schemas: Schemas,
    page: Plan,
    bytes: usize,
    /// The latest whole page.
    found: Option<Plan>,
}

impl PlanReader {
    pub fn new(mut request: GetPlanRequest) -> Result<Self, Status> {
        let invalid = |message| refusal::status(Code::InvalidArgument, message);
        if request.kinds().count() < request.kinds.len() || request.actions().count() < request.actions.len() {
            return Err(invalid("this server does not know a kind or an action in the filters"));
        }
        let mut start = (0, 0);
        if !request.page_token.is_empty() {
            let token = parse_token(&request.page_token).filter(|(round, _)| [0, *round].contains(&request.round));
            (request.round, start) = token.ok_or_else(|| invalid("the page token is not one that this server gave"))?;
        }
        let (schemas, page) = Default::default();
        Ok(Self { request, start, round: 0, is_reading: false, schemas, page, bytes: 0, found: None })
    }

    /// Says whether the page is done, so that the rest of the log is not needed.
    pub fn read(&mut self, batch: &WatchRunResponse) -> Result<bool, prost::DecodeError> {
        for event in batch.encoded_events() {
            let is_needed = match EncodedEvents::kind_of(&event) {
                EventKind::Unspecified => true,
                EventKind::Schema | EventKind::PlannedChange | EventKind::StoredChange | EventKind::Progress => {
                    self.is_reading && self.page.next_page_token.is_empty()
                }
                _ => false,
            };
            if is_needed {
                self.add(&Event::decode(event)?);
            }
        }
        Ok(self.request.round > 0 && (self.found.is_some() || self.round > self.request.round))
    }

    fn add(&mut self, event: &Event) {
        match &event.event {
            Some(event::Event::Status(status)) => {
                self.round = status.round;
                let page = std::mem::take(&mut self.page);
                if self.is_reading && status.phase() == Phase::Planned {
                    self.found = Some(Plan { status: Some(status.clone()), ..page });
                }
                self.is_reading = status.phase() == Phase::Planning && [0, self.round].contains(&self.request.round);
                self.bytes = 0;
            }
            Some(event::Event::Schema(schema)) => self.schemas.add(schema),
            Some(content) if event.sequence >= self.start.0 => {
                let all = changes::of(content, &self.schemas, self.request.show_sensitive);
                for (index, change) in all.into_iter().enumerate() {
                    self.offer(change, (event.sequence, index));
                }
            }
            _ => {}
        }
    }

    fn offer(&mut self, mut change: Change, place: (u64, usize)) {
        if place < self.start || !self.page.next_page_token.is_empty() || !self.admits(&change) {
            return;
        }
        if self.request.omit_values {
            (change.before, change.after) = (None, None);
        }
        let size = if self.request.page_size == 0 { DEFAULT_PAGE_SIZE } else { self.request.page_size as usize };
        let count = self.page.changes.len();
        self.bytes += change.encoded_len();
        if count == size.min(LARGEST_PAGE_SIZE) || (count > 0 && self.bytes > BATCH_BYTES) {
            self.page.next_page_token = format!("{}.{}.{}", self.round, place.0, place.1);
        } else {
            self.page.changes.push(change);
        }
    }

    fn admits(&self, change: &Change) -> bool {
        let GetPlanRequest { addresses, actions, kinds, .. } = &self.request;
        let is_inside = |outer: &String| {
            let rest = |address: &str| address.strip_prefix(outer.as_str()).map(|rest| rest.chars().next());
            [&change.address, &change.moved_from].iter().any(|it| matches!(rest(it), Some(None | Some('.' | '['))))
        };
        (addresses.is_empty() || addresses.iter().any(is_inside))
            && (actions.is_empty() || actions.iter().any(|action| change.actions.contains(action)))
            && (kinds.is_empty() || kinds.contains(&change.kind))
    }

    pub fn finish(self, run: &Run) -> Result<Plan, Status> {
        self.found.ok_or_else(|| {
            let which =
                if self.request.round == 0 { String::new() } else { format!(" of round {}", self.request.round) };
            let message = format!("run {} has no whole plan{which}: its status is {}", run.id, run.phase().in_words());
            Refusal::new(ErrorReason::NoPlan, message)
                .with("run", &run.id)
                .with("phase", run.phase().as_str_name())
                .into()
        })
    }
}

fn parse_token(token: &str) -> Option<(u32, (u64, usize))> {
    let [round, sequence, index] = token.split('.').collect::<Vec<_>>()[..] else { return None };
    Some((round.parse().ok()?, (sequence.parse().ok()?, index.parse().ok()?)))
}
