//! A run's events as they are stored and sent: encoded once, however many watchers read them.

use std::iter;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use prost::encoding::{self, DecodeContext, WireType};
use prost::{DecodeError, Message};

use crate::v1::Event;

/// The number of the repeated field of `WatchRunResponse` in `runs.proto`.
const EVENTS_FIELD: u32 = 1;

/// The bytes of a [`WatchRunResponse`]. Two of these, one after the other, hold the events of both.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EncodedEvents(pub Bytes);

impl EncodedEvents {
    pub fn append(event: &Event, out: &mut BytesMut) {
        encoding::message::encode(EVENTS_FIELD, event, out);
    }

    /// Splits off the first event, unless no whole one is left.
    pub fn take_first(&mut self) -> Option<Bytes> {
        let (_, wire_type) = encoding::decode_key(&mut self.0).ok()?;
        let mut event = Bytes::new();
        encoding::bytes::merge(wire_type, &mut event, &mut self.0, DecodeContext::default()).ok()?;
        Some(event)
    }

    pub fn into_response(self) -> WatchRunResponse {
        WatchRunResponse { encoded: self.0 }
    }
}

/// Consecutive events of a run. They stay encoded, so that one copy serves any number of watchers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WatchRunResponse {
    encoded: Bytes,
}

impl WatchRunResponse {
    /// Decodes the events, in order.
    pub fn events(&self) -> impl Iterator<Item = Result<Event, DecodeError>> {
        let mut rest = EncodedEvents(self.encoded.clone());
        iter::from_fn(move || rest.take_first()).map(Event::decode)
    }
}

impl Message for WatchRunResponse {
    fn encode_raw(&self, out: &mut impl BufMut) {
        out.put_slice(&self.encoded);
    }

    fn merge_field(
        &mut self,
        field: u32,
        wire_type: WireType,
        input: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        if field != EVENTS_FIELD {
            return encoding::skip_field(wire_type, field, input, context);
        }
        let mut event = Bytes::new();
        encoding::bytes::merge(wire_type, &mut event, input, context)?;
        // While a message is decoded nothing shares its bytes, so they grow in place.
        let mut encoded = BytesMut::from(std::mem::take(&mut self.encoded));
        encoding::bytes::encode(field, &event, &mut encoded);
        self.encoded = encoded.freeze();
        Ok(())
    }

    fn encoded_len(&self) -> usize {
        self.encoded.len()
    }

    fn clear(&mut self) {
        self.encoded.clear();
    }
}
