//! A plan for a terminal: hazards, drift, then changes by component, what waits, outputs, destroys and the totals.

use std::iter::once;

use stackwire_proto::v1::RunStatus;
use stackwire_proto::v1::policy_result::Verdict;
use stackwire_view::{Action, Object, Round, counted};

use super::entries::{Entries, Entry, List, mark_of_value};
use crate::draw::diff::{self, Marks};
use crate::draw::words;
use crate::terminal::text::{BOLD, GREEN, PLAIN, RED, Text};

const BODY_INDENT: usize = 6;
/// The closing list of destroys stops here, so that the totals stay on the same screen as its heading.
const MAX_LISTED: usize = 20;

/// `prefix` goes before each heading. `write` gets the plan in pieces, since the whole can be very large.
pub fn plan(prefix: &str, round: &Round, status: &RunStatus, write: &mut dyn FnMut(&Text)) {
    let entries = Entries::new(round, status);
    let mut outputs = Text::new();
    diff::draw(&mut outputs, &entries.output_lines, 2, Marks::BeforeText);
    sections(prefix, &entries, status, outputs, in_full, write);
    let mut text = Text::new();
    destroys(&mut text, prefix, &entries.destroyed);
    totals(&mut text, prefix, &entries, status);
    write(&text);
}

/// As [`plan`], with a line for each address and no values.
pub fn summary(prefix: &str, round: &Round, status: &RunStatus, write: &mut dyn FnMut(&Text)) {
    let entries = Entries::new(round, status);
    let mut outputs = Text::new();
    for &(name, action) in &entries.outputs {
        let (mark, colour) = mark_of_value(action);
        outputs.push(colour.bold(), format!("{mark:>3} ")).push(BOLD, format!("output.{name}")).end();
    }
    sections(prefix, &entries, status, outputs, headlines, write);
    let mut text = Text::new();
    totals(&mut text, prefix, &entries, status);
    write(&text);
}

type Pieces<'a> = Box<dyn Iterator<Item = Text> + 'a>;

fn sections(
    prefix: &str,
    entries: &Entries,
    status: &RunStatus,
    mut outputs: Text,
    draw: for<'a> fn(&'a List) -> Pieces<'a>,
    write: &mut dyn FnMut(&Text),
) {
    write(&hazards(prefix, status));
    let mut section = |heading: &str, body: &mut dyn Iterator<Item = Text>| {
        for (at, piece) in body.filter(|piece| !piece.is_empty()).enumerate() {
            if at == 0 {
                write(Text::line(BOLD, format!("{prefix}{heading}")).end());
            }
            write(&piece);
        }
    };
    if !outputs.is_empty() {
        outputs.end();
    }
    section("Left out, and not changed by this run:", &mut once(left_out(status)));
    section("Changed outside Stackwire since the last run:", &mut draw(&entries.drift));
    section("Changes:", &mut headlines(&entries.removals).chain(draw(&entries.changes)));
    section("Deferred to a later round, and not applied by this one:", &mut draw(&entries.deferred));
    section("Changes to outputs:", &mut once(outputs));
    section("Changes to published outputs:", &mut draw(&entries.published));
    section("Other changes to the state:", &mut draw(&entries.stored));
}

fn left_out(status: &RunStatus) -> Text {
    let mut text = Text::new();
    let listed = &status.left_out[..status.left_out.len().min(MAX_LISTED)];
    listed.iter().for_each(|address| _ = text.spaces(4).plain(address).end());
    if status.left_out_count as usize > listed.len() {
        text.spaces(4).plain(format!("and {} more", status.left_out_count as usize - listed.len())).end();
    }
    if !text.is_empty() {
        text.end();
    }
    text
}

pub fn hazards(prefix: &str, status: &RunStatus) -> Text {
    let mut text = Text::new();
    if !status.hazards.is_empty() {
        text.push(RED.bold(), format!("{prefix}This plan has HAZARDS:")).end().end();
    }
    for hazard in &status.hazards {
        text.push(RED.bold(), format!("  ! {}", hazard.kind().flag_value())).end().paragraph(4, &hazard.message).end();
    }
    text
}

fn in_full<'a>(entries: &'a List) -> Pieces<'a> {
    Box::new(entries.iter().map(|entry| {
        let mut text = headline(&entry);
        entry.remarks.iter().for_each(|remark| _ = text.spaces(4).plain(remark).end());
        diff::draw(&mut text, &entry.lines, BODY_INDENT, Marks::BeforeText);
        text.end();
        text
    }))
}

fn headlines<'a>(entries: &'a List) -> Pieces<'a> {
    let lines = entries.iter().map(|entry| {
        let mut text = headline(&entry);
        entry.first_step.iter().for_each(|step| _ = text.spaces(4).plain(step).end());
        text
    });
    Box::new(lines.chain((!entries.is_empty()).then(|| Text::line(PLAIN, ""))))
}

fn headline(Entry { mark: (mark, colour), subject, words, is_loss, .. }: &Entry) -> Text {
    let style = if *is_loss { RED.bold() } else { PLAIN };
    let mut text = Text::new();
    text.push(colour.bold(), format!("{mark:>3} ")).push(BOLD, subject).plain(" ").push(style, words).end();
    text
}

fn totals(text: &mut Text, prefix: &str, entries: &Entries, status: &RunStatus) {
    if entries.has_any(status) {
        let totals = words::planned(&status.planned.unwrap_or_default());
        text.push(BOLD, format!("{prefix}Plan: ")).plain(totals).plain(".").end();
    } else {
        text.push(GREEN.bold(), format!("{prefix}No changes.")).end();
    }
    for sentence in words::limits(status) {
        text.plain(format!("{prefix}{sentence}")).end();
    }
    for result in &status.policies {
        let style = if result.verdict() == Verdict::Pass { PLAIN } else { RED.bold() };
        text.push(style, format!("{prefix}{}", words::verdict(result))).end();
        result.reasons.iter().for_each(|reason| _ = text.paragraph(4, reason));
    }
}

/// Repeats every destroy just above the totals, so that they are on the screen at the approval prompt.
fn destroys(text: &mut Text, prefix: &str, destroyed: &[&Object]) {
    if destroyed.is_empty() {
        return;
    }
    text.push(RED.bold(), format!("{prefix}This plan DESTROYS {}:", counted(destroyed.len(), "object"))).end();
    for object in destroyed.iter().take(MAX_LISTED) {
        let remark = if object.action == Some(Action::Destroy) { "" } else { " (replaced)" };
        text.push(RED, format!("  - {}{remark}", object.label())).end();
    }
    if destroyed.len() > MAX_LISTED {
        text.push(RED, format!("  and {} more, shown above", destroyed.len() - MAX_LISTED)).end();
    }
    text.end();
}
