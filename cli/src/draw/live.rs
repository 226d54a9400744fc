//! One frame of the live display: a bar for each component, and the operations that have run longest.

use std::time::Duration;

use anstyle::Style;
use stackwire_view::{Component, ComponentStatus, Object, RunView, WaitReason};

use super::words::duration;
use crate::terminal::Size;
use crate::terminal::text::{BOLD, CYAN, DIM, GREEN, PLAIN, RED, Text, YELLOW, columns};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const MAX_COMPONENTS: usize = 12;
const MAX_OPERATIONS: usize = 8;

/// Draws at most `size.rows` lines. `now` is on the view's own clock.
pub fn frame(text: &mut Text, name: &str, view: &RunView, now: Duration, size: Size) {
    let round = &view.round;
    let (done, steps) = round.components.iter().fold((0, 0), |(done, all), c| (done + c.steps_done, all + c.steps));
    let spinner = SPINNER[(now.as_millis() / 100) as usize % SPINNER.len()];
    let name = if name.is_empty() { String::new() } else { format!("{name}: ") };
    text.push(CYAN, format!("{spinner} ")).push(BOLD, name + &view.status.phase().in_words());
    if round.number > 1 {
        text.plain(format!(", round {}", round.number));
    }
    if steps > 0 {
        text.plain(format!("  {done}/{steps}"));
    }
    text.push(DIM, format!("  {}", duration(now))).end();

    let rows = size.rows.saturating_sub(1);
    let running = round.running();
    let operation_rows = running.len().min(MAX_OPERATIONS).min(rows / 2);
    components(text, &round.components, (rows - operation_rows).min(MAX_COMPONENTS), now, size.columns);
    let shown = fitting(running.len(), operation_rows);
    let hidden = running.len() - shown;
    running.take(shown).for_each(|object| operation(text, object, now, size.columns));
    if hidden > 0 && operation_rows > 0 {
        text.push(DIM, format!("    and {hidden} more under way")).end();
    }
}

/// How many of `count` items go in `rows`, when a last row has to count the rest.
fn fitting(count: usize, rows: usize) -> usize {
    if count <= rows { count } else { rows.saturating_sub(1) }
}

fn components(text: &mut Text, all: &[Component], rows: usize, now: Duration, width: usize) {
    let urgency = |component: &Component| match component.status() {
        _ if component.is_working() => 0,
        ComponentStatus::Failed | ComponentStatus::Unknown => 1,
        ComponentStatus::Pending => 2,
        _ => 3,
    };
    let mut shown: Vec<_> = all.iter().enumerate().collect();
    shown.sort_by_key(|(_, component)| urgency(component));
    let hidden = shown.split_off(fitting(all.len(), rows));
    // Rows keep their places for as long as they stay in sight.
    shown.sort_by_key(|(position, _)| *position);

    let name_width = shown.iter().map(|(_, c)| columns(brief(&c.address))).max().unwrap_or(0).min(width * 2 / 5);
    let count_width = shown.iter().map(|(_, c)| c.steps.to_string().len() * 2 + 1).max().unwrap_or(0);
    let bar_width = width.saturating_sub(name_width + count_width + 33).clamp(4, 30);
    for (_, component) in shown {
        let (style, status) = status(component);
        text.spaces(2).cell(PLAIN, &shortened(brief(&component.address), name_width), name_width).spaces(2);
        let filled = match component.steps {
            0 if component.outcome.as_ref().is_some_and(|outcome| !outcome.is_bad()) => bar_width,
            steps => bar_width * component.steps_done.min(steps) / steps.max(1),
        };
        text.push(style, "█".repeat(filled)).push(DIM, "░".repeat(bar_width - filled));
        let count = format!("{}/{}", component.steps_done, component.steps);
        text.plain(format!(" {count:>count_width$}  ")).push(style, status);
        if let Some(began) = component.began {
            text.push(DIM, format!(" {}", duration(component.ended.unwrap_or(now).saturating_sub(began))));
        }
        if component.steps_failed > 0 {
            text.push(RED.bold(), format!("  {} failed", component.steps_failed));
        }
        text.end();
    }
    if !hidden.is_empty() && rows > 0 {
        let finished = hidden.iter().filter(|(_, component)| component.ended.is_some()).count();
        text.push(DIM, format!("  and {} more, {finished} of them finished", hidden.len())).end();
    }
}

fn status(component: &Component) -> (Style, &'static str) {
    match component.status() {
        ComponentStatus::Pending => (DIM, "waiting"),
        ComponentStatus::Planning => (CYAN, "planning"),
        ComponentStatus::Applying => (CYAN, "applying"),
        ComponentStatus::Planned => (GREEN, "planned"),
        ComponentStatus::Applied => (GREEN, "applied"),
        ComponentStatus::Deferred => (YELLOW, "deferred"),
        ComponentStatus::Skipped => (YELLOW, "skipped"),
        ComponentStatus::Cancelled => (YELLOW, "cancelled"),
        ComponentStatus::LeftOut => (DIM, "left out"),
        ComponentStatus::Unknown => (RED, "unknown"),
        ComponentStatus::Failed => (RED, "FAILED"),
    }
}

fn operation(text: &mut Text, object: &Object, now: Duration, width: usize) {
    let Some(operation) = object.running() else { return };
    let wait_reason = object.wait_reason.as_deref().map(brief_wait_reason);
    let free = width.saturating_sub(23);
    let label_width = free - wait_reason.as_ref().map_or(0, |wait_reason| (columns(wait_reason) + 2).min(free / 2));
    text.push(DIM, format!("  {:>7} ", duration(now.saturating_sub(operation.began))));
    text.cell(CYAN, operation.verb.words().0, 11).plain(shortened(brief(&object.label()), label_width));
    if let Some(wait_reason) = wait_reason {
        text.spaces(2).push(YELLOW, wait_reason);
    }
    text.end();
}

fn brief_wait_reason(wait_reason: &WaitReason) -> String {
    match wait_reason {
        WaitReason::Retry { attempt, attempts, error, .. } => {
            format!("retry {attempt}/{}: {}", attempts.saturating_sub(1), error.lines().next().unwrap_or_default())
        }
        WaitReason::Limit(pattern) => format!("limit \"{pattern}\""),
        WaitReason::Provisioner(name) => name.clone(),
        WaitReason::Settle(_) => "settling".to_owned(),
    }
}

/// Drops the `component.` that every row would start with.
fn brief(address: &str) -> &str {
    address.strip_prefix("component.").unwrap_or(address)
}

/// Cuts an address from the left, since its end is what tells it from its neighbours.
fn shortened(address: &str, width: usize) -> String {
    if columns(address) <= width {
        return address.to_owned();
    }
    let starts = address.char_indices().rev().map(|(start, _)| start);
    let start = starts.take(width).take_while(|&start| columns(&address[start..]) < width).last();
    format!("…{}", &address[start.unwrap_or(address.len())..])
}
