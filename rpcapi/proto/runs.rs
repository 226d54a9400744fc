//! What `stackwire.v1` needs beyond its generated code.

use std::iter;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use prost::encoding::{self, DecodeContext, WireType};
use prost::{DecodeError, Message};

use super::v1::run_status::Phase;
use super::v1::{Event, OutputUser, Run, RunStatus, event, hazard};

/// Consecutive events of a run. They stay encoded, so that one copy serves any number of watchers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WatchRunResponse {
    /// The whole message. Two of these, one after the other, are the message with the events of both.
    pub(crate) encoded: Bytes,
}

impl WatchRunResponse {
    pub(crate) const EVENTS_FIELD: u32 = 1;

    /// Decodes the events, in order.
    pub fn events(&self) -> impl Iterator<Item = Result<Event, DecodeError>> {
        let mut rest = self.clone();
        iter::from_fn(move || rest.take_first()).map(Event::decode)
    }

    /// Splits off the first event, unless no whole one is left.
    pub(crate) fn take_first(&mut self) -> Option<Bytes> {
        let (_, wire_type) = encoding::decode_key(&mut self.encoded).ok()?;
        let mut event = Bytes::new();
        encoding::bytes::merge(wire_type, &mut event, &mut self.encoded, DecodeContext::default()).ok()?;
        Some(event)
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
        if field != Self::EVENTS_FIELD {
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

impl Phase {
    /// Whether a run in this phase has ended.
    pub fn is_final(self) -> bool {
        self >= Self::Succeeded
    }
}

impl Event {
    /// The status that this event reports, if it reports one.
    pub fn status(&self) -> Option<&RunStatus> {
        match &self.event {
            Some(event::Event::Status(status)) => Some(status),
            _ => None,
        }
    }
}

impl Run {
    /// The phase of its latest status.
    pub fn phase(&self) -> Phase {
        self.status.as_ref().map_or(Phase::Unspecified, RunStatus::phase)
    }
}

impl OutputUser {
    /// Such as `shop/production, blog/staging`.
    pub fn list(users: &[Self]) -> String {
        users.iter().map(|user| format!("{}/{}", user.stack, user.deployment)).collect::<Vec<_>>().join(", ")
    }
}

impl hazard::Kind {
    /// As `--accept` takes it, such as `used-output`.
    pub fn flag_value(self) -> String {
        self.as_str_name().to_lowercase().replace('_', "-")
    }
}
