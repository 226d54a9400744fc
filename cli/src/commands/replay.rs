//! `stackwire replay`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use futures::StreamExt;
use stackwire_client as client;
use stackwire_recording::serving::{Departure, RpcapiReplay, RunsReplay};
use stackwire_recording::{Ending, Recording};
use stackwire_web::Source;

use super::record::serve_agent;
use crate::context::Context;
use crate::draw::words::counted;
use crate::failure::{CHANGES, Failure, Outcome};
use crate::follow::{self, Reporter};
use crate::signals::stop_on_signal;
use crate::terminal::text::{BOLD, GREEN, PLAIN, RED, Text};
use crate::ui::Page;
use stackwire_client::Watched;

/// How long a client that has departed from a strict replay gets to read why its calls fail.
const LAST_CALLS_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Args)]
#[command(after_help = "A recording that is cut off is used up to the cut, and the exit code is 1.

Examples:
  stackwire replay apply.jsonl --speed 10
  stackwire replay apply.jsonl --serve --strict --speed max
  stackwire replay session.jsonl --rpcapi --speed max
  stackwire replay before.jsonl --compare after.jsonl --ignore id")]
pub struct ReplayArgs {
    /// The recording
    file: PathBuf,
    /// How many times as fast as it happened; `max` never waits
    #[arg(long, value_name = "X", default_value = "1", value_parser = parse_speed)]
    speed: f64,
    /// Serve it as `Runs`, and show it on a web page with a scrubber, until Ctrl-C
    #[arg(long, groups = ["instead", "served"])]
    serve: bool,
    /// Serve it to an agent, in place of `terraform rpcapi`
    #[arg(long, groups = ["instead", "served"])]
    rpcapi: bool,
    /// Fail with the first difference between the client's calls and the recorded ones
    #[arg(long, requires = "served")]
    strict: bool,
    /// Cut the first `WatchRun` that comes to the event with this sequence number
    #[arg(long, value_name = "N", requires = "serve", value_parser = clap::value_parser!(u64).range(1..))]
    drop_at: Option<u64>,
    /// Say how another recording differs, times and concurrency aside. Exits with 2 if it does
    #[arg(long, value_name = "OTHER", group = "instead")]
    compare: Option<PathBuf>,
    /// Leave out the differences at this name or path, in which `*` stands for any text; can be repeated
    #[arg(long, value_name = "PATTERN", requires = "compare")]
    ignore: Vec<String>,
}

fn parse_speed(text: &str) -> Result<f64, &'static str> {
    let speed = if text == "max" { text } else { text.strip_suffix('x').unwrap_or(text) };
    match speed {
        "max" | "0" => Ok(f64::INFINITY),
        number => number.parse().ok().filter(|speed| *speed > 0.0).ok_or("expected a number above zero, or `max`"),
    }
}

pub async fn run(context: &mut Context, args: ReplayArgs) -> Outcome {
    let recording = open(&args.file)?;
    let ending = require_complete(&args.file, &recording);
    let mut code = ExitCode::SUCCESS;
    if let Some(path) = &args.compare {
        let other = open(path)?;
        code = compare(context, &recording, &other, &args.ignore)?;
        require_complete(path, &other)?;
    } else if args.serve {
        serve(context, &recording, &args).await?;
    } else if args.rpcapi {
        let departure = Departure::default();
        let replay = RpcapiReplay::new(recording, if args.strict { Some(departure.clone()) } else { None });
        let served = serve_agent(replay.routes(args.speed), async {});
        until_departure(&departure, served).await.transpose()?;
        replay.verdict().map_err(client::Error::from)?;
    } else {
        let run = recording.run().cloned().unwrap_or_default();
        let mut reporter = Reporter::new(&mut context.terminal, vec![run], context.options.json);
        reporter.speed = args.speed;
        let events = recording.play(args.speed).map(|event| Ok(Watched::Event(Box::new(event))));
        follow::watch_only(&mut reporter, events.boxed()).await?;
    }
    ending.map(|()| code)
}

async fn serve(context: &mut Context, recording: &Recording, args: &ReplayArgs) -> Result<(), Failure> {
    let departure = Departure::default();
    let strict = if args.strict { Some(departure.clone()) } else { None };
    let replay = RunsReplay::new(recording, args.speed, strict, args.drop_at);
    if replay.is_none() && (args.strict || args.drop_at.is_some()) {
        return Err(Failure::new("the recording of an agent's session holds no run").hint("serve it with `--rpcapi`"));
    }
    let page = Page::with_runs(Source::recording(recording, args.speed), replay.as_ref(), stop_on_signal()?).await?;
    let (url, token) = (page.site.url(), page.site.token());
    if context.options.json {
        context.terminal.out_line(&serde_json::json!({"url": url, "token": token}).to_string());
    } else if replay.is_some() {
        context
            .terminal
            .err(&Text::line(PLAIN, format!("For clients: STACKWIRE_SERVER={url} STACKWIRE_TOKEN={token}")));
    }
    page.announce(&mut context.terminal, &[]);
    until_departure(&departure, page.serve_until_stopped(&mut context.terminal)).await;
    Ok(replay.map_or(Ok(()), |replay| replay.verdict()).map_err(client::Error::from)?)
}

/// Nothing if the client of a strict replay departs from it first.
async fn until_departure<T>(departure: &Departure, serving: impl Future<Output = T>) -> Option<T> {
    let departed = async {
        departure.happened().await;
        tokio::time::sleep(LAST_CALLS_TIMEOUT).await;
    };
    tokio::select! {
        served = serving => Some(served),
        () = departed => None,
    }
}

fn open(path: &Path) -> Result<Recording, Failure> {
    Recording::open(path).map_err(Failure::cannot("read", path))
}

fn require_complete(path: &Path, recording: &Recording) -> Result<(), Failure> {
    match recording.ending() {
        Ending::CutOff { lines } => Err(Failure::new(format!("`{}` is cut off after line {lines}", path.display()))),
        _ => Ok(()),
    }
}

fn compare(context: &mut Context, left: &Recording, right: &Recording, ignored: &[String]) -> Outcome {
    let mut differences = left.compare(right);
    differences.retain(|difference| !ignored.iter().any(|pattern| difference.is_at(pattern)));
    let mut text = Text::new();
    for difference in &differences {
        if context.options.json {
            context.terminal.out_line(&serde_json::to_string(difference)?);
            continue;
        }
        text.push(BOLD, &difference.subject).end();
        for (style, mark, side) in [(RED, "  - ", &difference.left), (GREEN, "  + ", &difference.right)] {
            text.push(style, mark).plain(side.as_deref().unwrap_or("(nothing)")).end();
        }
    }
    context.terminal.out(&text);
    let verdict = match differences.len() {
        0 => "The recordings agree.".to_owned(),
        count => format!("The recordings differ in {}.", counted(count, "place")),
    };
    context.terminal.err(&Text::line(PLAIN, verdict));
    Ok(if differences.is_empty() { ExitCode::SUCCESS } else { CHANGES.into() })
}
