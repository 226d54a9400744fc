//! How the messages of raw state and raw plans are packed, and how the engine's enums are numbered in them.

use bytes::Bytes;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use prost_types::Any;
use stackwire_engine::{ActionReason, Mode};
use stackwire_hooks::{Action, DeferredReason, Operation, TriggerEvent};
pub use stackwire_proto::raw::*;
pub use stackwire_proto::{tfplan, tfstackdata1};

use super::Malformed;

const TYPE_URL_PREFIX: &str = "type.googleapis.com/";

/// A message that travels in an [`Any`].
pub trait Packed: Message + Default {
    const NAME: &str;

    fn pack(&self) -> Any {
        Self::pack_encoded(self.encode_to_vec())
    }

    fn pack_encoded(value: Vec<u8>) -> Any {
        Any { type_url: [TYPE_URL_PREFIX, Self::NAME].concat(), value }
    }

    fn is_in(any: &SharedAny) -> bool {
        type_name(&any.type_url) == Self::NAME
    }

    fn unpack(any: impl Into<SharedAny>) -> Result<Self, Malformed> {
        let any = any.into();
        if !Self::is_in(&any) {
            return Err(Malformed::new(format!("it holds a `{}`, not a `{}`", type_name(&any.type_url), Self::NAME)));
        }
        Ok(Self::decode(any.value)?)
    }
}

/// An [`Any`] that shares the bytes which it is decoded from, so that a state is not held twice.
#[derive(Clone, Message)]
pub struct SharedAny {
    #[prost(string, tag = "1")]
    type_url: String,
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
}

impl From<Any> for SharedAny {
    fn from(any: Any) -> Self {
        SharedAny { type_url: any.type_url, value: any.value.into() }
    }
}

impl From<SharedAny> for Any {
    fn from(any: SharedAny) -> Self {
        Any { type_url: any.type_url, value: any.value.into() }
    }
}

/// Encodes a message around the bytes of one of its fields, in their own memory: they can be most of a large object.
/// `before` and `after` hold the fields with lower and higher numbers.
pub(super) fn encode_around(
    before: &impl Message,
    (number, mut bytes): (u32, Vec<u8>),
    after: &impl Message,
) -> Vec<u8> {
    let mut start = before.encode_to_vec();
    if !bytes.is_empty() {
        encode_key(number, WireType::LengthDelimited, &mut start);
        encode_varint(bytes.len() as u64, &mut start);
    }
    bytes.reserve_exact(start.len() + after.encoded_len());
    bytes.splice(..0, start);
    after.encode_raw(&mut bytes);
    bytes
}

/// As a store keeps it.
pub fn encode_entry(entry: Any) -> Bytes {
    // An apply holds every entry, and the copy of a short one has no room to spare.
    if entry.value.len() < stackwire_proto::BATCH_BYTES {
        return entry.encode_to_vec().into();
    }
    let Any { type_url, value } = entry;
    encode_around(&Any { type_url, value: Vec::new() }, (2, value), &()).into()
}

pub fn type_name(type_url: &str) -> &str {
    type_url.rsplit('/').next().unwrap_or_default()
}

macro_rules! packed {
    ($($message:ty => $name:literal,)*) => {$(
        impl Packed for $message {
            const NAME: &str = $name;
        }
    )*};
}

packed! {
    tfstackdata1::StateResourceInstanceObjectV1 => "tfstackdata1.StateResourceInstanceObjectV1",
    tfstackdata1::StateComponentInstanceV1 => "tfstackdata1.StateComponentInstanceV1",
    tfstackdata1::DynamicValue => "tfstackdata1.DynamicValue",
    Note => "stackwire.raw.Note",
    SharedDependencies => "stackwire.raw.SharedDependencies",
    PlanPiece => "stackwire.raw.PlanPiece",
    () => "google.protobuf.Empty",
}

/// An enum of the engine that is stored as a number.
pub trait Numbered: Sized {
    fn number(self) -> i32;
    fn from_number(number: i32) -> Result<Self, Malformed>;
}

macro_rules! numbered {
    ($($ours:ident as $stored:ty { $($case:ident),* $(,)? })*) => {$(
        impl Numbered for $ours {
            fn number(self) -> i32 {
                match self { $($ours::$case => <$stored>::$case.into()),* }
            }

            fn from_number(number: i32) -> Result<Self, Malformed> {
                type Stored = $stored;
                Ok(match Stored::try_from(number)? { $(Stored::$case => $ours::$case),* })
            }
        }
    )*};
}

numbered! {
    Operation as note::Operation { Create, Update, Delete }
    Mode as header::Mode { Normal, RefreshOnly, Destroy }
    Action as stackwire_proto::raw::Action {
        NoOp, Read, Create, Update, Delete, Forget, DeleteThenCreate, CreateThenDelete, CreateThenForget,
    }
    TriggerEvent as invocation::Event {
        BeforeCreate, AfterCreate, BeforeUpdate, AfterUpdate, BeforeDestroy, AfterDestroy,
    }
    DeferredReason as stackwire_proto::raw::DeferredReason {
        InstanceCountUnknown, ResourceConfigUnknown, ProviderConfigUnknown, AbsentPrerequisite, DeferredPrerequisite,
    }
    ActionReason as object::Reason {
        ReplaceBecauseTainted, ReplaceByTriggers, ReplaceByRequest, ReplaceBecauseCannotUpdate,
        DeleteBecauseNoResourceConfig, DeleteBecauseWrongRepetition, DeleteBecauseCountIndex, DeleteBecauseEachKey,
        DeleteBecauseNoModule, DeleteBecauseNoMoveTarget,
        ReadBecauseConfigUnknown, ReadBecauseDependencyPending, ReadBecauseCheckNested,
    }
}
