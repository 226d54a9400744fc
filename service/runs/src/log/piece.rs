//! Cuts and joins stored chunks into the messages that watchers are sent.

use bytes::Bytes;
use stackwire_proto::v1::WatchRunResponse;
use stackwire_proto::{BATCH_BYTES, EncodedEvents};
use stackwire_store::LogChunk;

use super::chunk::bytes_of;
use crate::Damage;

/// Consecutive events that fit in one message, or a single one that does not. Clones share their bytes.
#[derive(Clone)]
pub(crate) struct Piece {
    pub(crate) first: u64,
    pub(crate) last: u64,
    public: Bytes,
    /// Absent if it would be the same.
    private: Option<Bytes>,
}

impl Piece {
    /// The events of consecutive chunks, in as few pieces as hold them.
    pub(crate) fn all_of(chunks: &[LogChunk]) -> Result<Vec<Self>, Damage> {
        let (Some(start), Some(end)) = (chunks.first(), chunks.last()) else { return Ok(Vec::new()) };
        let damaged = || Damage::Events { first: start.first, last: end.last };
        let joined = |private| {
            let forms: Vec<&[u8]> = chunks.iter().map(|chunk| &bytes_of(chunk, private)[..]).collect();
            Splitter::new(forms.concat().into())
        };
        let has_secrets = chunks.iter().any(|chunk| chunk.private.is_some());
        let mut public = joined(false);
        let mut private = if has_secrets { Some(joined(true)) } else { None };

        let mut pieces = Vec::new();
        let mut first = start.first;
        for last in start.first..=end.last {
            let mut bytes_with_next = public.pass_event().ok_or_else(damaged)?;
            if let Some(private) = &mut private {
                bytes_with_next = bytes_with_next.max(private.pass_event().ok_or_else(damaged)?);
            }
            if bytes_with_next > BATCH_BYTES || last == end.last {
                pieces.push(Self { first, last, public: public.cut(), private: private.as_mut().map(Splitter::cut) });
                first = last + 1;
            }
        }
        if public.uncut.is_empty() { Ok(pieces) } else { Err(damaged()) }
    }

    /// Its events from number `next` on.
    pub(crate) fn from(&self, next: u64, show_sensitive: bool) -> WatchRunResponse {
        let encoded = match &self.private {
            Some(private) if show_sensitive => private.clone(),
            _ => self.public.clone(),
        };
        let mut events = EncodedEvents(encoded);
        (self.first..next).for_each(|_| drop(events.take_first()));
        events.into_response()
    }

    pub(super) fn bytes(&self) -> usize {
        self.public.len() + self.private.as_ref().map_or(0, Bytes::len)
    }
}

/// Goes through encoded events, and cuts off those that it has passed.
struct Splitter {
    uncut: Bytes,
    ahead: EncodedEvents,
}

impl Splitter {
    fn new(encoded: Bytes) -> Self {
        Self { uncut: encoded.clone(), ahead: EncodedEvents(encoded) }
    }

    /// Gives how large a cut would be after one more event.
    fn pass_event(&mut self) -> Option<usize> {
        self.ahead.take_first()?;
        let mut further = self.ahead.clone();
        further.take_first();
        Some(self.uncut.len() - further.0.len())
    }

    fn cut(&mut self) -> Bytes {
        self.uncut.split_to(self.uncut.len() - self.ahead.0.len())
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use stackwire_proto::v1::{RunStatus, event};

    use super::*;
    use crate::log::ChunkBuilder;

    /// A chunk for each list, with an event of each size in KiB.
    fn chunks(sizes: &[&[usize]]) -> Vec<LogChunk> {
        let mut builder = ChunkBuilder::after("run", 0);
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
            let received = WatchRunResponse::decode(&piece.from(next, true).encode_to_vec()[..]).unwrap();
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
