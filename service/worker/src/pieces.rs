//! Sends messages of any size over gRPC, between a worker on another machine and its server.

use bytes::{Bytes, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use stackwire_proto::BATCH_BYTES;
use stackwire_proto::refusal::status;
use stackwire_proto::workers::Piece;
use tonic::{Code, Status, Streaming};

/// No store keeps a larger value.
pub const MAX_REQUEST_BYTES: usize = 1 << 30;

pub fn split(message: &impl Serialize) -> Result<Vec<Piece>, Status> {
    let mut rest = Bytes::from(rmp_serde::to_vec(message).map_err(|error| status(Code::Internal, error))?);
    let mut pieces = Vec::new();
    while !rest.is_empty() {
        let data = rest.split_to(rest.len().min(BATCH_BYTES));
        pieces.push(Piece { data, last: rest.is_empty() });
    }
    Ok(pieces)
}

pub async fn join<T: DeserializeOwned>(pieces: &mut Streaming<Piece>, max_bytes: usize) -> Result<T, Status> {
    let mut whole = BytesMut::new();
    while let Some(piece) = pieces.message().await? {
        if whole.len() + piece.data.len() > max_bytes {
            return Err(status(Code::OutOfRange, format!("a worker may send at most {} MiB at once", max_bytes >> 20)));
        }
        whole.extend_from_slice(&piece.data);
        if piece.last {
            return rmp_serde::from_slice(&whole).map_err(|_| status(Code::InvalidArgument, "the message is damaged"));
        }
    }
    Err(Status::unavailable("the call has ended before its message"))
}
