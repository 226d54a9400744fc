//! Follows a run's log, or the statuses of all runs, across lost connections.
//!
//! Invariant: nothing is missed or given twice, and a log ends well only after its last event.

use async_stream::try_stream;
use futures::{Stream, StreamExt};
use stackwire_proto::v1::{Event, GetRunRequest, WatchRunRequest, WatchRunsRequest, WatchRunsResponse};
use tonic::Status;

use super::backoff::Backoff;
use super::{Client, Error};

pub enum Watched {
    Event(Box<Event>),
    /// It is trying to get the connection back.
    Lost(Error),
    /// It has it back.
    Connected,
}

pub(super) fn resuming(client: Client, mut request: WatchRunRequest) -> impl Stream<Item = Result<Watched, Error>> {
    try_stream! {
        request.from_sequence = request.from_sequence.max(1);
        let mut backoff = Backoff::new(client.is_remote);
        let mut is_lost = false;
        loop {
            let mut steps = Box::pin(one_connection(client.clone(), request.clone()));
            let failure = loop {
                match steps.next().await {
                    None => return,
                    Some(Err(error)) => break error,
                    Some(Ok(Watched::Event(event))) => {
                        request.from_sequence = event.sequence + 1;
                        request.from_round = 0;
                        backoff.made_progress();
                        yield Watched::Event(event);
                    }
                    Some(Ok(connected)) => {
                        backoff.connected();
                        if std::mem::take(&mut is_lost) {
                            yield connected;
                        }
                    }
                }
            };
            backoff.after(failure.clone()).await?;
            if !std::mem::replace(&mut is_lost, true) {
                yield Watched::Lost(failure);
            }
        }
    }
}

fn one_connection(client: Client, request: WatchRunRequest) -> impl Stream<Item = Result<Watched, Error>> {
    try_stream! {
        let run = request.run.clone();
        let mut next = request.from_sequence;
        let has_gaps = request.from_round > 0 || !request.leave_out.is_empty();
        let mut batches = client.stub.clone().watch_run(request).await?.into_inner();
        yield Watched::Connected;
        while let Some(batch) = batches.message().await? {
            for event in batch.events() {
                let event = event.ok().filter(|event| event.sequence == next || (has_gaps && event.sequence > next));
                let event = event.ok_or_else(|| Status::data_loss(format!("event {next} of {run} is damaged")))?;
                let is_last = event.status().is_some_and(|status| status.phase().is_final());
                next = event.sequence + 1;
                yield Watched::Event(Box::new(event));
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

pub(super) fn statuses(
    client: Client,
    mut request: WatchRunsRequest,
) -> impl Stream<Item = Result<WatchRunsResponse, Error>> {
    try_stream! {
        let mut backoff = Backoff::new(client.is_remote);
        loop {
            let failure = match client.stub.clone().watch_runs(request.clone()).await.map(|it| it.into_inner()) {
                Ok(mut messages) => loop {
                    match messages.message().await {
                        Ok(Some(message)) if message.resume_token.is_empty() => {}
                        Ok(Some(message)) => {
                            backoff.connected();
                            if request.resume_token != message.resume_token {
                                backoff.made_progress();
                                request.resume_token.clone_from(&message.resume_token);
                                yield message;
                            }
                        }
                        Ok(None) => break Status::unavailable("the stream has ended"),
                        Err(status) => break status,
                    }
                },
                Err(status) => status,
            };
            backoff.after(failure.into()).await?;
        }
    }
}
