//! Follows a run's log across lost connections.
//!
//! Invariant: the events given have consecutive sequence numbers, and the stream ends well only after the last.

use std::time::Duration;

use async_stream::try_stream;
use futures::{Stream, StreamExt};
use stackwire_proto::v1::{Event, GetRunRequest, WatchRunRequest};
use tokio::time::Instant;
use tonic::{Code, Status};

use super::{Client, Error};

const FIRST_DELAY: Duration = Duration::from_millis(25);
const LONGEST_DELAY: Duration = Duration::from_secs(2);
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(300);

enum Step {
    Connected,
    Event(Box<Event>),
}

pub(super) fn resuming(client: Client, mut request: WatchRunRequest) -> impl Stream<Item = Result<Event, Error>> {
    try_stream! {
        request.from_sequence = request.from_sequence.max(1);
        let mut delay = FIRST_DELAY;
        let mut lost_since = None;
        loop {
            let mut steps = Box::pin(one_connection(client.clone(), request.clone()));
            let failure = loop {
                match steps.next().await {
                    None => return,
                    Some(Err(error)) => break error,
                    Some(Ok(Step::Connected)) => lost_since = None,
                    Some(Ok(Step::Event(event))) => {
                        request.from_sequence = event.sequence + 1;
                        delay = FIRST_DELAY;
                        yield *event;
                    }
                }
            };
            // A proxy or a half-closed connection can turn a loss into any of these.
            let is_loss = matches!(failure.code(), Code::Unavailable | Code::Unknown | Code::Cancelled | Code::Internal);
            if !is_loss || !client.is_remote || lost_since.get_or_insert_with(Instant::now).elapsed() > RECONNECT_TIMEOUT {
                Err(failure.clone())?;
            }
            tracing::debug!(run = request.run, %failure, "resuming a watch");
            tokio::time::sleep(delay.mul_f64(0.5 + fastrand::f64())).await;
            delay = (delay * 2).min(LONGEST_DELAY);
        }
    }
}

fn one_connection(client: Client, request: WatchRunRequest) -> impl Stream<Item = Result<Step, Error>> {
    try_stream! {
        let run = request.run.clone();
        let mut next = request.from_sequence;
        let mut batches = client.stub.clone().watch_run(request).await?.into_inner();
        yield Step::Connected;
        while let Some(batch) = batches.message().await? {
            for event in batch.events() {
                let event = event.ok().filter(|event| event.sequence == next);
                let event = event.ok_or_else(|| Status::data_loss(format!("event {next} of {run} is damaged")))?;
                let is_last = event.status().is_some_and(|status| status.phase().is_final());
                next += 1;
                yield Step::Event(Box::new(event));
                if is_last {
                    return;
                }
            }
        }
        // Either the watch began past the end of the log, or it was cut off in a way that looks like an end.
        let run = client.get_run(GetRunRequest { run }).await?;
        if !run.phase().is_final() || run.last_sequence >= next {
            Err(Status::unavailable("the stream ended before the run"))?;
        }
    }
}
