//! Plans as one comment on a pull request: the totals, then hazards and destroys, then a fold for each component.
//!
//! Invariant: whatever a configuration or a provider has worded is in a code block, or escaped inside `<code>`.
//! Invariant: the comment fits. Values give way first, then addresses, and it says how many are left out.

use std::collections::BTreeMap;

use stackwire_proto::v1::Run;
use stackwire_proto::v1::policy_result::Verdict;
use stackwire_view::{Action, counted};

use super::Plan;
use super::entries::{Entries, Entry, List};
use crate::draw::diff::{self, Marks};
use crate::draw::words;
use crate::terminal::text::{Text, visible};

/// GitHub takes 65,536 characters. This counts bytes, of which there are never fewer.
const MAX_BYTES: usize = 65_000;
/// What is kept free for the sentences that say what is left out.
const RESERVE: usize = 400;
/// A run of backticks this long is broken up, so that no fence has to be longer.
const LONGEST_FENCE: usize = 16;

pub fn markdown(plans: &[(Run, Plan)]) -> String {
    let entries: Vec<_> = plans.iter().map(|(_, plan)| Entries::new(&plan.round, &plan.status)).collect();
    let mut comment = Comment { text: String::new(), limit: MAX_BYTES - RESERVE };
    let sections = || plans.iter().zip(&entries);
    comment.text += "### Stackwire plan\n\n";
    // With very many deployments, those that destroy something are the ones to name.
    let mut by_urgency: Vec<_> = sections().collect();
    by_urgency.sort_by_key(|((_, plan), entries)| {
        (plan.status.hazards.is_empty() && entries.destroyed.is_empty(), !entries.has_any(&plan.status))
    });
    let unnamed = by_urgency
        .iter()
        .filter(|((run, plan), entries)| !comment.add(&totals(run, plan, entries), MAX_BYTES / 4))
        .count();
    if unnamed > 0 {
        comment.text += &format!("- and {}\n", counted(unnamed, "more deployment"));
    }
    comment.text += "\n";
    let at_risk: Vec<_> = sections().filter_map(|((run, plan), entries)| Some((run, losses(plan, entries)?))).collect();
    for (position, (run, losses)) in at_risk.iter().enumerate() {
        let room = (MAX_BYTES / 2).saturating_sub(comment.text.len()) / (at_risk.len() - position);
        comment.add(&warning(run, losses, room), comment.limit);
    }
    let folds: Vec<_> = sections().flat_map(|((run, _), entries)| folds(run, entries, plans.len() > 1)).collect();
    comment.add_folds(&folds);
    comment.text
}

struct Comment {
    text: String,
    limit: usize,
}

/// The changes of one component instance, or those that belong to none.
struct Fold {
    title: String,
    items: Vec<Item>,
}

struct Item {
    headline: String,
    details: String,
    is_loss: bool,
}

impl Comment {
    /// Says whether it fitted.
    fn add(&mut self, part: &str, limit: usize) -> bool {
        let fits = self.text.len() + part.len() <= limit;
        if fits {
            self.text += part;
        }
        fits
    }

    fn add_folds(&mut self, folds: &[Fold]) {
        let frame = |title: &str, body: &str| {
            format!("<details><summary>{title}</summary>\n\n{}\n</details>\n\n", fenced(body))
        };
        let mut room = self.limit.saturating_sub(self.text.len());
        let mut take = |bytes: usize| room.checked_sub(bytes).map(|left| room = left).is_some();
        // For each item: whether its headline fits, and whether its details do. Losses have first claim to both.
        let mut shown: Vec<_> = folds.iter().map(|fold| vec![(false, false); fold.items.len()]).collect();
        let mut order: Vec<_> =
            folds.iter().enumerate().flat_map(|(at, fold)| (0..fold.items.len()).map(move |item| (at, item))).collect();
        order.sort_by_key(|&(at, item)| !folds[at].items[item].is_loss);
        let mut is_open = vec![false; folds.len()];
        for &(at, item) in &order {
            let opening = if is_open[at] { 0 } else { frame(&folds[at].title, "").len() + 2 * LONGEST_FENCE };
            shown[at][item].0 = take(opening + folds[at].items[item].headline.len());
            is_open[at] |= shown[at][item].0;
        }
        for &(at, item) in &order {
            shown[at][item].1 = shown[at][item].0 && take(folds[at].items[item].details.len());
        }
        for (fold, shown) in folds.iter().zip(&shown).filter(|(_, shown)| shown.iter().any(|it| it.0)) {
            let parts = fold.items.iter().zip(shown).filter(|(_, shown)| shown.0);
            let body: String =
                parts.flat_map(|(item, shown)| [&*item.headline, if shown.1 { &item.details } else { "" }]).collect();
            self.text += &frame(&fold.title, &body);
        }
        let all = || shown.iter().flatten();
        if all().any(|shown| !shown.1) {
            let without_values = all().filter(|shown| shown.0 && !shown.1).count();
            let unlisted = all().filter(|shown| !shown.0).count();
            self.text += &format!(
                "**This plan is too long for a comment.** Listed without their values: {without_values}. Not listed: \
                 {unlisted}. `stackwire runs show RUN --plan` shows all of it.\n"
            );
        }
    }
}

fn name(run: &Run) -> String {
    code(&format!("{}/{}", run.stack, run.deployment))
}

