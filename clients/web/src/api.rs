//! The routes about runs. Each takes and gives JSON, except the stream that says when a run has moved on.

use std::convert::Infallible;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use stackwire_proto::v1::{ApproveRunRequest, CancelRunRequest, ListRunsRequest, RejectRunRequest};

use super::Site;
use super::call::{ApiResult, Caller, JsonBody, Shared, reply, reply_off_thread};
use super::responses::{self, ViewRequest};
use super::source::Progress;

/// The bounds of the time between two messages of the stream: the page's clocks run on it.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const RUNS_PER_PAGE: u32 = 25;

pub(super) fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/ui/api/runs", post(list))
        .route("/ui/api/runs/{run}/view", post(view))
        .route("/ui/api/runs/{run}/changes", get(changes))
        .route("/ui/api/runs/{run}/approve", post(approve))
        .route("/ui/api/runs/{run}/reject", post(reject))
        .route("/ui/api/runs/{run}/cancel", post(cancel))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listing {
    stack: String,
    deployment: String,
    page: String,
}

async fn list(caller: Caller, JsonBody(Listing { stack, deployment, page }): JsonBody<Listing>) -> ApiResult {
    let request =
        ListRunsRequest { stack, deployment, page_size: RUNS_PER_PAGE, page_token: page, ..Default::default() };
    let listed = caller.client()?.list_runs(request).await?;
    reply(&json!({"runs": Json::from_iter(listed.runs.iter().map(responses::run)), "nextPage": listed.next_page_token}))
}

async fn view(
    State(site): Shared,
    caller: Caller,
    Path(run): Path<String>,
    JsonBody(view_request): JsonBody<ViewRequest>,
) -> ApiResult {
    let mut log = site.source.follow(&caller, &run).await?.log.clone().lock_owned().await;
    reply_off_thread(move || view_request.respond(&mut log)).await
}

/// Server-sent events, each with the latest sequence number as its id. `end` is the last of a run that has ended.
/// Since the page then reads the view itself, it misses nothing by being slow or away.
async fn changes(State(site): Shared, caller: Caller, Path(run): Path<String>, headers: HeaderMap) -> ApiResult {
    let followed = site.source.follow(&caller, &run).await?;
    let mut seen: Option<u64> = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    let messages = async_stream::stream! {
        let mut progress = followed.progress.clone();
        loop {
            let Progress { sequence, ending } = progress.borrow_and_update().clone();
            let name = match ending {
                Some(Err(_)) => break,
                Some(Ok(())) => "end",
                None if seen.replace(sequence) == Some(sequence) => "tick",
                None => "change",
            };
            yield Ok::<_, Infallible>(format!("id: {sequence}\nevent: {name}\ndata: {sequence}\n\n"));
            if ending.is_some() {
                break;
            }
            tokio::time::sleep(SHORTEST_PAUSE).await;
            let _ = tokio::time::timeout(LONGEST_PAUSE - SHORTEST_PAUSE, progress.changed()).await;
        }
    };
    let headers = [("content-type", "text/event-stream"), ("x-accel-buffering", "no")];
    Ok((headers, Body::from_stream(futures::StreamExt::take_until(messages, caller.1.lapsed()))).into_response())
}

#[derive(Deserialize)]
struct Answer {
    /// The round whose plan is on the screen.
    round: NonZeroU32,
    /// Of a rejection.
    #[serde(default)]
    reason: String,
}

async fn approve(caller: Caller, Path(run): Path<String>, JsonBody(answer): JsonBody<Answer>) -> ApiResult {
    let request = ApproveRunRequest { run, round: answer.round.get(), ..Default::default() };
    reply(&responses::run(&caller.client()?.approve_run(request).await?))
}

async fn reject(caller: Caller, Path(run): Path<String>, JsonBody(answer): JsonBody<Answer>) -> ApiResult {
    let request = RejectRunRequest { run, round: answer.round.get(), reason: answer.reason, ..Default::default() };
    reply(&responses::run(&caller.client()?.reject_run(request).await?))
}

#[derive(Deserialize)]
struct Cancel {
    #[serde(default)]
    graceful: bool,
}

async fn cancel(caller: Caller, Path(run): Path<String>, JsonBody(Cancel { graceful }): JsonBody<Cancel>) -> ApiResult {
    let request = CancelRunRequest { run, graceful, ..Default::default() };
    reply(&responses::run(&caller.client()?.cancel_run(request).await?))
}
