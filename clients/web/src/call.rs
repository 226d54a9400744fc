//! What every route has: a caller, a JSON body, and a reply or an error.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use stackwire_client::{self as client, Client, ErrorKind};
use stackwire_server::{Session, http_status};

use super::Site;

pub(super) type Shared = State<Arc<Site>>;
pub(super) type ApiResult = Result<Response, ApiError>;

/// A status, and a message for a person.
pub(super) struct ApiError(StatusCode, String);

impl ApiError {
    pub fn not_found(message: impl ToString) -> Self {
        Self(StatusCode::NOT_FOUND, message.to_string())
    }

    pub fn conflict(message: impl ToString) -> Self {
        Self(StatusCode::CONFLICT, message.to_string())
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, message.to_string())
    }
}

impl From<client::Error> for ApiError {
    fn from(error: client::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::InvalidArgument => StatusCode::BAD_REQUEST,
            ErrorKind::PermissionDenied | ErrorKind::Unauthenticated => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::FailedPrecondition | ErrorKind::Aborted | ErrorKind::AlreadyExists => StatusCode::CONFLICT,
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

/// Whoever the request's token names. Its client has that caller's rights, and a recording has none.
pub(super) struct Caller(Option<Client>, pub Session);

impl Caller {
    pub fn client(&self) -> Result<&Client, ApiError> {
        self.0.as_ref().ok_or_else(|| ApiError::not_found("this page shows only a recording"))
    }
}

impl FromRequestParts<Arc<Site>> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Self, ApiError> {
        let session = site.tokens.authenticate(&parts.headers, "page").await;
        let session = session.map_err(|refusal| ApiError(http_status(&refusal), refusal.message().to_owned()))?;
        Ok(Self(site.source.client_for(session.caller.clone()), session))
    }
}

/// The request's body.
pub(super) struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<Site>> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, site: &Arc<Site>) -> Result<Self, ApiError> {
        let bytes = Bytes::from_request(request, site).await.map_err(ApiError::invalid)?;
        serde_json::from_slice(&bytes).map(Self).map_err(ApiError::invalid)
    }
}

pub(super) fn reply(json: &Json) -> ApiResult {
    Ok(([(CONTENT_TYPE, "application/json")], json.to_string()).into_response())
}

/// For an answer whose cost grows with a run or a state, which must not hold up other calls.
pub(super) async fn reply_off_thread(answer: impl FnOnce() -> Json + Send + 'static) -> ApiResult {
    let answered = tokio::task::spawn_blocking(move || reply(&answer())).await;
    answered.map_err(|error| ApiError(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
}
