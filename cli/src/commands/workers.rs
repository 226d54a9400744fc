//! `stackwire workers`.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use stackwire_proto::v1::{CreateWorkerTokenRequest, ListWorkersRequest, RevokeWorkerTokensRequest, Worker};

use crate::context::Context;
use crate::draw::table::table;
use crate::draw::words::{self, counted};
use crate::failure::{Failure, Outcome};
use crate::terminal::text::{PLAIN, Text};

#[derive(Args)]
#[command(after_help = "Examples:
  stackwire workers token production >production.token
  stackwire workers list
  stackwire workers revoke production")]
pub struct WorkersArgs {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the workers on other machines, with their runs
    List,
    /// Print a new token for a pool's workers. It cannot be shown again
    Token { pool: String },
    /// Revoke all tokens of a pool. Its workers stop, and lose their runs
    Revoke { pool: String },
}

pub async fn run(context: &mut Context, args: WorkersArgs) -> Outcome {
    let client = context.admin_client().await?;
    let is_json = context.options.json;
    match args.command {
        Command::List => match client.list_workers(ListWorkersRequest {}).await? {
            listed if is_json => context.print_json("ListWorkersResponse", &listed)?,
            listed if listed.workers.is_empty() => {
                context.terminal.err(&Text::line(PLAIN, "There are no workers on other machines."))
            }
            listed => {
                let rows: Vec<_> = listed.workers.into_iter().map(row).collect();
                context.terminal.out(&table(["POOL", "WORKER", "SEEN", "BUSY", "RUNS"], &rows));
            }
        },
        Command::Token { pool } => match client.create_worker_token(CreateWorkerTokenRequest { pool }).await? {
            created if is_json => context.print_json("CreateWorkerTokenResponse", &created)?,
            created => context.terminal.out_line(&created.token),
        },
        Command::Revoke { pool } => {
            let request = RevokeWorkerTokensRequest { pool: pool.clone(), request_id: context.request_id() };
            let answer = client.revoke_worker_tokens(request).await?;
            if is_json {
                context.print_json("RevokeWorkerTokensResponse", &answer)?;
            } else if answer.revoked == 0 {
                return Err(Failure::new(format!("the pool `{pool}` has no tokens")).hint("check its name"));
            } else {
                let tokens = counted(answer.revoked as usize, "token");
                context.terminal.err(&Text::line(PLAIN, format!("Revoked {tokens} of pool `{pool}`.")));
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn row(Worker { name, pool, max_runs, runs, renew_time }: Worker) -> [String; 5] {
    [pool, name, words::time(renew_time), format!("{}/{max_runs}", runs.len()), runs.join(" ")]
}
