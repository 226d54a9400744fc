//! Draws the plan of a round: hazards, drift, then changes by component, what waits, outputs, destroys and the totals.

use anstyle::Style;
use stackwire_proto::v1::{RunStatus, stored_change};
use stackwire_view::diff::{Diff, Edit};
use stackwire_view::{Action, Change, Expansion, Invocation, Object, Round, StoredChange, deferral_text};

use super::diff::{DiffWriter, quoted};
use super::words::{self, counted};
use crate::terminal::text::{BOLD, CYAN, DIM, GREEN, PLAIN, RED, Text, YELLOW};

const BODY_INDENT: usize = 6;
/// The closing list of destroys stops here, so that the totals stay on the same screen as its heading.
const MAX_LISTED: usize = 20;

/// `prefix` goes before each heading.
pub fn plan(prefix: &str, round: &Round, status: &RunStatus) -> Text {
    let components = round.sorted_components();
    let objects: Vec<_> = components.iter().flat_map(|component| round.notable_objects(component)).collect();
    let mut text = hazards(prefix, status);

    let mut drift = Text::new();
    for (object, diff) in objects.iter().filter_map(|object| Some((object, object.drift()?))) {
        draw_drift(&mut drift, object, &diff);
    }
    section(&mut text, prefix, "Changed outside Stackwire since the last run:", &drift);

    let mut now = Text::new();
    let mut later = Text::new();
    for component in &components {
        let outcome = match component.action {
            Some(Action::Destroy) => "is removed, with all its objects",
            Some(Action::Forget) => "is forgotten; its objects stay as they are",
            _ => continue,
        };
        now.spaces(4).push(BOLD, &component.address).plain(" ").plain(outcome).end();
    }
    if !now.is_empty() {
        now.end();
    }
    for (object, change) in objects.iter().filter_map(|object| Some((object, object.change()?))) {
        draw_change(if change.deferred.is_some() { &mut later } else { &mut now }, object, &change);
    }
    let mut invocations: Vec<_> = round.invocations.iter().collect();
    invocations.sort_by_key(|invocation| (&invocation.address, &invocation.trigger));
    for invocation in invocations {
        draw_invocation(if invocation.deferred.is_some() { &mut later } else { &mut now }, invocation);
    }
    for (address, _) in round.expansions.iter().filter(|(_, expansion)| **expansion == Expansion::Unknown) {
        headline(&mut later, ("?", DIM), address, (PLAIN, "is deferred"));
        because(&mut later, Some("its for_each is not known yet")).end();
    }
    if later.is_empty() {
        for deferral in &status.deferrals {
            headline(&mut later, ("?", DIM), &deferral.address, (PLAIN, "is deferred"));
            because(&mut later, Some(deferral_text(deferral.reason()))).end();
        }
    }
    section(&mut text, prefix, "Changes:", &now);
    section(&mut text, prefix, "Deferred to a later round, and not applied by this one:", &later);
    section(&mut text, prefix, "Changes to outputs:", &outputs(round));
    let (published, others) =
        round.stored_changes.iter().partition(|it| it.kind == stored_change::Kind::PublishedOutput);
    section(&mut text, prefix, "Changes to published outputs:", &stored_changes(published));
    section(&mut text, prefix, "Other changes to the state:", &stored_changes(others));
    destroys(&mut text, prefix, &objects);

    let totals = status.planned.unwrap_or_default();
    if status.has_changes || !later.is_empty() || !now.is_empty() {
        text.push(BOLD, format!("{prefix}Plan: ")).plain(words::planned(&totals)).plain(".").end();
    } else {
        text.push(GREEN.bold(), format!("{prefix}No changes.")).end();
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

fn stored_changes(changes: Vec<&StoredChange>) -> Text {
    let mut text = Text::new();
    for change in changes {
        let (mark, style) = match change.values.action {
            Action::Create => (("+", GREEN), PLAIN),
            Action::Destroy => (("-", RED), RED.bold()),
            _ => (("~", YELLOW), PLAIN),
        };
        headline(&mut text, mark, &change.label(), (style, change.words()));
        if !change.users.is_empty() {
            text.spaces(4).plain("used by ").plain(&change.users).end();
        }
        if let Some(diff) = change.diff() {
            DiffWriter::with_marks(&mut text).entries(&[(change.name.clone(), diff)], 0, Edit::Update, BODY_INDENT);
        }
        text.end();
    }
    text
}

fn section(text: &mut Text, prefix: &str, heading: &str, body: &Text) {
    if !body.is_empty() {
        text.push(BOLD, format!("{prefix}{heading}")).end().end().append(body);
    }
}

fn headline(text: &mut Text, (mark, colour): (&str, Style), subject: &str, (style, outcome): (Style, &str)) {
    text.push(colour.bold(), format!("{mark:>3} ")).push(BOLD, subject).plain(" ").push(style, outcome).end();
}

fn because<'t>(text: &'t mut Text, reason: Option<&str>) -> &'t mut Text {
    if let Some(reason) = reason {
        text.spaces(4).plain("because ").plain(reason).end();
    }
    text
}

