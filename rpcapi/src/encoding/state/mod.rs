//! Raw state: a map from keys to messages, which applied changes patch.

mod dependencies;
mod entry;
mod key;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

pub use dependencies::DependencySets;
pub use entry::{Entry, is_plain};
pub(super) use entry::{read_record, store_record};
pub use key::Key;
pub use reader::{RawState, StateReader};
pub(super) use writer::to_stored;
pub use writer::{StateWriter, raw_change};

use super::Malformed;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StateError {
    #[error("the state's entry `{key}` is damaged: {problem}")]
    Damaged { key: String, problem: Malformed },
    #[error("the state has two entries for `{0}`")]
    Duplicate(String),
    #[error("the state's entry `{0}` is of a kind that this version does not know and must not ignore")]
    Unsupported(String),
}
