//! Why state cannot be read or edited.

use stackwire_addrs::ParseError;
use stackwire_hcl::value::PathError;

use crate::encoding::StateError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Damaged(#[from] StateError),
    #[error("an entry of the state is damaged: {0}")]
    DamagedEntry(#[from] prost::DecodeError),
    #[error(transparent)]
    DamagedValue(PathError),
    #[error("`{key}` holds no {expected}")]
    WrongKindOfEntry { key: String, expected: &'static str },
    #[error(transparent)]
    Encoding(PathError),
    /// The state that was given, and not the one that is stored, is damaged.
    #[error(transparent)]
    InvalidImport(Box<Self>),
    #[error(transparent)]
    InvalidAddress(#[from] ParseError),
    #[error("the state's {0}")]
    MissingKey(#[from] Box<stackwire_addrs::MissingKey>),
    #[error("cannot move `{from}` to `{to}`: {problem}")]
    InvalidMove { from: String, to: String, problem: &'static str },
    #[error("pending operations are cleared one resource instance at a time")]
    NotAResource,
    #[error("the state holds nothing at `{0}`")]
    NothingAt(String),
    #[error("the state holds no pending operation on `{0}`")]
    NoPendingOperation(String),
    #[error("the state already holds `{0}`")]
    AddressTaken(String),
}

impl Error {
    /// Blames the state that was given for an error in reading it.
    pub fn in_import(self) -> Self {
        Self::InvalidImport(Box::new(self))
    }
}
