//! `stackwire watch`.

use clap::Args;
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{GetRunRequest, WatchRunRequest};

use crate::context::Context;
use crate::failure::{Outcome, exit_code};
use crate::follow::{self, Reporter};

#[derive(Args)]
#[command(after_help = "Exits with 1 unless the run succeeds. Ctrl-C leaves the run going.

Examples:
  stackwire watch RUN
  stackwire watch RUN --json --from 1200")]
pub struct WatchArgs {
    /// The run's id, as `runs list` shows it
    pub run: String,
    /// Start at the event with this sequence number
    #[arg(long, value_name = "SEQUENCE", default_value_t = 1)]
    pub from: u64,
    /// Leave sensitive values in the events
    #[arg(long, requires = "json")]
    pub show_sensitive: bool,
}

pub async fn run(context: &mut Context, args: WatchArgs) -> Outcome {
    let client = context.client().await?;
    let run = client.get_run(GetRunRequest { run: args.run }).await?;
    let id = run.id.clone();
    let json = context.options.json;
    // Drawing a later event takes what the earlier ones said.
    let from_sequence = if json { args.from } else { 1 };
    let request = WatchRunRequest {
        run: id.clone(),
        from_sequence,
        show_sensitive: args.show_sensitive,
        shorten_texts: !json,
        ..Default::default()
    };
    let mut reporter = Reporter::new(&mut context.terminal, vec![run], json);
    reporter.first_shown = args.from;
    follow::watch_only(&mut reporter, follow::events_of(&client, request)).await?;
    Ok(exit_code(match &reporter.runs[0] {
        followed if followed.lost => false,
        followed if followed.view.has_ended() => followed.succeeded(),
        _ => {
            reporter.terminal.is_closed()
                || client.get_run(GetRunRequest { run: id }).await?.phase() == Phase::Succeeded
        }
    }))
}
