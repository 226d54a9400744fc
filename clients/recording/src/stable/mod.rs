//! Writes a run so that another run of the same stack gives the same bytes.
//!
//! The events between two statuses are put in one order, and what was drawn at random is numbered in that order.

mod order;
mod placeholders;

use std::io::{self, Write};

use prost::Message;
use serde_json::Value as Json;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{Decision, Event, Run, event};

use self::order::Order;
use self::placeholders::Placeholders;
use crate::compare::without_timing;
use crate::format::Entry;
use crate::write::line;
use crate::{Recorder, Secrets, json, redact, unchanged};

const RUN_ID: &str = "run-1";
const SOMEONE: &str = "someone";

/// Writes the whole of a run as a recording that suits a golden file. Says how many events that holds.
pub fn write_stable(mut out: impl Write, run: &Run, events: Vec<Event>, secrets: Secrets) -> io::Result<usize> {
    let Run { stack, deployment, mode, plan_only, require_approval, auto_approve, .. } = run.clone();
    let header = Run {
        id: RUN_ID.to_owned(),
        stack,
        deployment,
        mode,
        plan_only,
        require_approval,
        auto_approve,
        ..Run::default()
    };
    Recorder::new(&mut out, &header, secrets)?;

    let mut placeholders = Placeholders::new(&run.id, RUN_ID);
    let mut order = Order::default();
    let mut stretch = Vec::new();
    let mut write = |stretch: &mut Vec<Json>| -> io::Result<()> {
        placeholders.substitute(stretch);
        order.sort(stretch);
        placeholders.assign(stretch);
        let entry = |event| Entry { at: Some(0.0), event: Some(event), ..Entry::default() };
        stretch.drain(..).try_for_each(|event| out.write_all(&line(&entry(event))?))
    };
    let mut sentences = Vec::new();
    let mut count = 0;
    let is_dropped = if unchanged::are_counted(&events) { unchanged::find(&events) } else { vec![false; events.len()] };
    for (Event { event, round, stage, .. }, _) in events.into_iter().zip(is_dropped).filter(|(_, it)| !it) {
        let Some(mut event) = event.and_then(|event| anonymous(event, &mut sentences)) else { continue };
        if secrets == Secrets::LeftOut {
            redact(&mut event);
        }
        let is_status = matches!(event, event::Event::Status(_));
        let bare = Event { event: Some(event), round, stage, ..Event::default() };
        stretch.push(json::to_recorded(json::descriptor(json::EVENT)?, &bare.encode_to_vec())?);
        count += 1;
        if is_status {
            write(&mut stretch)?;
        }
    }
    write(&mut stretch)?;
    out.write_all(&line(&Entry::closing())?)?;
    out.flush().map(|()| count)
}

/// Without times, waits and the names of people. `sentences` has what each decision so far said, and says now.
fn anonymous(mut event: event::Event, sentences: &mut Vec<(String, String)>) -> Option<event::Event> {
    match &mut event {
        event::Event::Status(status) if status.phase() == Phase::Queued => {
            if status.round > 0 {
                return None;
            }
            *status = status.then(Phase::Queued, Vec::new());
        }
        event::Event::Status(status) => {
            for reason in &mut status.reasons {
                if let Some((_, unnamed)) = sentences.iter().find(|(named, _)| named == reason) {
                    reason.clone_from(unnamed);
                }
            }
            (status.state_version, status.last_read_time) = (0, None);
            status.deferrals.sort_by(|a, b| a.address.cmp(&b.address));
        }
        event::Event::Decision(decision) => {
            let named = std::mem::take(decision);
            *decision = Decision { by: SOMEONE.to_owned(), time: None, principal: String::new(), ..named.clone() };
            sentences.push((named.sentence(), decision.sentence()));
        }
        _ => {}
    }
    without_timing(event)
}
