//! The bounds past which input is refused rather than processed.
//!
//! Invariant: a shared subtree counts each time it appears, because printing or encoding a value visits it each time.

pub use stackwire_common::limits::{MAX_BYTES, MAX_DEPTH};

use crate::value::Value;

/// The most elements in one value, nested ones included.
pub const MAX_ELEMENTS: usize = 10_000_000;
/// The largest decimal exponent of a number, in either direction.
pub const MAX_EXPONENT: usize = 10_000;

/// The limit that some input has met.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LimitError {
    #[error("the nesting exceeds the limit of 1,000 levels")]
    Depth,
    #[error("the value exceeds the limit of 10,000,000 elements")]
    Elements,
    #[error("the value exceeds the size limit of 64 MiB")]
    Bytes,
    #[error("the number exceeds the limit of 10,000 on its decimal exponent")]
    Exponent,
}

/// Checks a computed value against every limit, without walking it.
pub fn check(value: &Value) -> Result<(), LimitError> {
    check_depth(value.ty().depth())?;
    check_elements(value.total_elements().max(value.ty().total_elements()))?;
    check_bytes(value.total_bytes())
}

pub fn check_depth(depth: usize) -> Result<(), LimitError> {
    if depth > MAX_DEPTH { Err(LimitError::Depth) } else { Ok(()) }
}

pub fn check_elements(count: usize) -> Result<(), LimitError> {
    if count > MAX_ELEMENTS { Err(LimitError::Elements) } else { Ok(()) }
}

pub fn check_bytes(count: usize) -> Result<(), LimitError> {
    if count > MAX_BYTES { Err(LimitError::Bytes) } else { Ok(()) }
}

/// Adds up the parts of a value that is being built, so that it is refused before it is complete.
#[derive(Debug, Default)]
pub struct Budget {
    elements: usize,
    bytes: usize,
}

impl Budget {
    /// Accounts for one more element.
    pub fn add(&mut self, element: &Value) -> Result<(), LimitError> {
        self.spend(element.total_elements().saturating_add(1), element.total_bytes())
    }

    pub fn spend(&mut self, elements: usize, bytes: usize) -> Result<(), LimitError> {
        self.elements = self.elements.saturating_add(elements);
        self.bytes = self.bytes.saturating_add(bytes);
        check_elements(self.elements)?;
        check_bytes(self.bytes)
    }
}
