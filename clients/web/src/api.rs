//! The routes that the page calls. Each takes and gives JSON, except the stream that says when a run has moved on.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, FromRequestParts, Path, Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use stackwire_client::{self as client, ErrorKind};
use stackwire_proto::v1::{ApproveRunRequest, CancelRunRequest, ListRunsRequest, ListStacksRequest, server};
use stackwire_server::Role;

use super::Site;
use super::responses::{self, ViewRequest};
use super::source::Progress;

/// The bounds of the time between two messages of the stream: the page's clocks run on it.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const RUNS_PER_PAGE: u32 = 25;

type Shared = State<Arc<Site>>;
type ApiResult = Result<Response, ApiError>;

pub(super) fn routes(site: Arc<Site>) -> Router {
    Router::new()
        .route("/ui/api/session", post(session))
        .route("/ui/api/catalog", post(catalog))
        .route("/ui/api/runs/{run}/view", post(view))
        .route("/ui/api/runs/{run}/changes", get(changes))
        .route("/ui/api/runs/{run}/approve", post(approve))
        .route("/ui/api/runs/{run}/cancel", post(cancel))
        .with_state(site)
}

/// A status, and a message for a person.
pub(super) struct ApiError(StatusCode, String);

impl ApiError {
    pub fn not_found(message: &str) -> Self {
        Self(StatusCode::NOT_FOUND, message.to_owned())
    }

    fn invalid(error: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, error.to_string())
    }
}

impl From<client::Error> for ApiError {
    fn from(error: client::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::InvalidArgument => StatusCode::BAD_REQUEST,
            ErrorKind::PermissionDenied | ErrorKind::Unauthenticated => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::FailedPrecondition | ErrorKind::Aborted => StatusCode::CONFLICT,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

/// The role of the request's token.
struct Caller(Role);

impl FromRequestParts<Arc<Site>> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Self, ApiError> {
        let role = site.tokens.authenticate(&parts.headers);
        role.map(Self).map_err(|problem| ApiError(StatusCode::UNAUTHORIZED, problem.to_owned()))
    }
}

/// The request's body.
struct JsonBody<T>(T);

impl<T: DeserializeOwned> FromRequest<Arc<Site>> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, site: &Arc<Site>) -> Result<Self, ApiError> {
        let bytes = Bytes::from_request(request, site).await.map_err(ApiError::invalid)?;
        serde_json::from_slice(&bytes).map(Self).map_err(ApiError::invalid)
    }
}

fn reply(json: &Json) -> Response {
    ([(CONTENT_TYPE, "application/json")], json.to_string()).into_response()
}

async fn session(State(site): Shared, Caller(role): Caller) -> ApiResult {
    let replay = site.source.replay();
    let operates =
        replay.is_none() && site.source.client_for(role)?.get_server().await?.role() == server::Role::Operator;
    Ok(reply(&json!({"operates": operates, "replay": replay})))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listing {
    stack: String,
    deployment: String,
    page: String,
}

async fn catalog(State(site): Shared, Caller(role): Caller, JsonBody(listing): JsonBody<Listing>) -> ApiResult {
    let (client, Listing { stack, deployment, page }) = (site.source.client_for(role)?, listing);
    let stacks = client.list_stacks(ListStacksRequest { stack: stack.clone(), ..Default::default() }).await?.stacks;
    let request =
        ListRunsRequest { stack, deployment, page_size: RUNS_PER_PAGE, page_token: page, ..Default::default() };
    Ok(reply(&responses::catalog(&stacks, &client.list_runs(request).await?)))
}

async fn view(
    State(site): Shared,
    _: Caller,
    Path(run): Path<String>,
    JsonBody(view_request): JsonBody<ViewRequest>,
) -> ApiResult {
    let mut log = site.source.follow(&run).await?.log.clone().lock_owned().await;
    let answered = tokio::task::spawn_blocking(move || reply(&view_request.respond(&mut log))).await;
    answered.map_err(|error| ApiError(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

/// Server-sent events, each with the latest sequence number as its id. `end` is the last of a run that has ended.
/// Since the page then reads the view itself, it misses nothing by being slow or away.
async fn changes(State(site): Shared, _: Caller, Path(run): Path<String>, headers: HeaderMap) -> ApiResult {
    let followed = site.source.follow(&run).await?;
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
    Ok((headers, Body::from_stream(messages)).into_response())
}

#[derive(Deserialize)]
struct Approval {
    /// The round whose plan is on the screen.
    round: std::num::NonZeroU32,
}

async fn approve(
    State(site): Shared,
    Caller(role): Caller,
    Path(run): Path<String>,
    body: JsonBody<Approval>,
) -> ApiResult {
    let request = ApproveRunRequest { run, round: body.0.round.get(), ..Default::default() };
    Ok(reply(&responses::run(&site.source.client_for(role)?.approve_run(request).await?)))
}

#[derive(Deserialize)]
struct Cancel {
    #[serde(default)]
    graceful: bool,
}

async fn cancel(
    State(site): Shared,
    Caller(role): Caller,
    Path(run): Path<String>,
    body: JsonBody<Cancel>,
) -> ApiResult {
    let request = CancelRunRequest { run, graceful: body.0.graceful, ..Default::default() };
    Ok(reply(&responses::run(&site.source.client_for(role)?.cancel_run(request).await?)))
}