fn draw_drift(text: &mut Text, object: &Object, diff: &Diff) {
    if diff.edit == Edit::Remove {
        headline(text, ("!", YELLOW), &object.label(), (PLAIN, "no longer exists"));
    } else {
        headline(text, ("!", YELLOW), &object.label(), (PLAIN, "has changed"));
        DiffWriter::with_marks(text).body(diff, BODY_INDENT);
    }
    text.end();
}

fn draw_change(text: &mut Text, object: &Object, change: &Change) {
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
    if change.deferred.is_some() {
        headline(text, ("?", DIM), &object.label(), (PLAIN, "is deferred"));
        because(text, change.deferred).spaces(4).plain(format!("as far as is known, it would be {outcome}")).end();
    } else {
        let style = if change.action.destroys() { RED.bold() } else { PLAIN };
        headline(text, mark, &object.label(), (style, &format!("will be {outcome}")));
        because(text, change.reason);
    }
    if let Some(previous) = &change.moved_from {
        text.spaces(4).plain("moved from ").plain(previous).end();
    }
    if let Some(id) = change.import_id.as_deref().filter(|id| !id.is_empty() || change.action != Action::Keep) {
        let source = if id.is_empty() { "an existing object".to_owned() } else { quoted(id) };
        text.spaces(4).plain("imported from ").plain(source).end();
    }
    if change.action != Action::Keep || change.import_id.is_some() {
        DiffWriter::with_marks(text).body(&change.diff, BODY_INDENT);
    }
    text.end();
}

fn draw_invocation(text: &mut Text, invocation: &Invocation) {
    let when = invocation.trigger.as_ref().map(|trigger| format!(" {trigger}")).unwrap_or_default();
    match invocation.deferred {
        Some(_) => headline(text, ("?", DIM), &invocation.address, (PLAIN, "is deferred")),
        None => headline(text, (">", CYAN), &invocation.address, (PLAIN, &format!("will be invoked{when}"))),
    }
    DiffWriter::with_marks(because(text, invocation.deferred)).body(&invocation.config, BODY_INDENT);
    text.end();
}

fn outputs(round: &Round) -> Text {
    let diffs = round.output_changes.iter().filter_map(|(name, change)| Some((name.clone(), change.diff()?)));
    let diffs: Vec<_> = diffs.collect();
    let mut text = Text::new();
    if !diffs.is_empty() {
        DiffWriter::with_marks(&mut text).entries(&diffs, 0, Edit::Update, 2);
        text.end();
    }
    text
}

/// Repeats every destroy just above the totals, so that they are on the screen at the approval prompt.
fn destroys(text: &mut Text, prefix: &str, objects: &[&Object]) {
    let will_be_destroyed =
        |object: &&&Object| object.deferred.is_none() && object.action.is_some_and(Action::destroys);
    let destroyed: Vec<_> = objects.iter().filter(will_be_destroyed).collect();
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
