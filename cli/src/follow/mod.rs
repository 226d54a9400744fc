//! Follows runs to their ends: draws their events and, for runs that this command started, approves and stops them.

mod approval;
mod reporter;

use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use stackwire_client::{Client, ErrorKind};
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{CancelRunRequest, Event, Run, WatchRunRequest};
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::approval::Approver;
pub use self::approval::NonInteractive;
pub use self::reporter::{FollowedRun, Reporter};
use crate::context::Context;
use crate::failure::Failure;
use crate::terminal::prompt;
use crate::terminal::text::{Text, YELLOW};

const FRAME_INTERVAL: Duration = Duration::from_millis(100);
/// Events that are ready are folded together, up to this many, and written at once.
const BATCH: usize = 4096;

pub type Events<'a> = BoxStream<'a, Result<Event, Failure>>;

impl FollowedRun {
    pub fn succeeded(&self) -> bool {
        self.view.status.phase() == Phase::Succeeded
    }
}

pub fn events_of(client: &Client, request: WatchRunRequest) -> Events<'static> {
    client.watch(request).map(|event| Ok(event?)).boxed()
}

/// Draws events without approving or cancelling anything. Returns early if stdout is closed.
pub async fn watch_only(reporter: &mut Reporter<'_>, events: Events<'_>) -> Result<(), Failure> {
    follow(reporter, vec![events], None).await
}

/// Draws runs that this command started, asks for their approval, and cancels them when `stop` fires.
pub async fn follow_and_approve(
    context: &mut Context,
    runs: Vec<Run>,
    stop: CancellationToken,
    non_interactive: NonInteractive,
) -> Result<Vec<FollowedRun>, Failure> {
    let client = context.client().await?;
    let watch = |run: &Run| events_of(&client, WatchRunRequest { run: run.id.clone(), ..Default::default() });
    let events = runs.iter().map(watch).collect();
    // A task of its own, so that a stop gets through even while stdout is blocked.
    let ids = runs.iter().map(|run| run.id.clone()).collect();
    let _canceller = AbortOnDropHandle::new(tokio::spawn(cancel_on(stop.clone(), client.clone(), ids)));
    let control = RunControl { approver: Approver::new(client, runs.len(), non_interactive), stop };
    let mut reporter = Reporter::new(&mut context.terminal, runs, context.options.json);
    follow(&mut reporter, events, Some(control)).await?;
    Ok(reporter.runs)
}

async fn cancel_on(stop: CancellationToken, client: Client, runs: Vec<String>) {
    stop.cancelled().await;
    let cancel = async |run: String| {
        let request = CancelRunRequest { run };
        while client.cancel_run(request.clone()).await.is_err_and(|error| error.kind() == ErrorKind::Unavailable) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    future::join_all(runs.into_iter().map(cancel)).await;
}

struct RunControl {
    approver: Approver,
    stop: CancellationToken,
}

async fn follow(
    reporter: &mut Reporter<'_>,
    events: Vec<Events<'_>>,
    mut control: Option<RunControl>,
) -> Result<(), Failure> {
    let numbered = events.into_iter().enumerate().map(|(index, events)| events.map(move |event| (index, event)));
    let mut batches = stream::select_all(numbered).ready_chunks(BATCH);
    let mut frames = tokio::time::interval(FRAME_INTERVAL);
    frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let is_watch_only = control.is_none();
    let stop = control.as_ref().map(|control| control.stop.clone()).unwrap_or_default();
    let is_asking = |control: &Option<RunControl>| control.as_ref().is_some_and(|control| control.approver.is_asking());

    while reporter.runs.iter().any(|run| !run.lost) && !(is_watch_only && reporter.terminal.is_closed()) {
        let asking = is_asking(&control);
        tokio::select! {
            biased;
            () = stop.cancelled(), if control.is_some() => {
                control = None;
                let notice = "Stopping: changes under way will end and be recorded. Ctrl-C again exits at once.";
                reporter.terminal.err_first(&Text::line(YELLOW, notice));
                if asking {
                    reporter.terminal.err_first(Text::new().end());
                }
            }
            yes = prompt::answer(), if asking => {
                if let Some(control) = &mut control {
                    control.approver.answer(reporter, yes).await;
                }
            }
            _ = frames.tick(), if reporter.follows_clock() && !asking => reporter.draw(),
            batch = batches.next() => {
                let Some(batch) = batch else { break };
                for (index, event) in batch {
                    match event {
                        Ok(event) => reporter.event(index, &event)?,
                        Err(failure) => {
                            reporter.runs[index].lost = true;
                            reporter.terminal.err(&failure.text());
                        }
                    }
                }
            }
        }
        if let Some(control) = &mut control {
            control.approver.review(reporter).await;
        }
        // While a question is on the screen, what the other runs say stays queued.
        if !reporter.is_live() && !is_asking(&control) {
            reporter.terminal.flush();
        }
    }
    reporter.terminal.flush();
    Ok(())
}
