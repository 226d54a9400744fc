//! Cuts and joins stored chunks into the messages that watchers are sent.

use bytes::Bytes;
use stackwire_proto::v1::WatchRunResponse;
use stackwire_proto::{BATCH_BYTES, EncodedEvents};
use stackwire_store::LogChunk;

use crate::Damage;

/// Consecutive events that fit in one message, or a single one that does not. Clones share their bytes.
#[derive(Clone)]
pub(crate) struct Piece {
    pub(crate) first: u64,
    pub(crate) last: u64,
    events: Bytes,
}

impl Piece {
    /// The events of consecutive chunks, in as few pieces as hold them, and in the private form if that was read.
    pub(crate) fn all_of(chunks: &[LogChunk]) -> Result<Vec<Self>, Damage> {
        let (Some(start), Some(end)) = (chunks.first(), chunks.last()) else { return Ok(Vec::new()) };
        let damaged = || Damage::Events { first: start.first, last: end.last };
        let mut uncut = match chunks {
            [only] => only.private.as_ref().unwrap_or(&only.public).clone(),
            _ => chunks.iter().map(LogChunk::fullest_form).collect::<Vec<_>>().concat().into(),
        };
        let mut ahead = EncodedEvents(uncut.clone());

        let mut pieces = Vec::new();
        let mut first = start.first;
        for last in start.first..=end.last {
            ahead.take_first().ok_or_else(damaged)?;
            let mut after_next = ahead.clone();
            after_next.take_first();
            if uncut.len() - after_next.0.len() > BATCH_BYTES || last == end.last {
                pieces.push(Self { first, last, events: uncut.split_to(uncut.len() - ahead.0.len()) });
                first = last + 1;
            }
        }
        if uncut.is_empty() { Ok(pieces) } else { Err(damaged()) }
    }

    /// Its events from number `next` on.
    pub(crate) fn from(&self, next: u64) -> WatchRunResponse {
        self.encoded_from(next).into_response()
    }

    pub(crate) fn encoded_from(&self, next: u64) -> EncodedEvents {
        let mut events = EncodedEvents(self.events.clone());
        (self.first..next).for_each(|_| drop(events.take_first()));
        events
    }

    pub(super) fn bytes(&self) -> usize {
        self.events.len()
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use stackwire_proto::v1::{RunStatus, event};

    use super::*;
    use stackwire_worker::ChunkBuilder;

    /// A chunk for each list, with an event of each size in KiB.
    fn chunks(sizes: &[&[usize]]) -> Vec<LogChunk> {
        let mut builder = ChunkBuilder::after("run", 0, &RunStatus::default());
        let chunk = |sizes: &&[usize]| {
            for size in *sizes {
                builder
                    .push(event::Event::Status(RunStatus { deployment: "x".repeat(size << 10), ..Default::default() }));
            }
            builder.take()
        };
        sizes.iter().map(chunk).collect()
    }

    #[test]
    fn small_chunks_are_joined_and_large_ones_cut() {
        let pieces = Piece::all_of(&chunks(&[&[1], &[1, 1], &[600, 600, 2000, 1], &[1]])).unwrap();
        let sequences = |piece: &Piece, next| -> Vec<u64> {
            let received = WatchRunResponse::decode(&piece.from(next).encode_to_vec()[..]).unwrap();
            received.events().map(|event| event.unwrap().sequence).collect()
        };
        let all: Vec<_> = pieces.iter().map(|piece| sequences(piece, piece.first)).collect();
        assert_eq!(all, [&[1, 2, 3, 4][..], &[5], &[6], &[7, 8]]);
        assert_eq!(sequences(&pieces[0], 3), [3, 4]);
    }

    #[test]
    fn a_chunk_with_more_or_fewer_events_than_it_says_is_damaged() {
        let chunk = chunks(&[&[1, 1]]).remove(0);
        let cut_short = LogChunk { public: chunk.public.slice(..1500), ..chunk.clone() };
        for damaged in [LogChunk { last: 1, ..chunk.clone() }, LogChunk { last: 3, ..chunk }, cut_short] {
            assert!(Piece::all_of(&[damaged]).is_err());
        }
    }
}
