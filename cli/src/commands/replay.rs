//! `stackwire replay`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use futures::StreamExt;
use stackwire_recording::{Ending, Recording, serving};
use stackwire_web::Source;

use super::record::serve_agent;
use crate::context::Context;
use crate::draw::words::counted;
use crate::failure::{CHANGES, Failure, Outcome};
use crate::follow::{self, Reporter};
use crate::signals::stop_on_signal;
use crate::terminal::text::{BOLD, GREEN, PLAIN, RED, Text};
use crate::ui::Page;

#[derive(Args)]
#[command(after_help = "A recording that is cut off is used up to the cut, and the exit code is 1.

Examples:
  stackwire replay apply.jsonl --speed 10
  stackwire replay apply.jsonl --serve
  stackwire replay session.jsonl --rpcapi --speed max
  stackwire replay before.jsonl --compare after.jsonl")]
pub struct ReplayArgs {
    /// The recording
    file: PathBuf,
    /// How many times as fast as it happened; `max` never waits
    #[arg(long, value_name = "X", default_value = "1", value_parser = parse_speed)]
    speed: f64,
    /// Show it on a web page, with a scrubber, until Ctrl-C
    #[arg(long, group = "instead")]
    serve: bool,
    /// Serve it to an agent, in place of `terraform rpcapi`
    #[arg(long, group = "instead")]
    rpcapi: bool,
    /// Say how another recording differs, times and concurrency aside. Exits with 2 if it does
    #[arg(long, value_name = "OTHER", group = "instead")]
    compare: Option<PathBuf>,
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
        code = compare(context, &recording, &other)?;
        require_complete(path, &other)?;
    } else if args.serve {
        let page = Page::open(Source::recording(recording, args.speed), stop_on_signal()?).await?;
        page.announce(&mut context.terminal, &[]);
        page.serve_until_stopped(&mut context.terminal).await;
    } else if args.rpcapi {
        serve_agent(serving::replay_routes(recording, args.speed), async {}).await?;
    } else {
        let run = recording.run().cloned().unwrap_or_default();
        let mut reporter = Reporter::new(&mut context.terminal, vec![run], context.options.json);
        reporter.speed = args.speed;
        follow::watch_only(&mut reporter, recording.play(args.speed).map(Ok).boxed()).await?;
    }
    ending.map(|()| code)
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

fn compare(context: &mut Context, left: &Recording, right: &Recording) -> Outcome {
    let differences = left.compare(right);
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
