//! Messages to and from protobuf's JSON form.
//!
//! One departure: an `Any` is written as its `typeUrl` and its `value` in base64. Raw plans and states are each
//! engine's own, so their types cannot be known here.

use std::sync::LazyLock;

use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, MethodDescriptor};
use prost_types::{DescriptorProto, FileDescriptorSet};
use serde_json::Value as Json;
use stackwire_proto::DESCRIPTORS;
use stackwire_proto::data::Data;

use super::readable;

pub const EVENT: &str = "stackwire.v1.Event";
/// As deep as `serde_json` reads.
const DEEPEST_TEXT: usize = 128;
pub const RUN: &str = "stackwire.v1.Run";

static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
    let mut set = FileDescriptorSet::decode(DESCRIPTORS).expect("the build encodes valid descriptors");
    set.file.iter_mut().flat_map(|file| &mut file.message_type).for_each(make_any_opaque);
    DescriptorPool::from_file_descriptor_set(set).expect("the build encodes valid descriptors")
});

/// Under another name, `Any` is an ordinary message.
fn make_any_opaque(message: &mut DescriptorProto) {
    if message.name() == "Any" {
        message.name = Some("Opaque".to_owned());
    }
    for field in message.field.iter_mut().filter(|field| field.type_name() == ".google.protobuf.Any") {
        field.type_name = Some(".google.protobuf.Opaque".to_owned());
    }
    message.nested_type.iter_mut().for_each(make_any_opaque);
}

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("there is no message type `{0}`")]
    UnknownType(String),
    #[error("an object in it has the same key twice")]
    RepeatedKey,
    #[error(transparent)]
    Protobuf(#[from] prost::DecodeError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

impl From<JsonError> for std::io::Error {
    fn from(error: JsonError) -> Self {
        Self::other(error)
    }
}

/// `message`, whose type has the full name `name`, on one line.
pub fn to_line(name: &str, message: &impl Message) -> Result<String, JsonError> {
    Ok(serde_json::to_string(&DynamicMessage::decode(descriptor(name)?, &*message.encode_to_vec())?)?)
}

/// The same on many lines, for a person to edit.
pub fn to_text(name: &str, message: &impl Message) -> Result<String, JsonError> {
    Ok(serde_json::to_string_pretty(&DynamicMessage::decode(descriptor(name)?, &*message.encode_to_vec())?)?)
}

/// A field that the type does not have is an error.
pub fn from_text<T: Message + Default>(name: &str, text: &str) -> Result<T, JsonError> {
    let mut json = serde_json::Deserializer::from_str(text);
    let message = DynamicMessage::deserialize(descriptor(name)?, &mut json)?;
    json.end()?;
    // Only the last would count, so a bad merge could drop a whole list unnoticed.
    Data::from_json(text.trim_ascii(), DEEPEST_TEXT).ok_or(JsonError::RepeatedKey)?;
    Ok(message.transcode_to()?)
}

pub(super) fn descriptor(name: &str) -> Result<MessageDescriptor, JsonError> {
    POOL.get_message_by_name(name).ok_or_else(|| JsonError::UnknownType(name.to_owned()))
}

/// `name` is such as `terraform1.stacks.Stacks/OpenPlan`.
pub(super) fn method(name: &str) -> Option<MethodDescriptor> {
    let (service, method) = name.split_once('/')?;
    POOL.get_service_by_name(service)?.methods().find(|each| each.name() == method)
}

/// An encoded message as a recording holds it: with sorted keys and readable values.
pub(super) fn to_recorded(descriptor: MessageDescriptor, encoded: &[u8]) -> Result<Json, JsonError> {
    let mut json = serde_json::to_value(DynamicMessage::decode(descriptor, encoded)?)?;
    readable::expand(&mut json);
    Ok(json)
}

pub(super) fn from_recorded(descriptor: MessageDescriptor, mut json: Json) -> Result<DynamicMessage, JsonError> {
    readable::contract(&mut json);
    drop_unknown_fields(&descriptor, &mut json);
    Ok(DynamicMessage::deserialize(descriptor, json)?)
}

/// The deserializer's own option for this would drop unknown constants too.
fn drop_unknown_fields(descriptor: &MessageDescriptor, json: &mut Json) {
    let Json::Object(fields) = json else { return };
    fields.retain(|name, value| {
        let field = descriptor.get_field_by_json_name(name).or_else(|| descriptor.get_field_by_name(name));
        match (field.as_ref().map(FieldDescriptor::kind), value) {
            (Some(Kind::Message(entry)), _) if entry.is_map_entry() => {}
            (Some(Kind::Message(inner)), Json::Array(items)) => {
                items.iter_mut().for_each(|item| drop_unknown_fields(&inner, item));
            }
            (Some(Kind::Message(inner)), value) => drop_unknown_fields(&inner, value),
            _ => {}
        }
        field.is_some()
    });
}