fn totals(run: &Run, plan: &Plan, entries: &Entries) -> String {
    let totals = match entries.has_any(&plan.status) {
        true => words::planned(&plan.status.planned.unwrap_or_default()),
        false => "no changes".to_owned(),
    };
    let destroys = if entries.destroyed.is_empty() { "" } else { " ⚠️" };
    let limits = words::limits(&plan.status);
    let partial = if limits.is_empty() { String::new() } else { format!(". {}", limits.join(" ")) };
    format!("- **{totals}**{destroys} in {} (run {}){partial}\n", name(run), code(&run.id))
}

/// What to call them, and a line for each.
fn losses(plan: &Plan, entries: &Entries) -> Option<(String, Vec<String>)> {
    let hazards = &plan.status.hazards;
    let mut lines: Vec<_> =
        hazards.iter().map(|it| format!("! HAZARD {}: {}", it.kind().flag_value(), it.message)).collect();
    let objections: Vec<_> = plan.status.policies.iter().filter(|it| it.verdict() != Verdict::Pass).collect();
    for result in &objections {
        lines.push(format!("! {}", words::verdict(result)));
        lines.extend(result.reasons.iter().map(|reason| format!("    {reason}")));
    }
    for object in &entries.destroyed {
        lines.push(format!(
            "- {}{}",
            object.label(),
            if object.action == Some(Action::Destroy) { "" } else { " (replaced)" }
        ));
    }
    let what = match (entries.destroyed.len(), hazards.len()) {
        (0, 0) if objections.is_empty() => return None,
        (0, 0) => "does NOT PASS its policies".to_owned(),
        (0, _) => "has HAZARDS".to_owned(),
        (count, 0) => format!("DESTROYS {}", counted(count, "object")),
        (count, _) => format!("has HAZARDS, and DESTROYS {}", counted(count, "object")),
    };
    Some((what, lines))
}

fn warning(run: &Run, (what, lines): &(String, Vec<String>), room: usize) -> String {
    let mut body = String::new();
    let mut listed = 0;
    for line in lines.iter().map(|line| plain(Text::new().plain(line).end())) {
        if body.len() + line.len() + RESERVE > room {
            break;
        }
        body += &line;
        listed += 1;
    }
    if listed < lines.len() {
        body += &format!("  and {} more\n", lines.len() - listed);
    }
    format!("> [!CAUTION]\n> **The plan of {} {what}.**\n\n{}\n", name(run), fenced(&body))
}

fn folds(run: &Run, entries: &Entries, names_deployment: bool) -> Vec<Fold> {
    let lists =
        [&entries.removals, &entries.drift, &entries.changes, &entries.deferred, &entries.published, &entries.stored];
    let mut by_component: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for entry in lists.into_iter().flat_map(List::iter) {
        by_component.entry((entry.component.is_empty(), entry.component)).or_default().push(item(&entry));
    }
    if !entries.outputs.is_empty() {
        let mut details = Text::new();
        diff::draw(&mut details, &entries.output_lines, 2, Marks::InFirstColumn);
        let headline = format!("# changes to {}\n", counted(entries.outputs.len(), "output"));
        by_component.entry((true, "")).or_default().push(Item {
            headline,
            details: plain(details.end()),
            is_loss: false,
        });
    }
    let fold = |((_, component), items): ((bool, &str), Vec<Item>)| {
        let subject = if component.is_empty() { "The stack".to_owned() } else { code(component) };
        let place = if names_deployment { format!(" in {}", name(run)) } else { String::new() };
        let losses = items.iter().filter(|item| item.is_loss).count();
        let losses = if losses > 0 { format!(", <b>{losses} to destroy or withdraw</b>") } else { String::new() };
        Fold { title: format!("{subject}{place}: {}{losses}", counted(items.len(), "item")), items }
    };
    by_component.into_iter().map(fold).collect()
}

fn item(entry: &Entry) -> Item {
    // Only a line that starts with `-` is coloured as a removal.
    let mark = if entry.is_loss && !entry.mark.0.starts_with('-') { "-" } else { entry.mark.0 };
    let headline = plain(Text::new().plain(format!("{mark:<1} {} {}", entry.subject, entry.words)).end());
    let mut details = Text::new();
    entry.remarks.iter().for_each(|remark| _ = details.spaces(4).plain(remark).end());
    diff::draw(&mut details, &entry.lines, 2, Marks::InFirstColumn);
    Item { headline, details: plain(details.end()), is_loss: entry.is_loss }
}

fn plain(text: &Text) -> String {
    text.render(false).replace(&"`".repeat(LONGEST_FENCE), &"\\u0060".repeat(LONGEST_FENCE))
}

/// `body` is empty, or ends in a line break.
fn fenced(body: &str) -> String {
    let longest = body.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest + 1).max(3));
    format!("{fence}diff\n{body}{fence}\n")
}

/// Markdown is still read between tags, so every sign that could mean something there becomes an entity.
fn code(text: &str) -> String {
    let escape = |c: char| match c {
        '.' | '-' | '/' | ' ' => c.to_string(),
        _ if c.is_ascii_punctuation() => format!("&#{};", u32::from(c)),
        _ => c.to_string(),
    };
    format!("<code>{}</code>", visible(text).chars().map(escape).collect::<String>())
}
