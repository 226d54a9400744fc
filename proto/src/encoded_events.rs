//! A run's events as they are stored and sent: encoded once, however many watchers read them.

use std::iter;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use prost::encoding::{self, DecodeContext, WireType};
use prost::{DecodeError, Message};

use crate::v1::watch_run_request::EventKind;
use crate::v1::{Event, Omitted};

/// The numbers of the fields of `WatchRunResponse` in `runs.proto`.
const EVENTS_FIELD: u32 = 1;
const OMITTED_FIELD: u32 = 100;

/// The bytes of a [`WatchRunResponse`]. Two of these, one after the other, hold the events of both.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EncodedEvents(pub Bytes);

impl EncodedEvents {
    pub fn append(event: &Event, out: &mut BytesMut) {
        encoding::message::encode(EVENTS_FIELD, event, out);
    }

    pub(crate) fn append_encoded(event: &Bytes, out: &mut BytesMut) {
        encoding::bytes::encode(EVENTS_FIELD, event, out);
    }

    /// The kind of one encoded event, without decoding it. Unspecified for a status.
    pub(crate) fn kind_of(mut event: &[u8]) -> EventKind {
        while let Ok((field, wire_type)) = encoding::decode_key(&mut event) {
            if let Ok(kind) = EventKind::try_from(field as i32) {
                return kind;
            }
            if encoding::skip_field(wire_type, field, &mut event, DecodeContext::default()).is_err() {
                break;
            }
        }
        EventKind::Unspecified
    }

    /// Splits off the first event, unless no whole one is left.
    pub fn take_first(&mut self) -> Option<Bytes> {
        let (_, wire_type) = encoding::decode_key(&mut self.0).ok()?;
        let mut event = Bytes::new();
        encoding::bytes::merge(wire_type, &mut event, &mut self.0, DecodeContext::default()).ok()?;
        Some(event)
    }

    pub fn into_response(self) -> WatchRunResponse {
        WatchRunResponse { encoded: self.0, omitted: None }
    }
}

/// Consecutive events of a run. They stay encoded, so that one copy serves any number of watchers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WatchRunResponse {
    encoded: Bytes,
    omitted: Option<Box<Omitted>>,
}

impl WatchRunResponse {
    /// Decodes the events, in order.
    pub fn events(&self) -> impl Iterator<Item = Result<Event, DecodeError>> {
        self.encoded_events().map(Event::decode)
    }

    /// What was left out of them to keep the message small.
    pub fn omitted(&self) -> Option<&Omitted> {
        self.omitted.as_deref()
    }

    pub(crate) fn encoded_events(&self) -> impl Iterator<Item = Bytes> + use<> {
        let mut rest = EncodedEvents(self.encoded.clone());
        iter::from_fn(move || rest.take_first())
    }
}

impl Message for WatchRunResponse {
    fn encode_raw(&self, out: &mut impl BufMut) {
        out.put_slice(&self.encoded);
        self.omitted.iter().for_each(|omitted| encoding::message::encode(OMITTED_FIELD, omitted, out));
    }

    fn merge_field(
        &mut self,
        field: u32,
        wire_type: WireType,
        input: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        if field == OMITTED_FIELD {
            return encoding::message::merge(wire_type, self.omitted.get_or_insert_default(), input, context);
        }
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
        self.encoded.len() + self.omitted.as_ref().map_or(0, |it| encoding::message::encoded_len(OMITTED_FIELD, it))
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}
