//! Answers gRPC calls of any method, as streams of encoded messages.
//!
//! On the wire, every kind of call is a stream each way, so one handler serves them all.

use std::convert::Infallible;

use bytes::Bytes;
use futures::stream::BoxStream;
use stackwire_common::limits::MAX_BYTES;
use stackwire_transport::RawCodec;
use tonic::server::Grpc;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};
use tower::service_fn;

pub(super) type Replies = BoxStream<'static, Result<Bytes, Status>>;

/// `answer` gets a method's name, such as `terraform1.stacks.Stacks/OpenPlan`, and the call's requests.
pub(super) fn routes<F>(answer: F) -> Routes
where
    F: Fn(String, Streaming<Bytes>) -> Replies + Clone + Send + Sync + 'static,
{
    let service = service_fn(move |request: http::Request<axum::body::Body>| {
        let answer = answer.clone();
        let method = request.uri().path().trim_start_matches('/').to_owned();
        let call = service_fn(move |requests: Request<Streaming<Bytes>>| {
            std::future::ready(Ok(Response::new(answer(method.clone(), requests.into_inner()))))
        });
        async move {
            let mut grpc = Grpc::new(RawCodec).max_decoding_message_size(MAX_BYTES);
            Ok::<_, Infallible>(grpc.streaming(call, request).await)
        }
    });
    Routes::from(axum::Router::new().fallback_service(service))
}
