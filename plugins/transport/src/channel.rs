//! One HTTP/2 connection that carries gRPC calls.
//!
//! Tonic's own channel passes each call through two more tasks and writes its headers and its message apart, which
//! wakes the plugin twice. Here the caller queues the whole request at once.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use h2::client::SendRequest;
use h2::{Reason, RecvStream, SendStream};
use http::uri::{Authority, Scheme};
use http::{Request, Response, Uri};
use http_body::Frame;
use http_body_util::BodyExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use tonic::body::Body;
use tower::{BoxError, Service};

const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 16 << 20;

/// The connection closes when the last clone and the last call are gone.
#[derive(Clone)]
pub struct Channel(SendRequest<Bytes>);

impl Channel {
    pub(super) async fn open(
        transport: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self, h2::Error> {
        let mut builder = h2::client::Builder::new();
        builder.enable_push(false).initial_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        let (sender, connection) = builder.handshake(transport).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    async fn exchange(self, request: Request<Body>) -> Result<Response<Reply>, BoxError> {
        let (mut head, mut body) = request.into_parts();
        let mut uri = head.uri.into_parts();
        (uri.scheme, uri.authority) = (Some(Scheme::HTTP), Some(Authority::from_static("localhost")));
        head.uri = Uri::from_parts(uri)?;

        let mut at_hand = Vec::new();
        let is_whole = loop {
            match body.frame().now_or_never() {
                Some(Some(frame)) => at_hand.extend(frame?.into_data().ok()),
                Some(None) => break true,
                None => break false,
            }
        };
        let last = at_hand.pop().unwrap_or_default();
        let (response, mut stream) = self.0.ready().await?.send_request(Request::from_parts(head, ()), false)?;
        // A server may answer before it has read everything, so only the response says whether the call failed.
        let _ = at_hand.into_iter().try_for_each(|data| stream.send_data(data, false));
        let _ = stream.send_data(last, is_whole);
        let mut upload = None;
        if !is_whole {
            upload.insert(JoinSet::new()).spawn(send_rest(body, stream));
        }
        Ok(response.await?.map(|stream| Reply { stream, _upload: upload }))
    }
}

async fn send_rest(mut body: Body, mut stream: SendStream<Bytes>) {
    while let Some(frame) = body.frame().await {
        let Ok(frame) = frame else { return stream.send_reset(Reason::CANCEL) };
        if frame.into_data().is_ok_and(|data| stream.send_data(data, false).is_err()) {
            return;
        }
    }
    let _ = stream.send_data(Bytes::new(), true);
}

impl Service<Request<Body>> for Channel {
    type Response = Response<Reply>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        self.clone().exchange(request).boxed()
    }
}

/// The body of a response. Dropping it cancels the call.
pub struct Reply {
    stream: RecvStream,
    _upload: Option<JoinSet<()>>,
}

impl http_body::Body for Reply {
    type Data = Bytes;
    type Error = h2::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, h2::Error>>> {
        match ready!(self.stream.poll_data(context)) {
            Some(Ok(data)) => {
                let _ = self.stream.flow_control().release_capacity(data.len());
                Poll::Ready(Some(Ok(Frame::data(data))))
            }
            // This is how a server ends a call whose request it no longer needs.
            Some(Err(error)) if error.reason() == Some(Reason::NO_ERROR) => Poll::Ready(None),
            Some(Err(error)) => Poll::Ready(Some(Err(error))),
            None => self.stream.poll_trailers(context).map(|trailers| Some(trailers.transpose()?.map(Frame::trailers))),
        }
    }
}
