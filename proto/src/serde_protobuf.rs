//! For `#[serde(with = "serde_protobuf")]`: a message inside a serde type, as its encoded bytes.

use bytes::Bytes;
use prost::Message;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

pub fn serialize<S: Serializer>(message: &impl Message, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_bytes(&message.encode_to_vec())
}

pub fn deserialize<'de, M: Message + Default, D: Deserializer<'de>>(input: D) -> Result<M, D::Error> {
    M::decode(Bytes::deserialize(input)?).map_err(D::Error::custom)
}

/// The same for a list of messages.
pub mod each {
    use super::*;

    pub fn serialize<S: Serializer>(messages: &[impl Message], out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(messages.iter().map(|message| Bytes::from(message.encode_to_vec())))
    }

    pub fn deserialize<'de, M: Message + Default, D: Deserializer<'de>>(input: D) -> Result<Vec<M>, D::Error> {
        Vec::<Bytes>::deserialize(input)?.into_iter().map(M::decode).collect::<Result<_, _>>().map_err(D::Error::custom)
    }
}
