//! A plan for a terminal: hazards, drift, then changes by component, what waits, outputs, destroys and the totals.

use stackwire_proto::v1::RunStatus;
use stackwire_view::{Action, Object, Round, counted};

use super::entries::{Entries, Entry, mark_of_value};
use crate::draw::diff::{self, Marks};
use crate::draw::words;
use crate::terminal::text::{BOLD, GREEN, PLAIN, RED, Text};

const BODY_INDENT: usize = 6;
/// The closing list of destroys stops here, so that the totals stay on the same screen as its heading.
const MAX_LISTED: usize = 20;

/// `prefix` goes before each heading.
pub fn plan(prefix: &str, round: &Round, status: &RunStatus) -> Text {
    let entries = Entries::new(round, status);
    let mut outputs = Text::new();
    diff::draw(&mut outputs, &entries.output_lines, 2, Marks::BeforeText);
    let mut text = sections(prefix, &entries, status, outputs, &|list| {
        let mut text = Text::new();
        for entry in list {
            headline(&mut text, entry);
            entry.remarks.iter().for_each(|remark| _ = text.spaces(4).plain(remark).end());
            diff::draw(&mut text, &entry.lines, BODY_INDENT, Marks::BeforeText);
            text.end();
        }
        text
    });
    destroys(&mut text, prefix, &entries.destroyed);
    totals(&mut text, prefix, &entries, status);
    text
}

/// As [`plan`], with a line for each address and no values.
pub fn summary(prefix: &str, round: &Round, status: &RunStatus) -> Text {
    let entries = Entries::new(round, status);
    let mut outputs = Text::new();
    for &(name, action) in &entries.outputs {
        let (mark, colour) = mark_of_value(action);
        outputs.push(colour.bold(), format!("{mark:>3} ")).push(BOLD, format!("output.{name}")).end();
    }
    let mut text = sections(prefix, &entries, status, outputs, &headlines);
    totals(&mut text, prefix, &entries, status);
    text
}

fn sections(
    prefix: &str,
    entries: &Entries,
    status: &RunStatus,
    mut outputs: Text,
    draw: &dyn Fn(&[Entry]) -> Text,
) -> Text {
    let mut text = hazards(prefix, status);
    let mut section = |heading: &str, body: &Text| {
        if !body.is_empty() {
            text.push(BOLD, format!("{prefix}{heading}")).end().end().append(body);
        }
    };
    if !outputs.is_empty() {
        outputs.end();
    }
    section("Left out, and not changed by this run:", &left_out(status));
    section("Changed outside Stackwire since the last run:", &draw(&entries.drift));
    section("Changes:", headlines(&entries.removals).append(&draw(&entries.changes)));
    section("Deferred to a later round, and not applied by this one:", &draw(&entries.deferred));
    section("Changes to outputs:", &outputs);
    section("Changes to published outputs:", &draw(&entries.published));
    section("Other changes to the state:", &draw(&entries.stored));
    text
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

fn headlines(entries: &[Entry]) -> Text {
    let mut text = Text::new();
    for entry in entries {
        headline(&mut text, entry);
        entry.first_step.iter().for_each(|step| _ = text.spaces(4).plain(step).end());
    }
    if !entries.is_empty() {
        text.end();
    }
    text
}

fn headline(text: &mut Text, Entry { mark: (mark, colour), subject, words, is_loss, .. }: &Entry) {
    let style = if *is_loss { RED.bold() } else { PLAIN };
    text.push(colour.bold(), format!("{mark:>3} ")).push(BOLD, subject).plain(" ").push(style, words).end();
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
