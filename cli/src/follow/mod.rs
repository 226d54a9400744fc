//! Follows runs to their ends: draws their events and, for runs that this command started, approves and stops them.

mod approval;
mod reporter;

use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use stackwire_client::{Client, Error, ErrorKind, Watched};
use stackwire_proto::v1::run_status::Phase;
use stackwire_proto::v1::{CancelRunRequest, GetRunRequest, Input, Run, WatchRunRequest};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::approval::Approver;
pub use self::approval::NonInteractive;
pub use self::reporter::{FollowedRun, Reporter};
use crate::context::{Context, caller};
use crate::failure::Failure;
use crate::signals::was_ctrl_c;
use crate::terminal::prompt;
use crate::terminal::text::{Text, YELLOW};

const FRAME_INTERVAL: Duration = Duration::from_millis(100);
/// Events that are ready are folded together, up to this many, and written at once.
const BATCH: usize = 4096;

pub type Events<'a> = BoxStream<'a, Result<Watched, Failure>>;

impl FollowedRun {
    pub fn succeeded(&self) -> bool {
        self.view.status.phase() == Phase::Succeeded
    }
}

pub fn events_of(client: &Client, request: WatchRunRequest) -> Events<'static> {
    client.watch_with_connection(request).map(|event| Ok(event?)).boxed()
}

/// Draws events without approving or cancelling anything. Returns early if stdout is closed.
pub async fn watch_only(reporter: &mut Reporter<'_>, events: Events<'_>) -> Result<(), Failure> {
    follow(reporter, vec![events], None).await
}

/// Draws runs that this command started, asks for their approval, and cancels them when `stop` fires.
///
/// A server's run that only awaits approval is left to wait, unless a person presses Ctrl-C at its question.
pub async fn follow_and_approve(
    context: &mut Context,
    runs: Vec<Run>,
    inputs: Vec<Input>,
    stop: CancellationToken,
    non_interactive: NonInteractive,
) -> Result<Vec<FollowedRun>, Failure> {
    let client = context.client().await?;
    let shorten_texts = !context.options.json;
    let watch =
        |run: &Run| events_of(&client, WatchRunRequest { run: run.id.clone(), shorten_texts, ..Default::default() });
    let events = runs.iter().map(watch).collect();
    // A task of its own, so that a stop gets through even while stdout is blocked.
    let ids = runs.iter().map(|run| run.id.clone()).collect();
    let (leave, left) = mpsc::unbounded_channel();
    let leave = context.options.server.is_some().then_some(leave);
    let _canceller = AbortOnDropHandle::new(tokio::spawn(cancel_on(stop.clone(), client.clone(), ids, leave)));
    let control = RunControl { approver: Approver::new(client, runs.len(), inputs, non_interactive), stop, left };
    let mut reporter = Reporter::new(&mut context.terminal, runs, context.options.json);
    reporter.draws_plans = !context.prints_plans_later;
    follow(&mut reporter, events, Some(control)).await?;
    Ok(reporter.runs)
}

/// `leave` is told the index of each run that is left to wait. Without it, none is.
async fn cancel_on(stop: CancellationToken, client: Client, runs: Vec<String>, leave: Option<UnboundedSender<usize>>) {
    stop.cancelled().await;
    let leave = leave.filter(|_| !(was_ctrl_c() && prompt::can_ask()));
    let cancel = async |(index, run): (usize, String)| {
        if let Some(leave) = &leave {
            let found = until_answered(|| client.get_run(GetRunRequest { run: run.clone() })).await;
            if found.is_ok_and(|run| run.phase() == Phase::AwaitingApproval) {
                _ = leave.send(index);
                return;
            }
        }
        _ = until_answered(|| {
            client.cancel_run(CancelRunRequest { run: run.clone(), cancelled_by: caller(), ..Default::default() })
        })
        .await;
    };
    future::join_all(runs.into_iter().enumerate().map(cancel)).await;
}

async fn until_answered<F: Future<Output = Result<Run, Error>>>(call: impl Fn() -> F) -> Result<Run, Error> {
    loop {
        match call().await {
            Err(error) if error.kind() == ErrorKind::Unavailable => tokio::time::sleep(Duration::from_secs(1)).await,
            answer => return answer,
        }
    }
}

struct RunControl {
    approver: Approver,
    stop: CancellationToken,
    /// The runs that a stop has left waiting.
    left: UnboundedReceiver<usize>,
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
    let mut left = None::<UnboundedReceiver<usize>>;
    // Each run has a stream of its own, and one notice does for all.
    let mut disconnected = 0;

    while reporter.runs.iter().any(|run| !run.lost && (left.is_none() || !run.view.has_ended()))
        && !(is_watch_only && reporter.terminal.is_closed())
    {
        let asking = is_asking(&control);
        tokio::select! {
            biased;
            () = stop.cancelled(), if control.is_some() => {
                left = control.take().map(|control| control.left);
                let notice = "Stopping: any provider calls will be interrupted, and what they return is recorded. \
                              Ctrl-C again exits at once.";
                reporter.terminal.err_first(&Text::line(YELLOW, notice));
                if asking {
                    reporter.terminal.err_first(Text::new().end());
                }
            }
            Some(index) = async { left.as_mut()?.recv().await } => {
                let FollowedRun { run, prefix, lost, .. } = &mut reporter.runs[index];
                *lost = true;
                let notice = format!(
                    "{prefix}Run {0} still awaits approval: `stackwire runs approve {0}` or `stackwire runs cancel {0}`.",
                    run.id
                );
                reporter.terminal.err(&Text::line(YELLOW, notice));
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
                        Ok(Watched::Event(event)) => reporter.event(index, &event)?,
                        Ok(Watched::Lost(error)) => {
                            disconnected += 1;
                            if disconnected == 1 {
                                reporter.terminal.err(&Text::line(YELLOW, format!("Trying to reconnect: {error}")));
                            }
                        }
                        Ok(Watched::Connected) => {
                            disconnected -= 1;
                            if disconnected == 0 {
                                reporter.terminal.err(&Text::line(YELLOW, "Connected again."));
                            }
                        }
                        Err(failure) => {
                            reporter.runs[index].lost = true;
                            reporter.fail(&failure);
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
