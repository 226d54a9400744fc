//! `stackwire record`.

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::Duration;

use clap::{ArgGroup, Args};
use futures::TryStreamExt;
use stackwire_proto::terraform1::setup::setup_client::SetupClient;
use stackwire_proto::terraform1::setup::stop;
use stackwire_proto::v1::{GetRunRequest, WatchRunRequest};
use stackwire_recording::serving::Proxy;
use stackwire_recording::{Recorder, Secrets, write_stable};
use stackwire_rpcapi::terraform1::APPLICATION;
use stackwire_transport::{LaunchOptions, Plugin, server};
use tonic::service::Routes;

use crate::context::Context;
use crate::draw::words::counted;
use crate::failure::{Failure, Outcome};
use crate::files::create_private;
use crate::signals::stop_on_signal;
use crate::terminal::text::{PLAIN, Text};

/// How long an agent that does not hang up gets to read its last replies.
const LAST_REPLIES_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Args)]
#[command(group(ArgGroup::new("source").args(["run", "command"]).required(true)))]
#[command(after_help = "With a command, this takes that rpcapi server's place: an agent starts it instead.

Examples:
  stackwire record RUN -o apply.jsonl
  stackwire record -o session.jsonl -- terraform rpcapi")]
pub struct RecordArgs {
    /// A run's id. One that is still going is recorded to its end
    run: Option<String>,
    /// The recording to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Keep sensitive values, and the content of a session's raw plan and state, which holds them too
    #[arg(long)]
    include_sensitive: bool,
    /// Write the same bytes for every run of the same stack, as suits a golden file
    #[arg(long, conflicts_with = "command")]
    stable: bool,
    /// An rpcapi server to start, and to pass an agent's calls on to
    #[arg(last = true, value_name = "SERVER-COMMAND")]
    command: Vec<OsString>,
}

pub async fn run(context: &mut Context, args: RecordArgs) -> Outcome {
    let secrets = if args.include_sensitive { Secrets::Kept } else { Secrets::LeftOut };
    match (args.run, args.command.split_first()) {
        (None, Some((program, arguments))) => {
            let mut command = Command::new(program);
            command.args(arguments);
            record_session(command, &args.output, secrets).await?;
        }
        (run, _) => record_run(context, run.unwrap_or_default(), &args.output, secrets, args.stable).await?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn record_run(
    context: &mut Context,
    run: String,
    path: &Path,
    secrets: Secrets,
    is_stable: bool,
) -> Result<(), Failure> {
    let client = context.client().await?;
    let run = client.get_run(GetRunRequest { run }).await?;
    let show_sensitive = secrets == Secrets::Kept;
    let mut events = client.watch(WatchRunRequest { run: run.id.clone(), show_sensitive, ..Default::default() });
    // A refusal comes in place of the first event, and should leave an existing file alone.
    let mut next = events.try_next().await?;
    let cannot_write = Failure::cannot::<io::Error>("write", path);
    let mut count = 0;
    if is_stable {
        let all = [Vec::from_iter(next), events.try_collect().await?].concat();
        count = write_stable(BufWriter::new(create_private(path)?), &run, all, secrets).map_err(&cannot_write)?;
    } else {
        let mut recorder =
            Recorder::new(BufWriter::new(create_private(path)?), &run, secrets).map_err(&cannot_write)?;
        while let Some(event) = next {
            recorder.record(&event).map_err(&cannot_write)?;
            count += 1;
            next = events.try_next().await?;
        }
        recorder.finish().map_err(&cannot_write)?;
    }
    context.terminal.err(&Text::line(PLAIN, format!("Recorded {} in {}.", counted(count, "event"), path.display())));
    Ok(())
}

async fn record_session(command: Command, path: &Path, secrets: Secrets) -> Result<(), Failure> {
    APPLICATION.check_cookie()?;
    let program = PathBuf::from(command.get_program());
    let log = Arc::new(|line: &str| _ = writeln!(io::stderr(), "{line}"));
    let options = LaunchOptions {
        cookie: APPLICATION.cookie,
        protocol_versions: &[APPLICATION.protocol_version],
        mutual_tls: true,
        log: Some(log),
    };
    let server = Plugin::launch(command, options).await.map_err(Failure::cannot("start", &program))?;
    let proxy = Proxy::new(create_private(path)?, secrets).map_err(Failure::cannot("write", path))?;

    let finish_calls = async {
        // If the server is gone already, the calls that are open end by themselves.
        _ = SetupClient::new(server.channel()).stop(stop::Request::default()).await;
        proxy.drained().await;
    };
    let served = serve_agent(proxy.routes(server.channel()), finish_calls).await;
    server.close().await;
    served?;
    proxy.finish().map_err(Failure::cannot("write", path))
}

/// Serves the agent that started this process, until it or a signal asks for an end and `finish_calls` has run.
pub async fn serve_agent(routes: Routes, finish_calls: impl Future<Output = ()>) -> Result<(), Failure> {
    let shutdown = stop_on_signal()?.child_token();
    let ended = async {
        shutdown.cancelled().await;
        finish_calls.await;
        tokio::time::sleep(LAST_REPLIES_TIMEOUT).await;
    };
    tokio::select! {
        served = server::serve(APPLICATION, routes, shutdown.clone()) => Ok(served?),
        () = ended => Ok(()),
    }
}
