//! How the messages of raw state and raw plans are packed, and how the engine's enums are numbered in them.

use bytes::Bytes;
use prost::Message;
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
        Any { type_url: [TYPE_URL_PREFIX, Self::NAME].concat(), value: self.encode_to_vec() }
    }

    fn is_in(any: &Any) -> bool {
        type_name(any) == Self::NAME
    }

    fn unpack(any: Any) -> Result<Self, Malformed> {
        if !Self::is_in(&any) {
            return Err(Malformed::new(format!("it holds a `{}`, not a `{}`", type_name(&any), Self::NAME)));
        }
        Ok(Self::decode(Bytes::from(any.value))?)
    }
}

pub fn type_name(any: &Any) -> &str {
    any.type_url.rsplit('/').next().unwrap_or_default()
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
