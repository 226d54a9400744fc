//! Sends an operation's events down a gRPC stream, and confirms each batch once it has really left the process.
//!
//! The stream has no acknowledgement, so that is the most that can be known. A receipt travels with its bytes:
//! it waits here while its events are encoded, stays with the encoded chunk until the HTTP/2 server is done with
//! that, and is confirmed by the connection's next flush. A client that does not read holds all of this back.

use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use stackwire_transport::server::Flushes;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tonic::{Response, Status};

use crate::operation::{Batch, Events, Receipt};

pub(super) type EventStream<E> = BoxStream<'static, Result<E, Status>>;

/// Links a response's events to its body.
#[derive(Clone)]
struct Delivery {
    /// The receipts of the events that the body's next chunk holds.
    encoded: Arc<Mutex<Vec<Receipt>>>,
    flushes: Flushes,
    /// Keeps the server from exiting while events are on their way.
    running: TaskTrackerToken,
}

/// The response has to pass through [`attach_receipts`].
pub(super) fn respond<E: Send + 'static, M: Send + 'static>(
    events: Events<E>,
    message: impl Fn(E) -> M + Send + Sync + 'static,
    flushes: Flushes,
    running: TaskTrackerToken,
) -> Response<EventStream<M>> {
    let delivery = Delivery { encoded: Arc::default(), flushes, running };
    let encoded = delivery.encoded.clone();
    let batches = stream::unfold(events, async |mut events| Some((events.next_batch().await?, events)));
    let message = Arc::new(message);
    let messages = move |Batch { events, receipt }: Batch<E>| {
        let (encoded, message) = (encoded.clone(), message.clone());
        let count = events.len();
        let mut receipt = Some(receipt);
        stream::iter((1..).zip(events).map(move |(number, event)| {
            if number == count {
                encoded.lock().extend(receipt.take());
            }
            Ok(message(event))
        }))
    };
    let stream = batches.flat_map(messages);
    let mut response = Response::new(stream.boxed());
    response.extensions_mut().insert(delivery);
    response
}

pub(super) fn attach_receipts(mut response: axum::response::Response) -> axum::response::Response {
    let Some(delivery) = response.extensions_mut().remove::<Delivery>() else { return response };
    let attach = move |bytes| {
        let receipts = mem::take(&mut *delivery.encoded.lock());
        Bytes::from_owner(Chunk { bytes, receipts, delivery: delivery.clone() })
    };
    response.map(|body| axum::body::Body::new(body.map_frame(move |frame| frame.map_data(&attach))))
}

struct Chunk {
    bytes: Bytes,
    receipts: Vec<Receipt>,
    delivery: Delivery,
}

impl AsRef<[u8]> for Chunk {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        let receipts = mem::take(&mut self.receipts);
        let running = self.delivery.running.clone();
        self.delivery.flushes.after_next(move || {
            receipts.into_iter().for_each(Receipt::confirm);
            drop(running);
        });
    }
}
