//! Puts an implementation of `Runs` on the network: tokens, gRPC-Web, reflection, keepalives and the size of replies.
//!
//! Invariant: a call whose answer its client could not read is refused before it acts.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use http::header::{CONTENT_TYPE, ORIGIN};
use http::{HeaderName, HeaderValue, Method, StatusCode, Uri};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use stackwire_proto::v1::access_server;
use stackwire_proto::v1::runs_server::{Runs, SERVICE_NAME};
use stackwire_proto::{DESCRIPTORS, WHOLE_REPLIES};
use stackwire_runs::Caller;
use tonic::Status;
use tonic::service::Routes;
use tonic_web::GrpcWebLayer;
use tower_http::cors::{AllowHeaders, CorsLayer};

use crate::access::{self, Admitted, method_of, trailers};
use crate::grpc::runs_server;
use crate::omission::{MAX_REPLY_BYTES, Replies, RepliesInMemory, fit};
use crate::{ServeError, Tokens};

/// Proxies do not count HTTP/2 pings as traffic, and most give up after 30 to 60 seconds without any.
pub(crate) const KEEPALIVE: Duration = Duration::from_secs(10);
/// A byte that says whether the message is compressed, and four for its length.
const PREFIX_BYTES: usize = 5;
const EMPTY_MESSAGE: [u8; PREFIX_BYTES] = [0; PREFIX_BYTES];
const CONTENT_TYPES: [&str; 3] = ["application/grpc", "application/grpc-web", "application/grpc-web-text"];
const PREFLIGHT_LASTS: Duration = Duration::from_secs(600);

/// An origin as a browser sends it, from `SCHEME://HOST[:PORT]`.
pub fn parse_origin(text: &str) -> Result<HeaderValue, &'static str> {
    const EXPECTED: &str = "expected an origin, such as `https://board.example.com`";

    let uri = Uri::try_from(text.to_lowercase()).map_err(|_| EXPECTED)?;
    let (Some(scheme), Some(authority), "/") = (uri.scheme_str(), uri.authority(), uri.path()) else {
        return Err(EXPECTED);
    };
    let is_default_port = matches!((scheme, authority.port_u16()), ("http", Some(80)) | ("https", Some(443)));
    let host = if is_default_port { authority.host() } else { authority.as_str() };
    if host.contains(['*', '@']) {
        return Err(EXPECTED);
    }
    HeaderValue::try_from(format!("{scheme}://{host}")).map_err(|_| EXPECTED)
}

/// For a replay. `runs` answers `ReadOmitted` from `replies`.
pub fn routes_without_store(
    runs: impl Runs,
    replies: RepliesInMemory,
    tokens: Arc<Tokens>,
) -> Result<Router, ServeError> {
    routes(Routes::from(Router::new()).add_service(runs_server(runs)), Arc::new(replies), tokens, Vec::new())
}

/// `origins` are those of the pages that may call it.
pub(crate) fn routes(
    services: Routes,
    replies: Arc<dyn Replies>,
    tokens: Arc<Tokens>,
    origins: Vec<HeaderValue>,
) -> Result<Router, ServeError> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
            .with_service_name(SERVICE_NAME)
            .with_service_name(access_server::SERVICE_NAME)
            .with_service_name(tonic_health::pb::health_server::SERVICE_NAME)
    };
    let none = || Routes::from(Router::new());
    let runs = services.into_axum_router().route_layer(from_fn_with_state(replies, shape_replies));
    let reflection = none().add_service(reflection().build_v1()?).add_service(reflection().build_v1alpha()?);
    let exposed = ["grpc-status", "grpc-message", "grpc-status-details-bin"].map(HeaderName::from_static);
    let cors = (CorsLayer::new().allow_origin(origins.clone()).allow_methods([Method::POST]))
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(exposed)
        .max_age(PREFLIGHT_LASTS);
    Ok((runs.merge(reflection.into_axum_router()))
        .route_layer(from_fn_with_state(tokens, access::admit))
        .route_layer(GrpcWebLayer::new())
        .route_layer(from_fn_with_state(Arc::from(origins), admit))
        .route_layer(cors))
}

async fn admit(State(origins): State<Arc<[HeaderValue]>>, request: Request, next: Next) -> Response {
    if request.headers().get(ORIGIN).is_some_and(|origin| !origins.contains(origin)) {
        let problem = "pages of this origin may not call the server; `stackwire serve --allow-origin` adds one";
        return (StatusCode::FORBIDDEN, problem).into_response();
    }
    let content_type = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if !CONTENT_TYPES.contains(&content_type.strip_suffix("+proto").unwrap_or(content_type)) {
        return (StatusCode::UNSUPPORTED_MEDIA_TYPE, "this takes gRPC or gRPC-Web, in protobuf").into_response();
    }
    next.run(request).await
}

/// Each frame of tonic's body holds whole messages, so a small frame needs no look inside.
async fn shape_replies(State(replies): State<Arc<dyn Replies>>, request: Request, next: Next) -> Response {
    let method = method_of(&request);
    let caller = request.extensions().get::<Admitted>().map(|it| it.caller.clone());
    let limited_for = caller.filter(|_| !request.headers().contains_key(WHOLE_REPLIES));
    let (head, mut body) = next.run(request).await.into_parts();
    // A refusal is all in the head, which has to end the stream.
    if head.headers.contains_key(Status::GRPC_STATUS) {
        return Response::from_parts(head, body);
    }
    let frames = async_stream::try_stream! {
        loop {
            let frame = match tokio::time::timeout(KEEPALIVE, body.frame()).await {
                Ok(Some(frame)) => frame?,
                Ok(None) => break,
                Err(_) if method.starts_with("Watch") => Frame::data(Bytes::from_static(&EMPTY_MESSAGE)),
                Err(_) => continue,
            };
            let large = frame.data_ref().filter(|data| data.len() > MAX_REPLY_BYTES);
            let Some((data, caller)) = large.zip(limited_for.as_deref()) else {
                yield frame;
                continue;
            };
            match fit_all(&*replies, caller, &method, data.clone()).await {
                Ok(data) => yield Frame::data(data),
                Err(status) => {
                    yield trailers(status);
                    break;
                }
            }
        }
    };
    let frames: futures::stream::BoxStream<Result<_, axum::Error>> = Box::pin(frames);
    Response::from_parts(head, Body::new(StreamBody::new(frames)))
}

async fn fit_all(replies: &dyn Replies, caller: &Caller, method: &str, mut messages: Bytes) -> Result<Bytes, Status> {
    let mut fitted = BytesMut::new();
    while messages.len() >= PREFIX_BYTES {
        fitted.put_u8(messages.get_u8());
        let length = messages.get_u32() as usize;
        let mut message = messages.split_to(length.min(messages.len()));
        if length > MAX_REPLY_BYTES {
            message = fit(replies, caller, method, message).await?.into();
        }
        fitted.put_u32(message.len() as u32);
        fitted.put(message);
    }
    Ok(fitted.freeze())
}
