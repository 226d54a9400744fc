//! The calls that read a run's log, or wait for runs to move on.

use std::time::Duration;

use async_stream::try_stream;
use futures::{Stream, TryStreamExt, future};
use prost::{DecodeError, Message};
use stackwire_proto::EventFilter;
use stackwire_proto::v1::{
    Permission, Run, RunStatus, WatchRunRequest, WatchRunResponse, WatchRunsRequest, WatchRunsResponse,
};
use stackwire_store::Topic;
use tokio::time::Instant;

use crate::catalog::describe_run;
use crate::log::{Form, Piece};
use crate::retry::retry_while_unavailable;
use crate::{Damage, Error, InvalidRequest, Place, Service};

impl Service {
    /// Streams a run's log from the store, and then as it grows.
    pub async fn watch_run(
        &self,
        request: WatchRunRequest,
    ) -> Result<impl Stream<Item = Result<WatchRunResponse, Error>> + use<>, Error> {
        // Many watchers share one reader, and those who may see every run cost it no read of their own.
        if request.show_sensitive || !self.caller().may(Permission::Read, Place::Server) {
            self.readable_run(&request.run, request.show_sensitive).await?;
        }
        let mut filter = EventFilter::new(&request);
        let batches = self.0.tails.watch(self.store().await?.clone(), request, self.0.drained.clone());
        let service = self.clone();
        Ok(batches.try_filter_map(move |batch| future::ok(filter.apply(batch).map(|it| service.events_as_seen(it)))))
    }

    /// Without the names of deployments that the caller may not read.
    fn events_as_seen(&self, batch: WatchRunResponse) -> WatchRunResponse {
        if self.caller().may(Permission::Read, Place::Server) {
            return batch;
        }
        batch.hiding_users(&|stack, name| self.may_read(stack, name))
    }

    pub async fn wait_run(&self, id: &str, longest: Duration) -> Result<Run, Error> {
        let deadline = Instant::now() + longest;
        let store = self.store_after_recovery().await?;
        let mut statuses = store.subscribe(Topic::Status(id.to_owned()));
        loop {
            let run = self.get_run(id).await?;
            if run.needs_answer() || run.phase().is_final() || Instant::now() >= deadline {
                return Ok(run);
            }
            if self.0.drained.is_cancelled() {
                return Err(Error::Stopping);
            }
            _ = tokio::time::timeout_at(deadline, self.0.drained.run_until_cancelled(statuses.changed())).await;
        }
    }

    /// Gives `reader` the run's log until it says that it has enough.
    pub async fn read_plan(
        &self,
        id: &str,
        show_sensitive: bool,
        reader: &mut (dyn FnMut(&WatchRunResponse) -> Result<bool, DecodeError> + Send),
    ) -> Result<Run, Error> {
        let store = self.store_after_recovery().await?;
        let run = self.as_seen(describe_run(self.readable_run(id, show_sensitive).await?)?);
        let mut next = 1;
        while next <= run.last_sequence {
            let pieces = Piece::all_of(&Form::whole(id, show_sensitive).read(store, next).await?.chunks)?;
            let end = pieces.last().ok_or(Damage::MissingEvent(next))?.last;
            for piece in pieces {
                let damaged = |_| Damage::Events { first: piece.first, last: piece.last };
                if reader(&self.events_as_seen(piece.from(next))).map_err(damaged)? {
                    return Ok(run);
                }
            }
            next = end + 1;
        }
        Ok(run)
    }

    pub async fn watch_runs(
        &self,
        request: WatchRunsRequest,
    ) -> Result<impl Stream<Item = Result<WatchRunsResponse, Error>> + use<>, Error> {
        let store = self.store().await?.clone();
        let mut changes = store.subscribe(Topic::Statuses);
        let latest = store.last_status().await?;
        let mut last = latest;
        if !request.resume_token.is_empty() {
            let number =
                request.resume_token.strip_prefix(store.id()).and_then(|rest| rest.strip_prefix('.')?.parse().ok());
            last = number.filter(|number| *number <= latest).ok_or(InvalidRequest::ResumeToken)?;
        }
        let (drained, service) = (self.0.drained.clone(), self.clone());
        Ok(try_stream! {
            let token = |number| format!("{}.{number}", store.id());
            yield WatchRunsResponse { resume_token: token(last), ..Default::default() };
            loop {
                let records = retry_while_unavailable(&drained, || store.statuses_after(last)).await?;
                if records.is_empty() && drained.run_until_cancelled(changes.changed()).await.is_none() {
                    Err(Error::Stopping)?;
                }
                for record in records {
                    last = record.number;
                    let damaged = |source| Damage::Run { run: record.run.clone(), source };
                    let mut status = RunStatus::decode(record.status).map_err(damaged)?;
                    status.hide_users(&|stack, name| service.may_read(stack, name));
                    let is_wanted = request.stack.is_empty() || request.stack == record.stack;
                    if is_wanted && service.may_read(&record.stack, &status.deployment) {
                        yield WatchRunsResponse {
                            resume_token: token(last),
                            status: Some(status),
                            run: record.run,
                            stack: record.stack,
                            time: Some(record.time.into()),
                            omitted: None,
                        };
                    }
                }
            }
        })
    }
}
