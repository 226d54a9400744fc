//! `stackwire audit`.

use std::process::ExitCode;
use std::time::SystemTime;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use stackwire_proto::v1::audit_entry::Action;
use stackwire_proto::v1::{AuditEntry, ListAuditRequest, ListAuditResponse};

use super::tokens::parse_duration;
use crate::context::Context;
use crate::draw::table::table;
use crate::draw::words;
use crate::failure::Outcome;
use crate::terminal::text::{PLAIN, Text};

const ACTIONS: [&str; 10] = [
    "start",
    "approve",
    "reject",
    "cancel",
    "edit-state",
    "export-state",
    "read-secrets",
    "change-access",
    "sign-in",
    "refused",
];

#[derive(Args)]
#[command(after_help = "It covers all stacks, unless `--stack` names one. The newest entry comes first.

Examples:
  stackwire audit --since 7d --action refused
  stackwire audit --stack shop -d production --who ada@example.com --json")]
pub struct AuditArgs {
    /// Only this token's, person's or pipeline's entries
    #[arg(long, value_name = "NAME")]
    who: Option<String>,
    /// Only those of this kind; can be repeated
    #[arg(long = "action", value_name = "KIND", value_parser = PossibleValuesParser::new(ACTIONS).map(action_named))]
    actions: Vec<i32>,
    /// Only those about deployments of this name
    #[arg(short, long, value_name = "NAME")]
    deployment: Option<String>,
    /// Only those about this run
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// From this time on: a date in UTC, a timestamp, or a duration such as 7d for that long ago
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<SystemTime>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<SystemTime>,
    /// How many to list at most
    #[arg(short = 'n', long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

fn action_named(name: String) -> i32 {
    Action::from_str_name(&name.to_uppercase().replace('-', "_")).unwrap_or_default().into()
}

fn parse_time(text: &str) -> Result<SystemTime, &'static str> {
    let of_date =
        |_| text.parse::<jiff::civil::DateTime>()?.to_zoned_datetime(jiff::tz::TimeZone::UTC).map(|it| it.timestamp());
    let ago = || SystemTime::now().checked_sub(parse_duration(text).ok()?);
    let time = text.parse::<jiff::Timestamp>().or_else(of_date).ok().and_then(|it| it.try_into().ok()).or_else(ago);
    time.ok_or("expected a time such as 2027-01-31, 2027-01-31T09:00:00Z or 7d")
}

pub async fn run(context: &mut Context, args: AuditArgs) -> Outcome {
    let client = context.admin_client().await?;
    let mut request = ListAuditRequest {
        who: args.who.unwrap_or_default(),
        actions: args.actions,
        stack: context.options.stack.clone().filter(|_| context.selection.stack_is_flag).unwrap_or_default(),
        deployment: args.deployment.unwrap_or_default(),
        run: args.run.unwrap_or_default(),
        start_time: args.since.map(Into::into),
        end_time: args.until.map(Into::into),
        ..Default::default()
    };
    let mut all = ListAuditResponse::default();
    loop {
        request.page_size = args.limit - all.entries.len() as u32;
        let page = client.list_audit(request.clone()).await?;
        all.entries.extend(page.entries);
        (request.page_token, all.next_page_token) = (page.next_page_token.clone(), page.next_page_token);
        if all.next_page_token.is_empty() || all.entries.len() >= args.limit as usize {
            break;
        }
    }
    if context.options.json {
        context.print_json("ListAuditResponse", &all)?;
    } else if all.entries.is_empty() {
        context.terminal.err(&Text::line(PLAIN, "There are no such entries."));
    } else {
        let rows: Vec<_> = all.entries.into_iter().map(row).collect();
        context.terminal.out(&table(["TIME", "WHO", "ACTION", "WHERE", "RUN", "DETAIL"], &rows));
        if !all.next_page_token.is_empty() {
            context.terminal.err(&Text::line(PLAIN, "There are older entries, which a higher `--limit` lists."));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn row(entry: AuditEntry) -> [String; 6] {
    let action = entry.action().as_str_name().to_lowercase().replace('_', "-");
    let place = if entry.deployment.is_empty() { entry.stack } else { format!("{}/{}", entry.stack, entry.deployment) };
    let detail = match (&*action, &*entry.detail) {
        (_, "") => entry.call,
        ("refused", detail) => format!("{}: {detail}", entry.call),
        _ => entry.detail,
    };
    [words::time(entry.time), entry.who, action, place, entry.run, detail]
}
