//! The routes under `/auth/`, by which people and pipelines get a token.
//!
//! The page or `stackwire login` makes the PKCE verifier and the state, and keeps them. So a server remembers nothing of a
//! sign-in under way, and any server can finish it.
//!
//! Invariant: a code is passed on only to the page, or to a port on the browser's own machine.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{StatusCode, Uri};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use stackwire_runs::{Error, Service, SignedIn};
use url::form_urlencoded;

use crate::issuers::{Issuers, own_url};

const MAX_BODY_BYTES: usize = 64 << 10;

type Shared = State<(Service, Issuers)>;

pub(crate) fn routes(service: &Service, issuers: Issuers) -> Router {
    Router::new()
        .route("/auth/methods", get(methods))
        .route("/auth/start", get(start))
        .route("/auth/callback", get(callback))
        .route("/auth/token", post(token))
        .route_layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state((service.acting_for(Arc::default(), "SignIn"), issuers))
}

/// For a caller who has no token, and so is told nothing of the store.
pub(crate) struct Refusal(StatusCode, String);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Unauthenticated(problem) => Self(StatusCode::UNAUTHORIZED, problem),
            Error::Issuer(problem) => Self(StatusCode::BAD_GATEWAY, problem),
            error => {
                tracing::warn!(%error, "cannot answer a caller without a token");
                Self(StatusCode::SERVICE_UNAVAILABLE, "the server cannot use its store".to_owned())
            }
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, [(X_CONTENT_TYPE_OPTIONS, "nosniff")], self.1).into_response()
    }
}

pub(crate) fn json_response(body: &Json) -> Response {
    ([(CONTENT_TYPE, "application/json"), (CACHE_CONTROL, "no-store")], body.to_string()).into_response()
}

fn query_of(uri: &Uri) -> HashMap<String, String> {
    form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect()
}

async fn methods(State((service, _)): Shared) -> Result<Response, Refusal> {
    let settings = service.settings().await?;
    let (people, pipelines) = (settings.sign_in.is_some(), !settings.pipelines.is_empty());
    Ok(json_response(&json!({"people": people, "pipelines": pipelines, "url": own_url(&settings)})))
}

async fn start(State((service, issuers)): Shared, uri: Uri) -> Result<Redirect, Refusal> {
    let mut query = query_of(&uri);
    let Some((state, challenge)) = query.remove("state").zip(query.remove("challenge")) else {
        return Err(Refusal(StatusCode::BAD_REQUEST, "this needs `state` and `challenge`".to_owned()));
    };
    Ok(Redirect::to(&issuers.authorization_url(&service.settings().await?, state, &challenge).await?))
}

/// A state of the form `PORT.TEXT` is that of `stackwire login`.
async fn callback(uri: Uri) -> Redirect {
    let query = query_of(&uri);
    let passed = ["code", "state", "error", "error_description"].into_iter().filter_map(|it| query.get_key_value(it));
    let passed = form_urlencoded::Serializer::new(String::new()).extend_pairs(passed).finish();
    match query.get("state").and_then(|state| state.split_once('.')?.0.parse::<u16>().ok()) {
        Some(port) => Redirect::to(&format!("http://127.0.0.1:{port}/?{passed}")),
        None => Redirect::to(&format!("../#/signed-in?{passed}")),
    }
}

#[derive(Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Proof {
    Person { code: String, verifier: String },
    Pipeline { id_token: String },
}

async fn token(State((service, issuers)): Shared, body: Bytes) -> Result<Response, Refusal> {
    let malformed = |_| Refusal(StatusCode::BAD_REQUEST, "this needs `code` and `verifier`, or `idToken`".to_owned());
    let signed_in = match serde_json::from_slice(&body).map_err(malformed)? {
        Proof::Person { code, verifier } => issuers.person(&service, code, verifier).await?,
        Proof::Pipeline { id_token } => SignedIn::Pipeline(issuers.pipeline(&service, &id_token).await?.0),
    };
    let created = service.sign_in(signed_in).await?;
    let token = created.token.unwrap_or_default();
    let expires = token.expire_time.map(|time| time.to_string());
    Ok(json_response(
        &json!({"token": created.secret, "name": token.name, "grants": token.grants, "expireTime": expires}),
    ))
}
